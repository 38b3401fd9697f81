//! Every record of one RDD with every record of another.

use crate::{
    Rdd,
    lineage::{Determinism, Partitions, Portion, Site},
    rdd::{Chunks, Recipe},
};

impl<T: Clone + Send + 'static> Rdd<T> {
    /// All pairs, in no fixed order. It has a partition for each pair of partitions.
    ///
    /// Neither side is held in memory, so `other` is computed many times. Cache it if that is
    /// costly.
    #[track_caller]
    pub fn cartesian<U: Clone + Send + 'static>(&self, other: &Rdd<U>) -> Rdd<(T, U)> {
        Recipe::new(
            self.context(),
            Site::here("cartesian"),
            vec![self.dependency(), other.dependency()],
        )
        .partitions(Partitions::Found(Box::new(|counts| {
            Ok(counts[0].saturating_mul(counts[1]))
        })))
        // The order follows where chunks end, which differs between a cached parent and a computed
        // one.
        .at_best(Determinism::Unordered)
        .reading(|own, counts| (1, Portion::one(own % counts[1])))
        .build(
            (self.upstream(), other.upstream()),
            |(left, right), partition, task| {
                let lefts = left.compute(partition / right.partitions(), task)?;
                let reader = task.clone();
                let with_all_rights = move |lefts: Vec<T>| {
                    let rights = right.compute(partition % right.partitions(), &reader)?;
                    let task = reader.clone();
                    let pairs = rights
                        .map(move |rights| Ok(Chunks::of(&task, pairs(lefts.clone(), rights?))));
                    Ok(Chunks::concat(&reader, pairs))
                };
                Ok(Chunks::concat(
                    task,
                    lefts.map(move |lefts| with_all_rights(lefts?)),
                ))
            },
        )
    }
}

fn pairs<T: Clone, U: Clone>(lefts: Vec<T>, rights: Vec<U>) -> impl Iterator<Item = (T, U)> {
    lefts
        .into_iter()
        .flat_map(move |left| std::iter::repeat(left).zip(rights.clone()))
}
