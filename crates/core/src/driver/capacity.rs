//! How much a context's executors can run, by which splits and plans are sized.

use fatwood_shuffle::internal::query_slots;

/// What some executors can run.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    /// How many executors there are.
    pub executors: usize,
    /// How many tasks can run at once.
    pub slots: usize,
    /// How many tasks of queries can run at once. A small budget makes them fewer than the slots.
    pub query_slots: usize,
    /// The least budget of any executor, in bytes.
    pub memory: usize,
    /// The bytes that a task of a query can count on, wherever it runs.
    pub task_memory: usize,
}

impl Capacity {
    /// The capacity of one executor, whose budget is `memory` bytes.
    pub(super) fn of_executor(slots: usize, memory: usize) -> Self {
        let query_slots = query_slots(memory, slots);
        Self {
            executors: 1,
            slots,
            query_slots,
            memory,
            task_memory: memory / query_slots,
        }
    }

    /// The capacity of these executors and the `other` ones together.
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            executors: self.executors + other.executors,
            slots: self.slots + other.slots,
            query_slots: self.query_slots + other.query_slots,
            memory: self.memory.min(other.memory),
            task_memory: self.task_memory.min(other.task_memory),
        }
    }
}
