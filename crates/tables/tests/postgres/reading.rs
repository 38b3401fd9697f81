//! Reading an input into lines of text.

use arrow::{
    array::{Array, RecordBatch},
    datatypes::{DataType, TimeUnit},
    util::display::{ArrayFormatter, FormatOptions},
};
use fatwood_formats::{Error, Files, Input, Registry, Result, Scan};

/// A split size that cuts a table between any two pages.
pub const PAGE: u64 = 8192;

pub fn try_open(files: &Files) -> Result<Input> {
    let mut formats = Registry::default();
    fatwood_tables::register(&mut formats);
    files.open(&formats)
}

pub fn open(files: &Files) -> Input {
    try_open(files).unwrap()
}

/// The rows of `scan`, read in splits of `size`, with a `|` between values.
pub fn try_scan(input: &Input, scan: &Scan, size: u64) -> Result<Vec<String>> {
    let input = input.narrowed(scan.predicate.as_ref())?;
    let mut rows = Vec::new();
    for split in input.splits(size)? {
        for batch in input.read(&split, scan) {
            rows.extend(lines(&batch?));
        }
    }
    Ok(rows)
}

pub fn rows(input: &Input, size: u64) -> Vec<String> {
    try_scan(input, &Scan::default(), size).unwrap()
}

pub fn try_all(files: &Files) -> Result<Vec<String>> {
    try_scan(&try_open(files)?, &Scan::default(), u64::MAX)
}

pub fn all(files: &Files) -> Vec<String> {
    try_all(files).unwrap()
}

/// Checks that reading `files` fails with an error that has the `expected` words.
#[track_caller]
pub fn fails(files: &Files, expected: &str) -> Error {
    let error = try_all(files).unwrap_err();
    assert!(error.to_string().contains(expected), "{error}");
    error
}

pub fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("null");
    let mut columns = batch.columns().to_vec();
    for column in &mut columns {
        // Showing a zone by its name takes a feature of Arrow.
        if let DataType::Timestamp(_, Some(_)) = column.data_type() {
            let in_utc = DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()));
            *column = arrow::compute::cast(column, &in_utc).unwrap();
        }
    }
    let formatters: Vec<_> = columns
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
        .collect();
    let line = |row| {
        let values = formatters
            .iter()
            .map(|column| column.value(row).to_string());
        values.collect::<Vec<_>>().join("|")
    };
    (0..batch.num_rows()).map(line).collect()
}
