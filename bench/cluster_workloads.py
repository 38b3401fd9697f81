"""The workloads that measure executor processes themselves. Each is a case of `examples/cluster.rs`."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import sql_workloads
from measure import Failed, Measured, run
from places import HOME, RELEASE


@dataclass
class ClusterWorkload:
    arguments: Callable[[], list[str]]
    peers: tuple[str, ...] = ()

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        """Each case chooses its own master, checks its own answer, and prints its figures."""
        sql_workloads.build("cluster")
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            command = [str(RELEASE / "examples" / "cluster"), *self.arguments()]
            try:
                seconds, peak_bytes, text = run(command, {**os.environ, "TMPDIR": scratch})
            except Failed as failure:
                return [failure]
        print(text, end="")
        return [Measured(seconds, peak_bytes, [])]


def _loss(query: int) -> ClusterWorkload:
    tpch = sql_workloads.WORKLOADS["tpch-10"]
    return ClusterWorkload(
        lambda: ["loss", tpch.queries[query - 1], *(f"{name}={path}" for name, path in tpch.tables().items())]
    )


WORKLOADS = {
    "remote-task": ClusterWorkload(lambda: ["empty-task"]),
    "loss-in-query-9": _loss(9),
    "loss-in-query-21": _loss(21),
    "1000-executors": ClusterWorkload(lambda: ["simulation"]),
}
