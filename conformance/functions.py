"""Calls each of fatwood's functions with awkward arguments of every type, beside Spark.

The calls start from the examples in Spark's docs. One argument at a time gives way to values of its own family and of
others, as a literal or in a column. The choice is seeded by the function's name, and a case is a call's number.
Each argument is also given as an aggregate, and each call is made in a filter over every set operation. Spark's answers
are kept in the folder.
"""

import random
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from conformance import ledger
from conformance.engines import Fatwood, Machine, Spark
from conformance.examples import examples_of
from conformance.ledger import Outcome
from conformance.queries.generator import SET_OPERATIONS
from conformance.results import Failure, Rows, compare

# By the start of a type's name.
FAMILIES = {
    "int|tinyint|smallint|bigint": [
        *["0", "-1", "1", "2", "3", "-3", "64", "400", "2147483647", "-2147483648", "CAST(NULL AS INT)"],
        *["-128Y", "127Y", "-32768S", "4294967297L", "9223372036854775807L", "-9223372036854775808L"],
    ],
    "double|float|decimal": [
        *["0D", "double('-0.0')", "double('nan')", "double('inf')", "double('-inf')", "2.5D", "-0.5D", "0.015D"],
        *["1.7E308", "4.9E-324", "1E19", "2.675F", "float('nan')", "1.50", "-2.5", "0.000", "CAST(NULL AS DOUBLE)"],
        *["99999999999999999999999999999999999999", "CAST(1.5 AS DECIMAL(38,18))", "0.00000001"],
    ],
    "string": [
        *["''", "' '", "'a'", "'aaaa'", "'aa'", "' 12 '", "'-1.5'", "'éÉ 日本😀'", "'ßİ ǆ'", "'a,b,,c'", r"'a\nb\n'"],
        *["'%_'", r"'\\'", "'$1'", "'.'", "'2024-02-29'", "'2024-03-10 02:30:00'", "'true'", "CAST(NULL AS STRING)"],
        *["""'{"a":[1,{"b":null}],"b":1.50}'""", "'Europe/Oslo'"],
    ],
    "binary": ["X''", "X'00FF80'", "X'C3A9'", "X'4142'", "CAST(NULL AS BINARY)"],
    "boolean": ["true", "false", "CAST(NULL AS BOOLEAN)"],
    "date|timestamp": [
        *["DATE '2024-02-29'", "DATE '0001-01-01'", "DATE '9999-12-31'", "DATE '1582-10-10'", "DATE '1969-12-31'"],
        *["TIMESTAMP '1969-12-31 23:59:59.5'", "TIMESTAMP '2150-07-01 12:00:00.123456'", "CAST(NULL AS DATE)"],
        *["TIMESTAMP_NTZ '2021-01-03 00:00:01'", "TIMESTAMP '2024-01-31 23:00:00'"],
    ],
    "interval": [
        *["INTERVAL 90 MINUTES", "INTERVAL '-1 02:03:04.5' DAY TO SECOND", "INTERVAL 2 DAYS", "INTERVAL 0 SECONDS"],
        *["INTERVAL 14 MONTHS", "INTERVAL -1 YEAR", "INTERVAL '1-2' YEAR TO MONTH"],
    ],
    "array": [
        *["array()", "array(NULL)", "array(2, NULL, 1, 2)", "array(0D, double('-0.0'), double('nan'), double('nan'))"],
        *["array('b', '', NULL, 'a')", "array(array(1), NULL, array())", "array(struct(1, 'a'), struct(NULL, 'b'))"],
        *["CAST(NULL AS ARRAY<INT>)", "array(0.1, 1.0)"],
    ],
    "map": ["map()", "map(1, NULL)", "map('a', 1, 'b', 2)", "map(0D, array(1))", "CAST(NULL AS MAP<INT, STRING>)"],
    "struct": ["named_struct('a', 1, 'b', NULL)", "named_struct('x', X'4142', 'y', double('nan'), 'z', 1.50)"],
    "void": ["NULL"],
}
FROM_ITS_FAMILY = 12
FROM_OTHER_FAMILIES = 6
MOST_EXAMPLES = 2
# With a large argument, these would make gigabytes.
SWELLS = re.compile(
    r"\b(repeat|space|[lr]pad|array_repeat|sequence|stack|format_number|b?round|ceil\w*|floor)\(.*\d{8}"
)


@dataclass(frozen=True)
class Call:
    function: str
    arguments: list[str]
    # What follows the arguments, such as a FROM.
    rest: str

    def expression(self, position: int, value: str) -> str:
        arguments = [*self.arguments[:position], value, *self.arguments[position + 1 :]]
        return f"{self.function}({', '.join(arguments)})"

    def with_argument(self, position: int, value: str, rest: str | None = None) -> str:
        return f"SELECT {self.expression(position, value)}{self.rest if rest is None else rest}"


def parse_call(function: str, sql: str) -> Call | None:
    start = f"select {function}("
    if not sql.lower().startswith(start):
        return None
    arguments, depth = [""], 0
    for token in re.finditer(r"""'(\\.|[^'])*'|"[^"]*"|.""", sql[len(start) :]):
        depth += (token[0] in "([") - (token[0] in ")]")
        if depth < 0:
            return Call(function, [part.strip() for part in arguments if part], sql[len(start) + token.end() :])
        if token[0] == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += token[0]
    return None


def variations(call: Call, spark: Spark, source: random.Random) -> Iterator[str]:
    for position, argument in enumerate(call.arguments):
        found = spark.ask(f"SELECT {argument}")
        if isinstance(found, Failure) or not found.types:
            if position == 0 and re.search(r"FROM VALUES .*\(\w+\)$", call.rest):
                yield from over_groups(call, source)
            continue
        own = [
            values for names, values in FAMILIES.items() if re.match(rf"({names})\b|({names})_", found.types[0].name)
        ]
        others = [values for values in FAMILIES.values() if values not in own]
        chosen = [value for values in own for value in source.sample(values, min(len(values), FROM_ITS_FAMILY))]
        chosen += [source.choice(values) for values in source.sample(others, FROM_OTHER_FAMILIES)]
        for value in chosen:
            is_in_column = source.random() < 0.3 and not call.rest
            yield call.with_argument(position, *(("v", f" FROM VALUES ({value}) t(v)") if is_in_column else (value,)))


def over_groups(call: Call, source: random.Random) -> Iterator[str]:
    """An aggregate of a few values of each family."""
    for values in [*FAMILIES.values()] * 2:
        first = source.randrange(len(values))
        rows = ", ".join(f"({value})" for value in [*values[first : first + 3], values[first], "NULL"])
        yield call.with_argument(0, "v", f" FROM VALUES {rows} t(v)")


def has_type(argument: str, spark: Spark) -> bool:
    """Whether `argument` is a value by itself, and not a bare NULL."""
    answer = spark.ask(f"SELECT {argument}")
    if not isinstance(answer, Rows) or not answer.types:
        return False
    return answer.types[0].name != "void"


def through_rewrites(call: Call, spark: Spark) -> Iterator[str]:
    """Places from which the call may be folded away, or moved to another input."""
    # In Spark's set operations, a NULL without a type does not equal itself.
    typed = [(position, argument) for position, argument in enumerate(call.arguments) if has_type(argument, spark)]
    if call.rest or not typed:
        return
    for position, argument in typed:
        yield call.with_argument(position, "first(v)", f" FROM VALUES ({argument}), ({argument}) t(v)")
    position, argument = typed[0]
    left = f"SELECT * FROM VALUES ({argument}), ({argument}), (NULL) t(v)"
    right = f"SELECT * FROM VALUES ({argument}) u(w)"
    for operation in SET_OPERATIONS:
        yield f"SELECT count(*) FROM ({left} {operation} {right}) WHERE {call.expression(position, 'v')} IS NOT NULL"


def statements(function: str, spark: Spark) -> list[str]:
    source = random.Random(function)
    calls = [call for sql in examples_of(spark, function) if (call := parse_call(function, sql))]
    # The longest examples have the optional arguments.
    by_length = {len(call.arguments): call for call in reversed(calls)}
    chosen = [by_length[length] for length in sorted(by_length, reverse=True)[:MOST_EXAMPLES]]
    made = [sql for call in chosen for sql in variations(call, spark, source)]
    if chosen:
        made += through_rewrites(chosen[0], spark)
    return [sql for sql in dict.fromkeys(made) if not SWELLS.search(sql)]


def main() -> int:
    options = ledger.arguments(__doc__, "the folder in which Spark's answers are kept")
    spark, fatwood = Spark(options.folder / "functions.jsonl"), Fatwood(options.answers)
    fatwood.open(Machine(), {"double_quotes": "text"}, [])
    listed = fatwood.ask("SHOW FUNCTIONS")
    assert isinstance(listed, Rows)
    shared = {row[0] for row in listed.rows} & set(spark.texts("SHOW SYSTEM FUNCTIONS"))
    outcomes = []
    for function in sorted(name for name in shared if re.search(options.only, name)):
        for number, sql in enumerate(statements(function, spark)):
            ours, theirs = fatwood.ask(sql), spark.ask(sql)
            if isinstance(theirs, Failure) and theirs.kind == "crash":
                theirs = Failure("refused", theirs.message)
            detail = f"{sql}\n  fatwood: {ours}\n  Spark: {theirs}"
            outcomes.append(Outcome(function, str(number), compare(ours, theirs), detail))
    return ledger.settle("functions", outcomes, options)


if __name__ == "__main__":
    sys.exit(main())
