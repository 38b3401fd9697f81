//! An attempt's additions to accumulators, which count only if the driver accepts the attempt.

use std::{
    any::Any,
    sync::{Arc, OnceLock},
};

use fatwood_shuffle::Codec;

use super::Sealed;
use crate::Result;

/// An attempt's addition to one accumulator.
pub(crate) trait Update: Any + Send {
    /// Makes the addition count. This runs under the driver's lock, so it gives back whatever must
    /// be dropped.
    fn commit(self: Box<Self>, receipt: Receipt) -> Box<dyn Any + Send>;

    /// Encodes the addition for the driver.
    fn seal(&self, codec: Codec) -> Result<SealedUpdate>;
}

/// An update on its way to the driver. It opens as `None` if its accumulator is gone by then.
pub(crate) type SealedUpdate = Sealed<Option<Box<dyn Update>>>;

/// Says whether one task's updates count. The driver and the accumulators share it.
#[derive(Clone, Default)]
pub(crate) struct Receipt(Arc<OnceLock<Standing>>);

/// Whether a task's updates count, and whether that can still change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// The updates count, and may yet be withdrawn.
    Counted,
    /// The task's input has changed, and a new attempt will count in its place.
    Withdrawn,
    /// The task's stage is gone, so the updates count for good.
    Final,
}

impl Receipt {
    pub fn standing(&self) -> Standing {
        self.0.get().copied().unwrap_or(Standing::Counted)
    }

    /// Gives the updates their last standing. Only the first call has an effect.
    pub fn settle(&self, standing: Standing) {
        self.0.get_or_init(|| standing);
    }
}
