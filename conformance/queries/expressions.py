"""Random expressions of a wanted kind."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from conformance.queries import forms
from conformance.queries.choices import Choices
from conformance.queries.forms import GENERIC, Form
from conformance.queries.tables import KINDS, literal
from conformance.queries.text import Column, Query, Scope, Source, Sql, fill, joined, same

HOLE = re.compile(r"\{([A-Za-z]+)(?: of (\w+))?\}")
ROW_BOUNDS = [
    "UNBOUNDED PRECEDING",
    "20 PRECEDING",
    "3 PRECEDING",
    "1 PRECEDING",
    "CURRENT ROW",
    "2 FOLLOWING",
    "UNBOUNDED FOLLOWING",
]


class Expressions(ABC):
    def __init__(self, choices: Choices, is_for_spark: bool) -> None:
        self.choices = choices
        self.is_for_spark = is_for_spark
        self.scalars = [*forms.SCALARS, *(forms.SPARK_SCALARS * 3 if is_for_spark else [])]
        self.may_fail = False
        self.names = 0
        self.operators: set[str] = set()

    @abstractmethod
    def subquery(self, kinds: list[str], outer: Scope, is_single: bool) -> Query: ...

    @abstractmethod
    def table(self, room: int) -> Source: ...

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def note(self, operator: str) -> str:
        self.operators.add(operator)
        return operator

    def kind(self, scope: Scope, generic: str = "T") -> str:
        """Most often one that a column has."""
        present = [column.kind for column in scope.columns if column.kind in GENERIC[generic]]
        return self.choices.pick(["int", *present, *present, *GENERIC[generic][: 1 if present else None]])

    def expression(self, kind: str, scope: Scope, depth: int) -> Sql:
        with self.choices.part(kind):
            wants_form = self.choices.chance(0.9 if kind == "bool" else 0.55)
            if self.choices.chance(0.07) and scope.room > 0:
                return self.from_subquery(kind, scope)
            if wants_form and depth > 0:
                return self.form(self.scalars, kind, scope, depth - 1) or self.leaf(kind, scope)
            return self.leaf(kind, scope)

    def leaf(self, kind: str, scope: Scope) -> Sql:
        if self.choices.chance(0.7):
            if scope.grouped and (call := self.aggregate(kind, scope.grouped)):
                return call
            if scope.windowed and (call := self.window_function(kind, scope.windowed)):
                return call
        columns = [column.sql for column in scope.columns if column.kind == kind]
        if columns and not self.choices.chance(0.2):
            return self.choices.pick(columns)
        return self.constant(kind)

    def constant(self, kind: str) -> Sql:
        value = self.choices.pick([*KINDS[kind].values[:4], *KINDS[kind].values[:12], None])
        return Sql(literal(value, kind), literal(value, kind, is_duck=True))

    def form(self, among: Sequence[Form], kind: str, scope: Scope, depth: int, over: Sql | None = None) -> Sql | None:
        allows_failure = self.choices.chance(0.15)
        fitting = [form for form in among if form.gives(kind) and (allows_failure or not form.may_fail)]
        if not fitting:
            return None
        form = self.choices.pick(fitting)
        self.may_fail |= form.may_fail
        kinds = {generic: self.kind(scope, generic) for generic in GENERIC} | {form.result: kind}
        parameter = self.fresh("x")
        parts: list[Sql] = []

        def numbered(hole: re.Match[str]) -> str:
            inner = scope
            if hole[2]:
                self.note("lambda")
                inner = Scope([Column(same(parameter), hole[2])] * 3 + scope.columns)
            parts.append(self.expression(kinds.get(hole[1], hole[1]), inner, depth + bool(hole[2])))
            return f"{{{len(parts) - 1}}}"

        spark = HOLE.sub(numbered, form.spark)
        templates = [
            text.replace("$x", parameter).replace("$over", f"{{{len(parts)}}}") for text in (spark, form.duck or spark)
        ]
        return fill(Sql(*templates), *parts, over or "")

    def aggregate(self, kind: str, rows: Source) -> Sql | None:
        scope, only = Scope(rows.columns), None
        if self.choices.chance(0.15):
            only = fill(" {} (WHERE {})", self.note("FILTER"), self.expression("bool", scope, 1))
        return self.form(forms.GROUP_AGGREGATES, kind, scope, 1, only)

    def sort_key(self, value: Sql) -> Sql:
        spark, duck = self.choices.pick(
            [("", " NULLS FIRST"), (" DESC", " DESC NULLS LAST"), (" NULLS LAST",) * 2, (" DESC NULLS FIRST",) * 2]
        )
        return Sql(value.spark + spark, value.duck + duck)

    def key(self, scope: Scope, generic: str) -> Column:
        """A bare constant would be taken for an item's position, or be refused."""
        kind = self.kind(scope, generic)
        value = self.expression(kind, scope, self.choices.below(2))
        is_bare = re.fullmatch(r"\d+|true|false|'.*'", value.spark)
        return Column(fill("coalesce({0}, {0})", value) if is_bare else value, kind)

    def window_function(self, kind: str, rows: Source) -> Sql | None:
        scope = Scope(rows.columns)
        keys = [self.key(scope, "T").sql for _ in range(self.choices.below(3))]
        partition = fill("PARTITION BY {} ", joined(keys)) if keys else same("")
        order = self.sort_key(self.key(scope, "P").sql)
        style = self.choices.pick(
            ["whole", "peers", "ranks", "RANGE", *(["ROWS", "ROWS", "positions"] if rows.unique else [])]
        )
        among, frame = forms.AGGREGATES, ""
        if style in ("ROWS", "RANGE"):
            start = self.choices.below(len(ROW_BOUNDS) - 1)
            frame = f" {style} BETWEEN {ROW_BOUNDS[start]} AND {self.choices.pick(ROW_BOUNDS[max(start, 1) :])}"
        if style == "RANGE":
            order = self.sort_key(fill("({} % 1000)", self.expression("int", scope, 1)))
        elif style == "ranks":
            among = forms.RANKS
        elif rows.unique and style in ("ROWS", "positions"):
            order = joined([order, self.sort_key(rows.unique)])
            among = [*forms.AGGREGATES, *forms.PICKS * 2] if frame else forms.POSITIONS
        ordered = same("") if style == "whole" else fill("ORDER BY {}{}", order, frame)
        self.note(f"window: {style}")
        return self.form(among, kind, scope, 1, fill(" OVER ({}{})", partition, ordered))

    def from_subquery(self, kind: str, scope: Scope) -> Sql:
        style = self.choices.pick(
            ["scalar subquery", "EXISTS", "NOT EXISTS", "IN", "NOT IN"] if kind == "bool" else ["scalar subquery"]
        )
        self.note(style)
        if style == "scalar subquery":
            return fill("({})", self.subquery([kind], scope, is_single=True).sql)
        if style.endswith("EXISTS"):
            return fill("({} ({}))", style, self.subquery(["int"], scope, is_single=False).sql)
        compared = self.kind(scope, "P")
        value = self.expression(compared, replace(scope, room=0), 1)
        test = fill("({} {} ({}))", value, style, self.subquery([compared], scope, is_single=False).sql)
        # Where a null leaves the test open, Spark may give false. That is a deliberate difference.
        return fill("coalesce({}, false)", test) if self.is_for_spark else test
