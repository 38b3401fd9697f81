//! Types and schemas as programs see them.

mod packed;
mod row;

use std::{fmt, str::FromStr};

use ::arrow::datatypes::{self as arrow, IntervalUnit, TimeUnit};
use fatwood_formats::schema::{declared, map_of, parse, parse_declared, sql_name, to_text};
use fatwood_functions::types::{self, IntervalRange};
pub use fatwood_functions::{Interval, IntervalField};
pub use row::{ColumnIndex, Row};

use crate::{Error, Result};

/// The type of a column. It prints and parses as SQL spells it, such as `ARRAY<INT>`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DataType {
    /// The type of a column that holds only nulls.
    Null,
    /// True or false.
    Boolean,
    /// An integer of 8 bits.
    Byte,
    /// An integer of 16 bits.
    Short,
    /// An integer of 32 bits.
    Integer,
    /// An integer of 64 bits.
    Long,
    /// A floating-point number of 32 bits.
    Float,
    /// A floating-point number of 64 bits.
    Double,
    /// An exact number: up to 38 digits, and how many of them follow the point.
    Decimal(u8, u8),
    /// UTF-8 text.
    String,
    /// Bytes.
    Binary,
    /// A day.
    Date,
    /// A time of day.
    Time,
    /// An instant, which is shown in the session's time zone.
    Timestamp,
    /// A day and a time, in no zone.
    TimestampNtz,
    /// A span of time.
    Interval(Interval),
    /// A list of items of this type.
    Array(Box<DataType>),
    /// Keys of the first type, each with a value of the second.
    Map(Box<DataType>, Box<DataType>),
    /// Named fields.
    Struct(Schema),
    /// Values such as JSON has, each with a type of its own.
    Variant,
}

/// A name and a type. Any column or field may hold nulls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "StructField")]
pub struct Field {
    name: String,
    data_type: DataType,
}

/// The columns of a table, or the fields of a struct. It prints and parses as
/// `id BIGINT, tags ARRAY<STRING>`.
///
/// ```
/// use fatwood_sql::{DataType, Schema};
///
/// let built = Schema::new()
///     .with("id", DataType::Long)
///     .with("tags", DataType::array(DataType::String));
/// assert_eq!(built, "id BIGINT, tags ARRAY<STRING>".parse()?);
/// # Ok::<(), fatwood_sql::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[doc(alias = "StructType")]
pub struct Schema(Vec<Field>);

impl DataType {
    /// A list of `items`.
    pub fn array(items: Self) -> Self {
        Self::Array(Box::new(items))
    }

    /// A map from `keys` to `values`.
    pub fn map(keys: Self, values: Self) -> Self {
        Self::Map(Box::new(keys), Box::new(values))
    }

    /// The Arrow type of such a column, in a session whose zone is UTC.
    pub fn to_arrow(&self) -> arrow::DataType {
        declared::stored(&self.declared())
    }

    /// The type as Spark's listings spell it, such as `array<struct<Id:bigint>>`.
    #[doc(hidden)]
    pub fn simple_string(&self) -> String {
        match self {
            Self::Array(items) => format!("array<{}>", items.simple_string()),
            Self::Map(keys, values) => {
                format!("map<{},{}>", keys.simple_string(), values.simple_string())
            }
            Self::Struct(schema) => {
                let spelled =
                    |field: &Field| format!("{}:{}", field.name, field.data_type.simple_string());
                format!(
                    "struct<{}>",
                    Vec::from_iter(schema.0.iter().map(spelled)).join(",")
                )
            }
            plain => plain.to_string().to_lowercase(),
        }
    }

    /// The Arrow type as the analyzer has it, which keeps an interval's range of fields.
    fn declared(&self) -> arrow::DataType {
        use arrow::DataType as A;
        match self {
            Self::Null => A::Null,
            Self::Boolean => A::Boolean,
            Self::Byte => A::Int8,
            Self::Short => A::Int16,
            Self::Integer => A::Int32,
            Self::Long => A::Int64,
            Self::Float => A::Float32,
            Self::Double => A::Float64,
            Self::Decimal(precision, scale) => A::Decimal128(*precision, *scale as i8),
            Self::String => A::Utf8View,
            Self::Binary => A::Binary,
            Self::Date => A::Date32,
            Self::Time => A::Time64(TimeUnit::Nanosecond),
            Self::Timestamp => types::timestamp(&types::UTC.into()),
            Self::TimestampNtz => types::NTZ,
            Self::Interval(interval) => interval.declared(),
            Self::Variant => types::variant::data_type(Some(types::UTC)),
            Self::Array(items) => types::array_of(items.declared()),
            Self::Map(keys, values) => map_of(keys.declared(), values.declared()),
            Self::Struct(schema) => {
                let fields = schema.fields().iter();
                types::struct_of(fields.map(|field| (&field.name, field.data_type.declared())))
            }
        }
    }

    /// The SQL type of the values of any Arrow type.
    pub(crate) fn of_values(data_type: &arrow::DataType) -> Self {
        Self::from_arrow(&types::of(data_type, &types::UTC.into()))
    }

    /// The SQL type that a [canonical] Arrow type stands for.
    pub(crate) fn from_arrow(data_type: &arrow::DataType) -> Self {
        use arrow::DataType as A;
        match data_type {
            A::Null => Self::Null,
            A::Boolean => Self::Boolean,
            A::Int8 => Self::Byte,
            A::Int16 => Self::Short,
            A::Int32 => Self::Integer,
            A::Int64 => Self::Long,
            A::Float32 => Self::Float,
            A::Float64 => Self::Double,
            A::Decimal128(precision, scale) => Self::Decimal(*precision, *scale as u8),
            A::Binary => Self::Binary,
            A::Date32 => Self::Date,
            A::Time64(_) => Self::Time,
            A::Timestamp(_, Some(_)) => Self::Timestamp,
            A::Timestamp(_, None) => Self::TimestampNtz,
            _ if let Some(range) = IntervalRange::of(data_type) => {
                Self::Interval(Interval::of(range))
            }
            A::Interval(IntervalUnit::MonthDayNano) => Self::Interval(Interval::Calendar),
            A::List(items) => Self::array(Self::from_arrow(items.data_type())),
            A::Struct(_) if types::variant::is(data_type) => Self::Variant,
            A::Struct(fields) => Self::Struct(Schema::from_arrow(fields)),
            _ if let Some((keys, values)) = types::map_parts(data_type) => {
                Self::map(Self::from_arrow(keys), Self::from_arrow(values))
            }
            _ => Self::String,
        }
    }
}

impl Field {
    /// The field's name, as it is spelled.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The field's type.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }
}

impl Schema {
    /// A schema with no columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a column.
    #[must_use]
    #[doc(alias = "add")]
    pub fn with(mut self, name: impl Into<String>, data_type: DataType) -> Self {
        self.0.push(Field {
            name: name.into(),
            data_type,
        });
        self
    }

    /// The columns, in order.
    pub fn fields(&self) -> &[Field] {
        &self.0
    }

    /// The Arrow schema of batches with these columns, in a session whose zone is UTC.
    pub fn to_arrow(&self) -> arrow::Schema {
        let column = |field: &Field| declared::column(&field.name, &field.data_type.declared());
        arrow::Schema::new(Vec::from_iter(self.0.iter().map(column)))
    }

    pub(crate) fn from_arrow(fields: &arrow::Fields) -> Self {
        let mut schema = Self::new();
        for field in fields {
            let data_type = DataType::from_arrow(&declared::type_of(field));
            schema = schema.with(field.name(), data_type);
        }
        schema
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&sql_name(&self.declared()))
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&to_text(self.to_arrow().fields().iter().map(AsRef::as_ref)))
    }
}

impl FromStr for DataType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let data_type = types::of(&parse_declared(text)?, &types::UTC.into());
        Ok(Self::from_arrow(&data_type))
    }
}

impl FromStr for Schema {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fields = types::columns(&parse(text)?.into(), &types::UTC.into());
        Ok(Self::from_arrow(&fields))
    }
}
