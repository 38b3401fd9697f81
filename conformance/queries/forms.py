"""The expressions that queries are made of.

A form is a result's kind, Spark's spelling, and DuckDB's if that differs. In Spark's spelling `{int}` is any expression
of that kind, and `{0}` repeats the first such. `{T}` is of a kind that is chosen for the whole form, `{P}` of one that
is not nested, and `{N}` of a number. `{bool of int}` is the body of a lambda whose parameter `$x` is an integer.
DuckDB's spelling refers to them all by number.

Every form gives exactly one right answer, to the last bit of a double, so that its value can be a key.
"""

from dataclasses import dataclass

from conformance.queries.tables import KINDS, NESTED

ONLY_SPARK = "only Spark"
GENERIC = {
    "T": list(KINDS),
    "P": [kind for kind in KINDS if kind not in NESTED],
    "N": ["int", "bigint", "double", "decimal"],
}


@dataclass(frozen=True)
class Form:
    result: str
    spark: str
    duck: str = ""
    # Whether some values make it fail. Engines need not agree on that, since either may filter those out first.
    may_fail: bool = False

    def gives(self, kind: str) -> bool:
        return kind in GENERIC.get(self.result, [self.result])


def strictly(duck: str) -> str:
    """For a function that, unlike Spark's, takes a null array for an empty one."""
    return f"(CASE WHEN {{0}} IS NOT NULL AND {{1}} IS NOT NULL THEN {duck} END)"


def any_of(duck_list: str) -> str:
    return f"(CASE WHEN list_contains({duck_list}, true) THEN true WHEN list_count({duck_list}) = len({{0}}) THEN false END)"


CONDITIONS = [
    *(Form("bool", f"({{P}} {operator} {{P}})") for operator in ["=", "=", "<>", "<", "<=", ">", ">="]),
    Form("bool", "({P} <=> {P})", "({0} IS NOT DISTINCT FROM {1})"),
    Form("bool", "({T} IS DISTINCT FROM {T})"),
    Form("bool", "({T} IS NULL)"),
    Form("bool", "({T} IS NOT NULL)"),
    Form("bool", "({bool} AND {bool})"),
    Form("bool", "({bool} OR {bool})"),
    Form("bool", "({bool} OR {bool} AND NOT {bool})"),
    Form("bool", "(NOT {bool})"),
    Form("bool", "({bool} IS TRUE)"),
    Form("bool", "({bool} IS NOT FALSE)"),
    Form("bool", "({P} BETWEEN {P} AND {P})"),
    Form("bool", "({P} IN ({P}, {P}))"),
    Form("bool", "({P} NOT IN ({P}, {P}, {P}, {P}))"),
    Form("bool", "({int} < {bigint})"),
    Form("bool", "({int} = {double})"),
    Form("bool", "({decimal} >= {int})"),
    Form("bool", "({string} LIKE 'a%')"),
    Form("bool", "({string} LIKE '%a%b%')"),
    Form("bool", "({string} NOT LIKE 'a%,%')"),
    Form("bool", "({string} LIKE 'a%a')"),
    Form("bool", "({string} NOT LIKE '_')"),
    Form("bool", "({string} ILIKE '%A%')"),
    Form("bool", "({string} RLIKE '^a.?$')", "regexp_matches({0}, '^a.?$')"),
    Form("bool", "contains({string}, {string})"),
    Form("bool", "startswith({string}, {string})", "starts_with({0}, {1})"),
    Form("bool", "isnan({double})", "coalesce(isnan({0}), false)"),
    Form("T", "(CASE WHEN {bool} THEN {T} ELSE {T} END)"),
    Form("T", "(CASE WHEN {bool} THEN {T} WHEN {bool} THEN {T} END)"),
    Form("T", "(CASE {int} WHEN {int} THEN {T} WHEN 1 THEN {T} END)"),
    Form("T", "if({bool}, {T}, {T})"),
    Form("T", "coalesce({T}, {T})"),
    Form("T", "nvl2({P}, {T}, {T})", "if({0} IS NOT NULL, {1}, {2})"),
    Form("P", "nullif({P}, {P})"),
    Form("P", "greatest({P}, {P})"),
    Form("P", "least({P}, {P}, {P})"),
]
NUMBERS = [
    Form("int", "({int} % 3)"),
    Form("int", "({int} % 100 + {int} % 7)"),
    Form("int", "({int} % 10 * ({int} % 10) - 1)"),
    Form("int", "pmod({int}, 4)", "(({0} % 4 + 4) % 4)"),
    Form("int", "({int} & {int})"),
    Form("int", "({int} | {int} & 6)", "({0} | ({1} & 6))"),
    Form("int", "CAST({bigint} % 1000 AS INT)"),
    Form("int", "try_cast({bigint} AS INT)"),
    Form("int", "CAST({bool} AS INT)"),
    Form("int", "try_add({int}, {int})", "try_cast(CAST({0} AS BIGINT) + {1} AS INT)"),
    Form("int", "({int} + {int})", may_fail=True),
    Form("int", "({int} % {int})", may_fail=True),
    Form("bigint", "CAST({int} AS BIGINT)"),
    Form("bigint", "(CAST({int} AS BIGINT) * {int})"),
    Form("bigint", "({bigint} % 1000 - {int})"),
    Form("bigint", "({bigint} DIV 2)", "({0} // 2)"),
    Form("bigint", "abs({bigint} % 50)"),
    Form("bigint", "({bigint} * {bigint})", may_fail=True),
    Form("double", "CAST({int} AS DOUBLE)"),
    Form("double", "({int} / 4)"),
    Form("double", "({double} + {double})"),
    Form("double", "({double} - {double} - {double})"),
    Form("double", "({double} - ({double} - {double}))"),
    Form("double", "({double} * {double})"),
    Form("double", "(-{double})"),
    Form("double", "abs({double})"),
    Form("double", "nanvl({double}, {double})", "if(isnan({0}), {1}, {0})"),
    Form("decimal", "CAST({int} AS DECIMAL(12,2))"),
    Form("decimal", "({decimal} + {decimal})"),
    Form("decimal", "({decimal} - {int})"),
    Form("decimal", "({decimal} * 3)"),
    # Beside a sum of one decimal place, DuckDB would round the other values of a CASE to one too.
    Form("decimal", "round({decimal}, 1)", "(round({0}, 1) * 1.0)"),
    Form("decimal", "CAST({int} / 4 AS DECIMAL(12,2))"),
    Form("decimal", "CAST(CAST({decimal} AS STRING) AS DECIMAL(30,2))"),
    Form("decimal", "abs({decimal})"),
    Form("decimal", "({decimal} % 2)"),
]
# A timestamp within about 70 years of 1970.
MOMENT = "timestamp_seconds({int})"
DUCK_MOMENT = "make_timestamp(CAST({0} AS BIGINT) * 1000000)"
KEY = "'sixteen byte key'"
TEXTS_AND_DATES = [
    Form("string", "({string} || {string})"),
    Form("string", "concat({string}, {int})", "({0} || CAST({1} AS VARCHAR))"),
    Form("string", "concat_ws(',', {string}, {string})"),
    Form("string", "upper({string})"),
    Form("string", "lower({string})"),
    Form("string", "trim({string})"),
    Form("string", "reverse({string})"),
    Form("string", "substr({string}, 1, 1)"),
    Form("string", "substr({string}, 2)"),
    Form("string", "right({string}, 2)"),
    Form("string", "lpad({string}, 3, 'x')"),
    Form("string", "replace({string}, 'a', {string})"),
    Form("string", "regexp_replace({string}, '[ab]+', '-')", "regexp_replace({0}, '[ab]+', '-', 'g')"),
    Form("string", "split_part({string}, ',', 1)", "(CASE WHEN {0} IS NOT NULL THEN split_part({0}, ',', 1) END)"),
    Form("string", "split({string}, 'a')[0]", "string_split({0}, 'a')[1]"),
    Form("string", "regexp_extract({string}, '(a+)(b?)', 2)"),
    Form("string", "get_json_object(to_json(named_struct('n', 1, 's', {string})), '$.s')", "CAST({0} AS VARCHAR)"),
    Form("string", "(parse_json(to_json(named_struct('n', 1, 's', {string}))):s::STRING)", "CAST({0} AS VARCHAR)"),
    Form(
        "string",
        "CAST(variant_set(parse_json('[]'), '$[1]', CAST({string} AS STRING)):[1] AS STRING)",
        "CAST({0} AS VARCHAR)",
    ),
    Form("string", f"CAST({MOMENT} AS STRING)", f"CAST({DUCK_MOMENT} AS VARCHAR)"),
    Form(
        "string", f"CAST(date_trunc('hour', {MOMENT}) AS STRING)", f"CAST(date_trunc('hour', {DUCK_MOMENT}) AS VARCHAR)"
    ),
    Form("string", f"date_format({MOMENT}, 'EEE d MMM HH:mm')", f"strftime({DUCK_MOMENT}, '%a %-d %b %H:%M')"),
    Form("int", f"minute({MOMENT})", f"minute({DUCK_MOMENT})"),
    Form("date", f"to_date(CAST({MOMENT} AS STRING))", f"CAST({DUCK_MOMENT} AS DATE)"),
    Form("string", "md5({string})"),
    Form("string", "CAST({bigint} AS STRING)"),
    Form("string", "CAST({date} AS STRING)"),
    Form("string", "date_format({date}, 'yyyy-MM')", "strftime({0}, '%Y-%m')"),
    # DuckDB has other names for types. It keeps the argument, which may hold the query's only aggregate.
    Form("string", "substr(typeof({bigint}), 1, 3)", "if({0} IS NULL, 'big', 'big')"),
    Form("int", "length({string})"),
    Form("int", "instr({string}, 'b')"),
    Form("int", "instr({string}, 'a', 2)", "(instr(substr({0}, 2), 'a') + sign(instr(substr({0}, 2), 'a')))"),
    Form("string", "string(from_base32(to_base32({string})))", "CAST({0} AS VARCHAR)"),
    Form("string", f"string(aes_decrypt(aes_encrypt({{string}}, {KEY}, 'ECB'), {KEY}, 'ECB'))", "CAST({0} AS VARCHAR)"),
    Form("string", "format_number({int}, '#,##0')", "format('{{:,}}', CAST({0} AS BIGINT))"),
    Form("int", "from_csv(to_csv(named_struct('m', 1, 'n', {int})), 'm INT, n INT').n", "CAST({0} AS INT)"),
    # Spark parses a number without its sign, and so cannot read the least INT as one.
    Form("int", "int(from_xml(to_xml(named_struct('n', {int})), 'n BIGINT').n)", "CAST({0} AS INT)"),
    Form("bigint", "xpath_long(to_xml(named_struct('n', {int})), 'sum(ROW/n)')", "CAST(coalesce({0}, 0) AS BIGINT)"),
    Form(
        "string",
        f"CAST(time_bucket(INTERVAL 15 MINUTE, {MOMENT}) AS STRING)",
        f"CAST(time_bucket(INTERVAL 15 MINUTE, {DUCK_MOMENT}) AS VARCHAR)",
    ),
    Form("int", "year({date})"),
    Form("int", "month({date})"),
    Form("int", "dayofweek({date})", "(dayofweek({0}) + 1)"),
    Form("int", "datediff({date}, {date})", "({0} - {1})"),
    Form("date", "date_add({date}, {int} % 40)", "({0} + CAST({1} % 40 AS INT))"),
    Form("date", "add_months({date}, 1)", "CAST({0} + INTERVAL 1 MONTH AS DATE)"),
    Form("date", "last_day({date})"),
    Form("date", "trunc({date}, 'month')", "CAST(date_trunc('month', {0}) AS DATE)"),
]
NESTED_VALUES = [
    Form("ints", "array({int}, {int})", "[{0}, {1}]"),
    Form("doubles", "array({double})", "[{0}]"),
    Form("pair", "named_struct('a', {int}, 'b', {double})", "struct_pack(a := {0}, b := {1})"),
    Form("int", "({pair}).a"),
    Form("double", "({pair}).b"),
    Form("int", "size({ints})", "len({0})"),
    Form("int", "get({ints}, 0)", "list_extract({0}, 1)"),
    Form("double", "try_element_at({doubles}, -1)", "list_extract({0}, -1)"),
    Form("int", "array_max({ints})", "list_max({0})"),
    Form("double", "array_min({doubles})", "list_min({0})"),
    Form("int", "size(array_distinct(array_compact({doubles})))", "len(list_distinct({0}))"),
    Form("bool", "(array_position({doubles}, {double}) > 0)", strictly("list_contains({0}, {1})")),
    Form("ints", "concat({ints}, {ints})", strictly("list_concat({0}, {1})")),
    Form("ints", "sort_array({ints})", "list_sort({0}, 'ASC', 'NULLS FIRST')"),
    Form("doubles", "array_sort({doubles})", "list_sort({0}, 'ASC', 'NULLS LAST')"),
    Form(
        "ints",
        "array_sort(array_compact({ints}), (a, b) -> if(a < b, 1, if(a > b, -1, 0)))",
        "list_reverse_sort(list_filter({0}, lambda item: item IS NOT NULL))",
    ),
    Form("ints", "slice({ints}, 1, 2)", "list_slice({0}, 1, 2)"),
    Form("ints", "transform({ints}, $x -> {int of int})", "list_transform({0}, lambda $x: {1})"),
    Form("doubles", "transform({doubles}, $x -> {double of double})", "list_transform({0}, lambda $x: {1})"),
    Form("ints", "filter({ints}, $x -> {bool of int})", "list_filter({0}, lambda $x: {1})"),
    Form("doubles", "filter({doubles}, $x -> {bool of double})", "list_filter({0}, lambda $x: {1})"),
    Form("bool", "exists({ints}, $x -> {bool of int})", any_of("list_transform({0}, lambda $x: {1})")),
    Form(
        "bigint",
        "aggregate({ints}, 0L, (total, $x) -> total + coalesce({int of int}, 0))",
        "CAST(list_sum(list_transform({0}, lambda $x: coalesce({1}, 0)) || [0]) + 0 * len({0}) AS BIGINT)",
    ),
]
SCALARS = [*CONDITIONS, *NUMBERS, *TEXTS_AND_DATES, *NESTED_VALUES]
SPARK_SCALARS = [
    *(Form("bool", f"({{T}} {operator} {{T}})", ONLY_SPARK) for operator in ["=", "<", ">="]),
    Form("bool", "array_contains({doubles}, {double})", ONLY_SPARK),
    Form("bool", "forall({ints}, $x -> {bool of int})", ONLY_SPARK),
    Form("T", "greatest({T}, {T})", ONLY_SPARK),
    Form("ints", "array_union({ints}, {ints})", ONLY_SPARK),
    Form("doubles", "array_except({doubles}, {doubles})", ONLY_SPARK),
    Form("T", "map(1, {T}, 2, {T})[{int}]", ONLY_SPARK),
    Form("decimal", "({decimal} / 7)", ONLY_SPARK),
    Form("string", "concat({int} % 5 - 1 || {string})", ONLY_SPARK),
    Form("int", "hash({T}, {string})", ONLY_SPARK),
    Form("int", "instr({string}, {string}, {int} % 3, 2)", ONLY_SPARK),
    Form("int", "size(flatten(sentences({string})))", ONLY_SPARK),
    Form("bigint", "bitmap_bit_position({bigint})", ONLY_SPARK),
    Form("bigint", "bitmap_bucket_number({bigint})", ONLY_SPARK),
    Form("double", "double(vector_inner_product(array(float({int})), array(float({int}))))", ONLY_SPARK),
    Form("double", "double(vector_norm(array(float({int}), 1F), 1F))", ONLY_SPARK),
    Form("decimal", "try_to_number({string}, '999D99')", ONLY_SPARK),
    Form("date", "CAST({date} + make_interval(0, {int} % 20, 0, 1) AS DATE)", ONLY_SPARK),
    Form("string", "to_char({int}, 'S9,999.00')", ONLY_SPARK),
    Form("string", "to_csv(named_struct('n', {int}, 's', {string}))", ONLY_SPARK),
    Form("string", "to_xml(named_struct('_n', {int}, 'a', {ints}, 'p', {pair}))", ONLY_SPARK),
    Form("string", "hex(hmac('key', {string}))", ONLY_SPARK),
    Form("string", "format_number({decimal}, '0.0;(0.0)')", ONLY_SPARK),
    Form("string", f"string(convert_timezone('Asia/Tokyo', 'Europe/Oslo', {MOMENT}))", ONLY_SPARK),
]

# `$over` stands where a FILTER or an OVER may go. Doubles are summed only as quarters, whose sums are exact in any order.
QUARTERS = "(CASE WHEN abs({double}) < 1e6 THEN CAST(floor({0} * 4) AS DOUBLE) / 4 WHEN isnan({0}) THEN {0} END)"
AGGREGATES = [
    Form("bigint", "count(*)$over"),
    Form("bigint", "count({T})$over"),
    Form("bigint", "sum({int})$over", "CAST(sum({0})$over AS BIGINT)"),
    Form("bigint", "count_if({bool})$over", "count(CASE WHEN {0} THEN 1 END)$over"),
    Form("decimal", "sum({decimal})$over"),
    Form("double", f"sum({QUARTERS})$over"),
    Form("double", f"avg({QUARTERS})$over"),
    Form("P", "min({P})$over"),
    Form("P", "max({P})$over"),
    Form("bool", "bool_and({bool})$over"),
    Form("bool", "bool_or({bool})$over"),
    Form("int", "bit_xor({int})$over"),
    Form("P", "max_by({P}, {0})$over"),
    Form(
        "bigint",
        "floor(stddev_pop({int} % 50)$over + 0.1234567)",
        "CAST(floor(stddev_pop({0} % 50)$over + 0.1234567) AS BIGINT)",
    ),
    Form(
        "ints",
        "sort_array(collect_list({int})$over)",
        "list_sort(list_filter(coalesce(list({0})$over, []), lambda item: item IS NOT NULL))",
    ),
    Form("doubles", "sort_array(collect_set({double})$over)", "list_sort(list_distinct(coalesce(list({0})$over, [])))"),
]
GROUP_AGGREGATES = [
    *AGGREGATES,
    Form("bigint", "count(DISTINCT {T})$over"),
    Form("bigint", "count(DISTINCT {T})$over"),
    Form(
        "bigint",
        "count(DISTINCT {P}, {T})$over",
        "count(DISTINCT CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL THEN struct_pack(a := {0}, b := {1}) END)$over",
    ),
    Form("bigint", "sum(DISTINCT {int})$over", "CAST(sum(DISTINCT {0})$over AS BIGINT)"),
    Form("double", f"avg(DISTINCT {QUARTERS})$over"),
    Form(
        "bigint",
        "floor(covar_samp({int} % 50, {int} % 7)$over + 0.1234567)",
        "CAST(floor(covar_samp({0} % 50, {1} % 7)$over + 0.1234567) AS BIGINT)",
    ),
    Form("double", "median({int} % 1000)$over"),
    Form("double", "percentile({int} % 1000, 0.25)$over", "quantile_cont({0} % 1000, 0.25)$over"),
    Form("int", "percentile_approx({int}, 0.5)$over", "quantile_disc({0}, 0.5)$over"),
    Form("double", "percentile_cont(0.25) WITHIN GROUP (ORDER BY {int} % 1000)$over"),
    Form(
        "double",
        "percentile_disc(0.5) WITHIN GROUP (ORDER BY {int})$over",
        "CAST(quantile_disc({0}, 0.5)$over AS DOUBLE)",
    ),
    Form("bigint", "try_sum({int})$over", "CAST(sum({0})$over AS BIGINT)"),
    Form("bigint", "regr_count({int}, {double})$over", "count({0} + CAST({1} AS DOUBLE))$over"),
    Form("double", "regr_avgx({int}, {int} % 1000)$over", "avg(CASE WHEN {0} IS NOT NULL THEN {1} % 1000 END)$over"),
    # A sketch is exact as long as it has met few different values.
    # Spark may give a null for the sketch of a subquery that matches no row, where fatwood gives an empty one.
    Form(
        "bigint",
        "coalesce(theta_sketch_estimate(theta_sketch_agg({int} % 1000)$over), 0)",
        "count(DISTINCT {0} % 1000)$over",
    ),
    Form(
        "bigint", "coalesce(hll_sketch_estimate(hll_sketch_agg({int} % 20)$over), 0)", "count(DISTINCT {0} % 20)$over"
    ),
    Form("bigint", "bitmap_count(bitmap_construct_agg({int} % 1000 + 1000)$over)", "count(DISTINCT {0} % 1000)$over"),
    Form("bigint", "coalesce(kll_sketch_get_n_bigint(kll_sketch_agg_bigint({bigint})$over), 0)", "count({0})$over"),
    Form(
        "bigint",
        "coalesce(tuple_sketch_summary_integer(tuple_sketch_agg_integer(1, {int} % 100)$over), 0)",
        "CAST(coalesce(sum({0} % 100)$over, 0) AS BIGINT)",
    ),
    Form("ints", "max_by({int}, {0}, 3)$over", "list_reverse_sort(max(CAST({0} AS INT), 3)$over)"),
    Form(
        "ints",
        "sort_array(collect_union({ints})$over)",
        "list_sort(list_distinct(coalesce(flatten(list({0})$over), [])))",
    ),
    Form("bigint", "sum({bigint})$over", "CAST(sum({0})$over AS BIGINT)", may_fail=True),
]
RANKS = [
    Form("int", "rank()$over"),
    Form("int", "dense_rank()$over"),
    Form("double", "cume_dist()$over"),
    Form("double", "percent_rank()$over"),
]
# These need an order without ties.
POSITIONS = [
    Form("int", "row_number()$over"),
    Form("int", "ntile(3)$over"),
    Form("T", "lag({T})$over"),
    Form("T", "lead({T}, 2, {0})$over"),
    Form("int", "lead({int}, 2, {int})$over"),
    Form("T", "lead({T}, 2, {T})$over", may_fail=True),
    Form("T", "lag({T}) IGNORE NULLS$over", "lag({0} IGNORE NULLS)$over"),
]
# These need an order without ties, and take a frame.
PICKS = [
    Form("T", "first_value({T})$over"),
    Form("T", "last_value({T}) IGNORE NULLS$over", "last_value({0} IGNORE NULLS)$over"),
    Form("T", "nth_value({T}, 2)$over"),
]
