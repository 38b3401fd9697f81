//! RDDs of the program's own values.

use std::ops::Range;

use super::part_of;
use crate::{
    Context, Rdd, Record,
    execution::Task,
    lineage::{Partitions, Site},
    rdd::{CHUNK, Chunks, Code, Recipe, State},
    remote::Supply,
};

impl Context {
    /// Cuts `items` into `partitions` runs of nearly equal length.
    #[doc(alias = "makeRDD")]
    #[track_caller]
    pub fn parallelize<T: Record>(
        &self,
        items: impl IntoIterator<Item = T>,
        partitions: usize,
    ) -> Rdd<T> {
        let items = Vec::from_iter(items);
        self.indexed(
            Site::here("parallelize"),
            items.len(),
            partitions,
            Supply::new(items),
            Supply::chunks,
        )
    }

    /// The numbers in `range`. Unlike `parallelize`, it holds none of them in memory.
    #[track_caller]
    pub fn range(&self, range: Range<i64>, partitions: usize) -> Rdd<i64> {
        let length = range.end.max(range.start).abs_diff(range.start) as usize;
        self.indexed(
            Site::here("range"),
            length,
            partitions,
            range.start,
            |first, Range { start, end }, task| {
                let runs = (start..end)
                    .step_by(CHUNK)
                    .map(move |at| at..end.min(at.saturating_add(CHUNK)));
                Chunks::new(
                    task,
                    runs.map(move |run| {
                        Ok(run.map(|index| first.wrapping_add(index as i64)).collect())
                    }),
                )
            },
        )
    }

    /// `length` records, of which `make` gives any run.
    fn indexed<S: State, T: 'static>(
        &self,
        site: Site,
        length: usize,
        partitions: usize,
        state: S,
        make: impl Fn(S, Range<usize>, &Task) -> Chunks<T> + Send + Sync + 'static,
    ) -> Rdd<T> {
        let context = self.clone();
        let make = Code::new(make);
        Rdd::resizable(move |chosen| {
            let partitions = chosen.unwrap_or(partitions);
            Recipe::new(&context, site.clone(), Vec::new())
                .partitions(Partitions::Fixed(partitions))
                .build(
                    (length, partitions, state.clone(), make.clone()),
                    |(length, partitions, state, make), partition, task| {
                        Ok(make(state, part_of(length, partition, partitions), task))
                    },
                )
        })
    }
}
