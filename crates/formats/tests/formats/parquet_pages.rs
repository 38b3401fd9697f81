//! Our decoder of Parquet's pages gives back what the `parquet` crate wrote, in every layout, with
//! and without filters. In a damaged file it finds no other rows than that crate does.

use std::{fs::File, panic::catch_unwind, sync::Arc};

use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray, cast::AsArray,
    types::Int64Type,
};
use arrow_cast::{cast, display::array_value_to_string};
use arrow_schema::{DataType, TimeUnit};
use fastrand::Rng;
use fatwood_formats::{RowFilter, Scan};
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    basic::{Compression, Encoding},
    file::properties::{WriterProperties, WriterVersion},
};

use crate::folder::{Folder, Rows, batch_rows, rows};

const ROWS: usize = 3000;

/// The column `id`, which numbers the rows, and a random column of each of a dozen types.
fn table(random: &mut Rng) -> RecordBatch {
    use DataType::*;
    let mut columns: Vec<(String, ArrayRef)> = vec![(
        "id".into(),
        Arc::new(Int64Array::from_iter_values(0..ROWS as i64)),
    )];
    let decimals = [Decimal128(8, 2), Decimal128(17, 2), Decimal128(30, 4)];
    let others = [
        Boolean,
        Int8,
        Int16,
        Int32,
        Int64,
        Float32,
        Float64,
        Timestamp(TimeUnit::Microsecond, None),
        Utf8View,
    ];
    for kind in others.into_iter().chain(decimals) {
        let span = random.choice([1, 3, 120, 100_000]).unwrap();
        let null_percent = random.choice([0, 0, 10, 97, 100]).unwrap();
        let numbers = Int64Array::from_iter((0..ROWS).map(|_| {
            if random.u8(..100) >= null_percent {
                Some(random.i64(-span..span))
            } else {
                None
            }
        }));
        let text = |number: i64| {
            let padding = if number % 50 == 7 {
                130
            } else {
                number as usize % 4
            };
            "é".repeat(number as usize % 9) + &"x".repeat(padding)
        };
        let values = match kind {
            Utf8View => Arc::new(StringViewArray::from_iter(
                numbers.iter().map(|number| number.map(text)),
            )),
            _ => cast(&numbers, &kind).unwrap(),
        };
        columns.push((format!("c{}", columns.len()), values));
    }
    RecordBatch::try_from_iter(columns).unwrap()
}

/// `table` as the `parquet` crate writes it, in a random layout.
fn file(table: &RecordBatch, random: &mut Rng) -> Vec<u8> {
    let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
    let compressions = [Compression::UNCOMPRESSED, Compression::SNAPPY];
    let properties = WriterProperties::builder()
        .set_writer_version(random.choice(versions).unwrap())
        .set_compression(random.choice(compressions).unwrap())
        .set_dictionary_enabled(random.u8(..4) > 0)
        .set_dictionary_page_size_limit(random.choice([300, 1 << 20]).unwrap())
        .set_max_row_group_row_count(Some(random.usize(900..4000)))
        .set_data_page_size_limit(random.usize(100..5000))
        .set_write_batch_size(random.usize(10..500));
    let properties = if random.u8(..4) > 0 {
        properties.set_encoding(Encoding::PLAIN)
    } else {
        properties
    };
    let mut writer =
        ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties.build())).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

/// How many seeds each test tries.
fn seeds() -> u64 {
    std::env::var("FATWOOD_TEST_SEEDS").map_or(25, |count| count.parse().unwrap())
}

/// The rows that the `parquet` crate finds in a file, or `None` if it fails or panics.
fn as_the_crate_reads(path: &str) -> Option<Rows> {
    let read = || {
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).ok()?;
        let mut rows = Rows::new();
        for batch in builder.build().ok()? {
            rows.extend(batch_rows(&batch.ok()?));
        }
        Some(rows)
    };
    catch_unwind(read).ok().flatten()
}

#[test]
fn a_damaged_page_is_an_error_or_gives_the_rows_that_the_parquet_crate_finds() {
    let mut refused = 0;
    let mut compared = 0;
    for seed in 0..seeds() {
        let random = &mut Rng::with_seed(seed);
        let table = table(random).slice(0, 300);
        let whole = file(&table, random);
        let written =
            as_the_crate_reads(&Folder::with(&[("a.parquet", &whole)]).path("a.parquet")).unwrap();
        let footer_length =
            u32::from_le_bytes(whole[whole.len() - 8..][..4].try_into().unwrap()) as usize;
        for _ in 0..20 {
            let mut damaged = whole.clone();
            let place = random.usize(4..whole.len() - 8 - footer_length);
            damaged[place] ^= if random.bool() {
                1 << random.u8(..8)
            } else {
                random.u8(1..)
            };
            let folder = Folder::with(&[("a.parquet", damaged)]);
            let theirs = as_the_crate_reads(&folder.path("a.parquet"));
            let ours = folder
                .open("a.parquet")
                .and_then(|input| rows(&input, u64::MAX, &Scan::default()));
            match ours {
                Ok(ours) => {
                    // Rows other than those written pass only if the crate finds them too.
                    let expected = match &theirs {
                        Some(theirs) if ours != written => theirs,
                        _ => &written,
                    };
                    let difference = ours
                        .iter()
                        .zip(expected)
                        .find(|(ours, expected)| ours != expected);
                    assert!(
                        ours == *expected,
                        "seed {seed}, byte {place}: {difference:?}"
                    );
                    compared += 1;
                }
                Err(error) => {
                    assert!(
                        error.to_string().contains("a.parquet"),
                        "seed {seed}, byte {place}: {error}"
                    );
                    refused += 1;
                }
            }
        }
    }
    assert!(
        refused > seeds() && compared > seeds(),
        "{refused} refused, {compared} compared"
    );
}

#[test]
fn every_layout_gives_the_rows_that_were_written_and_a_filter_drops_only_those_that_fail() {
    let mut with_rows_dropped = 0;
    for seed in 0..seeds() {
        let random = &mut Rng::with_seed(seed);
        let table = table(random);
        let folder = Folder::with(&[("a.parquet", file(&table, random))]);
        let input = folder.open("a.parquet").unwrap();
        let cells = |row| {
            Vec::from_iter(
                table
                    .columns()
                    .iter()
                    .map(|column| array_value_to_string(column, row).unwrap()),
            )
        };
        let written = Vec::from_iter((0..ROWS).map(cells));
        assert!(
            rows(&input, u64::MAX, &Scan::default()).unwrap() == written,
            "seed {seed}"
        );
        assert!(
            as_the_crate_reads(&folder.path("a.parquet")).as_ref() == Some(&written),
            "seed {seed}"
        );

        // One filter tests the parity of a random column's text, and the other keeps every third
        // run of ids.
        let column = random.usize(1..table.num_columns());
        let parity = random.usize(..2);
        let run = random.choice([1, 400]).unwrap();
        let passes = move |cell: &str| cell.bytes().map(usize::from).sum::<usize>() % 2 == parity;
        let by_text = move |values: &[ArrayRef]| {
            BooleanArray::from_iter(
                (0..values[0].len())
                    .map(|row| Some(passes(&array_value_to_string(&values[0], row).unwrap()))),
            )
        };
        let by_id = move |values: &[ArrayRef]| {
            BooleanArray::from_unary(values[0].as_primitive::<Int64Type>(), |id| {
                id / run % 3 == 0
            })
        };
        let mut scan = Scan::default();
        scan.filters = vec![
            RowFilter::new(vec![column], by_text),
            RowFilter::new(vec![0], by_id),
        ];
        let found = rows(&input, u64::MAX, &scan).unwrap();
        let id = |row: &Vec<String>| row[0].parse::<usize>().unwrap();
        let is_wanted = |row: &&Vec<String>| passes(&row[column]) && id(row) as i64 / run % 3 == 0;
        assert!(
            found.iter().all(|row| *row == written[id(row)]),
            "seed {seed}"
        );
        assert!(
            found
                .iter()
                .filter(is_wanted)
                .eq(written.iter().filter(is_wanted)),
            "seed {seed}"
        );
        if found.len() < ROWS / 2 {
            with_rows_dropped += 1;
        }
    }
    assert!(with_rows_dropped > seeds() / 2, "{with_rows_dropped}");
}
