"""Checks that fatwood reads what other programs write, to the same values: `read_others.py FATWOOD WRITER...`.

The writers are openpyxl, libreoffice, pyarrow and spark. openpyxl also reads a workbook that fatwood has written.
"""

import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow
import pyarrow.feather
import pyarrow.orc
from openpyxl.utils.datetime import CALENDAR_MAC_1904

Rows = list[list[Any]]

HEADER = ["yard", "code", "count", "kg", "day", "at", "dry"]
DAY = date(2024, 2, 29)
MOMENT = datetime.fromisoformat("2024-02-29 10:00:00.5")
STOCK: Rows = [
    ["north", "007", 1, 0.1, DAY, MOMENT, True],
    ["north", "123", -4_000_000_000, 1e-9, date(1950, 1, 1), MOMENT.replace(microsecond=0), False],
    ['é "a",\nb\\n', "=1+1", None, 2.5, None, None, None],
]


def fatwood(*arguments: str | Path) -> None:
    subprocess.run([sys.argv[1], *arguments], check=True)


def read(path: Path, *options: str) -> Any:
    copy = path.parent / "copy.arrow"
    fatwood("run", path, "-o", copy, "--overwrite", "--split-size", "20kB", *options)
    return pyarrow.feather.read_table(copy)


def rows_of(table: Any) -> Rows:
    return [list(row.values()) for row in table.to_pylist()]


def check(what: str, found: Rows, expected: Rows) -> None:
    assert len(found) == len(expected), f"{what}: {len(found)} rows, and not {len(expected)}"
    for ours, theirs in zip(found, expected, strict=True):
        assert ours == theirs, f"{what}: {ours}, and not {theirs}"
    print(what)


def write_stock(path: Path, has_1904_dates: bool) -> None:
    """Under a merged title, and with its first yard merged over two rows."""
    book = openpyxl.Workbook()
    if has_1904_dates:
        book.epoch = CALENDAR_MAC_1904
    sheet = book.worksheets[0]
    for row in [["Stock list"], [], HEADER, *STOCK]:
        sheet.append(row)
    sheet["B6"].data_type = "s"
    sheet.merge_cells("A1:G1")
    sheet.merge_cells("A4:A5")
    book.save(path)


def check_openpyxl(folder: Path) -> None:
    path = folder / "stock.xlsx"
    for has_1904_dates in [False, True]:
        write_stock(path, has_1904_dates)
        check(f"openpyxl's workbook, with dates from {1904 if has_1904_dates else 1900}", rows_of(read(path)), STOCK)

    fatwood("run", path, "-o", folder / "ours.xlsx")
    sheet = openpyxl.load_workbook(folder / "ours.xlsx").worksheets[0]
    assert sheet.freeze_panes == "A2" and sheet["B4"].data_type == "s"
    # openpyxl gives a date as its midnight.
    expected = [[*row[:4], row[4] and datetime.fromisoformat(str(row[4])), *row[5:]] for row in STOCK]
    check("openpyxl reads our workbook", [list(row) for row in sheet.values], [HEADER, *expected])


def check_libreoffice(folder: Path) -> None:
    """LibreOffice computes a formula, and saves the workbook in each of its forms."""
    path = folder / "stock.xlsx"
    write_stock(path, has_1904_dates=False)
    book = openpyxl.load_workbook(path)
    book.worksheets[0]["C4"] = "=3-2"
    book.save(path)
    for kind in ["xlsx", "xls", "ods"]:
        profile = f"-env:UserInstallation=file://{folder}/profile"
        command = ["soffice", profile, "--headless", "--convert-to", kind, "--outdir", f"{folder}/saved", str(path)]
        subprocess.run(command, check=True, capture_output=True)
        check(f"LibreOffice's {kind}", rows_of(read(folder / f"saved/stock.{kind}")), STOCK)


def random_table(rows: int) -> Any:
    """Its integers make each kind of run: repeated, rising, small with outliers, and of any size."""
    source = random.Random(1)

    def integer(row: int) -> int:
        outlier = 1 << 40 if source.random() < 0.03 else 0
        kinds = [7, -3 * row, row * row, source.randrange(100) + outlier - 50, source.getrandbits(64) - (1 << 63)]
        return kinds[row // 700 % len(kinds)]

    def moment(_: int) -> datetime:
        return MOMENT + timedelta(microseconds=source.randrange(-(10**15), 10**15) // 10 ** source.randrange(7))

    def some(value: Any) -> Any:
        return None if source.random() < 0.1 else value

    pair = pyarrow.struct([("n", pyarrow.int32()), ("text", pyarrow.string())])
    columns: list[tuple[Any, Callable[[int], Any]]] = [
        (pyarrow.int64(), integer),
        (pyarrow.bool_(), lambda row: row % 3 == 0),
        (pyarrow.int8(), lambda row: row // 5 % 256 - 128),
        (pyarrow.int16(), lambda _: source.randrange(-32768, 32768)),
        (pyarrow.float32(), lambda row: row / 4),
        (pyarrow.float64(), lambda _: source.random()),
        (pyarrow.string(), lambda row: "é" * (row % 20)),
        (pyarrow.binary(), lambda row: source.randbytes(row % 4)),
        (pyarrow.decimal128(12, 2), lambda row: Decimal(row - 99) / 100),
        (pyarrow.decimal128(28, 3), lambda _: Decimal(source.getrandbits(80) - (1 << 79)) / 1000),
        (pyarrow.date32(), lambda row: DAY - timedelta(days=row)),
        (pyarrow.timestamp("us"), moment),
        (pyarrow.timestamp("us", "UTC"), lambda row: moment(row).replace(tzinfo=UTC)),
        (pyarrow.list_(pair), lambda row: [some({"n": some(row), "text": some("x")}) for _ in range(row % 3)]),
        (pyarrow.map_(pyarrow.string(), pyarrow.int64()), lambda row: [(f"k{n}", some(n)) for n in range(row % 3)]),
    ]
    arrays = [pyarrow.array([some(make(row)) for row in range(rows)], kind) for kind, make in columns]
    return pyarrow.table(arrays, names=[f"c{position}" for position in range(len(arrays))])


def check_pyarrow(folder: Path) -> None:
    table = random_table(10_000)
    path = folder / "a.orc"
    for codec, version, stripe_size in [
        ("uncompressed", "0.12", 1 << 26),
        ("zlib", "0.11", 1 << 16),
        ("snappy", "0.12", 1 << 16),
        ("lz4", "0.12", 1 << 26),
        ("zstd", "0.12", 1 << 16),
    ]:
        settings = {"compression": codec, "file_version": version, "stripe_size": stripe_size}
        pyarrow.orc.write_table(table, path, dictionary_key_size_threshold=float(codec != "lz4"), **settings)
        ours = read(path).cast(table.schema)
        check(f"pyarrow's ORC {version} with {codec}", rows_of(ours), rows_of(table))


def check_spark(folder: Path) -> None:
    from pyspark.sql import SparkSession

    # ORC counts its timestamps on the clock of the writer's JVM.
    settings = {"spark.ui.enabled": "false", "spark.driver.extraJavaOptions": "-Duser.timezone=America/Denver"}
    spark = SparkSession.builder.master("local[1]").config(map=dict(settings)).getOrCreate()
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    typed = spark.sql(
        """SELECT id, TIMESTAMP '2024-07-01 10:00:00.5' AS a, TIMESTAMP '1960-01-01 10:00:00.25' AS b,
                  TIMESTAMP_NTZ '2024-07-01 10:00:00' AS c, DATE '1500-03-01' AS d, 1.50 AS e,
                  INTERVAL '1 02:00:00' DAY TO SECOND AS f, array(named_struct('n', id)) AS g FROM range(3)"""
    )
    for codec in ["zstd", "snappy", "zlib", "lz4", "none"]:
        typed.write.orc(f"{folder}/{codec}", compression=codec)
        check(f"Spark's ORC with {codec}", rows_of(read(folder / codec)), rows_of(typed.toArrow()))

    texts = spark.sql("""SELECT id, repeat('a, "b" \\\\ <c>', int(id) % 3 + 1) AS text FROM range(30000)""")
    expected = rows_of(texts.toArrow())
    for codec in ["snappy", "lz4", "deflate"]:
        texts.write.csv(f"{folder}/csv-{codec}", header=True, compression=codec)
        check(f"Spark's CSV with {codec}", rows_of(read(folder / f"csv-{codec}")), expected)
    texts.write.xml(f"{folder}/xml", rowTag="item")
    check("Spark's XML", rows_of(read(folder / "xml", "--option", "rowTag=item")), expected)


WRITERS = {"openpyxl": check_openpyxl, "libreoffice": check_libreoffice, "pyarrow": check_pyarrow, "spark": check_spark}

if __name__ == "__main__":
    for writer in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            WRITERS[writer](Path(scratch))
