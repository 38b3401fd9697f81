//! A quick way to read the commonest records: structs of numbers, booleans and text.

use arrow_array::{
    Array, ArrayRef, BooleanArray, StringViewArray,
    cast::AsArray,
    types::{Float64Type, Int32Type, Int64Type},
};
use arrow_schema::DataType;
use serde::{
    Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, SeqAccess, Visitor},
    forward_to_deserialize_any,
};

/// Reads `rows`, whose columns are in the order of `T`'s fields. `None` if the general way must
/// read them, or say what is wrong.
pub(super) fn records<T: DeserializeOwned>(rows: &ArrayRef) -> Option<Vec<T>> {
    let columns = rows
        .as_struct_opt()
        .filter(|rows| rows.null_count() == 0)?
        .columns();
    let columns: Vec<Column> = columns.iter().map(Column::of).collect::<Option<_>>()?;
    let mut records = Vec::with_capacity(rows.len());
    for row in 0..rows.len() {
        let deserializer = Row {
            columns: &columns,
            row,
        };
        records.push(T::deserialize(deserializer).ok()?);
    }
    Some(records)
}

/// One column, with its values downcast once for all rows.
struct Column<'a> {
    values: Values<'a>,
    /// The whole array, if it has nulls.
    array: Option<&'a ArrayRef>,
}

enum Values<'a> {
    Booleans(&'a BooleanArray),
    Ints(&'a [i32]),
    Longs(&'a [i64]),
    Doubles(&'a [f64]),
    Texts(&'a StringViewArray),
}

impl<'a> Column<'a> {
    fn of(array: &'a ArrayRef) -> Option<Self> {
        let values = match array.data_type() {
            DataType::Boolean => Values::Booleans(array.as_boolean()),
            DataType::Int32 => Values::Ints(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Values::Longs(array.as_primitive::<Int64Type>().values()),
            DataType::Float64 => Values::Doubles(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8View => Values::Texts(array.as_string_view()),
            _ => return None,
        };
        Some(Self {
            values,
            array: (array.null_count() > 0).then_some(array),
        })
    }
}

/// The only error here. It needs no detail, since the general way then reads the rows again.
#[derive(Debug, thiserror::Error)]
#[error("the record is not flat")]
struct Unfit;

impl de::Error for Unfit {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

/// A deserializer of one row, as a struct.
struct Row<'a> {
    /// The columns that are yet to be read.
    columns: &'a [Column<'a>],
    row: usize,
}

impl<'de> Deserializer<'de> for Row<'de> {
    type Error = Unfit;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Unfit> {
        Err(Unfit)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Unfit> {
        if fields.len() == self.columns.len() {
            visitor.visit_seq(self)
        } else {
            Err(Unfit)
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> SeqAccess<'de> for Row<'de> {
    type Error = Unfit;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Unfit> {
        let Some(column) = self.columns.split_off_first() else {
            return Ok(None);
        };
        let cell = Cell {
            column,
            row: self.row,
        };
        seed.deserialize(cell).map(Some)
    }
}

/// A deserializer of one column's value in one row.
struct Cell<'a> {
    column: &'a Column<'a>,
    row: usize,
}

impl Cell<'_> {
    #[inline]
    fn is_null(&self) -> bool {
        self.column
            .array
            .is_some_and(|array| array.is_null(self.row))
    }
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Unfit;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        if self.is_null() {
            return Err(Unfit);
        }
        match self.column.values {
            Values::Booleans(values) => visitor.visit_bool(values.value(self.row)),
            Values::Ints(values) => visitor.visit_i32(values[self.row]),
            Values::Longs(values) => visitor.visit_i64(values[self.row]),
            Values::Doubles(values) => visitor.visit_f64(values[self.row]),
            Values::Texts(values) => visitor.visit_borrowed_str(values.value(self.row)),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
