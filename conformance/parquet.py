"""Holds fatwood to the data files of apache/parquet-testing, as pyarrow reads them.

Each file is read whole, and then with a filter on each plain column, which tries its statistics. A case is `all`, or
the position of that column.
"""

import math
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from conformance import ledger
from conformance.engines import Fatwood, Machine
from conformance.ledger import Outcome
from conformance.results import Answer, Failure, Rows, Verdict, compare

# It takes gigabytes to read.
TOO_LARGE = "large_string_map.brotli.parquet"
MOST_FILTERED_COLUMNS = 20


def read_by_pyarrow(file: Path, copy: Path) -> Any:
    """The rows go to fatwood as an Arrow file, so that both sides are spelled alike."""
    table = pq.read_table(file, coerce_int96_timestamp_unit="us", page_checksum_verification=True)
    with pa.ipc.new_file(copy, table.schema) as writer:
        writer.write_table(table)
    return table


def judge(ours: Answer, theirs: Answer) -> Verdict:
    if isinstance(ours, Rows) and isinstance(theirs, Rows):
        # pyarrow has its own ideas of types, such as a timestamp without a zone for INT96.
        theirs = Rows(ours.types, theirs.rows) if len(ours.types) == len(theirs.types) else theirs
    return compare(ours, theirs, is_ordered=True)


def conditions(table: Any) -> Iterator[tuple[int, str]]:
    for position, field in enumerate(list(table.schema)[:MOST_FILTERED_COLUMNS]):
        is_plain = (
            pa.types.is_integer(field.type) or pa.types.is_floating(field.type) or pa.types.is_decimal(field.type)
        )
        values = table.column(position).drop_null().to_pylist() if is_plain or pa.types.is_string(field.type) else []
        if values:
            value = values[len(values) // 2]
            is_quoted = isinstance(value, str) or not math.isfinite(value)
            spelled = "'" + re.sub(r"(['\\$])", r"\\\1", str(value)) + "'" if is_quoted else str(value)
            yield position, f"`{field.name}` = {spelled}"


def run_file(fatwood: Fatwood, file: Path, copy: Path) -> Iterator[Outcome]:
    def outcome(case: str, clause: str, failure: Failure | None = None) -> Outcome:
        ours = fatwood.ask(f"SELECT * FROM '{file}'{clause}")
        theirs = failure or fatwood.ask(f"SELECT * FROM '{copy}'{clause}")
        return Outcome(file.name, case, judge(ours, theirs), f"{clause}\n  fatwood: {ours}\n  pyarrow: {theirs}")

    try:
        table = read_by_pyarrow(file, copy)
    except (OSError, pa.ArrowException) as error:
        yield outcome("all", "", Failure("refused", str(error)))
        return
    yield outcome("all", "")
    for position, condition in conditions(table):
        yield outcome(str(position), f" WHERE {condition}")


def main() -> int:
    options = ledger.arguments(__doc__, "the folder `data` of apache/parquet-testing")
    fatwood = Fatwood(options.answers)
    outcomes: list[Outcome] = []
    fatwood.open(Machine(), {}, [])
    files = [file for file in sorted(options.folder.glob("*.parquet")) if file.name != TOO_LARGE]
    with tempfile.TemporaryDirectory() as folder:
        for file in (file for file in files if re.search(options.only, file.name)):
            outcomes += run_file(fatwood, file, Path(folder, f"{file.stem}.arrow"))
    return ledger.settle("parquet", outcomes, options)


if __name__ == "__main__":
    sys.exit(main())
