//! Writing a query's rows: to files, which appear whole or not at all, or to a stream.

mod append;
mod file;
mod folders;
mod row_groups;

use std::{fmt::Display, io::Write, path::Path};

use fatwood_core::internal::{Job, Purpose, Site};
use fatwood_formats::internal::{AnyOutput, Destination, Mode, Part, StagedOutput};
use file::OneFile;
use folders::Folders;

use crate::{
    DataFrame, Error, Result,
    compile::Compiled,
    run,
    session::{Run, Target},
    syntax::NewTable,
};

/// What to do about an output that exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SaveMode {
    /// Fail.
    #[default]
    ErrorIfExists,
    /// Replace it. A folder that holds anything but an earlier output is never replaced.
    Overwrite,
    /// Replace the partitions that the rows belong to, and leave the others.
    OverwritePartitions,
    /// Add parts to the folder. In Parquet, a column must not change from text to another type, or back.
    Append,
    /// Leave it, and run nothing.
    Ignore,
}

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
    /// The rows then have its types already.
    is_of_table: bool,
}

impl std::fmt::Debug for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Writer").field("format", &self.format).field("mode", &self.mode).finish_non_exhaustive()
    }
}

impl Writer {
    pub(crate) fn new(rows: DataFrame) -> Self {
        Self { rows, format: None, mode: SaveMode::default(), destination: Destination::default(), is_of_table: false }
    }

    /// Names the format. By default the path's extension chooses it, a folder is Parquet, and a stream is CSV.
    pub fn format(self, name: &str) -> Self {
        Self { format: Some(name.to_owned()), ..self }
    }

    /// Sets an option of the format, or `compression`.
    pub fn option(mut self, key: &str, value: impl Display) -> Self {
        self.destination.options = self.destination.options.with(key, value);
        self
    }

    /// Says what to do about an output that exists.
    pub fn mode(self, mode: SaveMode) -> Self {
        Self { mode, ..self }
    }

    /// Makes a folder such as `year=2024` for each value of these columns, and leaves them out of the files.
    #[doc(alias = "partitionBy")]
    pub fn partition_by(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.destination.partition_by = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Writes one file if `path` has an extension, as `out.csv.gz` has, and otherwise a folder of parts.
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
        let format = self.rows.session.context().formats().output(self.format.as_deref().unwrap_or("csv"))?;
        self.destination.check_options(Some(&format))?;
        if !self.destination.partition_by.is_empty() {
            return Err(Error::Plan("only a folder can be partitioned".into()));
        }
        let file = OneFile::new(&format, &self.destination.options);
        let pieces = self.rows.stream(|compiled| file.pieces(compiled), |piece| file.rows_in(piece))?;
        file.write(pieces.schema(), pieces, sink)?;
        Ok(sink.flush().map_err(fatwood_formats::Error::from)?)
    }

    /// Makes a table in the session's warehouse. To one that exists, [`SaveMode::Append`] adds the rows, matching columns by name.
    #[doc(alias = "saveAsTable")]
    pub fn save_as_table(self, name: &str) -> Result<()> {
        let run = Run::new(&self.rows.session)?;
        self.check_mode_suits_a_table()?;
        if self.mode == SaveMode::Append && run.environment.catalog.contains_key(&name.to_lowercase()) {
            self.check_layout_is_the_tables(&run, name)?;
            return run
                .insert(&Target { name: name.to_owned(), by_name: true, ..Target::default() }, self.rows.clone());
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

    /// Adds the rows to a table, matching columns by position. [`SaveMode::Overwrite`] replaces the table's rows.
    #[doc(alias = "insertInto")]
    pub fn insert_into(self, name: &str) -> Result<()> {
        let target =
            Target { name: name.to_owned(), overwrites: self.mode == SaveMode::Overwrite, ..Target::default() };
        self.check_mode_suits_a_table()?;
        if self.mode == SaveMode::Ignore {
            return Err(Error::Plan("insert_into adds or replaces rows, and takes no SaveMode::Ignore".into()));
        }
        let run = Run::new(&self.rows.session)?;
        self.check_layout_is_the_tables(&run, name)?;
        run.insert(&target, self.rows.clone())
    }

    fn check_mode_suits_a_table(&self) -> Result<()> {
        let why = "not supported: SaveMode::OverwritePartitions for a table; use INSERT OVERWRITE with PARTITION";
        if self.mode == SaveMode::OverwritePartitions { Err(Error::Plan(why.into())) } else { Ok(()) }
    }

    /// A table that exists keeps its format, options and partitions. They may be repeated, and not changed.
    fn check_layout_is_the_tables(&self, run: &Run, name: &str) -> Result<()> {
        let (table, keys) = (run.stored_table(name)?, &self.destination.partition_by);
        let lower = |names: &[String]| Vec::from_iter(names.iter().map(|name| name.to_lowercase()));
        let differs = match &self.format {
            Some(format) if !format.eq_ignore_ascii_case(&table.format) => "format",
            _ if !keys.is_empty() && lower(keys) != lower(&table.partition_by) => "partitions",
            _ if self
                .destination
                .options
                .clone()
                .pairs()
                .any(|(key, value)| table.options.get(&key) != Some(&value)) =>
            {
                "options"
            }
            _ => return Ok(()),
        };
        Err(Error::Plan(format!("the table {name} keeps its {differs}, and these rows ask for something else")))
    }

    /// An overwrite replaces only the partition in folders of these names.
    pub(crate) fn only_in(mut self, folders: Vec<String>) -> Self {
        (self.destination.only_in, self.is_of_table) = (folders, true);
        self
    }

    /// Writes a folder if `path` ends in `/`, and otherwise one file.
    #[doc(hidden)]
    pub fn save_exactly(self, path: &str) -> Result<()> {
        let mode = match self.mode {
            SaveMode::ErrorIfExists | SaveMode::Ignore => Mode::Refuse,
            SaveMode::Overwrite | SaveMode::OverwritePartitions => Mode::Overwrite,
            SaveMode::Append => Mode::Append,
        };
        let spares_other_partitions = self.mode == SaveMode::OverwritePartitions;
        if spares_other_partitions && self.destination.partition_by.is_empty() {
            return Err(Error::Plan("only partitioned rows can overwrite their partitions".into()));
        }
        let destination =
            Destination { path: path.to_owned(), mode, spares_other_partitions, ..self.destination.clone() };
        if self.mode == SaveMode::Ignore && destination.is_taken()? {
            return Ok(());
        }
        let format = self.format_for(path)?;
        let output = StagedOutput::create(
            destination,
            format.about().extensions.first().map_or("data", String::as_str),
            Some(&format),
        )?;
        let joins_others =
            (mode == Mode::Append || spares_other_partitions) && format.is_parquet() && !self.is_of_table;
        let parts = self.rows.run(&self.destination.partition_by, |compiled| {
            if joins_others {
                append::check_types(path, &compiled.schema, self.rows.session.context().formats())?;
            }
            self.fill(&output, &format, compiled)
        })?;
        Ok(output.commit(parts)?)
    }

    fn format_for(&self, path: &str) -> fatwood_formats::Result<AnyOutput> {
        let formats = self.rows.session.context().formats();
        match (&self.format, formats.output_for(path.trim_end_matches('/'))) {
            (Some(name), _) => formats.output(name),
            (None, Some(format)) => Ok(format),
            (None, None) if path.ends_with('/') => formats.output("parquet"),
            (None, None) => {
                let why = "the extension names no format; name one (on the command line, with --format), or end a folder's path with /";
                Err(fatwood_formats::Error::refused(why).in_file(path))
            }
        }
    }

    fn fill(&self, output: &StagedOutput, format: &AnyOutput, compiled: Compiled) -> Result<Vec<Part>> {
        if !output.is_folder() {
            let mut part = output.only_part()?;
            OneFile::new(format, &self.destination.options).save(compiled, &mut part)?;
            return Ok(vec![part.finish()?]);
        }
        let Compiled { rows, schema, .. } = compiled;
        let folders = Folders::new(output.writer().clone(), format.clone(), &schema, &self.destination.partition_by)?;
        let parts = Job::run(&rows, Site::here("save"), Purpose::Results, folders, |folders, chunks, task| {
            folders.write(run::batches(chunks), task)
        })?;
        let parts: Vec<Part> = parts.into_iter().flatten().collect();
        // With no rows, one part keeps the schema.
        if parts.is_empty() {
            Ok(vec![output.empty_part()?.fill(format, schema, |_| Ok::<_, crate::Error>(()))?])
        } else {
            Ok(parts)
        }
    }
}
