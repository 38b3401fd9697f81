//! Partitions and statistics rule out files, and never one that has a wanted row.

use fatwood_formats::{
    Comparison::{self, *},
    Predicate, Value,
};
use serde_json::json;

use crate::{
    reading::open,
    table::{Table, bounded, field, ids, with},
};

fn compare(comparison: Comparison, value: Value) -> Predicate {
    Predicate::Compare("id".into(), comparison, value)
}

/// The positions of the table's files that `predicate` leaves.
fn kept(table: &Table, predicate: &Predicate) -> Vec<usize> {
    let all = open(&table.files()).unwrap();
    let narrowed = all.narrowed(Some(predicate)).unwrap();
    let is_kept = |index: &usize| narrowed.files().contains(&all.files()[*index]);
    (0..all.files().len()).filter(is_kept).collect()
}

/// A table with a file for each of these partition values.
fn partitioned(column_type: &str, transform: &str, values: serde_json::Value) -> Table {
    let mut table = Table::new(&[field(1, "id", column_type)]);
    let spec = table.partition_by(1, transform);
    let values = values.as_array().unwrap().iter();
    let files = values.map(|value| with(table.data(vec![ids([0])]), json!({"part": value})));
    let files = Vec::from_iter(files);
    table.commit(spec, &files);
    table
}

fn seconds(count: i128) -> Value {
    Value::Timestamp(count * 1_000_000_000)
}

#[test]
fn buckets_are_those_of_the_specification() {
    let uuid = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    for (column_type, value, hash) in [
        ("int", Value::Integer(34), 2_017_239_379),
        ("long", Value::Integer(34), 2_017_239_379),
        ("decimal(9,2)", Value::Decimal(1420, 2), -500_754_589),
        ("date", Value::Date(17486), -653_330_422),
        ("timestamp", seconds(1_510_871_468), -2_047_944_441),
        ("string", Value::Text("iceberg".into()), 1_210_000_089),
        ("uuid", Value::Text(uuid.into()), 1_488_055_340),
    ] {
        let bucket = (hash & i32::MAX) % 1000;
        let table = partitioned(
            column_type,
            "bucket[1000]",
            json!([bucket + 1, bucket, null]),
        );
        assert_eq!(
            kept(&table, &compare(Equal, value.clone())),
            [1],
            "{column_type}"
        );
        assert_eq!(kept(&table, &compare(Less, value)), [0, 1, 2]);
        assert_eq!(kept(&table, &Predicate::IsNull("id".into())), [2]);
    }
}

#[test]
fn truncation_keeps_the_order() {
    let table = partitioned("long", "truncate[10]", json!([-10, 0, 10]));
    for (comparison, value, expected) in [
        (Equal, -1, &[0][..]),
        (Less, 10, &[0, 1]),
        (LessOrEqual, 10, &[0, 1, 2]),
        (Greater, 8, &[1, 2]),
        (Greater, 9, &[2]),
        (NotEqual, 0, &[0, 1, 2]),
    ] {
        let predicate = compare(comparison, Value::Integer(value));
        assert_eq!(kept(&table, &predicate), expected, "{predicate:?}");
    }

    let table = partitioned("string", "truncate[2]", json!(["el", "oa", "éé"]));
    let text = |text: &str| Value::Text(text.into());
    assert_eq!(kept(&table, &compare(Greater, text("oak"))), [1, 2]);
    assert_eq!(
        kept(&table, &Predicate::In("id".into(), vec![text("ééé")])),
        [2]
    );

    // The least int wraps around.
    let table = partitioned("int", "truncate[10]", json!([2_147_483_646]));
    assert_eq!(kept(&table, &compare(Less, Value::Integer(0))), [0]);
}

#[test]
fn times_fall_into_their_periods() {
    // 2024-03-01 00:00:00
    let start = 1_709_251_200;
    for (transform, period) in [("month", 650), ("day", 19783), ("hour", 474_792)] {
        let table = partitioned("timestamptz", transform, json!([period - 1, period]));
        assert_eq!(kept(&table, &compare(Less, seconds(start))), [0]);
        assert_eq!(kept(&table, &compare(GreaterOrEqual, seconds(start))), [1]);
        assert_eq!(kept(&table, &compare(Greater, seconds(start - 1))), [0, 1]);
    }
    // Old writers put a day of 1969 into 1970.
    let table = partitioned("date", "year", json!([-2, -1, 0, 1]));
    assert_eq!(kept(&table, &compare(Equal, Value::Date(-5))), [1, 2]);
}

#[test]
fn each_file_is_judged_by_its_own_partition_spec() {
    let mut table = partitioned("long", "identity", json!([1, 20]));
    for (transform, value) in [
        ("truncate[10]", json!(0)),
        ("void", json!(null)),
        ("new", json!(7)),
    ] {
        let spec = table.partition_by(1, transform);
        let file = with(table.data(vec![ids([1])]), json!({"part": value}));
        table.commit(spec, &[file]);
    }
    let equal = |number| compare(Equal, Value::Integer(number));
    assert_eq!(kept(&table, &equal(20)), [1, 3, 4]);
    assert_eq!(
        kept(&table, &Predicate::Or(vec![equal(5), equal(20)])),
        [1, 2, 3, 4]
    );
}

#[test]
fn bounds_hold_after_a_promotion_and_inform_the_optimizer() {
    let mut table = Table::new(&[field(1, "id", "long")]);
    let files = [
        bounded(
            table.data(vec![ids([-5, 5])]),
            1,
            &(-5_i32).to_le_bytes(),
            &5_i32.to_le_bytes(),
        ),
        bounded(
            table.data(vec![ids(6..10)]),
            1,
            &6_i64.to_le_bytes(),
            &9_i64.to_le_bytes(),
        ),
        table.data(vec![ids([0])]),
    ];
    table.commit(0, &files);
    let negative = compare(Less, Value::Integer(0));
    assert_eq!(kept(&table, &negative), [0, 2]);
    assert_eq!(kept(&table, &Predicate::IsNull("id".into())), [2]);

    let input = open(&table.files()).unwrap();
    let bounds = &input.description().bounds[0];
    assert_eq!(bounds.min, Some(Value::Integer(-5)));
    assert_eq!(bounds.max, Some(Value::Integer(9)));
    assert_eq!(input.description().rows, Some(7));
    assert_eq!(
        input.narrowed(Some(&negative)).unwrap().description().rows,
        Some(3)
    );
}

#[test]
fn nan_is_never_ruled_out() {
    let mut table = Table::new(&[field(1, "id", "double")]);
    let files = [(1.0, 2.0), (f64::NAN, 2.0)].map(|(low, high): (f64, f64)| {
        bounded(
            table.data(vec![ids([0])]),
            1,
            &low.to_le_bytes(),
            &high.to_le_bytes(),
        )
    });
    table.commit(0, &files);
    assert_eq!(kept(&table, &compare(Equal, Value::Float(3.0))), [1]);
    assert_eq!(kept(&table, &compare(Greater, Value::Float(3.0))), [0, 1]);
    assert_eq!(
        kept(&table, &compare(Equal, Value::Float(f64::NAN))),
        [0, 1]
    );
}
