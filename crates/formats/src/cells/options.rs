//! What users can say of how values are spelled, and cells seen through that.

use chrono::{DateTime, NaiveDate, NaiveDateTime, format::StrftimeItems};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cell, Cells};

/// How values are spelled.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CellOptions {
    /// point or comma. Without it, each column's is detected
    pub(super) decimal: Option<Decimal>,
    /// dmy or mdy, for dates such as 01/02/2024
    pub(super) date_order: Option<DateOrder>,
    /// One more spelling of dates or times, such as %d/%m/%y or %Y%m%d
    date_format: Option<DateFormat>,
    /// One more spelling of null, such as -, in columns of any type
    null_value: Option<String>,
    /// false reads every column as text
    pub(super) infer_types: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct DateFormat(String);

/// Cells with the user's null as an empty one, and the user's dates in ISO 8601.
pub(crate) struct Respelled<'a, C> {
    cells: &'a C,
    options: &'a CellOptions,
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
        }
    }
}

impl CellOptions {
    pub fn with_decimal_point() -> Self {
        Self {
            decimal: Some(Decimal::Point),
            ..Self::default()
        }
    }

    pub fn respells(&self) -> bool {
        self.date_format.is_some() || self.null_value.is_some()
    }

    /// `dates` are the columns that hold dates or times. While that is unknown, any may.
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
        is_valid
            .then_some(Self(format))
            .ok_or("give a pattern of strftime, such as %d/%m/%y %H:%M")
    }
}

impl DateFormat {
    fn iso(&self, text: &[u8]) -> Option<String> {
        let text = str::from_utf8(text).ok()?;
        let format = &*self.0;
        let zoned = DateTime::parse_from_str(text, format)
            .map(|moment| format!("{:?}Z", moment.naive_utc()));
        let local =
            |_| NaiveDateTime::parse_from_str(text, format).map(|moment| format!("{moment:?}"));
        zoned
            .or_else(local)
            .or_else(|_| NaiveDate::parse_from_str(text, format).map(|day| day.to_string()))
            .ok()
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
        if self
            .options
            .null_value
            .as_ref()
            .is_some_and(|null| null.as_bytes() == &*cell.text)
        {
            return Cell {
                text: Default::default(),
                is_quoted: false,
            };
        }
        let format = self
            .options
            .date_format
            .as_ref()
            .filter(|_| self.dates.is_none_or(|all| all.contains(&column)));
        match format.and_then(|format| format.iso(&cell.text)) {
            Some(iso) => Cell {
                text: iso.into_bytes().into(),
                ..cell
            },
            None => cell,
        }
    }

    fn is_all_empty(&self, record: usize) -> bool {
        self.cells.is_all_empty(record)
    }
}
