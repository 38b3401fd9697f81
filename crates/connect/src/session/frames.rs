//! The DataFrames that a session keeps between requests.

use std::collections::HashMap;

use fatwood_core::Files;
use fatwood_formats::table::store;
use fatwood_sql::{DataFrame, internal::Recorded};
use indexmap::IndexMap;

use crate::{
    error::Result,
    protocol::{
        Encoded,
        types::{StorageLevel, StructField},
    },
};

/// How many reads of files a session remembers. One that it has forgotten lists its files again.
const MAX_READS: usize = 256;

#[derive(Default)]
pub struct Frames {
    /// What `cache` and `persist` have kept, by the id of each plan.
    pub cached: HashMap<i64, Cached>,
    /// Checkpoints, the results of commands and DataFrames of RDDs, by the ids that the server has given.
    pub remote: HashMap<String, DataFrame>,
    /// Queries in SQL, by the ids that the server has given. Each keeps the views that it was written with.
    pub queries: HashMap<String, Recorded>,
    /// Temporary views and new tables, each as the relation that names it was first resolved.
    pub named: HashMap<Encoded, Recorded>,
    /// Reads of files, the oldest first. As in Spark, a DataFrame lists its files and infers their types once.
    reads: IndexMap<Encoded, DataFrame>,
    /// How many commands may have changed a table.
    pub changes: u64,
    /// The absolute path of each folder that has been written, with the number of changes before its last write.
    written: HashMap<String, u64>,
}

/// A DataFrame whose rows are kept.
#[derive(Clone)]
pub struct Cached {
    pub relation: Encoded,
    pub rows: DataFrame,
    pub level: StorageLevel,
    pub known: Known,
    /// The files that the rows came from, and the number of changes after which those were last compared.
    pub files: Vec<String>,
    pub changes: u64,
}

/// What has been learnt while a plan was turned into a DataFrame.
#[derive(Clone, Default)]
pub struct Known {
    /// Each relation with its DataFrame, by the id of its plan.
    pub frames: HashMap<i64, (Encoded, DataFrame)>,
    /// What is known of columns beyond the engine's types, by their origins: where they cannot be null,
    /// and their metadata.
    pub fields: HashMap<u64, StructField>,
}

impl Frames {
    pub fn read(&self, relation: &Encoded) -> Option<DataFrame> {
        self.reads.get(relation).cloned()
    }

    pub fn remember_read(&mut self, relation: &Encoded, rows: DataFrame) {
        if self.reads.len() >= MAX_READS {
            self.reads.shift_remove_index(0);
        }
        // A copy lets go of the request that the bytes are a part of.
        self.reads.insert(Encoded::copy_from_slice(relation), rows);
    }

    /// Notes that the change in hand writes to the folder at `path`.
    pub fn note_write(&mut self, path: &str) -> Result<()> {
        let folder = store::absolute(Files::new(path).path())?;
        self.written.insert(folder, self.changes);
        Ok(())
    }

    /// Whether a folder that holds one of `files` has been written after so many `changes`.
    pub fn has_written_to(&self, files: &[String], changes: u64) -> bool {
        let is_written = |folder: &str| {
            self.written
                .get(folder)
                .is_some_and(|&before| before >= changes)
        };
        let mut paths = files.iter().filter_map(|file| store::absolute(file).ok());
        paths.any(|path| {
            path.match_indices('/')
                .any(|(slash, _)| is_written(&path[..slash]))
        })
    }

    /// Keeps `rows` until the client removes them, and gives their id.
    pub fn keep(&mut self, rows: DataFrame) -> String {
        let id = uuid::Uuid::new_v4().to_string();
        self.remote.insert(id.clone(), rows);
        id
    }
}
