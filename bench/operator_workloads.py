"""The workloads that load one operator: group-bys and joins of the H2O benchmark's shapes, skew, and expressions.

Each query sums up its own result, so that the time is not that of printing rows.
"""

from dataclasses import dataclass

import data
from measure import Failed, Measured
from sql_workloads import SqlWorkload

ROWS = 10_000_000
PEERS = ("duckdb", "polars", "datafusion")


@dataclass
class Beside:
    """Two workloads on fatwood. The second is the first one's peer."""

    ours: SqlWorkload
    other: SqlWorkload
    peers: tuple[str, ...]

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        return (self.ours if engine == "fatwood" else self.other).run("fatwood", threads)


def _drawn(seed: int, values: int) -> str:
    return f"(hash(i, {seed}) % {values} + 1)::INT"


def _measure(seed: int) -> str:
    return f"{_drawn(seed, 10**8)} / 1e6"


def _groups() -> dict[str, str]:
    columns = f"""printf('id%03d', {_drawn(1, 100)}) id1, printf('id%03d', {_drawn(2, 100)}) id2,
        printf('id%010d', {_drawn(3, ROWS // 100)}) id3, {_drawn(4, 100)} id4, {_drawn(5, 100)} id5,
        {_drawn(6, ROWS // 100)} id6, (hash(i) >> 1)::BIGINT id7, hex(hash(i)) id8,
        {_drawn(7, 5)} v1, {_drawn(8, 15)} v2, {_measure(9)} v3"""
    return data.generated("groups", {"x": f"SELECT {columns} FROM range({ROWS}) t(i)"})


def _joined() -> dict[str, str]:
    """Nine in ten of the keys of `x` have a match."""

    def side(rows: int) -> str:
        key = f"(i * 7919 % {rows} + 1 + {rows // 10})::INT"
        return f"SELECT {key} id, 'id' || {key} tag, {_drawn(1, 100)} kind, {_measure(2)} v2 FROM range({rows}) t(i)"

    keys = f"{_drawn(3, 10)} id1, {_drawn(4, ROWS // 1000)} id2, (i * 104729 % {ROWS} + 1)::INT id3"
    left = (
        f"SELECT *, 'id' || id2 tag2, 'id' || id3 tag3 FROM (SELECT {keys}, {_measure(5)} v1 FROM range({ROWS}) t(i))"
    )
    return data.generated("joined", {"x": left, "small": side(10), "medium": side(ROWS // 1000), "big": side(ROWS)})


def _group_by(keys: str, *aggregates: str) -> str:
    named = ", ".join(f"{aggregate} AS a{number}" for number, aggregate in enumerate(aggregates))
    totals = ", ".join(f"sum(a{number}) AS t{number}" for number in range(len(aggregates)))
    return f"SELECT count(*) AS n, {totals} FROM (SELECT {keys}, {named} FROM x GROUP BY {keys}) AS g"


def _join(rest: str) -> str:
    return f"SELECT count(*) AS n, sum(v1) AS v1, sum(v2) AS v2, sum(kind) AS kinds FROM x {rest}"


def _skewed(share: int) -> SqlWorkload:
    """`share` in a hundred of the rows have one key. Every row has one match, so the answer is the same."""
    key = f"CASE WHEN {_drawn(1, 100)} <= {share} THEN 1 ELSE {_drawn(2, ROWS // 5)} END"
    tables = {
        "x": f"SELECT {key} id, {_measure(3)} v1 FROM range({ROWS * 3}) t(i)",
        "y": f"SELECT (i + 1)::INT id, 1.5::DOUBLE v2 FROM range({ROWS // 5}) t(i)",
    }
    query = "SELECT count(*) AS n, sum(v1 * v2) AS total FROM x JOIN y ON x.id = y.id"
    return SqlWorkload(
        lambda: data.generated(f"skewed-{share}", tables), [query], settings=("join_strategy=shuffle_hash",)
    )


#: Thirty operations, without the sum.
_EXPRESSIONS = SqlWorkload(
    lambda: data.generated(
        "numbers",
        {
            "x": f"""SELECT {_drawn(1, 1000)}::BIGINT a, {_drawn(2, 1000)}::BIGINT b, {_drawn(3, 1000)} / 8 c,
                {_drawn(4, 1000)} / 8 d FROM range({ROWS * 5}) t(i)"""
        },
    ),
    [
        """SELECT sum((a * 3 + b * 5 - 7) * (a - b) + (b + 11) * (a + 13) - a * b) AS whole,
             sum((c * 1.5e0 + d) * (c - d * 0.25e0) + c * c - d) AS fraction
           FROM x WHERE a * 2 + b > 100 AND c + d < 240e0 AND a - b <> 17"""
    ],
    peers=("interpreted", "duckdb"),
)

WORKLOADS: dict[str, SqlWorkload | Beside] = {
    "group-bys": SqlWorkload(
        _groups,
        [
            _group_by("id1", "sum(v1)"),
            _group_by("id1, id2", "sum(v1)"),
            _group_by("id3", "sum(v1)", "avg(v3)"),
            _group_by("id4", "avg(v1)", "avg(v2)", "avg(v3)"),
            _group_by("id6", "sum(v1)", "sum(v2)", "sum(v3)"),
            _group_by("id4, id5", "median(v3)", "stddev(v3)"),
            _group_by("id3", "max(v1) - min(v2)"),
            """SELECT count(*) AS n, sum(v3) AS total FROM
                 (SELECT v3, row_number() OVER (PARTITION BY id6 ORDER BY v3 DESC) AS place FROM x) AS r WHERE place <= 2""",
            _group_by("id2, id4", "power(corr(v1, v2), 2)"),
            _group_by("id1, id2, id3, id4, id5, id6", "sum(v3)", "count(*)"),
            _group_by("id7", "sum(v3)"),
            _group_by("id8", "sum(v3)"),
        ],
        peers=PEERS,
    ),
    "joins": SqlWorkload(
        _joined,
        [
            _join("JOIN small ON x.id1 = small.id"),
            _join("JOIN medium ON x.id2 = medium.id"),
            _join("LEFT JOIN medium ON x.id2 = medium.id"),
            _join("JOIN medium ON x.tag2 = medium.tag"),
            _join("JOIN big ON x.id3 = big.id"),
            _join("JOIN big ON x.tag3 = big.tag"),
        ],
        peers=PEERS,
    ),
    "skewed-join": Beside(_skewed(90), _skewed(0), ("even",)),
    "30-operations": _EXPRESSIONS,
}
