//! Shuffles that only move records.

use std::hash::Hash;

use fatwood_shuffle::internal::RoundRobin;

use super::{Partitioner, Placement};
use crate::{Rdd, Record, lineage::Reducers, step::Site};

impl<T: Record> Rdd<T> {
    /// Deals the records out evenly into `partitions` partitions.
    #[track_caller]
    pub fn repartition(&self, partitions: usize) -> Self {
        self.repartition_at(Site::here("repartition"), partitions)
    }

    /// [`repartition`](Self::repartition), under the name and the source line of `site`.
    pub(in crate::rdd) fn repartition_at(&self, site: Site, partitions: usize) -> Self {
        let parent = self.clone();
        Self::resizable(move |chosen| {
            let reducers = Reducers::exactly(chosen.unwrap_or(partitions));
            let shuffle = parent.route(&site, reducers, true, (), |(), task, reducers| {
                let mut turns = RoundRobin::new(task.partition(), reducers);
                Ok(move |_: &T| turns.next_partition())
            });
            Self::received(shuffle.recipe(site.clone()), shuffle)
        })
    }
}

impl<K: Record + Hash, V: Record> Rdd<(K, V)> {
    /// Moves each pair to its key's partition. Later steps by key then need no shuffle, so it is
    /// often worth caching.
    #[doc(alias = "partitionBy")]
    #[track_caller]
    pub fn partition_by(&self, partitioner: impl Partitioner<K>) -> Self {
        Placement::by(partitioner).apply(Site::here("partition_by"), self)
    }

    /// [`partition_by`](Self::partition_by), and then a stable sort of each partition by key.
    #[doc(alias = "repartitionAndSortWithinPartitions")]
    #[track_caller]
    pub fn repartition_and_sort_within_partitions(&self, partitioner: impl Partitioner<K>) -> Self
    where
        K: PartialOrd,
    {
        let site = Site::here("repartition_and_sort_within_partitions");
        let placed = Placement::by(partitioner).apply(site.part("shuffle"), self);
        placed.sort_partitions::<false>(placed.narrow(site).keeping_keys())
    }
}
