//! The rules in which we follow Spark 4.

use fatwood_sql::Session;

use crate::harness::{csv, error};

/// Checks that each query gives its result, written as [`csv`] writes it.
fn check(cases: &[(&str, &str)]) {
    let session = Session::new(integration_tests::builder().build().unwrap());
    for (sql, expected) in cases {
        assert_eq!(csv(&session, sql), *expected, "{sql}");
    }
}

/// Checks that each query fails with a message that, in lower case, holds the given text.
fn check_errors(cases: &[(&str, &str)]) {
    let session = Session::new(integration_tests::builder().build().unwrap());
    for (sql, part) in cases {
        let message = error(&session, sql);
        assert!(message.to_lowercase().contains(part), "{sql}: {message}");
    }
}

fn names_ignore_case_and_keep_their_spelling() {
    check(&[
        (
            "SELECT CITY, t.City AS Again FROM (SELECT 'Oslo' AS City) T",
            "CITY,Again|Oslo,Oslo",
        ),
        (
            "SELECT * FROM (VALUES (1, 2)) AS t(Aa, \"B b\") WHERE \"AA\" = 1 ORDER BY `b B`",
            "Aa,B b|1,2",
        ),
        (
            "SELECT x, x, CAST(x AS INT), COUNT(*) FROM (SELECT 1 AS x) GROUP BY x",
            "x,x_2,x_3,COUNT(*)|1,1,1,1",
        ),
        (
            "SELECT S.NAME FROM (SELECT named_struct('Name', 'Oak') AS s)",
            "NAME|Oak",
        ),
    ]);
}

fn nulls_sort_first_when_ascending() {
    check(&[
        (
            "SELECT x, 0 AS y FROM (VALUES (2), (NULL), (1)) t(x) ORDER BY x",
            "x,y|,0|1,0|2,0",
        ),
        (
            "SELECT x, 0 AS y FROM (VALUES (2), (NULL), (1)) t(x) ORDER BY x DESC",
            "x,y|2,0|1,0|,0",
        ),
    ]);
}

fn division_gives_a_fraction_and_div_a_whole_number() {
    check(&[
        (
            "SELECT 7 / 2 AS a, -7 DIV 2 AS b, 7.5 DIV 2 AS c, 2.0 / 3 AS d, 1e0 / 4 AS div",
            "a,b,c,d,div|3.5,-3,3,0.666667,0.25",
        ),
        (
            "SELECT x / 2 AS half, NULL / 2 AS none FROM (VALUES (1), (4)) t(x)",
            "half,none|0.5,|2.0,",
        ),
    ]);
    check_errors(&[
        ("SELECT 1 / 0", "division by zero"),
        ("SELECT 1.5 / 0", "division by zero"),
        ("SELECT 1 DIV 0", "division by zero"),
    ]);
}

fn overflow_is_an_error() {
    const MAX: &str = "(VALUES (9223372036854775807), (1)) t(x)";
    for expression in [
        "x + 1",
        "-2 - x",
        "x * 2",
        "sum(x)",
        "sum(DISTINCT x)",
        "sum(x) OVER ()",
        "-(-1 - x)",
    ] {
        check_errors(&[(&format!("SELECT {expression} FROM {MAX}"), "overflow")]);
    }
    check_errors(&[
        ("SELECT 9223372036854775807 + 1", "overflow"),
        (
            &format!("SELECT sum(x) FROM {MAX} GROUP BY x > 0"),
            "overflow",
        ),
        (
            "SELECT CAST(2147483647 AS INT) + CAST(1 AS INT)",
            "overflow",
        ),
        ("SELECT CAST(300 AS TINYINT)", "300"),
    ]);
    check(&[(
        "SELECT sum(x) AS n FROM (VALUES (9223372036854775807), (1), (-2)) t(x)",
        "n|9223372036854775806",
    )]);
}

fn a_double_stays_a_double_beside_a_decimal() {
    const DOUBLES: &str = "(VALUES (1e-30), (1e300)) t(x)";
    for test in [
        "x > 0.0",
        "x BETWEEN 0.0 AND x",
        "x NOT IN (0.0, 1.5)",
        "x * 1.5 > 0",
        "coalesce(x, 0.5) / 2.0 > 0",
        "CASE WHEN x > 0 THEN x ELSE 0.5 END > 0",
        "x NOT IN (SELECT 0.0)",
        "x > (SELECT 0.0)",
    ] {
        check(&[(
            &format!("SELECT count(*) AS n FROM {DOUBLES} WHERE {test}"),
            "n|2",
        )]);
    }
    check(&[
        (
            &format!("SELECT x FROM {DOUBLES} UNION ALL SELECT 0.5 ORDER BY x"),
            "x|1e-30|0.5|1e300",
        ),
        ("SELECT 0.1 + 0.2 AS exact", "exact|0.3"),
    ]);
}

fn every_nan_is_the_same_and_the_greatest_and_both_zeros_are_one() {
    const NANS: &str = "(SELECT if(id = 0, x - x, if(id = 1, -(x * 0), if(id = 2, sqrt(-x), x))) \
                        AS v FROM (SELECT id, double('Infinity') * (id + 1) AS x FROM range(4)))";
    const ZEROS: &str = "(SELECT (id - 0.5D) * 0 AS v FROM range(2))";
    check(&[
        (
            &format!("SELECT v, count(*) AS n FROM {NANS} GROUP BY v ORDER BY v"),
            "v,n|inf,1|NaN,3",
        ),
        (
            &format!("SELECT count_if(v > 0) AS a, count_if(v = double('NaN')) AS b FROM {NANS}"),
            "a,b|4,3",
        ),
        (
            &format!("SELECT min(v) AS a, max(v) AS b, count(DISTINCT v) AS n FROM {NANS}"),
            "a,b,n|inf,NaN,2",
        ),
        (
            &format!("SELECT count(DISTINCT v) AS n FROM {ZEROS}"),
            "n|1",
        ),
        (
            &format!("SELECT count(*) OVER (PARTITION BY v) AS n FROM {ZEROS}"),
            "n|2|2",
        ),
    ]);
}

fn a_limit_may_exceed_32_bits() {
    check(&[(
        "SELECT count(*) AS n FROM (SELECT id FROM range(5) LIMIT 4294967297)",
        "n|5",
    )]);
    check(&[(
        "SELECT id FROM range(3) ORDER BY id DESC LIMIT 4294967297",
        "id|2|1|0",
    )]);
    check(&[(
        "SELECT count(*) AS n FROM (SELECT id FROM range(5) ORDER BY id LIMIT 2 OFFSET 4294967297)",
        "n|0",
    )]);
}

fn a_value_that_follows_from_a_rows_place_sees_the_order_beneath_it() {
    for place in [
        "monotonically_increasing_id()",
        "count(*) OVER (ROWS UNBOUNDED PRECEDING)",
    ] {
        let sorted = "SELECT id FROM range(5) ORDER BY id DESC";
        let sql = format!(
            "SELECT min_by(id, place) AS first FROM (SELECT id, {place} AS place FROM ({sorted}))"
        );
        check(&[(&sql, "first|4")]);
    }
}

fn a_bad_query_names_its_cause_and_place() {
    check_errors(&[
        ("SELECT 1 +", "syntax error"),
        ("SELECT 1,\n  2 2", "line 2, column 5"),
        (
            "SELECT\n citty FROM (SELECT 1 AS city)",
            "unknown column 'citty' at line 2, column 2; the known names are city",
        ),
        ("SELECT * FROM trips", "unknown table 'trips'"),
        ("SELECT nosuch(1)", "nosuch"),
        ("GRANT SELECT ON trips TO all", "not supported: grant"),
        ("SELEC 1", "a query, or create"),
        ("", "no statement"),
    ]);
}

integration_tests::tests! {
    everywhere: [
        names_ignore_case_and_keep_their_spelling,
        nulls_sort_first_when_ascending,
        division_gives_a_fraction_and_div_a_whole_number,
        overflow_is_an_error,
        a_double_stays_a_double_beside_a_decimal,
        every_nan_is_the_same_and_the_greatest_and_both_zeros_are_one,
        a_limit_may_exceed_32_bits,
        a_value_that_follows_from_a_rows_place_sees_the_order_beneath_it,
        a_bad_query_names_its_cause_and_place,
    ],
}
