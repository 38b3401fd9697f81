//! What a listener is told. Register one with [`ContextBuilder::listener`](crate::ContextBuilder::listener).

use std::{sync::Arc, time::Duration};

/// Something that happened in a job. All of a job's events are delivered before its action returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// An action began.
    #[non_exhaustive]
    JobStarted {
        /// Its number in this context.
        job: u64,
    },
    /// An attempt at a task ended, well or badly.
    #[non_exhaustive]
    TaskEnded {
        /// Which attempt.
        task: TaskInfo,
        /// What it did.
        figures: TaskFigures,
        /// Why it failed, if it did.
        error: Option<crate::Error>,
    },
    /// An action ended, and none of its tasks still runs.
    #[non_exhaustive]
    JobEnded {
        /// Its number in this context.
        job: u64,
    },
}

/// One attempt at one partition of one stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskInfo {
    /// The job that started it.
    pub job: u64,
    /// The stage's number in this context.
    pub stage: u64,
    /// The stage's last step.
    pub stage_name: Arc<str>,
    /// The partition.
    pub partition: usize,
    /// How many attempts at this task have failed in this job so far.
    pub attempt: u32,
}

/// What one attempt did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct TaskFigures {
    /// How long it ran.
    pub duration: Duration,
    /// Records read from files.
    pub records_read: u64,
    /// Records read from shuffles.
    pub shuffle_records_read: u64,
    /// Records written to blocks.
    pub shuffle_records_written: u64,
    /// Their size in memory.
    pub shuffle_bytes_written: u64,
    /// The compressed size of the blocks that went straight to disk.
    pub disk_bytes_written: u64,
}
