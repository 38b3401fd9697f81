//! A stable sort of any number of records: sorted runs are spilled, and then merged.

use std::{cmp::Ordering, iter, mem, sync::Arc, vec};

use serde::{Serialize, de::DeserializeOwned};

use super::{CHUNK, Spill, SpillWriter, meter::Meter};
use crate::{Result, budget::Reservation, codec::heap_size, resources::Resources};

/// A merge holds a block of each of its runs.
const WIDEST_MERGE: usize = 64;

/// Sorts records by `compare`.
pub struct Sorter<T, F> {
    resources: Arc<Resources>,
    compare: F,
    records: Vec<T>,
    heap: Meter,
    reservation: Reservation,
    runs: Vec<Spill>,
}

impl<T, F> Sorter<T, F>
where
    T: Serialize + DeserializeOwned + Send + 'static,
    F: Fn(&T, &T) -> Ordering + Copy + Send + 'static,
{
    /// An empty sorter.
    pub fn new(resources: &Arc<Resources>, compare: F) -> Self {
        let (records, heap, runs) = Default::default();
        Self {
            resources: resources.clone(),
            compare,
            records,
            heap,
            reservation: resources.budget.working(),
            runs,
        }
    }

    /// Adds records.
    pub fn extend(&mut self, mut records: Vec<T>) -> Result<()> {
        if mem::needs_drop::<T>() {
            records
                .iter()
                .for_each(|record| _ = self.heap.add(|| heap_size(record)));
        }
        self.records.append(&mut records);
        // A stable sort needs room for half as many again.
        if self
            .reservation
            .try_resize(size_of_val(&*self.records) * 3 / 2 + self.heap.bytes)
        {
            Ok(())
        } else {
            self.spill()
        }
    }

    /// All the records, in order, in chunks.
    pub fn finish(mut self) -> Result<Box<dyn Iterator<Item = Result<Vec<T>>> + Send>> {
        if self.runs.is_empty() {
            self.records.sort_by(self.compare);
            let mut records = self.records.into_iter();
            let reservation = self.reservation;
            return Ok(Box::new(iter::from_fn(move || {
                let _held = &reservation;
                (records.len() > 0).then(|| Ok(records.by_ref().take(CHUNK).collect()))
            })));
        }
        self.spill()?;
        let Self {
            resources,
            compare,
            mut runs,
            records,
            reservation,
            ..
        } = self;
        drop((records, reservation));
        while runs.len() > WIDEST_MERGE {
            let merged = runs
                .chunks(WIDEST_MERGE)
                .map(|some| write_run(&resources, merge::<T, F>(some, compare)));
            runs = merged.collect::<Result<_>>()?;
        }
        Ok(Box::new(merge(&runs, compare)))
    }

    fn spill(&mut self) -> Result<()> {
        self.records.sort_by(self.compare);
        self.heap.bytes = 0;
        self.runs.push(write_run(
            &self.resources,
            iter::once(Ok(self.records.drain(..))),
        )?);
        Ok(())
    }
}

fn write_run<C: IntoIterator<Item: Serialize>>(
    resources: &Arc<Resources>,
    chunks: impl Iterator<Item = Result<C>>,
) -> Result<Spill> {
    let mut run = SpillWriter::new(resources, 1);
    for chunk in chunks {
        chunk?
            .into_iter()
            .try_for_each(|record| run.push(0, &record))?;
    }
    run.finish()
}

/// Merges a block at a time. No record still on disk comes before the smallest of the held blocks'
/// last records, so all up to that one can go out.
fn merge<T: DeserializeOwned + Send, F: Fn(&T, &T) -> Ordering + Copy + Send>(
    runs: &[Spill],
    compare: F,
) -> impl Iterator<Item = Result<Vec<T>>> + Send + use<T, F> {
    let mut runs: Vec<(vec::IntoIter<T>, _)> = runs
        .iter()
        .map(|run| (Vec::new().into_iter(), run.read(0)))
        .collect();
    let mut next_chunk = move || {
        for (held, blocks) in runs.iter_mut().filter(|(held, _)| held.len() == 0) {
            *held = blocks.next().transpose()?.unwrap_or_default().into_iter();
        }
        let lasts = runs
            .iter()
            .enumerate()
            .filter_map(|(run, (held, _))| Some((run, held.as_slice().last()?)));
        let Some((first_to_end, frontier)) = lasts.min_by(|a, b| compare(a.1, b.1)) else {
            return Ok(None);
        };
        // Of equal records, those of earlier runs come first.
        let ready = runs
            .iter()
            .enumerate()
            .map(|(run, (held, _))| match run.cmp(&first_to_end) {
                Ordering::Less => held
                    .as_slice()
                    .partition_point(|record| compare(record, frontier).is_le()),
                Ordering::Equal => held.len(),
                Ordering::Greater => held
                    .as_slice()
                    .partition_point(|record| compare(record, frontier).is_lt()),
            });
        let ready: Vec<usize> = ready.collect();
        let mut chunk = Vec::with_capacity(ready.iter().sum());
        runs.iter_mut()
            .zip(ready)
            .for_each(|((held, _), count)| chunk.extend(held.take(count)));
        chunk.sort_by(compare);
        Ok(Some(chunk))
    };
    iter::from_fn(move || next_chunk().transpose())
}
