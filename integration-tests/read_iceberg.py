"""Checks that fatwood reads the same rows as pyiceberg: `read_iceberg.py FATWOOD`.

pyiceberg writes tables of both format versions, evolves their columns and partitions, and deletes from them. Both read
each snapshot, with and without filters.
"""

import os
import random
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import pyarrow
import pyarrow.feather
import pyarrow.parquet
from pyiceberg import transforms, types
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.schema import Schema

Row = dict[str, Any]

START = datetime(1969, 12, 30, tzinfo=UTC)
WOODS = ["oak", "oak, red", "elm", "é/ü=%41", "a name that is longer than any bound in a manifest", "", None]
POINT = types.StructType(
    types.NestedField(20, "x", types.IntegerType()), types.NestedField(21, "y", types.StringType())
)
COLUMNS = {
    "id": types.IntegerType(),
    "wood": types.StringType(),
    "kg": types.FloatType(),
    "price": types.DecimalType(7, 2),
    "day": types.DateType(),
    "cut": types.TimestamptzType(),
    "sold": types.TimestampType(),
    "opens": types.TimeType(),
    "dry": types.BooleanType(),
    "code": types.UUIDType(),
    "mark": types.FixedType(2),
    "photo": types.BinaryType(),
    "place": POINT,
    "sizes": types.ListType(22, types.IntegerType(), element_required=False),
    "notes": types.MapType(23, types.StringType(), 24, types.DoubleType(), value_required=False),
}
# Both engines take these as they are. Their columns keep their names.
FILTERS = [
    "id = 17",
    "id IN (3, 64, 130, 1000)",
    "id >= 100 AND id < 150",
    "wood = 'oak, red' OR id < 5",
    "wood > 'a name that is longer than a'",
    "wood IS NULL",
    "price = 1.28",
    "price <= -10.00",
    "day < '1970-01-01'",
    "day >= '1970-02-01'",
    "cut > '1969-12-31T23:00:00+00:00'",
    "sold <= '1969-12-31T06:00:00'",
    "dry = true",
]
PARTITIONS: list[dict[str, Any]] = [
    {"wood": transforms.IdentityTransform(), "dry": transforms.IdentityTransform()},
    {"id": transforms.BucketTransform(3), "day": transforms.MonthTransform()},
    {"wood": transforms.TruncateTransform(2), "cut": transforms.DayTransform()},
    {"price": transforms.BucketTransform(4), "id": transforms.TruncateTransform(50)},
    {"sold": transforms.HourTransform(), "day": transforms.YearTransform()},
]


def make_row(number: int) -> Row:
    draw = random.Random(number)
    moment = START + timedelta(hours=draw.randrange(0, 96, 15), microseconds=draw.randrange(2))
    row = {
        "wood": draw.choice(WOODS),
        "kg": draw.choice([0.1, -2.5, float("nan"), float("inf")]),
        "price": Decimal(draw.choice([128, -128, -129, -100_000, 0, 9_999_999])).scaleb(-2),
        "day": date(1969, 11, 30) + timedelta(days=draw.randrange(0, 90, 16)),
        "cut": moment,
        "sold": moment.replace(tzinfo=None),
        "opens": time(draw.randrange(24), 30, 0, 250),
        "dry": draw.random() < 0.5,
        "code": draw.randbytes(16),
        "mark": draw.randbytes(2),
        "photo": draw.randbytes(draw.randrange(4)),
        "place": {"x": number, "y": draw.choice(WOODS), "east": -number, "z": number * 2},
        "sizes": [number, None][: draw.randrange(3)],
        "notes": [("wet", 0.5), ("bent", None)][: draw.randrange(3)],
        "weight": 1 / 3,
    }
    return {"id": number} | {name: None if draw.random() < 0.1 else value for name, value in row.items()}


def make_rows(table: Any, start: int, count: int) -> Any:
    rows = [make_row(number) for number in range(start, start + count)]
    schema = table.schema().as_arrow()
    # pyarrow makes a UUID column only from a column of bytes.
    plain = [field.with_type(pyarrow.binary(16)) if field.name == "code" else field for field in schema]
    return pyarrow.Table.from_pylist(rows, pyarrow.schema(plain)).cast(schema)


def comparable(value: Any) -> Any:
    match value:
        case dict():
            return tuple((name, comparable(inner)) for name, inner in value.items())
        case list() | tuple():
            return tuple(comparable(inner) for inner in value)
        case UUID():
            return str(value)
        case float():
            return repr(value)
        case _:
            return value


def read(query: str, folder: Path) -> Any:
    copy = folder / "copy.arrow"
    subprocess.run([sys.argv[1], "sql", query, "-o", copy, "--overwrite", "--split-size", "20kB"], check=True)
    return pyarrow.feather.read_table(copy)


def check(query: str, expected: Any, folder: Path) -> None:
    ours = Counter(comparable(row) for row in read(query, folder).to_pylist())
    theirs = Counter(comparable(row) for row in expected.to_pylist())
    assert ours == theirs, f"{query}: only ours {list(ours - theirs)[:2]}, only theirs {list(theirs - ours)[:2]}"


def check_snapshots(what: str, table: Any, filters: list[str], folder: Path) -> None:
    """The table as it is now with all filters, and each snapshot with some."""
    everything = f"SELECT * FROM '{table.metadata_location}'"
    check(everything, table.scan().to_arrow(), folder)
    for condition in filters:
        check(f"{everything} WHERE {condition}", table.scan(condition).to_arrow(), folder)

    for number, snapshot in enumerate(table.snapshots()):
        version = snapshot.snapshot_id
        query = f"{everything} VERSION AS OF {version}"
        check(query, table.scan(snapshot_id=version).to_arrow(), folder)
        condition = filters[number % len(filters)]
        check(f"{query} WHERE {condition}", table.scan(condition, snapshot_id=version).to_arrow(), folder)

    millis = table.history()[len(table.history()) // 2].timestamp_ms
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=millis)
    version = table.snapshot_as_of_timestamp(millis).snapshot_id
    check(f"{everything} TIMESTAMP AS OF '{moment.isoformat()}'", table.scan(snapshot_id=version).to_arrow(), folder)
    print(f"{what}: {len(table.snapshots())} snapshots")


def repartition(table: Any, fields: dict[str, Any], generation: int) -> None:
    with table.update_spec() as update:
        for field in table.spec().fields:
            if not isinstance(field.transform, transforms.VoidTransform):
                update.remove_field(field.name)
    # Version 1 keeps a removed field, and pyiceberg cannot write two fields of one column.
    taken = {table.schema().find_column_name(field.source_id) for field in table.spec().fields}
    with table.update_spec() as update:
        for column, transform in fields.items():
            if column not in taken:
                update.add_field(column, transform, f"{column} {generation}")


def check_evolution(catalog: SqlCatalog, version: int, folder: Path) -> None:
    fields = [types.NestedField(number, *column) for number, column in enumerate(COLUMNS.items(), 1)]
    properties = {"format-version": str(version), "write.parquet.row-group-limit": "16"}
    table = catalog.create_table(f"yard.stock{version}", Schema(*fields), properties=properties)
    check(f"SELECT * FROM '{table.metadata_location}'", table.scan().to_arrow(), folder)

    table.append(make_rows(table, 0, 60))
    for generation, partitions in enumerate(PARTITIONS, 1):
        repartition(table, partitions, generation)
        table.append(make_rows(table, generation * 60, 60))
        if generation == 2:
            table.delete("id >= 50 AND id < 70")
    table.delete("wood = 'elm'")

    with table.update_schema() as update:
        update.update_column("id", types.LongType())
        update.update_column("kg", types.DoubleType())
        update.update_column("price", types.DecimalType(20, 2))
        update.update_column(("sizes", "element"), types.LongType())
        update.rename_column("place.x", "east")
        update.add_column(("place", "z"), types.LongType())
        update.delete_column("photo")
        update.move_first("dry")
    with table.update_schema() as update:
        update.rename_column("kg", "weight")
        update.add_column("photo", types.BinaryType())
    table.append(make_rows(table, 1000, 20))
    table.overwrite(make_rows(table, 2000, 5), "id = 1001")
    check_snapshots(f"format version {version}", table, FILTERS, folder)


def check_imported(catalog: SqlCatalog, folder: Path) -> None:
    """Files without field ids, which are read through a name mapping."""
    rows = pyarrow.table({"id": [1, 2, 17], "place": [{"x": 1, "y": "a"}, None, {"x": 3, "y": None}]})
    pyarrow.parquet.write_table(rows, folder / "imported.parquet")
    table = catalog.create_table("yard.imported", rows.schema)
    table.add_files([str(folder / "imported.parquet")])
    table.append(rows)
    with table.update_schema() as update:
        update.rename_column("place.x", "east")
    check_snapshots("imported files", table, ["id = 17"], folder)


def check_manual(folder: Path) -> None:
    """Runs the example in the manual, which checks its own result."""
    manual = (Path(__file__).parent.parent / "docs" / "iceberg.md").read_text()
    example = manual.split("```python")[1].split("```")[0]
    path = f"{Path(sys.argv[1]).resolve().parent}{os.pathsep}{os.environ['PATH']}"
    folder.mkdir()
    subprocess.run([sys.executable, "-c", example], cwd=folder, env=os.environ | {"PATH": path}, check=True)
    print("the manual's example")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        sqlite = SqlCatalog("test", uri=f"sqlite:///{scratch}/catalog.db", warehouse=f"file://{scratch}")
        sqlite.create_namespace("yard")
        check_evolution(sqlite, 1, Path(scratch))
        check_evolution(sqlite, 2, Path(scratch))
        check_imported(sqlite, Path(scratch))
        check_manual(Path(scratch) / "manual")
