//! The footers that this process has read lately, so that the next query need not parse them again.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{LazyLock, Mutex, PoisonError},
};

use bytes::Bytes;
use indexmap::IndexMap;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use crate::{FileInfo, Result};

const MAX_BYTES: usize = 64 << 20;

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
/// A thread holds one of these, chosen by the key's hash, while it loads a footer. The other tasks that
/// read the same file then wait for it, and do not all parse it too.
static LOADING: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];

/// What a footer is cached under.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub file: FileInfo,
    /// The file's last bytes, which tell it from one that has replaced it within a tick of the
    /// clock.
    pub last_bytes: Bytes,
    pub has_page_index: bool,
}

#[derive(Default)]
struct Cache {
    /// The oldest is first.
    entries: IndexMap<Key, Entry>,
    total_bytes: usize,
}

struct Entry {
    footer: ArrowReaderMetadata,
    /// The memory that the footer and its key take.
    bytes: usize,
}

/// The footer that is cached under `key`, or else the one that `load` gives, which is then cached.
pub(super) fn or_load(
    key: Key,
    load: impl FnOnce() -> Result<ArrowReaderMetadata>,
) -> Result<ArrowReaderMetadata> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&key.file);
    let loading = &LOADING[hash as usize % LOADING.len()];
    let _turn = loading.lock().unwrap_or_else(PoisonError::into_inner);

    let lock_cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(entry) = lock_cache().entries.get(&key) {
        return Ok(entry.footer.clone());
    }

    let footer = load()?;
    let entry = Entry {
        footer: footer.clone(),
        bytes: footer.metadata().memory_size() + key.last_bytes.len(),
    };
    lock_cache().insert(key, entry);
    Ok(footer)
}

/// Empties the cache, so that it hides no leak from a check of the memory in use.
pub fn forget_footers() {
    *CACHE.lock().unwrap_or_else(PoisonError::into_inner) = Cache::default();
}

impl Cache {
    /// Adds an entry, and evicts the oldest ones if the cache is then too large.
    fn insert(&mut self, key: Key, entry: Entry) {
        self.total_bytes += entry.bytes;
        if let Some(replaced) = self.entries.insert(key, entry) {
            self.total_bytes -= replaced.bytes;
        }

        if self.total_bytes > MAX_BYTES {
            // Free half of the cache at once, so that eviction is rare.
            self.entries.retain(|_, entry| {
                let evict = self.total_bytes > MAX_BYTES / 2;
                if evict {
                    self.total_bytes -= entry.bytes;
                }
                !evict
            });
        }
    }
}
