//! Decides which task runs next, and what a failure means. Events go in and commands come out: there is no I/O, no
//! clock and no thread here, so any order of failures can be simulated.
//!
//! - A **job** is one action. It owns a *result stage*, whose outputs go to the caller in partition order.
//! - A **stage** is the work between shuffles. A *map stage* writes one shuffle, is shared by all jobs that need it, and
//!   is remembered until that shuffle is dropped.
//! - A **task** is one partition of one stage. Of its **attempts**, exactly one is accepted.

mod job;
mod messages;
#[cfg(test)]
mod simulation;
mod stage;

use std::collections::{BTreeMap, HashMap};

use job::Job;
pub(crate) use messages::{Attempt, AttemptId, Command, Event, Failure, JobId, Outcome, StageId, StageSpec};
use stage::{Stage, TaskState};

pub(crate) struct Scheduler {
    slots: usize,
    max_attempts: u32,
    stages: HashMap<StageId, Stage>,
    jobs: BTreeMap<JobId, Job>,
    /// Every attempt that holds a slot, even one whose output is no longer wanted.
    running: BTreeMap<AttemptId, Attempt>,
    next_attempt: AttemptId,
    commands: Vec<Command>,
}

impl Scheduler {
    pub fn new(slots: usize, max_attempts: u32) -> Self {
        let (stages, jobs, running, commands) = Default::default();
        Self { slots, max_attempts, stages, jobs, running, next_attempt: 0, commands }
    }

    pub fn handle(&mut self, event: Event) -> Vec<Command> {
        match event {
            Event::StageDefined(spec) => {
                self.stages.entry(spec.id).or_insert_with(|| Stage::new(spec));
            }
            Event::StageReleased(stage) => drop(self.stages.remove(&stage)),
            Event::JobSubmitted { job, result, window } => {
                self.jobs.insert(job, Job::new(result, window, &self.stages));
            }
            Event::ResultTaken(job) => {
                if let Some(job) = self.jobs.get_mut(&job) {
                    job.taken += 1;
                }
            }
            Event::JobCancelled(job) => self.fail(job, Failure::Cancelled),
            Event::AttemptEnded(attempt, outcome) => self.end_attempt(attempt, outcome),
        }
        self.end_jobs();
        self.fill_slots();
        std::mem::take(&mut self.commands)
    }

    pub fn is_complete(&self, stage: StageId) -> bool {
        self.stages[&stage].is_complete()
    }

    /// How many tasks a stage has, and whether they read a shuffle.
    pub fn shape(&self, stage: StageId) -> (usize, bool) {
        (self.stages[&stage].tasks(), !self.stages[&stage].parents.is_empty())
    }

    fn end_attempt(&mut self, id: AttemptId, outcome: Outcome) {
        let Some(attempt) = self.running.remove(&id) else { return };
        let job = self.jobs.get_mut(&attempt.job).expect("a job outlives its attempts");
        job.running -= 1;
        let stage = self.stages.get_mut(&attempt.stage).expect("a stage outlives its jobs");
        if stage.task(attempt.partition) != TaskState::Running(id) {
            return;
        }
        stage.set(
            attempt.partition,
            if outcome == Outcome::Succeeded { TaskState::Done(id) } else { TaskState::Pending },
        );
        match outcome {
            Outcome::Succeeded => {
                self.commands.push(Command::Accept(attempt));
                if stage.is_complete() {
                    self.jobs.values_mut().for_each(|job| job.stage_completed(attempt.stage));
                }
            }
            Outcome::Failed { is_worth_retrying } => {
                let failures = job.count_failure(attempt.stage, attempt.partition);
                if !is_worth_retrying || failures >= self.max_attempts {
                    self.fail(attempt.job, Failure::Attempt { failures });
                }
            }
            // Several readers may report one loss, and the output may have been made again since.
            Outcome::LostInput { stage, partition, producer } => {
                if producer.is_some_and(|producer| self.stages[&stage].task(partition) == TaskState::Done(producer)) {
                    let failures = job.count_loss(stage, partition);
                    self.lose_output(stage, partition);
                    if failures > self.max_attempts {
                        self.fail(attempt.job, Failure::Attempt { failures });
                    }
                }
            }
        }
    }

    fn lose_output(&mut self, stage: StageId, partition: usize) {
        self.reset_task(stage, partition);
        if self.stages[&stage].is_indeterminate {
            // The new output will differ, so nothing made from the old one can be kept.
            for descendant in stage::descendants(&self.stages, stage) {
                let has_given_results = |(_, job): &(&JobId, &Job)| job.result == descendant && job.taken > 0;
                if let Some((&job, _)) = self.jobs.iter().find(has_given_results) {
                    self.fail(job, Failure::ResultsOutdated);
                }
                (0..self.stages[&descendant].tasks()).for_each(|partition| self.reset_task(descendant, partition));
            }
        }
        self.jobs.values_mut().for_each(|job| job.plan(&self.stages));
    }

    fn reset_task(&mut self, stage: StageId, partition: usize) {
        let state = self.stages.get_mut(&stage).expect("a stage outlives its readers");
        match state.task(partition) {
            TaskState::Pending => {}
            TaskState::Running(attempt) => self.commands.push(Command::Cancel(attempt)),
            TaskState::Done(_) => self.commands.push(Command::Forget { stage, partition }),
        }
        state.set(partition, TaskState::Pending);
    }

    fn fail(&mut self, id: JobId, failure: Failure) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.has_failed) else { return };
        job.has_failed = true;
        self.commands.push(Command::FailJob(id, failure));
        let attempts: Vec<Attempt> = self.running.values().filter(|attempt| attempt.job == id).copied().collect();
        for attempt in attempts {
            if self.stages[&attempt.stage].task(attempt.partition) == TaskState::Running(attempt.id) {
                self.reset_task(attempt.stage, attempt.partition);
            }
        }
    }

    fn end_jobs(&mut self) {
        let is_over = |_: &JobId, job: &mut Job| job.running == 0 && (job.has_failed || job.is_complete(&self.stages));
        for (id, job) in self.jobs.extract_if(.., is_over).collect::<Vec<_>>() {
            self.stages.remove(&job.result);
            self.commands.push(Command::EndJob(id));
        }
    }

    /// A free slot goes to the job with the fewest running tasks.
    fn fill_slots(&mut self) {
        while self.running.len() < self.slots {
            let runnable = self.jobs.iter_mut().filter_map(|(&id, job)| Some((job.next_task(&self.stages)?, id, job)));
            let Some(((stage, partition), id, job)) = runnable.min_by_key(|(_, _, job)| job.running) else { return };
            let attempt =
                Attempt { id: self.next_attempt, job: id, stage, partition, number: job.failures(stage, partition) };
            self.next_attempt += 1;
            job.running += 1;
            self.stages.get_mut(&stage).expect("a ready stage exists").set(partition, TaskState::Running(attempt.id));
            self.running.insert(attempt.id, attempt);
            self.commands.push(Command::Launch(attempt));
        }
    }
}
