//! Cells and ranges, by the names that spreadsheets give them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A cell's row and column, each counted from 0.
pub(super) type Position = (u32, u32);

/// A rectangle of cells, with both its corners. A side that the user has left open is at `u32::MAX`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Area {
    text: String,
    first: Position,
    last: Position,
}

impl Area {
    pub fn contains(&self, (row, column): Position) -> bool {
        (self.first.0..=self.last.0).contains(&row)
            && (self.first.1..=self.last.1).contains(&column)
    }
}

impl TryFrom<String> for Area {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let name = text.replace('$', "").to_ascii_uppercase();
        let (first, last) = name.split_once(':').unwrap_or((&name, ""));
        match (corner(first.trim(), 0), corner(last.trim(), u32::MAX)) {
            (Some(first), Some(last)) if first.0 <= last.0 && first.1 <= last.1 => {
                Ok(Self { text, first, last })
            }
            _ => Err("give cells such as B3:F100, B3:F or B:F"),
        }
    }
}

impl From<Area> for String {
    fn from(area: Area) -> Self {
        area.text
    }
}

/// The position that a name such as `B3`, `B` or `3` gives. What it leaves out is `open`.
fn corner(name: &str, open: u32) -> Option<Position> {
    let digits = name.trim_start_matches(|letter: char| letter.is_ascii_uppercase());
    let letters = &name[..name.len() - digits.len()];
    let row = match digits {
        "" => open,
        _ => digits.parse::<u32>().ok()?.checked_sub(1)?,
    };
    let column = match letters.len() {
        0 => open,
        1..=3 => {
            letters
                .bytes()
                .fold(0, |sum, letter| sum * 26 + u32::from(letter - b'A') + 1)
                - 1
        }
        _ => return None,
    };
    Some((row, column))
}

/// A cell's name, such as `B3`.
pub(super) fn cell_name((row, column): Position) -> String {
    rust_xlsxwriter::utility::row_col_to_cell(row, column as u16)
}
