//! How a column spells its values, where its type alone does not say.

use arrow_schema::Schema;
use serde::{Deserialize, Serialize};

use super::calendar::{self, DateOrder};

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
    /// Every value so far reads both with a decimal comma and with a decimal point.
    AmbiguousComma,
    /// Every value so far reads both day first and month first.
    AmbiguousDate,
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
        serde_json::from_value(schema.metadata().get(key)?.as_str().into()).ok()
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
        match self {
            Self::AmbiguousDate if moment(DateOrder::DayFirst) != moment(DateOrder::MonthFirst) => {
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
        if self == Self::MonthFirst {
            DateOrder::MonthFirst
        } else {
            DateOrder::DayFirst
        }
    }

    /// Respells a number in the plain notation, in `buffer` if it must change. `None` if its
    /// separators do not fit this notation.
    #[inline]
    pub fn plain_number<'a>(self, text: &'a [u8], buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        match self {
            Self::DecimalComma => respell(text, b',', b". ", buffer),
            Self::ThousandsComma => respell(text, b'.', b",", buffer),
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
    between_groups: &[u8],
    buffer: &'a mut Vec<u8>,
) -> Option<&'a [u8]> {
    let (whole, fraction) = text.split_at(memchr::memchr(point, text).unwrap_or(text.len()));
    buffer.clear();
    let groups = whole.split(|byte| between_groups.contains(byte));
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

/// Whether unquoted `text` means "no value" among numbers, dates or booleans.
pub(crate) fn is_null(text: &[u8]) -> bool {
    ["", "na", "n/a", "#n/a", "null", "\\n"]
        .iter()
        .any(|null| text.eq_ignore_ascii_case(null.as_bytes()))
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
    let is_number = text.iter().any(u8::is_ascii_digit)
        && (text.iter().all(|byte| b"0123456789.,".contains(byte))
            || lexical_core::parse::<f64>(text).is_ok());
    let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
    is_number
        || boolean(text).is_some()
        || orders
            .iter()
            .any(|&order| calendar::moment(text, order).is_some())
}
