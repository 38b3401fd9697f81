//! JSON as Spark's functions read it, which no library for the standard does.
//!
//! Text may stand in single quotes, `NaN` and `Infinity` are numbers, a number keeps all its
//! digits, a key may be repeated, and whatever follows the first value is ignored.

use std::{borrow::Cow, fmt};

use crate::semantics::spell_double;

const MAX_NESTING: usize = 500;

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
    /// The value at the start of `text`, if there is one.
    pub fn parse(text: &'a str) -> Option<Self> {
        Parser { rest: text }.value(0)
    }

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

    /// Text without its quotes, and anything else but a null as JSON.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Text(text) => Some(text.to_string()),
            other => Some(other.to_string()),
        }
    }
}

/// `text` as a JSON string, in quotes and with escapes.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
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

/// A recursive-descent parser. Its methods give `None` where the text is not JSON.
struct Parser<'a> {
    /// The text that is still to be read.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Skips white space, and then takes `token` if that comes next.
    fn take(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let Some(rest) = self.rest.strip_prefix(token) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn value(&mut self, depth: usize) -> Option<Json<'a>> {
        if depth > MAX_NESTING {
            None
        } else if self.take('[') {
            self.list(']', |parser| parser.value(depth + 1))
                .map(Json::Array)
        } else if self.take('{') {
            self.list('}', |parser| parser.field(depth + 1))
                .map(Json::Object)
        } else if self.rest.starts_with(['"', '\'']) {
            self.text().map(Json::Text)
        } else {
            self.word()
        }
    }

    /// Reads items that commas separate, and the `end` after them.
    fn list<T>(&mut self, end: char, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(end) {
            if !items.is_empty() && !self.take(',') {
                return None;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    /// Reads an object's key, a colon and a value.
    fn field(&mut self, depth: usize) -> Option<(Cow<'a, str>, Json<'a>)> {
        let key = self.text()?;
        if !self.take(':') {
            return None;
        }
        Some((key, self.value(depth)?))
    }

    /// Reads `null`, a boolean or a number.
    fn word(&mut self) -> Option<Json<'a>> {
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let length = self.rest.bytes().take_while(is_in_word).count();
        let word = self.take_bytes(length)?;
        Some(match word {
            "null" => Json::Null,
            "true" | "false" => Json::Boolean(word == "true"),
            "NaN" | "Infinity" | "+Infinity" | "-Infinity" | "+INF" | "-INF" => Json::Number(word),
            _ if is_number(word) => Json::Number(word),
            _ => return None,
        })
    }

    /// Reads a string in double or single quotes.
    fn text(&mut self) -> Option<Cow<'a, str>> {
        let quote = if self.take('"') {
            '"'
        } else if self.take('\'') {
            '\''
        } else {
            return None;
        };
        let mut text = Cow::Borrowed("");
        loop {
            let (plain, rest) = self.rest.split_at(self.rest.find([quote, '\\'])?);
            text += plain;
            self.rest = &rest[1..];
            if rest.starts_with(quote) {
                return Some(text);
            }
            let character = self.escape()?;
            text.to_mut().push(character);
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Option<char> {
        let letter = self.take_bytes(1)?;
        Some(match letter {
            "b" => '\u{8}',
            "f" => '\u{c}',
            "n" => '\n',
            "r" => '\r',
            "t" => '\t',
            "\"" | "'" | "\\" | "/" => letter.chars().next()?,
            "u" => {
                let mut units = vec![self.code_unit()?];
                // A high surrogate takes the next escape as its other half.
                if let (0xd800..0xdc00, Some(rest)) = (units[0], self.rest.strip_prefix("\\u")) {
                    self.rest = rest;
                    units.push(self.code_unit()?);
                }
                char::decode_utf16(units).next()?.unwrap_or('?')
            }
            _ => return None,
        })
    }

    /// Reads a UTF-16 code unit, in four hexadecimal digits.
    fn code_unit(&mut self) -> Option<u16> {
        u16::from_str_radix(self.take_bytes(4)?, 16).ok()
    }

    /// Takes the next `length` bytes, if there are so many and they end with a whole character.
    fn take_bytes(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }
}

/// Whether `word` is a number by the JSON standard, which allows no leading zero and no bare point.
fn is_number(word: &str) -> bool {
    let are_digits =
        |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    are_digits(whole)
        && (whole == "0" || !whole.starts_with('0'))
        && are_digits(fraction)
        && are_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))
}
