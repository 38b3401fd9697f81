"""The jobs that `python_workloads.py` submits, to fatwood and to Spark alike.

The first argument names the job. Each prints a line of JSON for each of its steps, with its seconds and its rows.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable
from operator import add
from typing import Any

from pyspark.sql import SparkSession, functions


def step(work: Callable[[], Iterable[Iterable[object]]]) -> None:
    started = time.perf_counter()
    rows = [list(row) for row in work()]
    print(json.dumps({"seconds": time.perf_counter() - started, "rows": rows}, default=str), flush=True)


def first_row(spark: Any) -> None:
    step(spark.range(1).collect)


def word_count(spark: Any, path: str) -> None:
    pairs = spark.sparkContext.textFile(path).flatMap(lambda line: line.split()).map(lambda word: (word, 1))
    step(lambda: pairs.reduceByKey(add).top(10, key=lambda pair: (pair[1], pair[0])))


def pandas_udf(spark: Any, path: str) -> None:
    fare = functions.pandas_udf(lambda seats, origin: seats * 1.5 + origin.str.len(), "double")
    step(spark.read.parquet(path).select(functions.sum(fare("seats", "origin"))).collect)


def queries(spark: Any, tables: str, *texts: str) -> None:
    for name, path in json.loads(tables).items():
        spark.read.parquet(path).createTempView(name)
    for text in texts:
        step(lambda text=text: spark.sql(text).collect())  # type: ignore[misc]


if __name__ == "__main__":
    globals()[sys.argv[1]](SparkSession.builder.getOrCreate(), *sys.argv[2:])
