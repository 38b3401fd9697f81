//! What a thread that runs actions has waited for, and has computed between its jobs.
//!
//! Lineage tells which stages a stage reads. It does not tell that a planner looked at one job before
//! it started the next, so listeners learn that from here. With it they can find a critical path.

use std::{cell::RefCell, mem, ptr, time::Duration};

use fatwood_shuffle::internal::cpu_time_of_thread;

use super::Driver;
use crate::scheduler::JobId;

thread_local! {
    static CALLER: RefCell<Option<Caller>> = const { RefCell::new(None) };
}

/// How far a sequence of actions has come.
#[derive(Default)]
pub(crate) struct Progress {
    /// The jobs whose end it has seen last. There are several where branches have met.
    pub after: Vec<JobId>,
    /// The processor time that it has used, and that no event has reported yet.
    pub unreported: Duration,
}

/// The progress of one thread.
struct Caller {
    /// The address of the driver whose jobs are meant.
    driver: usize,
    progress: Progress,
    /// The thread's processor time when `progress` was last brought up to date.
    counted_until: Duration,
}

impl Progress {
    /// The start of a branch that goes on from here.
    pub fn branch(&self) -> Self {
        Self {
            after: self.after.clone(),
            unreported: Duration::ZERO,
        }
    }

    /// Notes that what follows waits for `branch` too.
    pub fn wait_for(&mut self, branch: Self) {
        for job in branch.after {
            if !self.after.contains(&job) {
                self.after.push(job);
            }
        }
        self.unreported += branch.unreported;
    }
}

impl Driver {
    /// Takes this thread's progress from it. That is empty if nothing listens.
    pub fn suspend(&self) -> Progress {
        match CALLER.take() {
            Some(mut caller) if caller.driver == ptr::from_ref(self).addr() => {
                caller.progress.unreported += cpu_time_of_thread() - caller.counted_until;
                caller.progress
            }
            _ => Progress::default(),
        }
    }

    /// Has this thread go on from `progress`.
    pub fn resume(&self, progress: Progress) {
        if !self.listeners.is_empty() {
            CALLER.set(Some(Caller {
                driver: ptr::from_ref(self).addr(),
                progress,
                counted_until: cpu_time_of_thread(),
            }));
        }
    }

    /// What this thread has done before the job that it is starting.
    pub(super) fn progress_before_job(&self) -> Progress {
        let progress = self.suspend();
        self.resume(progress.branch());
        progress
    }

    /// Notes that this thread has seen `job` end, and gives the processor time that it has used
    /// while the job ran.
    pub(super) fn time_during(&self, job: JobId) -> Duration {
        let mut progress = self.suspend();
        let time = mem::take(&mut progress.unreported);
        progress.after = vec![job];
        self.resume(progress);
        time
    }
}
