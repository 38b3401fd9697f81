"""Times every function, cast, operator and kind of scan beside DuckDB, and prints the worst ratio first."""

import argparse
import csv
import os
import re
import statistics
import sys
import time
from dataclasses import dataclass

import duckdb
from measure import Failed, Rows, run, same_rows, spelled
from places import RELEASE
from sql_workloads import build

from . import functions, operators, tables
from .line import Line

#: A line reads more copies of its file until DuckDB takes this long, so that starting a process does not decide it.
ENOUGH_SECONDS = 0.2
MAX_COPIES = 64


@dataclass
class Timing:
    line: Line
    copies: int
    ours: float
    theirs: float
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


class Engines:
    """fatwood and DuckDB, with the same threads and the same tables."""

    def __init__(self, program: str, threads: int) -> None:
        self.command = [program, "sql", "--master", f"local[{threads}]"]
        self.folder = tables.folder()
        self.peer = duckdb.connect(config={"threads": threads})
        self.peer.execute("SET enable_progress_bar = false; SET autoinstall_known_extensions = false")
        self.peer.execute("SET default_null_order = 'NULLS_FIRST_ON_ASC_LAST_ON_DESC'; SET TimeZone = 'UTC'")
        self.use("values", 1)

    def use(self, name: str, copies: int) -> None:
        """Makes `t` so many copies of the file `name`, and `one` a single copy."""
        file = self.folder / f"{name}.parquet"
        self.tables = {"t": tables.copies(file, copies), "one": str(file)}
        for table, path in self.tables.items():
            self.peer.read_parquet(path).create_view(table)

    def fatwood(self, query: str) -> tuple[float, Rows]:
        options = [f"--table={table}={path}" for table, path in self.tables.items()]
        seconds, _, text = run([*self.command, *options, "--", query])
        return seconds, list(csv.reader(text.splitlines()))[1:]

    def duckdb(self, query: str) -> tuple[float, Rows]:
        started = time.perf_counter()
        rows = self.peer.execute(query).fetchall()
        return time.perf_counter() - started, [list(map(spelled, row)) for row in rows]

    def accepts(self, query: str) -> bool:
        try:
            self.fatwood(query)
        except Failed:
            return False
        return True

    def time(self, line: Line, repeat: int) -> Timing:
        """The engines take turns, and each counts with its best run."""
        theirs = line.theirs or line.ours
        self.use(line.file, 1)
        copies = min(round(ENOUGH_SECONDS / self.duckdb(theirs)[0] + 0.5), MAX_COPIES)
        self.use(line.file, copies)
        our_runs = []
        their_runs = []
        for _ in range(repeat):
            our_runs.append(self.fatwood(line.ours))
            their_runs.append(self.duckdb(theirs))
        our_seconds, our_rows = min(our_runs)
        their_seconds, their_rows = min(their_runs)
        return Timing(line, copies, our_seconds, their_seconds, same_rows(our_rows, their_rows))


def report(timings: list[Timing]) -> None:
    print(f"{'ratio':>6}{'fatwood':>9}{'DuckDB':>9}{'rows':>6}")
    for timing in sorted(timings, key=lambda timing: -timing.ratio):
        figures = f"{timing.ratio:6.2f}{timing.ours:9.3f}{timing.theirs:9.3f}{timing.copies:5}M"
        print(f"{figures}  {timing.line.name}{'' if timing.agrees else '  (the answers differ)'}")
    mean = statistics.geometric_mean(timing.ratio for timing in timings)
    print(f"{len(timings)} lines, with a geometric mean of {mean:.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run sweep", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="only the lines whose names match")
    parser.add_argument("--program", help="a fatwood binary; default: this checkout's, which is built first")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    parser.add_argument("--repeat", type=int, default=2, help="each line's best of so many runs counts; default: 2")
    arguments = parser.parse_args()
    if not arguments.program:
        build()

    engines = Engines(arguments.program or str(RELEASE / "fatwood"), arguments.threads)
    names = [name for [name] in engines.fatwood("SHOW FUNCTIONS")[1]]
    lines = [*functions.lines(engines.peer, names, engines.accepts), *operators.lines()]
    timings = []
    has_failed = False
    for line in lines:
        if not re.search(arguments.only, line.name):
            continue
        try:
            timings.append(engines.time(line, arguments.repeat))
        except (Failed, duckdb.Error) as failure:
            print(f"{line.name} failed: {failure}", file=sys.stderr)
            has_failed = True
    report(timings)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
