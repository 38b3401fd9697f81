//! Changing a table. The engine writes new Parquet files, and the source makes them a part of the table.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use arrow_array::ArrayRef;
use arrow_schema::{Field, SchemaRef};

use super::Snapshot;
use crate::{Error, FileInfo, Predicate, Result, schema::is_named};

/// One change to a table, which others see whole or not at all. Dropping it changes nothing.
pub trait Transaction: Send + Sync {
    /// The table when the transaction began. `None` if there was none.
    fn snapshot(&self) -> Option<Arc<dyn Snapshot>>;

    /// The table's definition, with what [`define`](Self::define) has changed. `None` if there is no table.
    fn definition(&self) -> Result<Option<Definition>>;

    /// Makes the table, or changes its definition, with effect from the commit. If it `replaces` the
    /// table, the commit removes all rows. Otherwise the old files must stay readable.
    fn define(&mut self, definition: &Definition, replaces: bool) -> Result<()>;

    /// Gives a column another name, with effect from the commit.
    fn rename_column(&mut self, old: &str, new: &str) -> Result<()> {
        let _ = (old, new);
        Err(Error::refused("this kind of table cannot rename a column"))
    }

    /// How new files must be written. It fails if the table does not allow a change with this `effect`.
    fn layout(&self, effect: Effect) -> Result<Layout>;

    /// Commits, unless another writer has changed what this one has read. Gives any warnings.
    ///
    /// After an error, the new files are left where they are, since the commit may have been made.
    fn commit(self: Box<Self>, change: Change) -> Result<Vec<String>>;

    /// The files that no version of the last `retention` needs, which are deleted unless this
    /// `is_dry_run`. Without a retention, the table's own applies. A shorter one than that is refused if
    /// it `is_checked`.
    fn vacuum(
        &self,
        retention: Option<Duration>,
        is_checked: bool,
        is_dry_run: bool,
    ) -> Result<Vec<String>> {
        let _ = (retention, is_checked, is_dry_run);
        Err(Error::refused("this kind of table has no VACUUM"))
    }
}

/// What a table is, apart from its rows.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Definition {
    /// The columns. One that is not nullable is `NOT NULL`.
    pub columns: Vec<Field>,
    /// The columns that have one value in each file.
    pub partition_by: Vec<String>,
    /// The table's comment.
    pub comment: Option<String>,
    /// The comments of columns, by the column's name.
    pub column_comments: BTreeMap<String, String>,
    /// The table's properties.
    pub properties: BTreeMap<String, String>,
    /// The condition of each `CHECK` constraint, in Spark's SQL, by the constraint's name.
    pub constraints: BTreeMap<String, String>,
}

impl Definition {
    /// The position of the column that has this name, in any case.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| is_named(column, name))
    }

    /// The positions of the partition columns.
    pub fn partition_positions(&self) -> Vec<usize> {
        let keys = self.partition_by.iter();
        keys.filter_map(|key| self.position(key)).collect()
    }
}

/// What a change does to a table's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// It leaves them as they are, though perhaps in other files.
    KeepsRows,
    /// It only adds some.
    AddsRows,
    /// It removes whole files with all their rows, and may add others.
    ReplacesFiles,
    /// It may change or remove some of a file's rows.
    ChangesRows,
}

/// How the files of a table are written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layout {
    /// The folder of new files.
    pub folder: String,
    /// The definition's columns, with the names and the field ids that they have in files and in the
    /// names of partition folders.
    pub stored: SchemaRef,
    /// The conditions that each new row must make true, in SQL, each with its name.
    pub checks: Vec<(String, String)>,
}

impl Layout {
    /// A layout with no checks.
    pub fn new(folder: &str, stored: SchemaRef) -> Self {
        Self {
            folder: folder.to_owned(),
            stored,
            checks: Vec::new(),
        }
    }
}

/// A Parquet file that has been written for a transaction. It lacks the partition columns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewFile {
    /// The file's path inside the layout's folder.
    pub name: String,
    /// The file.
    pub file: FileInfo,
    /// An array of one value for each partition column.
    pub partition: Vec<ArrayRef>,
}

/// What a statement has done.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Change {
    /// The statement's kind, for the table's history, such as `MERGE`.
    pub operation: String,
    /// More about the statement, for the history.
    pub parameters: BTreeMap<String, String>,
    /// Counts, for the history.
    pub metrics: BTreeMap<String, u64>,
    /// The new files.
    pub added: Vec<NewFile>,
    /// The parts of the snapshot that leave the table.
    pub removed: Vec<FileInfo>,
    /// Whether all parts leave the table too that are in the partition of a new file.
    pub replaces_partitions: bool,
    /// What the change rests on. Without it, the change only adds rows that come from elsewhere.
    pub read: Option<Read>,
    /// Whether the added files have just the rows of the removed ones.
    pub keeps_rows: bool,
}

/// The rows of a table that a change rests on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Read {
    /// No row that fails this has mattered.
    pub predicate: Option<Predicate>,
    /// The version that was read, if that may be older than the transaction's.
    pub version: Option<u64>,
}

impl Change {
    /// Notes that the change rests on `more` rows too.
    pub fn add_read(&mut self, more: Read) {
        let Some(read) = &mut self.read else {
            self.read = Some(more);
            return;
        };
        let both = read.predicate.take().zip(more.predicate);
        read.predicate = both.map(|(one, other)| Predicate::Or(vec![one, other]));
        read.version = read.version.into_iter().chain(more.version).min();
    }
}
