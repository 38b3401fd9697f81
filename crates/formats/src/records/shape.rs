//! What a type expects of a row, found by letting it start to read one.

use serde::{
    Deserializer,
    de::{DeserializeOwned, Visitor},
};

/// How a type reads a row.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{self:?}")]
pub enum Shape {
    /// A column for each of these names.
    Struct(&'static [&'static str]),
    /// Whatever columns there are, by name.
    Map,
    /// This many columns, by position.
    Tuple(usize),
    /// One column.
    Value,
    /// A list: of a row's fields in CSV, and in one column where columns can hold lists.
    List,
    /// Whatever there is, as `serde_json::Value` takes.
    Any,
}

impl Shape {
    /// The shape of `T`.
    pub fn of<T: DeserializeOwned>() -> Self {
        T::deserialize(Probe).err().unwrap_or(Self::Value)
    }

    /// The shape for a row that has these columns. [`Any`](Self::Any) is a map, unless the row is a
    /// lone `value`, which is how a bare value is saved.
    pub fn among<'a>(self, columns: impl Iterator<Item = &'a str>) -> Self {
        match self {
            Self::Any if columns.eq(["value"]) => Self::Value,
            Self::Any => Self::Map,
            settled => settled,
        }
    }

    /// The spelling that the type has for a column's name. `None` if it is a struct with no such
    /// field.
    pub fn key(self, column: &str) -> Option<&str> {
        let Self::Struct(fields) = self else {
            return Some(column);
        };
        let is_alike = |field: &&&str| field.to_lowercase() == column.to_lowercase();
        fields
            .iter()
            .find(|field| **field == column)
            .or_else(|| fields.iter().find(is_alike))
            .copied()
    }

    /// Fails if rows of this many columns cannot fit.
    pub fn check_width(self, width: usize) -> crate::Result<()> {
        let wanted = match self {
            Self::Tuple(length) => length,
            Self::Value | Self::List => 1,
            Self::Struct(_) | Self::Map | Self::Any => width,
        };
        if wanted != width {
            return Err(crate::Error::refused(format!(
                "there are {width} columns, and the record's type takes {wanted}"
            )));
        }
        Ok(())
    }
}

impl serde::de::Error for Shape {
    fn custom<T>(_: T) -> Self {
        Self::Value
    }
}

/// A deserializer that fails at once, with the [`Shape`] that it was asked for as its error.
struct Probe;

/// Defines methods of [`Probe`] that all answer with one shape.
macro_rules! answers {
    ($shape:ident: $($method:ident($($argument:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* _: V) -> Result<V::Value, Shape> {
            Err(Shape::$shape)
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Probe {
    type Error = Shape;

    answers!(Any: deserialize_any() deserialize_ignored_any());
    answers!(Map: deserialize_map());
    answers!(List: deserialize_seq());
    answers! { Value:
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_bool() deserialize_char()
        deserialize_str() deserialize_string() deserialize_identifier()
        deserialize_bytes() deserialize_byte_buf() deserialize_option()
        deserialize_enum(&str, Names) deserialize_unit() deserialize_unit_struct(&str)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        _: V,
    ) -> Result<V::Value, Shape> {
        Err(Shape::Struct(fields))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Tuple(length))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        _: V,
    ) -> Result<V::Value, Shape> {
        Err(Shape::Tuple(length))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Shape> {
        visitor.visit_newtype_struct(self)
    }
}
