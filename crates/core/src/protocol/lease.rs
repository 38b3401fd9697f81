//! The driver's handles on what executors hold.

use std::{
    ptr,
    sync::{Arc, Weak},
};

use fatwood_shuffle::internal::MapOutput;

use super::{Executors, Location, Order};

/// The blocks of a map output or of a cached partition, wherever they are.
#[derive(Clone)]
pub(crate) enum StoredBlocks {
    /// The blocks are in this process.
    Local(Arc<MapOutput>),
    /// The blocks are on an executor, which keeps them until the last clone of this is dropped.
    Remote {
        location: Location,
        _lease: Arc<Lease>,
    },
}

impl StoredBlocks {
    /// Takes a lease on the output at `location`.
    pub fn leased(executors: &Arc<dyn Executors>, location: Location) -> Self {
        let lease = Lease {
            executors: Arc::downgrade(executors),
            subject: Subject::Output(location),
        };
        Self::Remote {
            location,
            _lease: Arc::new(lease),
        }
    }

    /// The blocks, if they are in this process.
    pub fn local(&self) -> Option<&Arc<MapOutput>> {
        match self {
            Self::Local(blocks) => Some(blocks),
            Self::Remote { .. } => None,
        }
    }

    /// Where the blocks are, if they are on an executor.
    pub fn location(&self) -> Option<Location> {
        match self {
            Self::Local(_) => None,
            Self::Remote { location, .. } => Some(*location),
        }
    }
}

/// A claim on something that executors hold. Dropping the lease frees that thing.
pub(crate) struct Lease {
    /// The reference is weak, since a broadcast may outlive its context.
    executors: Weak<dyn Executors>,
    subject: Subject,
}

enum Subject {
    /// An output on one executor.
    Output(Location),
    /// The package or the broadcast with this id.
    Shared(u64),
}

impl Lease {
    /// A lease on a package or a broadcast, of which any executor may have a copy.
    pub fn everywhere(executors: &Arc<dyn Executors>, id: u64) -> Self {
        Self {
            executors: Arc::downgrade(executors),
            subject: Subject::Shared(id),
        }
    }

    /// Whether the lease was taken from these very `executors`.
    pub fn is_with(&self, executors: &Arc<dyn Executors>) -> bool {
        ptr::addr_eq(self.executors.as_ptr(), Arc::as_ptr(executors))
    }

    /// Whether the context of the lease has ended.
    pub fn is_void(&self) -> bool {
        self.executors.strong_count() == 0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(executors) = self.executors.upgrade() else {
            return;
        };
        match self.subject {
            Subject::Output(location) => {
                executors.send(Some(location.executor), Order::Free(location.output));
            }
            Subject::Shared(id) => executors.send(None, Order::Forget(id)),
        }
    }
}
