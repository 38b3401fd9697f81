//! The cache. A partition is stored encoded, so that its size is known exactly, and only once its attempt is accepted.

use std::{collections::HashMap, sync::Arc};

use fatwood_shuffle::{
    Storage,
    internal::{MapOutput, MapWriter, RecordBlock, decode_records},
};
use parking_lot::Mutex;

use crate::{
    Rdd, Record, Result,
    execution::Task,
    lineage::{Determinism, Header},
    rdd::{Chunks, Upstream},
};

/// Reads a partition from the cache, after filling it if need be.
pub(crate) type ReadThrough<T> = fn(&Upstream<T>, usize, &Task) -> Result<Chunks<T>>;

/// One RDD's stored partitions. `None` while it is not persisted.
#[derive(Default)]
pub(crate) struct Cache(Mutex<Option<(Storage, HashMap<usize, Stored>)>>);

struct Stored {
    blocks: Arc<MapOutput>,
    /// The [`Task::epoch`] in which it was made.
    epoch: u64,
}

impl<T: Record> Rdd<T> {
    /// [`persist`](Self::persist) in memory, and on disk what does not fit.
    pub fn cache(&self) -> Self {
        self.persist(Storage::MemoryAndDisk)
    }

    /// Keeps each partition once an action has computed it. A stored partition that is lost is computed again.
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

impl Cache {
    pub fn storage(&self) -> Option<Storage> {
        self.0.lock().as_ref().map(|(storage, _)| *storage)
    }

    /// Any change frees what is stored.
    pub fn set_storage(&self, storage: Option<Storage>) {
        let mut cache = self.0.lock();
        if cache.as_ref().map(|(storage, _)| *storage) != storage {
            *cache = storage.map(|storage| (storage, HashMap::new()));
        }
    }

    pub fn stored_partitions(&self) -> usize {
        let cache = self.0.lock();
        cache
            .iter()
            .flat_map(|(_, partitions)| partitions.values())
            .filter(|stored| !stored.blocks.is_evicted())
            .count()
    }

    /// Makes an accepted attempt's blocks visible.
    pub fn commit(&self, partition: usize, blocks: Arc<MapOutput>, epoch: u64) {
        if let Some((_, partitions)) = &mut *self.0.lock() {
            partitions.insert(partition, Stored { blocks, epoch });
        }
    }

    fn forget(&self, partition: usize) {
        if let Some((_, partitions)) = &mut *self.0.lock() {
            partitions.remove(&partition);
        }
    }
}

fn find(header: &Header, partition: usize, task: &Task) -> Option<Arc<MapOutput>> {
    let cache = header.cache.0.lock();
    let stored = cache.as_ref()?.1.get(&partition)?;
    let is_outdated = header.rests_on_chance && stored.epoch != task.epoch();
    (!is_outdated && !stored.blocks.is_evicted()).then(|| stored.blocks.clone())
}

fn read_through<T: Record>(rdd: &Upstream<T>, partition: usize, task: &Task) -> Result<Chunks<T>> {
    let header = rdd.header();
    if let Some(blocks) = find(header, partition, task) {
        task.record(|figures| figures.cached_records_read += blocks.records());
        return Ok(read(rdd, partition, blocks, task));
    }
    let mut chunks = rdd.compute_afresh(partition, task)?;
    let Some(storage) = header.cache.storage() else { return Ok(chunks) };
    let mut writer = MapWriter::new(task.resources(), storage, header.id);
    while let Some(chunk) = chunks.next() {
        writer.push(0, RecordBlock::new(&chunk?, task.resources().codec)?)?;
        if let Some(blocks) = writer.take_refused() {
            let so_far = blocks.into_iter().map(|block| Ok(decode_records(&block)?));
            // They are encoded although they are not kept, so that no result depends on memory pressure.
            let codec = task.resources().codec;
            let rest = chunks.map(move |chunk| Ok(RecordBlock::new(&chunk?, codec)?.decode()?));
            return Ok(Chunks::new(task, so_far.chain(rest)));
        }
    }
    let blocks = writer.finish()?;
    task.offer_to_cache(header, partition, blocks.clone());
    Ok(read(rdd, partition, blocks, task))
}

/// If a block turns out to be lost, the partition is computed again, and what has gone out already is skipped. That takes
/// a fixed order. Without one the attempt fails, and the next starts over.
fn read<T: Record>(rdd: &Upstream<T>, partition: usize, blocks: Arc<MapOutput>, task: &Task) -> Chunks<T> {
    let (rdd, reader, mut given) = (rdd.clone(), task.clone(), 0);
    let (mut stored, mut recomputed) = (blocks.pinned(), None::<Chunks<T>>);
    Chunks::from_fn(task, move || {
        if recomputed.is_none() {
            match stored.next().transpose() {
                Ok(block) => {
                    let records = block.as_ref().map(decode_records::<T>).transpose()?;
                    given += records.as_ref().map_or(0, Vec::len);
                    return Ok(records);
                }
                Err(lost) => {
                    rdd.header().cache.forget(partition);
                    if given > 0 && rdd.header().determinism != Determinism::Ordered {
                        return Err(lost.into());
                    }
                    recomputed = Some(rdd.compute(partition, &reader)?);
                }
            }
        }
        let mut chunk = recomputed.as_mut().and_then(Iterator::next).transpose()?;
        if let Some(chunk) = &mut chunk {
            given -= chunk.drain(..given.min(chunk.len())).count();
        }
        Ok(chunk)
    })
}
