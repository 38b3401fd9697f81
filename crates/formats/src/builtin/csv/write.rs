//! Writing CSV that reads back the same: null is an empty field, and an empty or padded string is
//! quoted.

use std::io::Write;

use arrow_array::{
    ArrayRef, RecordBatch, StringViewArray,
    cast::AsArray,
    types::{Date32Type, Float64Type, Int64Type},
};
use arrow_buffer::NullBuffer;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Schema};
use chrono::{Datelike, NaiveDate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::head::is_comment;
use crate::{BatchWriter, Result, Sink, schema::Unit};

/// What goes before a quote inside quotes. Spark's option of that name takes the character itself.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Escape {
    #[serde(alias = "\"")]
    Quote,
    /// It goes before a backslash inside quotes too.
    #[serde(alias = "\\")]
    Backslash,
}

/// Writes batches as CSV.
pub(super) struct CsvWriter<'a> {
    sink: Sink<'a>,
    delimiter: u8,
    escape: Escape,
    /// The unit that each column's numbers are written with, if it has one.
    units: Vec<Option<Unit>>,
    /// The bytes that a field holds only inside quotes.
    is_special: [bool; 256],
    /// Holds the header until there are rows, so that a query that fails at once prints nothing.
    buffer: Vec<u8>,
}

/// One column of the batch that is being written.
struct Column<'a> {
    direct: Direct<'a>,
    /// Spells the values that are not written directly.
    formatter: ArrayFormatter<'a>,
    nulls: Option<NullBuffer>,
    unit: Option<Unit>,
}

impl Column<'_> {
    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}

/// The values of a column of one of the commonest types, which are written without going through a
/// `String`.
enum Direct<'a> {
    Texts(&'a StringViewArray),
    Integers(&'a [i64]),
    Days(&'a [i32]),
    /// Doubles with a unit, which never get an exponent.
    Amounts(&'a [f64], Unit),
    /// The column is left to Arrow's formatter.
    No,
}

impl<'a> CsvWriter<'a> {
    pub fn new(
        delimiter: u8,
        escape: Escape,
        schema: &Schema,
        has_header: bool,
        sink: Sink<'a>,
    ) -> Self {
        // In a file with one column, any of these would pass for its separator.
        let misleading: &[u8] = if has_header && schema.fields().len() == 1 {
            b",;\t|"
        } else {
            b""
        };
        let mut is_special = [false; 256];
        for &byte in misleading.iter().chain(&[delimiter, b'"', b'\r', b'\n']) {
            is_special[usize::from(byte)] = true;
        }

        let mut writer = Self {
            sink,
            delimiter,
            escape,
            units: schema
                .fields()
                .iter()
                .map(|field| Unit::of(field))
                .collect(),
            is_special,
            buffer: Vec::new(),
        };
        if has_header {
            for (position, field) in schema.fields().iter().enumerate() {
                if position > 0 {
                    writer.buffer.push(delimiter);
                }
                writer.write_text(field.name().as_bytes());
            }
            writer.buffer.push(b'\n');
        }
        writer
    }

    fn direct<'b>(&self, array: &'b ArrayRef, unit: Option<Unit>) -> Direct<'b> {
        match array.data_type() {
            DataType::Float64 if let Some(unit) = unit => {
                Direct::Amounts(array.as_primitive::<Float64Type>().values(), unit)
            }
            _ if unit.is_some() => Direct::No,
            DataType::Utf8View => Direct::Texts(array.as_string_view()),
            // With such a delimiter, a number or a date may need quotes.
            _ if matches!(self.delimiter, b'-' | b'0'..=b'9') => Direct::No,
            DataType::Int64 => Direct::Integers(array.as_primitive::<Int64Type>().values()),
            DataType::Date32 => Direct::Days(array.as_primitive::<Date32Type>().values()),
            _ => Direct::No,
        }
    }

    /// Appends the value at `row`. False if it is left to Arrow's formatter.
    fn write_direct(&mut self, values: &Direct, row: usize) -> bool {
        match values {
            Direct::Texts(texts) => self.write_text(texts.value(row).as_bytes()),
            Direct::Integers(numbers) => {
                let mut digits = [0; <i64 as lexical_core::FormattedSize>::FORMATTED_SIZE_DECIMAL];
                self.buffer
                    .extend_from_slice(lexical_core::write(numbers[row], &mut digits));
            }
            Direct::Days(days) if let Some(text) = spell_day(days[row]) => {
                self.buffer.extend_from_slice(&text)
            }
            Direct::Amounts(numbers, unit) => {
                self.write_text(unit.spell(&numbers[row].to_string()).as_bytes())
            }
            _ => return false,
        }
        true
    }

    /// Appends `text`, in quotes if it would not read back the same without.
    fn write_text(&mut self, text: &[u8]) {
        let needs_quotes = text.is_empty()
            || text.trim_ascii().len() < text.len()
            || text
                .iter()
                .fold(false, |any, &byte| any | self.is_special[usize::from(byte)])
            || text.starts_with("\u{feff}".as_bytes())
            // These would read back as a null, or as a comment.
            || text == b"\\N" || is_comment(text, 0);
        if !needs_quotes {
            self.buffer.extend_from_slice(text);
            return;
        }
        match self.escape {
            Escape::Quote => quote(text, &mut self.buffer),
            Escape::Backslash => quote_with_backslashes(text, &mut self.buffer),
        }
    }
}

fn quote_with_backslashes(text: &[u8], buffer: &mut Vec<u8>) {
    buffer.push(b'"');
    for &byte in text {
        if matches!(byte, b'"' | b'\\') {
            buffer.push(b'\\');
        }
        buffer.push(byte);
    }
    buffer.push(b'"');
}

/// Appends `text` in quotes, with each quote inside it doubled.
pub(super) fn quote(text: &[u8], buffer: &mut Vec<u8>) {
    // Make room for the worst case. Filling it with quotes writes the opening and the closing one.
    let start = buffer.len() + 1;
    buffer.resize(start + 2 * text.len() + 1, b'"');
    let (_, _, length) = csv_core::quote(text, &mut buffer[start..], b'"', b'\\', true);
    buffer.truncate(start + length + 1);
}

/// Spells days since 1970 as `YYYY-MM-DD`. `None` unless the year is from 0 to 9999.
fn spell_day(days: i32) -> Option<[u8; 10]> {
    let date = NaiveDate::from_epoch_days(days).filter(|date| (0..=9999).contains(&date.year()))?;
    let pairs = [
        date.year() as u32 / 100,
        date.year() as u32 % 100,
        date.month(),
        date.day(),
    ];
    let [[a, b], [c, d], [e, f], [g, h]] =
        pairs.map(|pair| [b'0' + (pair / 10) as u8, b'0' + (pair % 10) as u8]);
    Some([a, b, c, d, b'-', e, f, b'-', g, h])
}

impl BatchWriter for CsvWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let options = FormatOptions::new();
        let arrays = crate::builtin::json::nested_as_text(batch)?;
        let mut columns = Vec::with_capacity(arrays.len());
        for (array, &unit) in arrays.iter().zip(&self.units) {
            columns.push(Column {
                unit,
                direct: self.direct(array, unit),
                formatter: ArrayFormatter::try_new(array, &options)?,
                nulls: array.logical_nulls(),
            });
        }

        let mut text = String::new();
        for row in 0..batch.num_rows() {
            // Bare separators would read back as a blank line.
            let is_all_null = columns.iter().all(|column| column.is_null(row));
            for (position, column) in columns.iter().enumerate() {
                if position > 0 {
                    self.buffer.push(self.delimiter);
                }
                if is_all_null {
                    self.write_text(b"");
                } else if !column.is_null(row) {
                    let is_written = self.write_direct(&column.direct, row);
                    if !is_written {
                        text.clear();
                        column.formatter.value(row).write(&mut text)?;
                        if let Some(unit) = column.unit {
                            text = unit.spell(&text);
                        }
                        self.write_text(text.as_bytes());
                    }
                }
            }
            self.buffer.push(b'\n');
        }
        self.sink.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.sink.write_all(&self.buffer)?)
    }
}
