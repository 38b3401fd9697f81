//! Runs the scheduler through seeded orders of failure, against a model of the outputs that it accepts.

use std::collections::BTreeMap;

use super::*;

type TaskId = (StageId, usize);

struct Running {
    attempt: Attempt,
    is_cancelled: bool,
    /// The outputs that it found when it started.
    inputs: Vec<(TaskId, AttemptId)>,
}

struct World {
    random: fastrand::Rng,
    scheduler: Scheduler,
    specs: Vec<StageSpec>,
    running: Vec<Running>,
    /// For each task, the accepted attempt and what it read.
    outputs: BTreeMap<TaskId, (AttemptId, Vec<(TaskId, AttemptId)>)>,
    /// For each live job: its result stage, the results taken, and whether it has failed.
    jobs: BTreeMap<JobId, (StageId, usize, bool)>,
    slots: usize,
    successes: usize,
}

impl World {
    fn define(&mut self, tasks: usize, map_stages: usize, is_indeterminate: bool) -> StageId {
        let id = self.specs.len() as StageId;
        let parents = (0..map_stages as StageId).filter(|_| self.random.u8(..3) == 0).collect();
        self.specs.push(StageSpec { id, tasks, parents, is_indeterminate });
        self.send(Event::StageDefined(self.specs[id as usize].clone()), None);
        id
    }

    fn send(&mut self, event: Event, mut ended: Option<Running>) {
        for command in self.scheduler.handle(event) {
            match command {
                Command::Launch(attempt) => {
                    assert!(
                        !self.outputs.contains_key(&(attempt.stage, attempt.partition)),
                        "a finished task ran again"
                    );
                    let inputs = self.input_tasks(attempt.stage).map(|task| (task, self.outputs[&task].0)).collect();
                    self.running.push(Running { attempt, is_cancelled: false, inputs });
                    assert!(self.running.len() <= self.slots);
                }
                Command::Cancel(id) => {
                    self.running.iter_mut().find(|run| run.attempt.id == id).unwrap().is_cancelled = true
                }
                Command::Accept(attempt) => {
                    let run = ended.take().filter(|run| run.attempt == attempt && !run.is_cancelled).unwrap();
                    let earlier = self.outputs.insert((attempt.stage, attempt.partition), (attempt.id, run.inputs));
                    assert!(earlier.is_none(), "a task counted twice");
                }
                Command::Forget { stage, partition } => {
                    self.outputs.remove(&(stage, partition)).unwrap();
                    let was_taken = |&(result, taken, failed): &(StageId, usize, bool)| {
                        result == stage && partition < taken && !failed
                    };
                    assert!(!self.jobs.values().any(was_taken), "a result was withdrawn after it was taken");
                }
                Command::FailJob(job, _) => self.jobs.get_mut(&job).unwrap().2 = true,
                Command::EndJob(job) => {
                    let (result, _, has_failed) = self.jobs.remove(&job).unwrap();
                    assert!(self.running.iter().all(|run| run.attempt.job != job));
                    let results = self.outputs.extract_if((result, 0)..(result + 1, 0), |_, _| true).count();
                    assert!(has_failed || results == self.specs[result as usize].tasks);
                    self.successes += usize::from(!has_failed);
                }
            }
        }
        for (input, producer) in self.outputs.values().flat_map(|(_, inputs)| inputs) {
            if self.specs[input.0 as usize].is_indeterminate {
                assert_eq!(
                    self.outputs.get(input).map(|output| output.0),
                    Some(*producer),
                    "an output rests on a lost one"
                );
            }
        }
    }

    fn input_tasks(&self, stage: StageId) -> impl Iterator<Item = TaskId> {
        let parents = self.specs[stage as usize].parents.iter();
        parents.flat_map(|&parent| (0..self.specs[parent as usize].tasks).map(move |partition| (parent, partition)))
    }

    fn step(&mut self, trouble: u8) {
        let can_take =
            |(_, (result, taken, _)): &(&JobId, &(StageId, usize, bool))| self.outputs.contains_key(&(*result, *taken));
        let taker = self.jobs.iter().find(can_take).map(|(&job, _)| job);
        if let Some(job) = taker.filter(|_| self.running.is_empty() || self.random.bool()) {
            self.jobs.get_mut(&job).unwrap().1 += 1;
            return self.send(Event::ResultTaken(job), None);
        }
        assert!(!self.running.is_empty(), "a job is stuck");
        let run = self.running.swap_remove(self.random.usize(..self.running.len()));
        let job = run.attempt.job;
        let outcome = match (self.random.u8(..100) < trouble, self.random.choice(&run.inputs)) {
            (true, Some(&((stage, partition), producer))) if self.random.bool() => {
                Outcome::LostInput { stage, partition, producer: Some(producer) }
            }
            (true, _) => Outcome::Failed { is_worth_retrying: self.random.u8(..30) > 0 },
            (false, _) => Outcome::Succeeded,
        };
        self.send(Event::AttemptEnded(run.attempt.id, outcome), Some(run));
        if trouble > 0 && self.random.u8(..) == 0 {
            self.send(Event::JobCancelled(job), None);
        }
    }
}

#[test]
fn every_job_ends_and_leaves_nothing_under_any_order_of_failures() {
    let (mut submitted, mut succeeded) = (0, 0);
    for seed in 0..10_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (slots, map_stages, jobs, trouble) =
            (random.usize(1..5), random.usize(..6), random.u64(1..4), random.u8(..4) * 10);
        let (specs, running, outputs, live) = Default::default();
        let scheduler = Scheduler::new(slots, 4);
        let mut world = World { random, scheduler, specs, running, outputs, jobs: live, slots, successes: 0 };
        for earlier in 0..map_stages {
            let (tasks, is_indeterminate) = (world.random.usize(1..4), world.random.u8(..4) == 0);
            world.define(tasks, earlier, is_indeterminate);
        }
        let (mut next_job, mut steps) = (0, 0);
        while next_job < jobs || !world.jobs.is_empty() {
            if next_job < jobs && (world.jobs.is_empty() || world.random.u8(..4) == 0) {
                let (tasks, window) = (world.random.usize(..5), world.random.usize(1..6));
                let result = world.define(tasks, map_stages, false);
                world.jobs.insert(next_job, (result, 0, false));
                world.send(Event::JobSubmitted { job: next_job, result, window }, None);
                next_job += 1;
            } else {
                world.step(trouble);
            }
            steps += 1;
            assert!(steps < 10_000, "seed {seed} does not end");
        }
        assert!(trouble > 0 || world.successes as u64 == jobs, "seed {seed} failed without cause");
        (0..map_stages as StageId).rev().for_each(|stage| world.send(Event::StageReleased(stage), None));
        let Scheduler { stages, jobs: live, running, .. } = &world.scheduler;
        assert!(stages.is_empty() && live.is_empty() && running.is_empty(), "seed {seed} left state behind");
        (submitted, succeeded) = (submitted + jobs, succeeded + world.successes as u64);
    }
    assert!(succeeded > submitted * 8 / 10 && succeeded < submitted, "{succeeded} of {submitted} succeeded");
}
