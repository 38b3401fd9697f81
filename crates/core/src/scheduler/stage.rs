//! The state of one stage's tasks.

use std::collections::{BTreeSet, HashMap};

use super::{AttemptId, StageId, StageSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskState {
    Pending,
    Running(AttemptId),
    Done(AttemptId),
}

pub(super) struct Stage {
    pub parents: Vec<StageId>,
    pub is_indeterminate: bool,
    tasks: Vec<TaskState>,
    pending: BTreeSet<usize>,
    done: usize,
}

impl Stage {
    pub fn new(spec: StageSpec) -> Self {
        let StageSpec { parents, is_indeterminate, tasks, .. } = spec;
        Self {
            parents,
            is_indeterminate,
            tasks: vec![TaskState::Pending; tasks],
            pending: (0..tasks).collect(),
            done: 0,
        }
    }

    pub fn tasks(&self) -> usize {
        self.tasks.len()
    }

    pub fn task(&self, partition: usize) -> TaskState {
        self.tasks[partition]
    }

    pub fn first_pending(&self) -> Option<usize> {
        self.pending.first().copied()
    }

    pub fn is_complete(&self) -> bool {
        self.done == self.tasks.len()
    }

    pub fn set(&mut self, partition: usize, state: TaskState) {
        match std::mem::replace(&mut self.tasks[partition], state) {
            TaskState::Pending => _ = self.pending.remove(&partition),
            TaskState::Running(_) => {}
            TaskState::Done(_) => self.done -= 1,
        }
        match state {
            TaskState::Pending => _ = self.pending.insert(partition),
            TaskState::Running(_) => {}
            TaskState::Done(_) => self.done += 1,
        }
    }
}

/// Every stage that reads `ancestor`, directly or not.
pub(super) fn descendants(stages: &HashMap<StageId, Stage>, ancestor: StageId) -> BTreeSet<StageId> {
    let mut later: Vec<StageId> = stages.keys().copied().filter(|&id| id > ancestor).collect();
    later.sort_unstable();
    let mut found = BTreeSet::new();
    for id in later {
        if stages[&id].parents.iter().any(|parent| *parent == ancestor || found.contains(parent)) {
            found.insert(id);
        }
    }
    found
}
