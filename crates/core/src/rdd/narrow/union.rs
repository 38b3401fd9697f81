//! The partitions of two RDDs, one after another.

use crate::{
    Rdd,
    lineage::{Partitions, Portion, Site},
    rdd::Recipe,
};

impl<T: Send + 'static> Rdd<T> {
    /// The records of both, repeats included. It has as many partitions as the two together.
    #[track_caller]
    pub fn union(&self, other: &Self) -> Self {
        Recipe::new(
            self.context(),
            Site::here("union"),
            vec![self.dependency(), other.dependency()],
        )
        .partitions(Partitions::Found(Box::new(|counts| {
            Ok(counts[0] + counts[1])
        })))
        .reading(|own, counts| {
            own.checked_sub(counts[0])
                .map_or((0, Portion::one(own)), |own| (1, Portion::one(own)))
        })
        .build(
            (self.upstream(), other.upstream()),
            |(first, second), partition, task| match partition.checked_sub(first.partitions()) {
                None => first.compute(partition, task),
                Some(partition) => second.compute(partition, task),
            },
        )
    }
}
