"""The workloads over Delta and Iceberg tables."""

import csv
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import data
import sql_workloads
from measure import OFFLINE, Failed, Measured, run
from places import DATA, HOME, RELEASE

FATWOOD = str(RELEASE / "fatwood")
KEYS = "t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber"

_MERGE_BY_DELTALAKE = f"""
import sys, deltalake, pyarrow.parquet
changes = pyarrow.parquet.read_table(sys.argv[2])
merge = deltalake.DeltaTable(sys.argv[1]).merge(changes, "{KEYS}", source_alias="s", target_alias="t")
merge.when_matched_update_all().when_not_matched_insert_all().execute()
"""


def _delta_tables() -> dict[str, str]:
    """TPC-H's Parquet files themselves, each in a folder with a Delta log."""
    from deltalake import convert_to_deltalake

    files = data.tpch(10, "parquet")

    def make(folder: Path) -> None:
        for name, file in files.items():
            (folder / name).mkdir()
            (folder / name / "part-0.parquet").hardlink_to(file)
            convert_to_deltalake(folder / name)

    folder = data.made("tpch-10-delta", make)
    return {name: str(folder / name) for name in files}


def _iceberg_tables() -> dict[str, str]:
    """The metadata of an Iceberg table over each of TPC-H's Parquet files. It has absolute paths, so it is made in place."""
    import pyarrow.parquet
    from pyiceberg.catalog.sql import SqlCatalog

    folder = DATA / "tpch-10-iceberg"
    folder.mkdir(parents=True, exist_ok=True)
    catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri())
    catalog.create_namespace_if_not_exists("tpch")
    tables = {}
    for name, file in data.tpch(10, "parquet").items():
        schema = pyarrow.parquet.ParquetFile(file).schema.to_arrow_schema()
        table = catalog.create_table_if_not_exists(f"tpch.{name}", schema)
        if table.current_snapshot() is None:
            table.add_files([file])
        tables[name] = table.metadata_location
    return tables


@dataclass
class Reading:
    """TPC-H at scale 10. The peer is fatwood too, over the same files without their tables."""

    tables: Callable[[], dict[str, str]]
    peers: tuple[str, ...] = ("plain-parquet",)

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        plain = sql_workloads.WORKLOADS["tpch-10"]
        return (replace(plain, tables=self.tables) if engine == "fatwood" else plain).run("fatwood", threads)


def _merge_inputs() -> Path:
    """The 60 million rows of `lineitem` as a Delta table, and a million changes: 900,000 to rows all over it, and new rows."""
    lineitem = data.tpch(10, "parquet")["lineitem"]
    changes = f"""
        WITH chosen AS (SELECT * FROM '{lineitem}' ORDER BY xxhash64(l_orderkey, l_linenumber) LIMIT 1000000)
        SELECT * REPLACE (
            if(row_number() OVER (ORDER BY l_orderkey, l_linenumber) % 10 = 0, -l_orderkey, l_orderkey) AS l_orderkey,
            'changed' AS l_comment
        ) FROM chosen"""

    def make(folder: Path) -> None:
        rows = f"SELECT * FROM '{lineitem}'"
        subprocess.run([FATWOOD, "sql", rows, "-o", folder / "lineitem", "--format", "delta"], check=True)
        subprocess.run([FATWOOD, "sql", changes, "-o", folder / "changes.parquet"], check=True)

    return data.made("delta-merge", make)


class Merge:
    """An upsert that touches every file. The peer `in-1GB` is fatwood under that budget."""

    peers: tuple[str, ...] = ("deltalake", "in-1GB")

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        sql_workloads.build()
        inputs = _merge_inputs()
        changes = inputs / "changes.parquet"
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            table = Path(scratch, "lineitem")
            shutil.copytree(inputs / "lineitem", table, copy_function=lambda old, new: Path(new).hardlink_to(old))
            merge = f"""MERGE INTO '{table}' t USING '{changes}' s ON {KEYS}
                WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
            command = [FATWOOD, "sql", merge, "--master", f"local[{threads}]", "--local-dir", scratch]
            if engine == "in-1GB":
                command += ["--memory", "1GB"]
            elif engine == "deltalake":
                command = [*OFFLINE, sys.executable, "-c", _MERGE_BY_DELTALAKE, str(table), str(changes)]
            summary = (
                f"SELECT count(*), count_if(l_comment = 'changed'), sum(l_orderkey), sum(l_quantity) FROM '{table}'"
            )
            try:
                seconds, peak_bytes, _ = run(command)
                answer = run([FATWOOD, "sql", summary])[2]
            except Failed as failure:
                return [failure]
        return [Measured(seconds, peak_bytes, list(csv.reader(answer.splitlines()))[1:])]


WORKLOADS: dict[str, Reading | Merge] = {
    "tpch-10-delta": Reading(_delta_tables),
    "tpch-10-iceberg": Reading(_iceberg_tables),
    "delta-merge": Merge(),
}
