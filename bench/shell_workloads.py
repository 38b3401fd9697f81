"""The workloads that are pipelines of verbs, beside Miller and xan. Each engine prints CSV into a file."""

import csv
import functools
import hashlib
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import data
import sql_workloads
from measure import Failed, Measured, Rows, run
from places import HOME, RELEASE

XAN = "0.61.0"
Records = Iterable[dict[str, str]]


@dataclass
class ShellWorkload:
    #: Each engine's words. `{threads}` stands for their number.
    commands: dict[str, str]
    #: What must agree, however each engine spells its numbers and names its columns.
    answer: Callable[[Records], Rows]
    scale: int = 1

    def __post_init__(self) -> None:
        self.peers = tuple(engine for engine in self.commands if engine != "fatwood")

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        sql_workloads.build()
        file, words = data.tpch(self.scale, "csv", "--tables", "lineitem")["lineitem"], self.commands[engine]
        if engine == "fatwood":
            line = f"{RELEASE}/fatwood run {file} --master 'local[{threads}]' then {words}"
        elif engine == "xan":
            line = f"{_xan()} {words.format(threads=threads)} {file}"
        else:
            line = f"env GOMAXPROCS={threads} mlr --csv {words} {file}"
        with tempfile.NamedTemporaryFile("r", dir=HOME, newline="") as output:
            try:
                seconds, peak_bytes, _ = run(["sh", "-c", f"exec {line} > {output.name}"])
            except Failed as failure:
                return [failure]
            return [Measured(seconds, peak_bytes, self.answer(csv.DictReader(output)))]


@functools.cache
def _xan() -> Path:
    program = HOME / "bin" / "xan"
    if not program.exists():
        subprocess.run(["cargo", "install", "--quiet", "--locked", "--root", HOME, f"xan@{XAN}"], check=True)
    return program


def _counts(records: Records) -> Rows:
    return sorted([*record.values()][-2:] for record in records)


def _order(records: Records) -> Rows:
    digest = hashlib.sha256()
    for record in records:
        digest.update(f"{record['l_orderkey']},{record['l_linenumber']};".encode())
    return [[digest.hexdigest()]]


def _means(records: Records) -> Rows:
    """Of the first eight columns, which are numbers."""
    return [[str(float(record["mean"]))] for record, _ in zip(records, range(8), strict=False)]


WORKLOADS = {
    "count-by": ShellWorkload(
        {
            "fatwood": "count-by l_shipmode",
            "xan": "frequency --all --threads {threads} --select l_shipmode",
            "miller": "count-distinct -f l_shipmode then sort -nr count",
        },
        _counts,
    ),
    "filter": ShellWorkload(
        {
            "fatwood": "filter 'l_quantity > 45'",
            "xan": "filter --threads {threads} 'l_quantity > 45'",
            "miller": "filter '$l_quantity > 45'",
        },
        _order,
    ),
    "sort": ShellWorkload(
        {
            "fatwood": "sort l_extendedprice",
            "xan": "sort --parallel --numeric --select l_extendedprice",
            "miller": "sort -nf l_extendedprice",
        },
        _order,
    ),
    "stats": ShellWorkload(
        {
            "fatwood": "stats",
            "xan": "stats --approx --threads {threads}",
            "miller": "summary -a field_type,null_count,distinct_count,min,max,mean,p25,median,p75",
        },
        _means,
    ),
    "head-of-7gb": ShellWorkload({"fatwood": "head", "xan": "head"}, _order, scale=10),
}
