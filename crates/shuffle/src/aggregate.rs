//! Merging values by key within the memory budget.

use std::{
    hash::{BuildHasher, Hash},
    mem,
    sync::Arc,
};

use foldhash::fast::FixedState;
use hashbrown::{HashTable, hash_table::IntoIter};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Result,
    budget::{MemoryBudget, Reservation},
    map_output::{BlockFetcher, MapOutput, MapWriter, Resources},
    partition::hash_partition,
    records::{RecordWriter, decode_records, encoded_size},
};

/// A table may always hold this many keys, so that every budget makes progress.
const FEWEST_KEYS: usize = 64;
const MERGES_PER_SAMPLE: usize = 256;
const SPILL_BUCKETS: usize = 32;

/// The value is `None` only while it is being merged.
type Entry<K, V> = (K, Option<V>);

/// A hash table that says when it has outgrown its share of the budget.
pub struct Table<K, V> {
    entries: HashTable<Entry<K, V>>,
    reservation: Reservation,
    /// What the keys and values own outside the table, estimated from the encoded sizes of a sample.
    heap_bytes: usize,
    merges: usize,
}

impl<K: Hash + Eq + Serialize, V: Serialize> Table<K, V> {
    /// An empty table.
    pub fn new(budget: &Arc<MemoryBudget>) -> Self {
        Self { entries: HashTable::new(), reservation: budget.working(), heap_bytes: 0, merges: 0 }
    }

    /// Merges `value` into its key's. When it returns false, the caller must [`drain`](Self::drain) the table.
    #[inline]
    #[must_use]
    pub fn merge(&mut self, key: K, value: V, merge: impl Fn(V, V) -> V) -> bool {
        let hash = |key: &K| FixedState::with_seed(1).hash_one(key);
        let is_sampled = mem::needs_drop::<(K, V)>() && self.merges.is_multiple_of(MERGES_PER_SAMPLE);
        self.merges += 1;
        let key_hash = hash(&key);
        match self.entries.find_mut(key_hash, |(known, _)| *known == key) {
            Some((_, known)) => {
                // A value that owns memory is taken to grow by what is merged into it.
                if is_sampled && mem::needs_drop::<V>() {
                    self.heap_bytes += MERGES_PER_SAMPLE * encoded_size(&value);
                }
                *known = known.take().map(|known| merge(known, value));
                !is_sampled || self.reserve()
            }
            None => {
                if is_sampled {
                    const ALLOCATION_OVERHEAD: usize = 24;
                    self.heap_bytes += MERGES_PER_SAMPLE * (encoded_size(&(&key, &value)) + ALLOCATION_OVERHEAD);
                }
                self.entries.insert_unique(key_hash, (key, Some(value)), |(key, _)| hash(key));
                !(is_sampled || self.entries.len() == self.entries.capacity()) || self.reserve()
            }
        }
    }

    /// Empties the table, which keeps its size.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, V)> {
        self.heap_bytes = 0;
        self.entries.drain().filter_map(|(key, value)| Some((key, value?)))
    }

    fn reserve(&mut self) -> bool {
        // While a full table doubles, the old and the new one both exist.
        let tables = if self.entries.len() == self.entries.capacity() { 3 } else { 1 };
        self.reservation.try_grow_to(tables * self.entries.allocation_size() + self.heap_bytes)
            || self.entries.len() < FEWEST_KEYS
    }
}

/// Merges any number of keys. What outgrows the table is spilled into buckets by hash, and each bucket is merged alone.
pub struct Aggregation<K, V> {
    resources: Arc<Resources>,
    table: Table<K, V>,
    spill: Option<(RecordWriter, MapWriter)>,
    /// How many times these records have been through a spill. It seeds the hash that picks their next bucket.
    level: u32,
}

impl<K, V> Aggregation<K, V>
where
    K: Hash + Eq + Serialize + DeserializeOwned,
    V: Serialize + DeserializeOwned,
{
    /// An empty aggregation.
    pub fn new(resources: &Arc<Resources>) -> Self {
        Self { resources: resources.clone(), table: Table::new(&resources.budget), spill: None, level: 0 }
    }

    /// Merges records in. A key's values are merged in the order in which they were added.
    pub fn extend(&mut self, records: Vec<(K, V)>, merge: &impl Fn(V, V) -> V) -> Result<()> {
        for (key, value) in records {
            if !self.table.merge(key, value, merge) {
                self.spill()?;
            }
        }
        Ok(())
    }

    /// Every key with its value, in chunks of at most `chunk` records and in no fixed order.
    pub fn finish(self, chunk: usize, merge: impl Fn(V, V) -> V) -> impl Iterator<Item = Result<Vec<(K, V)>>> {
        let resources = self.resources.clone();
        let mut buckets: Vec<(Arc<MapOutput>, usize, u32)> = Vec::new();
        let mut filled = Some(self);
        let mut emitting: Option<(IntoIter<Entry<K, V>>, Reservation)> = None;
        let mut next_chunk = move || loop {
            if let Some((entries, _)) = emitting.as_mut().filter(|(entries, _)| entries.len() > 0) {
                return Ok(Some(entries.take(chunk).filter_map(|(key, value)| Some((key, value?))).collect()));
            }
            emitting = None;
            match filled.take() {
                Some(Self { table, spill: None, .. }) => {
                    emitting = Some((table.entries.into_iter(), table.reservation))
                }
                Some(mut overflowed) => {
                    overflowed.spill()?;
                    if let Some((records, mut output)) = overflowed.spill {
                        records.finish(&mut output)?;
                        let output = output.finish()?;
                        buckets.extend((0..SPILL_BUCKETS).map(|bucket| (output.clone(), bucket, overflowed.level + 1)));
                    }
                }
                None => {
                    let Some((output, bucket, level)) = buckets.pop() else { return Ok(None) };
                    let aggregation = filled.insert(Self { level, ..Self::new(&resources) });
                    for position in output.positions(bucket..bucket + 1) {
                        aggregation.extend(decode_records(&output.fetch(position)?)?, &merge)?;
                    }
                }
            }
        };
        std::iter::from_fn(move || next_chunk().transpose())
    }

    fn spill(&mut self) -> Result<()> {
        let open = || (RecordWriter::new(SPILL_BUCKETS, &self.resources.budget), MapWriter::on_disk(&self.resources));
        let (records, output) = self.spill.get_or_insert_with(open);
        let level = self.level;
        self.table
            .drain()
            .try_for_each(|record| records.push(hash_partition(&(level, &record.0), SPILL_BUCKETS), &record, output))
    }
}
