//! What the driver and its tasks both know of one step of an RDD's lineage.

mod cache;
mod site;

use std::sync::OnceLock;

pub(crate) use cache::Cache;
use serde::{Deserialize, Serialize};
pub use site::Site;
pub(crate) use site::{caught, unwound};

use crate::protocol::StoredBlocks;

/// One step, without its record type, its function or its parents.
pub(crate) struct StepInfo {
    /// A step's id is higher than those of its parents.
    pub id: u64,
    pub site: Site,
    pub determinism: Determinism,
    /// Whether the step is made from an indeterminate shuffle, so that recomputing that shuffle
    /// outdates it.
    pub has_indeterminate_source: bool,
    /// The number of partitions, once the lineage has been resolved.
    pub partitions: OnceLock<usize>,
    pub cache: Cache,
}

/// What stays the same when a partition is computed again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Determinism {
    /// Both the records and their order stay the same.
    Ordered,
    /// The records stay the same, and their order may not.
    Unordered,
    /// Even the records may differ.
    Indeterminate,
}

impl StepInfo {
    /// The number of partitions, for use inside a job, which resolves its lineage before it starts.
    pub fn known_partitions(&self) -> usize {
        *self.partitions.get().expect("the lineage is resolved")
    }

    /// A cached partition, unless it is outdated for a task of this `epoch`.
    pub fn cached(&self, partition: usize, epoch: u64) -> Option<StoredBlocks> {
        let entry = self.cache.entry(partition)?;
        if self.has_indeterminate_source && entry.epoch != epoch {
            return None;
        }
        Some(entry.blocks)
    }
}
