//! Decides which task runs next, and what a failure means. Events go in and commands come out:
//! there is no I/O, no clock and no thread here, so any order of failures can be simulated.
//!
//! - A **job** is one action. It owns a *result stage*, whose outputs go to the caller in partition
//!   order.
//! - A **stage** is the work between shuffles. A *map stage* writes one shuffle, is shared by all
//!   jobs that need it, and is remembered until that shuffle is dropped.
//! - A **task** is one partition of one stage. Of its **attempts**, exactly one is accepted.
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

#[derive(Default)]
pub(crate) struct Scheduler {
    max_attempts: u32,
    executors: Executors,
    stages: HashMap<StageId, Stage>,
    jobs: BTreeMap<JobId, Job>,
    /// Every attempt that holds a slot, even one whose output is no longer wanted.
    running: BTreeMap<AttemptId, Running>,
    /// Indeterminate stages that have lost output, and whose readers have not been outdated yet.
    unrepeatable: BTreeSet<StageId>,
    must_plan: bool,
    /// The time of the last tick.
    now: Duration,
    has_ticked: bool,
    next_attempt: AttemptId,
    commands: Vec<Command>,
}

struct Running {
    attempt: Attempt,
    since: Duration,
    /// Its twin has won. Its job and its stage may be gone.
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
            Event::ExecutorJoined { executor, slots } => self.executors.join(executor, slots),
            Event::ExecutorLost(executor) => {
                self.executors.leave(executor);
                self.lose_outputs_on(executor);
            }
            Event::Tick(now) => {
                (self.now, self.has_ticked) = (now, true);
                self.executors.pardon(now);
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
        (
            self.stages[&stage].tasks(),
            &self.stages[&stage].spec.parents,
        )
    }

    fn has_its_input(&self, stage: StageId) -> bool {
        self.stages[&stage]
            .spec
            .parents
            .iter()
            .all(|parent| self.is_complete(*parent))
    }

    fn end_attempt(&mut self, id: AttemptId, outcome: Outcome) {
        let Some(Running {
            attempt,
            since,
            is_abandoned,
        }) = self.running.remove(&id)
        else {
            return;
        };
        self.executors.return_slot(attempt.executor);
        if is_abandoned {
            return;
        }
        self.jobs
            .get_mut(&attempt.job)
            .expect("a job outlives its attempts")
            .running -= 1;
        let stage = self
            .stages
            .get_mut(&attempt.stage)
            .expect("a stage outlives its jobs");
        let twin = match stage.task(attempt.partition) {
            TaskState::Running(first, second) if first == id => second,
            TaskState::Running(first, second) if second == Some(id) => Some(first),
            _ => return,
        };
        stage.set(
            attempt.partition,
            twin.map_or(TaskState::Pending, |twin| TaskState::Running(twin, None)),
        );
        match outcome {
            Outcome::Succeeded => return self.accept(attempt, self.now - since, twin),
            Outcome::Failed { is_worth_retrying } => self.count_failure(attempt, is_worth_retrying),
            Outcome::LostInput(input) => self.lose_input(attempt, input),
        }
        self.must_plan |= !self.has_its_input(attempt.stage);
    }

    fn accept(&mut self, attempt: Attempt, duration: Duration, twin: Option<AttemptId>) {
        let stage = self
            .stages
            .get_mut(&attempt.stage)
            .expect("a stage outlives its jobs");
        stage.set(
            attempt.partition,
            TaskState::Done(attempt.id, attempt.executor),
        );
        stage.note_duration(duration);
        self.executors.count_outcome(attempt.executor, false);
        if let Some(loser) = twin.and_then(|twin| self.running.get_mut(&twin)) {
            loser.is_abandoned = true;
            self.jobs
                .get_mut(&loser.attempt.job)
                .expect("a job outlives its attempts")
                .running -= 1;
            self.commands.push(Command::Abandon(loser.attempt.id));
        }
        self.commands.push(Command::Accept(attempt));
        if stage.is_complete() {
            self.jobs
                .values_mut()
                .for_each(|job| job.stage_completed(attempt.stage));
        }
    }

    fn count_failure(&mut self, attempt: Attempt, is_worth_retrying: bool) {
        let failures = self
            .jobs
            .get_mut(&attempt.job)
            .expect("a job outlives its attempts")
            .count_failure(attempt);
        if !is_worth_retrying || failures >= self.max_attempts {
            // The fault was the job's, and not that of the executors that it was tried on.
            self.executors.pardon(Duration::MAX);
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

    fn fail(&mut self, id: JobId, failure: Failure) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.has_failed) else {
            return;
        };
        job.has_failed = true;
        self.commands.push(Command::FailJob(id, failure));
        let own = self
            .running
            .values()
            .filter(|running| running.attempt.job == id && !running.is_abandoned);
        for attempt in own.map(|running| running.attempt).collect::<Vec<_>>() {
            let state = self.stages[&attempt.stage].task(attempt.partition);
            if matches!(state, TaskState::Running(first, _) if first == attempt.id) {
                self.reset_task(attempt.stage, attempt.partition);
            }
        }
    }

    fn end_jobs(&mut self) {
        let is_over = |_: &JobId, job: &mut Job| {
            job.running == 0 && (job.has_failed || job.is_complete(&self.stages))
        };
        for (id, job) in self.jobs.extract_if(.., is_over).collect::<Vec<_>>() {
            self.stages.remove(&job.result);
            self.commands.push(Command::EndJob(id));
        }
    }
}
