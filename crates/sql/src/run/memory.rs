//! One task's operators, drawing on the process's memory budget.

use std::{fmt, sync::Arc};

use datafusion::{
    common::{Result, resources_err},
    execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation},
};
use fatwood_shuffle::internal::{MemoryBudget, Reservation};
use parking_lot::Mutex;

/// Below this, operators cannot even spill, so a task gets it however small the budget is.
const FLOOR: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct TaskPool {
    held: Mutex<Reservation>,
    share: usize,
}

impl TaskPool {
    pub fn new(budget: &Arc<MemoryBudget>) -> Self {
        Self { held: Mutex::new(budget.working()), share: budget.task_share() }
    }
}

impl MemoryPool for TaskPool {
    fn name(&self) -> &str {
        "task"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.held.lock().grow(bytes);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.held.lock().shrink(bytes);
    }

    /// Half of its share is a task's whatever the others hold. Beyond its share, only what cannot spill may ask.
    fn try_grow(&self, asker: &MemoryReservation, bytes: usize) -> Result<()> {
        let mut held = self.held.lock();
        let total = held.bytes() + bytes;
        if total <= FLOOR.max(self.share / 2) {
            held.grow(bytes);
        } else if (asker.consumer().can_spill() && total > self.share) || !held.try_grow(bytes) {
            return resources_err!("{} needs {} MB in one task", asker.consumer().name(), total.div_ceil(1_000_000));
        }
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.held.lock().bytes()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.share.max(FLOOR))
    }
}

impl fmt::Display for TaskPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a task's share of {} bytes", self.share)
    }
}
