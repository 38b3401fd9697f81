//! Adding rows to a table, or replacing them.

use datafusion::arrow::datatypes::{
    DataType::{Boolean, Timestamp},
    FieldRef, Fields,
};
use fatwood_formats::{internal::folder_name, schema::parse};

use super::Run;
use crate::{
    DataFrame, Error, Result, SaveMode,
    error::suggest,
    resolve::{Relation, Resolver},
    semantics::Typed,
    syntax::Target,
    types::canonical::{self, STRING},
};

impl Run<'_> {
    pub fn insert(&self, target: &Target, rows: DataFrame) -> Result<()> {
        let table = self.stored_table(&target.name)?;
        let (mut fixed, mut folders, mut resolver) =
            (Vec::new(), Vec::new(), Resolver::new(&self.environment, Default::default()));
        let schema = canonical::fields(&parse(&table.schema)?.into(), &self.environment.settings.zone);
        for (name, value) in &target.fixed {
            let field = schema.iter().find(|field| {
                field.name().eq_ignore_ascii_case(name)
                    && table.partition_by.iter().any(|key| key.eq_ignore_ascii_case(name))
            });
            let field = field.ok_or_else(|| Error::Plan(format!("{} is not partitioned by {name}", target.name)))?;
            let value = resolver.constant(value)?.cast(field.data_type())?;
            folders.push(folder_name(field.name(), value.clone().cast(&STRING)?.as_text())?);
            fixed.push((field.name().clone(), value));
        }
        let own = target.clone();
        let rows = rows.then("insert", move |resolver, rows| arrange(resolver, rows, &own, &schema, &fixed))?;
        let writer =
            self.writer(table, &rows)?.mode(if target.overwrites { SaveMode::Overwrite } else { SaveMode::Append });
        writer.only_in(folders).save_exactly(&table.folder(&self.environment)?)?;
        if !self.environment.warehouse()?.holds(&target.name, table)? {
            self.delete_files(table)?;
            return Err(Error::Plan(format!("{} has been dropped or replaced in the meantime", target.name)));
        }
        self.session.recache();
        Ok(())
    }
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
    let open = || all().filter(|name| fixed.iter().all(|(key, _)| key != *name)).cloned().collect();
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
    let mut given: Vec<(String, Typed)> =
        names.into_iter().zip(rows.shown().map(|column| column.value())).chain(fixed.iter().cloned()).collect();
    let mut value = |field: &FieldRef| {
        let own = given
            .iter()
            .position(|(name, _)| name.to_lowercase() == field.name().to_lowercase())
            .map_or(Typed::null(), |position| given.remove(position).1);
        let kinds = [&own.data_type, field.data_type()];
        if kinds.iter().any(|kind| kind.is_numeric())
            && kinds.iter().any(|kind| matches!(kind, Boolean | Timestamp(..)))
        {
            let [given, wanted] = kinds.map(canonical::sql_name);
            return Err(Error::Plan(format!(
                "column {}: a {given} is given for a {wanted}; CAST it if that is meant",
                field.name()
            )));
        }
        Ok((
            field.name().clone(),
            own.cast(field.data_type()).map_err(|cause| Error::Plan(format!("column {}: {cause}", field.name())))?,
        ))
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
