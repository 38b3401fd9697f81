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
const BUCKETS: usize = 32;
/// Keys that still share a bucket after this many spills have the same hash, and another would not
/// part them.
const DEEPEST_LEVEL: u32 = 12;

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
    fn read<T: DeserializeOwned>(
        &self,
        bucket: usize,
    ) -> impl Iterator<Item = Result<Vec<T>>> + Send + use<T> {
        let output = self.0.clone();
        output
            .positions(bucket..bucket + 1)
            .map(move |position| decode_records(&output.fetch(position)?))
    }

    fn records_in(&self, bucket: usize) -> u64 {
        self.0.index()[self.0.positions(bucket..bucket + 1)]
            .iter()
            .map(|block| u64::from(block.records))
            .sum()
    }
}
