"""A piece of SQL in both dialects, and what its names may refer to."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Sql:
    spark: str
    duck: str


def same(text: str) -> Sql:
    return Sql(text, text)


def fill(template: str | Sql, *parts: Sql | str) -> Sql:
    both = same(template) if isinstance(template, str) else template
    pieces = [same(part) if isinstance(part, str) else part for part in parts]
    return Sql(both.spark.format(*(p.spark for p in pieces)), both.duck.format(*(p.duck for p in pieces)))


def joined(parts: Iterable[Sql], separator: str = ", ") -> Sql:
    pieces = list(parts)
    return Sql(separator.join(piece.spark for piece in pieces), separator.join(piece.duck for piece in pieces))


@dataclass(frozen=True)
class Column:
    sql: Sql
    kind: str


@dataclass(frozen=True)
class Source:
    """What stands in FROM."""

    sql: Sql
    columns: list[Column]
    most_rows: int
    # A column in which no two rows agree.
    unique: Sql | None = None


@dataclass(frozen=True)
class Query:
    """Its columns are called `c0`, `c1` and so on."""

    sql: Sql
    kinds: list[str]
    most_rows: int
    is_ordered: bool = False


@dataclass(frozen=True)
class Scope:
    columns: list[Column]
    # How many rows a subquery may have. With none, there is no place for one.
    room: int = 0
    # The rows that an aggregate, or a window function, would take.
    grouped: Source | None = None
    windowed: Source | None = None
