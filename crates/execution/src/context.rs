//! What an operator may ask of the task that it runs in.

use std::sync::Arc;

use datafusion_common::{Result, resources_err};
use fatwood_functions::error::{self, external};
use fatwood_shuffle::internal::{Reservation, Resources};

use crate::batches::Batches;

/// An operator that can spill gets this much however small the budget is. With less it would write
/// a file's block for every few rows.
const MIN_SPILLING_BYTES: usize = 256 << 10;
/// What cannot be spilled may take this much however small the budget is.
const MIN_UNSPILLABLE_BYTES: usize = 24 << 20;

/// One attempt at one partition of a stage.
#[derive(Clone)]
pub struct TaskContext {
    pub partition: usize,
    /// Changes whenever a stage's input is made again. Tasks share a broadcast table only within one
    /// epoch.
    pub epoch: u64,
    pub resources: Arc<Resources>,
    /// Fails once the attempt is no longer wanted.
    pub cancellation: Arc<dyn Fn() -> error::Result<()> + Send + Sync>,
}

/// The part of the process's budget that one operator holds. It is given back on drop.
pub(crate) struct Memory {
    reservation: Reservation,
    task_share: usize,
    /// The whole budget.
    limit: usize,
}

impl TaskContext {
    /// Fails if the task has been cancelled. A task notices that by itself when it reads its input,
    /// so this is for operators that can work long between two batches.
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        (self.cancellation)().map_err(external)
    }

    /// The bytes that the task can hold without starving the others.
    pub(crate) fn share(&self) -> usize {
        self.resources.budget.query_task_share()
    }

    /// The most bytes that one value may have.
    pub(crate) fn max_value_bytes(&self) -> usize {
        self.resources.budget.limit().max(MIN_UNSPILLABLE_BYTES)
    }

    /// An empty reservation.
    pub(crate) fn memory(&self) -> Memory {
        Memory {
            reservation: self.resources.budget.working_for_query(),
            task_share: self.share(),
            limit: self.resources.budget.limit(),
        }
    }
}

impl Memory {
    /// Asks to hold `bytes` in all, out of half of the task's share. If that is refused, the
    /// operator must spill.
    #[must_use]
    pub fn try_hold(&mut self, bytes: usize) -> bool {
        if bytes <= MIN_SPILLING_BYTES {
            self.hold(bytes);
            return true;
        }
        self.reservation.try_resize(bytes)
    }

    /// Asks to hold `bytes` in all, for what is costly to spill. It gets the task's whole share, and up to a
    /// quarter of the budget if that is free.
    #[must_use]
    pub fn try_hold_beyond_share(&mut self, bytes: usize) -> bool {
        bytes <= self.task_share.max(self.limit / 4).max(MIN_SPILLING_BYTES)
            && self.try_hold_any(bytes)
    }

    /// Asks to hold `bytes` in all, out of the task's share and whatever the budget has free.
    fn try_hold_any(&mut self, bytes: usize) -> bool {
        if bytes <= self.task_share.max(MIN_SPILLING_BYTES) || bytes <= self.reservation.bytes() {
            self.hold(bytes);
            return true;
        }
        self.reservation.try_grow(bytes - self.reservation.bytes())
    }

    /// Holds `bytes` in all for something that cannot be spilled, or fails for lack of memory. `what` names it.
    pub fn require(&mut self, bytes: usize, what: impl FnOnce() -> String) -> Result<()> {
        if bytes <= MIN_UNSPILLABLE_BYTES {
            self.hold(bytes);
        } else if !self.try_hold_any(bytes) {
            let megabytes = bytes.div_ceil(1_000_000);
            return resources_err!("{} needs {megabytes} MB in one task", what());
        }
        Ok(())
    }

    /// `batches`, which keep this memory reserved as long as they live.
    pub fn held_by(self, batches: Batches) -> Batches {
        Box::new(batches.inspect(move |_| {
            let _held = &self;
        }))
    }

    /// Counts `bytes` in all, which are in use already, even beyond the budget.
    pub fn hold(&mut self, bytes: usize) {
        let held = self.reservation.bytes();
        if bytes > held {
            self.reservation.grow(bytes - held);
        } else {
            self.reservation.shrink(held - bytes);
        }
    }
}
