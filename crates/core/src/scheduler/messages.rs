//! What the scheduler hears and says.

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attempt {
    pub id: AttemptId,
    pub job: JobId,
    pub stage: StageId,
    pub partition: usize,
    /// How many attempts at this task have failed in this job.
    pub number: u32,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Succeeded,
    Failed {
        is_worth_retrying: bool,
    },
    /// It could not read the output that `producer` made, or found none. That is no fault of this task.
    LostInput {
        stage: StageId,
        partition: usize,
        producer: Option<AttemptId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Launch(Attempt),
    /// Stop it if possible. Its end is still reported, and is ignored.
    Cancel(AttemptId),
    /// The attempt that has just ended is the one that counts.
    Accept(Attempt),
    /// Drop an accepted output.
    Forget {
        stage: StageId,
        partition: usize,
    },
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
