//! What this process has lately read of delete files.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use fatwood_formats::Result;

/// The limit on what one cache holds.
const MAX_BYTES: usize = 64 << 20;
/// About what an entry takes besides its key and its value.
const ENTRY_BYTES: usize = 256;

/// Values by key. When it is full, those that have been used least lately go.
pub(super) struct Cache<T>(Mutex<State<T>>);

struct State<T> {
    entries: HashMap<String, Entry<T>>,
    total_bytes: usize,
    /// The number of lookups so far.
    clock: u64,
}

struct Entry<T> {
    /// It is locked while the value is being made, so that other tasks wait for it.
    value: Arc<Mutex<Option<Arc<T>>>>,
    bytes: usize,
    last_used: u64,
}

impl<T> Cache<T> {
    pub fn new() -> Self {
        Self(Mutex::new(State {
            entries: HashMap::new(),
            total_bytes: 0,
            clock: 0,
        }))
    }

    /// The value for `key`. If there is none, `make` makes it, and `bytes` tells its size.
    pub fn get(
        &self,
        key: &str,
        make: impl FnOnce() -> Result<T>,
        bytes: impl FnOnce(&T) -> usize,
    ) -> Result<Arc<T>> {
        let slot = lock(&self.0).touch(key).value.clone();
        let mut slot = lock(&slot);
        if let Some(value) = &*slot {
            return Ok(value.clone());
        }
        let value = Arc::new(make()?);
        *slot = Some(value.clone());
        lock(&self.0).account(key, ENTRY_BYTES + key.len() + bytes(&value));
        Ok(value)
    }
}

impl<T> State<T> {
    /// The entry for `key`, which may be new, marked as just used.
    fn touch(&mut self, key: &str) -> &mut Entry<T> {
        self.clock += 1;
        let entry = self.entries.entry(key.to_owned()).or_insert_with(|| Entry {
            value: Arc::default(),
            bytes: 0,
            last_used: 0,
        });
        entry.last_used = self.clock;
        entry
    }

    /// Notes the size of an entry, and makes room for it.
    fn account(&mut self, key: &str, bytes: usize) {
        let bytes_before = std::mem::replace(&mut self.touch(key).bytes, bytes);
        self.total_bytes = self.total_bytes - bytes_before + bytes;
        if self.total_bytes <= MAX_BYTES {
            return;
        }

        // Free a quarter of the cache at once, so that eviction is rare.
        let mut keys = Vec::from_iter(self.entries.keys().cloned());
        keys.sort_by_key(|key| self.entries[key].last_used);
        for key in keys {
            if self.total_bytes <= MAX_BYTES / 4 * 3 {
                break;
            }
            self.total_bytes -= self.entries.remove(&key).map_or(0, |entry| entry.bytes);
        }
    }
}

/// A panic in one task leaves nothing here half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
