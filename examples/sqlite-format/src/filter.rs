//! Translates a predicate into a `WHERE` clause, which may pass too many rows but never too few.

use std::slice;

use fatwood_formats::{
    Comparison, Predicate, Value,
    arrow_schema::{DataType, Schema},
};
use rusqlite::types::Value as Parameter;

use crate::table::Table;

/// SQLite limits a query's parameters and the depth of its expressions.
const MAX_PARAMETERS: usize = 200;

/// Builds a `WHERE` clause for a table, and collects the values that it needs.
pub struct Filter<'a> {
    pub table: &'a Table,
    /// The types with which the engine reads the columns.
    pub schema: &'a Schema,
    /// The value of each `?` in the SQL so far, in order.
    pub parameters: Vec<Parameter>,
}

impl Filter<'_> {
    /// The SQL for a predicate. Any part that SQLite cannot test becomes `true`.
    pub fn clause(&mut self, predicate: &Predicate) -> String {
        let clause = match predicate {
            Predicate::And(parts) => self.join(parts, " AND "),
            Predicate::Or(parts) => self.join(parts, " OR "),
            Predicate::IsNull(name) => {
                let column = self.table.column(name);
                column.map(|column| format!("{} IS NULL", column.sql()))
            }
            Predicate::In(name, values) => self.compare(name, "IN", values),
            Predicate::Compare(name, comparison, value) => {
                self.compare(name, sql_operator(comparison), slice::from_ref(value))
            }
            _ => None,
        };
        clause.unwrap_or_else(|| "true".into())
    }

    /// The clauses of `parts` with `operator` between them, or `None` for none or too many.
    fn join(&mut self, parts: &[Predicate], operator: &str) -> Option<String> {
        if parts.is_empty() || parts.len() >= MAX_PARAMETERS {
            return None;
        }
        let mut clauses = Vec::new();
        for part in parts {
            clauses.push(self.clause(part));
        }
        Some(format!("({})", clauses.join(operator)))
    }

    /// The SQL that compares the column `name` with `values`, or `None` if SQLite cannot be trusted
    /// to compare them as the engine does, or they are too many.
    fn compare(&mut self, name: &str, operator: &str, values: &[Value]) -> Option<String> {
        let column = self.table.column(name)?;
        let data_type = self.schema.field_with_name(name).ok()?.data_type();
        // Text in UTF-16 has another order, and numbers beside text are compared as text.
        let can_compare_text = column.is_text() && self.table.is_utf_8();

        let mut parameters = Vec::new();
        for value in values {
            parameters.push(to_parameter(value, data_type, can_compare_text)?);
        }
        if self.parameters.len() + parameters.len() > MAX_PARAMETERS {
            return None;
        }
        let placeholders = vec!["?"; parameters.len()].join(", ");
        self.parameters.extend(parameters);

        let column_sql = column.sql();
        let test = format!("{column_sql} COLLATE BINARY {operator} ({placeholders})");
        if column.is_row_id {
            return Some(test);
        }

        // A value of another type must reach the reader, which then has the types inferred again.
        let expected_types = match data_type {
            DataType::Int64 => "'integer'",
            DataType::Float64 => "'integer', 'real'",
            _ => "'text'",
        };
        Some(format!(
            "({test} OR typeof({column_sql}) NOT IN ('null', {expected_types}))"
        ))
    }
}

fn sql_operator(comparison: &Comparison) -> &'static str {
    match comparison {
        Comparison::Equal => "=",
        Comparison::NotEqual => "!=",
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Greater => ">",
        Comparison::GreaterOrEqual => ">=",
    }
}

/// A value as a parameter, if SQLite compares it with a column of `data_type` as the engine does.
fn to_parameter(value: &Value, data_type: &DataType, can_compare_text: bool) -> Option<Parameter> {
    match (value, data_type) {
        (Value::Integer(number), DataType::Int64) => {
            i64::try_from(*number).ok().map(Parameter::Integer)
        }
        (Value::Float(number), DataType::Float64) if !number.is_nan() => {
            Some(Parameter::Real(*number))
        }
        (Value::Text(text), DataType::Utf8View) if can_compare_text => {
            Some(Parameter::Text(text.clone()))
        }
        _ => None,
    }
}
