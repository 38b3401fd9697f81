"""For each folder on standard input, prints the rows that each engine named in the arguments reads there."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence

Reader = Callable[[str], Iterable[Sequence[int]]]


def duckdb_reader() -> Reader:
    import duckdb

    return lambda folder: duckdb.sql(f"SELECT id, k FROM '{folder}/**/*.parquet'").fetchall()


def polars_reader() -> Reader:
    import polars

    return lambda folder: polars.read_parquet(folder).select("id", "k").rows()


def spark_reader() -> Reader:
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    spark = SparkSession.builder.master("local[1]").config(map=dict(settings)).getOrCreate()
    return lambda folder: spark.read.parquet(folder).select("id", "k").collect()


def main() -> None:
    known = {"duckdb": duckdb_reader, "polars": polars_reader, "spark": spark_reader}
    readers = {name: known[name]() for name in sys.argv[1:]}
    for line in sys.stdin:
        found = [(name, sorted(list(row) for row in read(line.strip()))) for name, read in readers.items()]
        print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
