//! Fewer partitions without a shuffle.

use crate::{
    Rdd,
    lineage::{Partitions, Portion, Site},
    rdd::{Chunks, sources::part_of},
};

impl<T: Send + 'static> Rdd<T> {
    /// Joins neighbouring partitions until there are at most `partitions`. The order of the records
    /// is kept.
    ///
    /// The steps before it in its stage then run in that many tasks too.
    /// [`repartition`](Self::repartition) avoids that.
    #[track_caller]
    pub fn coalesce(&self, partitions: usize) -> Self {
        self.narrow(Site::here("coalesce"))
            .partitions(Partitions::Found(Box::new(move |counts| {
                Ok(counts[0].min(partitions))
            })))
            .reading(move |own, counts| {
                (
                    0,
                    Portion::Partitions(part_of(counts[0], own, counts[0].min(partitions))),
                )
            })
            .build(
                (self.upstream(), partitions),
                |(parent, partitions), partition, task| {
                    let own = part_of(
                        parent.partitions(),
                        partition,
                        partitions.min(parent.partitions()),
                    );
                    let reader = task.clone();
                    Ok(Chunks::concat(
                        task,
                        own.map(move |partition| parent.compute(partition, &reader)),
                    ))
                },
            )
    }
}
