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

/// The first row is all null.
fn some<T>(random: &mut Rng, mut make: impl FnMut(&mut Rng) -> T) -> Vec<Option<T>> {
    (0..ROWS)
        .map(|row| (row > 0 && random.u8(..5) > 0).then(|| make(random)))
        .collect()
}

fn flat(random: &mut Rng) -> Vec<ArrayRef> {
    use DataType::*;
    let pieces = [
        "", " ", "a", "é", ",", "\"", "\n", "\r\n", "NULL", "007", "\t", ";", "\\",
    ];
    let text = some(random, |random| {
        (0..random.usize(..4))
            .map(|_| *random.choice(&pieces).unwrap())
            .collect::<String>()
    });
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from(text)),
        Arc::new(Float64Array::from(some(random, |random| {
            (random.f64() - 0.5) * 10_f64.powi(random.i32(-300..300))
        }))),
        Arc::new(Float32Array::from(some(random, Rng::f32))),
    ];
    let micros = |zone: Option<&str>| Timestamp(TimeUnit::Microsecond, zone.map(Into::into));
    for (data_type, most) in [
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
        columns.push(
            cast(
                &Int64Array::from(some(random, |random| random.i64(-most..=most))),
                &data_type,
            )
            .unwrap(),
        );
    }
    columns
}

fn nested(random: &mut Rng) -> Vec<ArrayRef> {
    let mut lists = ListBuilder::new(Int64Builder::new());
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    for length in some(random, |random| random.i64(0..3)) {
        lists
            .append_option(length.map(|length| (0..length).map(|item| (item > 0).then_some(item))));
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

fn written(format: &str, columns: Vec<ArrayRef>) -> (RecordBatch, Folder) {
    let batch = RecordBatch::try_from_iter(
        columns
            .into_iter()
            .enumerate()
            .map(|(n, column)| (format!("c{n}"), column)),
    );
    let batch = batch.unwrap();
    let mut file = Vec::new();
    let mut writer = Registry::default()
        .output(format)
        .unwrap()
        .writer(batch.schema(), &Options::default(), &mut file)
        .unwrap();
    (0..ROWS)
        .step_by(10)
        .for_each(|start| writer.write(&batch.slice(start, 10)).unwrap());
    writer.finish().unwrap();
    (batch, Folder::with(&[(&format!("a.{format}"), file)]))
}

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
        let bytes = BinaryArray::from_iter(some(random, |random| {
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
        assert_holds(
            &folder
                .option("schema", &columns.collect::<Vec<_>>().join(", "))
                .open("")
                .unwrap(),
            &batch,
        );
    }
}
