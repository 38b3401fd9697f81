"""Web analytics, over 10 million page views with 100 columns and long URLs."""

import data
from drawn import among, drawn, page_url, phrase, skewed, word
from sql_workloads import beside_duckdb

VIEWS = 10_000_000

#: The views of one visit follow each other, and share their visitor.
_VISIT = "hash(i // 6, 1)"

_PAGE = f"CASE WHEN {drawn(2, 2)} = 0 THEN {skewed(3, 10**6)} ELSE {drawn(4, 4 * 10**6)} END"
_SEEN = f"TIMESTAMP '2025-06-01' + to_seconds(i // 4 + {drawn(5, 3000)})"

_COLUMNS = {
    "view_id": "(hash(i, 6) >> 1)::BIGINT",
    "visitor_id": f"(hash({_VISIT} % 1500000) >> 1)::BIGINT",
    "site_id": f"floor(pow(3000, ({_VISIT} % 10000) / 1e4))::INT",
    "region_id": f"({_VISIT} % 4000)::INT",
    "client_ip": f"({_VISIT} % 2000000 * 1021)::INT",
    "seen_at": _SEEN,
    "seen_on": f"({_SEEN})::DATE",
    "url": page_url("page"),
    "referrer": f"CASE WHEN {drawn(7, 4)} > 0 THEN {page_url('earlier_page')} ELSE '' END",
    "title": f"{word('page')} || ' ' || {word('page % 5000')} || ' - новости и ' || {word('page % 70')}",
    "search": f"CASE WHEN {drawn(8, 7)} = 0 THEN {phrase(9, 3)} ELSE '' END",
    "engine_id": f"{skewed(10, 30)}::SMALLINT",
    "campaign_id": f"(CASE WHEN {drawn(11, 50)} = 0 THEN {drawn(12, 20)} ELSE 0 END)::SMALLINT",
    "device": among(13, "", "phone", "tablet", "television", "console"),
    "screen_width": f"(800 + 40 * {skewed(14, 50)})::SMALLINT",
    "load_millis": skewed(15, 30_000),
    "is_refresh": f"({drawn(16, 10)} = 0)::SMALLINT",
    **{f"flag_{number}": f"({drawn(20 + number, 30)} = 0)::SMALLINT" for number in range(40)},
    **{f"measure_{number}": skewed(60 + number, 10 ** (1 + number % 5)) for number in range(30)},
    **{f"label_{number}": f"'label ' || {skewed(90 + number, 200)}" for number in range(13)},
}

_ITEMS = ", ".join(f"{value} AS {name}" for name, value in _COLUMNS.items())
_PAGES = f"SELECT i, {_PAGE} AS page, {skewed(17, 3 * 10**6)} AS earlier_page FROM range({VIEWS}) t(i)"

WORKLOAD = beside_duckdb("web.sql", lambda: data.generated("web", {"views": f"SELECT {_ITEMS} FROM ({_PAGES})"}))
