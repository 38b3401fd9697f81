//! Which stages one job still needs, and which of them can run.

use std::collections::{BTreeSet, HashMap};

use super::{Attempt, ExecutorId, StageId, stage::Stage};

pub(super) struct Job {
    pub result: StageId,
    pub taken: usize,
    pub running: usize,
    pub has_failed: bool,
    window: usize,
    /// The incomplete stages that the result depends on, itself included.
    needed: HashMap<StageId, Need>,
    /// Those that wait for no parent.
    ready: BTreeSet<StageId>,
    /// Where each task has failed.
    failures: HashMap<(StageId, usize), Vec<ExecutorId>>,
    losses: HashMap<(StageId, usize), u32>,
}

#[derive(Default)]
struct Need {
    incomplete_parents: usize,
    children: Vec<StageId>,
}

impl Job {
    pub fn new(result: StageId, window: usize) -> Self {
        let (needed, ready, failures, losses) = Default::default();
        Self {
            result,
            taken: 0,
            running: 0,
            has_failed: false,
            window,
            needed,
            ready,
            failures,
            losses,
        }
    }

    /// Works out afresh what is needed. A stage with no task left to start hides all that lies
    /// behind it.
    pub fn plan(&mut self, stages: &HashMap<StageId, Stage>) {
        self.needed = HashMap::from([(self.result, Need::default())]);
        self.ready.clear();
        let mut stack = vec![self.result];
        while let Some(id) = stack.pop() {
            let mut incomplete_parents = 0;
            let parents = if stages[&id].has_started_all() {
                &[][..]
            } else {
                &stages[&id].spec.parents
            };
            for &parent in parents
                .iter()
                .filter(|parent| !stages[parent].is_complete())
            {
                incomplete_parents += 1;
                let first_seen = || {
                    stack.push(parent);
                    Need::default()
                };
                self.needed
                    .entry(parent)
                    .or_insert_with(first_seen)
                    .children
                    .push(id);
            }
            self.needed.entry(id).or_default().incomplete_parents = incomplete_parents;
            if incomplete_parents == 0 {
                self.ready.insert(id);
            }
        }
    }

    pub fn stage_completed(&mut self, stage: StageId) {
        self.ready.remove(&stage);
        for child in self
            .needed
            .remove(&stage)
            .into_iter()
            .flat_map(|need| need.children)
        {
            if let Some(need) = self.needed.get_mut(&child) {
                need.incomplete_parents -= 1;
                if need.incomplete_parents == 0 {
                    self.ready.insert(child);
                }
            }
        }
    }

    /// A result stage without tasks only asks for its parents.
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
        self.ready
            .iter()
            .take_while(|_| !self.has_failed)
            .map(move |&stage| (stage, limit(stage)))
    }

    pub fn failed_on(&self, stage: StageId, partition: usize) -> &[ExecutorId] {
        self.failures
            .get(&(stage, partition))
            .map_or(&[], Vec::as_slice)
    }

    pub fn count_failure(&mut self, attempt: Attempt) -> u32 {
        let tried = self
            .failures
            .entry((attempt.stage, attempt.partition))
            .or_default();
        tried.push(attempt.executor);
        tried.len() as u32
    }

    pub fn count_loss(&mut self, stage: StageId, partition: usize) -> u32 {
        *self
            .losses
            .entry((stage, partition))
            .and_modify(|count| *count += 1)
            .or_insert(1)
    }
}
