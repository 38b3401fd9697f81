//! Creating, filling and dropping tables and views.
//!
//! A table's files are whole before the catalog names them, and are deleted only after it no longer does.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{Boolean, Timestamp};
use fatwood_formats::{
    Depth, Files,
    internal::{Folder, folder_name},
    schema::{describe, parse},
};

use super::commands::Run;
use crate::{
    DataFrame, Error, Result, SaveMode, Writer,
    catalog::{Definition, Statistics, Table, View, Warehouse},
    resolve::{Node, Relation, Resolver},
    semantics::Typed,
    syntax::{Insertion, NewTable, NewView, ast},
    types::canonical::{self, STRING},
};

/// Where an insertion's rows go.
#[derive(Clone, Default)]
pub(crate) struct Target {
    pub name: String,
    /// The table's columns that they fill, in order. With none, they fill all.
    pub columns: Vec<String>,
    pub by_name: bool,
    pub fixed: Vec<(String, ast::Expr)>,
    pub overwrites: bool,
}

impl Insertion {
    pub(super) fn target(&self) -> Target {
        Target {
            name: self.name.clone(),
            columns: self.columns.clone(),
            by_name: self.by_name,
            fixed: self.fixed.clone(),
            overwrites: self.overwrites,
        }
    }
}

impl Run<'_> {
    pub(super) fn create_view(&self, new: &NewView) -> Result<()> {
        let (name, columns, query) = (new.name.clone(), new.columns.clone(), new.query.clone());
        let parameters = self.environment.parameters.clone();
        let selected = self.query(&new.query)?.columns()?;
        let own = selected.clone();
        let resolve = move |resolver: &mut Resolver| {
            Arc::make_mut(&mut resolver.environment).parameters = parameters.clone();
            // A temporary view of files may gain the columns that late records have.
            let rows = resolver.query(&query)?;
            if rows.names().starts_with(&own) && columns.is_empty() { Ok(rows) } else { rows.selecting(&own) }?
                .alias(&name, &columns)
        };
        let (view, name) = (Node::source(None, resolve), new.name.to_lowercase());
        let check = |environment: &Arc<super::Environment>, view: Node| {
            DataFrame::start(self.session, Node::source(Some(environment), move |resolver| resolver.node(&view)))
        };
        // It is tried in place, so that one that would use itself is refused.
        let mut trial = if new.is_temporary { self.environment.clone() } else { self.environment.only_stored() };
        if new.is_temporary {
            if self.environment.views.contains_key(&name) && new.if_not_exists {
                return Ok(());
            }
            self.check_free(&name, new.or_replace)?;
            Arc::make_mut(&mut trial).views.insert(name.clone(), view.clone());
            Arc::make_mut(&mut trial).cached.remove(&name);
            check(&trial, view.clone()).map(|_| self.session.set_view(&name, view))?;
            return self.recache();
        }
        let (warehouse, double_quotes) = (self.environment.warehouse()?, self.environment.settings.quotes);
        let stored = Definition::View(View {
            sql: new.text.clone(),
            selected,
            columns: new.columns.clone(),
            double_quotes,
            folder: Folder::absolute(".")?,
        });
        Arc::make_mut(&mut Arc::make_mut(&mut trial).catalog).insert(name.clone(), stored.clone());
        let own_name = name.clone();
        let _checked = check(&trial, Node::source(None, move |resolver| resolver.table(&own_name)))?;
        warehouse.change(&name, |old| match old {
            Some(old) if new.if_not_exists => Ok(Some(old.clone())),
            Some(old) if !new.or_replace || matches!(old, Definition::Table(_)) => Err(exists(&name)),
            _ => Ok(Some(stored.clone())),
        })?;
        self.recache()
    }

    pub fn create_table(&self, new: &NewTable, rows: Option<DataFrame>) -> Result<()> {
        if new.is_temporary {
            return self.view_of_files(new);
        }
        let (warehouse, name) = (self.environment.warehouse()?, &new.name);
        let decide = |old: Option<&Definition>, table: Option<&Table>| match old {
            Some(old) if new.if_not_exists => Ok(Some(old.clone())),
            Some(old) if !new.or_replace || matches!(old, Definition::View(_)) => Err(exists(name)),
            _ => Ok(table.cloned().map(Definition::Table)),
        };
        if decide(self.environment.catalog.get(&name.to_lowercase()), None)?.is_some() {
            return Ok(());
        }
        let table = self.make_table(new, rows)?;
        let outcome = warehouse.change(name, |old| decide(old, Some(&table)));
        let has_lost = !matches!(warehouse.catalog()?.get(&name.to_lowercase()), Some(Definition::Table(now)) if now.location == table.location);
        match outcome {
            Ok(Some(Definition::Table(old))) if !new.if_not_exists => self.delete_files(&old)?,
            outcome if has_lost && (outcome.is_err() || new.if_not_exists) => {
                self.delete_files(&table).and(outcome.map(drop))?
            }
            outcome => drop(outcome?),
        }
        self.recache()
    }

    /// Its definition, once its files are there.
    fn make_table(&self, new: &NewTable, rows: Option<DataFrame>) -> Result<Table> {
        let is_managed = new.location.is_none();
        let location =
            new.location.as_deref().map_or_else(|| Ok(Warehouse::new_location(&new.name)), Folder::absolute)?;
        let format = match new.format.as_deref().unwrap_or("parquet") {
            "json" => "jsonl",
            other => other,
        };
        let mut table = Table {
            schema: String::new(),
            partition_by: new.partition_by.clone(),
            format: format.into(),
            options: new.options.clone(),
            location,
            is_managed,
            statistics: None,
        };
        self.check_options(&table)?;
        let written = new
            .columns
            .iter()
            .map(|(name, data_type)| format!("`{}` {data_type}", name.replace('`', "``")))
            .collect::<Vec<_>>()
            .join(", ");
        let has_files = !is_managed && rows.is_none() && (written.is_empty() || Folder::has_data(&table.location)?);
        let rows = match rows {
            Some(_) if !written.is_empty() => {
                return Err(Error::Plan(
                    "a table takes its columns from a list or from a query, and not from both".into(),
                ));
            }
            Some(rows) => Some(rows.settled()?),
            None if has_files => None,
            None if written.is_empty() => {
                return Err(Error::Plan("a table needs columns, a query or a LOCATION".into()));
            }
            None => Some(DataFrame::empty(self.session, parse(&written)?)?),
        };
        let Some(rows) = rows else {
            table.schema = written;
            return self.describe_files(table, new.format.is_some());
        };
        let rows = rows.with_last(&table.partition_by)?;
        table.schema = describe(rows.arrow_schema()?.fields().iter().map(AsRef::as_ref));
        parse(&table.schema).map_err(|cause| Error::Plan(format!("a table cannot hold these columns: {cause}")))?;
        let saved = self
            .writer(&table, &rows)?
            .save_exactly(&format!("{}/", table.path(&self.environment)?.trim_end_matches('/')));
        saved.map(|()| table)
    }

    /// Completes an external table from what its files show.
    fn describe_files(&self, table: Table, has_format: bool) -> Result<Table> {
        let files = table.source("", &self.environment)?.files;
        let files = if has_format { files } else { files.without_format() };
        let input = self.environment.open(
            &if table.schema.is_empty() { files.without_option("schema") } else { files },
            false,
            Depth::Sample,
        )?;
        let input = if input.is_settled() { input } else { input.infer_from_all()? };
        let schema = describe(
            canonical::fields(input.description().schema.fields(), &canonical::UTC.into()).iter().map(AsRef::as_ref),
        );
        let (partition_by, format) = (input.partition_columns(), input.format().to_owned());
        Ok(Table {
            schema,
            partition_by: if partition_by.is_empty() { table.partition_by } else { partition_by },
            format,
            ..table
        })
    }

    fn check_options(&self, table: &Table) -> Result<()> {
        let formats = self.environment.context.formats();
        let (input, output) = (formats.input(&table.format)?, formats.output(&table.format).ok());
        let known = || {
            input
                .about()
                .options
                .iter()
                .chain(output.iter().flat_map(|format| &format.about().options))
                .map(|option| &*option.name)
                .chain(["compression"])
        };
        let unknown =
            |key: &String| Error::Plan(format!("unknown option '{key}'{}", crate::error::suggest(key, known())));
        table.options.keys().find(|key| known().all(|known| known != *key)).map(unknown).map_or(Ok(()), Err)
    }

    fn view_of_files(&self, new: &NewTable) -> Result<()> {
        self.check_free(&new.name, new.or_replace)?;
        let files = Files::new(
            new.location.as_ref().ok_or_else(|| Error::Plan("a view of files needs OPTIONS (path '…')".into()))?,
        );
        let files = new
            .options
            .iter()
            .fold(new.format.iter().fold(files, |files, name| files.format(name)), |files, (key, value)| {
                files.option(key, value)
            });
        let columns: Vec<String> =
            new.columns.iter().map(|(name, data_type)| format!("`{}` {data_type}", name.replace('`', "``"))).collect();
        let files = if columns.is_empty() { files } else { files.schema(&columns.join(", ")) };
        self.environment.open(&files, true, Depth::SomeFiles).map(|_| self.session.register_files(&new.name, files))
    }

    fn writer(&self, table: &Table, rows: &DataFrame) -> Result<Writer> {
        let format = self.environment.context.formats().output(&table.format)?;
        let own = table.options.iter().filter(|(key, _)| *key == "compression" || format.about().has_option(key));
        Ok(own.fold(rows.write().format(&table.format).partition_by(&table.partition_by), |writer, (key, value)| {
            writer.option(key, value)
        }))
    }

    fn stored_table(&self, name: &str) -> Result<&Table> {
        let missing = || {
            self.table(name)
                .map_or_else(|unknown| unknown, |_| Error::Plan(format!("{name} is a view, and not a table")))
        };
        self.stored(name).ok_or_else(missing)?.as_table(name)
    }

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
        writer.only_in(folders).save_exactly(&format!("{}/", table.path(&self.environment)?.trim_end_matches('/')))?;
        if !matches!(self.environment.warehouse()?.catalog()?.get(&target.name.to_lowercase()), Some(Definition::Table(now)) if now.location == table.location)
        {
            self.delete_files(table)?;
            return Err(Error::Plan(format!("{} has been dropped or replaced in the meantime", target.name)));
        }
        self.recache()
    }

    pub(super) fn drop(&self, name: &str, is_view: bool, if_exists: bool) -> Result<()> {
        let is_unknown = || self.stored(name).is_none();
        if self.session.drop_temp_view(name) || (if_exists && is_unknown()) {
            return self.recache();
        } else if is_unknown() {
            return self.table(name).map(drop);
        }
        let old = self.environment.warehouse()?.change(name, |old| match old {
            Some(Definition::Table(_)) if is_view => Err(Error::Plan(format!("{name} is a table; write DROP TABLE"))),
            _ => Ok(None),
        })?;
        self.recache()?;
        if let Some(Definition::Table(table)) = old { self.delete_files(&table) } else { Ok(()) }
    }

    /// Those of an external table are never deleted.
    fn delete_files(&self, table: &Table) -> Result<()> {
        let is_ours =
            table.location.strip_prefix("tables/").is_some_and(|name| !name.is_empty() && !name.contains(['/', '.']));
        if table.is_managed && is_ours {
            Folder::new(&table.path(&self.environment)?)?.remove()?;
        }
        Ok(())
    }

    pub(super) fn analyse(&self, name: &str) -> Result<()> {
        let table = self.stored_table(name)?;
        let input = self.environment.open(&table.source(name, &self.environment)?.files, false, Depth::Sample)?;
        let statistics = Some(Statistics {
            rows: self.table(name)?.count()?,
            bytes: input.files().iter().map(|file| file.size).sum(),
        });
        let update = |old: Option<&Definition>| match old {
            Some(Definition::Table(now)) if now.location == table.location => {
                Ok(Some(Definition::Table(Table { statistics, ..now.clone() })))
            }
            other => Ok(other.cloned()),
        };
        self.environment.warehouse()?.change(name, update).map(drop)
    }
}

fn exists(name: &str) -> Error {
    Error::Plan(format!("{name} already exists; drop it, or write IF NOT EXISTS or OR REPLACE"))
}

/// `rows` with the table's columns and types. One that they do not fill is null.
fn arrange(
    resolver: &mut Resolver,
    rows: Relation,
    target: &Target,
    schema: &datafusion::arrow::datatypes::Fields,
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
    let mut value = |field: &datafusion::arrow::datatypes::FieldRef| {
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
            crate::error::suggest(name, all().map(String::as_str))
        ))),
        None => resolver.project(rows, values),
    }
}
