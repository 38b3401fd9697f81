//! Single values, as manifests hold them in partitions and in bounds.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array,
        Float32Array, Float64Array, Int32Array, Int64Array, StringViewArray, Time64NanosecondArray,
        TimestampMicrosecondArray,
    },
    datatypes::{DataType, Time64MicrosecondType, TimeUnit},
};
use fatwood_formats::{Error, Result, Value, schema::convert};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::types::Primitive;

/// A value that is not null, in a form that the promotion of its type does not change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Literal {
    Boolean(bool),
    /// An integer, a decimal's digits, a date's days, or the microseconds of a time or a timestamp.
    Integer(i128),
    /// The bits of a double.
    Float(u64),
    /// Text, or a UUID with its hyphens.
    Text(String),
    Bytes(Vec<u8>),
}

impl Literal {
    /// The value at `row` of an array that has been read from Avro. `None` is null.
    pub fn at(array: &ArrayRef, row: usize) -> Result<Option<Self>> {
        if array.is_null(row) || array.data_type().is_null() {
            return Ok(None);
        }
        let literal = match array.data_type() {
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).to_vec()),
            DataType::FixedSizeBinary(_) => {
                Self::Bytes(array.as_fixed_size_binary().value(row).to_vec())
            }
            DataType::Time64(TimeUnit::Microsecond) => {
                let times = array.as_primitive::<Time64MicrosecondType>();
                Self::Integer(times.value(row).into())
            }
            DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
                let usual = DataType::Decimal128(*precision, *scale);
                return Self::at(&convert(&array.slice(row, 1), &usual)?, 0);
            }
            other => Value::from_array(array, row)
                .and_then(|value| Self::of_value(&value))
                .ok_or_else(|| Error::malformed(format!("a value has the type {other}")))?,
        };
        Ok(Some(literal))
    }

    /// The literal for one of the engine's values. `None` if no Iceberg type holds that exactly.
    pub fn of_value(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Boolean(value) => Self::Boolean(*value),
            Value::Integer(value) | Value::Decimal(value, _) => Self::Integer(*value),
            Value::Float(value) => Self::float(*value),
            Value::Text(text) => Self::Text(text.clone()),
            Value::Date(days) => Self::Integer((*days).into()),
            Value::Timestamp(nanos) if nanos % 1000 == 0 => Self::Integer(nanos / 1000),
            _ => return None,
        })
    }

    /// Decodes a bound of a column. Its length tells the type that the column had when it was written.
    ///
    /// `None` if it is of no use. Writers disagree on the order of UUIDs.
    pub fn of_bound(bytes: &[u8], column: Primitive) -> Option<Self> {
        use Primitive::*;
        Some(match (column, bytes.len()) {
            (Boolean, 1) => Self::Boolean(bytes[0] != 0),
            (Int | Long | Date, 4) => {
                Self::Integer(i32::from_le_bytes(bytes.try_into().ok()?).into())
            }
            (Int | Long | Timestamp | Timestamptz, 8) => {
                Self::Integer(i64::from_le_bytes(bytes.try_into().ok()?).into())
            }
            (Float | Double, 4) => Self::float(f32::from_le_bytes(bytes.try_into().ok()?).into()),
            (Float | Double, 8) => Self::float(f64::from_le_bytes(bytes.try_into().ok()?)),
            (Decimal { .. }, _) => Self::Integer(from_big_endian(bytes)?),
            (String, _) => Self::Text(str::from_utf8(bytes).ok()?.to_owned()),
            _ => return None,
        })
    }

    /// All NaNs become the same one, so that they are one partition.
    fn float(value: f64) -> Self {
        Self::Float(if value.is_nan() { f64::NAN } else { value }.to_bits())
    }

    /// The usual form of a value of this type, which some writers store as plain bytes.
    pub fn normalized(self, of_type: Primitive) -> Self {
        match (&self, of_type) {
            (Self::Bytes(bytes), Primitive::Uuid) => {
                Uuid::from_slice(bytes).map_or(self, |uuid| Self::Text(uuid.to_string()))
            }
            (Self::Bytes(bytes), Primitive::Decimal { .. }) => {
                from_big_endian(bytes).map_or(self, Self::Integer)
            }
            _ => self,
        }
    }

    /// The value as predicates have it. `None` for a type that they do not cover.
    pub fn to_value(&self, of_type: Primitive) -> Option<Value> {
        use Primitive::*;
        Some(match (self, of_type) {
            (Self::Boolean(value), Boolean) => Value::Boolean(*value),
            (Self::Integer(value), Int | Long) => Value::Integer(*value),
            (Self::Integer(digits), Decimal { scale, .. }) => Value::Decimal(*digits, scale),
            (Self::Integer(days), Date) => Value::Date((*days).try_into().ok()?),
            (Self::Integer(micros), Timestamp | Timestamptz) => {
                Value::Timestamp(micros.checked_mul(1000)?)
            }
            (Self::Float(bits), Float | Double) => Value::Float(f64::from_bits(*bits)),
            (Self::Text(text), String | Uuid) => Value::Text(text.clone()),
            _ => return None,
        })
    }

    /// An array of this one value. `None` if it is not of that type.
    pub fn to_array(&self, of_type: &DataType) -> Option<ArrayRef> {
        Some(match (self, of_type) {
            (Self::Boolean(value), DataType::Boolean) => Arc::new(BooleanArray::from(vec![*value])),
            (Self::Integer(digits), DataType::Decimal128(..)) => {
                Arc::new(Decimal128Array::from(vec![*digits]).with_data_type(of_type.clone()))
            }
            (Self::Integer(value), _) => integer_array((*value).try_into().ok()?, of_type)?,
            (Self::Float(bits), DataType::Float32) => {
                Arc::new(Float32Array::from(vec![f64::from_bits(*bits) as f32]))
            }
            (Self::Float(bits), DataType::Float64) => {
                Arc::new(Float64Array::from(vec![f64::from_bits(*bits)]))
            }
            (Self::Text(text), DataType::Utf8View) => {
                Arc::new(StringViewArray::from(vec![&**text]))
            }
            (Self::Bytes(bytes), DataType::Binary) => Arc::new(BinaryArray::from(vec![&**bytes])),
            _ => return None,
        })
    }
}

/// An array of one value of a type that is stored as an integer.
fn integer_array(value: i64, of_type: &DataType) -> Option<ArrayRef> {
    Some(match of_type {
        DataType::Int32 => Arc::new(Int32Array::from(vec![i32::try_from(value).ok()?])),
        DataType::Int64 => Arc::new(Int64Array::from(vec![value])),
        DataType::Date32 => Arc::new(Date32Array::from(vec![i32::try_from(value).ok()?])),
        DataType::Time64(_) => {
            Arc::new(Time64NanosecondArray::from(vec![value.checked_mul(1000)?]))
        }
        DataType::Timestamp(..) => {
            Arc::new(TimestampMicrosecondArray::from(vec![value]).with_data_type(of_type.clone()))
        }
        _ => return None,
    })
}

/// A signed number of 1 to 16 bytes.
fn from_big_endian(bytes: &[u8]) -> Option<i128> {
    let is_negative = *bytes.first()? >= 0x80;
    let mut extended = [if is_negative { 0xff } else { 0 }; 16];
    extended[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(extended))
}
