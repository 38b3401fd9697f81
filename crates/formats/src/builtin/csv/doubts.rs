//! Rows that may or may not be data: units under the header, and totals or remarks at the end. The
//! user must say which.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::head::Row;
use crate::{
    Error,
    cells::{Amount, notation},
};

/// The labels of a row of totals, in lower case.
const TOTALS: &[&str] = &[
    "total",
    "totals",
    "grand total",
    "sum",
    "subtotal",
    "summe",
    "gesamt",
    "gesamtsumme",
    "totale",
    "totaal",
    "total général",
    "totalt",
    "sub-total",
    "sub total",
    "zwischensumme",
    "somme",
    "suma",
    "razem",
    "yhteensä",
    "итого",
    "合計",
    "合计",
];
/// How a remark under a table often starts, in lower case.
const REMARKS: &[&str] = &[
    "source",
    "note",
    "footnote",
    "quelle",
    "fuente",
    "exported",
    "generated",
    "printed",
    "copyright",
    "©",
    "* ",
];

/// What the user wants done about a row that may not be data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Choice {
    #[default]
    Fail,
    Skip,
    Keep,
}

/// The error that asks the user to choose. `what` is `units` or `totals`.
pub(super) fn question(what: &str, other_advice: &str) -> Error {
    Error::refused(format!(
        "this looks like a row of {what}, and not like data; \
         set the option {what}_row=skip or {what}_row=keep{other_advice}"
    ))
}

/// What the first records of a table are like. A last row that is unlike them may not be data.
#[derive(Debug, Default)]
pub(super) struct Habits {
    /// For each column, whether it has only numbers, dates or booleans.
    is_typed: Vec<bool>,
    /// The least number of cells that a record fills.
    least_filled: usize,
    /// Whether the last row of a short file has the sum of some column.
    ends_in_sum: bool,
}

impl Habits {
    /// The habits of the `records` in a file's head. `is_all` says that the file has no others.
    pub fn of(records: &[Row], width: usize, is_all: bool) -> Self {
        // The head may reach the totals, and remarks after them.
        let last = records.iter().rposition(|row| row.filled() > 1);
        let usual = &records[..last.unwrap_or(0)];
        let is_sum = |column: usize| {
            let last = records[last?].cells.get(column)?;
            let sum: f64 = Row::values(usual, column)
                .map(rough_value)
                .sum::<Option<_>>()?;
            Some(sum != 0.0 && (sum - rough_value(last)?).abs() <= sum.abs() / 1000.0)
        };
        Self {
            is_typed: (0..width).map(|at| Row::are_typed(usual, at)).collect(),
            least_filled: usual.iter().map(Row::filled).min().unwrap_or(0),
            ends_in_sum: is_all && usual.len() > 1 && (0..width).any(|at| is_sum(at) == Some(true)),
        }
    }

    /// Whether the first column has only numbers, dates or booleans.
    pub fn starts_typed(&self) -> bool {
        self.is_typed.first() == Some(&true)
    }

    /// Whether a last row's first cell with any text says that it is a total, and a later cell has a
    /// digit.
    ///
    /// A longer label counts if it ends in such a word. One that starts with it, as `Total Recall`
    /// does, counts only if the row is unlike the others.
    pub fn is_totals<C: AsRef<[u8]>>(&self, cells: &[C]) -> bool {
        const MAX_LABEL_BYTES: usize = 60;
        let mut filled = cells.iter().map(C::as_ref).enumerate();
        let Some((column, label)) = filled.find(|(_, cell)| !cell.is_empty()) else {
            return false;
        };
        if label.len() > MAX_LABEL_BYTES
            || !filled.any(|(_, cell)| cell.iter().any(u8::is_ascii_digit))
        {
            return false;
        }

        let label = String::from_utf8_lossy(label);
        let label = label.trim().trim_end_matches([':', ' ', '*']);
        let is_total = |word: &str| TOTALS.contains(&&*word.to_lowercase());
        let words: Vec<&str> = label.split([' ', ':', ',', '_']).collect();
        if is_total(label) || words.last().is_some_and(|word| is_total(word)) {
            return true;
        }
        let filled = cells.iter().filter(|cell| !cell.as_ref().is_empty());
        let is_unusual = self.is_typed.get(column) == Some(&true)
            || filled.count() < self.least_filled
            || self.ends_in_sum;
        let is_no_title = words
            .get(1)
            .is_some_and(|word| !word.starts_with(char::is_uppercase));
        let has_total = words.iter().any(|word| is_total(word));
        (has_total && is_unusual) || (is_total(words[0]) && is_no_title)
    }

    /// Whether a row near the end whose only text is `cell` is a remark on the table.
    pub fn is_remark(&self, cell: &[u8]) -> bool {
        let text = String::from_utf8_lossy(cell).to_lowercase();
        let is_sentence = text.split(' ').count() > 6;
        let starts_as_remark = REMARKS.iter().any(|start| text.starts_with(start));
        self.least_filled > 1 && (is_sentence || starts_as_remark)
    }
}

/// The value of a number whose only commas stand between thousands.
fn rough_value(text: &[u8]) -> Option<f64> {
    let mut buffer = Vec::new();
    let mut bare = match Amount::parse(text) {
        Some(amount) => amount.bare(&mut buffer).to_vec(),
        None => notation::is_number(text).then(|| text.to_vec())?,
    };
    bare.retain(|&byte| byte != b',');
    lexical_core::parse(&bare).ok()
}
