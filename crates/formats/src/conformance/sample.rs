//! A sample with its records, and comparing others with them.

use std::{fmt, fs, io::Read};

use arrow_array::{Array, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use tempfile::TempDir;

use super::{Failure, Rule};
use crate::{Depth, Files, Input, Result, Scan, Source, Value, codec, format::AnyInput};

/// The split size of a read that cuts nothing.
pub(super) const WHOLE: u64 = u64::MAX;

pub(super) struct Sample {
    format: AnyInput,
    files: Files,
    folder: TempDir,
    pub input: Input,
    pub batches: Vec<RecordBatch>,
    pub records: Vec<Record>,
    /// The size of its first file, and the content if that has any.
    pub size: u64,
    pub content: Option<Vec<u8>>,
}

pub(super) type Record = Vec<Cell>;

/// Cells are equal if they are shown alike, so a NaN equals itself.
#[derive(Clone)]
pub(super) struct Cell {
    pub text: Option<String>,
    pub value: Option<Value>,
}

/// What is being tried.
pub(super) struct Trial<'a> {
    pub sample: &'a Sample,
    pub rule: Rule,
    pub split_size: u64,
    pub detail: String,
}

impl Sample {
    pub fn open(format: AnyInput, files: Files) -> Result<Self, Failure> {
        let fail = |why: &dyn fmt::Display| Failure {
            rule: Rule::WholeRead,
            message: format!("by {}: {why}", files.path()),
        };
        let open = || -> Result<Self> {
            let input = open(&format, &files)?;
            let batches = read(&input, WHOLE, &Scan::default())?;
            let first = input.files()[0].clone();
            let mut content = None;
            if first.is_file {
                Source::new(first.clone())
                    .stream(0)?
                    .read_to_end(content.insert(Vec::new()))?;
            }
            let files = files.clone();
            let folder = tempfile::tempdir()?;
            let records = records(&batches)?;
            Ok(Self {
                format,
                files,
                folder,
                input,
                batches,
                records,
                size: first.size,
                content,
            })
        };
        let sample = open().map_err(|error| fail(&error))?;
        if sample.records.is_empty() || sample.input.files().len() > 1 {
            return Err(fail(
                &"a sample must be one file or source, and have records",
            ));
        }
        if sample
            .records
            .iter()
            .flatten()
            .all(|cell| cell.text.is_none())
        {
            return Err(fail(
                &"every value is null; the keys of its records must be spelled as its columns are",
            ));
        }
        Ok(sample)
    }

    pub fn trial(&self, rule: Rule, split_size: u64, detail: impl Into<String>) -> Trial<'_> {
        Trial {
            sample: self,
            rule,
            split_size,
            detail: detail.into(),
        }
    }

    /// Nothing that has been learnt of it is known to this input.
    pub fn reopen(&self, format: Option<&AnyInput>) -> Result<Input> {
        open(format.unwrap_or(&self.format), &self.files)
    }

    /// With the schema that a quick look gives.
    pub fn sampled(&self) -> Result<Input> {
        self.files.open_by(
            Ok(self.format.clone()),
            self.files.options().clone(),
            Depth::Sample,
        )
    }

    /// A file of the same kind, with this content. Its name ends in `codec`.
    pub fn variant(&self, content: &[u8], codec: &str) -> Result<Input> {
        let extension = codec::extension_and_codec(self.files.path())
            .0
            .unwrap_or("data".into());
        let path = self
            .folder
            .path()
            .join(format!("sample.{extension}{codec}"));
        fs::write(&path, content)?;
        open(&self.format, &self.files.at(&path))
    }
}

fn open(format: &AnyInput, files: &Files) -> Result<Input> {
    files
        .open_by(Ok(format.clone()), files.options().clone(), Depth::Sample)?
        .infer_from_all()
}

fn read(input: &Input, split_size: u64, scan: &Scan) -> Result<Vec<RecordBatch>> {
    input
        .splits(split_size)?
        .iter()
        .flat_map(|split| input.read(split, scan))
        .collect()
}

pub(super) fn read_records(input: &Input, split_size: u64, scan: &Scan) -> Result<Vec<Record>> {
    records(&read(input, split_size, scan)?)
}

pub(super) fn records(batches: &[RecordBatch]) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for batch in batches {
        let first = records.len();
        records.resize(first + batch.num_rows(), Record::new());
        for column in batch.columns() {
            let texts = ArrayFormatter::try_new(column, &FormatOptions::new())?;
            let nulls = column.logical_nulls();
            for (row, record) in records[first..].iter_mut().enumerate() {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                let text = (!is_null)
                    .then(|| texts.value(row).try_to_string())
                    .transpose()?;
                record.push(Cell {
                    text,
                    value: Value::from_array(column, row),
                });
            }
        }
    }
    Ok(records)
}

impl Trial<'_> {
    pub fn fail(&self, why: impl fmt::Display) -> Failure {
        let size = if self.split_size == WHOLE {
            "unsplit".into()
        } else {
            format!("at split size {}", self.split_size)
        };
        let detail = if self.detail.is_empty() {
            String::new()
        } else {
            format!(", {}", self.detail)
        };
        Failure {
            rule: self.rule,
            message: format!("by {} {size}{detail}: {why}", self.sample.files.path()),
        }
    }

    /// The sample's records in `scan`.
    pub fn read(&self, scan: &Scan) -> Result<Vec<Record>> {
        read_records(&self.sample.input, self.split_size, scan)
    }

    pub fn compare(&self, found: Result<Vec<Record>>, expected: &[Record]) -> Result<(), Failure> {
        let found = found.map_err(|error| self.fail(error))?;
        let Some(at) =
            (0..found.len().max(expected.len())).find(|&at| found.get(at) != expected.get(at))
        else {
            return Ok(());
        };
        let show = |record: Option<&Record>| {
            record.map_or("no more records".into(), |record| format!("{record:?}"))
        };
        let counts = (expected.len(), found.len());
        let (expected, found) = (show(expected.get(at)), show(found.get(at)));
        Err(self.fail(format_args!(
            "record {} differs\n  expected: {expected} (of {} in all)\n     found: {found} (of {})",
            at + 1,
            counts.0,
            counts.1
        )))
    }
}

impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.text {
            Some(text) => text.fmt(f),
            None => f.write_str("null"),
        }
    }
}
