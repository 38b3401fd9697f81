//! Giving inserted rows the columns and types of their table.

use arrow::datatypes::{
    DataType::{Boolean, Timestamp},
    Field,
};
use fatwood_functions::{
    error::suggest,
    semantics::Typed,
    types::{self, Zone, declared},
};

use super::{Analyzer, Relation};
use crate::{Error, Result, plan::TableColumns};

impl Analyzer {
    /// Gives `rows` the columns and types of `table`. A column that neither the rows nor the
    /// `fixed` partition values fill is null.
    pub(super) fn fit_to_table(
        &mut self,
        rows: Relation,
        table: &TableColumns,
        fixed: &[(String, Typed)],
    ) -> Result<Relation> {
        let schema = &table.schema;
        let table_columns = || schema.iter().map(|field| field.name());
        let names: Vec<String> = if table.by_name {
            rows.names()
        } else if table.listed.is_empty() {
            let is_fixed = |name: &String| fixed.iter().any(|(key, _)| key == name);
            table_columns()
                .filter(|name| !is_fixed(name))
                .cloned()
                .collect()
        } else {
            table.listed.clone()
        };
        if names.len() != rows.shown().count() {
            return Err(Error::Plan(format!(
                "{} values are given for the columns {}",
                rows.shown().count(),
                names.join(", ")
            )));
        }

        // Each column of the table takes its value from this list. A value left over is an error.
        let mut unused: Vec<(String, Typed)> = names
            .into_iter()
            .zip(rows.shown().map(|column| column.value()))
            .chain(fixed.iter().cloned())
            .collect();
        let zone = self.call_context().zone;
        let mut values = Vec::new();
        for field in schema {
            let position = unused
                .iter()
                .position(|(name, _)| name.to_lowercase() == field.name().to_lowercase());
            let value = match position {
                Some(position) => unused.remove(position).1,
                None => Typed::null(),
            };
            check_implicit_cast(field, &value)?;
            values.push((field.name().clone(), cast_to_column(field, value, &zone)?));
        }
        if let Some((name, _)) = unused.first() {
            let suggestion = suggest(name, table_columns().map(String::as_str));
            return Err(Error::Plan(format!(
                "the column '{name}' is unknown, or is given twice{suggestion}"
            )));
        }
        self.project(rows, values)
    }
}

/// Converts `value` to what a table's `column` stores.
pub(crate) fn cast_to_column(column: &Field, value: Typed, zone: &Zone) -> Result<Typed> {
    let declared = declared::type_of(column);
    let value = value.cast(&types::of(&declared, zone));
    let value = value.map_err(|cause| Error::Plan(format!("column {}: {cause}", column.name())))?;
    Ok(value.fitted_to(column.name(), &declared))
}

/// Refuses to store a number in a column of booleans or timestamps, or the other way round.
fn check_implicit_cast(column: &Field, value: &Typed) -> Result<()> {
    let types = [&value.data_type, column.data_type()];
    let has_number = types.iter().any(|data_type| data_type.is_numeric());
    let has_boolean_or_timestamp = types
        .iter()
        .any(|data_type| matches!(data_type, Boolean | Timestamp(..)));
    if has_number && has_boolean_or_timestamp {
        let [given, wanted] = types.map(types::sql_name);
        return Err(Error::Plan(format!(
            "column {}: a {given} is given for a {wanted}; CAST it if that is meant",
            column.name()
        )));
    }
    Ok(())
}
