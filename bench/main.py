"""Runs each workload on fatwood and on its peers with the same threads, and compares times, memory and answers."""

import argparse
import math
import os
import sys
from typing import Protocol

import cluster_workloads
import file_workloads
import operator_workloads
import plugin_workloads
import rdd_workloads
import shell_workloads
import sql_workloads
import structured_workloads
from measure import Failed, Measured, same_rows

Steps = list[Measured | Failed]


class Workload(Protocol):
    #: The first one's answers are the reference.
    peers: tuple[str, ...]

    def run(self, engine: str, threads: int) -> Steps: ...


WORKLOADS: dict[str, Workload] = {
    **sql_workloads.WORKLOADS,
    **operator_workloads.WORKLOADS,
    **file_workloads.WORKLOADS,
    **structured_workloads.WORKLOADS,
    **shell_workloads.WORKLOADS,
    **plugin_workloads.WORKLOADS,
    **rdd_workloads.WORKLOADS,
    **cluster_workloads.WORKLOADS,
}


def fastest(runs: list[Steps]) -> Steps:
    """Each step's best run. One failure fails the step."""
    return [
        min(tries, key=lambda step: step.seconds if isinstance(step, Measured) else -1)
        for tries in zip(*runs, strict=True)
    ]


def verdict(steps: Steps, reference: Steps) -> str:
    """Empty if every step ran and gave the reference's answer."""
    problems = []
    for number, (step, expected) in enumerate(zip(steps, reference, strict=True), 1):
        if isinstance(step, Failed):
            problems.append(f"step {number} failed: {' '.join(str(step).split())[:120]}")
        elif isinstance(expected, Measured) and not same_rows(step.rows, expected.rows):
            problems.append(f"step {number} differs")
    return "; ".join(problems)


def report(results: dict[str, Steps]) -> bool:
    """Prints a workload's figures, and says whether fatwood's answers are right."""
    reference = [*results][min(1, len(results) - 1)]
    if len(results["fatwood"]) > 1:
        print("step" + "".join(f"{engine:>12}" for engine in results))
        for number, row in enumerate(zip(*results.values(), strict=True), 1):
            cells = (f"{step.seconds:12.3f}" if isinstance(step, Measured) else f"{'failed':>12}" for step in row)
            print(f"{number:4}" + "".join(cells))
    print(f"{'engine':12}{'seconds':>10}{'peak MB':>10}{'fatwood/it':>12}  answers")
    for engine, steps in results.items():
        pairs = zip(steps, results["fatwood"], strict=True)
        both = [(step, ours) for step, ours in pairs if isinstance(step, Measured) and isinstance(ours, Measured)]
        own = [step for step in steps if isinstance(step, Measured)]
        seconds, peak = sum(step.seconds for step in own), max((step.peak_bytes for step in own), default=0) / 1e6
        ratio = sum(ours.seconds for _, ours in both) / sum(step.seconds for step, _ in both) if both else math.nan
        agrees = "the reference" if engine == reference else f"equal to {reference}'s"
        print(f"{engine:12}{seconds:10.3f}{peak:10.0f}{ratio:12.2f}  {verdict(steps, results[reference]) or agrees}")
    return not verdict(results["fatwood"], results[reference])


def main() -> int:
    peers = sorted({peer for workload in WORKLOADS.values() for peer in workload.peers})
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="may be repeated; default: all")
    parser.add_argument("--peer", action="append", choices=[*peers, "none"], help="may be repeated; default: all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    parser.add_argument("--repeat", type=int, default=3, help="each step's best of so many runs counts; default: 3")
    arguments = parser.parse_args()

    is_right = True
    for name in arguments.workload or WORKLOADS:
        workload = WORKLOADS[name]
        engines = ["fatwood", *(peer for peer in workload.peers if peer in (arguments.peer or peers))]
        print(f"\n{name}, {arguments.threads} threads, best of {arguments.repeat}", flush=True)
        rounds = [[workload.run(engine, arguments.threads) for engine in engines] for _ in range(arguments.repeat)]
        is_right &= report({engine: fastest([row[i] for row in rounds]) for i, engine in enumerate(engines)})
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
