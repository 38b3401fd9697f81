"""The files that the sweep reads. Their values follow from each row's number, so they are the same on every machine."""

from pathlib import Path

import data
import duckdb
import pyarrow.parquet
from drawn import among, drawn, phrase, skewed, url, word

ROWS = 1_000_000

#: The number of different values of the keys that are few, some and many.
GROUPS = {"few": 50, "some": 20_000, "many": ROWS}

#: How a key of each type is made from a number.
KEYS = {
    "integer": "({} * 2654435761)::BIGINT",
    "dense": "{}::INT",
    "decimal": "({} * 1.37)::DECIMAL(15, 2)",
    "date": "DATE '1900-01-01' + {}::INT",
    "short_text": "'k' || {}",
    "long_text": "'https://shop.example.com/catalog/items/' || {} || '/reviews'",
}

_DAY = f"DATE '2015-01-01' + {drawn(1, 3650)}"
_MOMENT = f"TIMESTAMP '2020-01-01' + to_seconds({drawn(2, 10**8)})"
_PRICE = f"({drawn(3, 10**6)} / 100)::DECIMAL(12, 2)"

_VALUES = {
    "id": "i",
    "n": f"{drawn(4, 10**6)} + 1",
    "small": f"{drawn(5, 12)} + 1",
    "big": "(hash(i, 6) >> 24)::BIGINT",
    "gappy": f"CASE WHEN {drawn(7, 5)} > 0 THEN {drawn(8, 1000)} END",
    "x": f"({drawn(9, 10**7)} + 1) / 1e4",
    "y": f"({drawn(10, 10**6)} + 1) / (1e6 + 1)",
    "price": _PRICE,
    "rate": f"(({drawn(11, 99)} + 1) / 100)::DECIMAL(4, 2)",
    "flag": f"{drawn(12, 3)} = 0",
    "day": _DAY,
    "other_day": f"DATE '2015-01-01' + {drawn(13, 3650)}",
    "moment": _MOMENT,
    "other_moment": f"TIMESTAMP '2020-01-01' + to_seconds({drawn(14, 10**8)})",
    "city": word(skewed(15, 500)),
    "name": f"{word(drawn(16, 3000))} || ' ' || {word(drawn(17, 30000))}",
    "padded": f"'  ' || {word(drawn(18, 10**6))} || ' '",
    "sentence": phrase(19, 8),
    "url": url(20, ROWS),
    "number_text": f"{drawn(21, 10**8)}::VARCHAR",
    "price_text": f"{_PRICE}::VARCHAR",
    "flag_text": among(22, "true", "false"),
    "day_text": f"({_DAY})::VARCHAR",
    "moment_text": f"({_MOMENT})::VARCHAR",
    "local_text": f"strftime({_MOMENT}, '%d/%m/%Y %H:%M')",
    "hex_text": "hex(hash(i, 23) | (1::UBIGINT << 63))",
    "base64_text": f"base64(encode({phrase(24, 3)}))",
    "json": f"""json_object('id', i, 'user', json_object('name', {word(drawn(25, 30000))}, 'age', {drawn(26, 90)}),
        'tags', [{word(drawn(27, 50))}, {word(drawn(28, 50))}], 'amount', {drawn(29, 10**5)} / 100)::VARCHAR""",
    "numbers": f"list_transform(range({drawn(30, 8)} + 1), lambda k: (hash(i, k) % 100)::INT)",
    "other_numbers": f"list_transform(range({drawn(31, 4)} + 1), lambda k: (hash(k, i) % 100)::INT)",
    "words": f"string_split({phrase(32, 4)}, ' ')",
    "attributes": f"MAP {{'color': {word(drawn(33, 20))}, 'size': {word(drawn(34, 5))}}}",
    "person": f"{{'age': {drawn(35, 90)}, 'home': {url(36, ROWS)}, 'about': {phrase(37, 6)}}}",
}

_KEYS = {
    f"{kind}_{size}": spelling.format(f"{drawn(40 + number, count)}::BIGINT")
    for kind, spelling in KEYS.items()
    for number, (size, count) in enumerate(GROUPS.items())
}

#: The options with which pyarrow writes some columns of `values` again.
LAYOUTS: dict[str, dict[str, object]] = {
    **{codec: {"compression": codec} for codec in ("none", "snappy", "zstd", "gzip", "lz4")},
    "plain": {"use_dictionary": False},
    "pages_v2": {"data_page_version": "2.0"},
    "small_groups": {"row_group_size": 10_000},
    "delta": {
        "use_dictionary": False,
        "column_encoding": {
            **dict.fromkeys(("id", "n", "moment"), "DELTA_BINARY_PACKED"),
            "x": "BYTE_STREAM_SPLIT",
            "url": "DELTA_BYTE_ARRAY",
            "city": "DELTA_LENGTH_BYTE_ARRAY",
        },
    },
}


def _make(folder: Path) -> None:
    duckdb.execute("SET enable_progress_bar = false")
    keys = {"id": "i", "n": _VALUES["n"], "x": _VALUES["x"], **_KEYS}
    for name, columns in {"values": _VALUES, "keys": keys}.items():
        items = ", ".join(f'{value} AS "{column}"' for column, value in columns.items())
        duckdb.sql(f"SELECT {items} FROM range({ROWS}) t(i)").write_parquet(str(folder / f"{name}.parquet"))

    some = pyarrow.parquet.read_table(
        folder / "values.parquet", columns=["id", "n", "x", "price", "moment", "city", "url", "gappy"]
    )
    for name, options in LAYOUTS.items():
        pyarrow.parquet.write_table(some, folder / f"{name}.parquet", **options)


def folder() -> Path:
    """The folder of all the files."""
    return data.made("sweep", _make)


def copies(file: Path, count: int) -> str:
    """A glob that names `count` links to `file`."""
    links = file.with_name(f"{file.stem}-{count}")
    links.mkdir(exist_ok=True)
    for number in range(count):
        link = links / f"part-{number}.parquet"
        if not link.exists():
            link.hardlink_to(file)
    return f"{links}/*.parquet"
