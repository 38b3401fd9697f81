"""The workloads that measure storage: many small files, one very large one, and a slow object store."""

import csv
import os
import resource
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import data
import sql_workloads
from measure import Failed, Measured, run
from places import HOME, RELEASE
from slow_store import SlowStore
from sql_workloads import SqlWorkload


@dataclass
class FewOpenFiles:
    inner: SqlWorkload
    peers: tuple[str, ...] = ("duckdb",)

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        sql_workloads.build()
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
        try:
            return self.inner.run(engine, threads)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@dataclass
class FromS3:
    """TPC-H query 6 at scale 10, with 30 ms added to every request. The peer `disk` reads the same file directly."""

    peers: tuple[str, ...] = ("disk",)

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        tpch = sql_workloads.WORKLOADS["tpch-10"]
        file = Path(tpch.tables()["lineitem"])
        sql_workloads.build()
        table = str(file) if engine == "disk" else "s3://bucket/lineitem.parquet"
        query = [str(RELEASE / "fatwood"), "sql", f"--master=local[{threads}]", f"--table=lineitem={table}"]
        with SlowStore(file, 0.03) as server, tempfile.TemporaryDirectory(dir=HOME) as home:
            threading.Thread(target=server.serve_forever).start()
            try:
                environment = {"PATH": os.environ["PATH"], "HOME": home, **server.variables()}
                seconds, peak_bytes, text = run([*query, "--", tpch.queries[5]], environment)
            except Failed as failure:
                return [failure]
            finally:
                server.shutdown()
            if sent := sum(server.lengths_sent):
                print(f"fetched {sent / 1e6:.0f} MB of {file.stat().st_size / 1e6:.0f} MB")
        return [Measured(seconds, peak_bytes, list(csv.reader(text.splitlines()))[1:])]


def _convert(query: str, *options: str) -> SqlWorkload:
    return SqlWorkload(
        lambda: data.tpch(10, "csv", "--tables", "lineitem"),
        [query],
        memory=256,
        summary="SELECT count(*), sum(l_partkey), sum(length(l_comment)) FROM read_parquet(?)",
        peers=() if options else ("duckdb",),
        output_options=options,
    )


WORKLOADS: dict[str, FewOpenFiles | FromS3 | SqlWorkload] = {
    "50000-files": FewOpenFiles(
        SqlWorkload(lambda: {"readings": data.small_files()}, ["SELECT count(*), sum(value) FROM readings"])
    ),
    "csv-to-parquet": _convert("SELECT * FROM lineitem"),
    "csv-to-1000-folders": _convert("SELECT *, l_partkey % 1000 AS bin FROM lineitem", "--partition-by", "bin"),
    "query-6-from-s3": FromS3(),
}
