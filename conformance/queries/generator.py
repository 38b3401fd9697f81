"""Random queries, each with one right answer.

`room` is the most rows that a part of a query may have, however its joins match.
"""

from dataclasses import replace

from conformance.queries.choices import Choices
from conformance.queries.expressions import Expressions
from conformance.queries.forms import GENERIC
from conformance.queries.shortcuts import SHAPES
from conformance.queries.tables import COLUMNS, NESTED, Table
from conformance.queries.text import Column, Query, Scope, Source, Sql, fill, joined, same

ROOM = 20_000
# A larger result is summed up by the query itself.
MOST_ROWS_COMPARED = 1_500
# Windows that collect their frames take the square of this.
MOST_ROWS_WINDOWED = 400
JOINS = [
    "JOIN",
    "JOIN",
    "JOIN",
    "LEFT JOIN",
    "LEFT JOIN",
    "RIGHT JOIN",
    "FULL JOIN",
    "SEMI JOIN",
    "ANTI JOIN",
    "CROSS JOIN",
]
LINKS = ["=", "=", "=", "=", "IS NOT DISTINCT FROM", "IS NOT DISTINCT FROM", "<", "<>"]
SET_OPERATIONS = ["UNION ALL", "UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]


class Generator(Expressions):
    def __init__(self, choices: Choices, tables: list[Table], is_for_spark: bool) -> None:
        super().__init__(choices, is_for_spark)
        self.tables = tables
        self.ordered_kinds = GENERIC["T" if is_for_spark else "P"]
        self.common_tables: list[tuple[str, Query]] = []

    def statement(self) -> Query:
        definition = None
        if self.choices.chance(0.1):
            common = self.query(None, 1, 100)
            self.common_tables.append(("common", common))
            definition = fill("{} common AS ({}) ", self.note("WITH"), common.sql)
        query = self.query(None, self.choices.pick([0, 1, 1, 1, 2, 2]), ROOM)
        if query.most_rows > MOST_ROWS_COMPARED:
            query = self.summary(query)
        return replace(query, sql=fill("{}{}", definition or "", query.sql))

    def summary(self, query: Query) -> Query:
        items = ["count(*)"]
        for position, kind in enumerate(query.kinds):
            items += [f"count(c{position})", f"count(DISTINCT c{position})"]
            items += [f"sum(c{position} % 97)"] if kind in ("int", "bigint") else []
        return Query(fill("SELECT {} FROM ({}) AS whole", ", ".join(items), query.sql), ["bigint"] * len(items), 1)

    def query(self, kinds: list[str] | None, depth: int, room: int, outer: Scope | None = None) -> Query:
        """With no `kinds` it chooses its own columns. With `outer` it may use those of an enclosing query."""
        with self.choices.part("query"):
            shapes = [self.selection] * 4 + [self.grouping] * 3 + [self.windowing, self.with_shortcut]
            # Spark may lose a subquery's order where it aggregates by sorting, as it does for nested values.
            if not self.is_for_spark:
                shapes.append(self.in_order)
            if depth:
                shapes += [self.set_operation, self.set_operation, self.filtered_set_operation]
            shape = self.choices.pick(shapes)
            query = shape(kinds, depth, room, outer)
            return self.sorted(query) if self.choices.chance(0.15) else query

    def subquery(self, kinds: list[str], outer: Scope, is_single: bool) -> Query:
        correlated = Scope(outer.columns) if self.choices.chance(0.7) else None
        if not is_single:
            return self.query(kinds, int(self.choices.chance(0.3)), outer.room, correlated)
        # Spark can give a null in place of a correlated subquery's first row, so only DuckDB is asked for that.
        may_have_limit = not (self.is_for_spark and correlated)
        if may_have_limit and kinds[0] in self.ordered_kinds and self.choices.chance(0.25):
            return self.sorted(self.selection(kinds, 0, outer.room, correlated), " LIMIT 1")
        rows = self.filtered(self.source(0, outer.room), outer.room, correlated)
        value = self.aggregate(kinds[0], rows)
        if value is None:
            return Query(fill("SELECT {}", self.constant(kinds[0])), kinds, 1)
        return Query(fill("SELECT {} FROM {}", value, rows.sql), kinds, 1)

    def items(self, kinds: list[str] | None, scope: Scope, like: Scope) -> tuple[Sql, list[str]]:
        kinds = kinds or [self.kind(like) for _ in range(1 + self.choices.below(4))]
        values = [self.expression(kind, scope, self.choices.below(3)) for kind in kinds]
        return joined(fill(f"{{}} AS c{position}", value) for position, value in enumerate(values)), kinds

    def filtered(self, rows: Source, room: int, outer: Scope | None) -> Source:
        conditions = []
        if outer:
            self.note("correlation")
            conditions.append(self.link(rows.columns, outer.columns))
        if self.choices.chance(0.4):
            scope = Scope(rows.columns + (outer.columns if outer else []), self.room_beside(rows, room))
            conditions.append(self.expression("bool", scope, 2))
        if not conditions:
            return rows
        return replace(rows, sql=fill("{} {} {}", rows.sql, self.note("WHERE"), joined(conditions, " AND ")))

    def room_beside(self, rows: Source, room: int) -> int:
        left = room // max(rows.most_rows, 2)
        return left if left >= len(self.tables[0].rows) else 0

    def selection(self, kinds: list[str] | None, depth: int, room: int, outer: Scope | None) -> Query:
        rows = self.filtered(self.source(depth, room), room, outer)
        scope = Scope(rows.columns, self.room_beside(rows, room))
        items, kinds = self.items(kinds, scope, scope)
        select = self.note("SELECT DISTINCT") if self.choices.chance(0.15) else "SELECT"
        return Query(fill("{} {} FROM {}", select, items, rows.sql), kinds, rows.most_rows)

    def windowing(self, kinds: list[str] | None, depth: int, room: int, outer: Scope | None) -> Query:
        rows = self.filtered(self.source(depth, min(room, MOST_ROWS_WINDOWED)), room, outer)
        items, kinds = self.items(kinds, Scope(rows.columns, windowed=rows), Scope(rows.columns))
        return Query(fill("SELECT {} FROM {}", items, rows.sql), kinds, rows.most_rows)

    def grouping(self, kinds: list[str] | None, depth: int, room: int, outer: Scope | None) -> Query:
        rows = self.filtered(self.source(depth, room), room, outer)
        count = self.choices.pick([0, 1, 1, 1, 2, 2, 3])
        has_sets = count > 0 and not outer and self.choices.chance(0.3)
        if has_sets:
            keys = list(dict.fromkeys(self.choices.pick(rows.columns) for _ in range(count)))
            group = self.grouping_sets([key.sql for key in keys])
            marks = [Column(fill("CAST(grouping({}) AS INT)", key.sql), "int") for key in keys]
        else:
            keys = [self.key(Scope(rows.columns), "T") for _ in range(count)]
            group = fill(" {} {}", self.note("GROUP BY"), joined(key.sql for key in keys)) if keys else same("")
            marks = []
        scope = Scope(keys + marks, grouped=rows)
        items, kinds = self.items(kinds, scope, Scope(keys + rows.columns))
        conditions = [self.expression("bool", scope, 1)] if self.choices.chance(0.2) else []
        having = fill(" {} {}", self.note("HAVING"), conditions[0]) if conditions else same("")
        if has_sets:
            # Unlike DuckDB, Spark gives no grand total of no rows.
            having = Sql(having.spark, f"{having.duck} AND count(*) > 0" if conditions else " HAVING count(*) > 0")
        most_rows = max(rows.most_rows, 1) * (2**count if has_sets else 1)
        return Query(fill("SELECT {} FROM {}{}{}", items, rows.sql, group, having), kinds, most_rows)

    def grouping_sets(self, keys: list[Sql]) -> Sql:
        style = self.note(self.choices.pick(["ROLLUP", "CUBE", "GROUPING SETS"]))
        if style == "GROUPING SETS":
            others = [joined(key for key in keys if self.choices.chance(0.5)) for _ in range(1 + self.choices.below(2))]
            keys = [fill("({})", keys_of_set) for keys_of_set in [*others, joined(keys)]]
        return fill(" GROUP BY {} ({})", style, joined(keys))

    def with_shortcut(self, kinds: list[str] | None, depth: int, room: int, outer: Scope | None) -> Query:
        """A kind of query for which the planner has a quicker way."""
        shape = self.choices.pick(SHAPES)
        self.note(shape.__name__.replace("_", " "))
        query = shape(self, self.table(room))
        if not kinds:
            return query
        rows = self.named(fill("({})", query.sql), query)
        items, kinds = self.items(kinds, Scope(rows.columns), Scope(rows.columns))
        return Query(fill("SELECT {} FROM {}", items, rows.sql), kinds, rows.most_rows)

    def in_order(self, kinds: list[str] | None, depth: int, room: int, outer: Scope | None) -> Query:
        """Aggregates that take their order from a subquery."""
        rows = self.table(min(room, MOST_ROWS_WINDOWED))
        scope, alias = Scope(rows.columns), self.fresh("a")
        order = joined([self.sort_key(self.key(scope, "P").sql), self.sort_key(rows.unique or same(""))])
        group = self.key(scope, "P").sql
        kinds = kinds or ["ints", self.kind(scope)]
        values = [self.expression(kind, scope, 1) for kind in ["int", *kinds]]
        inner = joined(fill(f"{{}} AS v{position}", value) for position, value in enumerate(values))
        items = []
        for position, kind in enumerate(kinds):
            function = self.choices.pick(["first", "last"])
            call = Sql(f"{function}(v{position + 1})", f"{function}(v{position + 1} ORDER BY place)")
            if kind == "ints":
                call = Sql("collect_list(v0)", "coalesce(list(v0 ORDER BY place) FILTER (WHERE v0 IS NOT NULL), [])")
            items.append(fill(f"{{}} AS c{position}", call))
        self.note("aggregate in order")
        template = Sql(
            "SELECT {0} FROM (SELECT {1} AS g, {2} FROM {3} ORDER BY {4}) AS {5} GROUP BY g",
            "SELECT {0} FROM (SELECT {1} AS g, {2}, row_number() OVER (ORDER BY {4}) AS place FROM {3}) AS {5} GROUP BY g",
        )
        return Query(fill(template, joined(items), group, inner, rows.sql, order, alias), kinds, rows.most_rows)

    def set_operation(self, kinds: list[str] | None, depth: int, room: int, outer: Scope | None) -> Query:
        return self.combined(self.note(self.choices.pick(SET_OPERATIONS)), kinds, depth, room, outer)

    def filtered_set_operation(self, kinds: list[str] | None, depth: int, room: int, outer: Scope | None) -> Query:
        """The optimiser moves such a filter, with its functions, to the operation's inputs."""
        operation = self.choices.pick(SET_OPERATIONS)
        self.note(f"WHERE over {operation}")
        both = self.combined(operation, kinds, depth, room, outer)
        rows = self.named(fill("({})", both.sql), both)
        condition = self.expression("bool", Scope(rows.columns), 2)
        return replace(both, sql=fill("SELECT * FROM {} WHERE {}", rows.sql, condition))

    def combined(self, operation: str, kinds: list[str] | None, depth: int, room: int, outer: Scope | None) -> Query:
        left = self.query(kinds, depth - 1, room, outer)
        right = self.query(left.kinds, depth - 1, room)
        return Query(fill("({}) {} ({})", left.sql, operation, right.sql), left.kinds, left.most_rows + right.most_rows)

    def sorted(self, query: Query, limit: str | None = None) -> Query:
        if any(kind not in self.ordered_kinds for kind in query.kinds):
            return query
        keys = joined(self.sort_key(same(f"c{position}")) for position in range(len(query.kinds)))
        limit = limit or self.choices.pick(["", " LIMIT 1", " LIMIT 5", " LIMIT 3 OFFSET 2", " OFFSET 1"])
        self.note("ORDER BY" + (" with a limit" if limit else ""))
        return replace(query, sql=fill("{} ORDER BY {}{}", query.sql, keys, limit), is_ordered=True)

    def source(self, depth: int, room: int) -> Source:
        with self.choices.part("source"):
            style = self.choices.pick(
                ["table", "join", "join", "join", "subquery", "subquery", "subquery", "other"] if depth else ["table"]
            )
            if style == "join":
                return self.join(depth, room)
            if style == "subquery":
                query = self.query(None, depth - 1 + self.choices.chance(0.3), room)
                return self.named(fill("({})", query.sql), query)
            if style == "other":
                return self.choices.pick([self.values, self.exploded, self.joined_on_ids, self.lateral])(room)
            if self.common_tables and self.choices.chance(0.7):
                name, query = self.choices.pick(self.common_tables)
                if query.most_rows <= room:
                    return self.named(same(name), query)
            return self.table(room)

    def named(self, sql: Sql, query: Query) -> Source:
        alias = self.fresh("a")
        columns = [Column(same(f"{alias}.c{position}"), kind) for position, kind in enumerate(query.kinds)]
        return Source(fill("{} AS {}", sql, alias), columns, query.most_rows)

    def table(self, room: int) -> Source:
        table = self.choices.pick([self.tables[0], *(table for table in self.tables[1:] if len(table.rows) <= room)])
        alias = self.fresh("a")
        columns = [Column(same(f"{alias}.{name}"), kind) for name, kind in COLUMNS.items()]
        return Source(same(f"{table.name} AS {alias}"), columns, len(table.rows), same(f"{alias}.id"))

    def values(self, room: int) -> Source:
        kinds, count = [self.kind(Scope([])), "int"], 1 + self.choices.below(4)
        rows = joined(fill("({})", joined(map(self.constant, kinds))) for _ in range(count))
        source = self.named(fill("({} {})", self.note("VALUES"), rows), Query(rows, kinds, count))
        return replace(source, sql=fill("{}(c0, c1)", source.sql))

    def exploded(self, room: int) -> Source:
        rows = self.table(room // 4)
        kind = self.choices.pick(["ints", "doubles"])
        array = self.expression(kind, Scope(rows.columns), 1)
        template = Sql(
            "(SELECT {0} AS c0, explode({1}) AS c1 FROM {2})", "(SELECT {0} AS c0, unnest({1}) AS c1 FROM {2})"
        )
        self.note("explode")
        sql = fill(template, rows.columns[1].sql, array, rows.sql)
        return self.named(sql, Query(sql, ["int", kind[:-1]], 4 * rows.most_rows))

    def joined_on_ids(self, room: int) -> Source:
        """The one join that has room for two large tables."""
        left, right = self.table(room), self.table(room)
        condition = fill("{} = {} % 5000", left.columns[0].sql, right.columns[0].sql)
        if self.choices.chance(0.6):
            condition = fill("{} AND {}", self.link(left.columns, right.columns), condition)
        kind = self.note(self.choices.pick(JOINS[:7]))
        sql = fill("{} {} {} ON {}", left.sql, kind, right.sql, condition)
        return Source(sql, left.columns + right.columns, left.most_rows + right.most_rows)

    def lateral(self, room: int) -> Source:
        left = self.table(room // 8)
        query = self.query(None, 0, room // max(left.most_rows, 1), Scope(left.columns))
        right = self.named(fill("{} ({})", self.note("LATERAL"), query.sql), query)
        sql = fill("{} CROSS JOIN {}", left.sql, right.sql)
        return Source(sql, left.columns + right.columns, left.most_rows * right.most_rows)

    def join(self, depth: int, room: int) -> Source:
        left = self.source(depth - self.choices.below(2), room // 8) if room >= 64 else self.table(room)
        right = self.source(depth - 1, room // max(left.most_rows, 1))
        kind = self.note(self.choices.pick(JOINS))
        most_rows = max(left.most_rows * right.most_rows, left.most_rows + right.most_rows)
        both = Source(right.sql, left.columns + right.columns, most_rows)
        right_sql = self.enclosed(right)
        if kind == "CROSS JOIN":
            return replace(both, sql=fill("{} CROSS JOIN {}", left.sql, right_sql))
        conditions = [self.link(left.columns, right.columns) for _ in range(self.choices.pick([1, 1, 1, 2]))]
        if self.choices.chance(0.15):
            self.note("join on a range")
            band = [self.link(left.columns, right.columns, operators) for operators in (["<=", "<"], [">=", ">"])]
            conditions = conditions[: self.choices.below(2)] + band
        if self.choices.chance(0.25):
            # DuckDB takes a subquery in the condition of an inner join only.
            scope = Scope(both.columns, self.room_beside(both, room) if kind == "JOIN" else 0)
            conditions.append(self.expression("bool", scope, 1))
        sql = fill("{} {} {} ON {}", left.sql, kind, right_sql, joined(conditions, " AND "))
        return replace(left, sql=sql) if kind in ("SEMI JOIN", "ANTI JOIN") else replace(both, sql=sql)

    def enclosed(self, rows: Source) -> Sql:
        """In parentheses if it is a join."""
        depth, outermost = 0, ""
        for character in rows.sql.spark:
            depth += (character == "(") - (character == ")")
            outermost += character if depth == 0 else ""
        return fill("({})", rows.sql) if " JOIN " in outermost else rows.sql

    def link(self, left: list[Column], right: list[Column], operators: list[str] = LINKS) -> Sql:
        """A comparison of a value from each side."""
        with self.choices.part("link"):
            shared = [column.kind for column in left if any(other.kind == column.kind for other in right)]
            kind = self.choices.pick(shared or ["int"])
            operator = "IS NOT DISTINCT FROM" if kind in NESTED else self.choices.pick(operators)
            sides = []
            for columns in (left, right):
                own = [column.sql for column in columns if column.kind == kind]
                is_computed = self.choices.chance(0.2) or not own
                sides.append(self.expression(kind, Scope(columns), 1) if is_computed else self.choices.pick(own))
            return fill("({} {} {})", sides[0], operator, sides[1])
