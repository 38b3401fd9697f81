//! A stage as it is sent: a flat table of its steps, parents first, and the work that ends it.
//!
//! A step's state names its parents by id, so neither packing nor unpacking recurses through the
//! lineage.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Serialize};

use super::Sealed;

/// A step that has been unpacked, whatever its record type.
pub(crate) type AnyStep = Arc<dyn Any + Send + Sync>;

/// All that an executor needs to run the tasks of a stage that ends in the work `W`.
#[derive(Serialize, Deserialize)]
#[serde(bound = "W: 'static")]
pub(crate) struct PackageContents<W> {
    /// These must be loaded before any step is opened.
    pub plugins: Vec<PluginReference>,
    /// The steps by their ids. A step's id is higher than those of its parents.
    pub steps: BTreeMap<u64, Sealed<AnyStep>>,
    pub work: Sealed<W>,
}

/// A plugin that a stage uses. An executor that lacks the library asks the driver for it.
#[derive(Serialize, Deserialize)]
pub(crate) struct PluginReference {
    /// The hash of the library's file.
    pub hash: u64,
    pub attachment: usize,
}

/// A new id for a package or a broadcast.
pub(crate) fn new_shared_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}
