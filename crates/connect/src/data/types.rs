//! Data types, between the protocol and the engine.

use std::sync::LazyLock;

use fatwood_sql::{DataType, Interval, IntervalField, Schema};
use regex::Regex;

use crate::{
    error::{Error, Result, invalid, unsupported},
    protocol::{
        Empty, required,
        types::{self as wire, TypeKind},
    },
};

/// The fields of each kind of interval, in the order in which the protocol numbers them.
const MONTH_FIELDS: [IntervalField; 2] = [IntervalField::Year, IntervalField::Month];
const DAY_FIELDS: [IntervalField; 4] = [
    IntervalField::Day,
    IntervalField::Hour,
    IntervalField::Minute,
    IntervalField::Second,
];

/// The engine's type for one that a message must have.
pub fn engine_type(data_type: Option<&wire::DataType>) -> Result<DataType> {
    let kind = required(
        data_type.and_then(|data_type| data_type.kind.as_ref()),
        "a data type",
    )?;
    Ok(match kind {
        TypeKind::Null(_) => DataType::Null,
        TypeKind::Binary(_) => DataType::Binary,
        TypeKind::Boolean(_) => DataType::Boolean,
        TypeKind::Byte(_) => DataType::Byte,
        TypeKind::Short(_) => DataType::Short,
        TypeKind::Integer(_) => DataType::Integer,
        TypeKind::Long(_) => DataType::Long,
        TypeKind::Float(_) => DataType::Float,
        TypeKind::Double(_) => DataType::Double,
        TypeKind::Decimal(digits) => {
            let (precision, scale) = (digits.precision.unwrap_or(10), digits.scale.unwrap_or(0));
            format!("DECIMAL({precision},{scale})").parse()?
        }
        TypeKind::String(text) if !matches!(&*text.collation, "" | "UTF8_BINARY") => {
            return unsupported(format!("the collation {}", text.collation));
        }
        TypeKind::String(_) | TypeKind::Char(_) | TypeKind::VarChar(_) => DataType::String,
        TypeKind::Date(_) => DataType::Date,
        TypeKind::Time(_) => DataType::Time,
        TypeKind::Timestamp(_) => DataType::Timestamp,
        TypeKind::TimestampNtz(_) => DataType::TimestampNtz,
        TypeKind::CalendarInterval(_) => DataType::Interval(Interval::Calendar),
        TypeKind::YearMonthInterval(range) => interval(range, &MONTH_FIELDS)?,
        TypeKind::DayTimeInterval(range) => interval(range, &DAY_FIELDS)?,
        TypeKind::Variant(_) => DataType::Variant,
        TypeKind::Array(array) => DataType::array(engine_type(array.element_type.as_deref())?),
        TypeKind::Map(map) => DataType::map(
            engine_type(map.key_type.as_deref())?,
            engine_type(map.value_type.as_deref())?,
        ),
        TypeKind::Struct(fields) => DataType::Struct(engine_schema(&fields.fields)?),
        TypeKind::Unparsed(text) => parse_ddl(&text.data_type_string)?,
        TypeKind::Udt(own) => {
            let class = own.python_class.as_deref().unwrap_or("of the JVM");
            return unsupported(format!("the user-defined type {class}"));
        }
        TypeKind::Geometry(_) | TypeKind::Geography(_) => return unsupported("geometries"),
        TypeKind::TimestampNtzNanos(_) | TypeKind::TimestampLtzNanos(_) => {
            return unsupported("the types of timestamps with nanoseconds");
        }
    })
}

/// The engine's schema for these fields.
pub fn engine_schema(fields: &[wire::StructField]) -> Result<Schema> {
    let mut schema = Schema::new();
    for field in fields {
        schema = schema.with(&field.name, engine_type(field.data_type.as_deref())?);
    }
    Ok(schema)
}

/// The columns of a type that must be a struct.
pub fn columns_of(data_type: Option<&wire::DataType>) -> Result<Schema> {
    match engine_type(data_type)? {
        DataType::Struct(columns) => Ok(columns),
        other => Err(invalid(format!(
            "a schema must have columns, and {other} has none"
        ))),
    }
}

/// Reads columns such as `id INT, name STRING`, or else one type. `NOT NULL` and comments are left out.
pub fn parse_ddl(text: &str) -> Result<DataType> {
    static NOTES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(`[^`]*`)|\s+NOT\s+NULL\b|\s+COMMENT\s+'(?:\\.|[^'])*'")
            .expect("it is valid")
    });
    let text = NOTES.replace_all(text, "$1");
    text.parse::<DataType>()
        .or_else(|_| text.parse().map(DataType::Struct))
        .map_err(|error| Error::Syntax(error.to_string()))
}

fn interval(range: &wire::IntervalType, fields: &[IntervalField]) -> Result<DataType> {
    let field = |number: i32| {
        let field = fields
            .get(number as usize)
            .ok_or_else(|| invalid("an interval has no such field"))?;
        Ok::<_, Error>(format!("{field:?}"))
    };
    let start = field(range.start_field.unwrap_or(0))?;
    let end = field(
        range
            .end_field
            .or(range.start_field)
            .unwrap_or(fields.len() as i32 - 1),
    )?;
    if start == end {
        format!("INTERVAL {start}").parse()
    } else {
        format!("INTERVAL {start} TO {end}").parse()
    }
}

/// The protocol's type for one of the engine's, in which any value may be null.
pub fn wire_type(data_type: &DataType) -> wire::DataType {
    let boxed = |inner: &DataType| Some(Box::new(wire_type(inner)));
    let kind = match data_type {
        DataType::Null => TypeKind::Null(Empty {}),
        DataType::Boolean => TypeKind::Boolean(Empty {}),
        DataType::Byte => TypeKind::Byte(Empty {}),
        DataType::Short => TypeKind::Short(Empty {}),
        DataType::Integer => TypeKind::Integer(Empty {}),
        DataType::Long => TypeKind::Long(Empty {}),
        DataType::Float => TypeKind::Float(Empty {}),
        DataType::Double => TypeKind::Double(Empty {}),
        DataType::Decimal(precision, scale) => TypeKind::Decimal(wire::DecimalType {
            scale: Some((*scale).into()),
            precision: Some((*precision).into()),
        }),
        DataType::Binary => TypeKind::Binary(Empty {}),
        DataType::Date => TypeKind::Date(Empty {}),
        DataType::Time => TypeKind::Time(wire::TimeType { precision: Some(6) }),
        DataType::Timestamp => TypeKind::Timestamp(Empty {}),
        DataType::TimestampNtz => TypeKind::TimestampNtz(Empty {}),
        DataType::Interval(interval) => wire_interval(*interval),
        DataType::Variant => TypeKind::Variant(Empty {}),
        DataType::Array(items) => TypeKind::Array(wire::ArrayType {
            element_type: boxed(items),
            contains_null: true,
        }),
        DataType::Map(keys, values) => TypeKind::Map(wire::MapType {
            key_type: boxed(keys),
            value_type: boxed(values),
            value_contains_null: true,
        }),
        DataType::Struct(schema) => {
            let fields = schema.fields().iter();
            return wire_struct(
                fields
                    .map(|field| wire_field(field.name(), field.data_type()))
                    .collect(),
            );
        }
        _ => TypeKind::String(wire::StringType {
            collation: "UTF8_BINARY".into(),
        }),
    };
    wire::DataType { kind: Some(kind) }
}

/// A field that may be null, and has no metadata.
pub fn wire_field(name: &str, data_type: &DataType) -> wire::StructField {
    wire::StructField {
        name: name.to_owned(),
        data_type: Some(Box::new(wire_type(data_type))),
        nullable: true,
        metadata: None,
    }
}

pub fn wire_struct(fields: Vec<wire::StructField>) -> wire::DataType {
    wire::DataType {
        kind: Some(TypeKind::Struct(wire::StructType { fields })),
    }
}

fn wire_interval(interval: Interval) -> TypeKind {
    use IntervalField::*;
    let (start, end) = match interval {
        Interval::YearMonth => (Year, Month),
        Interval::Day => (Day, Day),
        Interval::DayTime => (Day, Second),
        Interval::Fields(start, end) => (start, end),
        _ => return TypeKind::CalendarInterval(Empty {}),
    };
    let range = |fields: &[IntervalField]| {
        let number = |field| {
            fields
                .iter()
                .position(|known| *known == field)
                .map(|number| number as i32)
        };
        wire::IntervalType {
            start_field: number(start),
            end_field: number(end),
        }
    };
    if start <= Month {
        TypeKind::YearMonthInterval(range(&MONTH_FIELDS))
    } else {
        TypeKind::DayTimeInterval(range(&DAY_FIELDS))
    }
}
