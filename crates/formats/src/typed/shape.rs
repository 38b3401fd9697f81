//! What a type expects of a row, found by letting it start to read one.

use serde::{
    Deserializer,
    de::{DeserializeOwned, Visitor},
    forward_to_deserialize_any,
};

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{self:?}")]
pub(crate) enum Shape {
    /// A column for each of these names.
    Struct(&'static [&'static str]),
    /// Whatever columns there are, by name.
    Map,
    /// This many columns, by position.
    Tuple(usize),
    /// One column.
    Value,
}

impl Shape {
    pub fn of<T: DeserializeOwned>() -> Self {
        T::deserialize(Probe).err().unwrap_or(Self::Value)
    }

    /// The spelling that the type has for a column's name.
    pub fn key(self, column: &str) -> Option<&str> {
        let Self::Struct(fields) = self else { return Some(column) };
        let is_alike = |field: &&&str| field.to_lowercase() == column.to_lowercase();
        fields.iter().find(|field| **field == column).or_else(|| fields.iter().find(is_alike)).copied()
    }

    /// Fails if rows of this many columns cannot fit.
    pub fn check_width(self, width: usize) -> crate::Result<()> {
        let wanted = match self {
            Self::Tuple(length) => length,
            Self::Value => 1,
            Self::Struct(_) | Self::Map => width,
        };
        let mismatch =
            || crate::Error::refused(format!("there are {width} columns, and the record's type takes {wanted}"));
        (wanted == width).then_some(()).ok_or_else(mismatch)
    }
}

impl serde::de::Error for Shape {
    fn custom<T>(_: T) -> Self {
        Self::Value
    }
}

/// Its only error is the answer.
struct Probe;

impl<'de> Deserializer<'de> for Probe {
    type Error = Shape;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Value)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Shape> {
        Err(Shape::Struct(fields))
    }

    fn deserialize_map<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Map)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Tuple(length))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Tuple(length))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Shape> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct seq
        enum identifier ignored_any
    }
}
