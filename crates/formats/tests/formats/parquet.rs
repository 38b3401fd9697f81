//! Parquet is cut at row groups, pruned by statistics, and merged across schemas.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
    StructArray, types::Int64Type,
};
use arrow_schema::{DataType, Field};
use fatwood_formats::{Comparison, Predicate, Registry, Scan, Usage, Value};
use parquet::{
    arrow::ArrowWriter,
    basic::ColumnOrder,
    file::{
        metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader},
        properties::WriterProperties,
    },
};

use crate::folder::{Folder, rows};

fn file(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    file_in_groups(columns, 1000)
}

/// A file from the `parquet` crate's writer, with `rows` rows and ten pages in each row group.
pub fn file_in_groups(columns: Vec<(&str, ArrayRef)>, rows: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(rows))
        .set_data_page_row_count_limit(rows / 10)
        .set_write_batch_size(rows / 10);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn only_the_pages_that_may_match_are_read() {
    let names = StringArray::from_iter_values((0..5000).map(|id| format!("n{id}")));
    let content = file(vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..5000))),
        ("name", Arc::new(names)),
    ]);
    let folder = Folder::with(&[("a.parquet", content)]);
    let input = folder.open("a.parquet").unwrap();
    assert_eq!(input.splits(1).unwrap().len(), 5);
    let id = |comparison, value| Predicate::Compare("id".into(), comparison, Value::Integer(value));
    for (predicate, expected) in [
        (None, 0..5000),
        (Some(id(Comparison::Equal, 2345)), 2300..2400),
        (
            Some(Predicate::And(vec![
                id(Comparison::Greater, 999),
                id(Comparison::LessOrEqual, 2000),
            ])),
            1000..2100,
        ),
        (Some(Predicate::IsNull("id".into())), 0..0),
    ] {
        let mut scan = Scan::default();
        scan.columns = Some(vec![1]);
        scan.predicate = predicate;
        let expected_names: Vec<_> = expected.map(|id| format!("n{id}")).collect();
        for size in [1, 30_000, u64::MAX] {
            let names = rows(&input, size, &scan).unwrap().concat();
            assert!(names == expected_names, "at size {size}");
        }
    }
}

#[test]
fn statistics_stand_in_for_rows_of_which_only_the_extremes_are_used() {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(
        (0..2001).map(|row| row * 7 % 2001),
    ));
    let folder = Folder::with(&[("a.parquet", file(vec![("id", ids)]))]);
    let mut scan = Scan::default();
    scan.usage = vec![Usage::Extremes];
    let read = rows(&folder.open("a.parquet").unwrap(), u64::MAX, &scan)
        .unwrap()
        .concat();
    let values: Vec<i64> = read.iter().filter_map(|text| text.parse().ok()).collect();

    // The last row group has one row, which cannot hold two bounds and so is read.
    assert_eq!((read.len(), values.len()), (2001, 5));
    assert_eq!(
        (values.iter().min(), values.iter().max()),
        (Some(&0), Some(&2000))
    );
}

#[test]
fn unused_fields_of_a_struct_are_not_read() {
    let field = |name, is_nullable, value: i64| {
        let values: ArrayRef = Arc::new(Int64Array::from(vec![value]));
        (
            Arc::new(Field::new(name, DataType::Int64, is_nullable)),
            values,
        )
    };
    let fields = vec![
        field("optional", true, 1),
        field("used", true, 2),
        field("required", false, 3),
    ];
    let folder = Folder::with(&[(
        "a.parquet",
        file(vec![("s", Arc::new(StructArray::from(fields)))]),
    )]);
    let mut scan = Scan::default();
    scan.usage = vec![Usage::Fields(vec![("USED".into(), Usage::Values)])];
    let read = rows(&folder.open("a.parquet").unwrap(), u64::MAX, &scan)
        .unwrap()
        .concat();
    assert_eq!(read, ["{optional: , used: 2, required: 0}"]);
}

#[test]
fn later_files_may_add_columns_and_widen_types() {
    let first = file(vec![("kg", Arc::new(Int32Array::from(vec![1])))]);
    let second = file(vec![
        ("grade", Arc::new(StringArray::from(vec!["A"]))),
        ("KG", Arc::new(Float64Array::from(vec![0.5]))),
    ]);
    let folder = Folder::with(&[("a.parquet", first), ("b.parquet", second)]);
    assert_eq!(
        folder.table("").unwrap(),
        "kg DOUBLE,grade STRING|1.0,|0.5,A"
    );
}

/// A file from our own writer, with its footer.
fn own_file(columns: Vec<(&str, ArrayRef)>) -> (Vec<u8>, ParquetMetaData) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut file = Vec::new();
    let format = Registry::default().output("parquet").unwrap();
    let options = fatwood_formats::internal::Options::default().with("compression", "none");
    let mut writer = format.writer(batch.schema(), &options, &mut file).unwrap();
    writer.write(&batch).unwrap();
    writer.finish().unwrap();
    let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
    let footer = reader
        .parse_and_finish(&bytes::Bytes::from(file.clone()))
        .unwrap();
    (file, footer)
}

/// Flat columns go to our own decoder, and lists to the `parquet` crate's.
#[test]
fn a_flipped_bit_in_any_page_of_ours_is_an_error() {
    let numbers = || (0..45_000).map(|row| row % 1000 * 7919);
    let flat: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers()));
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(
        numbers().map(|number| Some([Some(number)])),
    );
    for column in [flat, Arc::new(lists)] {
        let (file, footer) = own_file(vec![("n", column)]);
        assert!(
            Folder::with(&[("a.parquet", &file)])
                .table("a.parquet")
                .is_ok()
        );
        let pages = footer
            .page_index()
            .unwrap()
            .offset_index(0, 0)
            .unwrap()
            .page_locations();
        assert!(pages.len() > 1);
        // The dictionary ends where the first page starts.
        let ends = pages
            .iter()
            .map(|page| page.offset + i64::from(page.compressed_page_size))
            .chain([pages[0].offset]);
        for end in ends {
            let mut damaged = file.clone();
            damaged[end as usize - 100] ^= 1;
            let error = Folder::with(&[("a.parquet", damaged)])
                .table("a.parquet")
                .unwrap_err();
            assert!(error.to_string().contains("checksum"), "{error}");
        }
    }
}

#[test]
fn floats_are_in_their_types_own_order_and_have_no_bounds_beside_a_nan() {
    let floats = |values: &[f64]| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef;
    let (_, footer) = own_file(vec![
        ("plain", floats(&[0.0, 2.0])),
        ("with_nan", floats(&[f64::NAN, 1.0])),
    ]);
    let orders = footer.file_metadata().column_orders().unwrap();
    assert!(
        orders
            .iter()
            .all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))),
        "{orders:?}"
    );
    let minimum = |leaf: usize| {
        footer
            .row_group(0)
            .column(leaf)
            .statistics()
            .unwrap()
            .min_bytes_opt()
    };
    assert_eq!(minimum(0), Some(&(-0.0_f64).to_le_bytes()[..]));
    assert_eq!(minimum(1), None);
}
