//! The options for reading CSV.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::doubts::Choice;
use crate::{cells::CellOptions, lines::TextOptions};

pub(super) const DEFAULT_MAX_COLUMNS: usize = 100_000;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct CsvOptions {
    /// One character, or tab. Without it, one of , ; | tab is detected
    pub delimiter: Option<Character>,
    /// One character, or none. Without it: "
    pub quote: Option<Quote>,
    /// true or false. Without it, the header is detected
    pub header: Option<bool>,
    /// The number of lines above the header. Without it, they are detected
    pub skip_lines: Option<usize>,
    /// The number of lines to leave out at the end, not counting blank ones
    pub skip_last_lines: usize,
    /// What to do about a row of units under the header: fail, skip or keep
    pub units_row: Choice,
    /// What to do about a last row of totals: fail, skip or keep
    pub totals_row: Choice,
    #[serde(flatten)]
    pub cells: CellOptions,
    #[serde(flatten)]
    pub text: TextOptions,
    /// Refuse a file with more
    pub max_columns: usize,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            quote: None,
            header: None,
            skip_lines: None,
            skip_last_lines: 0,
            units_row: Choice::Fail,
            totals_row: Choice::Fail,
            cells: CellOptions::default(),
            text: TextOptions::default(),
            max_columns: DEFAULT_MAX_COLUMNS,
        }
    }
}

/// One ASCII character that is not a line ending.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Character(pub u8);

/// The character that quotes fields. `None` if quotes are ordinary text.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Quote(pub Option<u8>);

impl TryFrom<String> for Character {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.to_ascii_lowercase().as_bytes() {
            b"tab" | b"\\t" => Ok(Self(b'\t')),
            [byte] if !matches!(byte, b'\n' | b'\r') => Ok(Self(text.as_bytes()[0])),
            _ => Err("give one ASCII character"),
        }
    }
}

impl From<Character> for String {
    fn from(Character(byte): Character) -> Self {
        if byte == b'\t' {
            "tab".into()
        } else {
            char::from(byte).into()
        }
    }
}

impl TryFrom<String> for Quote {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() || text.eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        let Character(quote) = Character::try_from(text)?;
        Ok(Self(Some(quote)))
    }
}

impl From<Quote> for String {
    fn from(Quote(byte): Quote) -> Self {
        byte.map_or("none".into(), |byte| Character(byte).into())
    }
}
