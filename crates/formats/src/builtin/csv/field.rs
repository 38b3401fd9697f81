//! One field of a row, as serde reads it.

use std::{any::type_name, fmt::Display, str::FromStr};

use arrow_schema::DataType;
use serde::{
    Deserializer,
    de::{Error as _, IntoDeserializer, Visitor, value::Error},
    forward_to_deserialize_any,
};

use crate::{
    cells::{
        AmountReader, Cell, calendar,
        notation::{self, Notation},
        numbers,
    },
    schema::Unit,
};

/// A column of the file that the record's type reads.
pub(super) struct Column {
    /// The column's name as the record's type spells it.
    pub key: String,
    pub position: usize,
    /// The type that was inferred for the column from a sample.
    pub sampled: DataType,
    pub unit: Option<Unit>,
    pub notation: Notation,
}

impl Column {
    fn amounts(&self) -> AmountReader {
        AmountReader::new(self.unit, self.notation, true)
    }
}

/// A serde deserializer for one cell.
pub(super) struct Value<'a> {
    column: &'a Column,
    cell: Cell<'a>,
    is_null: bool,
}

impl<'a> Value<'a> {
    pub fn new(column: &'a Column, cell: Cell<'a>, is_in_empty_row: bool) -> Self {
        let is_null = if column.sampled.is_string() {
            cell.text.is_empty() && (!cell.is_quoted || is_in_empty_row)
        } else {
            notation::is_null(cell.text.trim_ascii())
        };
        Self {
            column,
            cell,
            is_null,
        }
    }

    fn text(&self) -> &str {
        simdutf8::basic::from_utf8(&self.cell.text).unwrap_or_default()
    }

    #[cold]
    fn error(&self, why: impl Display) -> Error {
        let start: String = self.text().chars().take(60).collect();
        Error::custom(format_args!(
            "'{start}' in column {} {why}",
            self.column.key
        ))
    }

    fn number<N: FromStr>(&self) -> Result<N, Error> {
        let text = self.cell.text.trim_ascii();
        let parse = |plain: &[u8]| str::from_utf8(plain).ok()?.parse().ok();
        let mut buffer = Vec::new();
        let plain = self.column.notation.plain_number(text, &mut buffer);
        plain
            .and_then(parse)
            .or_else(|| parse(self.column.amounts().plain(text)?))
            .ok_or_else(|| self.not_a_number(type_name::<N>()))
    }

    /// The error for a cell that cannot be read as the numeric type `type_name`.
    #[cold]
    fn not_a_number(&self, type_name: &str) -> Error {
        if let Some(ambiguity) = self.column.notation.ambiguity(&self.cell.text) {
            self.error(ambiguity)
        } else if self.is_null {
            self.error(format_args!(
                "is missing; read it as an Option<{type_name}>"
            ))
        } else {
            self.error(format_args!("is not {type_name}"))
        }
    }

    /// The cell's date or time in ISO 8601, which is what date libraries parse. `None` if the cell
    /// holds neither.
    fn iso(&self) -> Result<Option<String>, Error> {
        let Some(moment) = calendar::moment(&self.cell.text, self.column.notation.date_order())
        else {
            return Ok(None);
        };
        if let Some(ambiguity) = self.column.notation.ambiguity(&self.cell.text) {
            return Err(self.error(ambiguity));
        }
        Ok(Some(match (&self.column.sampled, moment.has_offset) {
            (DataType::Date32, _) if !moment.has_time => moment.at.date().to_string(),
            (_, false) => format!("{:?}", moment.at),
            (_, true) => format!("{:?}Z", moment.at),
        }))
    }
}

impl IntoDeserializer<'_> for Value<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Defines each `$method` of a deserializer to parse a number and pass it to the visitor's
/// `$visit`.
macro_rules! numbers {
    ($($method:ident $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.number()?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'_> {
    type Error = Error;

    numbers! {
        deserialize_i8 visit_i8,
        deserialize_i16 visit_i16,
        deserialize_i32 visit_i32,
        deserialize_i64 visit_i64,
        deserialize_i128 visit_i128,
        deserialize_u8 visit_u8,
        deserialize_u16 visit_u16,
        deserialize_u32 visit_u32,
        deserialize_u64 visit_u64,
        deserialize_u128 visit_u128,
        deserialize_f32 visit_f32,
        deserialize_f64 visit_f64
    }

    /// Gives the visitor the sample's type, if this value has it too. Otherwise it gives text,
    /// which changes nothing.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null {
            return visitor.visit_unit();
        }
        let mut amounts = self.column.amounts();
        let plain = amounts
            .plain(self.cell.text.trim_ascii())
            .unwrap_or_default();
        match self.column.sampled {
            DataType::Int64 if numbers::integer(plain).is_some() => self.deserialize_i64(visitor),
            DataType::Int64 | DataType::Float64 if numbers::double(plain).is_some() => {
                self.deserialize_f64(visitor)
            }
            DataType::Boolean if notation::boolean_or_yes_no(plain).is_some() => {
                self.deserialize_bool(visitor)
            }
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match notation::boolean_or_yes_no(&self.cell.text) {
            Some(value) => visitor.visit_bool(value),
            None => Err(self.error("is not true or false")),
        }
    }

    /// A `String` gets the text as it is.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text())
    }

    /// A type that parses its own text asks for a `str`, so a date is respelled in ISO 8601 for it.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let iso = if self.column.sampled.is_temporal() {
            self.iso()?
        } else {
            None
        };
        visitor
            .visit_str(iso.as_deref().unwrap_or(self.text()))
            .map_err(|cause: Error| self.error(format_args!("is refused: {cause}")))
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let text = self.text();
        // A variant that is spelled exactly comes before one in another case.
        let name = match names.iter().find(|name| name.eq_ignore_ascii_case(text)) {
            Some(similar) if !names.contains(&text) => *similar,
            _ => text,
        };
        visitor
            .visit_enum(name.into_deserializer())
            .map_err(|cause: Error| self.error(format_args!("is refused: {cause}")))
    }

    forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
