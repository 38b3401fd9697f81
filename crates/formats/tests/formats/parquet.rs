//! Parquet is cut at row groups, pruned by statistics, and merged across schemas.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use fatwood_formats::{Comparison, Predicate, Scan, Value};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};

use crate::folder::{Folder, rows};

fn file(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    file_in_groups(columns, 1000)
}

/// With ten pages in each row group.
pub fn file_in_groups(columns: Vec<(&str, ArrayRef)>, rows: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(rows))
        .set_data_page_row_count_limit(rows / 10)
        .set_write_batch_size(rows / 10);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn only_the_pages_that_may_match_are_read() {
    let names = StringArray::from_iter_values((0..5000).map(|id| format!("n{id}")));
    let content = file(vec![("id", Arc::new(Int64Array::from_iter_values(0..5000))), ("name", Arc::new(names))]);
    let input = Folder::with(&[("a.parquet", content)]);
    let input = input.open("a.parquet").unwrap();
    assert_eq!(input.splits(1).unwrap().len(), 5);
    let id = |comparison, value| Predicate::Compare("id".into(), comparison, Value::Integer(value));
    for (predicate, expected) in [
        (None, 0..5000),
        (Some(id(Comparison::Equal, 2345)), 2300..2400),
        (Some(Predicate::And(vec![id(Comparison::Greater, 999), id(Comparison::LessOrEqual, 2000)])), 1000..2100),
        (Some(Predicate::IsNull("id".into())), 0..0),
    ] {
        let mut scan = Scan::default();
        (scan.columns, scan.predicate) = (Some(vec![1]), predicate);
        for size in [1, 30_000, u64::MAX] {
            assert!(
                rows(&input, size, &scan).unwrap().concat().into_iter().eq(expected.clone().map(|id| format!("n{id}")))
            );
        }
    }
}

#[test]
fn later_files_may_add_columns_and_widen_types() {
    let first = file(vec![("kg", Arc::new(Int32Array::from(vec![1])))]);
    let second =
        file(vec![("grade", Arc::new(StringArray::from(vec!["A"]))), ("KG", Arc::new(Float64Array::from(vec![0.5])))]);
    let folder = Folder::with(&[("a.parquet", first), ("b.parquet", second)]);
    assert_eq!(folder.table("").unwrap(), "kg DOUBLE,grade STRING|1.0,|0.5,A");
}
