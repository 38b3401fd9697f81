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
    scratch::Scratch,
};

/// An entry in a map output's index.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BlockInfo {
    /// The reducer that the block is for.
    pub reducer: u32,
    /// The number of records.
    pub records: u32,
    /// The block's size in memory.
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
    /// The blocks that are in memory.
    held: Vec<Arc<dyn Block>>,
    reservation: Reservation,
    file: Option<OpenFile>,
    /// Whether no more blocks may be kept in memory: the budget has refused one, or the storage is
    /// the disk alone.
    is_full: bool,
    storage: Storage,
    owner: u64,
    sample: Vec<Vec<u8>>,
}

/// The file that a [`MapWriter`] is writing, and where each block so far lies in it.
struct OpenFile {
    writer: BlockFileWriter,
    extents: Vec<Extent>,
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

/// Where a map output's blocks are, in the order of its index.
enum Store {
    Memory {
        blocks: Vec<Arc<dyn Block>>,
        _reservation: Reservation,
    },
    Disk(BlockFile, Vec<Extent>),
    /// The blocks were for memory only, and have been dropped to make room.
    Evicted,
}

impl MapWriter {
    /// A writer for a part of the shuffle or cached RDD that has the number `owner`.
    pub fn new(resources: &Arc<Resources>, storage: Storage, owner: u64) -> Self {
        Self {
            resources: resources.clone(),
            index: Vec::new(),
            held: Vec::new(),
            reservation: resources.budget.stored(owner),
            file: None,
            is_full: storage == Storage::Disk,
            storage,
            owner,
            sample: Vec::new(),
        }
    }

    /// A writer for the output of one of a stage's tasks.
    pub fn for_stage(resources: &Arc<Resources>, stage: u64) -> Self {
        let storage = if resources.always_to_disk {
            Storage::Disk
        } else {
            Storage::MemoryAndDisk
        };
        Self::new(resources, storage, stage)
    }

    /// A writer for spills, which never holds a block.
    pub(crate) fn on_disk(resources: &Arc<Resources>) -> Self {
        Self::new(resources, Storage::Disk, 0)
    }

    /// Takes all the blocks out of the writer, if the budget has refused one and they may not go to
    /// disk.
    pub fn take_refused(&mut self) -> Option<Vec<Fetched>> {
        if self.is_full && self.storage == Storage::Memory {
            Some(self.held.drain(..).map(Fetched::Held).collect())
        } else {
            None
        }
    }

    /// Adds a block for `reducer`.
    pub fn push(&mut self, reducer: usize, block: impl Block) -> Result<()> {
        let saturated = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        self.index.push(BlockInfo {
            reducer: saturated(reducer),
            records: saturated(block.records()),
            bytes: saturated(block.bytes()),
        });

        if !self.is_full {
            self.is_full = !self.reservation.try_grow(block.bytes() + BLOCK_OVERHEAD);
        }
        self.held.push(Arc::new(block));
        if self.is_full && self.storage != Storage::Memory {
            self.spill()?;
        }
        Ok(())
    }

    /// Moves the blocks that are in memory to the file, and gives their memory back.
    fn spill(&mut self) -> Result<()> {
        let scratch = &self.resources.scratch;
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(OpenFile {
                writer: BlockFileWriter::create(scratch)?,
                extents: Vec::new(),
            }),
        };
        for block in self.held.drain(..) {
            let extent = file.writer.append(&block.encode()?, scratch)?;
            file.extents.push(extent);
        }
        self.reservation.shrink(usize::MAX);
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

        let store = match self.file {
            Some(OpenFile { writer, extents }) => Store::Disk(
                writer.finish(&self.resources.scratch)?,
                permuted(&extents, &order),
            ),
            None => Store::Memory {
                blocks: permuted(&self.held, &order),
                _reservation: self.reservation,
            },
        };
        let index = permuted(&self.index, &order);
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
            let holder = Arc::<MapOutput>::downgrade(&output);
            output.resources.budget.may_evict(holder);
        }
        Ok(output)
    }
}

/// The items at the positions in `order`.
fn permuted<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    order
        .iter()
        .map(|&position| items[position].clone())
        .collect()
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

    /// The size in memory of all the blocks.
    pub fn bytes(&self) -> u64 {
        self.index.iter().map(|block| u64::from(block.bytes)).sum()
    }

    /// All the blocks, in order. Blocks that are in memory are taken at once, so that an eviction
    /// does not take them from the reader.
    pub fn pinned(self: Arc<Self>) -> impl Iterator<Item = Result<Fetched>> + Send {
        self.was_read.store(true, Relaxed);
        let mut held = match &*self.store.read() {
            Store::Memory { blocks, .. } => blocks.clone().into_iter(),
            _ => Vec::new().into_iter(),
        };
        (0..self.index.len()).map(move |position| match held.next() {
            Some(block) => Ok(Fetched::Held(block)),
            None => self.fetch(position),
        })
    }

    /// Whether the blocks were for memory only, and have been dropped to make room.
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

    /// The block at this position in the index.
    pub fn fetch(&self, position: usize) -> Result<Fetched> {
        self.was_read.store(true, Relaxed);
        match &*self.store.read() {
            Store::Memory { blocks, .. } => {
                let block = &blocks[position];
                Ok(match (&**block as &dyn Any).downcast_ref() {
                    Some(EncodedBlock { bytes, .. }) => Fetched::Encoded(bytes.clone()),
                    None => Fetched::Held(block.clone()),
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

    /// The block at this position in the index, ready for another process. A block that is on disk
    /// goes as it lies there, compressed.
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
        let written = match &*self.store.read() {
            Store::Memory { .. } if self.storage == Storage::Memory => Ok(Store::Evicted),
            Store::Memory { blocks, .. } => write_to_disk(blocks, &self.resources.scratch),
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

/// Writes `blocks` to a new file.
fn write_to_disk(blocks: &[Arc<dyn Block>], scratch: &Scratch) -> Result<Store> {
    let mut writer = BlockFileWriter::create(scratch)?;
    let mut extents = Vec::with_capacity(blocks.len());
    for block in blocks {
        extents.push(writer.append(&block.encode()?, scratch)?);
    }
    Ok(Store::Disk(writer.finish(scratch)?, extents))
}
