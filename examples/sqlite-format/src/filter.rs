//! A predicate as a `WHERE` clause. It may pass too many rows, and never too few.

use fatwood_formats::{
    Comparison, Predicate, Value,
    arrow_schema::{DataType, Schema},
};
use rusqlite::types::Value as Parameter;

use crate::table::{Table, quoted};

/// SQLite limits a query's parameters and the depth of its expressions.
const MOST_PARAMETERS: usize = 200;

pub struct Filter<'a> {
    pub table: &'a Table,
    pub schema: &'a Schema,
    pub parameters: Vec<Parameter>,
}

impl Filter<'_> {
    /// What cannot be said in SQLite is `true`.
    pub fn clause(&mut self, predicate: &Predicate) -> String {
        let mut join = |parts: &[Predicate], word| {
            format!(
                "({})",
                parts
                    .iter()
                    .map(|part| self.clause(part))
                    .collect::<Vec<_>>()
                    .join(word)
            )
        };
        let clause = match predicate {
            Predicate::And(parts) if (1..MOST_PARAMETERS).contains(&parts.len()) => {
                Some(join(parts, " AND "))
            }
            Predicate::Or(parts) if (1..MOST_PARAMETERS).contains(&parts.len()) => {
                Some(join(parts, " OR "))
            }
            Predicate::IsNull(name) => self
                .table
                .column(name)
                .map(|column| format!("t.{} IS NULL", quoted(&column.name))),
            Predicate::In(name, values) => self.compare(name, "IN", values),
            Predicate::Compare(name, comparison, value) => {
                let operator = match comparison {
                    Comparison::Equal => "=",
                    Comparison::NotEqual => "!=",
                    Comparison::Less => "<",
                    Comparison::LessOrEqual => "<=",
                    Comparison::Greater => ">",
                    Comparison::GreaterOrEqual => ">=",
                };
                self.compare(name, operator, std::slice::from_ref(value))
            }
            _ => None,
        };
        clause.unwrap_or_else(|| "true".into())
    }

    fn compare(&mut self, name: &str, operator: &str, values: &[Value]) -> Option<String> {
        let column = self.table.column(name)?;
        let data_type = self.schema.field_with_name(name).ok()?.data_type();
        // Text in UTF-16 has another order, and numbers beside text are compared as text.
        let is_utf_8 = || {
            self.table
                .connection
                .pragma_query_value(None, "encoding", |row| row.get::<_, String>(0))
        };
        let is_text = column.is_text() && is_utf_8().is_ok_and(|encoding| encoding == "UTF-8");
        let parameter = |value: &Value| match (value, data_type) {
            (Value::Integer(number), DataType::Int64) => {
                Some(Parameter::Integer(i64::try_from(*number).ok()?))
            }
            (Value::Float(number), DataType::Float64) if !number.is_nan() => {
                Some(Parameter::Real(*number))
            }
            (Value::Text(text), DataType::Utf8View) if is_text => {
                Some(Parameter::Text(text.clone()))
            }
            _ => None,
        };
        let parameters: Vec<Parameter> = values.iter().map(parameter).collect::<Option<_>>()?;
        if self.parameters.len() + parameters.len() > MOST_PARAMETERS {
            return None;
        }
        let value = format!("t.{}", quoted(&column.name));
        let marks = vec!["?"; parameters.len()].join(", ");
        let test = format!("{value} COLLATE BINARY {operator} ({marks})");
        self.parameters.extend(parameters);
        // A value of another type must reach the reader, which then has the types found again.
        let fitting = match data_type {
            _ if column.is_row_id => return Some(test),
            DataType::Int64 => "'integer'",
            DataType::Float64 => "'integer', 'real'",
            _ => "'text'",
        };
        Some(format!(
            "({test} OR typeof({value}) NOT IN ('null', {fitting}))"
        ))
    }
}
