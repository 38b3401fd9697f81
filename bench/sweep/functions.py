"""A line for each function that both engines have, and for each cast.

The functions come from fatwood's own list. One that is not in `_CALLS` is tried under the same name in DuckDB, with each of
`_USUAL_ARGUMENTS`, so a new function joins the sweep by itself.
"""

import re
from collections.abc import Callable, Iterator

import duckdb

from .line import Line

_USUAL_ARGUMENTS = (
    "y",
    "n",
    "name",
    "day",
    "moment",
    "numbers",
    "attributes",
    "x, y",
    "n, small",
    "name, small",
    "url, 'ar'",
    "url, 'ar', 'or'",
    "numbers, 7",
    "numbers, other_numbers",
    "flag",
)

#: Calls in fatwood's dialect, each with the call in DuckDB's after `|` if that differs.
_CALLS = """
abs(n - 500000)
abs(price)
add_months(day, small) | (day + to_months(small))::DATE
aes_decrypt(aes_encrypt(name, 'sixteen byte key'), 'sixteen byte key') | unhex(hex(name))
aggregate(numbers, 0, (a, b) -> a + b) | list_reduce(numbers, lambda a, b: a + b, 0)
array(n, small, gappy) | [n, small, gappy]
array_compact(numbers) | list_filter(numbers, lambda v: v IS NOT NULL)
array_contains(words, 'abc')
array_contains(numbers, 7)
array_distinct(numbers)
array_join(words, ',') | array_to_string(words, ',')
array_max(numbers) | list_max(numbers)
array_min(words) | list_min(words)
array_position(numbers, 7) | coalesce(list_position(numbers, 7), 0)
array_prepend(numbers, 7) | list_prepend(7, numbers)
array_remove(numbers, 7) | list_filter(numbers, lambda v: v <> 7)
array_repeat(n, 3) | repeat([n], 3)
array_sort(numbers, (a, b) -> b - a) | list_reverse_sort(numbers)
array_union(numbers, other_numbers) | list_distinct(numbers || other_numbers)
arrays_overlap(numbers, other_numbers) | list_has_any(numbers, other_numbers)
arrays_zip(numbers, other_numbers) | list_zip(numbers, other_numbers)
base64(name) | base64(encode(name))
bitmap_bit_position(n) | (n - 1) % 32768
bitmap_bucket_number(n) | (n - 1) // 32768 + 1
bround(x, 1) | round_even(x, 1)
btrim(padded) | trim(padded)
ceil(price)
ceil(x)
chr(small + 64)
coalesce(gappy, small)
concat(name, ', ', city)
concat(numbers, other_numbers) | numbers || other_numbers
concat_ws('-', name, city, number_text)
convert_timezone('Asia/Tokyo', 'UTC', moment) | timezone('UTC', timezone('Asia/Tokyo', moment))
date_add(day, small) | day + small
date_format(day, 'yyyy-MM') | strftime(day, '%Y-%m')
date_format(moment, 'yyyy-MM-dd HH:mm:ss') | strftime(moment, '%Y-%m-%d %H:%M:%S')
date_format(moment, 'EEE, d MMM yyyy') | strftime(moment, '%a, %-d %b %Y')
date_part('month', moment)
date_sub(day, small) | day - small
date_trunc('day', moment)
date_trunc('minute', moment)
date_trunc('month', moment)
date_trunc('week', day)
datediff(day, other_day) | day - other_day
dayname(day) | left(dayname(day), 3)
dayofweek(day) | dayofweek(day) + 1
element_at(attributes, 'size') | attributes['size']
element_at(words, 2) | words[2]
elt(small % 2 + 1, name, city) | [name, city][small % 2 + 1]
endswith(url, 'a') | ends_with(url, 'a')
exists(numbers, v -> v > 90) | list_bool_or(list_transform(numbers, lambda v: v > 90))
factorial(small)
filter(numbers, v -> v > small) | list_filter(numbers, lambda v: v > small)
flatten(array(numbers, other_numbers)) | flatten([numbers, other_numbers])
floor(x)
forall(numbers, v -> v > 10) | list_bool_and(list_transform(numbers, lambda v: v > 10))
format_number(x, 2) | format('{:,.2f}', x)
format_number(x, '#,##0.00') | format('{:,.2f}', x)
format_string('%s has %d', city, n) | printf('%s has %d', city, n)
from_base32(to_base32(name)) | from_base64(base64(encode(name)))
from_csv(concat(number_text, ',', city), 'n BIGINT, city STRING').n | split_part(number_text || ',' || city, ',', 1)::BIGINT
from_json(json, 'id BIGINT, amount DOUBLE').amount | from_json(json, '{"id": "BIGINT", "amount": "DOUBLE"}').amount
from_unixtime(n) | strftime(make_timestamp(n * 1000000::BIGINT), '%Y-%m-%d %H:%M:%S')
from_utc_timestamp(moment, 'Europe/Oslo') | timezone('Europe/Oslo', timezone('UTC', moment))
from_xml(concat('<r><n>', n, '</n></r>'), 'n INT').n | regexp_extract('<r><n>' || n || '</n></r>', '<n>(.*)</n>', 1)::INT
get(numbers, 1) | numbers[2]
get_json_object(json, '$.user.name') | json_extract_string(json, '$.user.name')
greatest(n, big, small)
hash(n, name) IS NULL
hmac('key', name) | unhex(sha256('key' || name))
hour(moment)
if(flag, name, city)
ifnull(gappy, 0)
ilike(url, '%Tom%') | url ILIKE '%Tom%'
instr(url, '/', -1) | length(url) + 1 - instr(reverse(url), '/')
isnull(gappy) | gappy IS NULL
json_array_length(get_json_object(json, '$.tags')) | json_array_length(json, '$.tags')
json_object_keys(json) | json_keys(json)
least(x, y)
length(url)
levenshtein(name, city)
like(url, '%tom%') | url LIKE '%tom%'
like(url, 'https://www.a%/b%.html%') | url LIKE 'https://www.a%/b%.html%'
locate('.com', url) | instr(url, '.com')
lower(url)
lpad(number_text, 12, '0')
ltrim(padded)
make_date(2000 + small, small, small + 10)
make_interval(0, small, 0, small) + moment | moment + to_months(small) + to_days(small)
make_timestamp(2020, small, 10, small, 30, y)
map('a', n, 'b', small) | MAP {'a': n, 'b': small}
map_contains_key(attributes, 'size') | map_contains(attributes, 'size')
md5(name)
minute(moment)
monthname(day) | left(monthname(day), 3)
named_struct('a', n, 'b', name).a | struct_pack(a := n, b := name).a
nullif(small, 3)
nvl2(gappy, n, small) | if(gappy IS NOT NULL, n, small)
octet_length(url) | strlen(url)
overlay(name, 'xx', 3) | left(name, 2) || 'xx' || substr(name, 5)
parse_json(json):user.age::INT | variant_extract(variant_extract(json::JSON::VARIANT, 'user'), 'age')::INT
parse_url(url, 'HOST') | regexp_extract(url, '://([^/]+)', 1)
pmod(n - 500000, 7) | ((n - 500000) % 7 + 7) % 7
randn(1) < 100 | random() < 100
randstr(32, 1) | md5(random()::VARCHAR)
regexp_count(sentence, '[aeiou]+') | len(regexp_extract_all(sentence, '[aeiou]+'))
regexp_extract(url, 'utm_source=([a-z]+)', 1)
regexp_extract_all(url, '[0-9]+', 0)
regexp_replace(sentence, '[aeiou]+', '_') | regexp_replace(sentence, '[aeiou]+', '_', 'g')
regexp_replace(url, '^https?://(?:www[.])?([^/]+)/.*$', '$1') | regexp_replace(url, '^https?://(?:www[.])?([^/]+)/.*$', '\\1')
repeat(city, 3)
rlike(url, '/[0-9]{3}[.]html') | regexp_matches(url, '/[0-9]{3}[.]html')
round(price, 1)
round(x, 2)
rpad(name, 30, '.')
rtrim(padded)
second(moment)
sentences(sentence)[0] | regexp_extract_all(sentence, '[[:alnum:]]+')
sequence(1, small) | range(1, small + 1)
sha1(name)
sha2(name, 256) | sha256(name)
shiftleft(n, 3) | n << 3
shiftright(big, small) | big >> small
size(numbers) | len(numbers)
slice(numbers, 2, 3) | numbers[2:4]
sort_array(numbers) | list_sort(numbers)
sort_array(words) | list_sort(words)
split(sentence, ' ') | string_split(sentence, ' ')
split(url, '[/?&]') | string_split_regex(url, '[/?&]')
split(url, '/')[2] | string_split(url, '/')[3]
split_part(url, '/', 4)
startswith(url, 'https://www.a') | starts_with(url, 'https://www.a')
substring(url, 13, 20)
substring_index(url, '?', 1) | split_part(url, '?', 1)
time_bucket(INTERVAL 15 MINUTE, moment)
time_bucket(INTERVAL 3 MONTH, moment)
timestamp_micros(big) | make_timestamp(big)
timestamp_millis(big) | make_timestamp_ms(big)
timestamp_seconds(n) | to_timestamp(n)
timestampadd(HOUR, small, moment) | moment + to_hours(small)
timestampdiff(MINUTE, moment, other_moment) | date_sub('minute', moment, other_moment)
to_char(price, '0000.00') | printf('%07.2f', price)
to_csv(named_struct('n', n, 'city', city)) | concat_ws(',', n, city)
to_date(day_text, 'yyyy-MM-dd') | strptime(day_text, '%Y-%m-%d')::DATE
to_date(moment) | moment::DATE
to_json(named_struct('n', n, 'name', name)) | to_json({'n': n, 'name': name})::VARCHAR
to_number(price_text, '9999.99') | price_text::DECIMAL(6, 2)
to_timestamp(local_text, 'dd/MM/yyyy HH:mm') | strptime(local_text, '%d/%m/%Y %H:%M')
to_xml(named_struct('n', n), map('indent', '')) | '<ROW><n>' || n || '</n></ROW>' || chr(10)
transform(numbers, v -> v * 2 + 1) | list_transform(numbers, lambda v: v * 2 + 1)
transform(words, w -> upper(w)) | list_transform(words, lambda w: upper(w))
trim(padded)
trunc(day, 'month') | date_trunc('month', day)::DATE
try_add(n, small) | try(n + small)
try_divide(n, small - 1) | n / nullif(small - 1, 0)
unbase64(base64_text) | from_base64(base64_text)
unhex(hex_text)
uniform(1, 100, 1) > 0 | (1 + 99 * random())::INT > 0
unix_date(day) | day - DATE '1970-01-01'
unix_micros(moment) | epoch_us(moment)
unix_millis(moment) | epoch_ms(moment)
unix_timestamp(moment) | epoch(moment)
upper(city)
upper(name)
url_decode(url)
url_encode(url)
vector_cosine_similarity(array(x, y), array(y, x)) | list_cosine_similarity([x, y], [y, x])
vector_inner_product(numbers, numbers) | list_inner_product(numbers, numbers)
vector_l2_distance(numbers, reverse(numbers)) | list_distance(numbers, list_reverse(numbers))
vector_norm(numbers) | sqrt(list_inner_product(numbers, numbers))
vector_normalize(array(x, y)) | [x / sqrt(x * x + y * y), y / sqrt(x * x + y * y)]
weekday(day) | isodow(day) - 1
xpath_int(concat('<r><n>', n, '</n></r>'), 'r/n') | regexp_extract('<r><n>' || n || '</n></r>', '<n>(.*)</n>', 1)::INT
year(day)
year(moment)
zip_with(numbers, numbers, (a, b) -> a + b) | list_transform(list_zip(numbers, numbers), lambda p: p[1] + p[2])
"""

_OPERATORS = """
n + small
big * small
n / small
n DIV small | n // small
big % 7
x * y + 1e0
x / y
price + rate
price * (1 - rate) * (1 + rate)
price / rate
price * x
name || city
n BETWEEN 1000 AND 500000
n IN (1, 10, 100, 1000, 10000, 100000)
city IN ('abc', 'defgh', 'oirt', 'mnule', 'hello')
name < city
url = name
CASE WHEN small < 3 THEN 'low' WHEN small < 9 THEN 'middle' ELSE 'high' END
CASE small WHEN 1 THEN x WHEN 2 THEN y WHEN 3 THEN 0e0 END
moment + INTERVAL 3 DAY
day + INTERVAL 1 MONTH
"""

_AGGREGATES = """
any_value(small - small)
approx_count_distinct(name)
approx_count_distinct(big)
approx_top_k(city, 3)
avg(price)
avg(x)
avg(n)
bitmap_count(bitmap_construct_agg(n % 32768)) | count(DISTINCT n % 32768)
bool_and(flag)
collect_list(n) | list(n)
collect_set(small) | list(DISTINCT small)
collect_union(numbers) | list_distinct(flatten(list(numbers)))
count(gappy)
count(DISTINCT n)
count(DISTINCT name)
count(DISTINCT n) + count(DISTINCT city)
count_if(flag)
count_min_sketch(small, 0.1D, 0.9D, 1) IS NULL | histogram(small) IS NULL
histogram_numeric(small, 20) | map_keys(histogram(small))
hll_sketch_estimate(hll_sketch_agg(name)) | approx_count_distinct(name)
kll_sketch_get_quantile_double(kll_sketch_agg_double(x), 0.9) | approx_quantile(x, 0.9)
listagg(city, ',') | string_agg(city, ',')
max(name)
max(price + 1)
max(x + 1)
max_by(name, big)
max_by(name, big, 5)
median(x)
min_by(n, big)
mode(small)
mode() WITHIN GROUP (ORDER BY small DESC) > 0 | mode(small) > 0
percentile(x, 0.9) | quantile_cont(x, 0.9)
percentile(n, array(0.25, 0.5, 0.75)) | quantile_cont(n, [0.25, 0.5, 0.75])
percentile_approx(x, 0.9) | quantile_disc(x, 0.9)
percentile_cont(0.9) WITHIN GROUP (ORDER BY x)
percentile_disc(0.9) WITHIN GROUP (ORDER BY x)
regr_r2(x, y)
regr_slope(x, y)
skewness(x) < 100
sum(big % 1000)
sum(gappy)
sum(price)
sum(x)
sum(n) FILTER (WHERE flag)
sum(DISTINCT n)
theta_sketch_estimate(theta_sketch_agg(big)) | approx_count_distinct(big)
try_sum(n) | sum(n)
tuple_sketch_summary_integer(tuple_sketch_agg_integer(city, small)) | sum(small)
vector_sum(array(x, y)) | [sum(x), sum(y)]
"""

_WINDOWS = """
row_number() OVER (PARTITION BY small ORDER BY big)
row_number() OVER (PARTITION BY n ORDER BY big)
rank() OVER (PARTITION BY city ORDER BY price)
dense_rank() OVER (ORDER BY day)
percent_rank() OVER (PARTITION BY day ORDER BY x)
cume_dist() OVER (PARTITION BY name ORDER BY x)
ntile(10) OVER (ORDER BY big)
lag(x) OVER (PARTITION BY city ORDER BY big)
lead(url) OVER (PARTITION BY day ORDER BY big)
first_value(name) OVER (PARTITION BY day ORDER BY big)
nth_value(x, 2) OVER (PARTITION BY day ORDER BY big)
sum(price) OVER ()
sum(price) OVER (PARTITION BY city)
avg(x) OVER (PARTITION BY n)
count(*) OVER (PARTITION BY url)
sum(price) OVER (PARTITION BY city ORDER BY big)
sum(x) OVER (PARTITION BY day ORDER BY big)
avg(x) OVER (PARTITION BY day ORDER BY big ROWS BETWEEN 6 PRECEDING AND CURRENT ROW)
avg(x) OVER (PARTITION BY small ORDER BY big ROWS BETWEEN 500 PRECEDING AND 500 FOLLOWING)
sum(n) OVER (PARTITION BY city ORDER BY big ROWS BETWEEN 100 PRECEDING AND CURRENT ROW)
max(x) OVER (PARTITION BY city ORDER BY big ROWS BETWEEN 100 PRECEDING AND CURRENT ROW)
stddev(x) OVER (PARTITION BY day ORDER BY big ROWS BETWEEN 30 PRECEDING AND CURRENT ROW)
count(*) OVER (PARTITION BY city ORDER BY day RANGE BETWEEN INTERVAL 30 DAY PRECEDING AND CURRENT ROW)
counter_diff(n) OVER (PARTITION BY day ORDER BY n) | n - lag(n) OVER (PARTITION BY day ORDER BY n)
"""

#: For a column of each type, the types that it is cast to.
_CASTS = {
    "n": ("BIGINT", "DOUBLE", "DECIMAL(12, 2)", "STRING", "BOOLEAN"),
    "small": ("SMALLINT",),
    "big": ("DOUBLE", "STRING"),
    "x": ("BIGINT", "INT", "FLOAT", "DECIMAL(12, 2)", "STRING"),
    "price": ("INT", "DOUBLE", "DECIMAL(18, 4)", "DECIMAL(12, 1)", "STRING"),
    "flag": ("INT", "STRING"),
    "day": ("TIMESTAMP", "STRING"),
    "moment": ("DATE", "STRING"),
    "number_text": ("INT", "BIGINT"),
    "price_text": ("DOUBLE", "DECIMAL(12, 2)"),
    "flag_text": ("BOOLEAN",),
    "day_text": ("DATE",),
    "moment_text": ("TIMESTAMP",),
}

#: By the start of DuckDB's name for a type, how each engine makes a number of a value `v`, which can be added up.
_MEASURES = {
    "VARCHAR": ("octet_length(v)", "strlen(v)"),
    "BLOB": ("octet_length(v)", "octet_length(v)"),
    "BIGINT": ("CAST(v AS DOUBLE)", "v::DOUBLE"),
    "BOOLEAN": ("CAST(v AS INT)", "v::INT"),
    "DATE": ("unix_date(v)", "v - DATE '1970-01-01'"),
    "TIMESTAMP": ("CAST(unix_micros(v) AS DOUBLE)", "epoch_us(v)::DOUBLE"),
    "MAP": ("size(v)", "cardinality(v)"),
}


def _pairs(table: str) -> list[tuple[str, str]]:
    """Each line of one of the tables above, in our dialect and in DuckDB's."""
    parts = (line.partition(" | ") for line in table.strip().splitlines())
    return [(ours, theirs or ours) for ours, _, theirs in parts]


def _summed(peer: duckdb.DuckDBPyConnection, ours: str, theirs: str, rest: str = "") -> Line:
    """The line that computes an expression, and adds its values up so that they are needed and can be compared."""
    result = str(peer.sql(f"SELECT {theirs} FROM t{rest}").types[0])
    measures = next((pair for name, pair in _MEASURES.items() if result.startswith(name)), ("v", "v"))
    if result.endswith("[]"):
        measures = ("size(v)", "len(v)")
    our_query, their_query = (
        f"SELECT sum({measure}) AS total FROM (SELECT {value} AS v FROM t{rest}) AS computed"
        for measure, value in zip(measures, (ours, theirs), strict=True)
    )
    return Line(ours + rest, our_query, their_query)


def _aggregated(peer: duckdb.DuckDBPyConnection, ours: str, theirs: str) -> list[Line]:
    return [_summed(peer, ours, theirs), _summed(peer, ours, theirs, " GROUP BY day")]


def _usual_call(peer: duckdb.DuckDBPyConnection, name: str, accepts: Callable[[str], bool]) -> str | None:
    """A call of the function `name` that both engines take."""
    for arguments in _USUAL_ARGUMENTS:
        call = f"{name}({arguments})"
        try:
            peer.sql(f"SELECT {call} FROM (FROM t LIMIT 100)").fetchall()
        except duckdb.Error:
            continue
        if accepts(f"SELECT {call} FROM (SELECT * FROM t LIMIT 100) AS few"):
            return call
    return None


def lines(peer: duckdb.DuckDBPyConnection, names: list[str], accepts: Callable[[str], bool]) -> Iterator[Line]:
    """`names` are fatwood's functions, and `accepts` tells whether it runs a query. `peer` has the table `t`."""
    for ours, theirs in _pairs(_CALLS) + _pairs(_OPERATORS) + _pairs(_WINDOWS):
        yield _summed(peer, ours, theirs)
    for ours, theirs in _pairs(_AGGREGATES):
        yield from _aggregated(peer, ours, theirs)
    for column, types in _CASTS.items():
        for target in types:
            cast = f"CAST({column} AS {target})"
            yield _summed(peer, cast, cast)

    listed = set(re.findall(r"^(\w+)\(", _CALLS + _AGGREGATES + _WINDOWS, re.MULTILINE))
    kinds = dict(peer.sql("SELECT function_name, function_type FROM duckdb_functions()").fetchall())
    for name in names:
        call = _usual_call(peer, name, accepts) if name in kinds and name not in listed else None
        if call and kinds[name] == "aggregate":
            yield from _aggregated(peer, call, call)
        elif call:
            yield _summed(peer, call, call)
