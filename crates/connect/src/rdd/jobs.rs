//! The recent jobs and their stages, for PySpark's `StatusTracker`.

use std::collections::BTreeMap;

use fatwood_core::events::Event;
use parking_lot::Mutex;
use serde::Serialize;

/// How many jobs are remembered.
const MAX_JOBS: usize = 1000;
/// What stands around the name of a job's group, in the name of its action.
const GROUP_MARKS: [&str; 2] = ["collect for «", "»"];

#[derive(Default)]
pub struct Jobs(Mutex<BTreeMap<u64, JobStatus>>);

#[derive(Serialize)]
struct JobStatus {
    group: Option<String>,
    status: &'static str,
    stages: BTreeMap<u64, StageStatus>,
}

#[derive(Default, Serialize)]
struct StageStatus {
    name: String,
    tasks: usize,
    active: usize,
    completed: usize,
    failed: usize,
}

impl Jobs {
    /// The name of the action for a job of this `group`.
    pub fn action_in(group: Option<&str>) -> String {
        let [start, end] = GROUP_MARKS;
        group.map_or_else(
            || "collect".to_owned(),
            |group| format!("{start}{group}{end}"),
        )
    }

    pub fn hear(&self, event: &Event) {
        let mut jobs = self.0.lock();
        match event {
            Event::JobStarted { job, action, .. } => {
                let [start, end] = GROUP_MARKS;
                let group = action
                    .strip_prefix(start)
                    .and_then(|rest| rest.rsplit_once(end));
                let status = JobStatus {
                    group: group.map(|(group, _)| group.to_owned()),
                    status: "RUNNING",
                    stages: BTreeMap::new(),
                };
                jobs.insert(*job, status);
                if jobs.len() > MAX_JOBS {
                    jobs.pop_first();
                }
            }
            Event::StageStarted {
                job,
                stage,
                name,
                tasks,
                ..
            } if let Some(job) = jobs.get_mut(job) => {
                let stage = job.stages.entry(*stage).or_default();
                stage.name = name.to_string();
                stage.tasks = *tasks;
            }
            Event::TaskStarted { task, .. } if let Some(job) = jobs.get_mut(&task.job) => {
                job.stages.entry(task.stage).or_default().active += 1;
            }
            Event::TaskEnded { task, error, .. } if let Some(job) = jobs.get_mut(&task.job) => {
                let stage = job.stages.entry(task.stage).or_default();
                stage.active = stage.active.saturating_sub(1);
                match error {
                    Some(_) => stage.failed += 1,
                    None => stage.completed += 1,
                }
            }
            Event::JobEnded { job, error, .. } if let Some(job) = jobs.get_mut(job) => {
                job.status = if error.is_some() {
                    "FAILED"
                } else {
                    "SUCCEEDED"
                };
            }
            _ => {}
        }
    }

    pub fn as_json(&self) -> serde_json::Value {
        serde_json::json!(*self.0.lock())
    }
}
