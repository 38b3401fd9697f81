//! The executors: which have a free slot, and which are set aside.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::ExecutorId;

const FAILURES_IN_A_ROW: u32 = 3;
const TIME_ASIDE: Duration = Duration::from_secs(120);

/// Unless it is empty, at least one executor is not set aside.
#[derive(Default)]
pub(super) struct Executors {
    all: BTreeMap<ExecutorId, Executor>,
    /// Those that can take a task, each after the number that it runs.
    free: BTreeSet<(usize, ExecutorId)>,
}

#[derive(Default)]
struct Executor {
    slots: usize,
    running: usize,
    failures_in_a_row: u32,
    aside_until: Option<Duration>,
}

impl Executors {
    pub fn join(&mut self, id: ExecutorId, slots: usize) {
        self.all.insert(id, Executor::default());
        self.update(id, |executor| executor.slots = slots);
    }

    pub fn leave(&mut self, id: ExecutorId) {
        if let Some(executor) = self.all.remove(&id) {
            self.free.remove(&(executor.running, id));
        }
        if self.usable().next().is_none() {
            self.pardon(Duration::MAX);
        }
    }

    pub fn are_several(&self) -> bool {
        self.all.len() > 1
    }

    /// Those with a free slot, the least busy first.
    pub fn free(&self) -> impl Iterator<Item = ExecutorId> {
        self.free.iter().map(|(_, id)| *id)
    }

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

    pub fn take_slot(&mut self, id: ExecutorId) {
        self.update(id, |executor| executor.running += 1);
    }

    pub fn return_slot(&mut self, id: ExecutorId) {
        self.update(id, |executor| executor.running -= 1);
    }

    /// Whether it now keeps failing.
    pub fn count_outcome(&mut self, id: ExecutorId, has_failed: bool) -> bool {
        self.all.get_mut(&id).is_some_and(|executor| {
            executor.failures_in_a_row = if has_failed {
                executor.failures_in_a_row + 1
            } else {
                0
            };
            executor.failures_in_a_row >= FAILURES_IN_A_ROW
        })
    }

    /// Gives it no tasks for a while, unless it is the last. Says whether that is news.
    pub fn set_aside(&mut self, id: ExecutorId, now: Duration) -> bool {
        let is_news = self.is_usable(id) && self.usable().any(|other| other != id);
        if is_news {
            self.update(id, |executor| executor.aside_until = Some(now + TIME_ASIDE));
        }
        is_news
    }

    /// Takes back those whose time aside is over by `now`.
    pub fn pardon(&mut self, now: Duration) {
        let served = self
            .all
            .iter()
            .filter(|(_, executor)| executor.aside_until.is_some_and(|until| until <= now));
        for id in served.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.update(id, |executor| {
                (executor.aside_until, executor.failures_in_a_row) = (None, 0)
            });
        }
    }

    fn update(&mut self, id: ExecutorId, change: impl FnOnce(&mut Executor)) {
        let Some(executor) = self.all.get_mut(&id) else {
            return;
        };
        self.free.remove(&(executor.running, id));
        change(executor);
        if executor.running < executor.slots && executor.aside_until.is_none() {
            self.free.insert((executor.running, id));
        }
    }
}
