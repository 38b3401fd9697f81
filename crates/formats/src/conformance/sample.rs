//! A sample with its records, and comparing others with them.

use std::{fmt, fs, io::Read};

use arrow_array::{Array, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use tempfile::TempDir;

use super::{Failure, Rule};
use crate::{
    Depth, FileInfo, Files, Input, Result, Scan, Source, Value, any_format::AnyInput, codec,
    storage::Content,
};

/// The split size of a read that cuts nothing.
pub(super) const WHOLE: u64 = u64::MAX;

/// A file or source that a format is checked on, with what a whole read of it gives.
pub(super) struct Sample {
    format: AnyInput,
    files: Files,
    /// Where its [variants](Self::variant) are written.
    folder: TempDir,
    pub input: Input,
    pub batches: Vec<RecordBatch>,
    pub records: Vec<Record>,
    /// The size of the sample's file or source.
    pub size: u64,
    /// The file's bytes, decompressed. A source and a folder have none.
    pub content: Option<Vec<u8>>,
}

/// One row, with a cell for each column.
pub(super) type Record = Vec<Cell>;

/// One value of a record. Cells are equal if they are shown alike, so a NaN equals itself.
#[derive(Clone)]
pub(super) struct Cell {
    /// The value as it is shown. `None` for a null.
    pub text: Option<String>,
    /// The value as a predicate sees it, if predicates cover its type.
    pub value: Option<Value>,
}

/// One test of a rule on a sample, with all that its failure must name.
pub(super) struct Trial<'a> {
    pub sample: &'a Sample,
    pub rule: Rule,
    pub split_size: u64,
    pub detail: String,
}

impl Sample {
    /// Reads a sample whole, and checks that it can show anything.
    pub fn open(format: AnyInput, files: Files) -> Result<Self, Failure> {
        let fail = |why: &dyn fmt::Display| Failure {
            rule: Rule::WholeRead,
            message: format!("by {}: {why}", files.path()),
        };
        let sample = Self::read_whole(format, &files).map_err(|error| fail(&error))?;
        let has_several = sample.input.files().len() > 1 && !sample.format.about().lists;
        if sample.records.is_empty() || has_several {
            return Err(fail(
                &"a sample must be one file or source, and have records",
            ));
        }
        let is_all_null = sample
            .records
            .iter()
            .flatten()
            .all(|cell| cell.text.is_none());
        if is_all_null {
            return Err(fail(
                &"every value is null; the keys of its records must be spelled as its columns are",
            ));
        }
        Ok(sample)
    }

    fn read_whole(format: AnyInput, files: &Files) -> Result<Self> {
        let input = open(&format, files)?;
        let batches = read(&input, WHOLE, &Scan::default())?;

        // A format may have listed the members of an archive, and the sample's bytes are the archive's.
        let first = match &input.files()[0] {
            FileInfo {
                content: Content::Member(member),
                ..
            } => member.archive.clone(),
            other => other.clone(),
        };
        let is_in_folder = format.about().lists && first.path != files.path();
        let mut content = None;
        if first.is_file && !is_in_folder {
            let mut bytes = Vec::new();
            Source::new(first).stream(0)?.read_to_end(&mut bytes)?;
            content = Some(bytes);
        }

        let size = input.files().iter().map(|file| file.size).sum();
        let folder = tempfile::tempdir()?;
        let records = records(&batches)?;
        Ok(Self {
            format,
            files: files.clone(),
            folder,
            input,
            batches,
            records,
            size,
            content,
        })
    }

    pub fn format_lists(&self) -> bool {
        self.format.about().lists
    }

    pub fn trial(&self, rule: Rule, split_size: u64, detail: impl Into<String>) -> Trial<'_> {
        Trial {
            sample: self,
            rule,
            split_size,
            detail: detail.into(),
        }
    }

    /// Opens the sample afresh, with `format` or else its own. The input knows nothing that earlier
    /// reads have learnt.
    pub fn reopen(&self, format: Option<&AnyInput>) -> Result<Input> {
        open(format.unwrap_or(&self.format), &self.files)
    }

    /// Opens the sample with the schema that a quick look gives.
    pub fn sampled(&self) -> Result<Input> {
        self.files.open_by(
            Ok(self.format.clone()),
            self.files.options().clone(),
            Depth::Sample,
        )
    }

    /// Writes and opens a file of the sample's kind, with this content. Its name ends in `codec`.
    pub fn variant(&self, content: &[u8], codec: &str) -> Result<Input> {
        let (extension, _) = codec::extension_and_codec(self.files.path());
        let extension = extension.unwrap_or("data".into());
        let path = self
            .folder
            .path()
            .join(format!("sample.{extension}{codec}"));
        fs::write(&path, content)?;
        open(&self.format, &self.files.at(&path))
    }
}

/// Opens files with a schema that is inferred from all their records.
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

/// The records of all the splits of `input`, in order.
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
    /// The failure of this trial, for the reason `why`.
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

    /// Fails, with the first record that differs, unless `found` is `expected`.
    pub fn compare(&self, found: Result<Vec<Record>>, expected: &[Record]) -> Result<(), Failure> {
        let found = found.map_err(|error| self.fail(error))?;
        let longest = found.len().max(expected.len());
        let Some(at) = (0..longest).find(|&at| found.get(at) != expected.get(at)) else {
            return Ok(());
        };
        let show = |record: Option<&Record>| {
            record.map_or("no more records".into(), |record| format!("{record:?}"))
        };
        Err(self.fail(format_args!(
            "record {} differs\n  expected: {} (of {} in all)\n     found: {} (of {})",
            at + 1,
            show(expected.get(at)),
            expected.len(),
            show(found.get(at)),
            found.len()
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
