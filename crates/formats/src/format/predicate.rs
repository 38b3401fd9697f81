//! The part of a query's filter that a format can use to skip data.

use std::cmp::Ordering;

use arrow_array::{Array, cast::AsArray, types::*};
use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

/// A condition on named columns.
///
/// ```
/// use fatwood_formats::{Bounds, Comparison, Predicate, Value};
///
/// let heavy = Predicate::Compare("kg".into(), Comparison::Greater, Value::Integer(10));
/// let block = Bounds::between(Some(Value::Integer(1)), Some(Value::Integer(9)));
/// assert!(!heavy.may_match(&|_column| block.clone()));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Predicate {
    /// The column, on the left, compared with a value.
    Compare(String, Comparison, Value),
    /// The column equals one of the values.
    In(String, Vec<Value>),
    /// The column is null.
    IsNull(String),
    /// Every part holds.
    And(Vec<Predicate>),
    /// Some part holds.
    Or(Vec<Predicate>),
}

/// How a column relates to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    /// `=`
    Equal,
    /// `<>`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

/// A value that is not null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    /// True or false.
    Boolean(bool),
    /// An integer of any width.
    Integer(i128),
    /// A floating-point number.
    Float(#[serde(with = "as_bits")] f64),
    /// A decimal's digits and its scale.
    Decimal(i128, i8),
    /// Text, ordered by its bytes.
    Text(String),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since 1970.
    Timestamp(i128),
}

/// A float as the bits of a `u64`, since JSON has no NaN, and may round.
mod as_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(value.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}

/// What is known of one column in some rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bounds {
    /// No value is smaller.
    pub min: Option<Value>,
    /// No value is larger, NaN aside.
    pub max: Option<Value>,
    /// How many values are null.
    pub nulls: Option<u64>,
    /// How many values there are, nulls included.
    pub rows: Option<u64>,
}

impl Predicate {
    /// False only if no row within the columns' `bounds` can pass.
    pub fn may_match(&self, bounds: &dyn Fn(&str) -> Bounds) -> bool {
        match self {
            Self::Compare(column, comparison, value) => bounds(column).may_hold(*comparison, value),
            Self::In(column, values) => {
                let bounds = bounds(column);
                values
                    .iter()
                    .any(|value| bounds.may_hold(Comparison::Equal, value))
            }
            Self::IsNull(column) => bounds(column).nulls != Some(0),
            Self::And(parts) => parts.iter().all(|part| part.may_match(bounds)),
            Self::Or(parts) => parts.iter().any(|part| part.may_match(bounds)),
        }
    }

    /// A predicate that passes every row that this one does, and names only `known` columns. `None`
    /// passes everything.
    pub(crate) fn restricted_to(&self, known: &dyn Fn(&str) -> bool) -> Option<Self> {
        self.renamed(&|column| known(column).then(|| column.to_owned()))
    }

    /// The predicate with other names for its columns. Conditions on a column that has none are left
    /// out, so that the result passes every row that this one does. `None` passes everything.
    pub fn renamed(&self, name: &dyn Fn(&str) -> Option<String>) -> Option<Self> {
        Some(match self {
            Self::Compare(column, comparison, value) => {
                Self::Compare(name(column)?, *comparison, value.clone())
            }
            Self::In(column, values) => Self::In(name(column)?, values.clone()),
            Self::IsNull(column) => Self::IsNull(name(column)?),
            Self::And(parts) => {
                let kept = Vec::from_iter(parts.iter().filter_map(|part| part.renamed(name)));
                if kept.is_empty() {
                    return None;
                }
                Self::And(kept)
            }
            Self::Or(parts) => {
                let parts = parts.iter().map(|part| part.renamed(name));
                Self::Or(parts.collect::<Option<_>>()?)
            }
        })
    }

    /// The columns that the predicate mentions, each once.
    pub fn columns(&self) -> Vec<&str> {
        let mut columns = match self {
            Self::Compare(column, ..) | Self::In(column, _) | Self::IsNull(column) => {
                vec![column.as_str()]
            }
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::columns).collect(),
        };
        columns.sort_unstable();
        columns.dedup();
        columns
    }
}

impl Bounds {
    /// Bounds with a least and a greatest value, and no counts.
    pub fn between(min: Option<Value>, max: Option<Value>) -> Self {
        Self {
            min,
            max,
            nulls: None,
            rows: None,
        }
    }

    /// False only if no value within these bounds can satisfy the comparison with `value`.
    fn may_hold(&self, comparison: Comparison, value: &Value) -> bool {
        use Ordering::*;
        let is_all_null = self.rows.is_some() && self.nulls == self.rows;
        if is_all_null {
            return false;
        }

        // How each bound compares with the value, if that is known.
        let min = self.min.as_ref().and_then(|min| min.partial_cmp(value));
        let max = self.max.as_ref().and_then(|max| max.partial_cmp(value));
        // NaN is larger than every number, and files leave it out of their maximum.
        let may_hold_nan = matches!(value, Value::Float(_));
        match comparison {
            Comparison::Equal => min != Some(Greater) && max != Some(Less),
            Comparison::NotEqual => may_hold_nan || min != Some(Equal) || max != Some(Equal),
            Comparison::Less => !matches!(min, Some(Greater | Equal)),
            Comparison::LessOrEqual => min != Some(Greater),
            Comparison::Greater => may_hold_nan || !matches!(max, Some(Less | Equal)),
            Comparison::GreaterOrEqual => may_hold_nan || max != Some(Less),
        }
    }
}

/// Values of different types do not compare.
impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => a.partial_cmp(b),
            (Self::Integer(a), Self::Integer(b)) | (Self::Timestamp(a), Self::Timestamp(b)) => {
                a.partial_cmp(b)
            }
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (Self::Decimal(a, scale), Self::Decimal(b, other)) if scale == other => {
                a.partial_cmp(b)
            }
            (Self::Text(a), Self::Text(b)) => a.partial_cmp(b),
            (Self::Date(a), Self::Date(b)) => a.partial_cmp(b),
            _ => None,
        }
    }
}

impl Value {
    /// The value at `row`, or `None` if it is null or of a type that predicates do not cover.
    pub fn from_array(array: &dyn Array, row: usize) -> Option<Self> {
        fn at<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
            array.as_primitive::<T>().value(row)
        }
        let nanoseconds = |count: i64, each: i128| Self::Timestamp(i128::from(count) * each);
        if array.is_null(row) {
            return None;
        }
        Some(match array.data_type() {
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Int8 => Self::Integer(at::<Int8Type>(array, row).into()),
            DataType::Int16 => Self::Integer(at::<Int16Type>(array, row).into()),
            DataType::Int32 => Self::Integer(at::<Int32Type>(array, row).into()),
            DataType::Int64 => Self::Integer(at::<Int64Type>(array, row).into()),
            DataType::UInt32 => Self::Integer(at::<UInt32Type>(array, row).into()),
            DataType::UInt64 => Self::Integer(at::<UInt64Type>(array, row).into()),
            DataType::Float32 => Self::Float(at::<Float32Type>(array, row).into()),
            DataType::Float64 => Self::Float(at::<Float64Type>(array, row)),
            DataType::Decimal128(_, scale) => {
                Self::Decimal(at::<Decimal128Type>(array, row), *scale)
            }
            DataType::Utf8 => Self::Text(array.as_string::<i32>().value(row).to_owned()),
            DataType::Utf8View => Self::Text(array.as_string_view().value(row).to_owned()),
            DataType::Date32 => Self::Date(at::<Date32Type>(array, row)),
            DataType::Timestamp(unit, _) => match unit {
                TimeUnit::Second => {
                    nanoseconds(at::<TimestampSecondType>(array, row), 1_000_000_000)
                }
                TimeUnit::Millisecond => {
                    nanoseconds(at::<TimestampMillisecondType>(array, row), 1_000_000)
                }
                TimeUnit::Microsecond => {
                    nanoseconds(at::<TimestampMicrosecondType>(array, row), 1_000)
                }
                TimeUnit::Nanosecond => nanoseconds(at::<TimestampNanosecondType>(array, row), 1),
            },
            _ => return None,
        })
    }
}
