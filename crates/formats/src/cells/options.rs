//! The options that say how values are spelled, and a view of cells that applies them.

use chrono::{DateTime, NaiveDate, NaiveDateTime, format::StrftimeItems};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cell, Cells};
use crate::{Error, Result};

/// How values are spelled.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CellOptions {
    /// point or comma. Without it, each column's is detected
    pub(super) decimal: Option<Decimal>,
    /// dmy, mdy or ymd, for dates such as 01/02/2024 or 01/02/03
    pub(super) date_order: Option<DateOrder>,
    /// One more spelling of dates or times, such as %Y%m%d
    date_format: Option<DateFormat>,
    /// One more spelling of null, such as -, in columns of any type
    null_value: Option<String>,
    /// false reads every column as text
    infer_types: bool,
    /// Columns that are read as text, with commas between their names
    text_columns: Option<String>,
}

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Decimal {
    Point,
    Comma,
}

/// Whether the day, the month or the year comes first in a date.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

/// A valid pattern of `strftime`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct DateFormat(String);

/// Cells with the user's null as an empty one, and the user's dates in ISO 8601.
pub(crate) struct Respelled<'a, C> {
    cells: &'a C,
    options: &'a CellOptions,
    /// The columns that hold dates or times. `None` if any column may.
    dates: Option<&'a [usize]>,
}

impl Default for CellOptions {
    fn default() -> Self {
        Self {
            decimal: None,
            date_order: None,
            date_format: None,
            null_value: None,
            infer_types: true,
            text_columns: None,
        }
    }
}

impl CellOptions {
    /// These options, with a point as the decimal mark unless the user has chosen one.
    pub fn or_decimal_point(self) -> Self {
        Self {
            decimal: self.decimal.or(Some(Decimal::Point)),
            ..self
        }
    }

    /// The names in the option `text_columns`, in lower case.
    fn text_columns(&self) -> impl Iterator<Item = String> {
        let names = self.text_columns.iter().flat_map(|list| list.split(','));
        names.map(|name| name.trim().to_lowercase())
    }

    /// Whether the type of the column `name` is to be inferred.
    pub(super) fn infers_type_of(&self, name: &str) -> bool {
        self.infer_types && !self.text_columns().any(|text| text == name.to_lowercase())
    }

    /// Fails if the option `text_columns` names a column that is not among `names`.
    pub fn check_text_columns(&self, names: &[&str]) -> Result<()> {
        let is_known = |wanted: &String| names.iter().any(|name| name.to_lowercase() == *wanted);
        match self.text_columns().find(|wanted| !is_known(wanted)) {
            None => Ok(()),
            Some(unknown) => Err(Error::refused(format!(
                "the option text_columns names '{unknown}', and the columns are {}",
                names.join(", ")
            ))),
        }
    }

    /// Whether [`respelled`](Self::respelled) can change any cell.
    pub fn respells(&self) -> bool {
        self.date_format.is_some() || self.null_value.is_some()
    }

    /// A view of `cells` that applies the user's spellings of nulls and dates. `dates` lists the
    /// columns that hold dates or times, and is `None` while that is unknown.
    pub fn respelled<'a, C>(
        &'a self,
        cells: &'a C,
        dates: Option<&'a [usize]>,
    ) -> Respelled<'a, C> {
        Respelled {
            cells,
            options: self,
            dates,
        }
    }
}

impl TryFrom<String> for DateFormat {
    type Error = &'static str;

    fn try_from(format: String) -> Result<Self, Self::Error> {
        let is_valid = format.contains('%') && StrftimeItems::new(&format).parse().is_ok();
        if !is_valid {
            return Err("give a pattern of strftime, such as %d/%m/%y %H:%M");
        }
        Ok(Self(format))
    }
}

impl DateFormat {
    /// Respells `text` in ISO 8601, if it has this format.
    fn iso(&self, text: &[u8]) -> Option<String> {
        let text = str::from_utf8(text).ok()?;
        let format = &*self.0;
        if let Ok(zoned) = DateTime::parse_from_str(text, format) {
            return Some(format!("{:?}Z", zoned.naive_utc()));
        }
        if let Ok(local) = NaiveDateTime::parse_from_str(text, format) {
            return Some(format!("{local:?}"));
        }
        let date = NaiveDate::parse_from_str(text, format).ok()?;
        Some(date.to_string())
    }
}

// SAFETY: a cell is empty, or the bytes of a `String`, or the unchanged cell at the same place in
// `C`, which has the same bounds and makes the same promise.
unsafe impl<C: Cells> Cells for Respelled<'_, C> {
    fn len(&self) -> usize {
        self.cells.len()
    }

    fn width(&self) -> usize {
        self.cells.width()
    }

    #[inline]
    fn cell(&self, record: usize, column: usize) -> Cell<'_> {
        let cell = self.cells.cell(record, column);
        if let Some(null) = &self.options.null_value
            && null.as_bytes() == &*cell.text
        {
            return Cell {
                text: Default::default(),
                is_quoted: false,
            };
        }
        if let Some(format) = &self.options.date_format
            && self.dates.is_none_or(|dates| dates.contains(&column))
            && let Some(iso) = format.iso(&cell.text)
        {
            return Cell {
                text: iso.into_bytes().into(),
                ..cell
            };
        }
        cell
    }

    fn is_all_empty(&self, record: usize) -> bool {
        self.cells.is_all_empty(record)
    }
}
