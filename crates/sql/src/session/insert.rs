//! `INSERT` and `TRUNCATE`: adding rows to a table, or replacing the rows that it has.

use std::path::Path;

use arrow::datatypes::{
    DataType::{Boolean, Timestamp},
    Field, Fields,
};
use fatwood_formats::{internal::folder_name, schema::parse};

use super::Run;
use crate::{
    DataFrame, Error, Result, SaveMode,
    catalog::Table,
    resolve::{Relation, Resolver},
    syntax::Target,
    write::{PARTITION_OVERWRITE_MODE, PartitionOverwriteMode},
};
use fatwood_functions::{
    error::{Translate, suggest},
    expr::fold_constant,
    semantics::Typed,
    types::{self, Zone, declared},
};

/// The partition columns that an insertion gives one value for all rows, as
/// `PARTITION (day = 1)` does.
struct FixedPartitions {
    /// Each column's name and value.
    values: Vec<(String, Typed)>,
    /// The name of the folder for each fixed value.
    folders: Vec<String>,
}

impl Run<'_> {
    /// Appends `rows` to a table, or overwrites it with them.
    pub fn insert(&self, target: &Target, rows: DataFrame) -> Result<()> {
        let table = self.stored_table(&target.name)?;
        let path = table.path(&self.environment)?;
        if target.overwrites
            && table.is_managed
            && Path::new(path.trim_end_matches('/')).is_symlink()
        {
            return Err(Error::Plan(format!(
                "{path} is a link, and nothing is deleted through a link"
            )));
        }

        let schema = types::columns(
            &parse(&table.schema)?.into(),
            &self.environment.settings.zone,
        );
        let FixedPartitions { values, folders } = self.fixed_partitions(target, table, &schema)?;
        let step_target = target.clone();
        let rows = rows.then("insert", move |resolver, rows| {
            fit_to_table(resolver, rows, &step_target, &schema, &values)
        })?;

        let mut writer = self.writer(table, &rows)?.for_table(folders);
        if let Some(mode) = target.partition_overwrite_mode {
            writer = writer.option(PARTITION_OVERWRITE_MODE, mode.name());
        }
        let writer = writer.mode(if target.overwrites {
            SaveMode::Overwrite
        } else {
            SaveMode::Append
        });

        self.sweep_warehouse();
        let warehouse = self.environment.warehouse()?;
        // A drop changes the catalog first and commits to the folder second, so it removes whatever
        // passes this check.
        let check_still_there = || {
            if warehouse.holds(&target.name, table)? {
                return Ok(());
            }
            Err(Error::Plan(format!(
                "{} has been dropped or replaced in the meantime",
                target.name
            )))
        };
        let outcome = writer.save_if(&table.folder(&self.environment)?, &check_still_there);
        if outcome.is_err()
            && table.is_managed
            && !warehouse.holds(&target.name, table).unwrap_or(true)
        {
            // This job may have made the folder again, after the drop had removed it.
            let _ = std::fs::remove_dir(path);
        }
        self.session.recache();
        outcome
    }

    /// Checks and evaluates the partition values that `target` fixes.
    fn fixed_partitions(
        &self,
        target: &Target,
        table: &Table,
        schema: &Fields,
    ) -> Result<FixedPartitions> {
        let zone = &self.environment.settings.zone;
        let mut resolver = Resolver::new(&self.environment, Default::default());
        let mut values = Vec::new();
        let mut folders = Vec::new();
        for (name, value) in &target.fixed {
            let is_partition_column = table
                .partition_by
                .iter()
                .any(|key| key.eq_ignore_ascii_case(name));
            let field = schema
                .iter()
                .find(|field| field.name().eq_ignore_ascii_case(name));
            let field = match field {
                Some(field) if is_partition_column => field,
                _ => {
                    return Err(Error::Plan(format!(
                        "{} is not partitioned by {name}",
                        target.name
                    )));
                }
            };

            let value = cast_to_column(field, resolver.constant(value)?, zone)?;
            let folded = fold_constant(value.expr.clone())?;
            let constant = folded
                .as_literal()
                .ok_or_else(|| Error::Plan(format!("{name} needs a constant")))?;
            let array = constant.to_array().planned()?;
            folders.push(folder_name(field.name(), &array, 0)?);
            values.push((field.name().clone(), value));
        }
        Ok(FixedPartitions { values, folders })
    }

    /// Empties a managed table, by overwriting it with no rows.
    pub(super) fn truncate(&self, name: &str) -> Result<()> {
        if !self.stored_table(name)?.is_managed {
            return Err(Error::Plan(format!(
                "{name} is an external table, whose files TRUNCATE does not delete"
            )));
        }
        let target = Target {
            name: name.to_owned(),
            overwrites: true,
            partition_overwrite_mode: Some(PartitionOverwriteMode::Static),
            ..Target::default()
        };
        self.insert(&target, self.table(name)?.limit(0)?)
    }
}

/// Converts `value` to what a table's `column` stores.
fn cast_to_column(column: &Field, value: Typed, zone: &Zone) -> Result<Typed> {
    let declared = declared::type_of(column);
    let value = value.cast(&types::of(&declared, zone));
    let value = value.map_err(|cause| Error::Plan(format!("column {}: {cause}", column.name())))?;
    Ok(value.fitted_to(column.name(), &declared))
}

/// Gives `rows` the columns and types of the table's `schema`. A column that neither the rows nor
/// the `fixed` partition values fill is null.
fn fit_to_table(
    resolver: &mut Resolver,
    rows: Relation,
    target: &Target,
    schema: &Fields,
    fixed: &[(String, Typed)],
) -> Result<Relation> {
    let table_columns = || schema.iter().map(|field| field.name());
    let names: Vec<String> = if target.by_name {
        rows.names()
    } else if target.columns.is_empty() {
        let is_fixed = |name: &String| fixed.iter().any(|(key, _)| key == name);
        table_columns()
            .filter(|name| !is_fixed(name))
            .cloned()
            .collect()
    } else {
        target.columns.clone()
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
    let zone = resolver.call_context().zone;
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
    resolver.project(rows, values)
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
