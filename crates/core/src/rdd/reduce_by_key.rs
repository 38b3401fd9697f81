//! Merging each key's values, on both sides of a hash shuffle.

use std::{hash::Hash, sync::Arc};

use fatwood_shuffle::internal::{Aggregation, RecordWriter, Table, decode_records, hash_partition};

use super::{CHUNK, Chunks, Rdd, Recipe, Record};
use crate::lineage::{Determinism, Shuffle};

impl<K: Record + Hash + Eq, V: Record> Rdd<(K, V)> {
    /// One pair for each key, in no fixed order. `merge` must be associative and commutative.
    #[doc(alias = "reduceByKey")]
    #[track_caller]
    pub fn reduce_by_key(&self, merge: impl Fn(V, V) -> V + Send + Sync + 'static) -> Rdd<(K, V)> {
        let merge = Arc::new(merge);
        let combine = merge.clone();
        let shuffle = Shuffle::new(self, None, false, move |chunks, task, reducers, output| {
            let budget = &task.resources().budget;
            let (mut table, mut records) = (Table::new(budget), RecordWriter::new(reducers, budget));
            let mut flush = |table: &mut Table<K, V>| {
                table.drain().try_for_each(|pair| records.push(hash_partition(&pair.0, reducers), &pair, output))
            };
            for chunk in chunks {
                for (key, value) in chunk? {
                    if !table.merge(key, value, &*combine) {
                        flush(&mut table)?;
                    }
                }
            }
            flush(&mut table)?;
            Ok(records.finish(output)?)
        });
        let recipe =
            Recipe { determinism: Determinism::Unordered, ..Recipe::new("reduce_by_key", vec![shuffle.dependency()]) };
        recipe.build(self.context(), move |partition, task| {
            let mut aggregation = Aggregation::new(task.resources());
            for block in shuffle.read(None, partition..partition + 1, task) {
                aggregation.extend(decode_records(&block?)?, &*merge)?;
            }
            let merge = merge.clone();
            Ok(Chunks::new(task, aggregation.finish(CHUNK, move |a, b| merge(a, b)).map(|chunk| Ok(chunk?))))
        })
    }
}
