//! The partitions of two RDDs, one after another.

use crate::{
    Rdd,
    lineage::{Partitions, Portion},
    rdd::Recipe,
    step::Site,
};

impl<T: Send + 'static> Rdd<T> {
    /// The records of both, repeats included. It has as many partitions as the two together.
    #[track_caller]
    pub fn union(&self, other: &Self) -> Self {
        let dependencies = vec![self.dependency(), other.dependency()];
        let sum = |counts: &[usize]| Ok(counts[0] + counts[1]);
        let recipe = Recipe::new(self.context(), Site::here("union"), dependencies)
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
