//! Which stages one job still needs, and which of them can run.

use std::collections::{BTreeSet, HashMap, btree_set};

use super::{Attempt, ExecutorId, StageId, stage::Stage};

/// The progress of one action.
pub(super) struct Job {
    /// The job's result stage.
    pub result: StageId,
    /// How many results the caller has taken.
    pub taken: usize,
    /// How many running attempts the job must wait for before it ends.
    pub running: usize,
    pub has_failed: bool,
    /// How many partitions the result tasks may run ahead of the results taken.
    window: usize,
    /// The incomplete stages that the result depends on, itself included.
    needed: HashMap<StageId, Need>,
    /// The needed stages that wait for no parent.
    ready: BTreeSet<StageId>,
    /// The executor of each failed attempt, by stage and partition.
    failures: HashMap<(StageId, usize), Vec<ExecutorId>>,
    /// How often this job has found an output lost, by stage and partition.
    losses: HashMap<(StageId, usize), u32>,
}

/// A needed stage's place among the other stages that its job needs.
#[derive(Default)]
struct Need {
    incomplete_parents: usize,
    /// The stages that wait for this one.
    children: Vec<StageId>,
}

impl Job {
    pub fn new(result: StageId, window: usize) -> Self {
        Self {
            result,
            taken: 0,
            running: 0,
            has_failed: false,
            window,
            needed: HashMap::new(),
            ready: BTreeSet::new(),
            failures: HashMap::new(),
            losses: HashMap::new(),
        }
    }

    /// Works out afresh what is needed. A stage with no task left to start hides all that lies
    /// behind it.
    pub fn plan(&mut self, stages: &HashMap<StageId, Stage>) {
        self.needed = HashMap::from([(self.result, Need::default())]);
        self.ready.clear();
        let mut stack = vec![self.result];
        while let Some(id) = stack.pop() {
            let stage = &stages[&id];
            let mut incomplete_parents = 0;
            if !stage.has_started_all() {
                for &parent in &stage.spec.parents {
                    if stages[&parent].is_complete() {
                        continue;
                    }
                    incomplete_parents += 1;
                    if !self.needed.contains_key(&parent) {
                        stack.push(parent);
                    }
                    self.needed.entry(parent).or_default().children.push(id);
                }
            }

            self.needed.entry(id).or_default().incomplete_parents = incomplete_parents;
            if incomplete_parents == 0 {
                self.ready.insert(id);
            }
        }
    }

    /// Notes that a stage is complete, which may make the stages that wait for it ready.
    pub fn stage_completed(&mut self, stage: StageId) {
        self.ready.remove(&stage);
        let Some(completed) = self.needed.remove(&stage) else {
            return;
        };
        for child in completed.children {
            if let Some(need) = self.needed.get_mut(&child) {
                need.incomplete_parents -= 1;
                if need.incomplete_parents == 0 {
                    self.ready.insert(child);
                }
            }
        }
    }

    /// Whether all the job's work is done. A result stage without tasks only asks for its parents,
    /// so it is done when they are.
    pub fn is_complete(&self, stages: &HashMap<StageId, Stage>) -> bool {
        let result = &stages[&self.result];
        result.is_complete() && (result.tasks() > 0 || self.ready.contains(&self.result))
    }

    pub fn needs(&self, stage: StageId) -> bool {
        !self.has_failed && self.needed.contains_key(&stage)
    }

    /// The stages whose tasks may start, each with the partition at which they must stop for now.
    pub fn ready_stages(&self) -> impl Iterator<Item = (StageId, usize)> {
        let limit = |stage| {
            if stage == self.result {
                self.taken.saturating_add(self.window)
            } else {
                usize::MAX
            }
        };
        // A job that has failed starts nothing.
        let ready = if self.has_failed {
            btree_set::Iter::default()
        } else {
            self.ready.iter()
        };
        ready.map(move |&stage| (stage, limit(stage)))
    }

    /// The executor of each attempt at a task that has failed in this job.
    pub fn failed_on(&self, stage: StageId, partition: usize) -> &[ExecutorId] {
        self.failures
            .get(&(stage, partition))
            .map_or(&[], Vec::as_slice)
    }

    /// Notes that an attempt has failed, and returns how often its task has.
    pub fn count_failure(&mut self, attempt: Attempt) -> u32 {
        let tried = self
            .failures
            .entry((attempt.stage, attempt.partition))
            .or_default();
        tried.push(attempt.executor);
        tried.len() as u32
    }

    /// Notes that a task's output was found lost, and returns how often it has been.
    pub fn count_loss(&mut self, stage: StageId, partition: usize) -> u32 {
        let losses = self.losses.entry((stage, partition)).or_default();
        *losses += 1;
        *losses
    }
}
