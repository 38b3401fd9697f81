//! Creating, analysing and dropping tables.
//!
//! A table's files are whole before the catalog names them, and are deleted only after the
//! catalog has stopped naming them.

use arrow::datatypes::Field;
use fatwood_formats::{
    Depth, Input,
    internal::{Baseline, Folder, foreign_files_in},
    schema::{parse, to_text},
};
use fatwood_functions::{error::suggest, types};

use super::Run;
use crate::{
    DataFrame, Error, Result, Writer,
    catalog::{Definition, Statistics, Table, Transaction, Warehouse},
    parser::NewTable,
    write::PARTITION_OVERWRITE_MODE,
};

/// The options for writing that a table of any format may have.
const COMMON_WRITE_OPTIONS: [&str; 2] = ["compression", PARTITION_OVERWRITE_MODE];

impl Run<'_> {
    /// Runs `CREATE TABLE`. `rows` are those of its `AS` query, if it has one.
    pub fn create_table(&self, new: &NewTable, rows: Option<DataFrame>) -> Result<()> {
        if new.is_temporary {
            return self.create_view_of_files(new);
        }
        if let Some((format, path)) = self.environment.table_source_and_path(&new.name) {
            return self.create_in_source(new, format, &crate::at_home(path), rows, None);
        }
        // Fail at once if there is no warehouse.
        self.environment.warehouse()?;

        let name = &new.name;
        if definition_to_keep(new, self.environment.definition(name))?.is_some() {
            return Ok(());
        }
        let (database, _) = name
            .split_once('.')
            .unwrap_or((&self.environment.database, name));
        self.environment.check_database(database)?;

        let source = self.source_of_new(new)?;
        if let Some(Definition::Table(old)) = self.environment.definition(name)
            && source.as_ref() == Some(&old.format)
            && new.location.is_none()
        {
            // It is replaced in its own log, and so keeps its history.
            let path = self.environment.path_of(old)?;
            return self.create_in_source(new, &old.format, &path, rows, Some(name));
        }

        let old_folder = self.managed_folder(name)?;
        if new.location.is_none()
            && let Some(folder) = &old_folder
            && let Some(stranger) = foreign_files_in(folder)?.first()
        {
            return Err(Error::Plan(format!(
                "{name} will not be replaced, since {stranger} is not a part that an engine has \
                 written; move that away"
            )));
        }

        self.transact(|transaction| {
            let baseline = match (&rows, &old_folder) {
                (Some(rows), Some(folder)) => baseline(rows, folder)?,
                _ => None,
            };
            let table = match source {
                Some(source) => self.make_table_of_source(new, source, rows, transaction)?,
                None => self.make_table(new, rows, transaction)?,
            };
            // Another writer may have taken the name since the check above.
            let commit = || {
                transaction.change(
                    &self.environment.key_of(name),
                    |old| match definition_to_keep(new, old)? {
                        Some(old) => Ok(Some(old.clone())),
                        None => Ok(Some(Definition::Table(table.clone()))),
                    },
                )
            };
            match baseline {
                Some(baseline) => {
                    let commit = || commit().map_err(fatwood_formats::Error::refused);
                    Ok(baseline.if_unchanged(&commit)?)
                }
                None => commit(),
            }
        })
    }

    /// The folder of the table `name`, if that is a managed one.
    fn managed_folder(&self, name: &str) -> Result<Option<String>> {
        match self.environment.definition(name) {
            Some(Definition::Table(table)) if table.is_managed => {
                self.environment.path_of(table).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Runs `work` in a transaction on the catalog, and then renews the cached tables.
    pub(super) fn transact(&self, work: impl FnOnce(&Transaction) -> Result<()>) -> Result<()> {
        let outcome = self.environment.warehouse()?.transact(|transaction| {
            self.sweep_warehouse();
            work(transaction)
        });
        self.session.recache();
        outcome
    }

    /// Removes what killed statements have left in the warehouse. Those leftovers do no harm to
    /// this statement, so a failure is only a warning.
    pub(super) fn sweep_warehouse(&self) {
        if let Err(error) = self.environment.warehouse().and_then(Warehouse::sweep) {
            self.environment.context.warn(format!(
                "what a killed statement has left cannot be removed: {error}"
            ));
        }
    }

    /// Has a table `source` make a new table, or finds the one that is there, and gives its entry.
    fn make_table_of_source(
        &self,
        new: &NewTable,
        source: String,
        rows: Option<DataFrame>,
        transaction: &Transaction,
    ) -> Result<Table> {
        let mut table = Table {
            format: source,
            ..table_without_schema(new)?
        };
        if table.is_managed {
            transaction.note(&table.location)?;
        }
        let is_described =
            !new.columns.is_empty() || new.like.is_some() || !new.notes.properties.is_empty();
        if rows.is_some() || is_described || table.is_managed {
            let path = self.environment.path_of(&table)?;
            self.create_in_source(new, &table.format, &path, rows, Some(&new.name))?;
            table.options.clear();
        }
        self.check_options(&table)?;
        self.as_it_is(&table)
    }

    /// Writes a new table's files, or inspects those that are there, and gives its definition.
    fn make_table(
        &self,
        new: &NewTable,
        rows: Option<DataFrame>,
        transaction: &Transaction,
    ) -> Result<Table> {
        let mut table = table_without_schema(new)?;
        let column_list = match &new.like {
            Some(model) => self.take_after(model, new, &mut table)?,
            None => new.schema(),
        };
        self.check_options(&table)?;

        let has_column_list = !column_list.is_empty();
        let listed_columns = if has_column_list {
            parse(&column_list).map_err(|cause| Error::Plan(cause.to_string()))?
        } else {
            Vec::new()
        };

        for (column, field) in new.columns.iter().zip(&listed_columns) {
            table.column_notes.extend(self.column_notes(column, field)?);
        }

        let is_over_existing_files = !table.is_managed
            && rows.is_none()
            && (!has_column_list || Folder::has_data(&table.location)?);
        if is_over_existing_files {
            table.schema = column_list;
            return self.describe_files(table, new.format.is_some() || new.like.is_some());
        }

        // A table that is only declared is no write to tell of.
        let target = rows.is_some().then(|| format!("the table {}", new.name));
        let rows = match rows {
            Some(_) if has_column_list => {
                return Err(Error::Plan(
                    "a table takes its columns from a list or from a query, and not from both"
                        .into(),
                ));
            }
            Some(rows) => rows.settled()?,
            None if has_column_list => DataFrame::empty(self.session, listed_columns.clone())?,
            None => {
                return Err(Error::Plan(
                    "a table needs columns, a query or a LOCATION".into(),
                ));
            }
        };
        let rows = rows.with_columns_last(&table.partition_by)?;
        table.schema = self.schema_text(&rows, listed_columns)?;

        if table.is_managed {
            transaction.note(&table.location)?;
            // With the folder made first, the table's parts are staged inside it, and go with it
            // after a kill, whichever machine removes it.
            let folder = Folder::new(&self.environment.path_of(&table)?)?;
            folder.make_like(self.managed_folder(&new.name)?.as_deref())?;
        }
        let folder = self.environment.folder_of(&table)?;
        self.writer(&table, &rows)?
            .save_if(&folder, target, &|| Ok(()))?;
        Ok(table)
    }

    /// Gives `table` the layout of the table or view `model`, and gives that one's columns as text.
    fn take_after(&self, model: &str, new: &NewTable, table: &mut Table) -> Result<String> {
        let Some(Definition::Table(model)) = self.stored(model) else {
            let schema = self.table(model)?.arrow_schema()?;
            return Ok(to_text(schema.fields().iter().map(AsRef::as_ref)));
        };
        table.partition_by = model.partition_by.clone();
        table.column_notes = model.column_notes.clone();
        if new.format.is_none() {
            table.format = model.format.clone();
            table.options = model.options.clone();
            table.options.extend(new.options.clone());
        }
        Ok(model.schema.clone())
    }

    /// The columns of `rows` as the catalog stores them. A column that the statement lists keeps
    /// its listed type.
    fn schema_text(&self, rows: &DataFrame, listed_columns: Vec<Field>) -> Result<String> {
        // A query's text has no length, so a `CHAR(n)` is known only from the list.
        let listed = types::columns(&listed_columns.into(), &self.environment.settings.zone);
        let schema = rows.arrow_schema()?;
        let columns = schema
            .fields()
            .iter()
            .map(|field| match listed.find(field.name()) {
                Some((_, listed_field)) => listed_field,
                None => field,
            });
        let text = to_text(columns.map(AsRef::as_ref));
        if let Err(cause) = parse(&text) {
            return Err(Error::Plan(format!(
                "a table cannot hold these columns: {cause}"
            )));
        }
        Ok(text)
    }

    /// Completes an external table from what its files show.
    fn describe_files(&self, table: Table, has_format: bool) -> Result<Table> {
        let mut files = self.environment.source_of("", &table)?.files;
        if !has_format {
            files = files.without_format();
        }
        if table.schema.is_empty() {
            files = files.without_option("schema");
        }
        let mut input = self.environment.open(&files, false, Depth::Sample)?;
        if !input.is_settled() {
            input = input.infer_from_all()?;
        }

        let columns = types::columns(input.description().schema.fields(), &types::UTC.into());
        let mut partition_by = input.partition_columns();
        if partition_by.is_empty() {
            partition_by = table.partition_by;
        }
        Ok(Table {
            schema: to_text(columns.iter().map(AsRef::as_ref)),
            partition_by,
            format: input.format().to_owned(),
            ..table
        })
    }

    /// Fails if a table has an option that neither the reader nor the writer of its format knows.
    fn check_options(&self, table: &Table) -> Result<()> {
        let formats = &self.environment.formats;
        let input = formats.input(&table.format)?;
        let output = formats.output(&table.format).ok();
        if table.options.contains_key("escape") && !input.about().has_option("escape") {
            return Err(Error::Plan(
                "a table cannot have the option escape, since its files are read without it".into(),
            ));
        }

        let read_options = input.about().options.iter();
        let write_options = output.iter().flat_map(|format| &format.about().options);
        let known: Vec<&str> = read_options
            .chain(write_options)
            .map(|option| &*option.name)
            .chain(COMMON_WRITE_OPTIONS)
            .collect();
        for key in table.options.keys() {
            if !known.contains(&key.as_str()) {
                let suggestion = suggest(key, known.iter().copied());
                return Err(Error::Plan(format!("unknown option '{key}'{suggestion}")));
            }
        }
        Ok(())
    }

    /// A writer of `rows` with the table's format, partition columns and options for writing.
    pub(super) fn writer(&self, table: &Table, rows: &DataFrame) -> Result<Writer> {
        let format = self.environment.context.formats().output(&table.format);
        let format = format.map_err(|unknown| Error::Plan(unknown.to_string()))?;
        let mut writer = rows
            .write()
            .format(&table.format)
            .partition_by(&table.partition_by);
        for (key, value) in &table.options {
            if COMMON_WRITE_OPTIONS.contains(&key.as_str()) || format.about().has_option(key) {
                writer = writer.option(key, value);
            }
        }
        Ok(writer)
    }

    /// The catalog's table `name`. A view or an unknown name is an error.
    pub fn stored_table(&self, name: &str) -> Result<&Table> {
        match self.stored(name) {
            Some(definition) => definition.as_table(name),
            None if self.has_temporary_view(name) => {
                Err(Error::Plan(format!("{name} is a view, and not a table")))
            }
            None => Err(self.environment.unknown_table(name)),
        }
    }

    /// The catalog's table or view `name`. A temporary view or an unknown name is an error.
    pub(super) fn stored_definition(&self, name: &str) -> Result<&Definition> {
        match self.stored(name) {
            Some(definition) => Ok(definition),
            None if self.has_temporary_view(name) => Err(Error::Plan(format!(
                "{name} is a temporary view, which the catalog does not have"
            ))),
            None => Err(self.environment.unknown_table(name)),
        }
    }

    /// Runs `DROP TABLE` or `DROP VIEW`. A temporary view hides a stored name, so it goes first.
    pub(super) fn drop(&self, name: &str, is_view: bool, if_exists: bool) -> Result<()> {
        if self.session.drop_temp_view(name) {
            return Ok(());
        }
        if self.stored(name).is_none() {
            return if if_exists {
                Ok(())
            } else {
                Err(self.environment.unknown_table(name))
            };
        }

        self.transact(|transaction| {
            transaction.change(&self.environment.key_of(name), |old| match old {
                Some(Definition::Table(_)) if is_view => {
                    Err(Error::Plan(format!("{name} is a table; write DROP TABLE")))
                }
                _ => Ok(None),
            })
        })?;

        if let Some(folder) = self.managed_folder(name)?
            && let Some(stranger) = foreign_files_in(&folder).unwrap_or_default().first()
        {
            self.environment.context.warn(format!(
                "files that are no parts, such as {stranger}, have not been deleted"
            ));
        }
        Ok(())
    }

    /// Runs `ANALYZE TABLE`, which stores the table's numbers of rows and bytes in the catalog.
    pub(super) fn analyze(&self, name: &str) -> Result<()> {
        let table = self.stored_table(name)?;
        let files = self.environment.source_of(name, table)?.files;
        let input = self.environment.open(&files, false, Depth::Sample)?;
        self.transact(|transaction| {
            let bytes = input.files().iter().map(|file| file.size).sum();
            let statistics = Some(Statistics {
                rows: self.table(name)?.count()?,
                bytes,
            });
            transaction.change(&self.environment.key_of(name), |old| match old {
                Some(Definition::Table(current)) if current.location == table.location => {
                    Ok(Some(Definition::Table(Table {
                        statistics,
                        ..current.clone()
                    })))
                }
                // The table has been dropped or replaced while its rows were counted.
                other => Ok(other.cloned()),
            })
        })
    }
}

/// The `old` definition of the name, if `IF NOT EXISTS` keeps it, or `None` if the `new` table may
/// take the name. Any other clash is an error.
fn definition_to_keep<'a>(
    new: &NewTable,
    old: Option<&'a Definition>,
) -> Result<Option<&'a Definition>> {
    match old {
        Some(old) if new.if_not_exists => Ok(Some(old)),
        Some(old) if !new.or_replace || matches!(old, Definition::View(_)) => {
            Err(already_exists(&new.name))
        }
        _ => Ok(None),
    }
}

/// The definition of a new table, with its schema still empty.
fn table_without_schema(new: &NewTable) -> Result<Table> {
    let location = match new.location.as_deref() {
        Some(location) => Folder::absolute(location)?,
        None => Warehouse::new_location(&new.name),
    };
    let format = match new.format.as_deref().unwrap_or("parquet") {
        "json" => "jsonl",
        other => other,
    };
    Ok(Table {
        schema: String::new(),
        partition_by: new.partition_by.clone(),
        format: format.into(),
        options: new.options.clone(),
        location,
        is_managed: new.location.is_none(),
        statistics: None,
        notes: new.notes.clone(),
        column_notes: Default::default(),
    })
}

/// The files in a table's `folder`, if `rows` are computed from them. Any file that the folder
/// gains later must not be lost when the table is replaced.
fn baseline(rows: &DataFrame, folder: &str) -> Result<Option<Baseline>> {
    let is_the_folder = |input: &&Input| input.path() == folder && input.snapshot().is_none();
    match rows.inputs()?.all().find(is_the_folder) {
        Some(input) => Ok(Some(Baseline::of(input)?)),
        None => Ok(None),
    }
}

/// The error for creating a table or a view whose name is taken.
pub(super) fn already_exists(name: &str) -> Error {
    Error::Plan(format!(
        "{name} already exists; drop it, or write IF NOT EXISTS or OR REPLACE"
    ))
}
