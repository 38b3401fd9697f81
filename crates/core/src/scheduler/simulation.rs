//! Runs the scheduler through seeded orders of failure, against a model of the outputs that it
//! accepts.

use super::*;

type TaskId = (StageId, usize);
type Inputs = Vec<(TaskId, AttemptId)>;

struct Run {
    attempt: Attempt,
    is_cancelled: bool,
    is_abandoned: bool,
    /// The outputs that it found when it started.
    inputs: Inputs,
}

struct World {
    random: fastrand::Rng,
    scheduler: Scheduler,
    specs: Vec<StageSpec>,
    running: Vec<Run>,
    /// For each task, the accepted attempt and what it read.
    outputs: BTreeMap<TaskId, (Attempt, Inputs)>,
    /// For each live job: its result stage, the results taken, and whether it has failed.
    jobs: BTreeMap<JobId, (StageId, usize, bool)>,
    /// The slots of each live executor.
    executors: BTreeMap<ExecutorId, usize>,
    joined: ExecutorId,
    now: Duration,
    successes: usize,
    abandoned: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        let (specs, running, outputs, jobs, executors, joined, now, successes, abandoned) =
            Default::default();
        let random = fastrand::Rng::with_seed(seed);
        let scheduler = Scheduler::new(4);
        Self {
            random,
            scheduler,
            specs,
            running,
            outputs,
            jobs,
            executors,
            joined,
            now,
            successes,
            abandoned,
        }
    }

    /// A result stage, unless it is one of the `map_stages`.
    fn define(&mut self, tasks: usize, map_stages: usize) -> StageId {
        let id = self.specs.len() as StageId;
        let is_result = self.specs.len() >= map_stages;
        let parents = (0..id.min(map_stages as StageId))
            .filter(|_| self.random.u8(..3) == 0)
            .collect();
        let is_marked = self.random.u8(..4) == 0;
        let is_indeterminate = is_marked && !is_result;
        let has_effects = is_marked && is_result;
        self.specs.push(StageSpec {
            id,
            tasks,
            parents,
            is_indeterminate,
            is_result,
            has_effects,
        });
        self.send(Event::StageDefined(self.specs[id as usize].clone()), None);
        id
    }

    fn join(&mut self) {
        let executor = self.joined;
        let slots = self.random.usize(1..4);
        self.joined += 1;
        self.executors.insert(executor, slots);
        self.send(Event::ExecutorJoined { executor, slots }, None);
    }

    fn kill(&mut self, executor: ExecutorId) {
        self.executors.remove(&executor);
        self.hear(Event::ExecutorLost(executor), None);
        while let Some(position) = self
            .running
            .iter()
            .position(|run| run.attempt.executor == executor)
        {
            let run = self.running.swap_remove(position);
            self.hear(
                Event::AttemptEnded(
                    run.attempt.id,
                    Outcome::Failed {
                        is_worth_retrying: true,
                    },
                ),
                Some(run),
            );
        }
        self.join();
    }

    fn send(&mut self, event: Event, ended: Option<Run>) {
        self.hear(event, ended);
        let locate = |_| {
            (0..5)
                .map(|_| self.random.choice(self.executors.keys().copied()))
                .collect()
        };
        for attempt in self.scheduler.launch(locate) {
            assert!(
                !self
                    .outputs
                    .contains_key(&(attempt.stage, attempt.partition)),
                "a finished task ran again"
            );
            let is_twin = |run: &&Run| {
                !run.is_cancelled
                    && (run.attempt.stage, run.attempt.partition)
                        == (attempt.stage, attempt.partition)
            };
            if let Some(twin) = self.running.iter().find(is_twin) {
                assert!(
                    twin.attempt.executor != attempt.executor
                        && !self.specs[attempt.stage as usize].has_effects
                );
            }
            let inputs = self
                .input_tasks(attempt.stage)
                .map(|task| (task, self.outputs[&task].0.id))
                .collect();
            self.running.push(Run {
                attempt,
                is_cancelled: false,
                is_abandoned: false,
                inputs,
            });
            let beside = self
                .running
                .iter()
                .filter(|run| run.attempt.executor == attempt.executor);
            assert!(beside.count() <= self.executors[&attempt.executor]);
        }
    }

    fn hear(&mut self, event: Event, mut ended: Option<Run>) {
        for command in self.scheduler.handle(event) {
            match command {
                Command::Cancel(id) | Command::Abandon(id) => {
                    let run = self
                        .running
                        .iter_mut()
                        .find(|run| run.attempt.id == id)
                        .unwrap();
                    (run.is_cancelled, run.is_abandoned) =
                        (true, matches!(command, Command::Abandon(_)));
                    self.abandoned += usize::from(run.is_abandoned);
                }
                Command::Accept(attempt) => {
                    let run = ended
                        .take()
                        .filter(|run| run.attempt == attempt && !run.is_cancelled)
                        .unwrap();
                    let earlier = self
                        .outputs
                        .insert((attempt.stage, attempt.partition), (attempt, run.inputs));
                    assert!(earlier.is_none(), "a task counted twice");
                }
                Command::Forget { stage, partition } => {
                    self.outputs.remove(&(stage, partition)).unwrap();
                    let was_taken = |&(result, taken, failed): &(StageId, usize, bool)| {
                        result == stage && partition < taken && !failed
                    };
                    assert!(
                        !self.jobs.values().any(was_taken),
                        "a result was withdrawn after it was taken"
                    );
                }
                Command::Outdate(stages) => assert!(
                    self.outputs
                        .keys()
                        .all(|(stage, _)| !stages.contains(stage))
                ),
                Command::SetAside(_) => assert!(self.executors.len() > 1),
                Command::FailJob(job, _) => self.jobs.get_mut(&job).unwrap().2 = true,
                Command::EndJob(job) => {
                    let (result, _, has_failed) = self.jobs.remove(&job).unwrap();
                    assert!(
                        self.running
                            .iter()
                            .all(|run| run.attempt.job != job || run.is_abandoned)
                    );
                    let results = self
                        .outputs
                        .extract_if((result, 0)..(result + 1, 0), |_, _| true)
                        .count();
                    assert!(has_failed || results == self.specs[result as usize].tasks);
                    self.successes += usize::from(!has_failed);
                }
            }
        }
        for ((stage, _), (attempt, inputs)) in &self.outputs {
            assert!(
                self.specs[*stage as usize].is_result
                    || self.executors.contains_key(&attempt.executor)
            );
            for (input, producer) in inputs
                .iter()
                .filter(|(input, _)| self.specs[input.0 as usize].is_indeterminate)
            {
                let is_current = self
                    .outputs
                    .get(input)
                    .is_none_or(|output| output.0.id == *producer);
                assert!(is_current, "an output rests on one that has been replaced");
            }
        }
    }

    fn input_tasks(&self, stage: StageId) -> impl Iterator<Item = TaskId> {
        let parents = self.specs[stage as usize].parents.iter();
        parents.flat_map(|&parent| {
            (0..self.specs[parent as usize].tasks).map(move |partition| (parent, partition))
        })
    }

    fn step(&mut self, trouble: u8) {
        let can_take = |(_, (result, taken, _)): &(&JobId, &(StageId, usize, bool))| {
            self.outputs.contains_key(&(*result, *taken))
        };
        let taker = self.jobs.iter().find(can_take).map(|(&job, _)| job);
        if let Some(job) = taker.filter(|_| self.running.is_empty() || self.random.bool()) {
            self.jobs.get_mut(&job).unwrap().1 += 1;
            return self.send(Event::ResultTaken(job), None);
        }
        assert!(!self.running.is_empty(), "a job is stuck");
        match self.random.u16(..500) {
            roll if roll < trouble.into() => {
                let victim = self.random.choice(self.executors.keys().copied()).unwrap();
                self.kill(victim);
            }
            100..160 => {
                self.now += Duration::from_secs(self.random.u64(..30));
                self.send(Event::Tick(self.now), None);
            }
            499 => self.join(),
            _ => self.end_an_attempt(trouble),
        }
    }

    fn end_an_attempt(&mut self, trouble: u8) {
        let run = self
            .running
            .swap_remove(self.random.usize(..self.running.len()));
        let job = run.attempt.job;
        let outcome = match (
            self.random.u8(..100) < trouble,
            self.random.choice(&run.inputs),
        ) {
            (true, Some(&((stage, partition), producer))) if self.random.bool() => {
                let producer = Some(producer);
                let is_cut_off = self.random.u8(..4) == 0;
                Outcome::LostInput(LostInput {
                    stage,
                    partition,
                    producer,
                    is_cut_off,
                })
            }
            (true, _) => Outcome::Failed {
                is_worth_retrying: self.random.u8(..30) > 0,
            },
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
    let mut submitted = 0;
    let mut succeeded = 0;
    let mut abandoned = 0;
    for seed in 0..10_000 {
        let mut world = World::new(seed);
        let map_stages = world.random.usize(..6);
        let jobs = world.random.u64(1..4);
        let trouble = world.random.u8(..4) * 10;
        (0..world.random.u8(1..4)).for_each(|_| world.join());
        for _ in 0..map_stages {
            let tasks = world.random.usize(1..4);
            world.define(tasks, map_stages);
        }
        let mut next_job = 0;
        let mut steps = 0;
        while next_job < jobs || !world.jobs.is_empty() || !world.running.is_empty() {
            if next_job < jobs && (world.jobs.is_empty() || world.random.u8(..4) == 0) {
                let tasks = world.random.usize(..5);
                let window = world.random.usize(1..6);
                let result = world.define(tasks, map_stages);
                world.jobs.insert(next_job, (result, 0, false));
                world.send(
                    Event::JobSubmitted {
                        job: next_job,
                        result,
                        window,
                    },
                    None,
                );
                next_job += 1;
            } else {
                world.step(trouble);
            }
            steps += 1;
            assert!(steps < 10_000, "seed {seed} does not end");
        }
        assert!(
            trouble > 0 || world.successes as u64 == jobs,
            "seed {seed} failed without cause"
        );
        (0..map_stages as StageId)
            .rev()
            .for_each(|stage| world.send(Event::StageReleased(stage), None));
        let Scheduler {
            stages,
            jobs: live,
            running,
            unrepeatable,
            ..
        } = &world.scheduler;
        let is_clean =
            stages.is_empty() && live.is_empty() && running.is_empty() && unrepeatable.is_empty();
        assert!(is_clean, "seed {seed} left state behind");
        (submitted, succeeded) = (submitted + jobs, succeeded + world.successes as u64);
        abandoned += world.abandoned;
    }
    assert!(
        succeeded > submitted * 8 / 10 && succeeded < submitted,
        "{succeeded} of {submitted} succeeded"
    );
    assert!(
        abandoned > 100,
        "only {abandoned} stragglers had a second attempt"
    );
}
