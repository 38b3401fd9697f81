//! The options for reading CSV.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{dialect::Escaping, doubts::Choice};
use crate::{cells::CellOptions, lines::TextOptions};

pub(super) const DEFAULT_MAX_COLUMNS: usize = 100_000;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct CsvOptions {
    /// One character, or tab. Without it, one of , ; | tab is detected
    pub delimiter: Option<Character>,
    /// One character, or none. Without it: "
    pub quote: Option<Quote>,
    /// quote if a quote is doubled, backslash as in Spark, or dump as in MySQL and PostgreSQL.
    /// Without it, it is detected
    pub escape: Option<Escaping>,
    /// One character. The lines that start with it are skipped
    pub comment: Option<Character>,
    /// true if a column of only quoted values is text
    pub quoted_text: bool,
    /// true if each row starts with a name that the header lacks, as R writes it. Without it, that
    /// is detected
    pub row_names: Option<bool>,
    /// true to read as Spark does: spaces, \N and rows of bare separators are kept, and a header's
    /// name that the schema lacks is matched by position
    pub verbatim: bool,
    /// pad or fail. Without it, rows with too few fields are padded if most rows have too few
    pub short_rows: Option<ShortRows>,
    /// With a schema, the fewest columns that a file without a header may have. The schema's others are null
    pub(super) min_columns: Option<usize>,
    #[serde(flatten)]
    pub table: TableOptions,
    #[serde(flatten)]
    pub text: TextOptions,
    /// Refuse a file with more
    pub max_columns: usize,
}

/// Where a table lies among other rows, and how its values are spelled. A sheet of a workbook has
/// these options too.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TableOptions {
    /// true or false. Without it, the header is detected
    pub(super) header: Option<bool>,
    /// The number of lines above the header. Without it, they are detected
    pub(super) skip_lines: Option<usize>,
    /// The number of lines to leave out at the end, not counting blank ones
    pub(super) skip_last_lines: usize,
    /// What to do about rows of units or questions under the header: fail, skip or keep
    pub(super) units_row: Choice,
    /// What to do about a last row of totals: fail, skip or keep
    pub(super) totals_row: Choice,
    #[serde(flatten)]
    pub(super) cells: CellOptions,
}

impl TableOptions {
    /// The options for a table that a program has written, and that has nothing above it or below it.
    pub fn of_bare_table(header: Option<bool>) -> Self {
        Self {
            header,
            skip_lines: Some(0),
            units_row: Choice::Keep,
            totals_row: Choice::Keep,
            ..Self::default()
        }
    }
}

/// What to do about a row with fewer fields than the header.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum ShortRows {
    Pad,
    Fail,
}

impl CsvOptions {
    /// The byte with which the user says that comments start.
    pub fn comment_mark(&self) -> Option<u8> {
        self.comment.map(|Character(mark)| mark)
    }
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            quote: None,
            escape: None,
            comment: None,
            quoted_text: false,
            row_names: None,
            verbatim: false,
            short_rows: None,
            min_columns: None,
            table: TableOptions::default(),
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
