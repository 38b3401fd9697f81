//! CSV for spreadsheets, which guess the encoding, run formulas, and turn any digits into a number
//! of 15 places.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, SchemaRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{options::Character, write::quote};
use crate::{BatchWriter, OutputFormat, Result, Sink};

/// The number of significant digits that a spreadsheet keeps.
const KEPT_DIGITS: usize = 15;

/// The output format `excel-csv`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ExcelCsv {
    /// One character. A semicolon also gives decimal commas
    delimiter: Character,
}

impl Default for ExcelCsv {
    fn default() -> Self {
        Self {
            delimiter: Character(b','),
        }
    }
}

impl OutputFormat for ExcelCsv {
    const NAME: &str = "excel-csv";
    /// Plain CSV is registered later, so the extension alone never chooses this.
    const EXTENSIONS: &[&str] = &["csv"];
    const HAS_INDEPENDENT_ROWS: bool = true;

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let mut writer = ExcelWriter {
            sink,
            delimiter: self.delimiter.0,
            buffer: "\u{feff}".into(),
        };
        for (column, field) in schema.fields().iter().enumerate() {
            writer.write_field(column, field.name(), &DataType::Utf8);
        }
        writer.buffer.extend(b"\r\n");
        Ok(Box::new(writer))
    }
}

struct ExcelWriter<'a> {
    sink: Sink<'a>,
    delimiter: u8,
    buffer: Vec<u8>,
}

impl ExcelWriter<'_> {
    /// Appends one field to the buffer. Text is always quoted, so that no reader's other separator
    /// can start a cell inside it.
    fn write_field(&mut self, column: usize, text: &str, data_type: &DataType) {
        if column > 0 {
            self.buffer.push(self.delimiter);
        }
        if text.is_empty() {
            return;
        }

        let is_number = data_type.is_numeric() && text.bytes().any(|byte| byte.is_ascii_digit());
        let is_plain = is_number || matches!(data_type, DataType::Boolean | DataType::Date32);
        let would_change = if is_number {
            !data_type.is_floating() && is_too_long_for_a_sheet(text)
        } else {
            is_misread(text)
        };
        if would_change {
            // An apostrophe makes a spreadsheet take the rest for text.
            quote(format!("'{text}").as_bytes(), &mut self.buffer);
        } else if is_number && self.delimiter == b';' {
            self.buffer.extend(text.replace('.', ",").bytes());
        } else if is_plain && !text.as_bytes().contains(&self.delimiter) {
            self.buffer.extend(text.bytes());
        } else {
            quote(text.as_bytes(), &mut self.buffer);
        }
    }
}

/// Whether `number` has more significant digits than a spreadsheet keeps.
pub(crate) fn is_too_long_for_a_sheet(number: &str) -> bool {
    number
        .trim_matches(['-', '0', '.'])
        .bytes()
        .filter(u8::is_ascii_digit)
        .count()
        > KEPT_DIGITS
}

/// Whether a spreadsheet would take this text for a formula, or for a number with fewer digits.
fn is_misread(text: &str) -> bool {
    let is_digits = text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_digit());
    text.starts_with(['\t', '\r'])
        || text
            .trim_start()
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || (is_digits && (text.starts_with('0') || text.len() > KEPT_DIGITS))
}

impl BatchWriter for ExcelWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        const MOMENT: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");
        let options = FormatOptions::new()
            .with_timestamp_format(MOMENT)
            .with_timestamp_tz_format(MOMENT);
        let arrays = crate::builtin::json::nested_as_text(batch)?;
        let columns = arrays
            .iter()
            .map(|array| ArrayFormatter::try_new(array, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;

        for row in 0..batch.num_rows() {
            for (column, values) in columns.iter().enumerate() {
                let text = values.value(row).try_to_string()?;
                self.write_field(column, &text, batch.column(column).data_type());
            }
            self.buffer.extend(b"\r\n");
        }
        Ok(self.sink.write_all(&std::mem::take(&mut self.buffer))?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.sink.write_all(&self.buffer)?)
    }
}
