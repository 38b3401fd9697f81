"""The cases of an outside suite that are known not to pass, so that one that has passed cannot stop passing.

A line of `known/SUITE.txt` has a group, a verdict and the names of cases. `--record` rewrites it, with what is not
built yet. A wrong answer is never recorded. It is allowed only by a line in `known/SUITE-deliberate.txt`, which is
kept by hand, with the reason above it.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from conformance.results import Verdict, shares

KNOWN = Path(__file__).parent / "known"
PASSING = (Verdict.SAME, Verdict.BOTH_FAIL)
RECORDED = (Verdict.UNSUPPORTED, Verdict.LENIENT)


@dataclass(frozen=True)
class Outcome:
    group: str
    case: str
    verdict: Verdict
    # The statement and both answers.
    detail: str


def arguments(description: str | None, folder: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("answers", type=Path, help="the program that `cargo build --bin answers` makes")
    parser.add_argument("folder", type=Path, help=folder)
    parser.add_argument("--only", default="", help="run the groups whose names match this regular expression")
    parser.add_argument("--record", action="store_true", help="rewrite the list of what is not built yet")
    parser.add_argument("--verbose", action="store_true", help="print the known failures too")
    found = parser.parse_args()
    if not found.folder.is_dir():
        parser.error(f"{found.folder} is missing")
    if found.only and found.record:
        parser.error("--record needs the whole suite")
    return found


def read(file: Path) -> set[tuple[str, str, str]]:
    known = set()
    for line in file.read_text().splitlines() if file.exists() else []:
        if line and not line.startswith("#"):
            group, verdict, *cases = line.split()
            known |= {(group, verdict, case) for written in cases for case in expanded(written)}
    return known


def expanded(written: str) -> list[str]:
    first, _, last = written.partition("..")
    return [str(number) for number in range(int(first), int(last) + 1)] if last else [written]


def condensed(cases: list[str]) -> list[str]:
    """With `3..5` in the place of `3 4 5`."""
    runs: list[list[str]] = []
    for case in cases:
        if runs and runs[-1][-1].isdigit() and case == str(int(runs[-1][-1]) + 1):
            runs[-1].append(case)
        else:
            runs.append([case])
    return [f"{run[0]}..{run[-1]}" if len(run) > 1 else run[0] for run in runs]


def write(file: Path, outcomes: Iterable[Outcome]) -> None:
    cases = defaultdict(list)
    for outcome in outcomes:
        cases[outcome.group, outcome.verdict.value].append(outcome.case)
    lines = (" ".join([*key, *condensed(cases[key])]) + "\n" for key in sorted(cases))
    file.write_text("".join(lines))


def settle(suite: str, outcomes: list[Outcome], options: argparse.Namespace) -> int:
    """Prints what differs from the lists, and gives the exit code."""
    file = KNOWN / f"{suite}.txt"
    if options.record:
        write(file, (outcome for outcome in outcomes if outcome.verdict in RECORDED))
    deliberate = read(KNOWN / f"{suite}-deliberate.txt")
    known = read(file) | deliberate
    found, new = set(), 0
    for outcome in outcomes:
        key = (outcome.group, outcome.verdict.value, outcome.case)
        found.add(key)
        is_new = outcome.verdict not in PASSING and key not in known
        new += is_new
        if is_new or (options.verbose and key in known):
            print(f"{' '.join(key)}: {outcome.detail}\n")
    outdated = set() if options.only else known - found
    for key in sorted(outdated):
        print(f"{' '.join(key)}: it is listed, and no longer so")
    counts = Counter(outcome.verdict.value for outcome in outcomes)
    print(f"{suite}: {shares(counts.most_common())}; {len(found & deliberate)} deliberate, {new} new")
    return int(bool(new or outdated or not outcomes))
