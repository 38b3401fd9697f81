"""Makes each dimension of a job ten times its usual size, and compares the CPU time."""

import functools
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from measure import Failed
from places import HOME

from .program import Cost, Program

ROWS = "range(100000)"


@dataclass
class Dimension:
    name: str
    usual: int
    #: Runs a job of the given size. It may put files in the folder.
    run: Callable[[Program, int, Path], Cost]


def _joined(separator: str, pattern: str, numbers: int | Iterable[int]) -> str:
    """`pattern` for each number, which stands in it as `{n}`, and its predecessor as `{before}`."""
    numbers = range(1, numbers + 1) if isinstance(numbers, int) else numbers
    return separator.join(pattern.format(n=number, before=number - 1) for number in numbers)


def _sql(name: str, usual: int, template: str, separator: str, pattern: str) -> Dimension:
    """The query `template`, with `pattern` repeated in the place of `{parts}`, and their number as `{size}`."""

    def run(program: Program, size: int, _: Path) -> Cost:
        return program.sql(template.format(parts=_joined(separator, pattern, size), size=size, rows=ROWS))

    return Dimension(name, usual, run)


def _wide_csv(columns: int, folder: Path) -> Path:
    file = folder / "wide.csv"
    row = _joined(",", "{n}", columns)
    file.write_text(_joined(",", "c{n}", columns) + "\n" + f"{row}\n" * 200)
    return file


def _wide(template: str, pattern: str, program: Program, columns: int, folder: Path) -> Cost:
    """The query `template` over a table `t` of so many columns, with `pattern` for each in the place of `{parts}`."""
    query = template.format(parts=_joined(", ", pattern, columns))
    return program.sql(query, f"--table=t={_wide_csv(columns, folder)}")


def _wide_parquet(program: Program, columns: int, folder: Path) -> Cost:
    program.run("run", _wide_csv(columns, folder), "-o", folder / "wide.parquet")
    return program.run("run", folder / "wide.parquet", "-o", folder / "copy.parquet")


def _files(name: str, program: Program, count: int, folder: Path) -> Cost:
    """A sum over so many files, whose paths follow the pattern `name`."""
    for number in range(count):
        file = folder / name.format(n=number)
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"id\n{number}\n")
    return program.sql(f"SELECT sum(id) FROM '{folder}'")


def _written_partitions(program: Program, count: int, folder: Path) -> Cost:
    query = f"SELECT id, id % {count} AS part FROM {ROWS}"
    return program.sql(query, "-o", f"{folder}/out/", "--partition-by", "part")


def _reduce_tasks(program: Program, count: int, _: Path) -> Cost:
    query = "SELECT count(*) FROM (SELECT id % 50000 FROM range(0, 1000000, 1, 16) GROUP BY 1)"
    return program.sql(query, "--partitions", str(count))


def _steps(verb: str, pattern: str, program: Program, count: int, folder: Path) -> Cost:
    """A pipeline of so many verbs, each of which is a step of a DataFrame."""
    file = folder / "ids.csv"
    file.write_text("c0\n" + _joined("\n", "{n}", 1000))
    steps = [word for step in range(1, count + 1) for word in ("then", verb, _joined("", pattern, [step]))]
    return program.run("run", file, *steps)


_COUNT = "SELECT count(*) FROM {rows} WHERE "
_CHAIN = "WITH t0 AS (SELECT id FROM range(1000)), {parts} SELECT sum(id) FROM t{size}"

DIMENSIONS = [
    _sql("IN list of integers", 1500, _COUNT + "id IN ({parts})", ", ", "{n}3"),
    _sql("IN list of texts", 1500, _COUNT + "string(id) IN ({parts})", ", ", "'{n}3'"),
    _sql("NOT IN list", 1500, _COUNT + "id NOT IN ({parts})", ", ", "{n}3"),
    _sql("IN list of pairs", 90, _COUNT + "(id, id % 7) IN ({parts})", ", ", "({n}, 3)"),
    _sql("OR of equalities", 90, _COUNT + "{parts}", " OR ", "id = {n}"),
    _sql("OR of conjunctions", 60, _COUNT + "{parts}", " OR ", "(id = {n} AND id % 7 = {n} % 7)"),
    _sql("OR of ranges", 60, _COUNT + "{parts}", " OR ", "id BETWEEN {n}0 AND {n}5"),
    _sql("AND of inequalities", 90, _COUNT + "{parts}", " AND ", "id <> {n}"),
    _sql("terms of a sum", 90, "SELECT sum({parts}) FROM {rows}", " + ", "id % {n}"),
    _sql("CASE branches", 200, "SELECT sum(CASE {parts} END) FROM {rows}", " ", "WHEN id % 9999 = {n} THEN id + {n}"),
    _sql("arguments", 200, "SELECT count(coalesce({parts})) FROM {rows}", ", ", "nullif(id, {n})"),
    _sql("rows of VALUES", 2000, "SELECT count(*), max(b) FROM VALUES {parts} AS t(a, b)", ", ", "({n}, 'v{n}')"),
    _sql("chain of CTEs", 19, _CHAIN, ", ", "t{n} AS (SELECT id + 1 AS id FROM t{before})"),
    _sql("chain of filtering CTEs", 19, _CHAIN, ", ", "t{n} AS (SELECT id FROM t{before} WHERE id <> {n})"),
    _sql("chain of grouping CTEs", 19, _CHAIN, ", ", "t{n} AS (SELECT max(id) AS id FROM t{before} GROUP BY id + 1)"),
    _sql("unions", 90, "SELECT sum(id) FROM ({parts})", " UNION ALL ", "SELECT id + {n} AS id FROM range(100)"),
    _sql("distinct unions", 90, "SELECT sum(id) FROM ({parts})", " UNION ", "SELECT id + {n} AS id FROM range(100)"),
    _sql("joins", 12, "SELECT count(*) FROM {rows} t0 {parts}", " ", "JOIN range(999) t{n} ON t{n}.id = t{before}.id"),
    _sql("outer joins", 12, "SELECT * FROM range(999) t {parts}", " ", "LEFT JOIN range(99) t{n} ON t{n}.id = t.id"),
    _sql("scalar subqueries", 30, "SELECT {parts}", ", ", "(SELECT max(id) FROM range({n})) AS c{n}"),
    _sql("window calls", 30, "SELECT {parts} FROM range(1000)", ", ", "lag(id, {n}) OVER (ORDER BY id) AS c{n}"),
    _sql("DISTINCT aggregates", 10, "SELECT {parts} FROM {rows}", ", ", "count(DISTINCT id % {n}) AS c{n}"),
    _sql("statements", 100, "{parts}", "\n", "CREATE TEMP VIEW v{n} AS SELECT {n} AS id; SELECT id FROM v{n};"),
    Dimension("columns, all", 500, functools.partial(_wide, "SELECT * FROM t", "")),
    Dimension("columns, computed", 500, functools.partial(_wide, "SELECT {parts} FROM t", "c{n} + 1 AS d{n}")),
    Dimension("columns, summed", 500, functools.partial(_wide, "SELECT {parts} FROM t", "sum(c{n})")),
    Dimension("columns, distinct", 500, functools.partial(_wide, "SELECT DISTINCT * FROM t", "")),
    Dimension("columns, sorted", 500, functools.partial(_wide, "SELECT * FROM t WHERE c2 > 0 ORDER BY c1", "")),
    Dimension("columns, joined", 500, functools.partial(_wide, "SELECT * FROM t JOIN range(9) ON c1 = id", "")),
    Dimension("columns of Parquet", 500, _wide_parquet),
    Dimension("files", 2000, functools.partial(_files, "{n}.csv")),
    Dimension("partitions, read", 1000, functools.partial(_files, "part={n}/data.csv")),
    Dimension("partitions, written", 200, _written_partitions),
    Dimension("reduce tasks", 400, _reduce_tasks),
    Dimension("steps that add a column", 90, functools.partial(_steps, "with", "c{n} = c{before} + 1")),
    Dimension("steps that filter", 90, functools.partial(_steps, "filter", "c0 <> {n}")),
]


def _cpu_seconds(dimension: Dimension, program: Program, size: int) -> float:
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        return dimension.run(program, size, Path(folder)).cpu_seconds


def report(program: Program, is_chosen: Callable[[str], bool]) -> bool:
    """Prints a line for each dimension, and says whether all of them ran."""
    print(f"{'dimension':28}{'size':>6}{'CPU s':>8}{'at 10x':>8}{'ratio':>7}")
    has_all_run = True
    for dimension in DIMENSIONS:
        if not is_chosen(dimension.name):
            continue
        try:
            usual = _cpu_seconds(dimension, program, dimension.usual)
            large = _cpu_seconds(dimension, program, 10 * dimension.usual)
            figures = f"{usual:8.3f}{large:8.3f}{large / usual:7.1f}"
        except Failed as failure:
            figures = f"  failed: {failure}"
            has_all_run = False
        print(f"{dimension.name:28}{dimension.usual:6}{figures}", flush=True)
    return has_all_run
