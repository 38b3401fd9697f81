//! What the scheduler hears and says.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// No number is used twice in one context.
pub type ExecutorId = u32;
pub(crate) type JobId = u64;
pub(crate) type StageId = u64;
pub(crate) type AttemptId = u64;

#[derive(Clone, Debug)]
pub(crate) struct StageSpec {
    /// Higher than its parents'.
    pub id: StageId,
    pub tasks: usize,
    pub parents: Vec<StageId>,
    /// Whether running a task again may give other records.
    pub is_indeterminate: bool,
    pub is_result: bool,
    /// Whether its tasks run for what they do outside, so that only a failure may repeat one.
    pub has_effects: bool,
}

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

#[derive(Debug)]
pub(crate) enum Event {
    /// Defining a stage again changes nothing.
    StageDefined(StageSpec),
    /// No job can ask for this map stage any more.
    StageReleased(StageId),
    /// Result tasks run at most `window` partitions ahead of the results taken.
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
    },
    /// The end of each of its attempts follows, before anything is launched.
    ExecutorLost(ExecutorId),
    /// The time, from any fixed start. Without ticks, no task is a straggler.
    Tick(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Succeeded,
    Failed {
        is_worth_retrying: bool,
    },
    /// That is no fault of this task.
    LostInput(LostInput),
}

/// A task could not read the output that `producer` made, or found none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LostInput {
    pub stage: StageId,
    pub partition: usize,
    pub producer: Option<AttemptId>,
    /// The executor that holds it did not answer at all.
    pub is_cut_off: bool,
}

#[derive(Debug)]
pub(crate) enum Command {
    /// Stop it if possible. Its end is still reported, and is ignored.
    Cancel(AttemptId),
    /// Stop it if possible. Another attempt has won, so its job does not wait for it.
    Abandon(AttemptId),
    /// The attempt that has just ended is the one that counts.
    Accept(Attempt),
    /// Drop an accepted output.
    Forget { stage: StageId, partition: usize },
    /// Indeterminate output will be made again, so all that these stages have made from it is void.
    Outdate(Vec<StageId>),
    /// It gets no tasks for a while.
    SetAside(ExecutorId),
    /// The job will not succeed. [`Command::EndJob`] follows.
    FailJob(JobId, Failure),
    /// None of its attempts runs any more.
    EndJob(JobId),
}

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
