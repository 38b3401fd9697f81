"""Measures how fatwood's costs follow the number of cores, the memory budget and the size of a job."""

import argparse
import re
import sys

from places import RELEASE
from sql_workloads import build

from . import budgets, cluster, growth, slots
from .program import Program

PARTS = {
    "slots": "TPC-H's CPU time with many threads, and its simulated time on as many cores",
    "cluster": "TPC-DS on executors that have started, beside threads",
    "budgets": "each operator on ten times its memory budget",
    "growth": "each dimension of a job at ten times its usual size",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run scaling", description=__doc__)
    parser.add_argument("part", choices=PARTS, help="; ".join(f"{name}: {what}" for name, what in PARTS.items()))
    parser.add_argument("patterns", nargs="*", help="run only the lines whose whole name matches one of these")
    parser.add_argument("--program", help="measure this binary, and build none")
    parser.add_argument("--patience", type=int, default=600, help="the seconds after which a command fails")
    parser.add_argument("--budget", type=int, default=256, help="for budgets, in megabytes")
    parser.add_argument("--slots", type=int, nargs="+", default=slots.SLOTS, help="for slots")
    parser.add_argument("--runs", type=int, default=5, help="for cluster")
    arguments = parser.parse_args()

    if not arguments.program:
        build()
    program = Program(arguments.program or str(RELEASE / "fatwood"), arguments.patience)

    def is_chosen(name: str) -> bool:
        return not arguments.patterns or any(re.fullmatch(pattern, name) for pattern in arguments.patterns)

    # The first two parts raise an error at a failure. The others print it and go on.
    has_run = True
    match arguments.part:
        case "slots":
            slots.report(program, is_chosen, arguments.slots)
        case "cluster":
            cluster.report(program, arguments.runs)
        case "budgets":
            has_run = budgets.report(program, is_chosen, arguments.budget * 10**6)
        case _:
            has_run = growth.report(program, is_chosen)
    return 0 if has_run else 1


if __name__ == "__main__":
    sys.exit(main())
