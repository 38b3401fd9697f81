//! Creating, analysing and dropping tables.
//!
//! A table's files are whole before the catalog names them, and are deleted only after it no longer
//! does.

use fatwood_formats::{
    Depth,
    internal::{Baseline, Folder, strangers_in},
    schema::{parse, to_text},
};

use super::Run;
use crate::{
    DataFrame, Error, Result, Writer,
    catalog::{Definition, Statistics, Table, Transaction, Warehouse},
    error::suggest,
    syntax::NewTable,
    types::canonical,
    write::PARTITION_OVERWRITE_MODE,
};

impl Run<'_> {
    pub fn create_table(&self, new: &NewTable, rows: Option<DataFrame>) -> Result<()> {
        if new.is_temporary {
            return self.view_of_files(new);
        }
        self.environment.warehouse()?;
        let name = &new.name;
        let decide = |old: Option<&Definition>, table: Option<&Table>| match old {
            Some(old) if new.if_not_exists => Ok(Some(old.clone())),
            Some(old) if !new.or_replace || matches!(old, Definition::View(_)) => Err(exists(name)),
            _ => Ok(table.cloned().map(Definition::Table)),
        };
        if decide(self.environment.catalog.get(&name.to_lowercase()), None)?.is_some() {
            return Ok(());
        }
        let old_folder = self.managed_folder(name)?;
        if let Some(folder) = old_folder.as_ref().filter(|_| new.location.is_none())
            && let Some(stranger) = strangers_in(folder)?.first()
        {
            let why = "is not a part that an engine has written; move that away";
            return Err(Error::Plan(format!(
                "{name} will not be replaced, since {stranger} {why}"
            )));
        }
        self.transact(|transaction| {
            let baseline = match (&rows, &old_folder) {
                (Some(rows), Some(folder)) => baseline(rows, folder)?,
                _ => None,
            };
            let table = self.make_table(new, rows, transaction)?;
            let change = || transaction.change(name, |old| decide(old, Some(&table)));
            match baseline {
                Some(baseline) => {
                    Ok(baseline
                        .if_unchanged(&|| change().map_err(fatwood_formats::Error::refused))?)
                }
                None => change(),
            }
        })
    }

    /// The folder of the table `name`, if that is a managed one.
    fn managed_folder(&self, name: &str) -> Result<Option<String>> {
        match self.environment.catalog.get(&name.to_lowercase()) {
            Some(Definition::Table(table)) if table.is_managed => {
                table.path(&self.environment).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Runs `work`, which may change the catalog.
    pub(super) fn transact(&self, work: impl FnOnce(&Transaction) -> Result<()>) -> Result<()> {
        let outcome = self.environment.warehouse()?.transact(|transaction| {
            self.sweep_warehouse();
            work(transaction)
        });
        self.session.recache();
        outcome
    }

    /// What killed statements have left does no harm to this one, so it goes on if that cannot be
    /// removed.
    pub(super) fn sweep_warehouse(&self) {
        if let Err(error) = self.environment.warehouse().and_then(Warehouse::sweep) {
            self.environment.context.warn(format!(
                "what a killed statement has left cannot be removed: {error}"
            ));
        }
    }

    /// Its definition, once its files are there.
    fn make_table(
        &self,
        new: &NewTable,
        rows: Option<DataFrame>,
        transaction: &Transaction,
    ) -> Result<Table> {
        let is_managed = new.location.is_none();
        let location = new
            .location
            .as_deref()
            .map_or_else(|| Ok(Warehouse::new_location(&new.name)), Folder::absolute)?;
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
        let written = new.schema();
        let listed = if written.is_empty() {
            Ok(Vec::new())
        } else {
            parse(&written)
        };
        let listed = listed.map_err(|cause| Error::Plan(cause.to_string()))?;
        let has_files = !is_managed
            && rows.is_none()
            && (written.is_empty() || Folder::has_data(&table.location)?);
        let rows = match rows {
            Some(_) if !written.is_empty() => {
                return Err(Error::Plan(
                    "a table takes its columns from a list or from a query, and not from both"
                        .into(),
                ));
            }
            Some(rows) => Some(rows.settled()?),
            None if has_files => None,
            None if written.is_empty() => {
                return Err(Error::Plan(
                    "a table needs columns, a query or a LOCATION".into(),
                ));
            }
            None => Some(DataFrame::empty(self.session, listed.clone())?),
        };
        let Some(rows) = rows else {
            table.schema = written;
            return self.describe_files(table, new.format.is_some());
        };
        let rows = rows.with_last(&table.partition_by)?;
        // A query's text has no length, so a `CHAR(n)` is known only from the list.
        let listed = canonical::columns(&listed.into(), &self.environment.settings.zone);
        let found = rows.arrow_schema()?;
        let columns = found.fields().iter().map(|field| {
            listed
                .find(field.name())
                .map_or(field, |(_, listed)| listed)
        });
        table.schema = to_text(columns.map(AsRef::as_ref));
        parse(&table.schema)
            .map_err(|cause| Error::Plan(format!("a table cannot hold these columns: {cause}")))?;
        if is_managed {
            transaction.note(&table.location)?;
            // Its parts are then staged inside it, and go with it after a kill, whichever machine
            // removes that.
            Folder::new(&table.path(&self.environment)?)?
                .make_like(self.managed_folder(&new.name)?.as_deref())?;
        }
        self.writer(&table, &rows)?
            .save_exactly(&table.folder(&self.environment)?)?;
        Ok(table)
    }

    /// Completes an external table from what its files show.
    fn describe_files(&self, table: Table, has_format: bool) -> Result<Table> {
        let files = table.source("", &self.environment)?.files;
        let files = if has_format {
            files
        } else {
            files.without_format()
        };
        let input = self.environment.open(
            &if table.schema.is_empty() {
                files.without_option("schema")
            } else {
                files
            },
            false,
            Depth::Sample,
        )?;
        let input = if input.is_settled() {
            input
        } else {
            input.infer_from_all()?
        };
        let schema = to_text(
            canonical::columns(input.description().schema.fields(), &canonical::UTC.into())
                .iter()
                .map(AsRef::as_ref),
        );
        let partition_by = input.partition_columns();
        let format = input.format().to_owned();
        Ok(Table {
            schema,
            partition_by: if partition_by.is_empty() {
                table.partition_by
            } else {
                partition_by
            },
            format,
            ..table
        })
    }

    fn check_options(&self, table: &Table) -> Result<()> {
        let formats = self.environment.context.formats();
        let input = formats.input(&table.format)?;
        let output = formats.output(&table.format).ok();
        let known = || {
            input
                .about()
                .options
                .iter()
                .chain(output.iter().flat_map(|format| &format.about().options))
                .map(|option| &*option.name)
                .chain(["compression", PARTITION_OVERWRITE_MODE])
        };
        if table.options.contains_key("escape") && !input.about().has_option("escape") {
            return Err(Error::Plan(
                "a table cannot have the option escape, since its files are read without it".into(),
            ));
        }
        let unknown =
            |key: &String| Error::Plan(format!("unknown option '{key}'{}", suggest(key, known())));
        table
            .options
            .keys()
            .find(|key| known().all(|known| known != *key))
            .map(unknown)
            .map_or(Ok(()), Err)
    }

    pub(super) fn writer(&self, table: &Table, rows: &DataFrame) -> Result<Writer> {
        let format = self.environment.context.formats().output(&table.format)?;
        let is_for_writing = |key: &str| {
            ["compression", PARTITION_OVERWRITE_MODE].contains(&key)
                || format.about().has_option(key)
        };
        let own = table.options.iter().filter(|(key, _)| is_for_writing(key));
        Ok(own.fold(
            rows.write()
                .format(&table.format)
                .partition_by(&table.partition_by),
            |writer, (key, value)| writer.option(key, value),
        ))
    }

    pub fn stored_table(&self, name: &str) -> Result<&Table> {
        match self.stored(name) {
            Some(entry) => entry.as_table(name),
            None if self.has_view(name) => {
                Err(Error::Plan(format!("{name} is a view, and not a table")))
            }
            None => Err(self.environment.unknown_table(name)),
        }
    }

    pub(super) fn drop(&self, name: &str, is_view: bool, if_exists: bool) -> Result<()> {
        if self.session.drop_temp_view(name) {
            return Ok(());
        } else if self.stored(name).is_none() {
            return if if_exists {
                Ok(())
            } else {
                Err(self.environment.unknown_table(name))
            };
        }
        self.transact(|transaction| {
            transaction.change(name, |old| match old {
                Some(Definition::Table(_)) if is_view => {
                    Err(Error::Plan(format!("{name} is a table; write DROP TABLE")))
                }
                _ => Ok(None),
            })
        })?;
        if let Some(folder) = self.managed_folder(name)?
            && let Some(stranger) = strangers_in(&folder).unwrap_or_default().first()
        {
            self.environment.context.warn(format!(
                "files that are no parts, such as {stranger}, have not been deleted"
            ));
        }
        Ok(())
    }

    pub(super) fn analyze(&self, name: &str) -> Result<()> {
        let table = self.stored_table(name)?;
        let input = self.environment.open(
            &table.source(name, &self.environment)?.files,
            false,
            Depth::Sample,
        )?;
        self.transact(|transaction| {
            let bytes = input.files().iter().map(|file| file.size).sum();
            let statistics = Some(Statistics {
                rows: self.table(name)?.count()?,
                bytes,
            });
            transaction.change(name, |old| match old {
                Some(Definition::Table(now)) if now.location == table.location => {
                    Ok(Some(Definition::Table(Table {
                        statistics,
                        ..now.clone()
                    })))
                }
                other => Ok(other.cloned()),
            })
        })
    }
}

/// The files in a table's `folder`, if `rows` are computed from them. Any that it gains later must
/// not be lost with it.
fn baseline(rows: &DataFrame, folder: &str) -> Result<Option<Baseline>> {
    Ok(rows
        .inputs()?
        .all()
        .find(|input| input.path() == folder)
        .map(Baseline::of)
        .transpose()?)
}

pub(super) fn exists(name: &str) -> Error {
    Error::Plan(format!(
        "{name} already exists; drop it, or write IF NOT EXISTS or OR REPLACE"
    ))
}
