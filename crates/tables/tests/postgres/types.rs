//! What each of PostgreSQL's types is read as.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use fatwood_formats::{ErrorKind, schema};

use crate::{reading::*, server::Server};

const OWN_TYPES: &str = "
    CREATE EXTENSION citext;
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TYPE pair AS (a int, b text);
    CREATE DOMAIN price AS numeric(6, 2);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);";

/// A type, a value of it, our type, and the value as Arrow shows it.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str, &str)] = &[
    ("bool", "t", "BOOLEAN", "true"),
    ("int2", "-32768", "SMALLINT", "-32768"),
    ("int4", "2147483647", "INT", "2147483647"),
    ("int8", "-9223372036854775808", "BIGINT", "-9223372036854775808"),
    ("oid", "4294967295", "BIGINT", "4294967295"),
    ("float4", "0.1", "FLOAT", "0.1"),
    ("float8", "NaN", "DOUBLE", "NaN"),
    ("float8", "-Infinity", "DOUBLE", "-inf"),
    ("numeric(12,3)", "-120000.05", "DECIMAL(12,3)", "-120000.050"),
    ("numeric(38,0)", "99999999999999999999999999999999999999", "DECIMAL(38,0)", "99999999999999999999999999999999999999"),
    ("numeric(3,-2)", "12300", "DECIMAL(5,0)", "12300"),
    ("numeric(2,5)", "0.00012", "DECIMAL(5,5)", "0.00012"),
    ("numeric(50,2)", "1e30", "DECIMAL(38,2)", "1000000000000000000000000000000.00"),
    ("numeric", "0.000000000000000001000", "DECIMAL(38,18)", "0.000000000000000001"),
    ("numeric", "0", "DECIMAL(38,18)", "0.000000000000000000"),
    ("money", "-92233720368547758.07", "DECIMAL(19,2)", "-92233720368547758.07"),
    ("text", "a long text with ü and 🌲", "STRING", "a long text with ü and 🌲"),
    ("varchar(5)", "", "STRING", ""),
    ("char(4)", "ab", "STRING", "ab  "),
    ("name", "Fir", "STRING", "Fir"),
    ("citext", "Fir", "STRING", "Fir"),
    ("bytea", r"\x00ff", "BINARY", "00ff"),
    ("date", "1582-10-10", "DATE", "1582-10-10"),
    ("time", "23:59:59.999999", "TIME", "23:59:59.999999"),
    ("timetz", "12:00+02", "STRING", "12:00:00+02"),
    ("timestamp", "1969-12-31 23:59:59.000001", "TIMESTAMP_NTZ", "1969-12-31T23:59:59.000001"),
    ("timestamptz", "2024-03-01 01:00+02", "TIMESTAMP", "2024-02-29T23:00:00Z"),
    ("interval", "1 year -2 days 3.5 seconds", "INTERVAL", "12 mons -2 days 3.500000000 secs"),
    ("uuid", "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "STRING", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("json", r#"{"b":1,  "a":2}"#, "STRING", r#"{"b":1,  "a":2}"#),
    ("jsonb", r#"{"b":1,  "a":2}"#, "STRING", r#"{"a": 2, "b": 1}"#),
    ("xml", "<a/>", "STRING", "<a/>"),
    ("mood", "glad", "STRING", "glad"),
    ("pair", "(,)", "STRING", "(,)"),
    ("price", "12.5", "DECIMAL(6,2)", "12.50"),
    ("inet", "10.0.0.1", "STRING", "10.0.0.1"),
    ("inet", "10.0.0.0/8", "STRING", "10.0.0.0/8"),
    ("cidr", "10.0.0.0/8", "STRING", "10.0.0.0/8"),
    ("macaddr", "08002b010203", "STRING", "08:00:2b:01:02:03"),
    ("bit(3)", "101", "STRING", "101"),
    ("point", "(1.5,2)", "STRING", "(1.5,2)"),
    ("daterange", "[2024-01-01,2024-01-31]", "STRING", "[2024-01-01,2024-02-01)"),
    ("int[]", "[0:2]={1,NULL,3}", "ARRAY<INT>", "[1, null, 3]"),
    ("int[]", "{}", "ARRAY<INT>", "[]"),
    ("int[][]", "{{1,2},{3,NULL}}", "ARRAY<ARRAY<INT>>", "[[1, 2], [3, null]]"),
    ("text[]", r#"{"a,b",NULL}"#, "ARRAY<STRING>", "[a,b, null]"),
    ("numeric(4,1)[]", "{1.5}", "ARRAY<DECIMAL(4,1)>", "[1.5]"),
    ("money[]", "{1.5}", "ARRAY<DECIMAL(19,2)>", "[1.50]"),
    ("date[]", "{2000-01-01}", "ARRAY<DATE>", "[2000-01-01]"),
    ("mood[]", "{sad}", "ARRAY<STRING>", "[sad]"),
    ("positive[]", "{7}", "ARRAY<INT>", "[7]"),
    ("inet[]", "{::1}", "ARRAY<STRING>", "[::1]"),
];

#[test]
#[ignore = "needs PostgreSQL"]
fn every_common_type_is_read_while_the_table_is_being_changed() {
    let declarations = CASES.iter().enumerate();
    let declarations: Vec<_> = declarations
        .map(|(number, case)| format!("c{number} {}", case.0))
        .collect();
    let values: Vec<_> = CASES.iter().map(|case| format!("'{}'", case.1)).collect();
    let values = values.join(", ");
    let server = Server::with(&format!(
        "{OWN_TYPES} CREATE TABLE t (id int, {});
        INSERT INTO t SELECT generate_series(1, 300), {values};
        INSERT INTO t (id) VALUES (0)",
        declarations.join(", ")
    ));
    let input = open(&server.table("t"));

    let fields = input.description().schema.fields();
    for (field, (declared, _, ours, _)) in fields[1..].iter().zip(CASES) {
        let expected = schema::parse(&format!("c {ours}")).unwrap().remove(0);
        if *declared == "timestamptz" {
            assert_eq!(field.data_type().to_string(), r#"Timestamp(µs, "UTC")"#);
        } else {
            assert_eq!(field.data_type(), expected.data_type(), "{declared}");
        }
    }

    let shown: Vec<_> = CASES.iter().map(|case| case.3).collect();
    let mut expected: Vec<_> = (1..=300)
        .map(|id| format!("{id}|{}", shown.join("|")))
        .collect();
    expected.push(format!("0{}", "|null".repeat(CASES.len())));
    let first = rows(&input, u64::MAX);
    assert_eq!(first[0], expected[0]);
    assert_eq!(sorted(first.clone()), sorted(expected));

    let change = format!(
        "UPDATE t SET c0 = NOT c0 WHERE id % 3 = 0; DELETE FROM t WHERE random() < 0.1;
        INSERT INTO t SELECT generate_series(301, 330), {values}; VACUUM ANALYZE t"
    );
    server.sql(&change);
    let is_done = AtomicBool::new(false);
    let later = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                server.sql(&change);
            }
        });
        let later = [PAGE, 5 * PAGE].map(|size| try_scan(&input, &Default::default(), size));
        is_done.store(true, Ordering::Relaxed);
        later
    });
    assert!(input.splits(PAGE).unwrap().len() > 10);
    for rows in later {
        assert!(rows.unwrap() == first);
    }
    assert!(all(&server.table("t")) != first);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_value_is_kept_exactly_or_refused() {
    let server = Server::with("");
    for (value, expected) in [
        ("'NaN'::numeric(5,2)", "NaN"),
        ("'Infinity'::numeric", "an infinite value"),
        ("1 / 3.0", "a value that DECIMAL(38,18) cannot hold exactly"),
        ("1e-19", "a value that DECIMAL(38,18) cannot"),
        ("1e20", "a value that DECIMAL(38,18) cannot"),
        ("1e1000", "a value that DECIMAL(38,18) cannot"),
        ("'infinity'::date", "an infinite value"),
        ("'-infinity'::timestamptz", "an infinite value"),
        ("'294276-01-01'::timestamp", "a value beyond the range"),
        ("'24:00'::time", "a value beyond the range"),
        ("'9999999 hours'::interval", "a value beyond the range"),
        ("ARRAY[[1], [2]]", "an array with another number"),
    ] {
        let files = server.query(&format!("SELECT {value} AS x"));
        let error = fails(&files, &format!("the column x has {expected}"));
        assert_eq!(error.kind(), ErrorKind::Malformed);
    }

    let third = server.query("SELECT 1 / 3.0, 1.5::numeric(2,1) AS declared");
    let read_as = |kind| all(&third.clone().option("numeric", kind));
    assert_eq!(read_as("double"), ["0.3333333333333333|1.5"]);
    assert_eq!(read_as("text"), ["0.33333333333333333333|1.5"]);

    // Every alignment of digits, point and scale, beside the server's own text.
    let numbers = "SELECT x::numeric(38,0) a, x::numeric(38,1) b, x::numeric(38,6) c,
            x::numeric(38,11) d, x::numeric(38,12) e
        FROM generate_series(-14, 17) power, unnest('{1,-7,10001,-99999999,123456789}'::int[]) digits,
            LATERAL (SELECT (digits || 'e' || power)::numeric) AS number(x)";
    assert_eq!(all(&server.query(numbers)), server.sql(numbers));
}
