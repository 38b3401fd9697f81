//! Writing one sheet of typed cells under a frozen header.
//!
//! Text is never a formula. A value that a spreadsheet would change, such as a number of over 15 digits
//! or a date before 1900, is written as text.

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, SchemaRef};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    BatchWriter, Error, OutputFormat, Result, Sink,
    builtin::{csv::is_too_long_for_a_sheet, json::nested_as_text},
    schema::Unit,
};

/// The rows of a sheet, of which the header takes one.
const MAX_ROWS: u32 = 1_048_576;
const MAX_COLUMNS: usize = 16_384;
const SECONDS_IN_DAY: f64 = 86_400.0;

/// The output format `xlsx`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct WorkbookOutput {
    /// The sheet's name
    sheet: String,
}

impl Default for WorkbookOutput {
    fn default() -> Self {
        Self {
            sheet: "Sheet1".into(),
        }
    }
}

struct SheetWriter<'a> {
    /// It keeps the rows in a temporary file until it is saved.
    workbook: Workbook,
    /// How the values of each column are shown.
    formats: Vec<Format>,
    next_row: u32,
    sink: Sink<'a>,
}

impl OutputFormat for WorkbookOutput {
    const NAME: &str = "xlsx";
    const EXTENSIONS: &[&str] = &["xlsx"];

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let fields = schema.fields();
        if fields.len() > MAX_COLUMNS {
            return Err(Error::refused(format!(
                "a sheet holds at most 16,384 columns, and there are {}",
                fields.len()
            )));
        }

        let mut workbook = Workbook::new();
        let sheet = workbook
            .add_worksheet_with_constant_memory()
            .map_err(unwritable)?;
        sheet.set_name(&self.sheet).map_err(unwritable)?;
        sheet.set_freeze_panes(1, 0).map_err(unwritable)?;
        let bold = Format::new().set_bold();
        for (column, field) in (0..).zip(fields) {
            let is_moment = matches!(field.data_type(), DataType::Timestamp(..));
            let least_width = if is_moment { 20 } else { 12 };
            let width = (field.name().chars().count() + 2).clamp(least_width, 60);
            sheet
                .set_column_width(column, width as f64)
                .map_err(unwritable)?;
            sheet
                .write_string_with_format(0, column, field.name(), &bold)
                .map_err(unwritable)?;
        }
        Ok(Box::new(SheetWriter {
            workbook,
            formats: fields.iter().map(|field| format_of(field)).collect(),
            next_row: 1,
            sink,
        }))
    }
}

fn unwritable(cause: XlsxError) -> Error {
    match cause {
        XlsxError::IoError(error) => error.into(),
        XlsxError::MaxStringLengthExceeded => {
            Error::refused("a cell of a sheet holds at most 32,767 characters")
        }
        other => Error::refused(other),
    }
}

/// How a spreadsheet is to show the values of a column.
fn format_of(column: &Field) -> Format {
    let pattern = match (column.data_type(), Unit::of(column)) {
        (_, Some(unit)) => {
            let zero = unit.to_string();
            let is_whole = column.data_type().is_integer() || zero.contains("0.0");
            let zero = if is_whole {
                zero
            } else {
                zero.replace('0', "General")
            };
            // In quotes, a percent sign does not multiply by 100.
            zero.replace(unit.symbol(), &format!("\"{}\"", unit.symbol()))
        }
        (DataType::Date32 | DataType::Date64, _) => "yyyy-mm-dd".into(),
        (DataType::Timestamp(..), _) => "yyyy-mm-dd hh:mm:ss".into(),
        (DataType::Time32(_) | DataType::Time64(_), _) => "hh:mm:ss".into(),
        (DataType::Decimal128(_, scale @ 1..=15), _) => {
            format!("0.{}", "0".repeat(*scale as usize))
        }
        // In the general format, twelve digits get an exponent.
        (whole, _) if whole.is_integer() => "0".into(),
        _ => return Format::new(),
    };
    Format::new().set_num_format(pattern)
}

impl BatchWriter for SheetWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() > (MAX_ROWS - self.next_row) as usize {
            return Err(Error::refused(
                "a sheet holds at most 1,048,575 rows under its header; write fewer, or another format",
            ));
        }
        const MOMENT: Option<&str> = Some("%Y-%m-%dT%H:%M:%S%.f");
        let options = FormatOptions::new()
            .with_timestamp_format(MOMENT)
            .with_timestamp_tz_format(MOMENT);
        let arrays = nested_as_text(batch)?;
        let columns = arrays
            .iter()
            .map(|array| ArrayFormatter::try_new(array, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;

        let sheet = self.workbook.worksheet_from_index(0).map_err(unwritable)?;
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            for (column, field) in batch.schema_ref().fields().iter().enumerate() {
                text.clear();
                columns[column].value(row).write(&mut text)?;
                if text.is_empty() {
                    continue;
                }
                let cell = (self.next_row, column as u16);
                write_cell(sheet, cell, &text, field.data_type(), &self.formats[column]).map_err(
                    |cause| {
                        let place = format!("row {}, column {}", self.next_row, field.name());
                        Error::refused(format!("{place}: {}", unwritable(cause)))
                    },
                )?;
            }
            self.next_row += 1;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.workbook
            .save_to_writer(&mut self.sink)
            .map_err(unwritable)
    }
}

/// Writes the value of a `data_type` that is spelled as `text`.
fn write_cell(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    text: &str,
    data_type: &DataType,
    format: &Format,
) -> Result<(), XlsxError> {
    if *data_type == DataType::Boolean {
        sheet.write_boolean(row, column, text == "true")?;
    } else if let Some(number) = as_number(text, data_type) {
        sheet.write_number_with_format(row, column, number, format)?;
    } else {
        sheet.write_string(row, column, text)?;
    }
    Ok(())
}

/// The number that a sheet has for a value. `None` if it has none that would keep the value.
fn as_number(text: &str, data_type: &DataType) -> Option<f64> {
    match data_type {
        DataType::Date32 | DataType::Date64 => serial_day(text.parse().ok()?),
        DataType::Timestamp(..) => {
            let moment: NaiveDateTime = text.parse().ok()?;
            Some(serial_day(moment.date())? + part_of_day(moment.time())?)
        }
        DataType::Time32(_) | DataType::Time64(_) => part_of_day(text.parse().ok()?),
        float if float.is_floating() => text.parse().ok().filter(|number: &f64| number.is_finite()),
        exact if exact.is_numeric() && !is_too_long_for_a_sheet(text) => {
            // Zeros at the end count too, since such a number would be read back as a double.
            text.parse().ok().filter(|number: &f64| number.abs() < 1e15)
        }
        _ => None,
    }
}

/// Days from 30 December 1899. Spreadsheets agree on them only from March 1900 on.
fn serial_day(date: NaiveDate) -> Option<f64> {
    let days = date.to_epoch_days() + 25_569;
    (61..=2_958_465).contains(&days).then_some(days.into())
}

/// A spreadsheet keeps no time that is finer than a millisecond.
fn part_of_day(time: NaiveTime) -> Option<f64> {
    let seconds = f64::from(time.num_seconds_from_midnight()) + f64::from(time.nanosecond()) / 1e9;
    time.nanosecond()
        .is_multiple_of(1_000_000)
        .then_some(seconds / SECONDS_IN_DAY)
}
