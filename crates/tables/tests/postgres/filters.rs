//! What the server is left to do: filters, columns and limits.

use std::cmp::Ordering;

use arrow::array::Array;
use fatwood_formats::{Comparison, Comparison::*, Input, Predicate, Scan, Value};

use crate::{reading::*, server::Server};

const AWKWARD: &str = r#"
    CREATE EXTENSION citext;
    CREATE TYPE mood AS ENUM ('sad', 'glad', 'Angry');
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE t AS SELECT
        row_number() OVER ()::int AS id, b, i, f::float4 AS f4, f AS f8, n::numeric(6,2) AS n, n::money AS m,
        s COLLATE "en-x-icu" AS s, s COLLATE caseless AS caseless, s::citext AS ci, s::char(8) AS padded,
        e, u, moment::date AS day, moment, moment AT TIME ZONE 'UTC' AS instant
    FROM unnest(
        '{t,f}'::bool[],
        '{-32768,0,7}'::int2[],
        '{NaN,Infinity,-Infinity,0,-0,0.1,16777217}'::float8[],
        '{-1.5,0,0.01,1000}'::numeric[],
        ARRAY['a', 'A', 'a ', 'B', 'é', 'z', '', E'\\'' OR 1', '%'],
        '{sad,glad,Angry}'::mood[],
        '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,00eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}'::uuid[],
        '{0044-03-15 BC,0099-01-01,1969-12-31 23:59:59.999999,2024-02-29 12:00,12000-01-01}'::timestamp[]
    ) AS _(b, i, f, n, s, e, u, moment);
    INSERT INTO t (id) VALUES (10);
    ALTER DATABASE postgres SET standard_conforming_strings = off;
    ALTER DATABASE postgres SET TimeZone = 'Asia/Tokyo';
    ALTER DATABASE postgres SET DateStyle = 'German, DMY'"#;

/// How Spark orders two values.
fn order(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Float(a), Value::Float(b)) if a.is_nan() || b.is_nan() => {
            a.is_nan().cmp(&b.is_nan())
        }
        _ => a.partial_cmp(b).unwrap(),
    }
}

fn passes(order: Ordering, comparison: Comparison) -> bool {
    match comparison {
        Equal => order.is_eq(),
        NotEqual => order.is_ne(),
        Less => order.is_lt(),
        LessOrEqual => order.is_le(),
        Greater => order.is_gt(),
        GreaterOrEqual => order.is_ge(),
    }
}

/// The first column of the rows that the server sends for `predicate`.
fn ids(input: &Input, predicate: &Predicate) -> Vec<String> {
    let mut scan = Scan::default();
    scan.columns = Some(vec![0]);
    scan.predicate = Some(predicate.clone());
    try_scan(input, &scan, u64::MAX).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_filter_loses_no_row_that_passes_it() {
    let server = Server::with(AWKWARD);
    // Each filter takes a connection, and this kind needs neither TLS nor a password.
    let by_socket = server.table("t").option("host", server.folder().display());
    let input = open(&by_socket.option("user", "postgres"));
    let split = input.splits(u64::MAX).unwrap().remove(0);
    let table = input
        .read(&split, &Scan::default())
        .next()
        .unwrap()
        .unwrap();

    for (field, column) in table.schema().fields().iter().zip(table.columns()).skip(1) {
        let name = field.name();
        let values: Vec<_> = (0..column.len())
            .map(|row| Value::from_array(column, row))
            .collect();
        let check = |predicate: Predicate, test: &dyn Fn(&Option<Value>) -> bool| {
            let expected = (1..).zip(&values).filter(|(_, value)| test(value));
            let expected: Vec<_> = expected.map(|(id, _)| format!("{id}")).collect();
            let sent = ids(&input, &predicate);
            assert!(expected.iter().all(|id| sent.contains(id)), "{predicate:?}");
            sent == expected
        };

        let mut constants: Vec<Value> = values.iter().flatten().cloned().collect();
        let own = constants.len();
        constants.extend(match constants[0] {
            Value::Integer(_) => vec![Value::Integer(1 << 70)],
            Value::Float(_) => vec![Value::Float(0.1), Value::Float(5e-324)],
            Value::Text(_) => vec![Value::Text("B\0".into()), Value::Text("Z".into())],
            Value::Timestamp(_) => vec![Value::Timestamp(-1001), Value::Timestamp(-999)],
            _ => Vec::new(),
        });
        let mut exact = 0;
        for constant in &constants {
            for comparison in [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual] {
                let predicate = Predicate::Compare(name.clone(), comparison, constant.clone());
                let test = |value: &Value| passes(order(value, constant), comparison);
                exact += usize::from(check(predicate, &|value| value.as_ref().is_some_and(test)));
            }
        }
        // The server does filter, but for the one type that it compares otherwise.
        assert_eq!(exact >= 3 * own, name != "padded", "{name}: {exact}");

        let listed = constants[own - 2..own].to_vec();
        let is_listed = |value: &Value| listed.iter().any(|item| order(value, item).is_eq());
        let is_null = Predicate::IsNull(name.clone());
        let either = vec![Predicate::In(name.clone(), listed.clone()), is_null.clone()];
        check(Predicate::Or(either), &|value| {
            value.as_ref().is_none_or(is_listed)
        });
        assert!(check(is_null, &Option::is_none), "{name}");
    }

    let pushed = Predicate::Compare("id".into(), Less, Value::Integer(3));
    let kept = Predicate::Compare("padded".into(), Equal, Value::Text("x".into()));
    let both = vec![pushed, kept];
    assert_eq!(ids(&input, &Predicate::And(both.clone())), ["1", "2"]);
    assert_eq!(ids(&input, &Predicate::Or(both)).len(), 10);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn columns_limits_and_lookups_are_left_to_the_server() {
    let server = Server::with(
        r#"CREATE SCHEMA "a.b"; CREATE TABLE "a.b"."x""; --" (id int PRIMARY KEY, "y"", '\" text, bad numeric);
        INSERT INTO "a.b"."x""; --" SELECT 20001 - n, 'v' || n, 'NaN' FROM generate_series(1, 20000) n;
        ANALYZE"#,
    );
    let input = open(&server.table(r#""a.b"."x""; --""#));
    assert_eq!(input.description().schema.field(1).name(), r#"y", '\"#);
    assert_eq!(input.description().rows, Some(20_000));

    // The column that cannot be read is never asked for.
    let mut scan = Scan::default();
    scan.columns = Some(vec![1, 0]);
    scan.limit = Some(2);
    let read = |scan: &Scan| try_scan(&input, scan, u64::MAX).unwrap();
    assert_eq!(read(&scan), ["v1|20000", "v2|19999"]);
    scan.columns = Some(Vec::new());
    assert_eq!(read(&scan).len(), 2);
    scan.limit = None;
    assert_eq!(read(&scan).len(), 20_000);
    assert_eq!(try_scan(&input, &scan, 20 * PAGE).unwrap().len(), 20_000);

    let below = |id| Predicate::Compare("id".into(), Less, Value::Integer(id));
    let splits = |id| input.narrowed(Some(&below(id))).unwrap().splits(1).unwrap();
    assert_eq!(splits(4).len(), 1);
    assert_eq!(splits(19_000).len(), 32);
    assert_eq!(ids(&input, &below(4)), ["3", "2", "1"]);

    fails(&server.table("t; DROP TABLE t"), "name");
    fails(&server.table("missing"), "no table or view missing");
}
