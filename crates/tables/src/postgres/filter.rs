//! A predicate as a condition in PostgreSQL's SQL.
//!
//! The engine filters again, so a condition may pass too many rows, but never too few. Whatever the server
//! might judge otherwise than we do is left out. Floats need no care: there as here, NaN equals itself and
//! exceeds every number, and the two zeros are equal.

use chrono::{DateTime, Datelike, NaiveDateTime};
use fatwood_formats::{Comparison, Predicate, Value};
use uuid::Uuid;

use super::{
    quoting::literal,
    types::{Column, Scalar},
};

/// The longest list of values that is sent.
const MAX_VALUES: usize = 10_000;
/// The deepest nesting of conditions that is sent.
const MAX_DEPTH: usize = 32;

/// What a condition is written for.
pub(super) struct Filter<'a> {
    pub columns: &'a [Column],
    /// Whether the server keeps text in UTF-8, so that it has all characters and orders them as we do.
    pub is_utf8: bool,
}

impl Filter<'_> {
    /// A condition that passes each row that `predicate` does. `None` passes everything.
    pub fn condition(&self, predicate: &Predicate) -> Option<String> {
        self.nested(predicate, 0)
    }

    fn nested(&self, predicate: &Predicate, depth: usize) -> Option<String> {
        if depth > MAX_DEPTH {
            return None;
        }
        let inner = |part| self.nested(part, depth + 1);
        match predicate {
            Predicate::Compare(name, comparison, value) => {
                self.comparison(self.column(name)?, *comparison, value)
            }
            Predicate::In(name, values) if (1..=MAX_VALUES).contains(&values.len()) => {
                let column = self.column(name)?;
                let constants = values.iter().map(|value| self.constant(column, value));
                let constants: Vec<String> = constants.collect::<Option<_>>()?;
                // A list takes the column's type, so it would round constants for a `real`.
                let cast = if column.scalar == Scalar::Float4 {
                    "::pg_catalog.float8"
                } else {
                    ""
                };
                let list = constants.join(", ");
                Some(format!("{}{cast} IN ({list})", column.expression))
            }
            Predicate::IsNull(name) => Some(format!("{} IS NULL", self.column(name)?.expression)),
            Predicate::And(parts) => joined(parts.iter().filter_map(inner).collect(), " AND "),
            Predicate::Or(parts) => joined(parts.iter().map(inner).collect::<Option<_>>()?, " OR "),
            _ => None,
        }
    }

    fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    fn comparison(&self, column: &Column, comparison: Comparison, value: &Value) -> Option<String> {
        let operator = match comparison {
            Comparison::Equal => "=",
            Comparison::NotEqual => "<>",
            Comparison::Less => "<",
            Comparison::LessOrEqual => "<=",
            Comparison::Greater => ">",
            Comparison::GreaterOrEqual => ">=",
        };
        // Equal bytes are equal in every collation, so equality keeps the column's own, and its indexes.
        let collation = if column.scalar == Scalar::Text && comparison != Comparison::Equal {
            if !self.is_utf8 {
                return None;
            }
            " COLLATE pg_catalog.\"C\""
        } else {
            ""
        };
        let constant = self.constant(column, value)?;
        let expression = &column.expression;
        Some(format!("{expression}{collation} {operator} {constant}"))
    }

    /// `value` as a constant, if the server would compare `column` with it as we do.
    fn constant(&self, column: &Column, value: &Value) -> Option<String> {
        if column.dimensions > 0 {
            return None;
        }
        let (text, type_name) = match (column.scalar, value) {
            (Scalar::Bool, Value::Boolean(value)) => return Some(value.to_string()),
            (Scalar::Int2 | Scalar::Int4 | Scalar::Int8, Value::Integer(value)) => {
                return Some(value.to_string());
            }
            (Scalar::Float4 | Scalar::Float8, Value::Float(value)) => {
                (format!("{value:e}"), "float8")
            }
            (Scalar::Numeric { .. }, Value::Decimal(digits, scale)) => {
                (format!("{digits}e{}", -i32::from(*scale)), "numeric")
            }
            (Scalar::Text, Value::Text(text))
                if !text.contains('\0') && (self.is_utf8 || text.is_ascii()) =>
            {
                (text.clone(), "text")
            }
            // In this one spelling, texts have the order of their UUIDs.
            (Scalar::Uuid, Value::Text(text))
                if Uuid::try_parse(text).is_ok_and(|uuid| uuid.to_string() == *text) =>
            {
                (text.clone(), "uuid")
            }
            (Scalar::Date, Value::Date(days)) => {
                let midnight = moment(i128::from(*days) * 86_400_000_000_000)?;
                (midnight.date().to_string(), "date")
            }
            (Scalar::Timestamp, Value::Timestamp(nanos)) => {
                (moment(*nanos)?.to_string(), "timestamp")
            }
            (Scalar::TimestampTz, Value::Timestamp(nanos)) => {
                (format!("{}+00", moment(*nanos)?), "timestamptz")
            }
            _ => return None,
        };
        Some(format!("{}::pg_catalog.{type_name}", literal(&text)))
    }
}

fn joined(conditions: Vec<String>, operator: &str) -> Option<String> {
    (!conditions.is_empty()).then(|| format!("({})", conditions.join(operator)))
}

/// The moment so many `nanos` after 1970, unless the server would round it or spell its year otherwise.
fn moment(nanos: i128) -> Option<NaiveDateTime> {
    if nanos % 1000 != 0 {
        return None;
    }
    let moment = DateTime::from_timestamp_micros(i64::try_from(nanos / 1000).ok()?)?.naive_utc();
    (1..=9999).contains(&moment.year()).then_some(moment)
}
