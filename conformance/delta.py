"""Holds fatwood to Delta's golden tables, which are archives in delta-io/delta-kernel-rs.

A table that comes with rows must give those, whole and with a filter on each plain column. Any other must give the rows
that `deltalake` reads, or be refused where that refuses it. A case is `all`, or the position of the filtered column.
"""

import re
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder

from conformance import ledger
from conformance.engines import Fatwood, Machine
from conformance.ledger import Outcome
from conformance.parquet import conditions
from conformance.results import Failure, compare


def unpack(archive: Path, into: Path) -> Path:
    with tarfile.open(fileobj=pa.input_stream(archive, compression="zstd"), mode="r|") as members:
        members.extractall(into)
    return into / archive.name.removesuffix(".tar.zst")


def read_by_deltalake(table: Path, copy: Path) -> Any:
    """The rows go to fatwood as an Arrow file, so that both sides are spelled alike."""
    rows = pa.table(QueryBuilder().register("t", DeltaTable(table)).execute("SELECT * FROM t").read_all())
    with pa.ipc.new_file(copy, rows.schema) as writer:
        writer.write_table(rows)
    return rows


def run_table(fatwood: Fatwood, folder: Path) -> Iterator[Outcome]:
    table = folder / "delta" if (folder / "delta").is_dir() else folder
    reference = folder / "expected"

    def outcome(case: str, clause: str, failure: Failure | None = None) -> Outcome:
        ours = fatwood.ask(f"SELECT * FROM delta.`{table}`{clause}")
        theirs = failure or fatwood.ask(f"SELECT * FROM '{reference}'{clause}")
        detail = f"{clause}\n  fatwood: {ours}\n  {reference.name}: {theirs}"
        return Outcome(folder.name, case, compare(ours, theirs, is_ordered=False), detail)

    if reference.is_dir():
        rows = pq.read_table(next(reference.rglob("*.parquet")), coerce_int96_timestamp_unit="us")
    else:
        reference = folder.parent / f"{folder.name}.arrow"
        try:
            rows = read_by_deltalake(table, reference)
        except Exception as error:  # noqa: BLE001 - it raises the plain base class too.
            yield outcome("all", "", Failure("refused", str(error)))
            return
    yield outcome("all", "")
    for position, condition in conditions(rows):
        yield outcome(str(position), f" WHERE {condition}")


def main() -> int:
    options = ledger.arguments(__doc__, "the folder `kernel/tests/golden_data` of delta-io/delta-kernel-rs")
    fatwood = Fatwood(options.answers)
    fatwood.open(Machine(), {}, [])
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as scratch:
        for archive in sorted(options.folder.glob("*.tar.zst")):
            if re.search(options.only, archive.name):
                outcomes += run_table(fatwood, unpack(archive, Path(scratch)))
    return ledger.settle("delta", outcomes, options)


if __name__ == "__main__":
    sys.exit(main())
