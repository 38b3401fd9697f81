"""The kinds of query for which the planner has a quicker way, and which random expressions would seldom make.

Each function takes one of the tables.
"""

from conformance.queries.expressions import Expressions
from conformance.queries.tables import NESTED
from conformance.queries.text import Column, Query, Scope, Source, Sql, fill, joined, same


def numbered(columns: list[Column]) -> Sql:
    return joined(fill(f"{{}} AS c{position}", column.sql) for position, column in enumerate(columns))


def query_of(columns: list[Column], rest: Sql, most_rows: int) -> Query:
    sql = fill("SELECT {} FROM {}", numbered(columns), rest)
    return Query(sql, [column.kind for column in columns], most_rows)


def plain_column(make: Expressions, table: Source) -> Column:
    return make.choices.pick([column for column in table.columns if column.kind not in NESTED])


def perhaps_filtered(make: Expressions, table: Source) -> Sql:
    if not make.choices.chance(0.4):
        return table.sql
    return fill("{} WHERE {}", table.sql, make.expression("bool", Scope(table.columns), 1))


def extremes(make: Expressions, table: Source) -> Query:
    """Parquet's statistics may answer this."""
    items = [Column(same("count(*)"), "bigint")] * make.choices.below(2)
    for _ in range(1 + make.choices.below(3)):
        column = plain_column(make, table)
        items.append(Column(fill("{}({})", make.choices.pick(["min", "max"]), column.sql), column.kind))
    return query_of(items, table.sql, 1)


def first_rows(make: Expressions, table: Source) -> Query:
    """A sample, or a pass over the key, bounds the scan. The query is enclosed, so that it may be sorted again."""
    order = joined([make.sort_key(make.key(Scope(table.columns), "P").sql), table.unique or same("")])
    limit = make.choices.pick([1, 1, 2, 5])
    rest = fill(f"{{}} ORDER BY {{}} LIMIT {limit}", perhaps_filtered(make, table), order)
    first = query_of(make.choices.pick([table.columns, table.columns[:2]]), rest, limit)
    return Query(fill("SELECT * FROM ({}) AS {}", first.sql, make.fresh("a")), first.kinds, limit)


def first_of_each_group(make: Expressions, table: Source) -> Query:
    scope = Scope(table.columns)
    groups = [make.key(scope, "T").sql for _ in range(make.choices.below(3))]
    order = make.sort_key(make.key(scope, "P").sql)
    function = make.choices.pick(["rank", "row_number", "dense_rank"])
    if function == "row_number":
        order = joined([order, table.unique or same("")])
    partition = fill("PARTITION BY {} ", joined(groups)) if groups else same("")
    place = Column(fill("{}() OVER ({}ORDER BY {})", function, partition, order), "int")
    ranked = query_of([place, table.columns[0], make.choices.pick(table.columns)], perhaps_filtered(make, table), 0)
    bound = make.choices.pick(["= 1", "<= 2", "< 4", "= 3", "> 1"])
    sql = fill("SELECT * FROM ({}) AS {} WHERE c0 {}", ranked.sql, make.fresh("a"), bound)
    return Query(sql, ranked.kinds, table.most_rows)


def shifted_sums(make: Expressions, table: Source) -> Query:
    value = make.expression("int", Scope(table.columns), 1)
    make.may_fail = True
    sums = [
        Column(fill(Sql("sum({} + {})", "CAST(sum({} + {}) AS BIGINT)"), value, str(constant)), "bigint")
        for constant in (1, 2, -3, 40, 0)
    ]
    group = fill(" GROUP BY {}", plain_column(make, table).sql) if make.choices.chance(0.5) else same("")
    return query_of(sums, fill("{}{}", table.sql, group), table.most_rows + 1)


def distinct_values(make: Expressions, table: Source) -> Query:
    """Aggregates of one value's distinct values group twice, also beside other aggregates."""
    scope = Scope(table.columns)
    keys = [make.key(scope, "T") for _ in range(make.choices.below(3))]
    column = plain_column(make, table)
    items = [Column(fill("count(DISTINCT {})", column.sql), "bigint")]
    if make.choices.chance(0.3):
        size = Sql("size(collect_set({}))", "CAST(count(DISTINCT {}) AS INT)")
        items.append(Column(fill(size, column.sql), "int"))
    if column.kind == "int":
        items.append(Column(fill(Sql("sum(DISTINCT {})", "CAST(sum(DISTINCT {}) AS BIGINT)"), column.sql), "bigint"))
    for _ in range(make.choices.below(3)):
        kind = make.kind(scope, "P")
        if call := make.aggregate(kind, table):
            items.append(Column(call, kind))
    group = fill(" GROUP BY {}", joined(key.sql for key in keys)) if keys else same("")
    return query_of(items, fill("{}{}", perhaps_filtered(make, table), group), table.most_rows + 1)


def first_and_last(make: Expressions, table: Source) -> Query:
    """Values that are the same in all rows of a group, so that any of them is right."""
    column = make.choices.pick(table.columns)
    passes = make.expression("bool", Scope(table.columns), 1)
    calls = [
        fill("first({})", column.sql),
        fill("last({}) FILTER (WHERE {})", column.sql, passes),
        fill(Sql("last(CASE WHEN {} THEN {} END, true)", "any_value(CASE WHEN {} THEN {} END)"), passes, column.sql),
    ]
    rest = fill("{} GROUP BY {}", table.sql, column.sql)
    return query_of([Column(call, column.kind) for call in calls], rest, table.most_rows)


def dependent_keys(make: Expressions, table: Source) -> Query:
    """Keys that are computed from another key."""
    column = plain_column(make, table)
    keys = [column, *(make.key(Scope([column]), "P") for _ in range(1 + make.choices.below(2)))]
    rest = fill("{} GROUP BY {}", table.sql, joined(key.sql for key in keys))
    return query_of([*keys, Column(same("count(*)"), "bigint")], rest, table.most_rows)


def groups_beneath_join(make: Expressions, table: Source) -> Query:
    """One side of a join is grouped first, if the statistics of its keys promise large groups."""
    other = make.table(0)
    kind = make.choices.pick(["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
    own_key = make.choices.pick(table.columns[1:4])
    other_key = make.choices.pick(other.columns[:4])
    keys = [make.key(Scope(other.columns), "P"), *make.choices.pick([[], [], [other_key], [own_key]])]

    items = [Column(same("count(*)"), "bigint")] * make.choices.below(2)
    for _ in range(1 + make.choices.below(3)):
        column = plain_column(make, table)
        calls = [Column(fill("count({})", column.sql), "bigint")]
        calls += [Column(fill("{}({})", name, column.sql), column.kind) for name in ("min", "max")]
        if column.kind == "int":
            calls.append(Column(fill(Sql("sum({})", "CAST(sum({}) AS BIGINT)"), column.sql), "bigint"))
            calls.append(Column(fill("avg({})", column.sql), "double"))
        items.append(make.choices.pick(calls))
    groups = joined(key.sql for key in keys)
    rest = fill("{} {} {} ON {} = {} GROUP BY {}", other.sql, kind, table.sql, other_key.sql, own_key.sql, groups)
    return query_of([*keys, *items], rest, (other.most_rows + 1) * (table.most_rows + 1))


SHAPES = [
    extremes,
    first_rows,
    first_of_each_group,
    shifted_sums,
    distinct_values,
    first_and_last,
    dependent_keys,
    groups_beneath_join,
]
