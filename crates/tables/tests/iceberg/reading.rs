//! Reads a table as the engine does.

use arrow::{
    array::RecordBatch,
    util::display::{ArrayFormatter, FormatOptions},
};
use fatwood_formats::{Files, Input, Registry, Result, Scan};

pub fn open(files: &Files) -> Result<Input> {
    let mut registry = Registry::default();
    fatwood_tables::register(&mut registry);
    files.open(&registry)
}

pub fn batches(input: &Input, scan: &Scan) -> Result<Vec<RecordBatch>> {
    let bytes: u64 = input.files().iter().map(|file| file.size).sum();
    let splits = input.splits((bytes / 4).max(1000))?;
    let each = splits.iter().map(|split| input.read(split, scan));
    each.flatten().collect()
}

/// Each row as its values, with spaces between them.
pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("null");
    let mut lines = Vec::new();
    for batch in batches {
        let formatter = |values| ArrayFormatter::try_new(values, &options).unwrap();
        let columns = Vec::from_iter(batch.columns().iter().map(|values| formatter(values)));
        for row in 0..batch.num_rows() {
            let values = columns.iter().map(|column| column.value(row).to_string());
            lines.push(Vec::from_iter(values).join(" "));
        }
    }
    lines
}

pub fn rows(files: &Files) -> Vec<String> {
    lines(&batches(&open(files).unwrap(), &Scan::default()).unwrap())
}

/// Checks that reading fails, with a message that has `words` in it. Returns the message.
#[track_caller]
pub fn assert_fails(files: &Files, words: &str) -> String {
    let outcome = open(files).and_then(|input| batches(&input, &Scan::default()));
    let message = outcome.expect_err("it was read").to_string();
    assert!(message.contains(words), "{message}");
    message
}
