//! A JSON value, as it is parsed and written.

use std::{borrow::Cow, fmt};

use crate::semantics::spell_double;

/// A JSON value, which borrows from the text that it was parsed from.
pub(super) enum Json<'a> {
    Null,
    Boolean(bool),
    /// A number, as it is written.
    Number(&'a str),
    Text(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl<'a> Json<'a> {
    /// The items, if this is an array.
    pub fn items(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self {
            Some(items)
        } else {
            None
        }
    }

    /// The keys and their values, if this is an object.
    pub fn fields(&self) -> Option<&[(Cow<'a, str>, Self)]> {
        if let Self::Object(fields) = self {
            Some(fields)
        } else {
            None
        }
    }

    /// The value of an object's last field of this `name`.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields()?
            .iter()
            .rfind(|(key, _)| key == name)
            .map(|(_, value)| value)
    }

    /// Appends text without its quotes, and anything else as JSON. `None` for a null.
    pub fn write_text(&self, text: &mut String) -> Option<()> {
        match self {
            Self::Null => return None,
            Self::Text(own) => text.push_str(own),
            Self::Number(digits) if is_integer(digits) && *digits != "-0" => text.push_str(digits),
            other => text.push_str(&other.to_string()),
        }
        Some(())
    }
}

/// `text` as a JSON string, in quotes and with escapes.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Appends `text` to `json` as a JSON string.
pub(super) fn push_quoted(json: &mut String, text: &str) {
    let needs_escape = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    // Looking at every byte lets the compiler use vector instructions.
    if text
        .bytes()
        .fold(false, |found, byte| found | needs_escape(byte))
    {
        json.push_str(&quoted(text));
    } else {
        json.extend(["\"", text, "\""]);
    }
}

/// Whether a [`Json::Number`] is written with digits alone, after any minus sign.
pub(super) fn is_integer(number: &str) -> bool {
    number
        .trim_start_matches('-')
        .bytes()
        .all(|byte| byte.is_ascii_digit())
}

/// Writes JSON with no spaces. A number that is not whole is spelled as a double.
impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(value) => value.fmt(f),
            Self::Number("-0") => f.write_str("0"),
            Self::Number(digits) if is_integer(digits) => f.write_str(digits),
            Self::Number(digits) => match digits.parse::<f64>().unwrap_or(f64::NAN) {
                value if value.is_finite() => f.write_str(&spell_double(value)),
                value => f.write_str(&quoted(&spell_double(value))),
            },
            Self::Text(text) => f.write_str(&quoted(text)),
            Self::Array(items) => {
                let items: Vec<String> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(","))
            }
            Self::Object(fields) => {
                let fields: Vec<String> = fields
                    .iter()
                    .map(|(key, value)| format!("{}:{value}", quoted(key)))
                    .collect();
                write!(f, "{{{}}}", fields.join(","))
            }
        }
    }
}
