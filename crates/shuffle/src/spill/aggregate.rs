//! Combining any number of keys. What outgrows the table is spilled into buckets by hash, and each
//! is combined alone.

use std::{convert::identity, hash::Hash, iter, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use super::{BUCKETS, CHUNK, DEEPEST_LEVEL, Spill, SpillWriter, Table};
use crate::{Result, resources::Resources};

/// A combiner `C` for each key. One combiner must fit in memory.
pub struct Aggregation<K, C> {
    resources: Arc<Resources>,
    table: Table<K, C>,
    spill: Option<SpillWriter>,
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
        let mut buckets: Vec<(Spill, usize, u32)> = Vec::new();
        let mut filled = Some(self);
        let mut pairs = None;
        let mut next_chunk = move || loop {
            let mut chunk = Vec::with_capacity(CHUNK);
            chunk.extend(pairs.iter_mut().flatten().take(CHUNK));
            if !chunk.is_empty() {
                return Ok(Some(chunk));
            }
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
                    table.into_pairs().try_for_each(|(key, combiner)| {
                        spill.push_by_key(level, &key, &combiner)
                    })?;
                    let spill = spill.finish()?;
                    buckets.extend((0..BUCKETS).map(|bucket| (spill.clone(), bucket, level + 1)));
                }
                None => {
                    let Some((spill, bucket, level)) = buckets.pop() else {
                        return Ok(None);
                    };
                    let aggregation = filled.insert(Self {
                        level,
                        ..Self::new(&resources)
                    });
                    for block in spill.read(bucket) {
                        aggregation.extend(block?, |earlier, later| match earlier {
                            Some(earlier) => merge(earlier, later),
                            None => later,
                        })?;
                    }
                }
            }
        };
        iter::from_fn(move || next_chunk().transpose())
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        if self.table.keys() == 1 || self.level >= DEEPEST_LEVEL {
            return Ok(());
        }
        let spill = self
            .spill
            .get_or_insert_with(|| SpillWriter::new(&self.resources, BUCKETS));
        self.table
            .drain()
            .try_for_each(|(key, combiner)| spill.push_by_key(self.level, &key, &combiner))
    }
}
