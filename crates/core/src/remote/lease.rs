//! The driver's handles on what executors hold.

use std::sync::Arc;

use fatwood_shuffle::internal::MapOutput;

use super::{Executors, Location, Order};

/// Accepted blocks: a map output, or a cached partition.
#[derive(Clone)]
pub(crate) enum Held {
    Here(Arc<MapOutput>),
    Away { location: Location, _lease: Arc<Lease> },
}

impl Held {
    pub fn away(executors: &Arc<dyn Executors>, location: Location) -> Self {
        Self::Away { location, _lease: Arc::new(Lease(executors.clone(), Leased::Output(location))) }
    }

    pub fn here(&self) -> Option<&Arc<MapOutput>> {
        if let Self::Here(blocks) = self { Some(blocks) } else { None }
    }

    pub fn location(&self) -> Option<Location> {
        if let Self::Away { location, .. } = self { Some(*location) } else { None }
    }
}

/// Dropping it frees something on the executors.
pub(crate) struct Lease(Arc<dyn Executors>, Leased);

enum Leased {
    Output(Location),
    Everywhere(u64),
}

impl Lease {
    /// On a package or a broadcast, of which any executor may have a copy.
    pub fn everywhere(executors: &Arc<dyn Executors>, id: u64) -> Self {
        Self(executors.clone(), Leased::Everywhere(id))
    }

    pub fn is_with(&self, executors: &Arc<dyn Executors>) -> bool {
        Arc::ptr_eq(&self.0, executors)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        match self.1 {
            Leased::Output(Location { executor, output }) => self.0.send(Some(executor), Order::Free(output)),
            Leased::Everywhere(id) => self.0.send(None, Order::Forget(id)),
        }
    }
}
