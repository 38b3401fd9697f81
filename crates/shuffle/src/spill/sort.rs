//! A stable sort of any number of records: sorted runs are spilled, and then merged.

use std::{cmp::Ordering, iter, mem, sync::Arc, vec};

use serde::{Serialize, de::DeserializeOwned};

use super::{CHUNK, Spill, SpillWriter, meter::Meter};
use crate::{Result, budget::Reservation, codec::heap_size, resources::Resources};

/// The most runs that are merged at once. A merge holds a block of each of its runs.
const MAX_MERGE_WIDTH: usize = 64;

/// Sorts records by `compare`.
pub struct Sorter<T, F> {
    resources: Arc<Resources>,
    compare: F,
    /// Sorts the records in memory as `compare` does, but faster, with room for as many again.
    faster_sort: Option<fn(&mut [T])>,
    /// The records that have not been spilled.
    records: Vec<T>,
    /// The memory that `records` own outside themselves.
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
        Self {
            resources: resources.clone(),
            compare,
            faster_sort: None,
            records: Vec::new(),
            heap: Meter::default(),
            reservation: resources.budget.working(),
            runs: Vec::new(),
        }
    }

    /// Has `sort` order the records that are in memory. It must be stable and agree with the comparison,
    /// and may take as much room again as the records do.
    pub fn use_faster_sort(&mut self, sort: fn(&mut [T])) {
        self.faster_sort = Some(sort);
    }

    /// Adds records.
    pub fn extend(&mut self, mut records: Vec<T>) -> Result<()> {
        if mem::needs_drop::<T>() {
            for record in &records {
                self.heap.add(|| heap_size(record));
            }
        }
        self.records.append(&mut records);

        let record_bytes = size_of_val(&*self.records);
        // The standard stable sort needs room for half as many records again.
        let scratch_bytes = match self.faster_sort {
            Some(_) => record_bytes,
            None => record_bytes / 2,
        };
        if !self
            .reservation
            .try_resize(record_bytes + scratch_bytes + self.heap.bytes)
        {
            self.spill()?;
        }
        Ok(())
    }

    /// All the records, in order, in chunks.
    pub fn finish(mut self) -> Result<Box<dyn Iterator<Item = Result<Vec<T>>> + Send>> {
        if self.runs.is_empty() {
            self.sort_in_memory();
            let mut records = self.records.into_iter();
            let reservation = self.reservation;
            return Ok(Box::new(iter::from_fn(move || {
                // The iterator owns the reservation, so that it lasts as long as the records.
                let _held = &reservation;
                if records.len() == 0 {
                    return None;
                }
                Some(Ok(records.by_ref().take(CHUNK).collect()))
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
        while runs.len() > MAX_MERGE_WIDTH {
            let mut merged = Vec::new();
            for group in runs.chunks(MAX_MERGE_WIDTH) {
                merged.push(write_run(&resources, merge::<T, F>(group, compare))?);
            }
            runs = merged;
        }
        Ok(Box::new(merge(&runs, compare)))
    }

    fn sort_in_memory(&mut self) {
        match self.faster_sort {
            Some(sort) => sort(&mut self.records),
            None => self.records.sort_by(self.compare),
        }
    }

    /// Sorts the records that are in memory, and writes them out as one run.
    fn spill(&mut self) -> Result<()> {
        self.sort_in_memory();
        self.heap.bytes = 0;
        let run = write_run(&self.resources, iter::once(Ok(self.records.drain(..))))?;
        self.runs.push(run);
        Ok(())
    }
}

/// Writes sorted records to a spill with one bucket.
fn write_run<C: IntoIterator<Item: Serialize>>(
    resources: &Arc<Resources>,
    chunks: impl Iterator<Item = Result<C>>,
) -> Result<Spill> {
    let mut run = SpillWriter::new(resources, 1);
    for chunk in chunks {
        for record in chunk? {
            run.push(0, &record)?;
        }
    }
    run.finish()
}

/// The records of sorted runs, in order, in chunks.
fn merge<T: DeserializeOwned + Send, F: Fn(&T, &T) -> Ordering + Copy + Send>(
    runs: &[Spill],
    compare: F,
) -> impl Iterator<Item = Result<Vec<T>>> + Send + use<T, F> {
    let mut readers: Vec<RunReader<T, _>> = runs
        .iter()
        .map(|run| RunReader {
            held: Vec::new().into_iter(),
            blocks: run.read(0),
        })
        .collect();
    iter::from_fn(move || merge_next_chunk(&mut readers, compare).transpose())
}

/// A run that is being merged.
struct RunReader<T, B> {
    /// What is left of the block that was read last.
    held: vec::IntoIter<T>,
    /// The blocks that are still on disk.
    blocks: B,
}

/// The next chunk of a merge, or `None` at its end.
///
/// The *frontier* is the smallest of the held blocks' last records. No record still on disk comes
/// before it, so all records up to it can go out.
fn merge_next_chunk<T>(
    readers: &mut [RunReader<T, impl Iterator<Item = Result<Vec<T>>>>],
    compare: impl Fn(&T, &T) -> Ordering,
) -> Result<Option<Vec<T>>> {
    for reader in readers.iter_mut() {
        if reader.held.len() == 0 {
            let block = reader.blocks.next().transpose()?;
            reader.held = block.unwrap_or_default().into_iter();
        }
    }

    let last_records = readers
        .iter()
        .enumerate()
        .filter_map(|(run, reader)| Some((run, reader.held.as_slice().last()?)));
    let Some((frontier_run, frontier)) = last_records.min_by(|a, b| compare(a.1, b.1)) else {
        return Ok(None);
    };

    let mut ready_counts = Vec::with_capacity(readers.len());
    for (run, reader) in readers.iter().enumerate() {
        let held = reader.held.as_slice();
        // Of equal records, those of earlier runs come first.
        ready_counts.push(match run.cmp(&frontier_run) {
            Ordering::Less => held.partition_point(|record| compare(record, frontier).is_le()),
            Ordering::Equal => held.len(),
            Ordering::Greater => held.partition_point(|record| compare(record, frontier).is_lt()),
        });
    }

    let mut chunk = Vec::with_capacity(ready_counts.iter().sum());
    for (reader, count) in readers.iter_mut().zip(ready_counts) {
        chunk.extend(reader.held.by_ref().take(count));
    }
    chunk.sort_by(compare);
    Ok(Some(chunk))
}
