"""What an engine answers, and how two answers compare."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any


@dataclass(frozen=True)
class Type:
    name: str
    # An array's items, a map's keys and values, or a struct's fields.
    parts: tuple["Type", ...] = ()
    field_names: tuple[str, ...] = ()

    @staticmethod
    def from_json(described: Any) -> "Type":
        name, parts, field_names = described
        return Type(name, tuple(map(Type.from_json, parts)), tuple(field_names))

    def __str__(self) -> str:
        """As Spark's `typeof` spells it."""
        if self.name == "struct":
            fields = (f"{name}:{part}" for name, part in zip(self.field_names, self.parts, strict=True))
            return f"struct<{','.join(fields)}>"
        return f"{self.name}<{','.join(map(str, self.parts))}>" if self.parts else self.name


@dataclass(frozen=True)
class Rows:
    """A plain value is text, bytes are a list of numbers, and a nested value is a list."""

    types: list[Type]
    rows: list[list[Any]]

    def __str__(self) -> str:
        return f"{', '.join(map(str, self.types))}: {len(self.rows)} rows, {str(self.rows[:12])[:600]}"


@dataclass(frozen=True)
class Failure:
    # "refused" before any row was read, "failed" on the data, or "crash".
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message[:1500]}"


Answer = Rows | Failure


def answer_from_json(found: Any) -> Answer:
    if "failure" in found:
        return Failure(found["failure"], found["message"])
    return Rows([Type.from_json(described) for described in found["types"]], found["rows"])


class Verdict(Enum):
    SAME = "same"
    BOTH_FAIL = "both-fail"
    # Ours refuses, with a clear error, what the other engine answers.
    UNSUPPORTED = "unsupported"
    # Ours answers what the other engine refuses before it reads a row.
    LENIENT = "lenient"
    # Ours fails on the data, and the other engine does not.
    FAILS = "fails"
    # The other engine fails on the data, and ours does not.
    HIDES_ERROR = "hides-error"
    OTHER_TYPE = "other-type"
    OTHER_ROWS = "other-rows"
    CRASH = "crash"


def failure_verdict(ours: Answer, theirs: Answer) -> Verdict | None:
    """The verdict where either engine gives no rows."""
    if isinstance(ours, Failure):
        if ours.kind == "crash":
            return Verdict.CRASH
        if isinstance(theirs, Failure):
            return Verdict.BOTH_FAIL
        return Verdict.UNSUPPORTED if ours.kind == "refused" else Verdict.FAILS
    if isinstance(theirs, Failure):
        return Verdict.HIDES_ERROR if theirs.kind == "failed" else Verdict.LENIENT
    return None


def compare(ours: Answer, theirs: Answer, is_ordered: bool = False, is_zero_signed: bool = True) -> Verdict:
    if not (isinstance(ours, Rows) and isinstance(theirs, Rows)):
        return failure_verdict(ours, theirs) or Verdict.CRASH
    if ours.types != theirs.types:
        return Verdict.OTHER_TYPE
    if len(ours.rows) != len(theirs.rows):
        return Verdict.OTHER_ROWS
    if ours.rows == theirs.rows:
        return Verdict.SAME
    row_type = Type("struct", tuple(ours.types))
    sides = [[comparable(row, row_type, is_zero_signed) for row in side.rows] for side in (ours, theirs)]
    if not is_ordered:
        sides = [sorted(side, key=sort_key) for side in sides]
    return Verdict.SAME if is_close(sides[0], sides[1]) else Verdict.OTHER_ROWS


def comparable(value: Any, data_type: Type, is_zero_signed: bool) -> Any:
    """`value` with floats in the place of their text, and with each map's entries in order."""
    if value is None:
        return None
    if data_type.name in ("float", "double"):
        number = float(value)
        if math.isnan(number):
            return "NaN"
        return repr(number) if number == 0 and is_zero_signed else number + 0.0
    if data_type.name == "array":
        return [comparable(item, data_type.parts[0], is_zero_signed) for item in value]
    if data_type.name == "map":
        pair = Type("struct", data_type.parts)
        return sorted((comparable(entry, pair, is_zero_signed) for entry in value), key=sort_key)
    if data_type.name == "struct":
        return [comparable(part, kind, is_zero_signed) for part, kind in zip(value, data_type.parts, strict=True)]
    return value


def sort_key(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(sort_key, value))}]"
    return f"{value:.6e}" if isinstance(value, float) else repr(value)


def is_close(ours: Any, theirs: Any) -> bool:
    """Equal but for a float's last digits, which depend on the order of a sum and on the mathematical library."""
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-11)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(is_close, ours, theirs))
    return bool(ours == theirs)


def shares(counts: Sequence[tuple[str, int]]) -> str:
    total = sum(count for _, count in counts)
    return f"{total} in all: " + ", ".join(f"{count} {name}" for name, count in counts)
