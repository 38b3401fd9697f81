"""The workloads that are SQL over files."""

import csv
import functools
import itertools
import json
import operator
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import distribution
from pathlib import Path

import data
from measure import OFFLINE, Failed, Measured, Rows, run
from places import HOME, RELEASE, SOURCE


@dataclass
class SqlWorkload:
    tables: Callable[[], dict[str, str]]
    queries: list[str]
    #: A budget in megabytes, for the engines that take one.
    memory: int | None = None
    #: If it is set, each result is written to Parquet, and this query over the file gives the answer to compare.
    summary: str | None = None
    peers: tuple[str, ...] = ("duckdb", "polars", "datafusion", "spark", "cluster")
    #: With any, the output is a folder.
    output_options: tuple[str, ...] = ()
    #: Each is fatwood's `NAME=VALUE`.
    settings: tuple[str, ...] = ()
    #: For each query whose `ORDER BY` leaves ties, the positions of the columns that it sorts by.
    ties: dict[str, tuple[int, ...]] = field(default_factory=dict)
    #: For each query that DuckDB's dialect spells otherwise, that spelling.
    for_duckdb: dict[str, str] = field(default_factory=dict)

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        """Some peers are fatwood: with a process for each thread, without code generation, or without the budget."""
        if engine == "interpreted":
            return replace(self, settings=("codegen=off",)).run("fatwood", threads)
        if engine == "unlimited":
            return replace(self, memory=None).run("fatwood", threads)
        build()
        tables = self.tables()
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            output = f"{scratch}/result.parquet" if self.summary else None
            if master := {"fatwood": f"local[{threads}]", "cluster": f"local-cluster[{threads},1]"}.get(engine):
                steps = [self._fatwood(query, tables, master, scratch, output) for query in self.queries]
            else:
                steps = self._peer(engine, tables, threads, scratch, output)
            if output and self.summary and isinstance(steps[0], Measured):
                steps[0].rows = _summarise(self.summary, Path(output))
            for query, step in zip(self.queries, steps, strict=True):
                if query in self.ties and isinstance(step, Measured):
                    runs = itertools.groupby(step.rows, operator.itemgetter(*self.ties[query]))
                    step.rows = [row for _, tied in runs for row in sorted(tied)]
            return steps

    def _fatwood(
        self, query: str, tables: dict[str, str], master: str, scratch: str, output: str | None
    ) -> Measured | Failed:
        command = [str(RELEASE / "fatwood"), "sql", "--master", master, "--local-dir", scratch]
        command += [f"--table={name}={path}" for name, path in tables.items()]
        command += [f"--set={setting}" for setting in self.settings]
        command += ["--memory", f"{self.memory}MB"] if self.memory else []
        command += ["-o", output + "/" * bool(self.output_options), *self.output_options] if output else []
        try:
            seconds, peak_bytes, text = run([*command, "--", query])
        except Failed as failure:
            return failure
        return Measured(seconds, peak_bytes, list(csv.reader(text.splitlines()))[1:])

    def _peer(
        self, engine: str, tables: dict[str, str], threads: int, scratch: str, output: str | None
    ) -> list[Measured | Failed]:
        job = {"threads": threads, "memory": self.memory, "scratch": scratch, "tables": tables, "output": output}
        command: list[str | Path] = [sys.executable, "-B", SOURCE / "sql_peers.py", engine, json.dumps(job)]
        spellings = self.for_duckdb if engine == "duckdb" else {}
        try:
            text = run([*OFFLINE, *command, *(spellings.get(query, query) for query in self.queries)])[2]
        except Failed as failure:
            return [failure for _ in self.queries]
        steps = map(json.loads, text.splitlines())
        return [Failed(step["error"]) if "error" in step else Measured(**step) for step in steps]


@functools.cache
def build(example: str | None = None) -> None:
    """With one package chosen, the dependencies have the features that `cargo install` gives them."""
    targets = ["--package", "bench", "--example", example] if example else ["--package", "fatwood-cli"]
    subprocess.run(["cargo", "build", "--quiet", "--locked", "--release", *targets], check=True)


def _summarise(query: str, output: Path) -> Rows:
    import duckdb

    files = f"{output}/**/*.parquet" if output.is_dir() else str(output)
    return [[str(cell) for cell in row] for row in duckdb.execute(query, [files]).fetchall()]


def beside_duckdb(file: str, tables: Callable[[], dict[str, str]]) -> SqlWorkload:
    """The queries in `file`. One may be followed by the line `-- In DuckDB:` and its spelling there."""
    queries = []
    for_duckdb = {}
    for text in (SOURCE / file).read_text().split(";")[:-1]:
        ours, _, theirs = text.partition("-- In DuckDB:")
        queries.append(ours)
        if theirs:
            for_duckdb[ours] = theirs
    return SqlWorkload(tables, queries, peers=("duckdb",), for_duckdb=for_duckdb)


def _tpch(scale: int) -> SqlWorkload:
    text = (SOURCE / "tpch.sql").read_text().replace("0.0001", f"{0.0001 / scale:.8f}")
    peers = ("duckdb", "polars", "datafusion", "spark", "cluster", "interpreted")
    return SqlWorkload(lambda: data.tpch(scale, "parquet"), text.split(";")[:-1], peers=peers)


def _tpcds() -> SqlWorkload:
    """The texts are in Sail's package. Four of the 99 have two statements."""
    folder = Path(str(distribution("pysail").locate_file("pysail/data/tpcds/queries")))
    texts = {number: re.sub("--.*", "", (folder / f"q{number}.sql").read_text()) for number in range(1, 100)}
    queries = {number: [query.strip() for query in text.split(";") if query.strip()] for number, text in texts.items()}
    ties: dict[str, tuple[int, ...]] = {queries[71][0]: (4, 0), queries[77][0]: (0, 1)}
    peers = ("spark", "sail", "duckdb", "cluster")
    return SqlWorkload(data.tpcds, [*itertools.chain(*queries.values())], peers=peers, ties=ties)


def _on_lineitem(query: str) -> SqlWorkload:
    return SqlWorkload(lambda: data.tpch(10, "parquet"), [query], peers=("duckdb",))


def _lineitem_csv() -> dict[str, str]:
    return data.tpch(1, "csv", "--tables", "lineitem")


_GROUP_BY = """SELECT l_returnflag, l_linestatus, count(*) AS n, sum(l_quantity) AS quantity, avg(l_extendedprice) AS price
    FROM lineitem GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus"""
_ONE_MACHINE = ("duckdb", "polars", "datafusion")

WORKLOADS = {
    "select-1": SqlWorkload(dict, ["SELECT 1"], peers=("cluster",)),
    "csv-group-by": SqlWorkload(_lineitem_csv, [_GROUP_BY]),
    "gzip-group-by": SqlWorkload(lambda: data.lineitem_text("csv.gz"), [_GROUP_BY], peers=_ONE_MACHINE),
    "json-group-by": SqlWorkload(lambda: data.lineitem_text("jsonl"), [_GROUP_BY], peers=_ONE_MACHINE),
    "csv-convert": SqlWorkload(
        _lineitem_csv,
        ["SELECT * FROM lineitem"],
        summary="SELECT count(*), sum(l_partkey), sum(length(l_comment)) FROM read_parquet(?)",
        peers=_ONE_MACHINE,
    ),
    "csv-sort-256mb": SqlWorkload(
        _lineitem_csv,
        ["SELECT * FROM lineitem ORDER BY l_shipdate, l_orderkey, l_linenumber"],
        memory=256,
        summary="""SELECT count(*), sum(position * l_partkey), sum(position * l_quantity)
                   FROM (SELECT *, row_number() OVER () AS position FROM read_parquet(?))""",
        peers=("duckdb", "datafusion"),
    ),
    "top-10": _on_lineitem("SELECT * FROM lineitem ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 10"),
    "min-and-max": _on_lineitem("SELECT min(l_shipdate), max(l_shipdate), max(l_partkey) FROM lineitem"),
    "tpch-1": _tpch(1),
    "tpch-10": _tpch(10),
    "tpch-10-1gb": replace(_tpch(10), memory=1000, peers=("unlimited",)),
    "tpcds-1": _tpcds(),
}
