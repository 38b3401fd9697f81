//! Rows that may or may not be data: units under the header, and totals at the end. The user must
//! say which.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::head::Row;
use crate::{Error, cells::notation};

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
/// The units that are written without brackets, and the types that some exports give instead.
const UNITS: &str = "% ‰ ° °c °f $ € £ ¥ # eur usd gbp chf mm cm m km mi ft in mg g kg t lb lbs \
                     oz ml l ns ms s sec min h hr hours days years yr m/s km/h mph m2 m3 m² m³ \
                     w kw kwh v mv a hz pa hpa kpa bar ppm db deg degc pcs count units unit \
                     int integer float double number numeric date yyyy-mm-dd";

/// What the user wants done about a row that may not be data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Choice {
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

/// Whether `row` has no value, and has words above columns in which `body` has only values.
pub(super) fn is_units(row: &Row, body: &[Row]) -> bool {
    let is_above_values = |(column, cell): &(usize, &Vec<u8>)| {
        !notation::is_null(cell) && Row::are_typed(body, *column)
    };
    let words: Vec<String> = row
        .cells
        .iter()
        .enumerate()
        .filter(is_above_values)
        .map(|(_, cell)| String::from_utf8_lossy(cell).to_lowercase())
        .collect();
    let is_unit =
        |word: &String| word.starts_with(['(', '[']) || UNITS.split(' ').any(|unit| unit == word);
    let words_differ = words.iter().any(|word| *word != words[0]);
    let is_dashes = !words.is_empty() && row.cells.iter().flatten().all(|&byte| byte == b'-');
    !row.cells.iter().any(|cell| notation::is_typed(cell))
        && (words_differ || is_dashes || words.iter().any(is_unit))
}

/// Whether a row's first cell with any text says that it is a total, and a later cell has a digit.
pub(super) fn is_totals<C: AsRef<[u8]>>(mut cells: impl Iterator<Item = C>) -> bool {
    let Some(label) = cells.find(|cell| !cell.as_ref().is_empty()) else {
        return false;
    };
    if label.as_ref().len() >= 20 {
        return false;
    }
    let label = String::from_utf8_lossy(label.as_ref()).to_lowercase();
    TOTALS.contains(&label.trim_end_matches([':', ' ']))
        && cells.any(|cell| cell.as_ref().iter().any(u8::is_ascii_digit))
}
