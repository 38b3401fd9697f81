//! Columns as users write them: `id BIGINT, tags ARRAY<STRING>`.

use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};

use super::{declared, sql_name};
use crate::{Error, Result};

const MAX_NESTING: usize = 64;

/// Reads names and types, separated by commas. A name that is not a plain word stands in backticks
/// or double quotes.
pub fn parse(text: &str) -> Result<Vec<Field>> {
    let fields = parse_all(text, "schema", |parser| parser.fields(0))?;
    Ok(fields
        .iter()
        .map(|field| declared::column(field.name(), field.data_type()))
        .collect())
}

/// Reads one type, such as `DECIMAL(10,2)`.
pub fn parse_type(text: &str) -> Result<DataType> {
    Ok(declared::stored(&parse_declared(text)?))
}

/// Reads one [declared] type.
pub fn parse_declared(text: &str) -> Result<DataType> {
    parse_all(text, "type", |parser| parser.data_type(0))
}

/// Runs `read`, which must use up `text`. `what` names the text in an error.
fn parse_all<T>(text: &str, what: &str, read: impl FnOnce(&mut Parser) -> Parsed<T>) -> Result<T> {
    let mut parser = Parser { rest: text };
    let expected = match read(&mut parser) {
        Ok(parsed) if parser.is_at_end() => return Ok(parsed),
        Ok(_) => "a comma or the end",
        Err(expected) => expected,
    };

    let rest: String = parser.rest.trim().chars().take(30).collect();
    let found = if rest.is_empty() {
        "the end".into()
    } else {
        format!("'{rest}'")
    };
    Err(Error::refused(format!(
        "the {what} is invalid: expected {expected}, and found {found}"
    )))
}

/// Columns as the text that [`parse`] reads.
pub fn to_text<'a>(fields: impl IntoIterator<Item = &'a Field>) -> String {
    let field = |field: &Field| {
        format!(
            "{} {}",
            quoted(field.name()),
            sql_name(&declared::type_of(field))
        )
    };
    fields.into_iter().map(field).collect::<Vec<_>>().join(", ")
}

/// `name`, in backticks unless it is a plain word.
pub(super) fn quoted(name: &str) -> String {
    if !name.is_empty() && name.chars().all(is_in_word) {
        name.to_owned()
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// A recursive descent parser of names and types.
struct Parser<'a> {
    /// The text that is still to be read.
    rest: &'a str,
}

/// The result of a step of the parser. An error is what was expected where it stopped.
type Parsed<T> = Result<T, &'static str>;

impl Parser<'_> {
    /// Reads one or more names with their types. `depth` counts the types that enclose them.
    fn fields(&mut self, depth: usize) -> Parsed<Vec<Field>> {
        let mut fields = Vec::new();
        let mut names = std::collections::HashSet::new();
        while fields.is_empty() || (self.take(",") && !self.is_at_end()) {
            let before = self.rest;
            let name = self.name()?;
            if !names.insert(name.to_lowercase()) {
                self.rest = before;
                return Err("a name that no other column has");
            }
            self.take(":");
            fields.push(Field::new(name, self.data_type(depth)?, true));
        }
        Ok(fields)
    }

    /// Reads a plain word, or a name in quotes.
    fn name(&mut self) -> Parsed<String> {
        for quote in ["`", "\""] {
            if self.take(quote) {
                return self.quoted_name(quote);
            }
        }
        match self.word() {
            "" => Err("a column's name"),
            word => Ok(word.to_owned()),
        }
    }

    /// Reads what follows an opening `quote`. Two quotes in a row stand for one.
    fn quoted_name(&mut self, quote: &str) -> Parsed<String> {
        let mut name = String::new();
        loop {
            let (part, rest) = self.rest.split_once(quote).ok_or("a closing quote")?;
            name.push_str(part);
            let Some(after_pair) = rest.strip_prefix(quote) else {
                self.rest = rest;
                return Ok(name);
            };
            name.push_str(quote);
            self.rest = after_pair;
        }
    }

    /// Reads a [declared] type. `depth` counts the types that enclose it.
    fn data_type(&mut self, depth: usize) -> Parsed<DataType> {
        use DataType::*;
        let before = self.rest;
        let name = self.word().to_uppercase();
        let zoned = || Timestamp(TimeUnit::Microsecond, Some("+00:00".into()));
        let mut signed_or = |signed, unsigned| {
            if self.take("UNSIGNED") {
                unsigned
            } else {
                signed
            }
        };
        Ok(match &*name {
            "BOOLEAN" | "BOOL" => Boolean,
            "TINYINT" | "BYTE" => signed_or(Int8, UInt8),
            "SMALLINT" | "SHORT" => signed_or(Int16, UInt16),
            "INT" | "INTEGER" => signed_or(Int32, UInt32),
            "BIGINT" | "LONG" => signed_or(Int64, UInt64),
            "FLOAT" | "REAL" => Float32,
            "DOUBLE" => {
                self.take("PRECISION");
                Float64
            }
            "DECIMAL" | "DEC" | "NUMERIC" => match self.numbers()?[..] {
                [] => Decimal128(10, 0),
                [digits @ 1..=38] => Decimal128(digits as u8, 0),
                [digits @ 1..=38, scale] if scale <= digits => {
                    Decimal128(digits as u8, scale as i8)
                }
                _ => return Err("a decimal of 1 to 38 digits before this"),
            },
            "STRING" | "TEXT" | "VARCHAR" | "CHAR" | "CHARACTER" => {
                match (&*name, &self.numbers()?[..]) {
                    ("VARCHAR", [length]) => {
                        declared::marker(&format!("VARCHAR({length})"), Utf8View)
                    }
                    ("CHAR" | "CHARACTER", [length]) => {
                        declared::marker(&format!("CHAR({length})"), Utf8View)
                    }
                    _ => Utf8View,
                }
            }
            "BINARY" => Binary,
            "VARIANT" => super::variant::data_type(None),
            "VOID" => Null,
            "DATE" => Date32,
            "TIME" => {
                if !matches!(self.numbers()?[..], [] | [6]) {
                    return Err("TIME or TIME(6) before this");
                }
                self.take_all(&["WITHOUT", "TIME", "ZONE"]);
                Time64(TimeUnit::Nanosecond)
            }
            "TIMESTAMP" if self.take_all(&["WITHOUT", "TIME", "ZONE"]) => {
                Timestamp(TimeUnit::Microsecond, None)
            }
            "TIMESTAMP" if self.take_all(&["WITH", "TIME", "ZONE"]) => zoned(),
            "TIMESTAMP" | "TIMESTAMPTZ" | "TIMESTAMP_LTZ" => zoned(),
            "TIMESTAMP_NTZ" | "DATETIME" => Timestamp(TimeUnit::Microsecond, None),
            "INTERVAL" => self.interval()?,
            "ARRAY" | "MAP" | "STRUCT" if depth >= MAX_NESTING => {
                return Err("less deeply nested types");
            }
            "ARRAY" => {
                DataType::new_list(self.enclosed(|inside| inside.data_type(depth + 1))?, true)
            }
            "MAP" => self.enclosed(|inside| {
                let keys = inside.data_type(depth + 1)?;
                if inside.take(",") {
                    Ok(super::map_of(keys, inside.data_type(depth + 1)?))
                } else {
                    Err("a comma")
                }
            })?,
            "STRUCT" => Struct(self.enclosed(|inside| inside.fields(depth + 1))?.into()),
            _ => {
                self.rest = before;
                return Err(
                    "a type, such as BIGINT, DOUBLE, DECIMAL(10,2), STRING, BOOLEAN, DATE or \
                     TIMESTAMP",
                );
            }
        })
    }

    /// Reads what follows the word `INTERVAL`.
    fn interval(&mut self) -> Parsed<DataType> {
        let Some(first) = self.interval_field() else {
            return Ok(DataType::Interval(IntervalUnit::MonthDayNano));
        };
        let last = if self.take("TO") {
            Some(self.interval_field().ok_or("an interval's last field")?)
        } else {
            None
        };
        let stored = match (first, last) {
            ("YEAR", None | Some("MONTH")) | ("MONTH", None) => {
                DataType::Interval(IntervalUnit::YearMonth)
            }
            ("DAY", None) => DataType::Interval(IntervalUnit::DayTime),
            (_, None) | ("DAY", Some("HOUR")) | ("DAY" | "HOUR", Some("MINUTE")) => {
                DataType::Duration(TimeUnit::Microsecond)
            }
            ("DAY" | "HOUR" | "MINUTE", Some("SECOND")) => {
                DataType::Duration(TimeUnit::Microsecond)
            }
            _ => {
                return Err("a range of fields such as YEAR TO MONTH or DAY TO SECOND before this");
            }
        };

        let name = match last {
            None => format!("INTERVAL {first}"),
            Some(last) => format!("INTERVAL {first} TO {last}"),
        };
        Ok(if name == sql_name(&stored) {
            stored
        } else {
            declared::marker(&name, stored)
        })
    }

    /// Reads the name of an interval's field, if one is next.
    fn interval_field(&mut self) -> Option<&'static str> {
        const FIELDS: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
        FIELDS.into_iter().find(|field| self.take(field))
    }

    /// Runs `read` between `<` and `>`.
    fn enclosed<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if !self.take("<") {
            return Err("<");
        }
        let inside = read(self)?;
        if !self.take(">") {
            return Err(">");
        }
        Ok(inside)
    }

    /// Reads a list in parentheses, such as `(10, 2)`. It is empty if no parenthesis is next.
    fn numbers(&mut self) -> Parsed<Vec<u32>> {
        let mut numbers = Vec::new();
        while self.take(if numbers.is_empty() { "(" } else { "," }) {
            numbers.push(self.word().parse().map_err(|_| "a number")?);
        }
        if numbers.is_empty() || self.take(")") {
            Ok(numbers)
        } else {
            Err(")")
        }
    }

    /// Reads letters, digits and underscores, of which there may be none.
    fn word(&mut self) -> &str {
        let text = self.rest.trim_start();
        let end = text
            .find(|character| !is_in_word(character))
            .unwrap_or(text.len());
        let (word, rest) = text.split_at(end);
        self.rest = rest;
        word
    }

    /// Reads `token`, in any case, if it is next.
    fn take(&mut self, token: &str) -> bool {
        match self.rest.trim_start().split_at_checked(token.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(token) => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    /// Reads `tokens` if all of them come next, and otherwise reads nothing.
    fn take_all(&mut self, tokens: &[&str]) -> bool {
        let start = self.rest;
        for token in tokens {
            if !self.take(token) {
                self.rest = start;
                return false;
            }
        }
        true
    }

    fn is_at_end(&self) -> bool {
        self.rest.trim().is_empty()
    }
}
