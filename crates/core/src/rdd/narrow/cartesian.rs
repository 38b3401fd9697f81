//! Every record of one RDD with every record of another.

use crate::{
    Rdd,
    lineage::{Partitions, Portion},
    rdd::{Chunks, Recipe},
    step::{Determinism, Site},
};

impl<T: Clone + Send + 'static> Rdd<T> {
    /// All pairs, in no fixed order. It has a partition for each pair of partitions.
    ///
    /// Neither side is held in memory, so `other` is computed many times. Cache it if that is
    /// costly.
    #[track_caller]
    pub fn cartesian<U: Clone + Send + 'static>(&self, other: &Rdd<U>) -> Rdd<(T, U)> {
        let dependencies = vec![self.dependency(), other.dependency()];
        let product = |counts: &[usize]| Ok(counts[0].saturating_mul(counts[1]));
        let recipe = Recipe::new(self.context(), Site::here("cartesian"), dependencies)
            .partitions(Partitions::Computed(Box::new(product)))
            // The order follows where chunks end, which differs between a cached parent and a
            // computed one.
            .limit_determinism(Determinism::Unordered)
            .reading(|partition, counts| (1, Portion::one(partition % counts[1])));

        let state = (self.upstream(), other.upstream());
        recipe.build(state, |(left, right), partition, task| {
            let left_chunks = left.compute(partition / right.partitions(), task)?;
            let reader = task.clone();
            // The right partition is computed again for each left chunk.
            let with_all_rights = move |lefts: Vec<T>| {
                let right_chunks = right.compute(partition % right.partitions(), &reader)?;
                let task = reader.clone();
                let parts = right_chunks
                    .map(move |rights| Ok(Chunks::of(&task, pairs(lefts.clone(), rights?))));
                Ok(Chunks::concat(&reader, parts))
            };
            let parts = left_chunks.map(move |lefts| with_all_rights(lefts?));
            Ok(Chunks::concat(task, parts))
        })
    }
}

/// Each of `lefts` with each of `rights`.
fn pairs<T: Clone, U: Clone>(lefts: Vec<T>, rights: Vec<U>) -> impl Iterator<Item = (T, U)> {
    lefts
        .into_iter()
        .flat_map(move |left| std::iter::repeat(left).zip(rights.clone()))
}
