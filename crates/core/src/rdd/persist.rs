//! Reading an RDD through the cache.
//!
//! A partition is stored encoded, so that its size is known exactly, and only once its attempt is
//! accepted.

use std::sync::Arc;

use fatwood_shuffle::{
    Storage,
    internal::{Fetched, MapOutput, MapWriter, RecordBlock, decode_records},
};

use super::{Chunks, Rdd, Upstream};
use crate::{
    Error, Record, Result,
    executor::{CountedBlock, Fetch, Task},
    protocol::{Location, Topic},
    step::{Determinism, StepInfo},
};

type Blocks = Box<dyn Iterator<Item = Result<Fetched>> + Send>;

impl<T: Record> Rdd<T> {
    /// [`persist`](Self::persist) in memory, and on disk what does not fit.
    pub fn cache(&self) -> Self {
        self.persist(Storage::MemoryAndDisk)
    }

    /// Keeps each partition once an action has computed it. A stored partition that is lost is
    /// computed again.
    ///
    /// It marks this RDD itself, through whatever handle it is used, and returns another handle.
    pub fn persist(&self, storage: Storage) -> Self {
        self.upstream().set_read_through(read_through);
        self.node().cache.set_storage(Some(storage));
        self.clone()
    }

    /// Frees the stored partitions, and stores no more. Dropping the last handle does that too.
    pub fn unpersist(&self) {
        self.node().cache.set_storage(None);
    }
}

/// The records of a partition from the cache, which is filled first if it lacks them.
fn read_through<T: Record>(rdd: Upstream<T>, partition: usize, task: &Task) -> Result<Chunks<T>> {
    let step = rdd.step();
    if let Some(blocks) = find(step, partition, task)? {
        return Ok(read_stored(&rdd, partition, blocks, task));
    }
    let mut chunks = rdd.compute_afresh(partition, task)?;
    let Some(storage) = step.cache.storage() else {
        return Ok(chunks);
    };

    let codec = task.resources().codec;
    let mut writer = MapWriter::new(task.resources(), storage, step.id);
    while let Some(chunk) = chunks.next() {
        writer.push(0, RecordBlock::new(&chunk?, codec)?)?;
        if let Some(blocks) = writer.take_refused() {
            let so_far = blocks.into_iter().map(|block| Ok(decode_records(&block)?));
            // The rest are encoded although they are not kept, so that no result depends on memory
            // pressure.
            let rest = chunks.map(move |chunk| Ok(RecordBlock::new(&chunk?, codec)?.decode()?));
            return Ok(Chunks::new(task, so_far.chain(rest)));
        }
    }
    let blocks = writer.finish()?;
    task.offer_to_cache(step, partition, blocks.clone());
    Ok(read_stored(&rdd, partition, pinned(blocks), task))
}

/// The blocks of a partition, if it is cached.
fn find(step: &StepInfo, partition: usize, task: &Task) -> Result<Option<Blocks>> {
    let Some(attachment) = step.cache.attachment() else {
        let cached = step.cached(partition, task.epoch());
        let output = cached.and_then(|blocks| blocks.local().cloned());
        return Ok(output.and_then(|output| open_local(output, task)));
    };

    let remote = task.remote();
    let location: Option<Location> = remote.ask_for(Topic::Cached {
        attachment,
        partition,
    })?;
    let Some(location) = location else {
        return Ok(None);
    };
    if location.executor != remote.executor.id() {
        return Ok(Some(fetch(location, task)));
    }
    let output = remote.executor.output(location.output).ok();
    Ok(output.and_then(|output| open_local(output, task)))
}

/// The blocks of a partition that is cached in this process, unless they have been evicted.
fn open_local(output: Arc<MapOutput>, task: &Task) -> Option<Blocks> {
    if output.is_evicted() {
        return None;
    }
    task.record(|figures| figures.cached_records_read += output.records());
    Some(pinned(output))
}

/// The blocks of a partition that is cached on another executor.
fn fetch(location: Location, task: &Task) -> Blocks {
    let blocks = Fetch::start(task, vec![location], 0..1, |failure| failure.error);
    let task = task.clone();
    Box::new(blocks.map(move |counted| {
        let CountedBlock { records, block } = counted?;
        task.record(|figures| figures.cached_records_read += u64::from(records));
        Ok(block)
    }))
}

fn pinned(output: Arc<MapOutput>) -> Blocks {
    Box::new(output.pinned().map(|block| Ok(block?)))
}

fn read_stored<T: Record>(
    rdd: &Upstream<T>,
    partition: usize,
    blocks: Blocks,
    task: &Task,
) -> Chunks<T> {
    let mut reader = CacheReader {
        rdd: rdd.clone(),
        partition,
        task: task.clone(),
        blocks,
        records_given: 0,
        recomputed: None,
    };
    Chunks::from_fn(task, move || reader.next_chunk())
}

/// Decodes a cached partition.
///
/// If a block turns out to be lost, the partition is computed again, and what has gone out already
/// is skipped. That takes a fixed order. Without one the attempt fails, and the next starts over.
struct CacheReader<T> {
    rdd: Upstream<T>,
    partition: usize,
    task: Task,
    blocks: Blocks,
    /// The records that have gone out from `blocks`, less those that `recomputed` has skipped.
    records_given: usize,
    recomputed: Option<Chunks<T>>,
}

impl<T: Record> CacheReader<T> {
    fn next_chunk(&mut self) -> Result<Option<Vec<T>>> {
        if self.recomputed.is_none() {
            match self.blocks.next() {
                None => return Ok(None),
                Some(Ok(block)) => {
                    let records = decode_records::<T>(&block)?;
                    self.records_given += records.len();
                    return Ok(Some(records));
                }
                Some(Err(lost)) => self.recomputed = Some(self.recompute(lost)?),
            }
        }

        let Some(chunk) = self.recomputed.as_mut().and_then(Iterator::next) else {
            return Ok(None);
        };
        let mut chunk = chunk?;
        let repeated = self.records_given.min(chunk.len());
        chunk.drain(..repeated);
        self.records_given -= repeated;
        Ok(Some(chunk))
    }

    /// Takes the partition out of the cache, and starts it again. If that would give other records
    /// than have gone out, it fails with the error by which a block was `lost`.
    fn recompute(&self, lost: Error) -> Result<Chunks<T>> {
        self.task.check_cancelled()?;
        let step = self.rdd.step();
        match step.cache.attachment() {
            Some(attachment) => {
                self.task.remote().ask(Topic::Uncache {
                    attachment,
                    partition: self.partition,
                })?;
            }
            None => step.cache.forget(self.partition),
        }
        if self.records_given > 0 && step.determinism != Determinism::Ordered {
            return Err(lost);
        }
        self.rdd.compute(self.partition, &self.task)
    }
}
