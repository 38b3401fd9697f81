//! The executors: which have a free slot, and which are set aside.
//!
//! A slot is not free while the attempts that run already claim all of their executor's memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fatwood_shuffle::internal::MIN_TASKS_AT_ONCE;

use super::ExecutorId;

/// An executor is set aside once this many attempts in a row have failed on it.
const MAX_FAILURES_IN_A_ROW: u32 = 3;
/// How long an executor that is set aside gets no tasks.
const TIME_ASIDE: Duration = Duration::from_secs(120);

/// The live executors. Unless there are none, at least one of them is not set aside.
#[derive(Default)]
pub(super) struct Executors {
    all: BTreeMap<ExecutorId, Executor>,
    /// The executors that can take a task, each keyed by how many attempts it runs.
    free: BTreeSet<(usize, ExecutorId)>,
}

/// The load and the recent failures of one executor.
#[derive(Default)]
struct Executor {
    slots: usize,
    running: usize,
    /// The executor's budget, in bytes.
    memory: usize,
    /// The bytes that the running attempts count on.
    claimed: usize,
    failures_in_a_row: u32,
    /// When the executor may take tasks again, if it is set aside.
    aside_until: Option<Duration>,
}

impl Executors {
    pub fn join(&mut self, id: ExecutorId, slots: usize, memory: usize) {
        self.all.insert(id, Executor::default());
        self.update(id, |executor| {
            executor.slots = slots;
            executor.memory = memory;
        });
    }

    /// Removes an executor. If all the others are set aside, they are reinstated.
    pub fn leave(&mut self, id: ExecutorId) {
        if let Some(executor) = self.all.remove(&id) {
            self.free.remove(&(executor.running, id));
        }
        if self.usable().next().is_none() {
            self.reinstate(Duration::MAX);
        }
    }

    pub fn are_several(&self) -> bool {
        self.all.len() > 1
    }

    pub fn has_free_slot(&self) -> bool {
        !self.free.is_empty()
    }

    /// The usable executors that have a free slot, the least busy first.
    pub fn free(&self) -> impl Iterator<Item = ExecutorId> {
        self.free.iter().map(|(_, id)| *id)
    }

    /// The executors that are not set aside.
    pub fn usable(&self) -> impl Iterator<Item = ExecutorId> {
        self.all
            .iter()
            .filter(|(_, executor)| executor.aside_until.is_none())
            .map(|(id, _)| *id)
    }

    pub fn is_usable(&self, id: ExecutorId) -> bool {
        self.all
            .get(&id)
            .is_some_and(|executor| executor.aside_until.is_none())
    }

    /// Takes a slot for an attempt that counts on so many `bytes`.
    pub fn take_slot(&mut self, id: ExecutorId, bytes: usize) {
        self.update(id, |executor| {
            executor.running += 1;
            executor.claimed += bytes;
        });
    }

    /// Undoes [`Self::take_slot`].
    pub fn return_slot(&mut self, id: ExecutorId, bytes: usize) {
        self.update(id, |executor| {
            executor.running -= 1;
            executor.claimed -= bytes;
        });
    }

    /// Counts the outcome of an attempt on an executor, and returns whether that executor keeps
    /// failing.
    pub fn count_outcome(&mut self, id: ExecutorId, has_failed: bool) -> bool {
        let Some(executor) = self.all.get_mut(&id) else {
            return false;
        };
        if has_failed {
            executor.failures_in_a_row += 1;
        } else {
            executor.failures_in_a_row = 0;
        }
        executor.failures_in_a_row >= MAX_FAILURES_IN_A_ROW
    }

    /// Gives an executor no tasks for a while, unless it is the last usable one. Returns whether
    /// this call has set it aside.
    pub fn set_aside(&mut self, id: ExecutorId, now: Duration) -> bool {
        let can_set_aside = self.is_usable(id) && self.usable().any(|other| other != id);
        if can_set_aside {
            self.update(id, |executor| executor.aside_until = Some(now + TIME_ASIDE));
        }
        can_set_aside
    }

    /// Makes each executor usable again whose time aside is over by `now`.
    pub fn reinstate(&mut self, now: Duration) {
        let due: Vec<ExecutorId> = self
            .all
            .iter()
            .filter(|(_, executor)| executor.aside_until.is_some_and(|until| until <= now))
            .map(|(id, _)| *id)
            .collect();
        for id in due {
            self.update(id, |executor| {
                executor.aside_until = None;
                executor.failures_in_a_row = 0;
            });
        }
    }

    /// Changes an executor, if it is live, and keeps `free` in step with it.
    fn update(&mut self, id: ExecutorId, change: impl FnOnce(&mut Executor)) {
        let Some(executor) = self.all.get_mut(&id) else {
            return;
        };
        self.free.remove(&(executor.running, id));
        change(executor);
        if executor.has_free_slot() && executor.aside_until.is_none() {
            self.free.insert((executor.running, id));
        }
    }
}

impl Executor {
    fn has_free_slot(&self) -> bool {
        let has_memory = self.claimed == 0 || self.claimed < self.memory;
        self.running < self.slots && (has_memory || self.running < MIN_TASKS_AT_ONCE)
    }
}
