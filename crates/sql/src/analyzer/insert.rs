//! Giving inserted rows the columns and types of their table.

use std::sync::Arc;

use arrow::datatypes::{
    DataType::{self, Boolean, List, Map, Struct, Timestamp},
    Field, FieldRef, Fields,
};
use datafusion_common::{exec_datafusion_err, exec_err};
use fatwood_formats::schema::{convert, is_named, variant};
use fatwood_functions::{
    error::suggest,
    semantics::{Kernel, Typed},
    types::{self, Zone, declared},
};

use super::{Analyzer, Relation};
use crate::{Error, Result, plan::TableColumns};

impl Analyzer {
    /// Gives `rows` the columns and types of `table`. A column that neither the rows nor the
    /// `fixed` partition values fill has its default, or is null.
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
            let folded = field.name().to_lowercase();
            let position = unused
                .iter()
                .position(|(name, _)| name.to_lowercase() == folded);
            let value = match (position, table.defaults.get(&folded)) {
                (Some(position), _) => unused.remove(position).1,
                (None, Some(default)) => self.constant(default)?,
                (None, None) => Typed::null(),
            };
            check_implicit_cast(field, &value)?;
            let value = if table.matches_fields_by_name {
                with_fields_of(field, value)?
            } else {
                value
            };
            let mut value = cast_to_column(field, value, &zone)?;
            if table.required.contains(&folded) {
                value = without_nulls(field.name(), value);
            }
            values.push((field.name().clone(), value));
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

/// `value`, with the fields of its structs in the order that they have in `column`. One that it lacks is null.
fn with_fields_of(column: &Field, value: Typed) -> Result<Typed> {
    let arranged = arranged(&value.data_type, column.data_type())
        .map_err(|why| Error::Plan(format!("column {}: {why}", column.name())))?;
    if arranged == value.data_type {
        return Ok(value);
    }
    let stored = declared::stored(&arranged);
    let name = format!("fields_of_{}", column.name());
    let arrange = Kernel::with(&name, arranged, stored, |stored, call| {
        convert(&call.array(0)?, stored).map_err(|error| exec_datafusion_err!("{error}"))
    });
    Ok(arrange.call([value]))
}

/// The `given` type, with the fields that its structs have in the `wanted` one. A struct that shares no name
/// with its counterpart stays as it is, and is then matched by position.
fn arranged(given: &DataType, wanted: &DataType) -> Result<DataType, String> {
    let inner = |given: &FieldRef, wanted: &FieldRef| -> Result<FieldRef, String> {
        let data_type = arranged(given.data_type(), wanted.data_type())?;
        Ok(Arc::new(Field::clone(given).with_data_type(data_type)))
    };
    let named =
        |fields: &Fields, name: &str| fields.iter().find(|field| is_named(field, name)).cloned();
    Ok(match (given, wanted) {
        (List(given), List(wanted)) => List(inner(given, wanted)?),
        (Map(given, is_sorted), Map(wanted, _)) => Map(inner(given, wanted)?, *is_sorted),
        (Struct(own), Struct(fields))
            if !variant::is(wanted)
                && own
                    .iter()
                    .any(|field| named(fields, field.name()).is_some()) =>
        {
            if let Some(unknown) = own
                .iter()
                .find(|field| named(fields, field.name()).is_none())
            {
                return Err(format!("the table has no field {} in it", unknown.name()));
            }
            let field = |wanted: &FieldRef| match named(own, wanted.name()) {
                Some(given) => inner(&given, wanted),
                None => Ok(wanted.clone()),
            };
            Struct(fields.iter().map(field).collect::<Result<_, _>>()?)
        }
        _ => given.clone(),
    })
}

/// `value`, which fails if it is null.
fn without_nulls(column: &str, value: Typed) -> Typed {
    let name = format!("not_null_{column}");
    let check = Kernel::with(
        &name,
        value.data_type.clone(),
        column.to_owned(),
        |column, call| {
            let values = call.array(0)?;
            if values.logical_null_count() > 0 {
                return exec_err!("the column {column} is NOT NULL, and a row has no value for it");
            }
            Ok(values)
        },
    );
    // So it is not computed before there is a row.
    check.volatile().call([value])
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
