"""Rewrites the expected results in the `.slt` files here with Spark's: `regenerate.py [FILE...]`. It needs `pyspark`.

A record is a header, its SQL, and for a query `----`, a line of types and then its rows, with tabs between values.
To add one, write `query` and the SQL. Where Spark fails, the header names its cause, and what follows `----` is a part
of fatwood's message for that cause, which you write and this script keeps.
"""

import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession


def cell(text: str | None) -> str:
    if text is None:
        return "NULL"
    return text.replace("\\", "\\\\").replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r") or "(empty)"


def answer(spark: Any, record: str) -> str:
    header, _, rest = record.partition("\n")
    if header.startswith("#"):
        return record
    sql, _, expected = rest.partition("\n----\n")
    kind = header.split()[0]
    try:
        frame = spark.sql(sql)
        if kind == "statement":
            return f"statement ok\n{sql}"
        types = "\t".join(field.dataType.simpleString() for field in frame.schema)
        frame = frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))
        texts = frame.select(*(frame[name].cast("string") for name in frame.columns))
        rows = ["\t".join(map(cell, row)) for row in texts.collect()]
    except (PySparkException, Py4JJavaError) as error:
        named = re.search(r"\[([A-Z_]{4,})", str(error))
        condition = error.getCondition() if isinstance(error, PySparkException) else named and named[1]
        cause = (condition or "UNNAMED").split(".")[0]
        message = f"\n----\n{expected}" if " error " in header and expected else ""
        return f"{kind} error {cause}\n{sql}{message}"
    is_ordered = re.search(r"ORDER BY [^)]*$", sql)
    header = f"query {'T' * len(frame.columns)}{'' if is_ordered else ' rowsort'}"
    return "\n".join([header, sql, "----", types, *(rows if is_ordered else sorted(rows))])


def main() -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as warehouse:
        settings: dict[str, Any] = {
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": 1,
            "spark.sql.timeType.enabled": "true",
            "spark.sql.warehouse.dir": warehouse,
            "spark.ui.enabled": "false",
        }
        spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        spark.sparkContext.setLogLevel("OFF")
        for file in [*map(Path, sys.argv[1:])] or sorted(Path(__file__).parent.glob("*.slt")):
            session = spark.newSession()
            records = [answer(session, record) for record in file.read_text().strip("\n").split("\n\n")]
            file.write_text("\n\n".join(records) + "\n")


if __name__ == "__main__":
    main()
