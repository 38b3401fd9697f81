"""The workloads that are programs over DataFrames and Datasets. Each is a case of `examples/structured.rs`."""

import os
import tempfile
from dataclasses import dataclass

import data
import sql_workloads
from measure import Failed, Measured, run
from places import HOME, RELEASE
from rdd_workloads import spark_peer


@dataclass
class StructuredWorkload:
    case: str
    peers: tuple[str, ...]

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        """Each program prints its answer and then its seconds. The peer `parquet` is fatwood with no cache."""
        sql_workloads.build("structured")
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            program = spark_peer() if engine == "spark" else [str(RELEASE / "examples" / "structured")]
            arguments = [engine if engine == "parquet" else self.case, data.flights(), str(threads), scratch]
            try:
                _, peak_bytes, text = run([*program, *arguments], {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1"})
            except Failed as failure:
                return [failure]
        *rows, seconds = (line.split() for line in text.splitlines())
        return [Measured(float(seconds[0]), peak_bytes, rows)]


WORKLOADS = {
    "typed-dataset": StructuredWorkload("typed", ("spark",)),
    "cached-table": StructuredWorkload("cached", ("parquet",)),
}
