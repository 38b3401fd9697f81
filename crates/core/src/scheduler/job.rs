//! Which stages one job still needs, and which of them can run.

use std::collections::{BTreeSet, HashMap};

use super::{StageId, stage::Stage};

pub(super) struct Job {
    pub result: StageId,
    pub taken: usize,
    pub running: usize,
    pub has_failed: bool,
    window: usize,
    /// The incomplete stages that the result depends on, itself included.
    needed: HashMap<StageId, Need>,
    /// Those whose parents are all complete.
    ready: BTreeSet<StageId>,
    failures: HashMap<(StageId, usize), u32>,
    losses: HashMap<(StageId, usize), u32>,
}

#[derive(Default)]
struct Need {
    incomplete_parents: usize,
    children: Vec<StageId>,
}

impl Job {
    pub fn new(result: StageId, window: usize, stages: &HashMap<StageId, Stage>) -> Self {
        let (needed, ready, failures, losses) = Default::default();
        let mut job = Self { result, taken: 0, running: 0, has_failed: false, window, needed, ready, failures, losses };
        job.plan(stages);
        job
    }

    /// Works out afresh what is needed. A complete stage hides all that lies behind it.
    pub fn plan(&mut self, stages: &HashMap<StageId, Stage>) {
        self.needed = HashMap::from([(self.result, Need::default())]);
        self.ready.clear();
        let mut stack = vec![self.result];
        while let Some(id) = stack.pop() {
            let mut incomplete_parents = 0;
            for &parent in stages[&id].parents.iter().filter(|parent| !stages[parent].is_complete()) {
                incomplete_parents += 1;
                let first_seen = || {
                    stack.push(parent);
                    Need::default()
                };
                self.needed.entry(parent).or_insert_with(first_seen).children.push(id);
            }
            self.needed.entry(id).or_default().incomplete_parents = incomplete_parents;
            if incomplete_parents == 0 {
                self.ready.insert(id);
            }
        }
    }

    pub fn stage_completed(&mut self, stage: StageId) {
        self.ready.remove(&stage);
        for child in self.needed.remove(&stage).into_iter().flat_map(|need| need.children) {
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

    pub fn next_task(&self, stages: &HashMap<StageId, Stage>) -> Option<(StageId, usize)> {
        let is_in_window = |&(stage, partition): &(StageId, usize)| {
            stage != self.result || partition < self.taken.saturating_add(self.window)
        };
        let pending = self.ready.iter().filter_map(|stage| Some((*stage, stages[stage].first_pending()?)));
        pending.take_while(|_| !self.has_failed).find(is_in_window)
    }

    pub fn failures(&self, stage: StageId, partition: usize) -> u32 {
        self.failures.get(&(stage, partition)).copied().unwrap_or(0)
    }

    pub fn count_failure(&mut self, stage: StageId, partition: usize) -> u32 {
        *self.failures.entry((stage, partition)).and_modify(|count| *count += 1).or_insert(1)
    }

    pub fn count_loss(&mut self, stage: StageId, partition: usize) -> u32 {
        *self.losses.entry((stage, partition)).and_modify(|count| *count += 1).or_insert(1)
    }
}
