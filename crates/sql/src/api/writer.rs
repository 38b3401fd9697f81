//! Writing a query's rows: to files, which appear whole or not at all, or to a stream.

use std::{fmt::Display, io::Write, path::Path};

use arrow::datatypes::DataType;
use fatwood_core::internal::{Job, Purpose, Site};
use fatwood_formats::internal::{AnyOutput, Destination, Mode, Part, StagedOutput};

use super::session::{Run, TableOptions};
use crate::{
    DataFrame, Error, Result,
    parser::{NewTable, Target},
    planner::Compiled,
    tasks,
    write::{Folders, OneFile, PARTITION_OVERWRITE_MODE, PartitionOverwriteMode, SaveMode, append},
};

/// Where and how to write a [`DataFrame`]. [`DataFrame::write`] makes it.
///
/// ```
/// use fatwood_sql::prelude::*;
///
/// # fn main() -> Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("numbers");
/// let session = Session::local()?;
/// let numbers = session.sql("SELECT id, id % 2 AS parity FROM range(10)")?;
/// numbers.write().partition_by(["parity"]).mode(SaveMode::Overwrite).parquet(&path)?;
/// assert_eq!(session.read().parquet(path.join("parity=1"))?.count()?, 5);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use = "nothing is written until a place is named"]
#[doc(alias = "DataFrameWriter")]
pub struct Writer {
    rows: DataFrame,
    format: Option<String>,
    mode: SaveMode,
    destination: Destination,
    /// The option `partitionOverwriteMode`, not yet parsed.
    partition_overwrite_mode: Option<String>,
}

impl std::fmt::Debug for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Writer")
            .field("format", &self.format)
            .field("mode", &self.mode)
            .finish_non_exhaustive()
    }
}

impl Writer {
    pub(crate) fn new(rows: DataFrame) -> Self {
        Self {
            rows,
            format: None,
            mode: SaveMode::default(),
            destination: Destination::default(),
            partition_overwrite_mode: None,
        }
    }

    /// Names the format. By default the path's extension chooses it, a folder is Parquet, and a
    /// stream is CSV. With `delta`, the path is the folder of a Delta table.
    pub fn format(self, name: &str) -> Self {
        Self {
            format: Some(name.to_owned()),
            ..self
        }
    }

    /// Sets an option of the format, `compression`, or `partitionOverwriteMode`.
    ///
    /// If `partitionOverwriteMode` is `dynamic`, [`SaveMode::Overwrite`] replaces only the
    /// partitions that get rows. Its default is the session's [setting](crate::Session::set).
    ///
    /// A Delta table also takes `replaceWhere`, `mergeSchema` and `overwriteSchema`.
    pub fn option(mut self, key: &str, value: impl Display) -> Self {
        if key.eq_ignore_ascii_case(PARTITION_OVERWRITE_MODE) {
            self.partition_overwrite_mode = Some(value.to_string());
        } else {
            self.destination.options = self.destination.options.with(key, value);
        }
        self
    }

    /// Says what to do about an output that exists.
    pub fn mode(self, mode: SaveMode) -> Self {
        Self { mode, ..self }
    }

    /// Makes a folder such as `year=2024` for each value of these columns, and leaves them out of
    /// the files.
    #[doc(alias = "partitionBy")]
    pub fn partition_by(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.destination.partition_by = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Writes one file if `path` has an extension, as `out.csv.gz` has, and otherwise a folder of
    /// parts.
    pub fn save(self, path: impl AsRef<Path>) -> Result<()> {
        self.save_exactly(&Destination::new(path.as_ref()).path)
    }

    /// [Saves](Self::save) Parquet.
    pub fn parquet(self, path: impl AsRef<Path>) -> Result<()> {
        self.format("parquet").save(path)
    }

    /// [Saves](Self::save) CSV with a header.
    pub fn csv(self, path: impl AsRef<Path>) -> Result<()> {
        self.format("csv").save(path)
    }

    /// [Saves](Self::save) JSON Lines, as Spark does. The format `json` is one array.
    pub fn json(self, path: impl AsRef<Path>) -> Result<()> {
        self.format("jsonl").save(path)
    }

    /// [Saves](Self::save) one column of text, a line for each row.
    pub fn text(self, path: impl AsRef<Path>) -> Result<()> {
        self.format("text").save(path)
    }

    /// Streams the rows to `sink`, in order.
    pub fn stream_to(self, sink: &mut (dyn Write + Send)) -> Result<()> {
        let format_name = self.format.as_deref().unwrap_or("csv");
        let format = self.rows.session.context().formats().output(format_name)?;
        self.destination.check_options(Some(&format))?;
        if !self.destination.partition_by.is_empty() {
            return Err(Error::Plan("only a folder can be partitioned".into()));
        }

        let file = OneFile::new(&format, &self.destination.options);
        let pieces = self.rows.stream(
            |compiled| file.pieces(compiled),
            |piece| file.rows_in(piece),
        )?;
        file.write(pieces.schema(), pieces, sink)?;
        Ok(sink.flush().map_err(fatwood_formats::Error::from)?)
    }

    /// Makes a table in the session's warehouse.
    ///
    /// [`SaveMode::Append`] and [`SaveMode::OverwritePartitions`] keep a table that exists, and
    /// match its columns by name.
    #[doc(alias = "saveAsTable")]
    pub fn save_as_table(self, name: &str) -> Result<()> {
        let run = Run::new(&self.rows.session)?;
        let names_other_format = |table: &crate::catalog::Table| {
            (self.format.as_ref()).is_some_and(|format| !format.eq_ignore_ascii_case(&table.format))
        };
        if !run.stored_table(name).is_ok_and(names_other_format)
            && let Some(table) = run.try_begin(name)?
        {
            return table.save(
                &self.destination.partition_by,
                self.mode,
                self.table_options()?,
                &self.rows,
            );
        }

        let keeps_table = matches!(self.mode, SaveMode::Append | SaveMode::OverwritePartitions);
        if keeps_table && run.environment.definition(name).is_some() {
            return self.insert(&run, name, true);
        }
        let table = NewTable {
            name: name.to_owned(),
            format: self.format,
            options: self.destination.options.pairs().collect(),
            partition_by: self.destination.partition_by,
            or_replace: self.mode == SaveMode::Overwrite,
            if_not_exists: self.mode == SaveMode::Ignore,
            ..NewTable::default()
        };
        run.create_table(&table, Some(self.rows.clone()))
    }

    /// Adds the rows to a table, matching columns by position. [`SaveMode::Overwrite`] replaces the
    /// table's rows.
    #[doc(alias = "insertInto")]
    pub fn insert_into(self, name: &str) -> Result<()> {
        if self.mode == SaveMode::Ignore {
            return Err(Error::Plan(
                "insert_into adds or replaces rows, and takes no SaveMode::Ignore".into(),
            ));
        }
        self.insert(&Run::new(&self.rows.session)?, name, false)
    }

    /// Writes the rows to the existing table `name`, matching columns by name or by position.
    fn insert(&self, run: &Run, name: &str, by_name: bool) -> Result<()> {
        let overwrites = matches!(
            self.mode,
            SaveMode::Overwrite | SaveMode::OverwritePartitions
        );
        let target = Target {
            name: name.to_owned(),
            by_name,
            overwrites,
            ..Target::default()
        };
        if !by_name && let Some(table) = run.try_begin(name)? {
            let mut options = self.table_options()?;
            if self.mode == SaveMode::OverwritePartitions {
                options.overwrite_mode = Some(PartitionOverwriteMode::Dynamic);
            }
            return table.insert(&target, options, &self.rows);
        }

        self.check_layout_matches_table(run, name)?;
        let partition_overwrite_mode = match self.mode {
            SaveMode::OverwritePartitions if run.stored_table(name)?.partition_by.is_empty() => {
                return Err(Error::Plan(format!(
                    "{name} has no partitions to overwrite"
                )));
            }
            SaveMode::OverwritePartitions => Some(PartitionOverwriteMode::Dynamic),
            _ => self.partition_overwrite_option()?,
        };
        run.insert(&target, partition_overwrite_mode, self.rows.clone())
    }

    /// The options, for a table that has transactions.
    fn table_options(&self) -> Result<TableOptions> {
        let mut options = TableOptions::parse(self.destination.options.clone().pairs())?;
        options.overwrite_mode = self.partition_overwrite_option()?;
        Ok(options)
    }

    /// The option `partitionOverwriteMode`, if it has been set.
    fn partition_overwrite_option(&self) -> Result<Option<PartitionOverwriteMode>> {
        self.partition_overwrite_mode
            .as_deref()
            .map(PartitionOverwriteMode::parse)
            .transpose()
    }

    /// Fails if the writer asks for another format, other partitions or other options than the
    /// table has. The table's own may be repeated.
    fn check_layout_matches_table(&self, run: &Run, name: &str) -> Result<()> {
        let table = run.stored_table(name)?;
        let keys = &self.destination.partition_by;
        let lower = |names: &[String]| Vec::from_iter(names.iter().map(|name| name.to_lowercase()));
        let mut options = self.destination.options.clone().pairs();
        let differs = if let Some(format) = &self.format
            && !format.eq_ignore_ascii_case(&table.format)
        {
            "format"
        } else if !keys.is_empty() && lower(keys) != lower(&table.partition_by) {
            "partitions"
        } else if options.any(|(key, value)| table.options.get(&key) != Some(&value)) {
            "options"
        } else {
            return Ok(());
        };
        Err(Error::Plan(format!(
            "the table {name} keeps its {differs}, and these rows ask for something else"
        )))
    }

    /// Declares that the rows have a table's types already. An overwrite replaces only the
    /// partitions with the values in `fixed_partitions`, each spelled as a folder.
    pub(crate) fn for_table(mut self, fixed_partitions: Vec<String>) -> Self {
        self.destination.only_in = fixed_partitions;
        self.destination.has_declared_types = true;
        self
    }

    /// Writes a folder if `path` ends in `/`, and otherwise one file.
    #[doc(hidden)]
    pub fn save_exactly(self, path: &str) -> Result<()> {
        let path = &*fatwood_formats::internal::without_file_scheme(path);
        let formats = &self.rows.session.environment().formats;
        if let Some(format) = &self.format
            && formats
                .input(format)
                .is_ok_and(|format| format.about().is_table)
        {
            let destination = Destination {
                path: path.to_owned(),
                ..self.destination.clone()
            };
            let run = Run::new(&self.rows.session)?;
            return run.save_table(
                format,
                &destination,
                self.mode,
                self.table_options()?,
                &self.rows,
            );
        }
        let target = fatwood_formats::internal::shown(path).into_owned();
        self.save_if(path, Some(target), &|| Ok(()))
    }

    /// Writes to `path`, unless `may_commit` fails, which is called just before the commit. If the
    /// write has a `target` to call it by, listeners then hear of it.
    pub(crate) fn save_if(
        self,
        path: &str,
        target: Option<String>,
        may_commit: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let destination = self.destination_at(path)?;
        if self.mode == SaveMode::Ignore && destination.is_taken()? {
            return Ok(());
        }

        let format = self.format_for(path)?;
        let context = self.rows.session.context();
        let keeps_old_files =
            destination.mode == Mode::Append || destination.spares_other_partitions;
        let checks_types =
            keeps_old_files && format.is_parquet() && !destination.has_declared_types;
        let extension = format
            .about()
            .extensions
            .first()
            .map_or("data", String::as_str);
        let output = StagedOutput::create(destination, extension, Some(&format))?;
        for warning in output.warnings().iter() {
            context.warn(warning.clone());
        }
        // A program may mean to write back rows that it read long ago. A statement has listed its
        // inputs just now.
        if self.rows.session.environment().is_command_line {
            for input in self.rows.inputs()?.all() {
                output.derives_from(input);
            }
        }

        let written = self.rows.run(&self.destination.partition_by, |compiled| {
            if checks_types {
                append::check_types(path, &compiled.schema, context.formats())?;
            }
            self.write_parts(&output, &format, compiled)
        })?;
        let check = || may_commit().map_err(fatwood_formats::Error::refused);
        output.commit_if(&written.parts, &written.partition_types, &check)?;
        if let Some(target) = target {
            context.announce_write(target, written.rows, written.parts.len());
        }
        Ok(())
    }

    /// The writer's destination at `path`, with the save mode in the terms of a commit.
    fn destination_at(&self, path: &str) -> Result<Destination> {
        let Destination {
            partition_by,
            only_in,
            ..
        } = &self.destination;
        let setting = self
            .rows
            .session
            .environment()
            .settings
            .partition_overwrite_mode;
        let overwrite_mode = self.partition_overwrite_option()?.unwrap_or(setting);
        let is_dynamic = overwrite_mode == PartitionOverwriteMode::Dynamic;

        let (mode, spares_other_partitions) = match self.mode {
            SaveMode::ErrorIfExists | SaveMode::Ignore => (Mode::Refuse, false),
            SaveMode::Append => (Mode::Append, false),
            // As in Spark, a partition that is named in full is replaced even if it gets no rows.
            SaveMode::Overwrite => (
                Mode::Overwrite,
                is_dynamic && only_in.len() < partition_by.len(),
            ),
            SaveMode::OverwritePartitions if partition_by.is_empty() => {
                return Err(Error::Plan(
                    "only partitioned rows can overwrite their partitions".into(),
                ));
            }
            SaveMode::OverwritePartitions => (Mode::Overwrite, true),
        };
        Ok(Destination {
            path: path.to_owned(),
            mode,
            spares_other_partitions,
            ..self.destination.clone()
        })
    }

    /// The format that was named, or else that of the path's extension, or else Parquet for a
    /// folder.
    fn format_for(&self, path: &str) -> fatwood_formats::Result<AnyOutput> {
        let formats = self.rows.session.context().formats();
        match (&self.format, formats.output_for(path.trim_end_matches('/'))) {
            (Some(name), _) => formats.output(name),
            (None, Some(format)) => Ok(format),
            (None, None) if path.ends_with('/') => formats.output("parquet"),
            (None, None) => {
                let why = "the extension names no format; name one (on the command line, \
                           with --format), or end a folder's path with /";
                Err(fatwood_formats::Error::refused(why).in_file(path))
            }
        }
    }

    /// Runs the last stage, and writes its rows as the staged parts of `output`.
    fn write_parts(
        &self,
        output: &StagedOutput,
        format: &AnyOutput,
        compiled: Compiled,
    ) -> Result<Written> {
        if !output.is_folder() {
            let mut part = output.only_part()?;
            let rows = OneFile::new(format, &self.destination.options).save(compiled, &mut part)?;
            return Ok(Written {
                rows,
                parts: vec![part.finish()?],
                partition_types: Vec::new(),
            });
        }

        let Compiled { rows, schema, .. } = compiled;
        let folders = Folders::new(
            output.writer().clone(),
            format.clone(),
            &schema,
            &self.destination.partition_by,
        )?;
        let partition_types = folders.partition_types(&schema);
        let parts_by_task = Job::run(
            &rows,
            Site::here("save"),
            Purpose::Results,
            folders,
            |folders, chunks, task| folders.write(tasks::batches(chunks), task),
        )?;
        let rows = parts_by_task.iter().map(|task| task.rows).sum();
        let mut parts = Vec::from_iter(parts_by_task.into_iter().flat_map(|task| task.parts));

        // With no rows, one part keeps the schema.
        if parts.is_empty() {
            let empty = output.empty_part()?;
            parts.push(empty.fill(format, schema, |_| Ok::<_, Error>(()))?);
        }
        Ok(Written {
            rows,
            parts,
            partition_types,
        })
    }
}

/// What a write has staged, and is about to commit.
struct Written {
    rows: u64,
    parts: Vec<Part>,
    /// The types of the columns that became folders.
    partition_types: Vec<DataType>,
}
