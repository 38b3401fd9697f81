//! What one map task leaves for the reducers: an index of blocks, which lie either in memory or in
//! one file.

use std::{
    any::Any,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    block::{Block, EncodedBlock, Fetched},
    block_file::{BlockFile, BlockFileWriter, Extent},
    budget::{Evictable, Reservation},
    packed::Packed,
    resources::Resources,
};

/// An entry in a map output's index.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BlockInfo {
    /// Whose it is.
    pub reducer: u32,
    /// The number of records.
    pub records: u32,
    /// Its size in memory.
    pub bytes: u32,
}

/// Where a cached partition is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(alias = "StorageLevel")]
pub enum Storage {
    /// In memory. What does not fit, or is evicted, is computed again when it is needed.
    Memory,
    /// In memory. What does not fit, or is evicted, goes to disk.
    MemoryAndDisk,
    /// On disk.
    Disk,
}

/// What holding a block takes beyond its content.
const BLOCK_OVERHEAD: usize = 96;

/// Collects one map task's blocks. The first that the budget refuses sends all of them to disk.
pub struct MapWriter {
    resources: Arc<Resources>,
    index: Vec<BlockInfo>,
    held: Vec<Arc<dyn Block>>,
    reservation: Reservation,
    file: Option<(BlockFileWriter, Vec<Extent>)>,
    is_full: bool,
    storage: Storage,
    owner: u64,
    sample: Vec<Vec<u8>>,
}

/// A finished map task's blocks. Dropping it frees them.
pub struct MapOutput {
    index: Vec<BlockInfo>,
    store: RwLock<Store>,
    storage: Storage,
    owner: u64,
    was_read: AtomicBool,
    sample: Vec<Vec<u8>>,
    // Last, so that the folder outlives the file.
    resources: Arc<Resources>,
}

enum Store {
    Memory {
        blocks: Vec<Arc<dyn Block>>,
        _reservation: Reservation,
    },
    Disk(BlockFile, Vec<Extent>),
    Evicted,
}

impl MapWriter {
    /// A writer for a part of the shuffle or cached RDD that has the number `owner`.
    pub fn new(resources: &Arc<Resources>, storage: Storage, owner: u64) -> Self {
        let (index, held, sample) = Default::default();
        let reservation = resources.budget.stored(owner);
        let is_full = storage == Storage::Disk;
        Self {
            resources: resources.clone(),
            index,
            held,
            reservation,
            file: None,
            is_full,
            storage,
            owner,
            sample,
        }
    }

    /// A writer for the output of one of a stage's tasks.
    pub fn for_stage(resources: &Arc<Resources>, stage: u64) -> Self {
        Self::new(
            resources,
            if resources.always_to_disk {
                Storage::Disk
            } else {
                Storage::MemoryAndDisk
            },
            stage,
        )
    }

    /// A writer for spills, which never holds a block.
    pub(crate) fn on_disk(resources: &Arc<Resources>) -> Self {
        Self::new(resources, Storage::Disk, 0)
    }

    /// If the budget has refused a block that may not go to disk: all the blocks, which it then no
    /// longer has.
    pub fn take_refused(&mut self) -> Option<Vec<Fetched>> {
        (self.is_full && self.storage == Storage::Memory)
            .then(|| self.held.drain(..).map(Fetched::Held).collect())
    }

    /// Adds a block for `reducer`.
    pub fn push(&mut self, reducer: usize, block: impl Block) -> Result<()> {
        let narrow = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        self.index.push(BlockInfo {
            reducer: narrow(reducer),
            records: narrow(block.records()),
            bytes: narrow(block.bytes()),
        });
        self.is_full = self.is_full || !self.reservation.try_grow(block.bytes() + BLOCK_OVERHEAD);
        self.held.push(Arc::new(block));
        if self.is_full && self.storage != Storage::Memory {
            let scratch = &self.resources.scratch;
            let (file, extents) = match &mut self.file {
                Some(open) => open,
                absent => absent.insert((BlockFileWriter::create(scratch)?, Vec::new())),
            };
            for block in self.held.drain(..) {
                extents.push(file.append(&block.encode()?, scratch)?);
            }
            self.reservation.shrink(usize::MAX);
        }
        Ok(())
    }

    /// Attaches some encoded keys, from which the driver can choose range bounds.
    pub fn set_sample(&mut self, keys: Vec<Vec<u8>>) {
        self.sample = keys;
    }

    /// Orders the index, and lets the budget evict what is held.
    pub fn finish(self) -> Result<Arc<MapOutput>> {
        let mut order: Vec<usize> = (0..self.index.len()).collect();
        order.sort_by_key(|&position| self.index[position].reducer);
        fn arranged<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
            order
                .iter()
                .map(|&position| items[position].clone())
                .collect()
        }
        let store = match self.file {
            Some((file, extents)) => Store::Disk(
                file.finish(&self.resources.scratch)?,
                arranged(&extents, &order),
            ),
            None => Store::Memory {
                blocks: arranged(&self.held, &order),
                _reservation: self.reservation,
            },
        };
        let index = arranged(&self.index, &order);
        let output = Arc::new(MapOutput {
            index,
            store: store.into(),
            storage: self.storage,
            owner: self.owner,
            was_read: false.into(),
            sample: self.sample,
            resources: self.resources,
        });
        if !self.held.is_empty() {
            output
                .resources
                .budget
                .may_evict(Arc::<MapOutput>::downgrade(&output));
        }
        Ok(output)
    }
}

impl MapOutput {
    /// The keys given to [`MapWriter::set_sample`].
    pub fn sample(&self) -> &[Vec<u8>] {
        &self.sample
    }

    /// The number of records, for all reducers.
    pub fn records(&self) -> u64 {
        self.index
            .iter()
            .map(|block| u64::from(block.records))
            .sum()
    }

    /// Their size in memory.
    pub fn bytes(&self) -> u64 {
        self.index.iter().map(|block| u64::from(block.bytes)).sum()
    }

    /// All its blocks in order. Those in memory are taken now, so that an eviction does not take
    /// them from the reader.
    pub fn pinned(self: Arc<Self>) -> impl Iterator<Item = Result<Fetched>> + Send {
        self.was_read.store(true, Relaxed);
        let mut held = match &*self.store.read() {
            Store::Memory { blocks, .. } => blocks.clone().into_iter(),
            _ => Vec::new().into_iter(),
        };
        (0..self.index.len()).map(move |position| {
            held.next()
                .map_or_else(|| self.fetch(position), |block| Ok(Fetched::Held(block)))
        })
    }

    /// Whether its blocks were only for memory, and have had to leave it.
    pub fn is_evicted(&self) -> bool {
        matches!(*self.store.read(), Store::Evicted)
    }

    /// The blocks, ordered by reducer, and for each reducer as they were pushed.
    pub fn index(&self) -> &[BlockInfo] {
        &self.index
    }

    /// The positions in the index of the blocks for `reducers`.
    pub fn positions(&self, reducers: Range<usize>) -> Range<usize> {
        let first_for = |reducer: usize| {
            self.index
                .partition_point(|block| (block.reducer as usize) < reducer)
        };
        first_for(reducers.start)..first_for(reducers.end)
    }

    /// The block at this position.
    pub fn fetch(&self, position: usize) -> Result<Fetched> {
        self.was_read.store(true, Relaxed);
        match &*self.store.read() {
            Store::Memory { blocks, .. } => {
                Ok(match (&*blocks[position] as &dyn Any).downcast_ref() {
                    Some(EncodedBlock { bytes, .. }) => Fetched::Encoded(bytes.clone()),
                    None => Fetched::Held(blocks[position].clone()),
                })
            }
            Store::Disk(file, extents) => file
                .read(extents[position])?
                .unpack()
                .map(Fetched::Encoded)
                .map_err(|cause| file.lost(cause)),
            Store::Evicted => Err(evicted()),
        }
    }

    /// The same block, ready for another process. One that is on disk goes as it lies there,
    /// compressed.
    pub fn pack(&self, position: usize, should_compress: bool) -> Result<Packed> {
        self.was_read.store(true, Relaxed);
        match &*self.store.read() {
            Store::Memory { blocks, .. } => {
                Packed::new(blocks[position].encode()?, should_compress)
            }
            Store::Disk(file, extents) => file.read(extents[position]),
            Store::Evicted => Err(evicted()),
        }
    }
}

fn evicted() -> Error {
    Error::LostBlock {
        file: "memory".into(),
        cause: "it was evicted".into(),
    }
}

impl Evictable for MapOutput {
    fn evict(&self) {
        let scratch = &self.resources.scratch;
        let write = |blocks: &[Arc<dyn Block>]| -> Result<Store> {
            let mut file = BlockFileWriter::create(scratch)?;
            let extents = blocks
                .iter()
                .map(|block| file.append(&block.encode()?, scratch))
                .collect::<Result<_>>()?;
            Ok(Store::Disk(file.finish(scratch)?, extents))
        };
        let written = match &*self.store.read() {
            Store::Memory { .. } if self.storage == Storage::Memory => Ok(Store::Evicted),
            Store::Memory { blocks, .. } => write(blocks),
            Store::Disk(..) | Store::Evicted => return,
        };
        // If the disk is full the blocks stay. The caller is then refused, and its own spill
        // reports the disk.
        if let Ok(store) = written {
            *self.store.write() = store;
        }
    }

    fn owner(&self) -> u64 {
        self.owner
    }

    fn take_was_read(&self) -> bool {
        self.was_read.swap(false, Relaxed)
    }
}
