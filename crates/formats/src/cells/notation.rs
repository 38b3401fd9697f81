//! How a column spells its values, where its type alone does not say.

use arrow_schema::Schema;
use serde::{Deserialize, Serialize};

use super::{
    Amount,
    calendar::{self, DateOrder},
};

/// The way in which a column spells its numbers or dates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Notation {
    /// `1234.5`, and dates with the day before the month.
    #[default]
    Plain,
    /// `1.234,5`
    DecimalComma,
    /// `1,234.5`
    ThousandsComma,
    /// Dates with the month before the day.
    MonthFirst,
    /// Dates that start with a year of two digits.
    YearFirst,
    /// Every value so far reads both with a decimal comma and with a decimal point.
    AmbiguousComma,
    /// Every value so far reads both day first and month first.
    AmbiguousDate,
    /// Every value so far reads both with a year of two digits first, and with it last.
    AmbiguousYear,
    /// The sample held only nulls.
    Unseen,
}

impl Notation {
    /// The key of a column's notation in the schema's metadata.
    pub fn key(column: &str) -> String {
        format!("notation.{}", column.to_lowercase())
    }

    /// The notation that the schema's metadata has for `column`, or else the plain one.
    pub fn of(schema: &Schema, column: &str) -> Self {
        Self::stored(schema, &Self::key(column)).unwrap_or_default()
    }

    /// The notation under `key` in the schema's metadata.
    pub fn stored(schema: &Schema, key: &str) -> Option<Self> {
        Self::named(schema.metadata().get(key)?)
    }

    /// The notation that has this [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    /// The notation's name, as it is stored and shown.
    pub fn name(self) -> String {
        serde_json::json!(self)
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// If `text` has two meanings in this notation, a message that says so and names the option
    /// that settles it.
    pub fn ambiguity(self, text: &[u8]) -> Option<&'static str> {
        let moment = |order| calendar::moment(text, order);
        let orders_differ = || moment(DateOrder::DayFirst) != moment(DateOrder::MonthFirst);
        match self {
            Self::AmbiguousDate | Self::AmbiguousYear
                if calendar::may_start_with_year(text)
                    && (self == Self::AmbiguousYear || orders_differ()) =>
            {
                Some(
                    "could start with its day, its month or its year; set the option \
                     date_order=dmy, mdy or ymd",
                )
            }
            Self::AmbiguousDate if orders_differ() => {
                Some("could be day first or month first; set the option date_order=dmy or mdy")
            }
            Self::AmbiguousComma
                if is_typed(text) && memchr::memchr2(b'.', b',', text).is_some() =>
            {
                Some("could be a fraction or thousands; set the option decimal=comma or point")
            }
            _ => None,
        }
    }

    pub fn date_order(self) -> DateOrder {
        match self {
            Self::MonthFirst => DateOrder::MonthFirst,
            Self::YearFirst => DateOrder::YearFirst,
            _ => DateOrder::DayFirst,
        }
    }

    /// Respells a number in the plain notation, in `buffer` if it must change. `None` if its
    /// separators do not fit this notation.
    #[inline]
    pub fn plain_number<'a>(self, text: &'a [u8], buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        match self {
            Self::DecimalComma => respell(text, b',', b'.', buffer),
            Self::ThousandsComma => respell(text, b'.', b',', buffer),
            Self::AmbiguousComma => memchr::memchr2(b'.', b',', text).is_none().then_some(text),
            _ => Some(text),
        }
    }
}

/// Writes a number to `buffer` without the separators between its thousands, and with a dot for its
/// decimal `point`. `None` if the separators do not stand between groups of three digits.
fn respell<'a>(
    text: &[u8],
    point: u8,
    between_groups: u8,
    buffer: &'a mut Vec<u8>,
) -> Option<&'a [u8]> {
    let (whole, fraction) = text.split_at(memchr::memchr(point, text).unwrap_or(text.len()));
    buffer.clear();
    let groups = whole.split(|&byte| byte == between_groups);
    for (index, group) in groups.enumerate() {
        let leading = buffer.strip_prefix(b"-").unwrap_or(buffer);
        let leads_thousands = matches!(leading, [b'1'..=b'9', rest @ ..] if rest.len() < 3);
        let is_thousands = group.len() == 3 && group.iter().all(u8::is_ascii_digit);
        if index > 0 && (!is_thousands || (index == 1 && !leads_thousands)) {
            return None;
        }
        buffer.extend_from_slice(group);
    }

    if let Some((_, digits)) = fraction.split_first() {
        buffer.push(b'.');
        buffer.extend_from_slice(digits);
    }
    Some(buffer)
}

/// Whether `text` means "no value" among numbers, dates or booleans.
#[inline]
pub(crate) fn is_null(text: &[u8]) -> bool {
    match text {
        [] => true,
        [b'0'..=b'9', ..] => false,
        [b'#', name @ ..] => is_spreadsheet_error(name),
        // This is LibreOffice's form of an error.
        [b'E', b'r', b'r', b':', b'5', _, _] => true,
        _ => ["?", "na", "n/a", "n.a.", "null", "\\n"]
            .iter()
            .any(|null| text.eq_ignore_ascii_case(null.as_bytes())),
    }
}

/// Whether a `#` and then `name` is what a spreadsheet shows for a formula that has failed, such as
/// `#DIV/0!`, `#NAME?` or, in German, `#WERT!`.
fn is_spreadsheet_error(name: &[u8]) -> bool {
    match name {
        [word @ .., b'!' | b'?'] => {
            (3..16).contains(&word.len()) && !word.iter().any(u8::is_ascii_lowercase)
        }
        _ => ["n/a", "na", "nv", "n/d", "n/b", "n/a n/a"]
            .iter()
            .any(|missing| name.eq_ignore_ascii_case(missing.as_bytes())),
    }
}

/// Parses `true` or `false`, in any case.
pub(crate) fn boolean(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") {
        Some(true)
    } else if text.eq_ignore_ascii_case(b"false") {
        Some(false)
    } else {
        None
    }
}

/// Parses `true`, `false`, `yes` or `no`, in any case. The last two are too often names to tell a
/// value from a header by, so [`is_typed`] leaves them out.
pub(crate) fn boolean_or_yes_no(text: &[u8]) -> Option<bool> {
    if let Some(value) = boolean(text) {
        Some(value)
    } else if text.eq_ignore_ascii_case(b"yes") {
        Some(true)
    } else if text.eq_ignore_ascii_case(b"no") {
        Some(false)
    } else {
        None
    }
}

/// Whether `text` looks like a value rather than a name.
pub(crate) fn is_typed(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    is_number(text) || boolean(text).is_some() || is_date(text)
}

/// Whether `text` looks like a number, in any notation.
pub(crate) fn is_number(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    text.iter().any(u8::is_ascii_digit)
        && (unsigned.iter().all(|byte| b"0123456789.,".contains(byte))
            || lexical_core::parse::<f64>(text).is_ok()
            || Amount::parse(text).is_some())
}

/// Whether `text` is a date, with the day or the month first.
pub(crate) fn is_date(text: &[u8]) -> bool {
    [DateOrder::DayFirst, DateOrder::MonthFirst]
        .iter()
        .any(|&order| calendar::moment(text, order).is_some())
}
