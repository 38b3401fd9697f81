"""Runs TPC-DS at scale 1 as one script, on two threads and on two executors that have one each."""

import statistics

from sql_workloads import WORKLOADS

from .program import Program

MASTERS = ("local[2]", "local-cluster[2,1]")
#: Makes the executors start.
FIRST_QUERY = "SELECT count(*) FROM range(0, 100, 1, 4)"


def report(program: Program, runs: int) -> None:
    """Prints the median seconds of each master, without those that the first query takes by itself."""
    workload = WORKLOADS["tpcds-1"]
    tables = [f"--table={name}={path}" for name, path in workload.tables().items()]
    script = ";\n".join([FIRST_QUERY, *workload.queries])

    seconds: dict[str, list[float]] = {master: [] for master in MASTERS}
    for _ in range(runs):
        for master in MASTERS:
            start_up = program.sql(FIRST_QUERY, *tables, "--master", master).seconds
            seconds[master].append(program.sql(script, *tables, "--master", master).seconds - start_up)

    medians = [statistics.median(seconds[master]) for master in MASTERS]
    for master, median in zip(MASTERS, medians, strict=True):
        print(f"{master:20}{median:8.2f} s{median / medians[0]:6.2f}")
