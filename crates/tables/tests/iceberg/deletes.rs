//! Position and equality deletes, and the rules for which data files they apply to.

use std::{fs, sync::Arc};

use arrow::array::{Int32Array, Int64Array, StructArray};
use fatwood_formats::{Comparison, Predicate, Scan, Value};
use serde_json::json;

use crate::{
    reading::{assert_fails, batches, lines, open, rows},
    table::{Table, bounded, column, field, ids, with, woods},
};

fn numbers() -> Table {
    Table::new(&[field(1, "id", "long")])
}

#[test]
fn deletes_hold_across_splits_pages_projections_and_limits() {
    let mut table = numbers();
    let data = table.data(vec![ids(0..5000)]);
    table.commit(0, std::slice::from_ref(&data));
    let thirds = Vec::from_iter((0..5000).step_by(3).map(|row| (&data, row)));
    let by_position = table.position_deletes(&thirds);
    let by_value = table.equality_deletes(&[1], vec![ids((0..5000).step_by(7))]);
    table.commit(0, &[by_position, by_value]);

    let live = Vec::from_iter((0..5000).filter(|id| id % 3 != 0 && id % 7 != 0));
    let input = open(&table.files()).unwrap();
    let read = |scan: &Scan| -> Vec<i64> {
        let lines = lines(&batches(&input, scan).unwrap());
        lines.iter().map(|line| line.parse().unwrap()).collect()
    };
    assert!(input.splits(1000).unwrap().len() > 3);
    assert_eq!(read(&Scan::default()), live);

    let mut scan = Scan::default();
    let wanted = Value::Integer(3333);
    scan.predicate = Some(Predicate::Compare("id".into(), Comparison::Greater, wanted));
    let found = read(&scan);
    assert!((3000..=3334).contains(&found[0]) && live.ends_with(&found));

    let mut scan = Scan::default();
    scan.limit = Some(5);
    assert_eq!(read(&scan)[..5], live[..5]);

    let mut scan = Scan::default();
    scan.columns = Some(Vec::new());
    assert_eq!(lines(&batches(&input, &scan).unwrap()).len(), live.len());
}

#[test]
fn a_commit_deletes_its_own_rows_by_position_but_not_by_equality() {
    let mut table = Table::simple();
    let old = table.data(vec![ids([1, 2]), woods(&[Some("old"); 2])]);
    table.commit(0, &[old]);
    let new = table.data(vec![ids([1, 1]), woods(&[Some("first"), Some("second")])]);
    let by_value = table.equality_deletes(&[1], vec![ids([1])]);
    let by_position = table.position_deletes(&[(&new, 0)]);
    table.commit(0, &[new, by_value, by_position]);
    assert_eq!(rows(&table.files()), ["2 old", "1 second"]);
}

#[test]
fn an_entry_keeps_its_own_sequence_number_and_its_status() {
    let mut table = numbers();
    let later = table.data(vec![ids([1, 2])]);
    let by_value = table.equality_deletes(&[1], vec![ids([1, 3])]);
    let by_position = table.position_deletes(&[(&later, 1)]);
    table.commit(0, &[by_value, by_position]);

    let carried = json!({"status": 0, "sequence_number": 0});
    let earlier = with(table.data(vec![ids([3, 4])]), carried);
    let removed = with(table.data(vec![ids([5])]), json!({"status": 2}));
    table.commit(0, &[earlier, later, removed]);
    assert_eq!(rows(&table.files()), ["4", "1", "2"]);
}

#[test]
fn equality_deletes_stay_in_their_partition_unless_they_have_none() {
    let mut table = Table::simple();
    let spec = table.partition_by(2, "identity");
    let other_spec = table.partition_by(2, "truncate[3]");
    let oak = with(table.data(vec![ids([1, 2, 3])]), json!({"part": "oak"}));
    let elm = with(table.data(vec![ids([1, 2, 3])]), json!({"part": "elm"}));
    table.commit(spec, &[oak, elm]);

    for (spec, id) in [(spec, 1), (0, 2), (other_spec, 3)] {
        let deletes = table.equality_deletes(&[1], vec![ids([id])]);
        table.commit(spec, &[with(deletes, json!({"part": "oak"}))]);
    }
    assert_eq!(rows(&table.files()), ["3 oak", "1 elm", "3 elm"]);

    // The data files have this column only through their partition.
    let deletes = table.equality_deletes(&[2, 1], vec![woods(&[Some("elm")]), ids([3])]);
    table.commit(0, &[deletes]);
    assert_eq!(rows(&table.files()), ["3 oak", "1 elm"]);
}

#[test]
fn null_equals_null_and_a_dropped_column_still_deletes() {
    let mut table = Table::simple();
    let data = table.data(vec![ids([1, 2, 3]), woods(&[Some("oak"), None, Some("")])]);
    table.commit(0, &[data]);
    // A delete file may have more columns than its key.
    let deletes = table.equality_deletes(&[2], vec![ids([1]), woods(&[None])]);
    table.commit(0, &[deletes]);
    table.evolve(&[field(1, "id", "long"), field(3, "wood", "string")]);
    table.save();
    assert_eq!(rows(&table.files()), ["1 null", "3 null"]);
}

#[test]
fn a_key_may_be_in_a_struct_and_be_promoted() {
    let point = |x_type: &str| {
        let fields = [field(2, "x", x_type), field(3, "y", "int")];
        field(1, "point", json!({"type": "struct", "fields": fields}))
    };
    let points = |fields: Vec<crate::table::Column>| {
        let fields = fields
            .into_iter()
            .map(|(field, values)| (Arc::new(field), values));
        column(
            1,
            "point",
            Arc::new(StructArray::from(Vec::from_iter(fields))),
        )
    };
    let mut table = Table::new(&[point("int")]);
    let data = table.data(vec![points(vec![
        column(2, "x", Arc::new(Int32Array::from(vec![1, 2]))),
        column(3, "y", Arc::new(Int32Array::from(vec![3, 4]))),
    ])]);
    table.commit(0, &[data]);
    table.evolve(&[point("long")]);
    let keys = points(vec![column(2, "x", Arc::new(Int64Array::from(vec![1])))]);
    let deletes = table.equality_deletes(&[2], vec![keys]);
    table.commit(0, &[deletes]);
    assert_eq!(rows(&table.files()), ["{x: 2, y: 4}"]);
}

#[test]
fn more_keys_than_one_round_holds_are_all_applied() {
    let mut table = numbers();
    let data = table.data(vec![ids([-1, 0, 700_000, 1_499_999, 1_500_000])]);
    table.commit(0, &[data]);
    let deletes = table.equality_deletes(&[1], vec![ids(0..1_500_000)]);
    table.commit(0, &[deletes]);
    assert_eq!(rows(&table.files()), ["-1", "1500000"]);
}

/// Removes a file that a manifest names, so that any attempt to read it fails.
fn remove(file: &serde_json::Value) {
    let url = file["file_path"].as_str().unwrap();
    fs::remove_file(url.strip_prefix("file:").unwrap()).unwrap();
}

#[test]
fn a_delete_file_is_read_once_for_all_its_data_files() {
    let mut table = numbers();
    let data = [
        table.data(vec![ids([1, 2, 3])]),
        table.data(vec![ids([4, 5, 6])]),
    ];
    table.commit(0, &data);
    let by_position = table.position_deletes(&[(&data[0], 0), (&data[1], 1)]);
    let deletes = [by_position, table.equality_deletes(&[1], vec![ids([3, 6])])];
    table.commit(0, &deletes);

    let input = open(&table.files()).unwrap();
    let mut found = Vec::new();
    for split in input.splits(1).unwrap() {
        found.extend(input.read(&split, &Scan::default()).map(Result::unwrap));
        if lines(&found) == ["2"] {
            break;
        }
    }
    assert_eq!(lines(&found), ["2"]);
    deletes.iter().for_each(remove);
    assert_eq!(rows(&table.files()), ["2", "4"]);
}

#[test]
fn delete_files_that_cannot_apply_are_not_read() {
    let mut table = numbers();
    let between =
        |file, low: i64, high: i64| bounded(file, 1, &low.to_le_bytes(), &high.to_le_bytes());
    let data = between(table.data(vec![ids([1, 2])]), 1, 2);
    table.commit(0, std::slice::from_ref(&data));

    let elsewhere = json!({"referenced_data_file": "file:/another.parquet"});
    let unused = [
        between(table.equality_deletes(&[1], vec![ids([3])]), 3, 3),
        with(table.position_deletes(&[(&data, 0)]), elsewhere),
        bounded(
            table.position_deletes(&[(&data, 0)]),
            2_147_483_546,
            b"s3:",
            b"s4",
        ),
    ];
    unused.iter().for_each(remove);
    table.commit(0, &unused);
    let touching = between(table.equality_deletes(&[1], vec![ids([2, 3])]), 2, 3);
    table.commit(0, &[touching]);
    assert_eq!(rows(&table.files()), ["1"]);
}

#[test]
fn a_missing_or_incomplete_delete_file_is_an_error() {
    let mut table = Table::simple();
    let data = table.data(vec![ids([1])]);
    table.commit(0, &[data]);
    let deletes = table.equality_deletes(&[2], vec![ids([1])]);
    table.commit(0, std::slice::from_ref(&deletes));
    assert_fails(&table.files(), "lacks its column with the field id 2");
    remove(&deletes);
    assert_fails(&table.files(), "has been deleted");
}
