"""Holds fatwood to Spark's golden files, the statements and results of Spark's own SQL tests.

A case is a statement's number in its file, from 0. Those that Spark ran under other rules than its defaults do not
apply, nor do those that use a table which an unsupported statement would have made or changed.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from conformance import ledger
from conformance.engines import Fatwood, Machine
from conformance.ledger import Outcome
from conformance.results import Answer, Failure, Rows, Type, Verdict, failure_verdict, is_close

# These run under other rules, or need functions that Spark's test harness registers.
OTHER_FOLDERS = ("nonansi", "scripting", "timestampNTZ", "udaf", "udf", "udtf")
# Settings that change how Spark computes an answer, and not the answer.
HARMLESS_SETTING = re.compile(
    r"optimizer\.(?!.*legacy)|codegen|adaptive|broadcast|crossjoin|cbo|parallelism|metadata|shuffle"
)
TRUE_BY_DEFAULT = re.compile(r"allowprecisionloss|ansi\.enabled|byaliases|byordinal|prioritizeordinal|viewschema")
# Their rows tell of the engine and its catalog.
LISTING = re.compile(r"(desc|describe|explain|show|set|reset)\b")
CHANGED_NAME = re.compile(
    r"(?:with\b.*?)?(?:insert\s+(?:into|overwrite)(?:\s+table)?|update|delete\s+from|merge\s+into"
    r"|(?:create|alter|drop|truncate)\s[a-z\s]*?(?:table|view|function)(?:\s+if(?:\s+not)?\s+exists)?)\s+([\w.`]+)",
    re.DOTALL,
)
REFUSAL = re.compile(r"Analysis|Parse|Unsupported|AlreadyExists|NoSuch")
FLOAT = re.compile(r"(-?\d+\.\d+(?:E-?\d+)?)")
# The tables that Spark's test harness makes from values of its own.
COMMON_TABLES = {
    "testdata": "SELECT CAST(id AS INT) AS key, CAST(id AS STRING) AS value FROM range(1, 101)",
    "arraydata": "SELECT a AS arraycol, array(a) AS nestedarraycol FROM VALUES (array(1, 2, 3)), (array(2, 3, 4)) t(a)",
    "mapdata": "SELECT map_from_entries(transform(sequence(1, 6 - n), k -> struct(k, chr(96 + k) || n))) AS mapcol "
    "FROM (SELECT CAST(id AS INT) AS n FROM range(1, 6))",
}
# It reads these from files that are no part of the suite.
MISSING_TABLES = ("aggtest", "onek", "tenk1")


@dataclass(frozen=True)
class Statement:
    sql: str
    schema: str
    output: str

    @property
    def code(self) -> str:
        """In lower case, and without the comments before it."""
        return re.sub(r"^(\s|--.*|/\*(?!\+)(?s:.*?)\*/)*", "", self.sql).lower()

    @property
    def failure(self) -> Failure | None:
        exception = self.output.partition("\n")[0]
        if not re.fullmatch(r"(org\.apache|java)\.[\w.$]+(Exception|Error)\w*", exception):
            return None
        cause = re.search(r'"errorClass" : "(.*)"', self.output)
        return Failure("refused" if REFUSAL.search(exception) else "failed", cause[1] if cause else exception)


def statements(file: Path) -> Iterator[Statement]:
    parts = re.split(r"^-- !query.*\n", file.read_bytes().decode(errors="replace"), flags=re.MULTILINE)[1:]
    for start in range(0, len(parts), 3):
        sql, schema, output = parts[start : start + 3]
        yield Statement(sql.strip(), schema.strip(), output.rstrip())


def is_default(key: str, value: str) -> bool:
    return bool(HARMLESS_SETTING.search(key)) or value == ("true" if TRUE_BY_DEFAULT.search(key) else "false")


def applies(folder: Path, name: str) -> bool:
    source = (folder / "inputs" / name).read_text(errors="replace").lower()
    settings = ",".join(re.findall(r"^--set (.*)", source, re.MULTILINE))
    pairs = re.findall(r"([\w.]+)\s*=\s*(\w+)", settings)
    return not name.startswith(tuple(f"{other}/" for other in OTHER_FOLDERS)) and all(is_default(*p) for p in pairs)


def spelled(value: Any, data_type: Type, is_nested: bool = False) -> str:
    """As the golden files have it, which is as Hive prints it."""
    if value is None:
        return "null" if is_nested else "NULL"
    if data_type.name == "array":
        return f"[{','.join(spelled(item, data_type.parts[0], True) for item in value)}]"
    if data_type.name == "map":
        keys, values = data_type.parts
        entries = sorted(f"{spelled(key, keys, True)}:{spelled(item, values, True)}" for key, item in value)
        return "{" + ",".join(entries) + "}"
    if data_type.name == "struct":
        fields = zip(data_type.field_names, value, data_type.parts, strict=True)
        return "{" + ",".join(f'"{name}":{spelled(item, part, True)}' for name, item, part in fields) + "}"
    if data_type.name == "binary":
        return bytes(value).decode(errors="replace")
    if data_type.name.startswith("interval "):
        return spelled_interval(value)
    return f'"{value}"' if is_nested and data_type.name == "string" else str(value)


def spelled_interval(literal: str) -> str:
    """From `INTERVAL '90' MINUTE` to `0 01:30:00.000000000`."""
    _, text, fields = literal.split("'")
    sign = "-" if text.startswith("-") else ""
    whole, _, fraction = text.lstrip("-").partition(".")
    lengths = {"YEAR": 12, "MONTH": 1, "DAY": 86_400, "HOUR": 3600, "MINUTE": 60, "SECOND": 1}
    first = fields.split()[0]
    units = list(lengths.values())[list(lengths).index(first) :]
    total = sum(int(count) * unit for count, unit in zip(re.split("[- :]", whole), units, strict=False))
    if first in ("YEAR", "MONTH"):
        return f"{sign}{total // 12}-{total % 12}"
    return f"{sign}{total // 86_400} {total // 3600 % 24:02}:{total // 60 % 60:02}:{total % 60:02}.{fraction:0<9}"


def has_types(schema: str, types: list[Type]) -> bool:
    """The names are left aside, since they differ on purpose and may hold any character."""
    *leading, last = types
    position = 0
    for data_type in leading:
        position = schema.find(f":{data_type},", position) + 1
        if position == 0:
            return False
    return schema[position:].endswith(f":{last}>")


def is_ordered(code: str) -> bool:
    outermost, count = code, 1
    while count:
        outermost, count = re.subn(r"\([^()]*\)", "", outermost)
    return bool(re.search(r"\border\s+by\b", outermost))


def judge(statement: Statement, ours: Answer) -> Verdict:
    if statement.failure or not isinstance(ours, Rows):
        return failure_verdict(ours, statement.failure or Rows([], [])) or Verdict.CRASH
    if not ours.types:
        return Verdict.SAME if statement.schema == "struct<>" else Verdict.OTHER_TYPE
    text = "\n".join("\t".join(map(spelled, row, ours.types)) for row in ours.rows)
    sides: list[Any] = [
        [line.rstrip() for line in side.split("\n") if line.strip()] for side in (text, statement.output)
    ]
    if not is_ordered(statement.code):
        sides = [sorted(side) for side in sides]
    if "double" in statement.schema:
        sides = [[with_floats(line) for line in side] for side in sides]
    if not has_types(statement.schema, ours.types):
        return Verdict.OTHER_TYPE
    return Verdict.SAME if is_close(*sides) else Verdict.OTHER_ROWS


def with_floats(line: str) -> list[str | float]:
    return [float(part) if position % 2 else part for position, part in enumerate(FLOAT.split(line))]


def run_file(program: Path, folder: Path, name: str) -> list[Outcome]:
    fatwood, outcomes = Fatwood(program), []
    changed_settings: set[str] = set()
    unusable = set(MISSING_TABLES)
    with tempfile.TemporaryDirectory() as warehouse:
        settings = {"double_quotes": "text", "time_zone": "America/Los_Angeles", "warehouse": warehouse}
        views = [f"CREATE OR REPLACE VIEW {table} AS {query}" for table, query in COMMON_TABLES.items()]
        fatwood.open(Machine(), settings, views)
        for number, statement in enumerate(statements(folder / "results" / f"{name}.out")):
            code = statement.code
            if setting := re.match(r"(?:re)?set\s+(spark\.[\w.]+)\s*=?\s*(\w*)", code):
                if setting[1] == "spark.sql.session.timezone":
                    fatwood.ask(statement.sql)
                elif code.startswith("reset") or is_default(setting[1], setting[2]):
                    changed_settings.discard(setting[1])
                else:
                    changed_settings.add(setting[1])
                continue
            changed = CHANGED_NAME.match(code)
            target = changed[1].replace("`", "").split(".")[-1] if changed else ""
            targets = [target, *re.findall(r"insert\s+into\s+(\w+)", code)]
            if code.startswith("drop"):
                unusable.discard(target)
            # Spark runs the tests that came from PostgreSQL with its legacy type of intervals.
            has_legacy_intervals = name.startswith("postgreSQL/") and re.search(r":interval\b(?! )", statement.schema)
            if changed_settings or has_legacy_intervals or unusable & set(re.findall(r"\w+", code)):
                unusable.update(targets)
                continue
            ours = fatwood.ask(statement.sql)
            if LISTING.match(code) and not (isinstance(ours, Failure) and ours.kind == "crash"):
                continue
            verdict = judge(statement, ours)
            if verdict not in ledger.PASSING and not code.startswith("drop"):
                unusable.update(targets)
            theirs = statement.failure or f"{statement.schema[-300:]}: {statement.output[:600]!r}"
            detail = f"{statement.sql}\n  fatwood: {ours}\n  Spark: {theirs}"
            outcomes.append(Outcome(name.replace(" ", "_"), str(number), verdict, detail))
    return outcomes


def main() -> int:
    options = ledger.arguments(__doc__, "the folder that holds `inputs` and `results`")
    results = options.folder / "results"
    names = sorted(str(file.relative_to(results).with_suffix("")) for file in results.rglob("*.sql.out"))
    names = [name for name in names if re.search(options.only, name) and (options.folder / "inputs" / name).exists()]
    names = [name for name in names if applies(options.folder, name)]
    with ProcessPoolExecutor() as pool:
        files = pool.map(partial(run_file, options.answers, options.folder), names)
        return ledger.settle("golden", [outcome for file in files for outcome in file], options)


if __name__ == "__main__":
    sys.exit(main())
