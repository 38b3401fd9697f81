//! Rows that are appended to Parquet files must not spoil the columns that are there.

use datafusion::arrow::datatypes::{DataType, Schema};
use fatwood_formats::{
    Depth, Files, Registry,
    schema::{is_named, sql_name, stored::table_type, widen},
};

use crate::{Error, Result};

/// Fails if a column could no longer be read from `folder`, or only as text. New columns and wider
/// numbers do no harm.
pub(super) fn check_types(folder: &str, new: &Schema, formats: &Registry) -> Result<()> {
    // There may be no folder yet. Any other fault is one that writing reports.
    let Ok(old) = Files::new(folder).format("parquet").open_with_defaults(
        formats,
        &Files::default(),
        Depth::SomeFiles,
    ) else {
        return Ok(());
    };
    let partitions = old.partition_columns();
    for old in old
        .description()
        .schema
        .fields()
        .iter()
        .filter(|old| !partitions.contains(old.name()))
    {
        let Some(new) = new.fields().iter().find(|new| is_named(new, old.name())) else {
            continue;
        };
        let types = [old.data_type().clone(), table_type(new.data_type())];
        let keeps_kind = |shared: &_| {
            types
                .iter()
                .all(|own| own.is_null() || own.is_string() == DataType::is_string(shared))
        };
        if !widen(&types[0], &types[1]).is_some_and(|shared| keeps_kind(&shared)) {
            let name = old.name();
            let [there, here] = types.each_ref().map(sql_name);
            return Err(Error::Plan(format!(
                "{folder}: column {name} is {there} there, and {here} in these rows; cast it"
            )));
        }
    }
    Ok(())
}
