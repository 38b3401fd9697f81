//! The traits of a table source, and its parts. [`table`](crate::table) offers them, with what a source may use.

mod transaction;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, make_array};
use arrow_schema::DataType;
use serde::{Serialize, de::DeserializeOwned};
pub use transaction::{Change, Definition, Effect, Layout, NewFile, Read, Transaction};

use crate::{
    Batches, Cuts, Description, Error, FileInfo, Predicate, ReadRequest, Result, Settings, Source,
    storage::{Content, PartNotes},
};

/// A kind of table. The type's fields are its [options](Settings).
///
/// `VERSION AS OF` and `TIMESTAMP AS OF` set the options `versionAsOf` and `timestampAsOf`, in a source
/// that has them. Tasks share nothing with the driver but the options, the schema's metadata and each
/// part's [`notes`].
pub trait TableSource: Settings {
    /// The name that users select the source by, in lower case. A source that is called `delta`,
    /// `iceberg` or `hudi` is also given the folders that hold such a table.
    const NAME: &'static str;

    /// The URL schemes that select the source.
    const SCHEMES: &'static [&'static str] = &[];

    /// The ends of the paths that select the source, such as `.metadata.json`.
    const SUFFIXES: &'static [&'static str] = &[];

    /// Whether [`ReadRequest::schema`] may be only the columns that a query uses. Otherwise it has all.
    const PROJECTS: bool = false;

    /// The table at `location`, as it is now or as the options say. The driver calls it once for each
    /// input of a query.
    fn open(&self, location: &str) -> Result<Arc<dyn Snapshot>>;

    /// Where a part may be cut, as in [`InputFormat::cuts`](crate::InputFormat::cuts).
    fn cuts(&self, part: &Source) -> Result<Cuts> {
        let _ = part;
        Ok(Cuts::Nowhere)
    }

    /// Reads one range of a part, as in [`InputFormat::read`](crate::InputFormat::read). The same range
    /// must give the same rows for as long as the snapshot lives on the driver.
    fn read(&self, part: &Source, request: &ReadRequest) -> Result<Batches>;

    /// Starts a change to the table at `location`, which need not exist yet. It touches nothing.
    fn begin(&self, location: &str) -> Result<Box<dyn Transaction>> {
        let _ = location;
        let name = Self::NAME;
        Err(Error::refused(format!(
            "a table of the kind {name} can only be read"
        )))
    }
}

/// A table at one moment. It lives on the driver for as long as a query may read its parts.
pub trait Snapshot: Send + Sync {
    /// The columns, and what is known of the rows.
    fn description(&self) -> Result<Description>;

    /// The parts in which a row may pass `predicate`, in reading order.
    fn parts(&self, predicate: Option<&Predicate>) -> Result<Vec<FileInfo>>;

    /// About how many rows some of the [parts](Self::parts) have, if that is known.
    fn rows_in(&self, parts: &[FileInfo]) -> Option<u64> {
        let _ = parts;
        None
    }

    /// The columns that have one value in each part.
    fn partition_columns(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether a part that is read again gives the same rows in the same order. If it may not, the engine
    /// never mixes the results of two readings.
    fn is_repeatable(&self) -> bool {
        true
    }

    /// This version, if the table takes transactions and no older one was asked for.
    fn latest_version(&self) -> Option<Version> {
        None
    }

    /// The rows of `DESCRIBE HISTORY`, with the newest change first.
    fn history(&self) -> Result<RecordBatch> {
        Err(Error::refused("this kind of table keeps no history"))
    }
}

/// One version of one table.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// What tells the table from all others, however its location was spelled.
    pub table: String,
    /// The number of the version. A later one has a greater number.
    pub number: u64,
}

/// A part that is a file of `size` bytes, which never changes. Storage is not asked until it is read.
pub fn file(path: &str, size: u64, notes: &impl Serialize) -> Result<FileInfo> {
    let notes = serde_json::to_string(notes).map_err(Error::refused)?;
    Ok(FileInfo {
        content: Content::InTable(PartNotes(notes.into())),
        ..FileInfo::new(path.to_owned(), size, String::new())
    })
}

/// A part that has no bytes, and amounts to about `size` of them. `label` names it in errors.
pub fn share(label: &str, size: u64, notes: &impl Serialize) -> Result<FileInfo> {
    Ok(FileInfo {
        is_file: false,
        ..file(label, size.max(1), notes)?
    })
}

/// The notes that a part was made with. They reach tasks, and are shown nowhere.
pub fn notes<T: DeserializeOwned>(part: &FileInfo) -> Result<T> {
    match &part.content {
        Content::InTable(PartNotes(notes)) => serde_json::from_str(notes).map_err(Error::refused),
        _ => Err(Error::refused("this file is no part of a table")),
    }
}

/// The same values in a type that differs from theirs only in the names and the metadata of its fields, as a
/// table's type may differ from that in its files.
pub fn with_field_names(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(values.clone());
    }
    let child_types: Vec<&DataType> = match to {
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        DataType::List(inner) | DataType::Map(inner, _) => vec![inner.data_type()],
        _ => Vec::new(),
    };
    let data = values.to_data();
    let mut children = Vec::new();
    for (child, to) in data.child_data().iter().zip(child_types) {
        children.push(with_field_names(&make_array(child.clone()), to)?.to_data());
    }
    let builder = data.into_builder().data_type(to.clone());
    Ok(make_array(builder.child_data(children).build()?))
}
