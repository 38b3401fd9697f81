//! Checks that rows which are appended to Parquet files do not spoil the columns that are there.

use arrow::datatypes::{DataType, Schema};
use fatwood_formats::{
    Depth, Files, Registry,
    schema::{is_named, sql_name, stored::table_type, widen},
};

use crate::{Error, Result};

/// Fails if a column could no longer be read from `folder`, or only as text. New columns and wider
/// numbers do no harm.
pub(crate) fn check_types(folder: &str, new: &Schema, formats: &Registry) -> Result<()> {
    // There may be no folder yet. Any other fault is one that writing reports.
    let files = Files::new(folder).format("parquet");
    let Ok(existing) = files.open_with_defaults(formats, &Files::default(), Depth::SomeFiles)
    else {
        return Ok(());
    };

    let partitions = existing.partition_columns();
    for old_field in existing.description().schema.fields() {
        let name = old_field.name();
        if partitions.contains(name) {
            continue;
        }
        let Some(new_field) = new.fields().iter().find(|field| is_named(field, name)) else {
            continue;
        };
        let old_type = old_field.data_type();
        let new_type = table_type(new_field.data_type());
        if !are_compatible(old_type, &new_type) {
            let there = sql_name(old_type);
            let here = sql_name(&new_type);
            return Err(Error::Plan(format!(
                "{folder}: column {name} is {there} there, and {here} in these rows; cast it"
            )));
        }
    }
    Ok(())
}

/// Whether two types widen to a common one, with neither changing to text or from it.
fn are_compatible(old: &DataType, new: &DataType) -> bool {
    let Some(common) = widen(old, new) else {
        return false;
    };
    let keeps_kind =
        |data_type: &DataType| data_type.is_null() || data_type.is_string() == common.is_string();
    keeps_kind(old) && keeps_kind(new)
}
