//! Counting and finding by key.

use std::{collections::HashMap, hash::Hash};

use crate::{
    Rdd, Record, Result,
    rdd::wide::{Placement, reducing},
    step::Site,
};

impl<T: Record + Hash + Eq> Rdd<T> {
    /// How often each record occurs. The different records must fit in memory.
    #[doc(alias = "countByValue")]
    #[track_caller]
    pub fn count_by_value(&self) -> Result<HashMap<T, u64>> {
        let site = Site::here("count_by_value");
        let ones = self.map_as(self.narrow(site.clone()), (), |(), record| (record, 1));
        let counts = ones.combine(site, reducing((), |(), a, b| a + b));
        Ok(counts.collect()?.into_iter().collect())
    }
}

impl<K: Record + Hash + Eq, V: Send + 'static> Rdd<(K, V)> {
    /// How many pairs each key has. The keys must fit in memory.
    #[doc(alias = "countByKey")]
    #[track_caller]
    pub fn count_by_key(&self) -> Result<HashMap<K, u64>> {
        self.keys().count_by_value()
    }

    /// The values of `key`. If the RDD has a partitioner, only that key's partition is run.
    #[track_caller]
    pub fn lookup(&self, key: &K) -> Result<Vec<V>>
    where
        V: Record,
    {
        let site = Site::here("lookup");
        let partitions = self.num_partitions()?;
        let searched = match Placement::find(self.node(), partitions, key) {
            Some(partition) if partition < partitions => {
                self.only(site.clone(), partition..partition + 1)
            }
            _ => self.clone(),
        };
        let value_if_wanted = |wanted: &K, (key, value)| (key == *wanted).then_some(value);
        searched
            .filter_map_as(searched.narrow(site), key.clone(), value_if_wanted)
            .collect()
    }
}
