//! The operators that hold many records, each within the memory budget: aggregation, sort and join.

mod aggregate;
mod join;
mod meter;
mod sort;
mod table;

use std::{hash::Hash, sync::Arc};

pub use aggregate::Aggregation;
pub use join::HashJoin;
use serde::{Serialize, de::DeserializeOwned};
pub use sort::Sorter;
pub use table::Table;

use crate::{
    Result,
    map_output::{MapOutput, MapWriter},
    partition::hash_partition,
    records::{RecordWriter, decode_records},
    resources::Resources,
};

/// The most records in a chunk that an operator gives out.
pub const CHUNK: usize = 1024;
/// How many buckets a spill by key has.
const BUCKETS: usize = 32;
/// The most times that records are spilled by key. Keys that still share a bucket by then have the
/// same hash, and another spill would not part them.
const MAX_LEVEL: u32 = 12;

/// Writes records to a task's own file, in numbered buckets.
struct SpillWriter {
    records: RecordWriter,
    output: MapWriter,
}

/// What a [`SpillWriter`] wrote.
#[derive(Clone)]
struct Spill(Arc<MapOutput>);

impl SpillWriter {
    fn new(resources: &Arc<Resources>, buckets: usize) -> Self {
        Self {
            records: RecordWriter::new(buckets, resources),
            output: MapWriter::on_disk(resources),
        }
    }

    #[inline]
    fn push<T: Serialize>(&mut self, bucket: usize, record: &T) -> Result<()> {
        self.records.push(bucket, record, &mut self.output)
    }

    /// Adds a pair to the bucket of its key.
    ///
    /// `level` is how often these records have been spilled before. It seeds the hash, so that each
    /// spill parts them.
    #[inline]
    fn push_by_key<K: Hash + Serialize, V: Serialize>(
        &mut self,
        level: u32,
        key: &K,
        value: &V,
    ) -> Result<()> {
        self.push(hash_partition(&(level, key), BUCKETS), &(key, value))
    }

    fn finish(mut self) -> Result<Spill> {
        self.records.finish(&mut self.output)?;
        self.output.finish().map(Spill)
    }
}

impl Spill {
    /// The records of one bucket, a block at a time.
    fn read<T: DeserializeOwned>(
        &self,
        bucket: usize,
    ) -> impl Iterator<Item = Result<Vec<T>>> + Send + use<T> {
        let output = self.0.clone();
        output
            .positions(bucket..bucket + 1)
            .map(move |position| decode_records(&output.fetch(position)?))
    }

    /// The number of records in all buckets.
    fn records(&self) -> u64 {
        self.0.records()
    }

    /// The number of records in one bucket.
    fn records_in(&self, bucket: usize) -> u64 {
        let positions = self.0.positions(bucket..bucket + 1);
        let blocks = &self.0.index()[positions];
        blocks.iter().map(|block| u64::from(block.records)).sum()
    }
}
