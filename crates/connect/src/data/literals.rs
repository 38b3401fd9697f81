//! Literals, from the protocol to syntax trees, and from rows back to the protocol.

use arrow::{
    array::{Array, ArrayRef, AsArray, Float32Array, Float64Array},
    compute::cast,
    datatypes::{DataType as ArrowType, Float64Type, Int64Type},
};
use chrono::{DateTime, NaiveDateTime};
use fatwood_functions::{error::Translate, semantics::render};
use fatwood_sql::{
    Column, DataType,
    functions::{expr, lit},
    internal::{
        ast::{self, Expr, SelectItem, Value},
        call, type_named,
    },
};

use super::{
    MICROS_PER_DAY,
    types::{engine_type, wire_type},
};
use crate::{
    error::{Error, Result, invalid, unsupported},
    protocol::{
        required,
        types::{ArrayLiteral, DecimalLiteral, Literal, LiteralKind},
    },
};

/// The syntax tree of a literal that a message must have.
pub fn syntax(literal: Option<&Literal>) -> Result<Expr> {
    let kind = required(
        literal.and_then(|literal| literal.kind.as_ref()),
        "a literal",
    )?;
    match kind {
        LiteralKind::Null(data_type) => {
            let null = Expr::value(Value::Null);
            Ok(match engine_type(Some(data_type))? {
                DataType::Null => null,
                other => cast_to(null, other.to_string()),
            })
        }
        LiteralKind::Binary(bytes) => tree_of(lit(&bytes[..])),
        LiteralKind::Boolean(value) => tree_of(lit(*value)),
        LiteralKind::Byte(value) => tree_of(lit(*value as i8)),
        LiteralKind::Short(value) => tree_of(lit(*value as i16)),
        LiteralKind::Integer(value) => tree_of(lit(*value)),
        LiteralKind::Long(value) => tree_of(lit(*value)),
        // The text is Java's, since a column without an alias is named by it.
        LiteralKind::Float(value) => {
            Ok(typed("FLOAT", render(&Float32Array::from(vec![*value]), 0)))
        }
        LiteralKind::Double(value) => Ok(typed(
            "DOUBLE",
            render(&Float64Array::from(vec![*value]), 0),
        )),
        LiteralKind::Decimal(number) => Ok(Expr::value(Value::Number(
            format!("{}BD", number.value),
            false,
        ))),
        LiteralKind::String(text) => tree_of(lit(text)),
        LiteralKind::Date(days) => {
            let day = since_1970(i64::from(*days).saturating_mul(MICROS_PER_DAY))?.date();
            Ok(typed("DATE", Some(day.to_string())))
        }
        LiteralKind::Timestamp(micros) => Ok(typed(
            "TIMESTAMP",
            Some(format!("{}Z", since_1970(*micros)?)),
        )),
        LiteralKind::TimestampNtz(micros) => Ok(typed(
            "TIMESTAMP_NTZ",
            Some(since_1970(*micros)?.to_string()),
        )),
        LiteralKind::Time(time) => Ok(typed(
            "TIME",
            Some(since_1970(time.nano / 1000)?.time().to_string()),
        )),
        LiteralKind::CalendarInterval(span) => tree_of(expr(&format!(
            "make_interval(0, {}, 0, {}, 0, 0, {}BD / 1000000)",
            span.months, span.days, span.microseconds
        ))),
        LiteralKind::YearMonthInterval(months) => {
            tree_of(expr(&format!("make_ym_interval(0, {months})")))
        }
        LiteralKind::DayTimeInterval(micros) => {
            let sign = if *micros < 0 { "-" } else { "" };
            let days = (micros / MICROS_PER_DAY).abs();
            let time = since_1970((micros % MICROS_PER_DAY).abs())?.time();
            tree_of(expr(&format!(
                "INTERVAL '{sign}{days} {time}' DAY TO SECOND"
            )))
        }
        LiteralKind::Array(array) => {
            let items = array.elements.iter().map(|item| syntax(Some(item)));
            let items = Expr::Function(call("array", items.collect::<Result<Vec<_>>>()?));
            Ok(match &array.element_type {
                Some(item) if array.elements.is_empty() => {
                    cast_to(items, DataType::array(engine_type(Some(item))?).to_string())
                }
                _ => items,
            })
        }
        LiteralKind::Map(map) => {
            let pairs = map.keys.iter().zip(&map.values);
            let parts = pairs.flat_map(|(key, value)| [syntax(Some(key)), syntax(Some(value))]);
            Ok(Expr::Function(call(
                "map",
                parts.collect::<Result<Vec<_>>>()?,
            )))
        }
    }
}

/// The syntax tree of a column that has no alias.
pub fn tree_of(column: Column) -> Result<Expr> {
    match column.syntax()? {
        SelectItem::UnnamedExpr(tree) => Ok(tree),
        other => Err(invalid(format!("{other} is not one value"))),
    }
}

/// `CAST(value AS data_type)`.
pub fn cast_to(value: Expr, data_type: String) -> Expr {
    Expr::Cast {
        kind: ast::CastKind::Cast,
        expr: value.into(),
        data_type: type_named(data_type),
        format: None,
    }
}

/// A literal such as `DATE '2024-05-02'`.
fn typed(data_type: &str, text: Option<String>) -> Expr {
    Expr::TypedString(ast::TypedString {
        data_type: type_named(data_type.to_owned()),
        value: Value::SingleQuotedString(text.unwrap_or_default()).into(),
        uses_odbc_syntax: false,
    })
}

fn since_1970(micros: i64) -> Result<NaiveDateTime> {
    let instant = DateTime::from_timestamp_micros(micros);
    Ok(instant
        .ok_or_else(|| invalid("a date or a time is out of range"))?
        .naive_utc())
}

/// The literal for the value in one `row` of a column of this type.
pub fn of_value(values: &ArrayRef, row: usize, data_type: &DataType) -> Result<Literal> {
    let value = values.slice(row, 1);
    let integer = || {
        Ok::<_, Error>(
            cast(&value, &ArrowType::Int64)
                .planned()?
                .as_primitive::<Int64Type>()
                .value(0),
        )
    };
    let kind = match data_type {
        _ if value.logical_null_count() > 0 => LiteralKind::Null(wire_type(data_type)),
        DataType::Boolean => LiteralKind::Boolean(value.as_boolean().value(0)),
        DataType::Byte | DataType::Short | DataType::Integer | DataType::Long => {
            LiteralKind::Long(integer()?)
        }
        DataType::Float | DataType::Double => {
            let double = cast(&value, &ArrowType::Float64).planned()?;
            LiteralKind::Double(double.as_primitive::<Float64Type>().value(0))
        }
        DataType::Decimal(..) => LiteralKind::Decimal(DecimalLiteral {
            value: render(&value, 0).unwrap_or_default(),
        }),
        DataType::String => LiteralKind::String(render(&value, 0).unwrap_or_default()),
        DataType::Binary => LiteralKind::Binary(value.as_binary::<i32>().value(0).to_vec()),
        DataType::Date => LiteralKind::Date(integer()? as i32),
        DataType::Timestamp => LiteralKind::Timestamp(integer()?),
        DataType::TimestampNtz => LiteralKind::TimestampNtz(integer()?),
        DataType::Array(item) => {
            let items = value.as_list::<i32>().value(0);
            let elements = (0..items.len()).map(|row| of_value(&items, row, item));
            LiteralKind::Array(ArrayLiteral {
                element_type: Some(Box::new(wire_type(item))),
                elements: elements.collect::<Result<_>>()?,
            })
        }
        other => return unsupported(format!("an observed {other}")),
    };
    Ok(Literal { kind: Some(kind) })
}
