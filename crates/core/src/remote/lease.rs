//! The driver's handles on what executors hold.

use std::{
    ptr,
    sync::{Arc, Weak},
};

use fatwood_shuffle::internal::MapOutput;

use super::{Executors, Location, Order};

/// Accepted blocks: a map output, or a cached partition.
#[derive(Clone)]
pub(crate) enum Held {
    Here(Arc<MapOutput>),
    Away {
        location: Location,
        _lease: Arc<Lease>,
    },
}

impl Held {
    pub fn away(executors: &Arc<dyn Executors>, location: Location) -> Self {
        Self::Away {
            location,
            _lease: Arc::new(Lease(Arc::downgrade(executors), Leased::Output(location))),
        }
    }

    pub fn here(&self) -> Option<&Arc<MapOutput>> {
        if let Self::Here(blocks) = self {
            Some(blocks)
        } else {
            None
        }
    }

    pub fn location(&self) -> Option<Location> {
        if let Self::Away { location, .. } = self {
            Some(*location)
        } else {
            None
        }
    }
}

/// Dropping it frees something on the executors. It does not keep them alive, since a broadcast may
/// outlive its context.
pub(crate) struct Lease(Weak<dyn Executors>, Leased);

enum Leased {
    Output(Location),
    Everywhere(u64),
}

impl Lease {
    /// On a package or a broadcast, of which any executor may have a copy.
    pub fn everywhere(executors: &Arc<dyn Executors>, id: u64) -> Self {
        Self(Arc::downgrade(executors), Leased::Everywhere(id))
    }

    pub fn is_with(&self, executors: &Arc<dyn Executors>) -> bool {
        ptr::addr_eq(self.0.as_ptr(), Arc::as_ptr(executors))
    }

    /// Whether its context has ended.
    pub fn is_void(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(executors) = self.0.upgrade() else {
            return;
        };
        match self.1 {
            Leased::Output(Location { executor, output }) => {
                executors.send(Some(executor), Order::Free(output))
            }
            Leased::Everywhere(id) => executors.send(None, Order::Forget(id)),
        }
    }
}
