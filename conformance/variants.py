"""Holds fatwood to the shredded variants of apache/parquet-testing.

Each file's variants must be those that the suite gives in their plain encoding, and a file that it calls invalid must
be refused. A case is the number that `cases.json` gives it.
"""

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa

from conformance import ledger
from conformance.engines import Fatwood, Machine
from conformance.ledger import Outcome
from conformance.results import Answer, Failure, compare

VARIANT = pa.struct([pa.field("metadata", pa.binary(), False), pa.field("value", pa.binary(), False)])


def parts(file: Path) -> dict[str, bytes]:
    """A file has the metadata and then the value. The last offset of the metadata tells where that ends."""
    data = file.read_bytes()
    width = (data[0] >> 6) + 1
    names = int.from_bytes(data[1 : 1 + width], "little")
    start = 1 + width * (names + 2)
    end = start + int.from_bytes(data[start - width : start], "little")
    return {"metadata": data[:end], "value": data[end:]}


def read(fatwood: Fatwood, file: Path) -> Answer:
    return fatwood.ask(f"SELECT var, schema_of_variant(var) FROM '{file}'")


def expected(fatwood: Fatwood, folder: Path, case: dict[str, Any], copy: Path) -> Answer:
    """The plain values go to fatwood as an Arrow file, so that both sides are spelled alike."""
    if "error_message" in case:
        return Failure("failed", case["error_message"])
    names = case.get("variant_files") or [case["variant_file"]]
    table = pa.table({"var": pa.array([name and parts(folder / name) for name in names], VARIANT)})
    with pa.ipc.new_file(copy, table.schema) as writer:
        writer.write_table(table)
    answer = read(fatwood, copy)
    assert not isinstance(answer, Failure), f"{names}: {answer}"
    return answer


def main() -> int:
    options = ledger.arguments(__doc__, "the folder `shredded_variant` of apache/parquet-testing")
    fatwood = Fatwood(options.answers)
    fatwood.open(Machine(), {}, [])
    outcomes = []
    with tempfile.TemporaryDirectory() as copies:
        for case in json.loads((options.folder / "cases.json").read_text()):
            # The suite lets a reader either refuse or read the files that have notes.
            if "parquet_file" not in case or "notes" in case or not re.search(options.only, case["test"]):
                continue
            number = str(case["case_number"])
            ours = read(fatwood, options.folder / case["parquet_file"])
            theirs = expected(fatwood, options.folder, case, Path(copies, f"{number}.arrow"))
            detail = f"\n  fatwood: {ours}\n  the suite: {theirs}"
            outcomes.append(Outcome(case["test"], number, compare(ours, theirs, is_ordered=True), detail))
    return ledger.settle("variants", outcomes, options)


if __name__ == "__main__":
    sys.exit(main())
