//! The list of a step's cached partitions.

use std::collections::HashMap;

use fatwood_shuffle::Storage;
use parking_lot::Mutex;

use crate::{protocol::StoredBlocks, scheduler::ExecutorId};

/// One RDD's stored partitions. Only the driver has the list, and an executor asks the driver.
#[derive(Default)]
pub(crate) struct Cache {
    /// `None` while the RDD is not persisted.
    persisted: Mutex<Option<Persisted>>,
    /// On an executor, the position of this cache among the attachments of its package.
    attachment: Option<usize>,
}

struct Persisted {
    storage: Storage,
    partitions: HashMap<usize, Entry>,
}

/// One stored partition.
#[derive(Clone)]
pub(super) struct Entry {
    pub blocks: StoredBlocks,
    /// The epoch of the task that made it.
    pub epoch: u64,
}

impl Persisted {
    fn new(storage: Storage) -> Self {
        Self {
            storage,
            partitions: HashMap::new(),
        }
    }
}

impl Cache {
    /// An executor's stand-in for the driver's cache.
    pub fn attached(storage: Storage, attachment: usize) -> Self {
        Self {
            persisted: Mutex::new(Some(Persisted::new(storage))),
            attachment: Some(attachment),
        }
    }

    /// The position by which an executor asks about this cache. `None` on the driver.
    pub fn attachment(&self) -> Option<usize> {
        self.attachment
    }

    /// The executor that has stored a partition.
    pub fn holder(&self, partition: usize) -> Option<ExecutorId> {
        let location = self.entry(partition)?.blocks.location()?;
        Some(location.executor)
    }

    /// Where partitions are kept. `None` while the RDD is not persisted.
    pub fn storage(&self) -> Option<Storage> {
        let persisted = self.persisted.lock();
        Some(persisted.as_ref()?.storage)
    }

    /// Sets where partitions are kept. Any change frees those that are stored.
    pub fn set_storage(&self, storage: Option<Storage>) {
        let mut persisted = self.persisted.lock();
        let current = persisted.as_ref().map(|persisted| persisted.storage);
        if current != storage {
            *persisted = storage.map(Persisted::new);
        }
    }

    /// How many partitions are stored, less those that are known to have been evicted.
    pub fn stored_partitions(&self) -> usize {
        let Some(persisted) = &*self.persisted.lock() else {
            return 0;
        };
        let is_evicted = |entry: &Entry| {
            let local = entry.blocks.local();
            local.is_some_and(|blocks| blocks.is_evicted())
        };
        let entries = persisted.partitions.values();
        entries.filter(|entry| !is_evicted(entry)).count()
    }

    /// Makes an accepted attempt's blocks visible.
    pub fn commit(&self, partition: usize, blocks: StoredBlocks, epoch: u64) {
        if let Some(persisted) = &mut *self.persisted.lock() {
            let entry = Entry { blocks, epoch };
            persisted.partitions.insert(partition, entry);
        }
    }

    /// Drops a partition that could not be read.
    pub fn forget(&self, partition: usize) {
        if let Some(persisted) = &mut *self.persisted.lock() {
            persisted.partitions.remove(&partition);
        }
    }

    pub(super) fn entry(&self, partition: usize) -> Option<Entry> {
        let persisted = self.persisted.lock();
        persisted.as_ref()?.partitions.get(&partition).cloned()
    }
}
