"""Runs TPC-H at scale 10 with more and more threads, and replays each run on as many simulated slots."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from places import HOME
from sql_workloads import WORKLOADS

from .program import Program
from .replay import seconds_on, steps_in

SLOTS = (8, 64, 512)
#: Enough for that many tasks at once. A query uses little of it.
MEMORY = "35GB"


def _measure(program: Program, query: str, flags: list[str], threads: int) -> tuple[float, float, float]:
    """The CPU seconds of the process, and the simulated seconds on one slot and on a slot for each thread."""
    flags = [*flags, "--master", f"local[{threads}]", "--memory", MEMORY]
    cpu_seconds = program.sql(query, *flags).cpu_seconds
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        log = Path(folder) / "events.jsonl"
        program.sql(query, *flags, "--event-log", str(log))
        steps = steps_in(log)
    return cpu_seconds, seconds_on(1, steps), seconds_on(threads, steps)


def _line(name: str, on_two: float, figures: list[list[float]]) -> str:
    cells = (f"{cpu / on_two:10.2f}{on_all:9.3f}{on_one / on_all:9.1f}" for cpu, on_one, on_all in figures)
    return f"{name:6}{on_two:8.2f}{''.join(cells)}"


def report(program: Program, is_chosen: Callable[[str], bool], slots: list[int]) -> None:
    """Prints a line for each query, and their total."""
    workload = WORKLOADS["tpch-10"]
    tables = [f"--table={name}={path}" for name, path in workload.tables().items()]
    print(f"{'':6}{'2':>8}" + "".join(f"{f'{count} threads, simulated':>28}" for count in slots))
    print(f"{'query':6}{'CPU s':>8}" + f"{'CPU ratio':>10}{'seconds':>9}{'speed-up':>9}" * len(slots))

    total_on_two = 0.0
    totals = [[0.0] * 3 for _ in slots]
    for number, query in enumerate(workload.queries, 1):
        if not is_chosen(str(number)):
            continue
        on_two = program.sql(query, *tables, "--master", "local[2]", "--memory", MEMORY).cpu_seconds
        figures = [list(_measure(program, query, tables, count)) for count in slots]
        print(_line(str(number), on_two, figures), flush=True)
        total_on_two += on_two
        totals = [[a + b for a, b in zip(*pair, strict=True)] for pair in zip(totals, figures, strict=True)]
    print(_line("total", total_on_two, totals))
