//! The cache. A partition is stored encoded, so that its size is known exactly, and only once its
//! attempt is accepted.

use std::{collections::HashMap, sync::Arc};

use fatwood_shuffle::{
    Storage,
    internal::{Fetched, MapOutput, MapWriter, RecordBlock, decode_records},
};
use parking_lot::Mutex;

use crate::{
    Rdd, Record, Result,
    execution::Task,
    lineage::{Determinism, Header},
    rdd::{Chunks, Upstream},
    remote::{About, Fetch, Held, Location},
    scheduler::ExecutorId,
};

/// One RDD's stored partitions. Only the driver has the list, and an executor asks it.
#[derive(Default)]
pub(crate) struct Cache {
    /// `None` while it is not persisted.
    stored: Mutex<Option<(Storage, HashMap<usize, Stored>)>>,
    /// On an executor, the position by which it asks.
    attachment: Option<usize>,
}

struct Stored {
    blocks: Held,
    /// The [`Task::epoch`] in which it was made.
    epoch: u64,
}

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

impl Cache {
    pub fn attached(storage: Storage, attachment: usize) -> Self {
        Self {
            stored: Mutex::new(Some((storage, HashMap::new()))),
            attachment: Some(attachment),
        }
    }

    pub fn attachment(&self) -> Option<usize> {
        self.attachment
    }

    /// The executor that has stored a partition.
    pub fn holder(&self, partition: usize) -> Option<ExecutorId> {
        Some(
            self.stored
                .lock()
                .as_ref()?
                .1
                .get(&partition)?
                .blocks
                .location()?
                .executor,
        )
    }

    pub fn storage(&self) -> Option<Storage> {
        self.stored.lock().as_ref().map(|(storage, _)| *storage)
    }

    /// Any change frees what is stored.
    pub fn set_storage(&self, storage: Option<Storage>) {
        let mut cache = self.stored.lock();
        if cache.as_ref().map(|(storage, _)| *storage) != storage {
            *cache = storage.map(|storage| (storage, HashMap::new()));
        }
    }

    pub fn stored_partitions(&self) -> usize {
        let cache = self.stored.lock();
        cache
            .iter()
            .flat_map(|(_, partitions)| partitions.values())
            .filter(|stored| {
                !stored
                    .blocks
                    .here()
                    .is_some_and(|blocks| blocks.is_evicted())
            })
            .count()
    }

    /// Makes an accepted attempt's blocks visible.
    pub fn commit(&self, partition: usize, blocks: Held, epoch: u64) {
        if let Some((_, partitions)) = &mut *self.stored.lock() {
            partitions.insert(partition, Stored { blocks, epoch });
        }
    }

    pub fn forget(&self, partition: usize) {
        if let Some((_, partitions)) = &mut *self.stored.lock() {
            partitions.remove(&partition);
        }
    }
}

impl Header {
    /// A stored partition, unless it is outdated for a task of this `epoch`.
    pub fn cached(&self, partition: usize, epoch: u64) -> Option<Held> {
        let cache = self.cache.stored.lock();
        let stored = cache.as_ref()?.1.get(&partition)?;
        (!self.rests_on_chance || stored.epoch == epoch).then(|| stored.blocks.clone())
    }
}

fn find(header: &Header, partition: usize, task: &Task) -> Result<Option<Blocks>> {
    let own = match header.cache.attachment {
        None => header
            .cached(partition, task.epoch())
            .and_then(|blocks| blocks.here().cloned()),
        Some(attachment) => match task
            .away()
            .learn::<Option<Location>>(About::Cached(attachment, partition))?
        {
            Some(location) if location.executor != task.away().worker.id() => {
                return Ok(Some(fetch(location, task)));
            }
            own => own.and_then(|location| task.away().worker.output(location.output).ok()),
        },
    };
    Ok(own.filter(|blocks| !blocks.is_evicted()).map(|blocks| {
        task.record(|figures| figures.cached_records_read += blocks.records());
        pinned(blocks)
    }))
}

fn fetch(location: Location, task: &Task) -> Blocks {
    let reader = task.clone();
    Box::new(
        Fetch::start(task, vec![location], 0..1, |_, _, error| error).map(move |block| {
            let (records, block) = block?;
            reader.record(|figures| figures.cached_records_read += u64::from(records));
            Ok(block)
        }),
    )
}

fn pinned(blocks: Arc<MapOutput>) -> Blocks {
    Box::new(blocks.pinned().map(|block| Ok(block?)))
}

fn read_through<T: Record>(rdd: Upstream<T>, partition: usize, task: &Task) -> Result<Chunks<T>> {
    let header = rdd.header();
    if let Some(blocks) = find(header, partition, task)? {
        return Ok(read(&rdd, partition, blocks, task));
    }
    let mut chunks = rdd.compute_afresh(partition, task)?;
    let Some(storage) = header.cache.storage() else {
        return Ok(chunks);
    };
    let mut writer = MapWriter::new(task.resources(), storage, header.id);
    while let Some(chunk) = chunks.next() {
        writer.push(0, RecordBlock::new(&chunk?, task.resources().codec)?)?;
        if let Some(blocks) = writer.take_refused() {
            let so_far = blocks.into_iter().map(|block| Ok(decode_records(&block)?));
            // They are encoded although they are not kept, so that no result depends on memory
            // pressure.
            let codec = task.resources().codec;
            let rest = chunks.map(move |chunk| Ok(RecordBlock::new(&chunk?, codec)?.decode()?));
            return Ok(Chunks::new(task, so_far.chain(rest)));
        }
    }
    let blocks = writer.finish()?;
    task.offer_to_cache(header, partition, blocks.clone());
    Ok(read(&rdd, partition, pinned(blocks), task))
}

/// If a block turns out to be lost, the partition is computed again, and what has gone out already
/// is skipped. That takes a fixed order. Without one the attempt fails, and the next starts over.
fn read<T: Record>(
    rdd: &Upstream<T>,
    partition: usize,
    mut stored: Blocks,
    task: &Task,
) -> Chunks<T> {
    let rdd = rdd.clone();
    let reader = task.clone();
    let mut given = 0;
    let mut recomputed = None::<Chunks<T>>;
    Chunks::from_fn(task, move || {
        if recomputed.is_none() {
            match stored.next().transpose() {
                Ok(block) => {
                    let records = block.as_ref().map(decode_records::<T>).transpose()?;
                    given += records.as_ref().map_or(0, Vec::len);
                    return Ok(records);
                }
                Err(lost) => {
                    reader.check_cancelled()?;
                    match rdd.header().cache.attachment {
                        Some(attachment) => {
                            drop(reader.away().ask(About::Uncache(attachment, partition))?)
                        }
                        None => rdd.header().cache.forget(partition),
                    }
                    if given > 0 && rdd.header().determinism != Determinism::Ordered {
                        return Err(lost);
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
