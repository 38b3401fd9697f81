"""A line for each operator by the type of its keys and their number, and for each kind of scan."""

from collections.abc import Iterator

from .line import Line
from .tables import GROUPS, KEYS, LAYOUTS

#: The share of the rows that a filter on `n` keeps, with the bound that gives it.
_SELECTIVITIES = {"0.1%": 1000, "10%": 100_000, "90%": 900_000}


def _on_keys(name: str, query: str) -> Line:
    return Line(name, query, file="keys")


def _by_key(columns: list[str]) -> Iterator[Line]:
    """`one` is a single copy of the file, so that a join's result grows no faster than `t`."""
    keys = ", ".join(columns)
    groups = f"SELECT count(*) AS c, sum(n) AS s FROM t GROUP BY {keys}"
    yield _on_keys(f"GROUP BY {keys}", f"SELECT count(*), max(c), max(s) FROM ({groups}) AS g")
    yield _on_keys(f"DISTINCT {keys}", f"SELECT count(*) FROM (SELECT DISTINCT {keys} FROM t) AS d")

    side = f"SELECT {keys}, max(n) AS m FROM one GROUP BY {keys}"
    yield _on_keys(f"JOIN on {keys}", f"SELECT count(*), sum(m + n) FROM t JOIN ({side}) AS s USING ({keys})")


def _by_order(key: str) -> Iterator[Line]:
    yield _on_keys(f"ORDER BY {key}", f"SELECT {key} FROM t ORDER BY {key}, x LIMIT 3 OFFSET 900000")
    yield _on_keys(f"top 10 by {key}", f"SELECT {key}, x FROM t ORDER BY {key} DESC, x LIMIT 10")


def _joins() -> Iterator[Line]:
    for share, bound in _SELECTIVITIES.items():
        for key in ("integer_many", "long_text_many"):
            side = f"SELECT {key} FROM one WHERE n <= {bound}"
            yield _on_keys(f"IN on {key}, {share}", f"SELECT count(*), sum(x) FROM t WHERE {key} IN ({side})")
        side = f"SELECT id AS k, x AS w FROM one WHERE n <= {bound}"
        yield _on_keys(f"LEFT JOIN, {share}", f"SELECT count(w), sum(x) FROM t LEFT JOIN ({side}) AS s ON k = n")
        absent = f"NOT EXISTS (SELECT 1 FROM ({side}) AS s WHERE k = n)"
        yield _on_keys(f"NOT EXISTS, {share}", f"SELECT count(*) FROM t WHERE {absent}")

    for count in (10, 1000):
        width = 1_000_000 // count
        bands = (
            f"SELECT id AS band, id * {width} AS low, id * {width} + {width - 1} AS high FROM one WHERE id < {count}"
        )
        query = f"SELECT count(*), sum(band) FROM t JOIN ({bands}) AS b ON n BETWEEN low AND high"
        yield _on_keys(f"JOIN on a range, {count} bands", query)


def _others() -> Iterator[Line]:
    for grouping in ("ROLLUP", "CUBE"):
        for keys in ("small, flag, city", "small, city, day"):
            groups = f"SELECT count(*) AS c, sum(price) AS s FROM t GROUP BY {grouping}({keys})"
            yield Line(f"{grouping}({keys})", f"SELECT count(*), sum(c), sum(s) FROM ({groups}) AS g")
    for operation in ("UNION", "INTERSECT", "EXCEPT"):
        rows = f"SELECT n, small FROM t {operation} SELECT gappy, small FROM one"
        yield Line(operation, f"SELECT count(*) FROM ({rows}) AS r")
    for array in ("numbers", "words"):
        query = "SELECT count(*), max(v), sum(n) FROM (SELECT n, {}(" + array + ") AS v FROM t) AS e"
        yield Line(f"explode({array})", query.format("explode"), query.format("unnest"))

    sums = ", ".join(f"sum(small + {number})" for number in range(60))
    yield Line("many sums of a column plus a constant", f"SELECT {sums} FROM t")
    groups = "SELECT count(*) AS c FROM t GROUP BY n, n - 1, n - 2, n - 3"
    yield Line("keys that follow from another", f"SELECT count(*), max(c) FROM ({groups}) AS g")
    ranked = "SELECT x, row_number() OVER (PARTITION BY day ORDER BY x DESC) AS place FROM t"
    yield Line("the first rows of each group", f"SELECT count(*), sum(x) FROM ({ranked}) AS r WHERE place <= 3")


def _scans() -> Iterator[Line]:
    for layout in LAYOUTS:
        for name, items in {
            "numbers": "sum(id), sum(n), sum(x), sum(gappy), sum(price)",
            "text": "max(substr(url, 13, 2)), count(DISTINCT city)",
        }.items():
            yield Line(f"scan of {name}, {layout}", f"SELECT {items} FROM t", file=layout)

    wide = "id, n, big, x, price, day, city, name, sentence, url, json, hex_text, local_text"
    widest = "sum(x), sum(price), max(day), max(name), max(url), max(sentence)"
    for share, bound in _SELECTIVITIES.items():
        yield Line(f"scan with a filter, {share}", f"SELECT {widest} FROM t WHERE n <= {bound}")
    yield Line("scan for one row", f"SELECT DISTINCT {wide} FROM t WHERE id = 765432")
    yield Line("scan for one text", "SELECT count(*), sum(x) FROM t WHERE name = 'abc def'")
    yield Line("top 10 of wide rows", f"SELECT {wide} FROM t ORDER BY big DESC LIMIT 10")
    yield Line("top 10 of wide rows, filtered", f"SELECT {wide} FROM t WHERE city LIKE '%a%' ORDER BY big LIMIT 10")
    yield Line("min and max", "SELECT min(day), max(day), max(n), min(price), count(*) FROM t")
    yield Line("one field of a struct", "SELECT sum(person.age) FROM t")


def lines() -> Iterator[Line]:
    for kind in KEYS:
        for size in GROUPS:
            yield from _by_key([f"{kind}_{size}"])
        yield from _by_order(f"{kind}_many")
    yield from _by_key(["dense_few", "short_text_few"])
    yield from _by_key(["date_few", "integer_some", "long_text_few"])
    yield from _joins()
    yield from _others()
    yield from _scans()
