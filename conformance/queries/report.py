"""A fault, shrunk to few choices, settings and rows, as a script that shows it."""

from dataclasses import replace
from functools import cache

from conformance.engines import Machine
from conformance.queries.choices import Choices, Node, shrink
from conformance.queries.generator import Generator
from conformance.queries.tables import COLUMNS, Table, literal
from conformance.queries.trial import Case, Engines, Finding

MOST_TRIALS = 600
MOST_ROWS_SHOWN = 12


class Shrinker:
    def __init__(self, engines: Engines, tables: list[Table], machine: Machine, case: Case, symptom: str) -> None:
        self.engines, self.tables, self.machine, self.case, self.symptom = engines, tables, machine, case, symptom
        self.trials = 0

    def still_fails(self, case: Case) -> bool:
        # Spark takes far longer than DuckDB to answer.
        self.trials += 8 if case.is_for_spark else 1
        return self.trials <= MOST_TRIALS and self.engines.judge(case, appeals=False).symptom == self.symptom

    def case_from(self, choices: Choices) -> Case:
        generator = Generator(choices, self.tables, self.case.is_for_spark)
        query = generator.statement()
        return replace(self.case, query=query, may_fail=generator.may_fail)

    def shrink_query(self, tree: Node) -> None:
        cases: dict[str, Case] = {}
        still_fails = cache(lambda sql: self.still_fails(cases[sql]))

        def replay_if_failing(candidate: Node) -> Node | None:
            choices = Choices(candidate)
            case = self.case_from(choices)
            cases[case.query.sql.spark] = case
            return choices.made if still_fails(case.query.sql.spark) else None

        self.case = self.case_from(Choices(shrink(tree, replay_if_failing)))

    def shrink_settings(self) -> None:
        for dropped in list(self.case.settings):
            case = replace(
                self.case, settings={key: value for key, value in self.case.settings.items() if key != dropped}
            )
            if self.still_fails(case):
                self.case = case
        self.try_data(self.tables, Machine())

    def try_data(self, tables: list[Table], machine: Machine) -> bool:
        if self.trials > MOST_TRIALS:
            return False
        self.engines.load(tables, machine)
        self.trials += 3
        fails = self.still_fails(self.case)
        if fails:
            self.tables, self.machine = tables, machine
        return fails

    def shrink_rows(self) -> None:
        self.tables = [table for table in self.tables if f"{table.name} " in self.case.query.sql.spark]
        for position in range(len(self.tables)):
            step = len(self.tables[position].rows)
            while step := step // 2:
                for start in reversed(range(0, len(self.tables[position].rows), step)):
                    table, tables = self.tables[position], list(self.tables)
                    tables[position] = replace(table, rows=table.rows[:start] + table.rows[start + step :])
                    self.try_data(tables, self.machine)

    def report(self, tree: Node) -> tuple[str, Finding]:
        """The smallest script that still fails, and what comes of it when Spark is asked too."""
        self.shrink_query(tree)
        self.trials = 0
        self.shrink_settings()
        self.shrink_rows()
        self.engines.load(self.tables, self.machine)
        sql = self.case.query.sql.spark
        lines = [f"-- {self.machine}", *(f"SET {key} = {value};" for key, value in self.case.settings.items())]
        lines += [view_of(table, sql) for table in self.tables]
        finding = self.engines.judge(self.case)
        return "\n".join([*lines, f"{sql};", finding.answers]), finding


def view_of(table: Table, sql: str) -> str:
    names = [name for name in COLUMNS if f".{name}" in sql] or ["id"]
    if not 0 < len(table.rows) <= MOST_ROWS_SHOWN:
        return f"-- {table.name} has {len(table.rows)} rows."
    rows = ", ".join(f"({', '.join(literal(row[name], COLUMNS[name]) for name in names)})" for row in table.rows)
    return f"CREATE TEMPORARY VIEW {table.name} AS SELECT * FROM VALUES {rows} t({', '.join(names)});"
