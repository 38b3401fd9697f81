"""Checks that other engines read what fatwood writes, to the same values: `read_back.py FATWOOD ENGINE...`.

The engines are duckdb, polars, pyarrow and spark. Parquet is read with their default options, and CSV with those that
docs/storage.md gives. fatwood must read Spark's files too.
"""

import functools
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from datetime import time as clock
from decimal import Decimal
from typing import Any

Rows = Iterable[Iterable[Any]]

MOMENT = datetime.fromisoformat("2024-02-29 10:00:00.5")
AWKWARD_TEXT = 'a,"b"\\\né\\'

# Each is a value in SQL, and what Python makes of it.
VALUES: list[tuple[str, Any]] = [
    ("true", True),
    ("-1Y", -1),
    ("4000000000", 4000000000),
    ("0.5F", 0.5),
    ("1e-9", 1e-9),
    ("1234567.89", Decimal("1234567.89")),
    ("12345678901234567890.123", Decimal("12345678901234567890.123")),
    (r"""'a,"b"\\\né\\'""", AWKWARD_TEXT),
    ("X'00ff'", b"\x00\xff"),
    ("DATE '2024-02-29'", date(2024, 2, 29)),
    ("TIMESTAMP '2024-02-29 10:00:00.5'", MOMENT),
    ("TIMESTAMP_NTZ '2024-02-29 10:00:00.5'", MOMENT),
    ("TIME '10:00:00.5'", clock(10, 0, 0, 500000)),
    ("array(1.5e0, NULL)", [1.5, None]),
    ("named_struct('n', 1, 'text', 'x')", {"n": 1, "text": "x"}),
]
PARTITION_VALUES: list[tuple[str, Any]] = [
    ("'x/y=z %41+é'", "x/y=z %41+é"),
    ("'null'", "null"),
    ("-7", -7),
    ("DATE '2024-02-29'", date(2024, 2, 29)),
    ("TIMESTAMP '2024-02-29 10:00:00.5'", MOMENT),
]
INTERVALS = "INTERVAL '1-2' YEAR TO MONTH AS a, INTERVAL '3' DAY AS b, array(INTERVAL '1 01:30:00' DAY TO SECOND) AS c"


def fatwood(query: str, *options: str) -> str:
    return subprocess.run([sys.argv[1], "sql", query, *options], check=True, stdout=subprocess.PIPE, text=True).stdout


def plain(cell: Any) -> Any:
    if isinstance(cell, datetime) and cell.tzinfo:
        return cell.astimezone(UTC).replace(tzinfo=None)
    if isinstance(cell, float) and math.isnan(cell):
        return "NaN"
    return cell.asDict() if hasattr(cell, "asDict") else cell


def check(what: str, rows: Rows, expected: Rows) -> None:
    found = sorted([plain(cell) for cell in row] for row in rows)
    assert found == [list(row) for row in expected], f"{what}: {found}"
    print(what)


@functools.cache
def spark() -> Any:
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.sql.timeType.enabled": "true"}
    return SparkSession.builder.master("local[1]").config(map=dict(settings)).getOrCreate()


def read_with_duckdb(folder: str, kind: str) -> Rows:
    import duckdb

    files = f"read_csv('{folder}*.csv', allow_quoted_nulls=false)" if kind == "csv" else f"'{folder}**/*.{kind}'"
    return (row.values() for row in duckdb.sql(f"FROM {files}").arrow().read_all().to_pylist())


def read_with_polars(folder: str, kind: str) -> Rows:
    import polars

    readers = {"parquet": polars.read_parquet, "csv": polars.read_csv, "jsonl": polars.read_ndjson}
    rows: Rows = readers[kind](folder if kind == "parquet" else f"{folder}*.{kind}").rows()
    return rows


def read_with_pyarrow(folder: str, kind: str) -> Rows:
    import pyarrow.csv
    import pyarrow.dataset
    import pyarrow.parquet

    if kind == "parquet":
        table = pyarrow.parquet.read_table(folder, page_checksum_verification=True)
    else:
        csv = pyarrow.dataset.CsvFileFormat(
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(
                strings_can_be_null=True, quoted_strings_can_be_null=False, null_values=[""]
            ),
        )
        table = pyarrow.dataset.dataset(folder, format=csv if kind == "csv" else "json").to_table()
    return (row.values() for row in table.to_pylist())


def read_with_spark(folder: str, kind: str) -> Rows:
    reader = spark().read
    if kind == "csv":
        reader = reader.options(header=True, multiLine=True, escape='"', inferSchema=True)
    rows: Rows = reader.load(folder, "json" if kind == "jsonl" else kind).collect()
    return rows


READERS: dict[str, Callable[[str, str], Rows]] = {
    "duckdb": read_with_duckdb,
    "polars": read_with_polars,
    "pyarrow": read_with_pyarrow,
    "spark": read_with_spark,
}


def with_a_row_of_nulls(values: list[str]) -> str:
    columns = ", ".join(f"if(id = 0, {value}, NULL) AS c{position}" for position, value in enumerate(values))
    return f"SELECT id AS a, {columns} FROM range(2)"


def check_values(folder: str, engines: list[str]) -> None:
    def check_all(what: str, path: str, kind: str, expected: list[Any], among: list[str] = engines) -> None:
        for engine in among:
            rows = [[0, *expected], [1, *[None] * len(expected)]]
            check(f"{engine} reads {what}", READERS[engine](path, kind), rows)

    values, expected = map(list, zip(*VALUES, strict=True))
    for codec in ["snappy", "zstd", "gzip", "lz4", "none"]:
        fatwood(with_a_row_of_nulls(values), "-o", f"{folder}/{codec}/", "--output-option", f"compression={codec}")
        check_all(f"every type in Parquet with {codec}", f"{folder}/{codec}/", "parquet", expected)

    for kind in ["csv", "jsonl"]:
        fatwood(with_a_row_of_nulls([values[7], "1.5e0"]), "-o", f"{folder}/{kind}/", "--format", kind)
        check_all(kind, f"{folder}/{kind}/", kind, [AWKWARD_TEXT, 1.5])

    fatwood(with_a_row_of_nulls(["''"]), "-o", f"{folder}/empty/", "--format", "csv")
    check_all("an empty string in csv", f"{folder}/empty/", "csv", [""], [name for name in engines if name != "spark"])

    for position, (value, python) in enumerate(PARTITION_VALUES):
        path = f"{folder}/partition-{position}/"
        fatwood(with_a_row_of_nulls([value]), "-o", path, "--partition-by", "c0")
        # DuckDB gives a time in a folder's name as text, also where it has written that itself.
        for engine, cell in [("duckdb", value.split("'")[1] if python == MOMENT else python), ("spark", python)]:
            check_all(f"the partition {value}", path, "parquet", [cell], [engine] if engine in engines else [])


def check_floats(folder: str, engines: list[str]) -> None:
    """Many pages and row groups, of which a filter must skip neither a NaN nor a zero."""
    path = f"{folder}/floats.parquet"
    fatwood("SELECT if(id = 70000, double('nan'), if(id = 9, -0e0, id)) AS x FROM range(1, 200000)", "-o", path)
    if "duckdb" in engines:
        import duckdb

        check("duckdb filters floats", duckdb.sql(f"SELECT x::TEXT FROM '{path}' WHERE x > 1e9").fetchall(), [["nan"]])
        check("duckdb finds zero", duckdb.sql(f"FROM '{path}' WHERE x = 0").fetchall(), [[0]])
    if "polars" in engines:
        import polars

        check(
            "polars filters floats", polars.scan_parquet(path).filter(polars.col("x") > 1e9).collect().rows(), [["NaN"]]
        )
    if "pyarrow" in engines:
        import pyarrow.parquet

        check(
            "pyarrow verifies pages",
            [[pyarrow.parquet.read_table(path, page_checksum_verification=True).num_rows]],
            [[199999]],
        )
    if "spark" in engines:
        check("spark filters floats", spark().read.parquet(path).where("x > 1e9").collect(), [["NaN"]])
        check("spark skips pages", spark().read.parquet(path).where("x = 150000").collect(), [[150000]])


def check_intervals(folder: str, engines: list[str]) -> None:
    path = f"{folder}/intervals/"
    fatwood(f"SELECT {INTERVALS}", "-o", path)
    spans = [timedelta(days=3), [timedelta(days=1, minutes=90)]]
    for engine in engines:
        if engine == "spark":
            theirs, ours = spark().sql(f"SELECT {INTERVALS}"), spark().read.parquet(path)
            as_text = "string(struct(*))"
            check("spark reads intervals", ours.selectExpr(as_text).collect(), theirs.selectExpr(as_text).collect())
        else:
            expected = [14, 259200000000, [91800000000]] if engine == "duckdb" else [14, *spans]
            check(f"{engine} reads intervals", READERS[engine](path, "parquet"), [expected])


def check_variants(folder: str) -> None:
    """Spark reads ours, and we read Spark's, which it shreds."""
    texts = ['{"a":1,"b":[true,null,"x"]}', '{"a":2.5}', '"oak"', None]
    rows = ", ".join(f"({n}, '{text}')" if text else f"({n}, NULL)" for n, text in enumerate(texts))
    query = f"SELECT n, parse_json(t) AS v FROM VALUES {rows} AS texts(n, t)"
    fatwood(query, "-o", f"{folder}/our-variants/")
    found = spark().read.parquet(f"{folder}/our-variants").selectExpr("n", "to_json(v)").collect()
    check("spark reads variants", found, enumerate(texts))

    spark().sql(query).write.parquet(f"{folder}/their-variants")
    lines = fatwood(f"SELECT v FROM '{folder}/their-variants' ORDER BY n", "--format", "jsonl").splitlines()
    assert lines == [f'{{"v":{text or "null"}}}' for text in texts], lines


def check_sparks_escapes(folder: str) -> None:
    path = f"{folder}/backslashes/"
    fatwood(f"SELECT {VALUES[7][0]}, 'c:\\\\d'", "-o", path, "--format", "csv", "--output-option", "escape=backslash")
    check(
        "spark reads backslashes",
        spark().read.csv(path, header=True, multiLine=True).collect(),
        [[AWKWARD_TEXT, "c:\\d"]],
    )


def read_sparks_files(folder: str) -> None:
    """With nested columns in the layout of older Parquet writers, their timestamps, and intervals."""
    query = "SELECT 1 id, array(array(1), NULL) l, map('k', 2) m, struct(1.5 x) s, TIMESTAMP '9999-01-02 03:04:05' t"
    expected = '{"id":1,"l":[[1],null],"m":{"k":2},"s":{"x":1.5},"t":"9999-01-02T03:04:05'
    for is_legacy in ["false", "true"]:
        spark().conf.set("spark.sql.parquet.writeLegacyFormat", is_legacy)
        spark().sql(query).write.parquet(f"{folder}/{is_legacy}")
        found = fatwood(f"SELECT * FROM '{folder}/{is_legacy}'", "--format", "jsonl")
        assert found.startswith(expected), found
        spark().sql(f"SELECT {INTERVALS}").write.parquet(f"{folder}/intervals-{is_legacy}")
        found = fatwood(f"SELECT string(struct(*)) AS v FROM '{folder}/intervals-{is_legacy}'")
        assert found == fatwood(f"SELECT string(struct(*)) AS v FROM (SELECT {INTERVALS})"), found
    print("fatwood reads Spark's parquet")


def main() -> None:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", TZ="UTC")
    time.tzset()
    engines = sys.argv[2:]
    assert engines, __doc__
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        check_values(folder, engines)
        check_floats(folder, engines)
        check_intervals(folder, engines)
        if "pyarrow" in engines:
            import pyarrow.feather

            fatwood(with_a_row_of_nulls([VALUES[7][0]]), "-o", "a.arrow")
            rows = (row.values() for row in pyarrow.feather.read_table("a.arrow").to_pylist())
            check("pyarrow reads arrow", rows, [[0, AWKWARD_TEXT], [1, None]])
        if "spark" in engines:
            check_sparks_escapes(folder)
            check_variants(folder)
            read_sparks_files(folder)


if __name__ == "__main__":
    main()
