"""A job for `fatwood submit` on a local cluster, which runs Python jobs for so many seconds while it kills executors and workers.

It fails at a wrong answer, if a killed executor's worker lives on, or if what the driver holds grows.
"""

import os
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from operator import add
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession, functions

ROUND_SECONDS = 6
JOBS_AT_ONCE = 2
# How much the driver's megabytes, open files and threads may grow. Allocators and pools keep some.
SLACK = (24, 4, 6)

spark = SparkSession.builder.getOrCreate()
DRIVER = os.getppid()


def by_rdd(rows: int, keys: int) -> Iterable[Any]:
    shared = spark.sparkContext.broadcast(keys)
    pairs = spark.sparkContext.range(rows, numSlices=5).map(lambda n: (n % shared.value, n)).cache()
    return list(pairs.reduceByKey(add, 3).sortByKey().collect())


def by_udf(rows: int, keys: int) -> Iterable[Any]:
    key = functions.pandas_udf(lambda ids: ids % keys, "long")
    return list(spark.range(rows).groupBy(key("id")).sum("id").collect())


def by_groups(rows: int, keys: int) -> Iterable[Any]:
    pairs = spark.range(rows).rdd.map(lambda row: (row.id % keys, row.id)).toDF("key LONG, id LONG")
    sums = pairs.groupBy("key").applyInPandas(lambda group: group.groupby("key", as_index=False).sum(), pairs.schema)
    return list(sums.collect())


def run_jobs(seed: float) -> int:
    chance = random.Random(seed)
    end = time.monotonic() + ROUND_SECONDS
    count = 0
    while time.monotonic() < end:
        job = chance.choice([by_rdd, by_udf, by_groups])
        rows, keys = 1 << chance.randrange(6, 17), chance.randrange(1, 60)
        expected = [(key, sum(range(key, rows, keys))) for key in range(keys)]
        assert sorted(map(tuple, job(rows, keys))) == expected, f"{job.__name__}({rows}, {keys}) is wrong"
        count += 1
    return count


def children(process: int) -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent, *_ = status.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if int(parent) == process and state != "Z":
            found.append(int(status.parent.name))
    return found


def held_by_driver() -> tuple[int, int, int]:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{DRIVER}/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) // 1000, len(os.listdir(f"/proc/{DRIVER}/fd")), int(status["Threads"])


def run_round(chance: random.Random) -> Counter[str]:
    with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
        users = [pool.submit(run_jobs, chance.random()) for _ in range(JOBS_AT_ONCE)]
        time.sleep(ROUND_SECONDS * chance.random())
        executor = chance.choice([process for process in children(DRIVER) if process != os.getpid()])
        workers = children(executor)
        kind = "workers" if workers and chance.random() < 0.5 else "executors"
        for process in workers if kind == "workers" else [executor]:
            os.kill(process, signal.SIGKILL)
        jobs = sum(user.result(timeout=300) for user in users)
    time.sleep(1)
    assert not set(workers) & set(children(1)), "a worker has outlived its executor"
    return Counter({"jobs": jobs, f"kills of {kind}": 1})


def main() -> None:
    chance = random.Random(1)
    end = time.monotonic() + int(sys.argv[1])
    totals: Counter[str] = Counter()
    history = []
    while time.monotonic() < end:
        totals += run_round(chance)
        history.append(held_by_driver())

    # The first quarter warms up. A leak raises the least value from the second quarter to the last.
    quarter = len(history) // 4
    assert quarter, "too few rounds to tell whether anything grows"
    for name, values, slack in zip(["MB", "files", "threads"], zip(*history, strict=True), SLACK, strict=True):
        early, late = min(values[quarter : 2 * quarter]), min(values[-quarter:])
        print(f"the driver's {name}: {early}, then {late}")
        assert late <= early + slack
    print(f"all was right: {dict(totals)}")


if __name__ == "__main__":
    main()
