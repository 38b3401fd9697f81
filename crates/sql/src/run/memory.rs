//! One task's operators, drawing on the process's memory budget.

use std::{collections::HashMap, fmt, sync::Arc};

use datafusion::{
    common::{Result, resources_err},
    execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation},
};
use fatwood_shuffle::internal::{MemoryBudget, Reservation};
use parking_lot::Mutex;

/// With fewer bytes than this an operator cannot even spill, so it gets them however small the
/// budget is.
const FLOOR: usize = 12 << 20;

/// The memory pool that DataFusion's operators see in one task.
#[derive(Debug)]
pub(super) struct TaskPool {
    held: Mutex<Held>,
    /// The task's share of the budget, in bytes.
    share: usize,
}

/// What a task's operators have reserved.
#[derive(Debug)]
struct Held {
    total: Reservation,
    /// The bytes of each consumer, by its id.
    by_consumer: HashMap<usize, usize>,
    /// How many of the consumers can spill.
    spillers: usize,
}

impl TaskPool {
    pub fn new(budget: &Arc<MemoryBudget>) -> Self {
        let held = Held {
            total: budget.working(),
            by_consumer: HashMap::new(),
            spillers: 0,
        };
        Self {
            held: Mutex::new(held),
            share: budget.task_share(),
        }
    }
}

impl Held {
    /// The bytes that the consumer of `reservation` holds.
    fn of(&mut self, reservation: &MemoryReservation) -> &mut usize {
        self.by_consumer
            .entry(reservation.consumer().id())
            .or_default()
    }
}

impl MemoryPool for TaskPool {
    fn name(&self) -> &str {
        "task"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.held.lock().spillers += usize::from(consumer.can_spill());
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        let mut held = self.held.lock();
        held.spillers -= usize::from(consumer.can_spill());
        held.by_consumer.remove(&consumer.id());
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        let mut held = self.held.lock();
        held.total.grow(bytes);
        *held.of(reservation) += bytes;
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        let mut held = self.held.lock();
        held.total.shrink(bytes);
        *held.of(reservation) -= bytes;
    }

    /// The operators that can spill divide the task's share, and each stays within half of its
    /// part. What cannot spill, such as the merge that ends a sort, gets a whole part whatever the
    /// others hold, and more if the budget has it.
    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let mut held = self.held.lock();
        let wanted = *held.of(reservation) + bytes;
        let part = self.share / held.spillers.max(1);
        let can_spill = reservation.consumer().can_spill();
        let assured = FLOOR.max(part / 2);
        let limit = if can_spill { assured } else { 2 * assured };
        if wanted <= limit {
            held.total.grow(bytes);
        } else if can_spill || !held.total.try_grow(bytes) {
            return resources_err!(
                "{} needs {} MB in one task",
                reservation.consumer().name(),
                wanted.div_ceil(1_000_000)
            );
        }
        *held.of(reservation) = wanted;
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.held.lock().total.bytes()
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
