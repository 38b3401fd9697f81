//! Combining any number of keys. What outgrows the table is spilled into buckets by hash, and each
//! is combined alone.

use std::{convert::identity, hash::Hash, iter, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use super::{BUCKETS, CHUNK, MAX_LEVEL, Spill, SpillWriter, Table};
use crate::{Result, resources::Resources};

/// A combiner `C` for each key. One combiner must fit in memory.
pub struct Aggregation<K, C> {
    resources: Arc<Resources>,
    table: Table<K, C>,
    spill: Option<SpillWriter>,
    /// How often these keys have been spilled before.
    level: u32,
}

/// One bucket of a spill, whose combiners are still to be merged.
struct Bucket {
    spill: Spill,
    number: usize,
    /// How often the bucket's keys have been spilled.
    level: u32,
}

impl<K, C> Aggregation<K, C>
where
    K: Hash + Eq + Serialize + DeserializeOwned,
    C: Serialize + DeserializeOwned,
{
    /// An empty aggregation.
    pub fn new(resources: &Arc<Resources>) -> Self {
        Self {
            resources: resources.clone(),
            table: Table::new(&resources.budget),
            spill: None,
            level: 0,
        }
    }

    /// Folds each value into its key's combiner, in order.
    pub fn extend<V: Serialize>(
        &mut self,
        pairs: Vec<(K, V)>,
        fold: impl Fn(Option<C>, V) -> C,
    ) -> Result<()> {
        for (key, value) in pairs {
            if !self.table.fold(key, K::eq, identity, value, &fold) {
                self.make_room()?;
            }
        }
        Ok(())
    }

    /// Every key with its combiner, in chunks and in no fixed order. `merge` is given the earlier
    /// combiner first.
    pub fn finish(self, merge: impl Fn(C, C) -> C) -> impl Iterator<Item = Result<Vec<(K, C)>>> {
        let resources = self.resources.clone();
        let mut buckets: Vec<Bucket> = Vec::new();
        // The aggregation that has all of its input: first this one, and then one for each bucket.
        let mut filled = Some(self);
        // The finished pairs that are being handed out.
        let mut pairs = None;

        let mut next_chunk = move || loop {
            let mut chunk = Vec::with_capacity(CHUNK);
            chunk.extend(pairs.iter_mut().flatten().take(CHUNK));
            if !chunk.is_empty() {
                return Ok(Some(chunk));
            }

            // Free the last table's memory before the next table is filled.
            pairs = None;
            match filled.take() {
                Some(Self {
                    table, spill: None, ..
                }) => pairs = Some(table.into_pairs()),
                Some(Self {
                    table,
                    spill: Some(mut spill),
                    level,
                    ..
                }) => {
                    for (key, combiner) in table.into_pairs() {
                        spill.push_by_key(level, &key, &combiner)?;
                    }
                    let spill = spill.finish()?;
                    buckets.extend((0..BUCKETS).map(|number| Bucket {
                        spill: spill.clone(),
                        number,
                        level: level + 1,
                    }));
                }
                None => {
                    let Some(bucket) = buckets.pop() else {
                        return Ok(None);
                    };
                    let aggregation = filled.insert(Self {
                        level: bucket.level,
                        ..Self::new(&resources)
                    });
                    aggregation.merge_bucket(&bucket, &merge)?;
                }
            }
        };
        iter::from_fn(move || next_chunk().transpose())
    }

    /// Reads a bucket's combiners back, and merges those of each key.
    fn merge_bucket(&mut self, bucket: &Bucket, merge: &impl Fn(C, C) -> C) -> Result<()> {
        for block in bucket.spill.read(bucket.number) {
            self.extend(block?, |earlier, later| match earlier {
                Some(earlier) => merge(earlier, later),
                None => later,
            })?;
        }
        Ok(())
    }

    /// Spills the table, unless its keys cannot be parted any further.
    #[cold]
    fn make_room(&mut self) -> Result<()> {
        if self.table.keys() == 1 || self.level >= MAX_LEVEL {
            return Ok(());
        }
        let spill = self
            .spill
            .get_or_insert_with(|| SpillWriter::new(&self.resources, BUCKETS));
        for (key, combiner) in self.table.drain() {
            spill.push_by_key(self.level, &key, &combiner)?;
        }
        Ok(())
    }
}
