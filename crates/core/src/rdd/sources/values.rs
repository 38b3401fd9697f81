//! RDDs of the program's own values.

use std::ops::Range;

use super::part_of;
use crate::{
    Context, Rdd, Record,
    executor::Task,
    lineage::Partitions,
    rdd::{CHUNK, Chunks, Code, DriverList, Recipe, State},
    step::Site,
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
            DriverList::new(items),
            DriverList::chunks,
        )
    }

    /// The numbers in `range`. Unlike `parallelize`, it holds none of them in memory.
    #[track_caller]
    pub fn range(&self, range: Range<i64>, partitions: usize) -> Rdd<i64> {
        let site = Site::here("range");
        let length = range.end.max(range.start).abs_diff(range.start) as usize;
        self.indexed(site, length, partitions, range.start, range_chunks)
    }

    /// An RDD of `length` records, cut into `partitions` runs. `make` gives the records at a range
    /// of indexes.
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
            let recipe = Recipe::new(&context, site.clone(), Vec::new())
                .partitions(Partitions::Fixed(partitions));
            let state = (length, partitions, state.clone(), make.clone());
            recipe.build(
                state,
                |(length, partitions, state, make), partition, task| {
                    Ok(make(state, part_of(length, partition, partitions), task))
                },
            )
        })
    }
}

/// The numbers at `indexes` in the range that starts with `first`.
fn range_chunks(first: i64, indexes: Range<usize>, task: &Task) -> Chunks<i64> {
    let end = indexes.end;
    let chunks = indexes.step_by(CHUNK).map(move |start| {
        let run = start..end.min(start.saturating_add(CHUNK));
        Ok(run.map(|index| first.wrapping_add(index as i64)).collect())
    });
    Chunks::new(task, chunks)
}
