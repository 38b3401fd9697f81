"""Tables of awkward values, and how SQL spells those values."""

import math
import random
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


@dataclass(frozen=True)
class Kind:
    """A type of the fuzzer's, with its plainest values first."""

    spark: str
    duck: str
    arrow: Any
    values: list[Any]


NEGATIVE_NAN = math.copysign(math.nan, -1)
LONG_TEXT = "a text that is too long to be held inline, "
KINDS = {
    "int": Kind("INT", "INT", pa.int32(), [0, 1, 2, 3, -1, 5, 100, -7, 2**31 - 1, -(2**31)]),
    "bigint": Kind("BIGINT", "BIGINT", pa.int64(), [0, 1, 2, -1, 3, 100, 2**32, 2**53 + 1, 2**63 - 1, -(2**63)]),
    "double": Kind(
        "DOUBLE",
        "DOUBLE",
        pa.float64(),
        [0.0, -0.0, 1.0, math.nan, NEGATIVE_NAN, 2.5, -1.0, math.inf, -math.inf, 1.7e308, 5e-324],
    ),
    "decimal": Kind(
        "DECIMAL(12,2)",
        "DECIMAL(12,2)",
        pa.decimal128(12, 2),
        [Decimal(text) for text in ["0.00", "1.00", "2.50", "-1.00", "0.05", "-0.55", "9999999999.99"]],
    ),
    "string": Kind(
        "STRING",
        "VARCHAR",
        pa.string(),
        ["a", "", "b", "ab", "A", "a ", "1", "é", "日本", "a,b", "%", LONG_TEXT + "1", LONG_TEXT + "2", "ab" * 200],
    ),
    "bool": Kind("BOOLEAN", "BOOLEAN", pa.bool_(), [True, False]),
    "date": Kind(
        "DATE",
        "DATE",
        pa.date32(),
        [
            date(2024, 1, 31),
            date(2024, 2, 29),
            date(2024, 3, 1),
            date(1970, 1, 1),
            date(1969, 12, 31),
            date(2999, 12, 31),
        ],
    ),
    "ints": Kind(
        "ARRAY<INT>", "INT[]", pa.list_(pa.int32()), [[1], [], [1, 2], [2, 1], [1, None], [None], [3, 0, 3, -1]]
    ),
    "doubles": Kind(
        "ARRAY<DOUBLE>",
        "DOUBLE[]",
        pa.list_(pa.float64()),
        [[0.0], [-0.0], [math.nan], [NEGATIVE_NAN], [], [1.0, None], [2.5, -0.0, math.nan, 0.0]],
    ),
    "pair": Kind(
        "STRUCT<a: INT, b: DOUBLE>",
        "STRUCT(a INT, b DOUBLE)",
        pa.struct([("a", pa.int32()), ("b", pa.float64())]),
        [
            {"a": a, "b": b}
            for a, b in [(1, 0.0), (1, -0.0), (2, math.nan), (2, NEGATIVE_NAN), (None, 1.0), (None, None)]
        ],
    ),
}
NESTED = ("ints", "doubles", "pair")
# Every table has these. Only `id` is unique and never null.
COLUMNS = {"id": "bigint", "k": "int", **{f"v_{kind}": kind for kind in KINDS}}


@dataclass(frozen=True)
class Table:
    name: str
    rows: list[dict[str, Any]]
    files: int = 1
    row_group: int = 100_000

    def arrow(self) -> Any:
        return pa.Table.from_pylist(self.rows, pa.schema([(name, KINDS[kind].arrow) for name, kind in COLUMNS.items()]))

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        whole, share = self.arrow(), math.ceil(len(self.rows) / self.files)
        for number in range(self.files):
            pq.write_table(
                whole.slice(number * share, share), folder / f"{number}.parquet", row_group_size=self.row_group
            )


def make_tables(source: random.Random) -> list[Table]:
    """The first is always small, so that any query has room for it."""
    sizes = [source.randint(3, 8), source.randint(4, 25), source.choice([0, 1, 6, 12, 40])]
    is_large = source.random() < 0.16
    sizes.append(source.choice([2_000, 9_000, *[150, 380] * 3]) if is_large else source.randint(5, 60))
    return [make_table(f"t{number}", size, source) for number, size in enumerate(sizes)]


def make_table(name: str, size: int, source: random.Random) -> Table:
    columns = {column: make_column(kind, size, source) for column, kind in COLUMNS.items()}
    columns["id"] = source.sample(range(size), size) if source.random() < 0.5 else list(range(size))
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Table(name, rows, source.choice([1, 1, 2, 3]), max(1, size // source.choice([1, 1, 2, 5])))


def make_column(kind: str, size: int, source: random.Random) -> list[Any]:
    values = KINDS[kind].values[: source.choice([2, 4, 6, None, None])]
    if kind in ("int", "bigint") and size > 100 and source.random() < 0.5:
        values = [*values, *range(size // 3)]
    nulls = source.choice([0, 0, 0.1, 0.1, 0.3, 0.3, 0.6, 1 if source.random() < 0.2 else 0])
    skew = source.choice([0, 0, 0, 0.8])

    def value() -> Any:
        if source.random() < nulls:
            return None
        return values[0] if source.random() < skew else source.choice(values)

    return [value() for _ in range(size)]


def literal(value: Any, kind: str, is_duck: bool = False) -> str:
    type_name = KINDS[kind].duck if is_duck else KINDS[kind].spark
    if value is None:
        return f"CAST(NULL AS {type_name})"
    if kind in ("ints", "doubles"):
        items = ", ".join(literal(item, kind[:-1], is_duck) for item in value)
        return f"CAST([{items}] AS {type_name})" if is_duck else f"CAST(array({items}) AS {type_name})"
    if kind == "pair":
        a, b = literal(value["a"], "int", is_duck), literal(value["b"], "double", is_duck)
        return f"struct_pack(a := {a}, b := {b})" if is_duck else f"named_struct('a', {a}, 'b', {b})"
    if kind == "bool" or (kind == "int" and value >= 0):
        return str(value).lower()
    return f"'{value}'" if kind == "string" else f"CAST('{value}' AS {type_name})"
