//! Fewer partitions without a shuffle.

use std::ops::Range;

use crate::{
    Rdd,
    lineage::{Partitions, Portion},
    rdd::{Chunks, sources::part_of},
    step::Site,
};

impl<T: Send + 'static> Rdd<T> {
    /// Joins neighbouring partitions until there are at most `partitions`. The order of the records
    /// is kept.
    ///
    /// The steps before it in its stage then run in that many tasks too.
    /// [`repartition`](Self::repartition) avoids that.
    #[track_caller]
    pub fn coalesce(&self, partitions: usize) -> Self {
        let count = move |counts: &[usize]| Ok(counts[0].min(partitions));
        let recipe = self
            .narrow(Site::here("coalesce"))
            .partitions(Partitions::Computed(Box::new(count)))
            .reading(move |partition, counts| {
                let inputs = input_partitions(partition, counts[0], partitions);
                (0, Portion::Partitions(inputs))
            });

        let state = (self.upstream(), partitions);
        recipe.build(state, |(parent, partitions), partition, task| {
            let inputs = input_partitions(partition, parent.partitions(), partitions);
            let reader = task.clone();
            let parts = inputs.map(move |input| parent.compute(input, &reader));
            Ok(Chunks::concat(task, parts))
        })
    }
}

/// The parent's partitions that make up `partition`, when `parent_count` become at most `limit`.
fn input_partitions(partition: usize, parent_count: usize, limit: usize) -> Range<usize> {
    part_of(parent_count, partition, parent_count.min(limit))
}
