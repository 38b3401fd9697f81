"""An analyst's cleaning and reporting queries, over a shop's 10 million orders as they were typed in."""

import data
from drawn import among, drawn, phrase, skewed, word
from sql_workloads import beside_duckdb

ORDERS = 10_000_000
CUSTOMERS = 500_000
PRODUCTS = 20_000

_PLACED = f"TIMESTAMP '2022-01-01' + to_seconds(i * 9 + {drawn(1, 600)})"

_ORDERS = f"""SELECT i AS order_id, {drawn(2, CUSTOMERS)} AS customer_id, {skewed(3, PRODUCTS)} AS product_id,
    {_PLACED} AS placed_at,
    strftime({_PLACED} + to_hours({drawn(4, 200)}), '%d/%m/%Y %H:%M') AS shipped_text,
    {drawn(5, 9)} + 1 AS quantity, ({drawn(6, 50_000)} / 100 + 1)::DECIMAL(10, 2) AS price,
    CASE WHEN {drawn(7, 4)} = 0 THEN ({drawn(8, 30)} / 100)::DECIMAL(4, 2) END AS discount,
    {drawn(9, 10**6)} / 1e4 AS weight,
    {among(10, "delivered", "Delivered ", "shipped", "RETURNED", "cancelled", " delivered")} AS status,
    {among(11, "web", "app", "store", "phone")} AS channel,
    '$' || ({drawn(12, 3000)} / 100)::DECIMAL(6, 2) AS fee_text,
    {word(skewed(13, 200))} || ',' || {word(skewed(14, 200))} || ',' || {word(skewed(15, 200))} AS tags,
    CASE WHEN {drawn(16, 3)} = 0 THEN {phrase(17, 6)} END AS note,
    json_object('device', {among(18, "phone", "laptop", "tablet")}, 'campaign', {word(skewed(19, 100))},
        'clicks', {drawn(20, 40)}, 'visit', {drawn(25, 10**8)})::VARCHAR AS details,
    {{'city': {word(skewed(21, 3000))}, 'zip': {drawn(22, 90_000)}, 'street': {phrase(23, 3)}}} AS address,
    list_transform(range({drawn(24, 5)} + 1), lambda k: (hash(i, k) % 5 + 1)::INT) AS ratings
    FROM range({ORDERS}) t(i)"""

_CUSTOMERS = f"""SELECT i::INT AS customer_id, {word(drawn(1, 3000))} || ' ' || {word(drawn(2, 30_000))} AS name,
    {word("i")} || i || '@' || {word(skewed(3, 500))} || '.com' AS email, {word(skewed(4, 60))} AS country,
    DATE '1950-01-01' + {drawn(5, 20_000)} AS born, {among(6, "consumer", "business", "public")} AS segment
    FROM range({CUSTOMERS}) t(i)"""

_PRODUCTS = f"""SELECT i::INT AS product_id, {phrase(1, 4)} AS title, {word(drawn(2, 40))} AS category,
    ({drawn(3, 30_000)} / 100)::DECIMAL(10, 2) AS cost FROM range({PRODUCTS}) t(i)"""

_TARIFFS = "SELECT i::INT AS tariff, i / 2 AS lightest, (i + 1) / 2 AS heaviest FROM range(200) t(i)"

_TABLES = {"orders": _ORDERS, "customers": _CUSTOMERS, "products": _PRODUCTS, "tariffs": _TARIFFS}

WORKLOAD = beside_duckdb("analyst.sql", lambda: data.generated("analyst", _TABLES))
