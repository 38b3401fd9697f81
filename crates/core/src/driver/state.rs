//! All that the driver keeps under its lock.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::Instant,
};

use super::{Capacity, JobRequest, ledger::Ledger, remote_attempt::RemoteAttempt};
use crate::{
    Error,
    events::TaskInfo,
    executor::{Output, Task},
    lineage::{Machines, Shuffle},
    scheduler::{AttemptId, ExecutorId, JobId, Scheduler, StageId},
};

/// The scheduler, and the jobs, shuffles, attempts and executors that its ids stand for.
#[derive(Default)]
pub(super) struct State {
    pub scheduler: Scheduler,
    /// The shuffle of each map stage that the scheduler knows.
    pub shuffles: HashMap<StageId, Weak<Shuffle>>,
    /// A job has the id of its result stage.
    pub jobs: HashMap<JobId, ActiveJob>,
    pub running: HashMap<AttemptId, RunningAttempt>,
    executors: HashMap<ExecutorId, Capacity>,
    pub machines: Machines,
    /// The capacity of all executors together. While there is no executor, it stays as it was.
    capacity: Capacity,
    pub ledger: Ledger,
    /// How often indeterminate output has been lost.
    pub epoch: u64,
    /// How many map outputs have been lost.
    pub losses: u64,
    /// Whether new jobs are refused.
    pub is_stopped: bool,
}

/// A job, from its submission until its caller has seen it end.
pub(super) struct ActiveJob {
    pub request: JobRequest,
    pub started: Instant,
    /// The results that the caller has not taken, by partition.
    pub results: BTreeMap<usize, Output>,
    /// The first error, which ends the job.
    pub error: Option<Error>,
    /// Whether none of its tasks is running or will run.
    pub has_ended: bool,
    /// The partition that the caller is waiting for. Only that result is worth waking the caller.
    pub awaited: Option<usize>,
}

/// An attempt that has been launched, and has not reported its end.
pub(super) struct RunningAttempt {
    pub info: TaskInfo,
    pub place: Place,
}

/// Where an attempt is running.
pub(super) enum Place {
    /// The attempt is on one of this process's threads.
    Local(Task),
    /// The attempt is on an executor.
    Remote(Arc<RemoteAttempt>),
    /// The attempt may run on, but listeners have been told of its end, and nothing is kept for it.
    Abandoned,
}

impl State {
    pub fn new(max_attempts: u32) -> Self {
        Self {
            scheduler: Scheduler::new(max_attempts),
            ..Self::default()
        }
    }

    pub fn job(&mut self, job: JobId) -> &mut ActiveJob {
        let active = self.jobs.get_mut(&job);
        active.expect("a job is kept until its caller has seen it end")
    }

    /// The shuffle that `stage` writes. `None` for a result stage.
    pub fn shuffle(&self, stage: StageId) -> Option<Arc<Shuffle>> {
        self.shuffles.get(&stage).map(alive)
    }

    pub fn capacity(&self) -> Capacity {
        self.capacity
    }

    pub fn has_executor(&self, executor: ExecutorId) -> bool {
        self.executors.contains_key(&executor)
    }

    pub fn add_executor(&mut self, executor: ExecutorId, capacity: Capacity) {
        self.executors.insert(executor, capacity);
        self.update_capacity();
    }

    pub fn remove_executor(&mut self, executor: ExecutorId) {
        self.executors.remove(&executor);
        for executors in self.machines.values_mut() {
            executors.retain(|other| *other != executor);
        }
        self.machines.retain(|_, executors| !executors.is_empty());
        self.update_capacity();
    }

    fn update_capacity(&mut self) {
        if let Some(all) = self.executors.values().copied().reduce(Capacity::and) {
            self.capacity = all;
        }
    }
}

impl ActiveJob {
    pub fn new(request: JobRequest) -> Self {
        Self {
            request,
            started: Instant::now(),
            results: BTreeMap::new(),
            error: None,
            has_ended: false,
            awaited: None,
        }
    }
}

/// The shuffle of a stage that a job still needs.
pub(super) fn alive(shuffle: &Weak<Shuffle>) -> Arc<Shuffle> {
    shuffle.upgrade().expect("a job keeps its lineage alive")
}
