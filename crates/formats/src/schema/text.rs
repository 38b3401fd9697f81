//! Columns as users write them: `id BIGINT, tags ARRAY<STRING>`.

use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};

use super::{declared, sql_name};
use crate::{Error, Result};

const MAX_NESTING: usize = 64;

/// Reads names and types, separated by commas. A name that is not a plain word stands in backticks
/// or double quotes.
pub fn parse(text: &str) -> Result<Vec<Field>> {
    let fields = whole(text, "schema", |parser| parser.fields(0))?;
    Ok(fields
        .iter()
        .map(|field| declared::column(field.name(), field.data_type()))
        .collect())
}

/// Reads one type.
pub fn parse_type(text: &str) -> Result<DataType> {
    Ok(declared::stored(&parse_declared(text)?))
}

/// Reads one [declared] type.
pub fn parse_declared(text: &str) -> Result<DataType> {
    whole(text, "type", |parser| parser.data_type(0))
}

fn whole<T>(text: &str, what: &str, read: impl FnOnce(&mut Parser) -> Parsed<T>) -> Result<T> {
    let mut parser = Parser(text);
    let parsed = read(&mut parser).and_then(|parsed| {
        if parser.0.trim().is_empty() {
            Ok(parsed)
        } else {
            Err("a comma or the end")
        }
    });
    parsed.map_err(|expected| {
        let rest: String = parser.0.trim().chars().take(30).collect();
        let found = if rest.is_empty() {
            "the end".into()
        } else {
            format!("'{rest}'")
        };
        Error::refused(format!(
            "the {what} is invalid: expected {expected}, and found {found}"
        ))
    })
}

/// What [`parse`] reads.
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

/// The text that is still to be read. An error is what was expected there.
struct Parser<'a>(&'a str);

type Parsed<T> = Result<T, &'static str>;

impl Parser<'_> {
    fn fields(&mut self, depth: usize) -> Parsed<Vec<Field>> {
        let mut fields = Vec::new();
        let mut names = std::collections::HashSet::new();
        while fields.is_empty() || (self.take(",") && !self.0.trim().is_empty()) {
            let before = self.0;
            let name = self.name()?;
            if !names.insert(name.to_lowercase()) {
                self.0 = before;
                return Err("a name that no other column has");
            }
            self.take(":");
            fields.push(Field::new(name, self.data_type(depth)?, true));
        }
        Ok(fields)
    }

    fn name(&mut self) -> Parsed<String> {
        let Some(quote) = ["`", "\""].into_iter().find(|quote| self.take(quote)) else {
            return Some(self.word().to_owned())
                .filter(|word| !word.is_empty())
                .ok_or("a column's name");
        };
        let mut name = String::new();
        loop {
            let (part, rest) = self.0.split_once(quote).ok_or("a closing quote")?;
            name.push_str(part);
            self.0 = rest.strip_prefix(quote).unwrap_or(rest);
            if !rest.starts_with(quote) {
                return Ok(name);
            }
            name.push_str(quote);
        }
    }

    fn data_type(&mut self, depth: usize) -> Parsed<DataType> {
        use DataType::*;
        let before = self.0;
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
            "DOUBLE" => (self.take("PRECISION"), Float64).1,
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
            "VOID" => Null,
            "DATE" => Date32,
            "TIME" => Time64(TimeUnit::Nanosecond),
            "TIMESTAMP"
                if ["WITHOUT", "TIME", "ZONE"]
                    .iter()
                    .all(|word| self.take(word)) =>
            {
                Timestamp(TimeUnit::Microsecond, None)
            }
            "TIMESTAMP" if ["WITH", "TIME", "ZONE"].iter().all(|word| self.take(word)) => zoned(),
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
                self.0 = before;
                return Err(
                    "a type, such as BIGINT, DOUBLE, DECIMAL(10,2), STRING, BOOLEAN, DATE or TIMESTAMP",
                );
            }
        })
    }

    /// What follows the word `INTERVAL`.
    fn interval(&mut self) -> Parsed<DataType> {
        const FIELDS: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
        let field = |parser: &mut Self| FIELDS.into_iter().find(|field| parser.take(field));
        let Some(first) = field(self) else {
            return Ok(DataType::Interval(IntervalUnit::MonthDayNano));
        };
        let last = if self.take("TO") {
            Some(field(self).ok_or("an interval's last field")?)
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
        let name = last.map_or_else(
            || format!("INTERVAL {first}"),
            |last| format!("INTERVAL {first} TO {last}"),
        );
        Ok(if name == sql_name(&stored) {
            stored
        } else {
            declared::marker(&name, stored)
        })
    }

    fn enclosed<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let inside = if self.take("<") {
            read(self)?
        } else {
            return Err("<");
        };
        if self.take(">") { Ok(inside) } else { Err(">") }
    }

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

    fn word(&mut self) -> &str {
        let text = self.0.trim_start();
        let word;
        (word, self.0) = text.split_at(
            text.find(|character| !is_in_word(character))
                .unwrap_or(text.len()),
        );
        word
    }

    fn take(&mut self, token: &str) -> bool {
        let split = self
            .0
            .trim_start()
            .split_at_checked(token.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(token));
        split.map(|(_, rest)| self.0 = rest).is_some()
    }
}
