"""Reading a workbook beside Polars, and ORC beside pyarrow. Every column is used, so that all are decoded."""

from collections.abc import Callable
from pathlib import Path

import data
from places import DATA
from sql_workloads import SqlWorkload

QUERY = """SELECT count(*) AS n, sum(l_orderkey), sum(l_quantity), max(l_extendedprice), max(l_shipdate),
                  max(l_shipmode), max(l_comment) FROM items"""
COLUMNS = ["l_orderkey", "l_quantity", "l_extendedprice", "l_shipdate", "l_shipmode", "l_comment"]


def _items(name: str, write: Callable[[Path, Path], None]) -> Callable[[], dict[str, str]]:
    """The table `items` in a file that `write` makes, once, from TPC-H's `lineitem` at scale 1."""

    def tables() -> dict[str, str]:
        path = DATA / name
        if not path.exists():
            unfinished = path.with_stem("unfinished")
            write(Path(data.tpch(1, "parquet")["lineitem"]), unfinished)
            unfinished.rename(path)
        return {"items": str(path)}

    return tables


def _write_workbook(source: Path, path: Path) -> None:
    import polars

    frame = polars.read_parquet(source, columns=COLUMNS, n_rows=1_000_000)
    frame.with_columns(polars.col("l_quantity").cast(int), polars.col("l_extendedprice").cast(float)).write_excel(path)


def _write_orc(source: Path, path: Path) -> None:
    import pyarrow.orc
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(source, columns=COLUMNS)
    # The writer of ORC takes no string views.
    fields = [field.with_type(pyarrow.string()) if field.type == "string_view" else field for field in table.schema]
    pyarrow.orc.write_table(table.cast(pyarrow.schema(fields)), path, compression="zstd")


WORKLOADS = {
    "workbook": SqlWorkload(_items("items.xlsx", _write_workbook), [QUERY], peers=("polars",)),
    "orc": SqlWorkload(_items("items.orc", _write_orc), [QUERY], peers=("pyarrow",)),
}
