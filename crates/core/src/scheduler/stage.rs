//! The state of one stage's tasks.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use super::{AttemptId, ExecutorId, Preferences, StageId, StageSpec};

/// A straggler has run this many times as long as the mean task, and at least [`LEAST_PATIENCE`].
const SLOWNESS: u32 = 3;
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskState {
    Pending,
    /// A straggler has a second attempt.
    Running(AttemptId, Option<AttemptId>),
    Done(AttemptId, ExecutorId),
}

pub(super) struct Stage {
    pub spec: StageSpec,
    tasks: Vec<TaskState>,
    pending: BTreeSet<usize>,
    done: usize,
    /// `None` until they are asked for, and again once the stage is complete.
    preferences: Option<Preferences>,
    pending_near: HashMap<ExecutorId, BTreeSet<usize>>,
    /// The time that the accepted attempts took, and their number.
    timed: (Duration, u32),
}

impl Stage {
    pub fn new(spec: StageSpec) -> Self {
        let tasks = vec![TaskState::Pending; spec.tasks];
        let pending = (0..spec.tasks).collect();
        let (done, preferences, pending_near, timed) = Default::default();
        Self {
            spec,
            tasks,
            pending,
            done,
            preferences,
            pending_near,
            timed,
        }
    }

    pub fn tasks(&self) -> usize {
        self.tasks.len()
    }

    pub fn task(&self, partition: usize) -> TaskState {
        self.tasks[partition]
    }

    /// The waiting tasks below `limit`: all, or those whose input is `near` an executor.
    pub fn pending(&self, near: Option<ExecutorId>, limit: usize) -> impl Iterator<Item = usize> {
        let pending = near.map_or(Some(&self.pending), |executor| {
            self.pending_near.get(&executor)
        });
        pending
            .into_iter()
            .flatten()
            .copied()
            .take_while(move |partition| *partition < limit)
    }

    /// A stage without tasks only waits for its parents, so it never has.
    pub fn has_started_all(&self) -> bool {
        self.pending.is_empty() && !self.tasks.is_empty()
    }

    pub fn is_complete(&self) -> bool {
        self.done == self.tasks.len()
    }

    pub fn done_on(&self, executor: ExecutorId) -> impl Iterator<Item = usize> {
        (0..self.tasks()).filter(
            move |&task| matches!(self.task(task), TaskState::Done(_, on) if on == executor),
        )
    }

    pub fn locate(&mut self, locate: impl FnOnce() -> Preferences) {
        if self.preferences.is_none() {
            self.preferences = Some(locate());
            self.pending
                .clone()
                .into_iter()
                .for_each(|partition| self.set(partition, TaskState::Pending));
        }
    }

    pub fn note_duration(&mut self, duration: Duration) {
        self.timed = (self.timed.0 + duration, self.timed.1 + 1);
    }

    /// How long a task may run before it gets a second attempt. None does until half of those
    /// started are done.
    pub fn patience(&self) -> Option<Duration> {
        let may_repeat =
            !self.spec.has_effects && 2 * self.done >= self.tasks() - self.pending.len();
        self.timed
            .0
            .checked_div(self.timed.1)
            .filter(|_| may_repeat)
            .map(|mean| LEAST_PATIENCE.max(mean * SLOWNESS))
    }

    pub fn set(&mut self, partition: usize, state: TaskState) {
        let is_done = |state| usize::from(matches!(state, TaskState::Done(..)));
        self.done = self.done + is_done(state)
            - is_done(std::mem::replace(&mut self.tasks[partition], state));
        let preferred = self
            .preferences
            .as_ref()
            .and_then(|preferences| *preferences.get(partition)?);
        let near = preferred.map(|executor| self.pending_near.entry(executor).or_default());
        for pending in near.into_iter().chain([&mut self.pending]) {
            _ = if state == TaskState::Pending {
                pending.insert(partition)
            } else {
                pending.remove(&partition)
            };
        }
        if self.is_complete() {
            (self.preferences, self.pending_near) = Default::default();
        }
    }
}

/// Every stage that reads `ancestor`, directly or not.
pub(super) fn descendants(
    stages: &HashMap<StageId, Stage>,
    ancestor: StageId,
) -> BTreeSet<StageId> {
    let mut later: Vec<StageId> = stages.keys().copied().filter(|&id| id > ancestor).collect();
    later.sort_unstable();
    let mut found = BTreeSet::new();
    for id in later {
        if stages[&id]
            .spec
            .parents
            .iter()
            .any(|parent| *parent == ancestor || found.contains(parent))
        {
            found.insert(id);
        }
    }
    found
}
