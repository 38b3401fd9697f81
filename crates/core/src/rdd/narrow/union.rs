//! The records of two RDDs, without a shuffle.

use crate::{
    Rdd,
    lineage::{Partitions, Portion},
    rdd::{Chunks, Recipe},
    step::Site,
};

impl<T: Send + 'static> Rdd<T> {
    /// The records of both, repeats included. It has as many partitions as the two together.
    ///
    /// If the two are pairs with the same [partitioner](crate::Partitioner), the union keeps it:
    /// each partition has the records of that partition of both. A join or a `reduce_by_key` that
    /// follows then needs no shuffle.
    #[track_caller]
    pub fn union(&self, other: &Self) -> Self {
        let site = Site::here("union");
        if self.node.is_placed_like(&other.node) {
            self.union_of_each_partition(other, site)
        } else {
            self.followed_by(other, site)
        }
    }

    /// Each partition of this RDD, followed by the same partition of `other`.
    fn union_of_each_partition(&self, other: &Self, site: Site) -> Self {
        let dependencies = vec![self.dependency(), other.dependency()];
        let recipe = Recipe::new(self.context(), site, dependencies).keeping_keys();
        let state = [self.upstream(), other.upstream()];
        recipe.build(state, |parents, partition, task| {
            let attempt = task.clone();
            let parents = parents.into_iter();
            let parts = parents.map(move |parent| parent.compute(partition, &attempt));
            Ok(Chunks::concat(task, parts))
        })
    }

    /// The partitions of this RDD, and then those of `other`.
    fn followed_by(&self, other: &Self, site: Site) -> Self {
        let dependencies = vec![self.dependency(), other.dependency()];
        let sum = |counts: &[usize]| Ok(counts[0] + counts[1]);
        let recipe = Recipe::new(self.context(), site, dependencies)
            .partitions(Partitions::Computed(Box::new(sum)))
            .reading(|partition, counts| {
                if partition < counts[0] {
                    (0, Portion::one(partition))
                } else {
                    (1, Portion::one(partition - counts[0]))
                }
            });

        let state = (self.upstream(), other.upstream());
        recipe.build(state, |(first, second), partition, task| {
            if partition < first.partitions() {
                first.compute(partition, task)
            } else {
                second.compute(partition - first.partitions(), task)
            }
        })
    }
}
