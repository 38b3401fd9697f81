//! The partitions of several RDDs, one after another.

use super::{Rdd, Recipe};
use crate::lineage::Partitions;

impl<T: Send + 'static> Rdd<T> {
    /// The records of both, repeats included. It has as many partitions as the two together.
    #[track_caller]
    pub fn union(&self, other: &Rdd<T>) -> Rdd<T> {
        let (first, second) = (self.clone(), other.clone());
        let recipe = Recipe {
            partitions: Partitions::Summed,
            ..Recipe::new("union", vec![self.dependency(), other.dependency()])
        };
        recipe.build(self.context(), move |partition, task| {
            match partition.checked_sub(first.node.known_partitions()) {
                None => first.compute(partition, task),
                Some(partition) => second.compute(partition, task),
            }
        })
    }
}
