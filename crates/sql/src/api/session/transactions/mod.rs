//! The statements that change a table through a [transaction](Transaction) of its source, as Delta's has.
//!
//! Each begins a transaction, finds the files that it touches, writes new files with a query, and commits.

mod definitions;
mod insertion;
mod merge;
mod rewriting;
mod template;
mod upkeep;

use std::collections::BTreeMap;

use arrow::datatypes::{Field, Fields};
use fatwood_core::internal::{Job, Purpose, Site};
use fatwood_formats::{
    FileInfo, Files,
    internal::{Options, PartWriter, Selection, shown},
    table::{Change, Definition, Effect, Layout, NewFile, Transaction},
};
use fatwood_functions::{semantics::Typed, types};
pub(crate) use insertion::TableOptions;

use super::Run;
use crate::{
    Column, DataFrame, Error, Result,
    analyzer::Analyzer,
    functions::{lit, when},
    parser::{self, Quotes, ast, call},
    plan::{FileSource, Operation, TableColumns},
    planner::Compiled,
    tasks,
    write::{Folders, StoredColumns},
};

/// The column that names each row's file while a statement looks for the files that it touches.
const FILE: &str = "fatwood:file";

/// A table that one statement is changing.
pub(crate) struct Changing<'a> {
    run: &'a Run<'a>,
    /// The table as a message names it.
    name: String,
    /// The table as an input, with its format named.
    source: FileSource,
    transaction: Box<dyn Transaction>,
    /// What the statement has done so far.
    change: Change,
    /// The options for writing Parquet.
    parquet_options: Options,
    uncommitted: Uncommitted,
}

/// The writers of a change's new files. Dropping it removes those, as after an error.
#[derive(Default)]
struct Uncommitted(Vec<PartWriter>);

impl Drop for Uncommitted {
    fn drop(&mut self) {
        for writer in &self.0 {
            // Whatever is left is in no version, and VACUUM removes it.
            let _ = writer.remove_files();
        }
    }
}

/// Which of a table's columns some rows fill.
#[derive(Default)]
struct Filling {
    /// As in [`TableColumns`].
    listed: Vec<String>,
    by_name: bool,
    /// The name and the value of each column that has one value in all rows.
    fixed: Vec<(String, Typed)>,
}

impl Filling {
    fn by_name() -> Self {
        Self {
            by_name: true,
            ..Self::default()
        }
    }
}

impl<'a> Run<'a> {
    /// Begins to change the table or the path `name`. `None` if that has no table source.
    pub(crate) fn try_begin(&'a self, name: &str) -> Result<Option<Changing<'a>>> {
        let analyzer = Analyzer::new(&self.environment, Default::default());
        match analyzer.source_called(name)? {
            Some(source) => self.begin_at(source),
            None => Ok(None),
        }
    }

    /// Begins a `statement` that only a table with transactions takes.
    fn begin(&'a self, name: &str, statement: &str) -> Result<Changing<'a>> {
        if let Some(table) = self.try_begin(name)? {
            table.definition()?;
            return Ok(table);
        }
        self.check_exists(name)?;
        Err(Error::Plan(format!(
            "{statement} needs a Delta table, and {name} is none; make one with CREATE TABLE … USING \
             delta AS SELECT …, or write the rows anew with INSERT OVERWRITE"
        )))
    }

    /// Begins to change the table at `source`, which need not exist. `None` if it has no table source.
    fn begin_at(&'a self, mut source: FileSource) -> Result<Option<Changing<'a>>> {
        let Some(kind) = self.environment.table_source(&source.files)? else {
            return Ok(None);
        };
        let path = source.files.path().to_owned();
        let transaction = kind.with(source.files.all_options())?.begin(&path)?;
        source.files = source.files.format(&kind.about().name);
        source.takes_defaults = false;
        let name = match &source.table {
            Some(table) => format!("the table {table}"),
            None => shown(&path).into_owned(),
        };
        Ok(Some(Changing {
            run: self,
            name,
            source,
            transaction,
            change: Change::default(),
            parquet_options: Options::default(),
            uncommitted: Uncommitted::default(),
        }))
    }

    /// Begins to change the table of the kind `format` at `path`, which need not exist.
    fn begin_path(&'a self, format: &str, path: &str) -> Result<Changing<'a>> {
        let table = self.begin_at(Files::new(path).format(format).into())?;
        table.ok_or_else(|| {
            Error::Plan(format!(
                "{format} is a format of files, and no kind of table"
            ))
        })
    }
}

impl Changing<'_> {
    /// An error of the table's source, with the table's path.
    fn placed<T>(&self, outcome: fatwood_formats::Result<T>) -> Result<T> {
        Ok(outcome.map_err(|error| error.in_file(self.source.files.path()))?)
    }

    fn exists(&self) -> bool {
        self.transaction.snapshot().is_some()
    }

    /// The table's definition, with any change that the statement has made.
    fn definition(&self) -> Result<Definition> {
        self.placed(self.transaction.definition())?.ok_or_else(|| {
            Error::Plan(format!(
                "there is no table at {}; make it with CREATE TABLE",
                self.source.files.shown_path()
            ))
        })
    }

    fn define(&mut self, definition: &Definition, replaces: bool) -> Result<()> {
        let outcome = self.transaction.define(definition, replaces);
        self.placed(outcome)
    }

    fn layout(&self, effect: Effect) -> Result<Layout> {
        self.placed(self.transaction.layout(effect))
    }

    /// The table's columns in the session's types.
    fn columns(&self) -> Result<Fields> {
        let zone = &self.run.environment.settings.zone;
        Ok(types::columns(&self.definition()?.columns.into(), zone))
    }

    /// All the files that the table had when the statement began.
    fn parts(&self) -> Result<Vec<FileInfo>> {
        let parts = self
            .transaction
            .snapshot()
            .map(|snapshot| snapshot.parts(None));
        Ok(self.placed(parts.transpose())?.unwrap_or_default())
    }

    /// The rows that the table had when the statement began, or those of them in `only` some files. They have
    /// the column [`FILE`] too.
    fn rows(&self, only: Option<&[FileInfo]>) -> Result<DataFrame> {
        let snapshot = self.transaction.snapshot().expect("the table exists");
        let mut selection = Selection::new(snapshot);
        if let Some(parts) = only {
            selection = selection.only(parts);
        }
        let mut source = self.source.clone();
        source.files = source
            .files
            .selecting(selection)
            .option("file_column", FILE);
        self.run.start(Operation::Read(source))
    }

    /// Notes that the change rests on whatever `rows` read of this table.
    fn note_read(&mut self, rows: &DataFrame) -> Result<()> {
        let version = self
            .transaction
            .snapshot()
            .and_then(|snapshot| snapshot.latest_version());
        if let Some(version) = version {
            for read in rows.reads_of(&version.table)? {
                self.change.add_read(read);
            }
        }
        Ok(())
    }

    /// Gives `rows` the table's columns and types.
    fn fitted(&self, rows: &DataFrame, filling: Filling) -> Result<DataFrame> {
        let definition = self.definition()?;
        let required = definition
            .columns
            .iter()
            .filter(|column| !column.is_nullable());
        rows.then_unnamed(|_, side_table| {
            Ok(Operation::FitToTable(TableColumns {
                schema: self.columns()?,
                listed: filling.listed,
                by_name: filling.by_name,
                fixed: side_table.partition_values.push(filling.fixed),
                defaults: BTreeMap::new(),
                required: required
                    .map(|column| column.name().to_lowercase())
                    .collect(),
                matches_fields_by_name: true,
            }))
        })
    }

    /// Writes [fitted](Self::fitted) rows as new files of the change.
    fn write(&mut self, mut rows: DataFrame, layout: &Layout) -> Result<()> {
        for (name, condition) in &layout.checks {
            let why = format!(
                "a row breaks the constraint {name} of {}: {condition}",
                self.name
            );
            rows = only_if(&rows, parser::expression(condition, Quotes::Text)?, &why)?;
        }

        let definition = self.definition()?;
        let keys = definition.partition_positions().into_iter();
        let keys = Vec::from_iter(keys.map(|key| layout.stored.field(key).clone()));
        let stored = StoredColumns::new(&definition.columns, layout.stored.clone());
        // Only the files of the last try count, if types have had to be inferred again.
        let (files, count, mut written) = rows.run(&definition.partition_by, |compiled| {
            let parts = PartWriter::for_table(layout, self.parquet_options.clone())?;
            let written = Uncommitted(vec![parts.clone()]);
            let (files, count) = self.write_files(compiled, &parts, &stored, &keys)?;
            Ok((files, count, written))
        })?;
        self.uncommitted.0.append(&mut written.0);
        self.change.added.extend(files);
        *self.change.metrics.entry(OUTPUT_ROWS.into()).or_default() += count;
        Ok(())
    }

    /// Runs the last stage of a write. `keys` are the partition columns as files name them.
    fn write_files(
        &self,
        compiled: Compiled,
        parts: &PartWriter,
        stored: &StoredColumns,
        keys: &[Field],
    ) -> Result<(Vec<NewFile>, u64)> {
        let parquet = self.run.environment.formats.output("parquet")?;
        let names = Vec::from_iter(keys.iter().map(|key| key.name().clone()));
        let folders = Folders::new(parts.clone(), parquet, stored.schema(), &names)?;
        let outputs = Job::run(
            &compiled.rows,
            Site::here("save"),
            Purpose::Results,
            (folders, stored.clone()),
            |(folders, stored), chunks, task| {
                folders.write(tasks::batches(chunks).map(|batch| stored.of(&batch?)), task)
            },
        )?;
        let count = outputs.iter().map(|output| output.rows).sum();
        let written = Vec::from_iter(outputs.into_iter().flat_map(|output| output.parts));
        Ok((parts.new_files(&written, keys)?, count))
    }

    /// Commits the change, which the table's history calls `operation`.
    fn commit(self, operation: &str) -> Result<()> {
        let Self {
            run,
            name,
            source,
            transaction,
            mut change,
            mut uncommitted,
            ..
        } = self;
        // From here on the files may be the table's, even after an error.
        uncommitted.0.clear();
        change.operation = operation.to_owned();
        let rows = change.metrics.get(OUTPUT_ROWS).copied();
        let files = change.added.len();
        let outcome = transaction.commit(change);
        run.session.recache();

        let context = &run.environment.context;
        for warning in outcome.map_err(|error| error.in_file(source.files.path()))? {
            context.warn(format!("{name}: {warning}"));
        }
        if let Some(rows) = rows {
            context.announce_write(name, rows, files);
        }
        Ok(())
    }
}

/// The metric that counts the rows in a change's new files.
const OUTPUT_ROWS: &str = "numOutputRows";

/// `rows`, which fail for this reason if one does not make `condition` true.
fn only_if(rows: &DataFrame, condition: ast::Expr, why: &str) -> Result<DataFrame> {
    let why = ast::Expr::value(ast::Value::SingleQuotedString(why.to_owned()));
    let failure = Column::leaf(ast::Expr::Function(call("raise_error", [why])));
    rows.filter(when(Column::leaf(condition), lit(true)).otherwise(failure))
}
