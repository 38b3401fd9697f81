//! Delete files, which remove rows from data files without rewriting them.
//!
//! The driver finds those that apply to each data file in an [`index`]. A task turns them into the positions
//! of the deleted rows, whether they hold [`positions`] or the values to test for [`equality`]. One delete
//! file often applies to many data files, so a process keeps what it has read of them in a [`cache`].

mod cache;
mod equality;
mod index;
mod positions;

use std::ops::Range;

use fatwood_formats::{
    Result, Source,
    table::{self, store},
};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use self::equality::EqualityDeletes;
pub(super) use self::index::DeleteIndex;
use super::columns::PartitionValue;

/// The delete files that apply to one data file.
#[derive(Serialize, Deserialize)]
pub(super) struct Deletes {
    /// The snapshot, which keeps a cache from mixing up tables that have had the same path.
    snapshot_id: i64,
    /// The path by which position deletes name the data file.
    data_file: String,
    by_position: Vec<DeleteFile>,
    by_equality: Vec<EqualityDeletes>,
}

/// A delete file, where it lies now.
#[derive(Clone, Serialize, Deserialize)]
struct DeleteFile {
    path: String,
    size: u64,
    rows: u64,
}

impl Deletes {
    /// The positions of the rows that are deleted from a `range` of `file`, and maybe of others.
    pub fn rows_of(
        &self,
        file: &Source,
        range: &Range<u64>,
        partition: &[PartitionValue],
    ) -> Result<RoaringTreemap> {
        let mut deleted = RoaringTreemap::new();
        for deletes in &self.by_position {
            let by_data_file = positions::read(deletes, self.snapshot_id)?;
            if let Some(positions) = by_data_file.get(&self.data_file) {
                deleted |= positions;
            }
        }
        for deletes in &self.by_equality {
            deleted |= deletes.rows_of(file, range, partition, self.snapshot_id)?;
        }
        Ok(deleted)
    }
}

impl DeleteFile {
    fn open(&self) -> Result<Source> {
        Ok(store::open(table::file(&self.path, self.size, &())?))
    }
}
