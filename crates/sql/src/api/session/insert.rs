//! `INSERT` and `TRUNCATE`: adding rows to a table, or replacing the rows that it has.

use std::{collections::BTreeMap, path::Path};

use arrow::datatypes::{Field, Fields};
use fatwood_formats::{
    internal::{folder_name, shown},
    schema::{is_named, parse},
};
use fatwood_functions::{error::Translate, expr::fold_constant, semantics::Typed, types};

use super::{Run, TableOptions};
use crate::{
    DataFrame, Error, Result, SaveMode,
    analyzer::{Analyzer, cast_to_column},
    catalog::Table,
    parser::{self, Target, ast},
    plan::{Operation, TableColumns},
    write::{PARTITION_OVERWRITE_MODE, PartitionOverwriteMode},
};

impl Run<'_> {
    /// Runs `INSERT`.
    pub(super) fn insert_query(&self, target: &Target, query: &ast::Query) -> Result<()> {
        if let Some(table) = self.try_begin(&target.name)? {
            let query = with_defaults(query, &|_| None);
            return table.insert(target, TableOptions::default(), &self.query(&query)?);
        }
        if target.name.contains('/') {
            return Err(Error::Plan(format!(
                "there is no Delta table at {}; write plain files with COPY … TO",
                shown(&target.name)
            )));
        }

        let table = self.stored_table(&target.name)?;
        let defaults = defaults(table)?;
        let mut columns = target.columns.clone();
        if columns.is_empty() {
            let is_fixed =
                |field: &Field| target.fixed.iter().any(|(name, _)| is_named(field, name));
            let free = parse(&table.schema)?
                .into_iter()
                .filter(|field| !is_fixed(field));
            columns.extend(free.map(|field| field.name().clone()));
        }
        let default_at = |position: usize| {
            defaults
                .get(&columns.get(position)?.to_lowercase())
                .cloned()
        };
        self.insert(
            target,
            None,
            self.query(&with_defaults(query, &default_at))?,
        )
    }

    /// Appends `rows` to a table, or overwrites it with them. `overwrite_mode` says which
    /// partitions an overwrite replaces. With `None`, the table's option or the session's setting
    /// decides.
    pub fn insert(
        &self,
        target: &Target,
        overwrite_mode: Option<PartitionOverwriteMode>,
        rows: DataFrame,
    ) -> Result<()> {
        let table = self.stored_table(&target.name)?;
        if target.replace_where.is_some() {
            return Err(Error::Plan(format!(
                "REPLACE WHERE needs a Delta table, and {} is none; write INSERT OVERWRITE … PARTITION (…)",
                target.name
            )));
        }
        let path = self.environment.path_of(table)?;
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
        let values = self.fixed_partitions(target, &table.partition_by, &schema)?;
        let folders = values.iter().map(folder_of).collect::<Result<_>>()?;
        let required = table
            .column_notes
            .iter()
            .filter(|(_, notes)| notes.is_required);
        let rows = rows.then_unnamed(|_, side_table| {
            Ok(Operation::FitToTable(TableColumns {
                schema,
                listed: target.columns.clone(),
                by_name: target.by_name,
                fixed: side_table.partition_values.push(values),
                defaults: defaults(table)?,
                required: required.map(|(name, _)| name.clone()).collect(),
                matches_fields_by_name: target.by_name,
            }))
        })?;

        let mut writer = self.writer(table, &rows)?.for_table(folders);
        if let Some(mode) = overwrite_mode {
            writer = writer.option(PARTITION_OVERWRITE_MODE, mode.name());
        }
        let writer = writer.mode(if target.overwrites {
            SaveMode::Overwrite
        } else {
            SaveMode::Append
        });

        self.sweep_warehouse();
        let warehouse = self.environment.warehouse()?;
        let key = self.environment.key_of(&target.name);
        // A drop changes the catalog first and commits to the folder second, so it removes whatever
        // passes this check.
        let check_still_there = || {
            if warehouse.holds(&key, table)? {
                return Ok(());
            }
            Err(Error::Plan(format!(
                "{} has been dropped or replaced in the meantime",
                target.name
            )))
        };
        let folder = self.environment.folder_of(table)?;
        let name = format!("the table {}", target.name);
        let outcome = writer.save_if(&folder, Some(name), &check_still_there);
        if outcome.is_err() && table.is_managed && !warehouse.holds(&key, table).unwrap_or(true) {
            // This job may have made the folder again, after the drop had removed it.
            let _ = std::fs::remove_dir(path);
        }
        self.session.recache();
        outcome
    }

    /// The name and the value of each column that `PARTITION (day = 1)` fixes. The table has `schema`, and the
    /// partition columns `keys`.
    pub(super) fn fixed_partitions(
        &self,
        target: &Target,
        keys: &[String],
        schema: &Fields,
    ) -> Result<Vec<(String, Typed)>> {
        let zone = &self.environment.settings.zone;
        let mut analyzer = Analyzer::new(&self.environment, Default::default());
        let mut values = Vec::new();
        for (name, value) in &target.fixed {
            let is_partition_column = keys.iter().any(|key| key.eq_ignore_ascii_case(name));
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

            let value = cast_to_column(field, analyzer.constant(value)?, zone)?;
            values.push((field.name().clone(), value));
        }
        Ok(values)
    }

    /// Empties a managed table or one with a log, by overwriting it with no rows.
    pub(super) fn truncate(&self, name: &str) -> Result<()> {
        if let Some(table) = self.try_begin(name)? {
            return table.truncate();
        }
        if !self.stored_table(name)?.is_managed {
            return Err(Error::Plan(format!(
                "{name} is an external table, whose files TRUNCATE does not delete"
            )));
        }
        let target = Target {
            name: name.to_owned(),
            overwrites: true,
            ..Target::default()
        };
        let no_rows = self.table(name)?.limit(0)?;
        self.insert(&target, Some(PartitionOverwriteMode::Static), no_rows)
    }
}

/// `query`, with each word `DEFAULT` in its `VALUES` replaced by the default at that position, or by a null.
fn with_defaults(
    query: &ast::Query,
    default_at: &dyn Fn(usize) -> Option<ast::Expr>,
) -> ast::Query {
    let mut query = query.clone();
    if let ast::SetExpr::Values(values) = &mut *query.body {
        for (position, value) in values
            .rows
            .iter_mut()
            .flat_map(|row| row.iter_mut().enumerate())
        {
            if let ast::Expr::Identifier(word) = value
                && word.quote_style.is_none()
                && word.value.eq_ignore_ascii_case("default")
            {
                *value = default_at(position).unwrap_or(ast::Expr::value(ast::Value::Null));
            }
        }
    }
    query
}

/// The name of the folder for a partition column's fixed value.
fn folder_of((name, value): &(String, Typed)) -> Result<String> {
    let folded = fold_constant(value.expr.clone())?;
    let constant = folded
        .as_literal()
        .ok_or_else(|| Error::Plan(format!("{name} needs a constant")))?;
    Ok(folder_name(name, &constant.to_array().planned()?, 0)?)
}

/// The value of each column that has a default, by its name in lower case.
fn defaults(table: &Table) -> Result<BTreeMap<String, ast::Expr>> {
    let mut defaults = BTreeMap::new();
    for (name, notes) in &table.column_notes {
        if let Some((text, quotes)) = &notes.default {
            defaults.insert(name.clone(), parser::expression(text, *quotes)?);
        }
    }
    Ok(defaults)
}
