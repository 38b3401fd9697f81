//! Spark's option `mode`, which says what becomes of the malformed records in CSV and JSON.
//!
//! The engine's own readers fail on such a record. Where a job asks to keep or to drop them, the files are
//! read as lines, and `from_csv` or `from_json` parses each.

use fatwood_core::Files;
use fatwood_sql::{
    Column, DataFrame, DataType, Schema, Session,
    functions::{call, col, lit},
    internal::in_backticks,
};

use super::{Options, TimeFormat, files::load};
use crate::{
    data::names::are_alike,
    error::{Result, invalid},
};

/// The column that has the text of each record. No folder is likely to have this name.
pub const LINE: &str = "_text_of_record";
/// The column that has each parsed record.
const RECORD: &str = "_parsed_record";
const COLUMN_OPTION: &str = "columnNameOfCorruptRecord";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    FailFast,
    /// What cannot be read of a record is null.
    Permissive,
    DropMalformed,
}

/// What a job has asked for.
pub struct Malformed {
    pub mode: Mode,
    /// The name of the column that gets the text of each malformed record, if the schema has it.
    pub column: String,
    /// Whether the job has named that column, in an option or in its schema.
    pub is_wanted: bool,
    /// Whether a record may span lines.
    pub is_multi_line: bool,
}

impl Malformed {
    /// Spark's default mode is `PERMISSIVE`. Here it is that only if the job looks at the malformed records.
    pub fn take_from(options: &mut Options, schema: Option<&Schema>) -> Result<Self> {
        let named_column = options.take(&[COLUMN_OPTION]);
        let is_named = named_column.is_some();
        let column = named_column.unwrap_or("_corrupt_record".into());
        let is_wanted = is_named || schema.is_some_and(|schema| has_column(schema, &column));
        let mode = options.take(&["mode"]).map(|mode| mode.to_uppercase());
        let mode = match mode.as_deref() {
            None if is_wanted => Mode::Permissive,
            None | Some("FAILFAST") => Mode::FailFast,
            Some("PERMISSIVE") => Mode::Permissive,
            Some("DROPMALFORMED") => Mode::DropMalformed,
            Some(other) => {
                return Err(invalid(format!(
                    "the mode {other} is not PERMISSIVE, DROPMALFORMED or FAILFAST"
                )));
            }
        };
        Ok(Self {
            mode,
            column,
            is_wanted,
            is_multi_line: options.take_flag("multiLine")?,
        })
    }

    /// Whether the files are to be read as lines.
    pub fn needs_lines(&self) -> bool {
        self.mode != Mode::FailFast && !self.is_multi_line
    }

    /// Whether `schema` has the column for malformed records.
    pub fn is_in(&self, schema: &Schema) -> bool {
        has_column(schema, &self.column)
    }

    /// Parses the column [`LINE`] of `lines` into the columns of `schema`. The other columns of `lines`,
    /// which are those of folders, come last.
    pub fn parse(
        &self,
        lines: &DataFrame,
        parser: &LineParser,
        schema: &Schema,
    ) -> Result<DataFrame> {
        let folders = folder_columns(lines)?;
        let mut in_files = Schema::new();
        for field in schema.fields() {
            if !folders.iter().any(|name| are_alike(name, field.name())) {
                in_files = in_files.with(field.name(), field.data_type().clone());
            }
        }

        let mut parsed = in_files.clone();
        if self.mode == Mode::DropMalformed && !self.is_in(&parsed) {
            parsed = parsed.with(&self.column, DataType::String);
        }
        let mut rows = with_line_as(lines, parser.call(&parsed, &self.column).alias(RECORD))?;
        if self.mode == Mode::DropMalformed {
            rows = rows.filter(col(RECORD).field(&self.column).is_null())?;
        }

        let mut columns = Vec::new();
        for field in in_files.fields() {
            columns.push(col(RECORD).field(field.name()).alias(field.name()));
        }
        for name in &folders {
            let mut value = col(&in_backticks(name));
            let mut fields = schema.fields().iter();
            if let Some(field) = fields.find(|field| are_alike(field.name(), name)) {
                value = value.cast(field.data_type());
            }
            columns.push(value.alias(name));
        }
        rows.select(columns)
    }
}

fn has_column(schema: &Schema, name: &str) -> bool {
    schema.fields().iter().any(|field| field.name() == name)
}

/// The function that parses a line, and its options.
pub struct LineParser {
    pub function: &'static str,
    pub options: Vec<(&'static str, String)>,
    pub time_formats: Vec<TimeFormat>,
}

impl LineParser {
    fn call(&self, schema: &Schema, malformed_column: &str) -> Column {
        let mut options = vec![lit(COLUMN_OPTION), lit(malformed_column)];
        for (key, value) in &self.options {
            options.extend([lit(*key), lit(value)]);
        }
        for format in &self.time_formats {
            options.extend([lit(format.option), lit(&format.pattern)]);
        }
        let arguments = [col(LINE), lit(schema.to_string()), call("map", options)];
        call(self.function, arguments)
    }
}

/// The lines of `files` that are not blank, as the column [`LINE`]. The options say whether they have a header
/// and comments.
pub fn lines_of(session: &Session, files: Files, options: &Options) -> Result<DataFrame> {
    // Without quotes, and with a separator that no text has, a line is one field of CSV.
    let files = files
        .format("csv")
        .option("delimiter", "\u{1e}")
        .option("quote", "none")
        .option("verbatim", true)
        .option("totals_row", "keep");
    let schema = Schema::new().with(LINE, DataType::String);
    load(session, files, Some(&schema), options)
}

/// The columns of `lines` that folders give.
fn folder_columns(lines: &DataFrame) -> Result<Vec<String>> {
    let mut names = lines.columns()?;
    names.retain(|name| name != LINE);
    Ok(names)
}

/// `lines` with `value` in the place of the column [`LINE`]. Unlike `with_column`, a selection keeps
/// `input_file_name` within reach.
pub fn with_line_as(lines: &DataFrame, value: Column) -> Result<DataFrame> {
    let folders = folder_columns(lines)?;
    let folders = folders.iter().map(|name| col(&in_backticks(name)));
    lines.select([value].into_iter().chain(folders))
}

/// `files` as the engine's reader finds them if it skips their malformed records. This is only for their schema.
pub fn without_malformed(session: &Session, files: Files, options: &Options) -> Result<DataFrame> {
    // Only a job that reads the rows would write this file.
    let scratch = session.context().resources().scratch.path()?;
    let rejects = scratch.join("rejects.jsonl");
    let files = files.option("rejects", rejects.display());
    load(session, files, None, options)?.settled()
}
