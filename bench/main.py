"""Runs each workload on fatwood and on its peers with the same threads, and compares times, memory and answers."""

import argparse
import math
import os
import sys
from typing import Protocol

import analyst_workload
import cluster_workloads
import file_workloads
import operator_workloads
import plugin_workloads
import python_workloads
import rdd_workloads
import reading_workloads
import shell_workloads
import sql_workloads
import structured_workloads
import table_workloads
import web_workload
from measure import Failed, Measured, same_rows

Steps = list[Measured | Failed]

#: An engine that takes more seconds than this over a workload does not run it again.
PATIENCE = 60


class Workload(Protocol):
    #: The first one's answers are the reference.
    peers: tuple[str, ...]

    def run(self, engine: str, threads: int) -> Steps: ...


WORKLOADS: dict[str, Workload] = {
    **sql_workloads.WORKLOADS,
    "analyst": analyst_workload.WORKLOAD,
    "web-analytics": web_workload.WORKLOAD,
    **operator_workloads.WORKLOADS,
    **file_workloads.WORKLOADS,
    **reading_workloads.WORKLOADS,
    **table_workloads.WORKLOADS,
    **structured_workloads.WORKLOADS,
    **shell_workloads.WORKLOADS,
    **plugin_workloads.WORKLOADS,
    **rdd_workloads.WORKLOADS,
    **python_workloads.WORKLOADS,
    **cluster_workloads.WORKLOADS,
}


def take_turns(workload: Workload, engines: list[str], threads: int, repeat: int) -> dict[str, list[Steps]]:
    """Each engine's runs. They alternate, so that a slow spell of the machine falls on all."""
    runs = {engine: [workload.run(engine, threads)] for engine in engines}
    quick = [engine for engine, [first] in runs.items() if total_seconds(first) <= PATIENCE]
    for engine in quick * (repeat - 1):
        runs[engine].append(workload.run(engine, threads))
    return runs


def total_seconds(steps: Steps) -> float:
    return sum(step.seconds for step in steps if isinstance(step, Measured))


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


def report(runs: dict[str, list[Steps]]) -> bool:
    """Prints a workload's figures, and says whether fatwood's answers are right."""
    results = {engine: fastest(tries) for engine, tries in runs.items()}
    reference = [*results][min(1, len(results) - 1)]
    if len(results["fatwood"]) > 1:
        print("step" + "".join(f"{engine:>12}" for engine in results))
        for number, row in enumerate(zip(*results.values(), strict=True), 1):
            cells = (f"{step.seconds:12.3f}" if isinstance(step, Measured) else f"{'failed':>12}" for step in row)
            print(f"{number:4}" + "".join(cells))
    print(f"{'engine':12}{'best of':>8}{'seconds':>10}{'peak MB':>10}{'fatwood/it':>12}  answers")
    for engine, steps in results.items():
        pairs = zip(steps, results["fatwood"], strict=True)
        both = [(step, ours) for step, ours in pairs if isinstance(step, Measured) and isinstance(ours, Measured)]
        peak = max((step.peak_bytes for step in steps if isinstance(step, Measured)), default=0) / 1e6
        ratio = sum(ours.seconds for _, ours in both) / sum(step.seconds for step, _ in both) if both else math.nan
        agrees = "the reference" if engine == reference else f"equal to {reference}'s"
        figures = f"{len(runs[engine]):8}{total_seconds(steps):10.3f}{peak:10.0f}{ratio:12.2f}"
        print(f"{engine:12}{figures}  {verdict(steps, results[reference]) or agrees}", flush=True)
    return not verdict(results["fatwood"], results[reference])


def main() -> int:
    peers = sorted({peer for workload in WORKLOADS.values() for peer in workload.peers})
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="may be repeated; default: all")
    parser.add_argument("--peer", action="append", choices=[*peers, "none"], help="may be repeated; default: all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    repeat = f"each step's best of so many runs counts, or one run that takes over {PATIENCE} s; default: 3"
    parser.add_argument("--repeat", type=int, default=3, help=repeat)
    arguments = parser.parse_args()

    is_right = True
    for name in arguments.workload or WORKLOADS:
        workload = WORKLOADS[name]
        engines = ["fatwood", *(peer for peer in workload.peers if peer in (arguments.peer or peers))]
        print(f"\n{name}, {arguments.threads} threads", flush=True)
        is_right &= report(take_turns(workload, engines, arguments.threads, arguments.repeat))
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
