//! The union by name of inputs whose types were inferred apart, in which no value changes.

use arrow::datatypes::DataType;
use fatwood_formats::schema::match_names;
use fatwood_functions::{semantics::Typed, types::STRING};

use super::{Analyzer, Attribute, Relation};
use crate::{Result, plan::SetOperation};

impl Analyzer {
    /// The rows of `left` and of `right`, with columns matched by name. A column that is text on
    /// either side is text.
    pub(super) fn followed_by(&mut self, left: Relation, mut right: Relation) -> Result<Relation> {
        // As among the files of one input, `Order ID` is the column `order_id`.
        let names = left.names();
        let positions = match_names(&right.names(), names.iter().map(String::as_str));
        let mut columns = Vec::from_iter(right.shown_mut());
        for (name, position) in names.iter().zip(positions) {
            if let Some(position) = position {
                *columns[position] = columns[position].renamed(name);
            }
        }

        let left = self.replace(left, null_if_blank)?;
        let right = self.replace(right, null_if_blank)?;
        let (left, right) = self.by_name(left, right, true)?;
        let is_text: Vec<bool> = left
            .shown()
            .zip(right.shown())
            .map(|(left, right)| unites_as_text(left, right))
            .collect();
        let left = self.cast_to_text(left, &is_text)?;
        let right = self.cast_to_text(right, &is_text)?;
        self.combine(left, SetOperation::Union, true, right)
    }

    /// Turns each shown column that `is_text` marks into text. Nested values become JSON.
    fn cast_to_text(&mut self, rows: Relation, is_text: &[bool]) -> Result<Relation> {
        let mut types: Vec<DataType> = Vec::new();
        let mut values = Vec::new();
        for (column, &is_text) in rows.shown().zip(is_text) {
            types.push(if is_text {
                STRING
            } else {
                column.data_type.clone()
            });
            // A cast would lose the names of fields.
            let value = if is_text && column.data_type.is_nested() {
                self.call_context().call("to_json", [column.value()])?
            } else {
                column.value()
            };
            values.push(value);
        }

        let mut values = values.into_iter();
        let rows = self.replace(rows, |_| Ok(values.next().expect("there is one for each")))?;
        self.cast_to(rows, &types)
    }
}

/// The value of `column`, or an untyped null if the column is blank.
fn null_if_blank(column: &Attribute) -> Result<Typed> {
    if column.is_blank {
        Ok(Typed::null())
    } else {
        Ok(column.value())
    }
}

/// Whether the union of two columns is text: if either is text, or if neither has a type.
fn unites_as_text(left: &Attribute, right: &Attribute) -> bool {
    left.data_type == STRING
        || right.data_type == STRING
        || (left.data_type.is_null() && right.data_type.is_null())
}
