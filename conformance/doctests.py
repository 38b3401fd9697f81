"""Holds `fatwood submit` to the examples in the docstrings of the PySpark that this Python has.

A case is one docstring, which passes if all its examples print what they show.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyspark

from conformance import ledger
from conformance.ledger import Outcome
from conformance.results import Verdict

MODULES = {
    "functions": "pyspark.sql.functions.builtin",
    "dataframe": "pyspark.sql.dataframe",
    "rdd": "pyspark.core.rdd",
    "column": "pyspark.sql.column",
    "readwriter": "pyspark.sql.readwriter",
    "session": "pyspark.sql.session",
    "catalog": "pyspark.sql.catalog",
    "group": "pyspark.sql.group",
    "window": "pyspark.sql.window",
}
JOB = Path(__file__).with_name("doctest_job.py")


def run_module(group: str, options: argparse.Namespace) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "outcomes.json")
        command = [options.fatwood.resolve(), "submit", JOB, MODULES[group], options.only, str(options.every), result]
        # The examples were recorded in this time zone.
        variables = os.environ | {"PYSPARK_PYTHON": sys.executable, "TZ": "America/Los_Angeles"}
        job = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)
        if job.returncode != 0:
            return [Outcome(group, "all", Verdict.FAILS, job.stderr)]
        cases = json.loads(result.read_text())
    return [Outcome(group, case, Verdict(verdict), detail) for case, verdict, detail in cases]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fatwood", type=Path)
    parser.add_argument("--only", default="", help="run the docstrings whose names match this regular expression")
    parser.add_argument("--every", type=int, default=1, help="run one docstring in so many")
    parser.add_argument("--record", action="store_true", help="rewrite the list of what is not built yet")
    parser.add_argument("--verbose", action="store_true", help="print the known failures too")
    options = parser.parse_args()
    if options.every > 1:
        options.only = options.only or "."
    if options.only and options.record:
        parser.error("--record needs the whole suite")

    with ThreadPoolExecutor(2) as pool:
        by_module = list(pool.map(lambda group: run_module(group, options), MODULES))
    release = ".".join(pyspark.__version__.split(".")[:2])
    status = ledger.settle(f"doctests-{release}", [outcome for part in by_module for outcome in part], options)
    for group, outcomes in zip(MODULES, by_module, strict=True):
        print(f"{group}: {sum(outcome.verdict == Verdict.SAME for outcome in outcomes)} of {len(outcomes)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
