//! The state of one stage's tasks.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use super::{AttemptId, ExecutorId, Preferences, StageId, StageSpec};

/// A straggler has run this many times as long as the mean task, and at least
/// [`MIN_STRAGGLER_TIME`].
const STRAGGLER_FACTOR: u32 = 3;
const MIN_STRAGGLER_TIME: Duration = Duration::from_secs(2);

/// How far one task has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskState {
    Pending,
    Running {
        /// The older of the task's running attempts.
        first: AttemptId,
        /// The speculative attempt that races `first`, if that is a straggler.
        speculative: Option<AttemptId>,
    },
    Done {
        accepted: AttemptId,
        /// The executor that ran the accepted attempt.
        executor: ExecutorId,
    },
}

impl TaskState {
    /// The state of a task that has one running attempt, and no speculative one.
    pub fn running_alone(attempt: AttemptId) -> Self {
        Self::Running {
            first: attempt,
            speculative: None,
        }
    }
}

/// A stage, with the state of each of its tasks.
pub(super) struct Stage {
    pub spec: StageSpec,
    tasks: Vec<TaskState>,
    /// The partitions whose tasks wait for a slot.
    pending: BTreeSet<usize>,
    /// How many tasks are done.
    done: usize,
    /// Where each task's input is. `None` until that is asked for, and again once the stage is
    /// complete.
    preferences: Option<Preferences>,
    /// The pending partitions, by the executor that holds most of their input.
    pending_near: HashMap<ExecutorId, BTreeSet<usize>>,
    /// The time that all accepted attempts took together.
    accepted_time: Duration,
    /// How many attempts have been accepted, even if their output was lost later.
    accepted_attempts: u32,
}

impl Stage {
    pub fn new(spec: StageSpec) -> Self {
        Self {
            tasks: vec![TaskState::Pending; spec.tasks],
            pending: (0..spec.tasks).collect(),
            done: 0,
            preferences: None,
            pending_near: HashMap::new(),
            accepted_time: Duration::ZERO,
            accepted_attempts: 0,
            spec,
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
        let pending = match near {
            Some(executor) => self.pending_near.get(&executor),
            None => Some(&self.pending),
        };
        pending
            .into_iter()
            .flatten()
            .copied()
            .take_while(move |partition| *partition < limit)
    }

    /// Whether no task is left to start. It is false for a stage without tasks, which only waits
    /// for its parents.
    pub fn has_started_all(&self) -> bool {
        self.pending.is_empty() && !self.tasks.is_empty()
    }

    pub fn is_complete(&self) -> bool {
        self.done == self.tasks.len()
    }

    /// The partitions whose accepted attempts ran on `executor`.
    pub fn done_on(&self, executor: ExecutorId) -> impl Iterator<Item = usize> {
        (0..self.tasks()).filter(move |&partition| match self.task(partition) {
            TaskState::Done {
                executor: holder, ..
            } => holder == executor,
            _ => false,
        })
    }

    /// Asks `locate` where each task's input is, unless that is known already.
    pub fn locate(&mut self, locate: impl FnOnce() -> Preferences) {
        if self.preferences.is_some() {
            return;
        }
        self.preferences = Some(locate());
        // Setting each state again fills `pending_near`.
        for partition in self.pending.clone() {
            self.set(partition, TaskState::Pending);
        }
    }

    /// Notes how long an accepted attempt took.
    pub fn note_duration(&mut self, duration: Duration) {
        self.accepted_time += duration;
        self.accepted_attempts += 1;
    }

    /// How long a task may run before it gets a speculative attempt. `None` if the tasks have
    /// effects, and until half of those started are done.
    pub fn straggler_threshold(&self) -> Option<Duration> {
        let started = self.tasks() - self.pending.len();
        if self.spec.has_effects || 2 * self.done < started {
            return None;
        }
        let mean = self.accepted_time.checked_div(self.accepted_attempts)?;
        Some(MIN_STRAGGLER_TIME.max(mean * STRAGGLER_FACTOR))
    }

    /// Changes a task's state, and keeps the count of done tasks and the pending sets in step.
    pub fn set(&mut self, partition: usize, state: TaskState) {
        let previous = std::mem::replace(&mut self.tasks[partition], state);
        if matches!(previous, TaskState::Done { .. }) {
            self.done -= 1;
        }
        if matches!(state, TaskState::Done { .. }) {
            self.done += 1;
        }

        let update = |pending: &mut BTreeSet<usize>| {
            if state == TaskState::Pending {
                pending.insert(partition);
            } else {
                pending.remove(&partition);
            }
        };
        update(&mut self.pending);
        if let Some(executor) = self.preferred_executor(partition) {
            update(self.pending_near.entry(executor).or_default());
        }

        if self.is_complete() {
            self.preferences = None;
            self.pending_near = HashMap::new();
        }
    }

    fn preferred_executor(&self, partition: usize) -> Option<ExecutorId> {
        *self.preferences.as_ref()?.get(partition)?
    }
}

/// Every stage that reads `ancestor`, directly or not.
pub(super) fn descendants(
    stages: &HashMap<StageId, Stage>,
    ancestor: StageId,
) -> BTreeSet<StageId> {
    // A stage's id is higher than its parents', so one pass in the order of the ids finds them all.
    let mut later: Vec<StageId> = stages.keys().copied().filter(|&id| id > ancestor).collect();
    later.sort_unstable();
    let mut readers = BTreeSet::new();
    for id in later {
        let parents = &stages[&id].spec.parents;
        if parents
            .iter()
            .any(|parent| *parent == ancestor || readers.contains(parent))
        {
            readers.insert(id);
        }
    }
    readers
}
