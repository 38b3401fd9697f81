//! Spelling the cells of a sheet as a grid.

use std::io::Write;

use bytes::Bytes;
use calamine::{DataRef, Dimensions, ExcelDateTime};

use super::{
    area::{Area, Position},
    merges::{Cells, Merges},
};
use crate::{Error, Result, builtin::csv::grid::Grid};

/// A sheet of LibreOffice's may have this many rows, and one of Excel's a sixteenth of it.
const MAX_ROWS: u32 = 1 << 24;
/// 31 December 9999, in days from 1900.
const LAST_DAY: f64 = 2_958_465.0;

/// Takes the cells of a sheet in order, and gives its grid.
pub(super) struct Rows<'a> {
    area: Option<Area>,
    merges: Merges<'a>,
    grid: Grid,
    /// The row whose `cells` are being gathered.
    row: u32,
    cells: Cells<'a>,
    buffer: Vec<u8>,
}

impl<'a> Rows<'a> {
    /// Only the cells in `area` are kept, if there is one. Rows keep their numbers.
    pub fn new(area: Option<Area>, merged_areas: Vec<Dimensions>) -> Self {
        Self {
            area,
            merges: Merges::new(merged_areas),
            grid: Grid::default(),
            row: 0,
            cells: Cells::new(),
            buffer: Vec::new(),
        }
    }

    pub fn add(&mut self, (row, column): Position, value: DataRef<'a>) -> Result<()> {
        if is_empty(&value) {
            return Ok(());
        }
        if row >= MAX_ROWS {
            return Err(Error::malformed(
                "a cell lies below the last row that a sheet can have",
            ));
        }
        if row != self.row {
            self.end_row()?;
            self.row = row;
        }
        self.cells.push((column, value));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Bytes> {
        self.end_row()?;
        self.grid.finish()
    }

    fn end_row(&mut self) -> Result<()> {
        self.cells.sort_by_key(|&(column, _)| column);
        self.merges.fill(self.row, &mut self.cells);
        for (column, value) in self.cells.drain(..) {
            if self
                .area
                .as_ref()
                .is_some_and(|area| !area.contains((self.row, column)))
            {
                continue;
            }
            let (row, column) = (self.row as usize, column as usize);
            match &value {
                DataRef::String(text) => self.grid.add_text(row, column, text)?,
                DataRef::SharedString(text) => self.grid.add_text(row, column, text)?,
                other => {
                    self.buffer.clear();
                    spell(other, &mut self.buffer)?;
                    self.grid.add_value(row, column, &self.buffer)?;
                }
            }
        }
        Ok(())
    }
}

/// Whether a cell shows nothing.
pub(super) fn is_empty(value: &DataRef) -> bool {
    match value {
        DataRef::Empty | DataRef::SharedString("") => true,
        DataRef::String(text) => text.is_empty(),
        _ => false,
    }
}

/// Spells a value that is not text. An error such as `#DIV/0!` is a null, which keeps its row from being blank.
fn spell(value: &DataRef, buffer: &mut Vec<u8>) -> Result<()> {
    match value {
        DataRef::Int(number) => write!(buffer, "{number}")?,
        DataRef::Float(number) => spell_number(*number, buffer),
        DataRef::Bool(truth) => write!(buffer, "{truth}")?,
        DataRef::DateTime(moment) => spell_moment(moment, buffer)?,
        DataRef::DateTimeIso(text) => {
            buffer.extend(text.replace(',', ".").bytes().filter(u8::is_ascii_graphic))
        }
        DataRef::DurationIso(text) => spell_clock(iso_duration(text)?, buffer)?,
        DataRef::Error(_) => buffer.extend_from_slice(br"\N"),
        DataRef::Empty | DataRef::String(_) | DataRef::SharedString(_) => {}
    }
    Ok(())
}

/// A sheet has only doubles. A whole one is spelled as an integer, if a double counts exactly that far.
fn spell_number(number: f64, buffer: &mut Vec<u8>) {
    let mut digits = [0; lexical_core::BUFFER_SIZE];
    if number.fract() == 0.0 && number.abs() < (1_u64 << 53) as f64 {
        buffer.extend_from_slice(lexical_core::write(number as i64, &mut digits));
    } else {
        buffer.extend_from_slice(lexical_core::write(number, &mut digits));
    }
}

/// Spells a number that is shown as a date, a time of day or a duration, in either date system.
fn spell_moment(moment: &ExcelDateTime, buffer: &mut Vec<u8>) -> Result<()> {
    let days = moment.as_f64();
    if moment.is_duration() || (0.0..1.0).contains(&days) {
        return spell_clock(days * 86_400.0, buffer);
    }
    if !(0.0..LAST_DAY + 1.0).contains(&days) {
        spell_number(days, buffer);
        return Ok(());
    }

    let (year, month, day, hour, minute, second, millisecond) = moment.to_ymd_hms_milli();
    let push_digits = |buffer: &mut Vec<u8>, before: &[u8], number: u8| {
        buffer.extend_from_slice(before);
        buffer.extend([b'0' + number / 10, b'0' + number % 10]);
    };
    push_digits(buffer, b"", (year / 100) as u8);
    push_digits(buffer, b"", (year % 100) as u8);
    push_digits(buffer, b"-", month);
    push_digits(buffer, b"-", day);
    if days.fract() != 0.0 {
        push_digits(buffer, b" ", hour);
        push_digits(buffer, b":", minute);
        push_digits(buffer, b":", second);
    }
    if millisecond > 0 {
        write!(buffer, ".{millisecond:03}")?;
    }
    Ok(())
}

/// Spells `seconds` as hours, minutes and seconds.
fn spell_clock(seconds: f64, buffer: &mut Vec<u8>) -> Result<()> {
    let sign = if seconds < 0.0 { "-" } else { "" };
    let millis = (seconds.abs() * 1000.0).round() as u64;
    let whole = millis / 1000;
    write!(
        buffer,
        "{sign}{:02}:{:02}:{:02}",
        whole / 3600,
        whole / 60 % 60,
        whole % 60
    )?;
    if !millis.is_multiple_of(1000) {
        write!(buffer, ".{:03}", millis % 1000)?;
    }
    Ok(())
}

/// The seconds in a duration such as `PT12H30M05S`, which is how an `.ods` file has a time.
fn iso_duration(text: &str) -> Result<f64> {
    let invalid = || Error::malformed(format!("'{text}' is not a time"));
    let mut seconds = 0.0;
    for part in text.split_inclusive(['D', 'H', 'M', 'S']) {
        let part = part.trim_start_matches(['-', 'P', 'T']);
        let (number, unit) = part
            .split_at_checked(part.len().saturating_sub(1))
            .ok_or_else(invalid)?;
        let unit = match unit {
            "D" => 86_400.0,
            "H" => 3_600.0,
            "M" => 60.0,
            "S" => 1.0,
            _ => return Err(invalid()),
        };
        seconds += unit * number.parse::<f64>().map_err(|_| invalid())?;
    }
    Ok(if text.starts_with('-') {
        -seconds
    } else {
        seconds
    })
}
