"""Checks that DuckDB, pyarrow and Spark read what fatwood writes, and that it reads theirs: `read_back.py FATWOOD`."""

import os
import subprocess
import sys
import tempfile
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow.dataset
import pyarrow.feather
from pyspark.sql import SparkSession

QUERY = """SELECT * FROM (VALUES
    (1, 'a,"b"' || chr(10) || 'é', 1.25, DATE '2024-02-29', CAST('2024-02-29 10:00:00.5' AS TIMESTAMP), 'x/y=z %41'),
    (2, NULL, NULL, NULL, NULL, NULL)) t(id, note, price, day, at, bin)"""
COLUMNS = ["id", "note", "price", "day", "at", "bin"]
SCHEMA = "id INT, note STRING, price DECIMAL(3,2), day DATE, at TIMESTAMP, bin STRING"
ROWS = [
    (1, 'a,"b"\né', Decimal("1.25"), date(2024, 2, 29), datetime.fromisoformat("2024-02-29 10:00:00.5"), "x/y=z %41"),
    (2, None, None, None, None, None),
]


def fatwood(query: str, *options: str) -> str:
    return subprocess.run([sys.argv[1], "sql", query, *options], check=True, stdout=subprocess.PIPE, text=True).stdout


def check(what: str, rows: Any) -> None:
    naive = (tuple(cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell for cell in row) for row in rows)
    assert (found := sorted(naive)) == ROWS, f"{what}: {found}"
    print(what)


def read_ours(spark: SparkSession, folder: str) -> None:
    for kind, ours in [("parquet", "parquet"), ("csv", "csv"), ("json", "jsonl")]:
        path = f"{folder}/{kind}/"
        fatwood(QUERY, "-o", path, "--format", ours, "--partition-by", "bin")
        typed = 'id, note, price::DECIMAL(3,2), day, "at"::TIMESTAMP, bin'
        check(f"DuckDB reads {kind}", duckdb.sql(f"SELECT {typed} FROM '{path}*/*.{ours}'").fetchall())
        reader = spark.read if kind == "parquet" else spark.read.schema(SCHEMA)
        reader = reader.options(header=True, multiLine=True, escape='"') if kind == "csv" else reader
        check(f"Spark reads {kind}", reader.load(path, kind).collect())
    table = pyarrow.dataset.dataset(f"{folder}/parquet", partitioning="hive").to_table(COLUMNS)
    check("pyarrow reads parquet", (row.values() for row in table.to_pylist()))
    fatwood(QUERY, "-o", f"{folder}/a.arrow")
    check("pyarrow reads arrow", (row.values() for row in pyarrow.feather.read_table(f"{folder}/a.arrow").to_pylist()))


def read_theirs(spark: SparkSession, folder: str) -> None:
    """With nested columns in the layout of older Parquet writers, and their timestamps."""
    query = "SELECT 1 id, array(array(1), NULL) l, map('k', 2) m, struct(1.5 x) s, TIMESTAMP '9999-01-02 03:04:05' t"
    expected = '{"id":1,"l":[[1],null],"m":{"k":2},"s":{"x":1.5},"t":"9999-01-02T03:04:05'
    for is_legacy in ["false", "true"]:
        spark.conf.set("spark.sql.parquet.writeLegacyFormat", is_legacy)
        spark.sql(query).write.parquet(f"{folder}/{is_legacy}")
        found = fatwood(f"SELECT * FROM '{folder}/{is_legacy}'", "--format", "jsonl")
        assert found.startswith(expected), found
    print("fatwood reads Spark's parquet")


def main() -> None:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", TZ="UTC")
    with tempfile.TemporaryDirectory() as folder:
        settings = {"spark.ui.enabled": "false", "spark.sql.warehouse.dir": folder}
        spark = SparkSession.builder.master("local[1]").config(map=dict(settings)).getOrCreate()
        read_ours(spark, folder)
        read_theirs(spark, folder)


if __name__ == "__main__":
    main()
