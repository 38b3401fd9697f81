"""A job for `fatwood submit`, which runs the examples in the docstrings of one of PySpark's modules.

Its arguments are the module, a pattern for the names of the docstrings, a step with which to go through those, and the
file for the outcomes. The first example of a docstring that fails gives its verdict.
"""

import doctest
import importlib
import json
import re
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy
from pyspark.sql import SparkSession

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.IGNORE_EXCEPTION_DETAIL
# These show the rows of two writes unsorted, so their order hangs on the random names of the files.
BY_CHANCE = ("DataFrameWriter.mode",)


class AnyOrder(doctest.OutputChecker):
    """Takes the lines of an output in any order."""

    def check_output(self, want: str, got: str, optionflags: int) -> bool:
        return super().check_output(want, got, optionflags) or sorted(want.strip().splitlines()) == sorted(
            got.strip().splitlines()
        )


class Runner(doctest.DocTestRunner):
    """Notes the verdict and the detail of each example that fails."""

    def __init__(self, checker: doctest.OutputChecker | None) -> None:
        super().__init__(checker, verbose=False, optionflags=FLAGS)
        self.misses: list[tuple[str, str]] = []

    def report_failure(self, out: Any, test: doctest.DocTest, example: doctest.Example, got: str) -> None:
        verdict = "other-rows"
        if example.exc_msg is not None:
            verdict = "unsupported" if got.startswith("Traceback") else "lenient"
        self.misses.append((verdict, f"{example.source}Spark:\n{example.want}fatwood:\n{got[-2000:]}"))

    def report_unexpected_exception(self, out: Any, test: doctest.DocTest, example: doctest.Example, info: Any) -> None:
        self.misses.append(("unsupported", example.source + "".join(traceback.format_exception(info[1], limit=-1))))


def main() -> None:
    name, pattern, step, result = sys.argv[1:]
    # The examples show numbers as this release of NumPy printed them.
    numpy.set_printoptions(legacy="1.25")
    module = importlib.import_module(name)
    tests = doctest.DocTestFinder().find(module)
    tests = [test for test in tests if test.examples and re.search(pattern, test.name)]

    outcomes = []
    for test in tests[:: int(step)]:
        # An example may have stopped the session.
        spark = SparkSession.builder.master("local[4]").getOrCreate()
        spark.sparkContext.setCheckpointDir("checkpoints")
        test.globs.update(spark=spark, sc=spark.sparkContext)
        runner = Runner(AnyOrder() if test.name.endswith(BY_CHANCE) else None)
        runner.run(test)
        verdict = runner.misses[0][0] if runner.misses else "same"
        detail = "\n".join(detail for _, detail in runner.misses)
        outcomes.append([test.name.removeprefix(f"{name}."), verdict, detail])
    Path(result).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main()
