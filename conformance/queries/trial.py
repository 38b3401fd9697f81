"""One query on one set of tables: who is asked, and what counts as a fault."""

import random
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from conformance.engines import Fatwood, Machine, Spark
from conformance.queries.tables import Table
from conformance.queries.text import Query
from conformance.results import Answer, Failure, Rows, Type, Verdict, compare

RULES = [
    "merge_tasks",
    "order_joins",
    "reuse_exchanges",
    "runtime_filters",
    "skip_needless",
    "split_skew",
    "switch_joins",
]
DEFAULTS = {"join_strategy": "auto", "partitions": "auto", "codegen": "on", **dict.fromkeys(RULES, "on")}
FAULT_IN_THE_DATA = re.compile("overflow|division by zero")

AGREED = "agreed"
AGREED_ON_NO_ROWS = "agreed on no rows"
FAULT = "fault"


def random_machine(source: random.Random) -> Machine:
    threads = source.choice([1, 2, 2, 3, 4, 8, 16, 64, 256])
    memory = source.choice([None, None, threads * (64 << 20), 16 << 20, 1 << 20, 1 << 20])
    split_size = source.choice([None, None, 1_000, 20_000])
    return Machine(threads, memory, split_size, shuffle_to_disk=source.random() < 0.2, has_faults=source.random() < 0.4)


def random_settings(source: random.Random) -> dict[str, str]:
    """Those that differ from the defaults."""
    settings = {
        "join_strategy": source.choice(["auto", "auto", "broadcast", "shuffle_hash", "merge"]),
        "partitions": source.choice(["auto", "auto", "auto", "1", "2", "3", "7"]),
        "codegen": source.choice(["on", "on", "off", "always"]),
        **{rule: "off" for rule in RULES if source.random() < 0.15},
    }
    return {key: value for key, value in settings.items() if value != DEFAULTS[key]}


@dataclass(frozen=True)
class Case:
    query: Query
    may_fail: bool
    is_for_spark: bool
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    """What came of a case. A smaller case shows the same fault only if it has the same `symptom`."""

    outcome: str
    symptom: str = ""
    answers: str = ""
    #: Whether DuckDB disagrees, and Spark could not run the query to decide.
    is_undecided: bool = False


class Engines:
    """All three, with the same tables. Spark is given them only if it is asked."""

    def __init__(self, program: Path) -> None:
        self.fatwood, self.spark = Fatwood(program), Spark()
        self.folder = tempfile.TemporaryDirectory()
        self.duck = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        self.duck.execute("SET enable_progress_bar = false")
        self.views_for_spark: list[str] = []

    def load(self, tables: list[Table], machine: Machine) -> None:
        self.folder.cleanup()
        self.folder = tempfile.TemporaryDirectory()
        views = []
        for table in tables:
            folder = Path(self.folder.name, table.name)
            table.write(folder)
            self.duck.register("arriving", table.arrow())
            self.duck.execute(f"CREATE OR REPLACE TABLE {table.name} AS FROM arriving")
            views.append(f"CREATE OR REPLACE TEMPORARY VIEW {table.name} AS SELECT * FROM parquet.`{folder}`")
        self.fatwood.open(machine, {}, views)
        self.views_for_spark = views

    def ask_spark(self, sql: str) -> Answer:
        while self.views_for_spark:
            self.spark.session.sql(self.views_for_spark.pop())
        return self.spark.ask(sql)

    def ask_duck(self, sql: str, types: list[Type]) -> Answer:
        """DuckDB has other rules for types, so only its values count."""
        try:
            rows = self.duck.execute(sql).fetchall()
        except duckdb.Error as error:
            return Failure("failed", str(error))
        return Rows(types, [list(map(spelled, row, types)) for row in rows])

    def judge(self, case: Case, appeals: bool = True) -> Finding:
        """With `appeals`, Spark has the last word where DuckDB disagrees."""
        self.fatwood.set({**DEFAULTS, **case.settings})
        sql = case.query.sql
        ours = self.fatwood.ask(sql.spark)
        if isinstance(ours, Failure):
            return judge_failure(ours, case)
        theirs = self.ask_spark(sql.spark) if case.is_for_spark else self.ask_duck(sql.duck, ours.types)
        if isinstance(theirs, Failure):
            return Finding("the other engine failed", answers=str(theirs))
        verdict = compare(ours, theirs, case.query.is_ordered, is_zero_signed=False)
        if verdict == Verdict.SAME:
            return Finding(AGREED if ours.rows else AGREED_ON_NO_ROWS)
        answers = f"fatwood: {ours}\n{'Spark' if case.is_for_spark else 'DuckDB'}: {theirs}"
        if appeals and not case.is_for_spark:
            last_word = self.ask_spark(sql.spark)
            if compare(ours, last_word, case.query.is_ordered, is_zero_signed=False) == Verdict.SAME:
                return Finding("agreed with Spark against DuckDB", answers=answers)
            answers += f"\nSpark: {last_word}"
            return Finding(FAULT, verdict.value, answers, is_undecided=isinstance(last_word, Failure))
        return Finding(FAULT, verdict.value, answers)


def judge_failure(ours: Failure, case: Case) -> Finding:
    if ours.kind == "refused" and ours.message.startswith("not supported"):
        return Finding("not supported", answers=str(ours))
    if ours.kind != "crash" and case.may_fail and FAULT_IN_THE_DATA.search(ours.message):
        return Finding("failed on the data")
    if ours.kind == "failed" and "out of memory" in ours.message:
        return Finding("refused for want of memory", answers=str(ours))
    words = re.findall(r"\b[A-Za-z]{3,}\b", ours.message)
    return Finding(FAULT, " ".join([ours.kind, *words[:6]]), f"fatwood: {ours}")


def spelled(value: Any, data_type: Type) -> Any:
    """A value of DuckDB's, as fatwood would give it in this type."""
    if value is None:
        return None
    if isinstance(value, list):
        return [spelled(item, data_type.parts[0]) for item in value]
    if isinstance(value, dict):
        return list(map(spelled, value.values(), data_type.parts))
    if scale := re.fullmatch(r"decimal\(\d+,(\d+)\)", data_type.name):
        return f"{Decimal(value) + 0:.{scale[1]}f}"
    return str(value).lower() if isinstance(value, bool) else str(value)
