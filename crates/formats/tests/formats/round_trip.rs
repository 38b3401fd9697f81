//! What is written is read back: the same values, in every type that the format can hold.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BinaryArray, Float32Array, Float64Array, Int64Array, RecordBatch, StringArray,
    StructArray,
    builder::{Int64Builder, ListBuilder, MapBuilder, StringBuilder},
};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, TimeUnit};
use fastrand::Rng;
use fatwood_formats::{Input, Registry, Scan, internal::Options, schema::sql_name};

use crate::folder::Folder;

const ROWS: usize = 40;

/// A column of values from `make`. The first is null, and so is about a fifth of the others.
fn nullable<T>(random: &mut Rng, mut make: impl FnMut(&mut Rng) -> T) -> Vec<Option<T>> {
    let mut values = Vec::new();
    for row in 0..ROWS {
        if row > 0 && random.u8(..5) > 0 {
            values.push(Some(make(random)));
        } else {
            values.push(None);
        }
    }
    values
}

/// Random columns of types that are not nested.
fn flat(random: &mut Rng) -> Vec<ArrayRef> {
    use DataType::*;
    let pieces = [
        "", " ", "a", "é", ",", "\"", "\n", "\r\n", "NULL", "007", "\t", ";", "\\",
    ];
    let text = nullable(random, |random| {
        (0..random.usize(..4))
            .map(|_| *random.choice(&pieces).unwrap())
            .collect::<String>()
    });
    let doubles = nullable(random, |random| {
        (random.f64() - 0.5) * 10_f64.powi(random.i32(-300..300))
    });
    let floats = nullable(random, Rng::f32);
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from(text)),
        Arc::new(Float64Array::from(doubles)),
        Arc::new(Float32Array::from(floats)),
    ];

    let micros = |zone: Option<&str>| Timestamp(TimeUnit::Microsecond, zone.map(Into::into));
    for (data_type, max) in [
        (Boolean, 1),
        (Int8, 127),
        (Int16, 32_767),
        (Int32, i32::MAX.into()),
        (Int64, i64::MAX),
        (Decimal128(38, 10), i64::MAX),
        (Date32, 100_000),
        (micros(None), 1 << 52),
        (micros(Some("+00:00")), 1 << 52),
    ] {
        let numbers = Int64Array::from(nullable(random, |random| random.i64(-max..=max)));
        columns.push(cast(&numbers, &data_type).unwrap());
    }
    columns
}

/// Random columns of lists, maps and structs.
fn nested(random: &mut Rng) -> Vec<ArrayRef> {
    let mut lists = ListBuilder::new(Int64Builder::new());
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    for length in nullable(random, |random| random.i64(0..3)) {
        // The first item of each list is null.
        let items = length.map(|length| (0..length).map(|item| (item > 0).then_some(item)));
        lists.append_option(items);
        for key in 0..length.unwrap_or(0) {
            maps.keys().append_value(format!("k{key}"));
            maps.values().append_value(key);
        }
        maps.append(length.is_some()).unwrap();
    }
    let lists: ArrayRef = Arc::new(lists.finish());
    let field = Field::new("inner", lists.data_type().clone(), true);
    let structs = StructArray::new(
        vec![field].into(),
        vec![lists.clone()],
        lists.nulls().cloned(),
    );
    vec![lists, Arc::new(maps.finish()), Arc::new(structs)]
}

/// The columns as one batch, and a folder with the file that `format` writes of them.
fn written(format: &str, columns: Vec<ArrayRef>) -> (RecordBatch, Folder) {
    let named = columns
        .into_iter()
        .enumerate()
        .map(|(n, column)| (format!("c{n}"), column));
    let batch = RecordBatch::try_from_iter(named).unwrap();
    let mut file = Vec::new();
    let mut writer = Registry::default()
        .output(format)
        .unwrap()
        .writer(batch.schema(), &Options::default(), &mut file)
        .unwrap();
    for start in (0..ROWS).step_by(10) {
        writer.write(&batch.slice(start, 10)).unwrap();
    }
    writer.finish().unwrap();
    (batch, Folder::with(&[(&format!("a.{format}"), file)]))
}

/// Asserts that `input`, cast to the types of `expected`, has its values at three split sizes.
fn assert_holds(input: &Input, expected: &RecordBatch) {
    for size in [37, 1000, u64::MAX] {
        let splits = input.splits(size).unwrap();
        let batches: Vec<_> = splits
            .iter()
            .flat_map(|split| input.read(split, &Scan::default()))
            .map(Result::unwrap)
            .collect();
        let found =
            arrow_select::concat::concat_batches(batches[0].schema_ref(), &batches).unwrap();
        assert_eq!(found.num_columns(), expected.num_columns());
        for (found, expected) in found.columns().iter().zip(expected.columns()) {
            assert_eq!(
                &cast(found, expected.data_type()).unwrap(),
                expected,
                "{input:?} at size {size}"
            );
        }
    }
}

#[test]
fn formats_that_store_their_types() {
    for (seed, format) in (0..6).zip(["parquet", "arrow"].into_iter().cycle()) {
        let random = &mut Rng::with_seed(seed);
        let bytes = BinaryArray::from_iter(nullable(random, |random| {
            vec![random.u8(..); random.usize(..3)]
        }));
        let (batch, folder) = written(
            format,
            [flat(random), nested(random), vec![Arc::new(bytes)]].concat(),
        );
        assert_holds(&folder.open("").unwrap(), &batch);
    }
}

#[test]
fn text_formats_with_their_schema_and_without() {
    for (seed, format) in (0..20).zip(["csv", "tsv", "jsonl", "json"].into_iter().cycle()) {
        let random = &mut Rng::with_seed(seed);
        let (batch, folder) = written(format, flat(random));
        assert_holds(&folder.open("").unwrap(), &batch);
        let more = if format.starts_with("json") {
            nested(random)
        } else {
            Vec::new()
        };
        let (batch, folder) = written(format, [flat(random), more].concat());
        let columns = batch
            .schema_ref()
            .fields()
            .iter()
            .map(|field| format!("{} {}", field.name(), sql_name(field.data_type())));
        let schema = columns.collect::<Vec<_>>().join(", ");
        let folder = folder.option("schema", &schema);
        assert_holds(&folder.open("").unwrap(), &batch);
    }
}

#[test]
fn the_batches_of_a_wide_table_have_few_rows() {
    // Together the cells take 32 MB, and so would a batch of the usual number of rows.
    let cells: ArrayRef = Arc::new(Int64Array::from_value(1 << 40, 2000));
    let columns = (0..2000).map(|n| (format!("c{n}"), cells.clone()));
    let table = RecordBatch::try_from_iter(columns).unwrap();
    let mut parquet = Vec::new();
    let mut writer = Registry::default()
        .output("parquet")
        .unwrap()
        .writer(table.schema(), &Options::default(), &mut parquet)
        .unwrap();
    writer.write(&table).unwrap();
    writer.finish().unwrap();

    let folder = Folder::with(&[("a.parquet", parquet)]);
    let input = folder.open("a.parquet").unwrap();
    let mut rows = 0;
    for split in &input.splits(u64::MAX).unwrap() {
        for batch in input.read(split, &Scan::default()) {
            let batch = batch.unwrap();
            assert!(batch.get_array_memory_size() < 20 << 20);
            rows += batch.num_rows();
        }
    }
    assert_eq!(rows, 2000);
}
