//! Random expressions give the same values, nulls and errors compiled and interpreted.

use std::sync::Arc;

use datafusion::arrow::{array::*, compute::cast, datatypes::DataType};
use fastrand::Rng;
use fatwood_sql::Session;

use crate::harness::{Tables, batches, query, rows};

const ROWS: usize = 150;
const NUMBERS: [&str; 6] = ["tiny", "int", "long", "double", "price", "wide"];
const LITERALS: [&str; 9] = [
    "0",
    "-1",
    "3",
    "1.25",
    "0e0",
    "-2.5e0",
    "2147483647",
    "4611686018427387904",
    "NULL",
];

/// A table with a column of each type. Its numbers are small and not zero, but for one in `rarity`,
/// which is at an edge of its type.
fn table(random: &mut Rng, rarity: u32) -> Vec<RecordBatch> {
    let mut drawn = |edges: &[i64]| -> Int64Array {
        (0..ROWS)
            .map(|_| random_cell(random, rarity, edges))
            .collect()
    };
    let mut integers = |bits: u32, kind: DataType| {
        let min: i64 = -1 << (bits - 1);
        let max = !min;
        cast(&drawn(&[0, -1, min, max]), &kind).unwrap()
    };
    let tiny = integers(8, DataType::Int8);
    let int = integers(32, DataType::Int32);
    let long = integers(64, DataType::Int64);
    let edges = [
        0.0,
        -0.0,
        f64::NAN,
        -f64::NAN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::MAX,
        f64::MIN_POSITIVE,
    ];
    // A code from 10 up stands for one of the edges.
    let double = |code: i64| {
        if code < 10 {
            code as f64 / 4.0
        } else {
            edges[code as usize - 10]
        }
    };
    let doubles: Float64Array = drawn(&Vec::from_iter(10..18)).unary(double);
    let price: Decimal128Array = drawn(&[0, 999_999_999, -999_999_999]).unary(i128::from);
    let wide: Decimal128Array =
        drawn(&[0, i64::MAX, i64::MIN]).unary(|digits| i128::from(digits) * 1000);
    let days = cast(
        &cast(&drawn(&[0, 20_000]), &DataType::Int32).unwrap(),
        &DataType::Date32,
    )
    .unwrap();
    let columns: [(&str, ArrayRef); 9] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS as i64))),
        ("tiny", tiny),
        ("int", int),
        ("long", long),
        ("double", Arc::new(doubles)),
        (
            "price",
            Arc::new(price.with_precision_and_scale(9, 2).unwrap()),
        ),
        (
            "wide",
            Arc::new(wide.with_precision_and_scale(25, 3).unwrap()),
        ),
        ("day", days),
        (
            "flag",
            Arc::new(BooleanArray::from_unary(&drawn(&[0]), |value| value > 0)),
        ),
    ];
    vec![RecordBatch::try_from_iter(columns).unwrap()]
}

/// One of `edges`, once in `rarity` times. Otherwise a small number that is not zero, or a null.
fn random_cell(random: &mut Rng, rarity: u32, edges: &[i64]) -> Option<i64> {
    if random.u32(..rarity) == 0 {
        return Some(edges[random.usize(..edges.len())]);
    }
    if random.u8(..8) == 0 {
        return None;
    }
    let magnitude = random.i64(1..6);
    let sign = if random.bool() { 1 } else { -1 };
    Some(magnitude * sign)
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// A random numeric expression, whose nesting `depth` bounds.
fn number(random: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        if random.u8(..5) == 0 {
            return pick(random, &LITERALS).into();
        }
        return format!("`{}`", pick(random, &NUMBERS));
    }
    let b_depth = random.u32(..depth);
    let a = number(random, depth - 1);
    let b = number(random, b_depth);
    match random.u8(..12) {
        0..6 => format!("({a} {} {b})", pick(random, &["+", "-", "*"])),
        6 => format!("({a} {} {b})", pick(random, &["/", "%"])),
        7 => format!(
            "(`{}` DIV `{}`)",
            pick(random, &NUMBERS[..3]),
            pick(random, &NUMBERS[..3])
        ),
        8 => format!("(- {a})"),
        9 => format!(
            "CAST({a} AS {})",
            pick(
                random,
                &["SMALLINT", "INT", "BIGINT", "DOUBLE", "DECIMAL(12,4)"]
            )
        ),
        10 => format!(
            "CASE {a} WHEN {} THEN {b} ELSE 1 END",
            pick(random, &["0", "0e0", "1", "`double`", "`int`"])
        ),
        _ => format!(
            "CASE WHEN {} THEN {a} {} END",
            condition(random, depth - 1),
            if random.bool() {
                format!("ELSE {b}")
            } else {
                String::new()
            }
        ),
    }
}

/// A random boolean expression, whose nesting `depth` bounds.
fn condition(random: &mut Rng, depth: u32) -> String {
    let compare = pick(random, &["=", "<>", "<", "<=", ">", ">="]);
    // The forms from 7 up hold further conditions.
    let forms = if depth == 0 { 7 } else { 11 };
    match random.u8(..forms) {
        0 => format!("(flag {compare} (`int` > 0))"),
        1 => format!("(day {compare} DATE '1970-01-03')"),
        2 => format!(
            "({} IS {} NULL)",
            number(random, depth),
            pick(random, &["", "NOT"])
        ),
        3 => format!(
            "({} {} IN (0, 2, -3, {}))",
            number(random, depth),
            pick(random, &["", "NOT"]),
            pick(random, &["1", "NULL"])
        ),
        4..7 => format!(
            "({} {compare} {})",
            number(random, depth),
            number(random, 0)
        ),
        7 => format!("(NOT {})", condition(random, depth - 1)),
        _ => format!(
            "({} {} {})",
            condition(random, depth - 1),
            pick(random, &["AND", "OR"]),
            condition(random, depth - 1)
        ),
    }
}

fn session(tables: &Tables, codegen: &str) -> Session {
    let session = tables.session(integration_tests::builder().threads(1));
    session.set("codegen", codegen).unwrap();
    session
}

fn random_expressions_give_the_same_compiled_and_interpreted() {
    let seeds: u64 = std::env::var("FATWOOD_TEST_SEEDS").map_or(20, |seeds| seeds.parse().unwrap());
    let mut compiled = 0;
    let mut failed = 0;
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed);
        let rarity = [u32::MAX, 150, 10][seed as usize % 3];
        let tables = Tables::new(vec![("t", table(random, rarity))]);
        let sessions = ["always", "off"].map(|codegen| session(&tables, codegen));
        for depth in (1..4).cycle().take(24) {
            let value = number(random, depth);
            let flag = condition(random, depth - 1);
            let filter = condition(random, depth - 1);
            // The subquery keeps the filter from the Parquet reader, and shifts the arrays'
            // offsets.
            let sql = format!(
                "SELECT id, {value} AS a, {flag} AS b FROM (SELECT * FROM t LIMIT 1000 OFFSET 3) \
                 WHERE {filter}"
            );
            let [found, expected] = sessions.each_ref().map(|session| {
                batches(session, &sql)
                    .map(|all| rows(&all))
                    .map_err(|error| error.to_string())
            });
            assert_eq!(found, expected, "seed {seed}: {sql}");
            if found.is_err() {
                failed += 1;
                continue;
            }
            let analysis = query(&sessions[0], &format!("EXPLAIN ANALYZE {sql}"));
            if analysis.concat().concat().contains("compiled") {
                compiled += 1;
            }
        }
    }
    assert!(
        compiled > seeds * 6 && failed > seeds,
        "{compiled} were compiled, and {failed} failed"
    );
}

fn explain_marks_the_compiled_steps() {
    let tables = Tables::new(vec![("t", table(&mut Rng::with_seed(1), u32::MAX))]);
    let is_marked = |codegen, sql| {
        session(&tables, codegen)
            .sql(sql)
            .unwrap()
            .explain()
            .unwrap()
            .contains("[compiled]")
    };
    assert!(is_marked("on", "SELECT id * 2 + `long` FROM t"));
    assert!(!is_marked("off", "SELECT id * 2 + `long` FROM t"));
    assert!(!is_marked(
        "on",
        "SELECT upper(CAST(id * 2 + `long` AS STRING)) FROM t"
    ));
}

integration_tests::tests! {
    everywhere: [],
    once: [
        random_expressions_give_the_same_compiled_and_interpreted,
        explain_marks_the_compiled_steps,
    ],
}
