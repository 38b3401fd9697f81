//! Literals, parameters and the names of types.

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use fatwood_functions::{
    error::{Translate, suggest},
    expr::fold_constant,
    semantics::{Typed, convert, decimal},
    types,
};

use super::{Analyzer, Scope, unsupported};
use crate::{
    Error, Result,
    parser::ast::{self, Value},
};

impl Analyzer {
    /// Resolves a literal, or a parameter such as `:limit`.
    pub(super) fn literal(&mut self, value: &Value) -> Result<Typed> {
        Ok(match value {
            Value::Null => Typed::null(),
            Value::Boolean(value) => Typed::literal(*value),
            Value::Number(digits, is_long) => number(digits, *is_long)?,
            Value::SingleQuotedString(text)
            | Value::SingleQuotedRawStringLiteral(text)
            | Value::DoubleQuotedRawStringLiteral(text) => Typed::text(text),
            Value::HexStringLiteral(digits) => {
                let padding = "0".repeat(digits.len() % 2);
                let bytes = hex::decode(format!("{padding}{digits}"))
                    .map_err(|cause| Error::Plan(format!("X'{digits}': {cause}")))?;
                Typed::literal(ScalarValue::Binary(Some(bytes)))
            }
            Value::Placeholder(name) => self.parameter(name.trim_start_matches(':'))?,
            other => return unsupported(other),
        })
    }

    /// A literal such as `DATE '2024-05-02'`. A date or a timestamp may be a word, such as `'today'`.
    pub(super) fn typed_literal(&self, text: &str, data_type: &DataType) -> Result<Typed> {
        let context = self.call_context();
        let from_today = |days: i32| {
            context.call(
                "date_add",
                [context.call("current_date", [])?, Typed::literal(days)],
            )
        };
        let value = match &*text.trim().to_lowercase() {
            _ if !matches!(data_type, DataType::Date32 | DataType::Timestamp(..)) => {
                return parsed(text, data_type);
            }
            "now" => context.call("now", [])?,
            "yesterday" => from_today(-1)?,
            "today" => from_today(0)?,
            "tomorrow" => from_today(1)?,
            "epoch" if let DataType::Timestamp(_, Some(_)) = data_type => Typed::literal(0),
            "epoch" => Typed::text("1970-01-01"),
            _ => return parsed(text, data_type),
        };
        let value = value.cast(data_type)?;
        Ok(Typed::new(fold_constant(value.expr)?, value.data_type))
    }

    /// The value that is bound to the parameter `name`.
    fn parameter(&mut self, name: &str) -> Result<Typed> {
        let environment = self.environment.clone();
        let Some(value) = environment.parameters.get(&name.to_lowercase()) else {
            if name.starts_with('?') {
                return Err(Error::Plan(
                    "a ? takes its value from EXECUTE IMMEDIATE … USING, and has none here; \
                     any other parameter has a name, such as :least"
                        .into(),
                ));
            }
            let known = environment.parameters.keys().map(|name| &**name);
            return Err(Error::Plan(format!(
                "the parameter :{name} has no value{}",
                suggest(name, known)
            )));
        };
        self.expand_definition(name, |this| this.constant(value))
    }

    /// The value of an expression that uses no column.
    pub fn constant(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let value = self.within(
            |lexical| *lexical = Default::default(),
            |this| this.expr(expr, &Scope::of(&[])),
        )?;
        let folded = fold_constant(value.expr)?;
        if folded.as_literal().is_none() {
            return Err(Error::Plan(format!("{expr} must be a constant")));
        }
        Ok(Typed::new(folded, value.data_type))
    }

    /// The value of a constant that must be a whole number and not negative, as after `LIMIT`.
    pub(super) fn count(&mut self, expr: &ast::Expr) -> Result<usize> {
        let count = self.constant(expr)?;
        let count = if count.data_type == types::STRING {
            count.cast(&DataType::Int64)?
        } else {
            count
        };
        count
            .as_integer()
            .and_then(|count| count.try_into().ok())
            .ok_or_else(|| {
                Error::Plan(format!(
                    "{expr} must be a whole number that is not negative"
                ))
            })
    }

    /// The type that a name such as `DECIMAL(10, 2)` stands for.
    pub fn data_type(&self, written: &impl ToString) -> Result<DataType> {
        let parsed = fatwood_formats::schema::parse_declared(&written.to_string())
            .map_err(|cause| Error::Plan(cause.to_string()))?;
        Ok(types::of(&parsed, &self.environment.settings.zone))
    }
}

/// A literal of a type, from its text.
fn parsed(text: &str, data_type: &DataType) -> Result<Typed> {
    let array = ScalarValue::Utf8View(Some(text.into()))
        .to_array()
        .planned()?;
    let value = convert(&array, data_type, false).map_err(|_| {
        Error::Plan(format!(
            "'{text}' is not a valid {}",
            types::sql_name(data_type)
        ))
    })?;
    Ok(Typed::literal(
        ScalarValue::try_from_array(&value, 0).planned()?,
    ))
}

/// A numeric literal. Without a suffix, a whole number has the first of INT, BIGINT and DECIMAL
/// that holds it, `1.5` is a decimal, and `1.5e0` a double.
pub(super) fn number(written: &str, is_long: bool) -> Result<Typed> {
    use DataType::*;
    let text = written.to_lowercase() + if is_long { "l" } else { "" };
    let (digits, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let data_type = match suffix {
        "y" => Int8,
        "s" => Int16,
        "l" => Int64,
        "f" => Float32,
        "d" => Float64,
        "" if digits.contains('e') => Float64,
        "" if digits.parse::<i32>().is_ok() => Int32,
        "" if digits.parse::<i64>().is_ok() => Int64,
        _ => {
            let (value, scale) = decimal::parse(digits)
                .ok_or_else(|| Error::Plan(format!("{text} is not a number")))?;
            let significant_digits = value.wrapping_abs().to_string().len() as i32;
            // A negative scale stands for zeros after the digits.
            let precision = (significant_digits - scale.min(0)).max(scale);
            if precision > decimal::MAX_DIGITS {
                return Err(Error::Plan(format!(
                    "{text} has over 38 digits; write a double, such as 1.5e0"
                )));
            }
            decimal::bounded(precision, scale.max(0))
        }
    };
    let is_infinite = match data_type {
        Float32 => digits.parse().is_ok_and(f32::is_infinite),
        Float64 => digits.parse().is_ok_and(f64::is_infinite),
        _ => false,
    };
    if is_infinite {
        let name = types::sql_name(&data_type);
        return Err(Error::Plan(format!("{written} is too large for a {name}")));
    }
    parsed(digits, &data_type)
}
