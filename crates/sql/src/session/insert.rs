//! Adding rows to a table, or replacing them.

use std::path::Path;

use datafusion::arrow::datatypes::{
    DataType::{Boolean, Timestamp},
    Field, FieldRef, Fields,
};
use fatwood_formats::{internal::folder_name, schema::parse};

use super::Run;
use crate::{
    DataFrame, Error, Result, SaveMode,
    error::{Translate, suggest},
    plan::fold_constant,
    resolve::{Relation, Resolver},
    semantics::Typed,
    syntax::Target,
    types::canonical::{self, Zone, declared},
    write::{PARTITION_OVERWRITE_MODE, PartitionOverwriteMode},
};

impl Run<'_> {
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
        let mut fixed = Vec::new();
        let mut folders = Vec::new();
        let mut resolver = Resolver::new(&self.environment, Default::default());
        let schema = canonical::columns(
            &parse(&table.schema)?.into(),
            &self.environment.settings.zone,
        );
        for (name, value) in &target.fixed {
            let field = schema.iter().find(|field| {
                field.name().eq_ignore_ascii_case(name)
                    && table
                        .partition_by
                        .iter()
                        .any(|key| key.eq_ignore_ascii_case(name))
            });
            let field = field.ok_or_else(|| {
                Error::Plan(format!("{} is not partitioned by {name}", target.name))
            })?;
            let value = stored_in(
                field,
                resolver.constant(value)?,
                &self.environment.settings.zone,
            )?;
            let folded = fold_constant(value.expr.clone())?;
            let constant = folded
                .as_literal()
                .ok_or_else(|| Error::Plan(format!("{name} needs a constant")))?;
            folders.push(folder_name(
                field.name(),
                &constant.to_array().planned()?,
                0,
            )?);
            fixed.push((field.name().clone(), value));
        }
        let own = target.clone();
        let rows = rows.then("insert", move |resolver, rows| {
            arrange(resolver, rows, &own, &schema, &fixed)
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
        let is_still_there = || match warehouse.holds(&target.name, table)? {
            true => Ok(()),
            false => Err(Error::Plan(format!(
                "{} has been dropped or replaced in the meantime",
                target.name
            ))),
        };
        let outcome = writer.save_if(&table.folder(&self.environment)?, &is_still_there);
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

/// `value` as a table's `column` stores it.
fn stored_in(column: &Field, value: Typed, zone: &Zone) -> Result<Typed> {
    let declared = declared::type_of(column);
    let value = value.cast(&canonical::of(&declared, zone));
    let value = value.map_err(|cause| Error::Plan(format!("column {}: {cause}", column.name())))?;
    Ok(value.fitted_to(column.name(), &declared))
}

/// `rows` with the table's columns and types. One that they do not fill is null.
fn arrange(
    resolver: &mut Resolver,
    rows: Relation,
    target: &Target,
    schema: &Fields,
    fixed: &[(String, Typed)],
) -> Result<Relation> {
    let all = || schema.iter().map(|field| field.name());
    let open = || {
        all()
            .filter(|name| fixed.iter().all(|(key, _)| key != *name))
            .cloned()
            .collect()
    };
    let names: Vec<String> = if target.by_name {
        rows.names()
    } else if target.columns.is_empty() {
        open()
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
    let mut given: Vec<(String, Typed)> = names
        .into_iter()
        .zip(rows.shown().map(|column| column.value()))
        .chain(fixed.iter().cloned())
        .collect();
    let zone = resolver.setting().zone;
    let mut value = |field: &FieldRef| {
        let own = given
            .iter()
            .position(|(name, _)| name.to_lowercase() == field.name().to_lowercase())
            .map_or(Typed::null(), |position| given.remove(position).1);
        let kinds = [&own.data_type, field.data_type()];
        if kinds.iter().any(|kind| kind.is_numeric())
            && kinds
                .iter()
                .any(|kind| matches!(kind, Boolean | Timestamp(..)))
        {
            let [given, wanted] = kinds.map(canonical::sql_name);
            return Err(Error::Plan(format!(
                "column {}: a {given} is given for a {wanted}; CAST it if that is meant",
                field.name()
            )));
        }
        Ok((field.name().clone(), stored_in(field, own, &zone)?))
    };
    let values = schema.iter().map(&mut value).collect::<Result<_>>()?;
    match given.first() {
        Some((name, _)) => Err(Error::Plan(format!(
            "the column '{name}' is unknown, or is given twice{}",
            suggest(name, all().map(String::as_str))
        ))),
        None => resolver.project(rows, values),
    }
}
