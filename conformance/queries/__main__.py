"""Runs random queries in fatwood and in DuckDB or Spark, and prints each fault as a small script.

A seed stands for one set of tables, one machine and 50 queries.
"""

import argparse
import multiprocessing
import os
import random
import sys
from functools import partial
from pathlib import Path

from conformance.queries.seeds import QUERIES_OF_A_SEED, Tally, run_seed
from conformance.queries.trial import AGREED, FAULT
from conformance.results import shares

LEAST_SHARE_COMPARED = 0.8
LEAST_SHARE_WITH_ROWS = 0.5
QUERIES_BETWEEN_COUNTS = 5_000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", type=Path, help="the program that `cargo build --bin answers` makes")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**9), help="the first seed; a fresh one by default"
    )
    parser.add_argument("--queries", type=int, default=1_000)
    parser.add_argument("--spark-share", type=float, default=0.005, help="of the queries, those in Spark's own dialect")
    parser.add_argument("--faults", type=int, default=1, help="stop after this many")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="print the queries that could not be compared, too")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + -(-options.queries // QUERIES_OF_A_SEED))
    print(f"seeds {seeds[0]} to {seeds[-1]}", flush=True)
    total = Tally()
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for tally in pool.imap_unordered(partial(run_seed, options), seeds):
            total.outcomes += tally.outcomes
            total.operators |= tally.operators
            total.functions |= tally.functions
            for report in tally.reports:
                print(report, flush=True)
            if total.outcomes.total() % QUERIES_BETWEEN_COUNTS == 0:
                print(f"{total.outcomes.total():,} queries so far, {total.outcomes[FAULT]} faults", flush=True)
            if total.outcomes[FAULT] >= options.faults:
                break
    count = total.outcomes.total()
    compared = sum(times for outcome, times in total.outcomes.items() if outcome.startswith(AGREED)) / count
    with_rows = total.outcomes[AGREED] / count
    print(f"operators: {', '.join(sorted(total.operators))}")
    print(f"functions: {' '.join(sorted(total.functions))}")
    print(f"queries: {shares(total.outcomes.most_common())}")
    print(f"{compared:.1%} ran in both engines, and {with_rows:.1%} gave rows")
    return int(total.outcomes[FAULT] > 0 or compared < LEAST_SHARE_COMPARED or with_rows < LEAST_SHARE_WITH_ROWS)


if __name__ == "__main__":
    sys.exit(main())
