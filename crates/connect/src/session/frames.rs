//! The DataFrames that a session keeps between requests.

use std::collections::HashMap;

use fatwood_sql::{DataFrame, internal::Recorded};
use indexmap::IndexMap;

use crate::protocol::{
    Encoded,
    types::{StorageLevel, StructField},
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

    /// Keeps `rows` until the client removes them, and gives their id.
    pub fn keep(&mut self, rows: DataFrame) -> String {
        let id = uuid::Uuid::new_v4().to_string();
        self.remote.insert(id.clone(), rows);
        id
    }
}
