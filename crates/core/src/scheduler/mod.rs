//! Decides which task runs next, and what a failure means. Events go in and commands come out:
//! there is no I/O, no clock and no thread here, so any order of failures can be simulated.
//!
//! - A **job** is one action. It owns a *result stage*, whose outputs go to the caller in partition
//!   order.
//! - A **stage** is the work between shuffles. A *map stage* writes one shuffle, is shared by all
//!   jobs that need it, and is remembered until that shuffle is dropped.
//! - A **task** is one partition of one stage. Of its **attempts**, exactly one is accepted.
//! - A **straggler** is a task that runs far longer than the others of its stage. It may get a
//!   **speculative attempt** on another executor, and the first of the two to succeed is accepted.
//! - An **executor** runs attempts in its slots, and holds the outputs of those at map tasks. Local
//!   threads are one.

mod executors;
mod job;
mod messages;
mod placement;
mod recovery;
#[cfg(test)]
mod simulation;
mod stage;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use executors::Executors;
use job::Job;
pub use messages::ExecutorId;
pub(crate) use messages::{
    Attempt, AttemptId, Command, Event, Failure, JobId, LostInput, Outcome, StageId, StageSpec,
};
pub(crate) use placement::Preferences;
use stage::{Stage, TaskState};

/// The state of every job, stage, attempt and executor of one context.
#[derive(Default)]
pub(crate) struct Scheduler {
    /// How many failures of one task fail its job.
    max_attempts: u32,
    executors: Executors,
    stages: HashMap<StageId, Stage>,
    jobs: BTreeMap<JobId, Job>,
    /// Every attempt that holds a slot, even one whose output is no longer wanted.
    running: BTreeMap<AttemptId, Running>,
    /// Indeterminate stages that have lost output, and whose readers have not been outdated yet.
    unrepeatable: BTreeSet<StageId>,
    /// Whether the jobs must work out again which stages they need.
    must_plan: bool,
    /// The time of the last tick.
    now: Duration,
    /// Whether a tick has come since the last launch, so that there may be new stragglers.
    has_ticked: bool,
    next_attempt: AttemptId,
    /// The commands that the current event has led to so far.
    commands: Vec<Command>,
}

/// An attempt that holds a slot.
struct Running {
    attempt: Attempt,
    since: Duration,
    /// The bytes that the attempt counts on.
    memory: usize,
    /// Whether this attempt has lost the race between a straggler and its speculative attempt. If
    /// so, its job and its stage may be gone.
    is_abandoned: bool,
}

impl Scheduler {
    pub fn new(max_attempts: u32) -> Self {
        Self {
            max_attempts,
            ..Self::default()
        }
    }

    /// Takes note of an event. It launches nothing: [`launch`](Self::launch) does.
    pub fn handle(&mut self, event: Event) -> Vec<Command> {
        match event {
            Event::StageDefined(spec) => {
                self.stages
                    .entry(spec.id)
                    .or_insert_with(|| Stage::new(spec));
            }
            Event::StageReleased(stage) => {
                self.stages.remove(&stage);
                self.unrepeatable.remove(&stage);
            }
            Event::JobSubmitted {
                job,
                result,
                window,
            } => {
                self.jobs.insert(job, Job::new(result, window));
                self.must_plan = true;
            }
            Event::ResultTaken(job) => {
                if let Some(job) = self.jobs.get_mut(&job) {
                    job.taken += 1;
                }
            }
            Event::JobCancelled(job) => self.fail(job, Failure::Cancelled),
            Event::AttemptEnded(attempt, outcome) => self.end_attempt(attempt, outcome),
            Event::ExecutorJoined {
                executor,
                slots,
                memory,
            } => self.executors.join(executor, slots, memory),
            Event::ExecutorLost(executor) => {
                self.executors.leave(executor);
                self.lose_outputs_on(executor);
            }
            Event::Tick(now) => {
                self.now = now;
                self.has_ticked = true;
                self.executors.reinstate(now);
            }
        }
        self.plan();
        self.end_jobs();
        std::mem::take(&mut self.commands)
    }

    pub fn is_complete(&self, stage: StageId) -> bool {
        self.stages[&stage].is_complete()
    }

    /// How many tasks a stage has, and the stages whose output they read.
    pub fn shape(&self, stage: StageId) -> (usize, &[StageId]) {
        let stage = &self.stages[&stage];
        (stage.tasks(), &stage.spec.parents)
    }

    /// Whether every parent of a stage is complete.
    fn has_its_input(&self, stage: StageId) -> bool {
        let parents = &self.stages[&stage].spec.parents;
        parents.iter().all(|parent| self.is_complete(*parent))
    }

    /// The job of an attempt that has not been abandoned.
    fn job_of(&mut self, attempt: Attempt) -> &mut Job {
        self.jobs
            .get_mut(&attempt.job)
            .expect("a job outlives its attempts")
    }

    /// The stage of an attempt that has not been abandoned.
    fn stage_of(&mut self, attempt: Attempt) -> &mut Stage {
        self.stages
            .get_mut(&attempt.stage)
            .expect("a stage outlives its jobs")
    }

    /// Frees an attempt's slot, and acts on its outcome unless it was cancelled or abandoned.
    fn end_attempt(&mut self, id: AttemptId, outcome: Outcome) {
        let Some(running) = self.running.remove(&id) else {
            return;
        };
        let attempt = running.attempt;
        self.executors.return_slot(attempt.executor, running.memory);
        if running.is_abandoned {
            return;
        }
        self.job_of(attempt).running -= 1;

        // If the task has a speculative attempt, either of the two may be the one that has ended.
        let stage = self.stage_of(attempt);
        let other_attempt = match stage.task(attempt.partition) {
            TaskState::Running { first, speculative } if first == id => speculative,
            TaskState::Running { first, speculative } if speculative == Some(id) => Some(first),
            // The attempt was cancelled.
            _ => return,
        };
        let state = other_attempt.map_or(TaskState::Pending, TaskState::running_alone);
        stage.set(attempt.partition, state);

        match outcome {
            Outcome::Succeeded => {
                self.accept(attempt, self.now - running.since, other_attempt);
                return;
            }
            Outcome::Failed { is_worth_retrying } => self.count_failure(attempt, is_worth_retrying),
            Outcome::LostInput(input) => self.lose_input(attempt, input),
        }
        if !self.has_its_input(attempt.stage) {
            self.must_plan = true;
        }
    }

    /// Makes `attempt` the one that counts for its task, and abandons the task's other attempt.
    fn accept(&mut self, attempt: Attempt, duration: Duration, other_attempt: Option<AttemptId>) {
        let stage = self.stage_of(attempt);
        let done = TaskState::Done {
            accepted: attempt.id,
            executor: attempt.executor,
        };
        stage.set(attempt.partition, done);
        stage.note_duration(duration);
        self.executors.count_outcome(attempt.executor, false);

        if let Some(id) = other_attempt {
            self.abandon(id);
        }
        self.commands.push(Command::Accept(attempt));

        if self.is_complete(attempt.stage) {
            for job in self.jobs.values_mut() {
                job.stage_completed(attempt.stage);
            }
        }
    }

    /// Stops waiting for an attempt that has lost its race. It keeps its slot until it ends.
    fn abandon(&mut self, id: AttemptId) {
        let Some(loser) = self.running.get_mut(&id) else {
            return;
        };
        loser.is_abandoned = true;
        let attempt = loser.attempt;
        self.job_of(attempt).running -= 1;
        self.commands.push(Command::Abandon(id));
    }

    /// Counts a failed attempt against its task, which may fail the job, or else against its
    /// executor.
    fn count_failure(&mut self, attempt: Attempt, is_worth_retrying: bool) {
        let failures = self.job_of(attempt).count_failure(attempt);
        if !is_worth_retrying || failures >= self.max_attempts {
            // The fault was the job's, and not that of the executors that it was tried on.
            self.executors.reinstate(Duration::MAX);
            self.fail(attempt.job, Failure::Attempt { failures });
        } else if self.executors.count_outcome(attempt.executor, true) {
            self.set_aside(attempt.executor);
        }
    }

    fn set_aside(&mut self, executor: ExecutorId) {
        if self.executors.set_aside(executor, self.now) {
            self.commands.push(Command::SetAside(executor));
        }
    }

    /// Fails a job, unless it has failed or ended already, and cancels its attempts.
    fn fail(&mut self, id: JobId, failure: Failure) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.has_failed) else {
            return;
        };
        job.has_failed = true;
        self.commands.push(Command::FailJob(id, failure));

        let attempts: Vec<Attempt> = self
            .running
            .values()
            .filter(|running| running.attempt.job == id && !running.is_abandoned)
            .map(|running| running.attempt)
            .collect();
        for attempt in attempts {
            let state = self.stages[&attempt.stage].task(attempt.partition);
            // Resetting a task cancels its speculative attempt too.
            if matches!(state, TaskState::Running { first, .. } if first == attempt.id) {
                self.reset_task(attempt.stage, attempt.partition);
            }
        }
    }

    /// Ends each job that is complete or has failed, once it waits for no attempt.
    fn end_jobs(&mut self) {
        let is_over = |_: &JobId, job: &mut Job| {
            job.running == 0 && (job.has_failed || job.is_complete(&self.stages))
        };
        let ended: Vec<(JobId, Job)> = self.jobs.extract_if(.., is_over).collect();
        for (id, job) in ended {
            self.stages.remove(&job.result);
            self.commands.push(Command::EndJob(id));
        }
    }
}
