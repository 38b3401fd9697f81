//! The footers that this process has read lately, so that the next query need not parse them again.

use std::sync::{LazyLock, Mutex, PoisonError};

use bytes::Bytes;
use indexmap::IndexMap;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use crate::{FileInfo, Result};

const MOST_BYTES: usize = 64 << 20;

/// A file's identity, its last bytes, and whether the page index is there. The bytes tell a file
/// from one that has replaced it within a tick of the clock.
pub(super) type Key = (FileInfo, Bytes, bool);

#[derive(Default)]
struct Recent {
    /// The oldest is first.
    footers: IndexMap<Key, (ArrowReaderMetadata, usize)>,
    bytes: usize,
}

static RECENT: LazyLock<Mutex<Recent>> = LazyLock::new(Mutex::default);

pub(super) fn or_load(
    key: Key,
    load: impl FnOnce() -> Result<ArrowReaderMetadata>,
) -> Result<ArrowReaderMetadata> {
    let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((footer, _)) = recent().footers.get(&key) {
        return Ok(footer.clone());
    }
    let footer = load()?;
    let bytes = footer.metadata().memory_size() + key.1.len();
    let Recent {
        footers,
        bytes: total,
    } = &mut *recent();
    *total = *total + bytes
        - footers
            .insert(key, (footer.clone(), bytes))
            .map_or(0, |(_, bytes)| bytes);
    if *total > MOST_BYTES {
        footers.retain(|_, (_, bytes)| {
            (*total > MOST_BYTES / 2)
                .then(|| *total -= *bytes)
                .is_none()
        });
    }
    Ok(footer)
}
