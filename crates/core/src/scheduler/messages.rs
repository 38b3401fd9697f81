//! The events that go into the scheduler, and the commands that come out of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// An executor's number. No number is used twice in one context.
pub type ExecutorId = u32;
pub(crate) type JobId = u64;
pub(crate) type StageId = u64;
pub(crate) type AttemptId = u64;

/// All that the scheduler is told about a stage.
#[derive(Clone, Debug)]
pub(crate) struct StageSpec {
    /// The stage's number, which is higher than those of its parents.
    pub id: StageId,
    pub tasks: usize,
    pub parents: Vec<StageId>,
    /// Whether running a task again may give other records.
    pub is_indeterminate: bool,
    /// Whether the outputs go to a job's caller, and not into a shuffle.
    pub is_result: bool,
    /// Whether the tasks run for what they do outside, so that only a failure may repeat one.
    pub has_effects: bool,
    /// The bytes that each task counts on, however many threads share its executor's budget.
    pub task_memory: usize,
}

/// One run of a task on one executor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attempt {
    pub id: AttemptId,
    pub job: JobId,
    pub stage: StageId,
    pub partition: usize,
    /// How many attempts at this task have failed in this job.
    pub number: u32,
    pub executor: ExecutorId,
}

/// News for the scheduler.
#[derive(Debug)]
pub(crate) enum Event {
    /// A stage exists. Defining it again changes nothing.
    StageDefined(StageSpec),
    /// No job can ask for this map stage any more.
    StageReleased(StageId),
    /// A job has begun. Its result tasks run at most `window` partitions ahead of the results
    /// taken.
    JobSubmitted {
        job: JobId,
        result: StageId,
        window: usize,
    },
    /// The caller has taken the next result, which can no longer be withdrawn.
    ResultTaken(JobId),
    JobCancelled(JobId),
    AttemptEnded(AttemptId, Outcome),
    ExecutorJoined {
        executor: ExecutorId,
        slots: usize,
        /// The executor's budget, in bytes.
        memory: usize,
    },
    /// An executor is gone. The end of each of its attempts follows, before anything is launched.
    ExecutorLost(ExecutorId),
    /// The time, from any fixed start. Without ticks, no task is a straggler.
    Tick(Duration),
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Succeeded,
    Failed {
        is_worth_retrying: bool,
    },
    /// The attempt could not read its input, which is no fault of its task.
    LostInput(LostInput),
}

/// A task could not read the output that `producer` made, or found none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LostInput {
    pub stage: StageId,
    pub partition: usize,
    pub producer: Option<AttemptId>,
    /// Whether the executor that holds the output did not answer at all.
    pub is_cut_off: bool,
}

/// What the scheduler asks the driver to do.
#[derive(Debug)]
pub(crate) enum Command {
    /// Stop an attempt if possible. Its end is still reported, and is ignored.
    Cancel(AttemptId),
    /// Stop an attempt if possible. Another attempt at its task has won, so its job does not wait
    /// for it.
    Abandon(AttemptId),
    /// The attempt that has just ended is the one that counts.
    Accept(Attempt),
    /// Drop an accepted output.
    Forget { stage: StageId, partition: usize },
    /// Indeterminate output will be made again, so all that these stages have made from it is void.
    Outdate(Vec<StageId>),
    /// An executor gets no tasks for a while.
    SetAside(ExecutorId),
    /// The job will not succeed. [`Command::EndJob`] follows.
    FailJob(JobId, Failure),
    /// The job is over, and waits for none of its attempts any more.
    EndJob(JobId),
}

/// Why a job has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The attempt that has just ended has the error.
    Attempt {
        failures: u32,
    },
    /// Results have gone out that rest on a lost, indeterminate output.
    ResultsOutdated,
    Cancelled,
}
