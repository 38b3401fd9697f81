//! Runs the scheduler through seeded orders of failure, against a model of the outputs that it
//! accepts.

use super::*;

/// A stage and a partition.
type TaskId = (StageId, usize);
/// The tasks whose outputs an attempt reads, each with the attempt that made its output.
type Inputs = Vec<(TaskId, AttemptId)>;

/// An attempt that has been launched, and has not ended.
struct Run {
    attempt: Attempt,
    is_cancelled: bool,
    is_abandoned: bool,
    /// The outputs that the attempt found when it started.
    inputs: Inputs,
}

/// A task's accepted attempt, and what that read.
struct Output {
    attempt: Attempt,
    inputs: Inputs,
}

/// A job that has been submitted, and has not ended.
struct LiveJob {
    result: StageId,
    /// How many results the caller has taken.
    taken: usize,
    has_failed: bool,
}

/// A scheduler, and the model of the driver and executors that its commands are checked against.
struct World {
    random: fastrand::Rng,
    scheduler: Scheduler,
    specs: Vec<StageSpec>,
    running: Vec<Run>,
    outputs: BTreeMap<TaskId, Output>,
    jobs: BTreeMap<JobId, LiveJob>,
    /// The slots of each live executor.
    executors: BTreeMap<ExecutorId, usize>,
    next_executor: ExecutorId,
    now: Duration,
    /// How many jobs have succeeded.
    successes: usize,
    /// How many attempts have been abandoned.
    abandoned: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            scheduler: Scheduler::new(4),
            specs: Vec::new(),
            running: Vec::new(),
            outputs: BTreeMap::new(),
            jobs: BTreeMap::new(),
            executors: BTreeMap::new(),
            next_executor: 0,
            now: Duration::ZERO,
            successes: 0,
            abandoned: 0,
        }
    }

    /// Defines the next stage, with random parents. The first `map_stages` are map stages, and the
    /// rest are result stages.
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
            task_memory: self.random.usize(..3),
        });
        self.send(Event::StageDefined(self.specs[id as usize].clone()), None);
        id
    }

    /// Submits a job with a new result stage.
    fn submit(&mut self, job: JobId, map_stages: usize) {
        let tasks = self.random.usize(..5);
        let window = self.random.usize(1..6);
        let result = self.define(tasks, map_stages);
        let live_job = LiveJob {
            result,
            taken: 0,
            has_failed: false,
        };
        self.jobs.insert(job, live_job);
        let event = Event::JobSubmitted {
            job,
            result,
            window,
        };
        self.send(event, None);
    }

    /// Adds an executor.
    fn join(&mut self) {
        let executor = self.next_executor;
        let slots = self.random.usize(1..4);
        self.next_executor += 1;
        self.executors.insert(executor, slots);
        let joined = Event::ExecutorJoined {
            executor,
            slots,
            memory: 3,
        };
        self.send(joined, None);
    }

    /// Loses an executor, fails its attempts, and adds another in its place.
    fn kill(&mut self, executor: ExecutorId) {
        self.executors.remove(&executor);
        self.handle(Event::ExecutorLost(executor), None);
        while let Some(position) = self
            .running
            .iter()
            .position(|run| run.attempt.executor == executor)
        {
            let run = self.running.swap_remove(position);
            let outcome = Outcome::Failed {
                is_worth_retrying: true,
            };
            self.handle(Event::AttemptEnded(run.attempt.id, outcome), Some(run));
        }
        self.join();
    }

    /// Handles an event, and then launches all that can run.
    fn send(&mut self, event: Event, ended: Option<Run>) {
        self.handle(event, ended);
        let locate = |_| {
            (0..5)
                .map(|_| self.random.choice(self.executors.keys().copied()))
                .collect()
        };
        for attempt in self.scheduler.launch(locate) {
            self.start(attempt);
        }
    }

    /// Checks an attempt that the scheduler has launched, and adds it to the model.
    fn start(&mut self, attempt: Attempt) {
        let task = (attempt.stage, attempt.partition);
        assert!(
            !self.outputs.contains_key(&task),
            "a finished task ran again"
        );

        // If the task is running already, this is a speculative attempt.
        let straggler = self
            .running
            .iter()
            .find(|run| !run.is_cancelled && (run.attempt.stage, run.attempt.partition) == task);
        if let Some(straggler) = straggler {
            assert_ne!(straggler.attempt.executor, attempt.executor);
            assert!(!self.specs[attempt.stage as usize].has_effects);
        }

        let inputs = self
            .input_tasks(attempt.stage)
            .map(|input| (input, self.outputs[&input].attempt.id))
            .collect();
        self.running.push(Run {
            attempt,
            is_cancelled: false,
            is_abandoned: false,
            inputs,
        });

        let busy_slots = self
            .running
            .iter()
            .filter(|run| run.attempt.executor == attempt.executor)
            .count();
        assert!(busy_slots <= self.executors[&attempt.executor]);
    }

    /// Handles an event, and launches nothing. `ended` is the run whose end the event reports.
    fn handle(&mut self, event: Event, mut ended: Option<Run>) {
        for command in self.scheduler.handle(event) {
            self.carry_out(command, &mut ended);
        }
        self.check_outputs();
    }

    /// Checks a command, and applies it to the model.
    fn carry_out(&mut self, command: Command, ended: &mut Option<Run>) {
        match command {
            Command::Cancel(id) | Command::Abandon(id) => {
                let run = self
                    .running
                    .iter_mut()
                    .find(|run| run.attempt.id == id)
                    .unwrap();
                run.is_cancelled = true;
                run.is_abandoned = matches!(command, Command::Abandon(_));
                self.abandoned += usize::from(run.is_abandoned);
            }
            Command::Accept(attempt) => {
                let run = ended.take().unwrap();
                assert!(run.attempt == attempt && !run.is_cancelled);
                let task = (attempt.stage, attempt.partition);
                let output = Output {
                    attempt,
                    inputs: run.inputs,
                };
                let earlier = self.outputs.insert(task, output);
                assert!(earlier.is_none(), "a task counted twice");
            }
            Command::Forget { stage, partition } => {
                self.outputs.remove(&(stage, partition)).unwrap();
                let was_taken = self
                    .jobs
                    .values()
                    .any(|job| job.result == stage && partition < job.taken && !job.has_failed);
                assert!(!was_taken, "a result was withdrawn after it was taken");
            }
            Command::Outdate(stages) => {
                for (stage, _) in self.outputs.keys() {
                    assert!(!stages.contains(stage));
                }
            }
            Command::SetAside(_) => assert!(self.executors.len() > 1),
            Command::FailJob(job, _) => self.jobs.get_mut(&job).unwrap().has_failed = true,
            Command::EndJob(job) => {
                let LiveJob {
                    result, has_failed, ..
                } = self.jobs.remove(&job).unwrap();
                for run in &self.running {
                    assert!(run.attempt.job != job || run.is_abandoned);
                }
                let results = self
                    .outputs
                    .extract_if((result, 0)..(result + 1, 0), |_, _| true)
                    .count();
                assert!(has_failed || results == self.specs[result as usize].tasks);
                self.successes += usize::from(!has_failed);
            }
        }
    }

    /// Checks that every map output is on a live executor, and that no output was made from an
    /// indeterminate one that has been replaced since.
    fn check_outputs(&self) {
        for Output { attempt, inputs } in self.outputs.values() {
            let is_result = self.specs[attempt.stage as usize].is_result;
            assert!(is_result || self.executors.contains_key(&attempt.executor));

            for &((stage, partition), producer) in inputs {
                if self.specs[stage as usize].is_indeterminate {
                    let current = self.outputs.get(&(stage, partition));
                    let is_current = current.is_none_or(|output| output.attempt.id == producer);
                    assert!(is_current, "an output rests on one that has been replaced");
                }
            }
        }
    }

    /// Every task of a stage's parents.
    fn input_tasks(&self, stage: StageId) -> impl Iterator<Item = TaskId> {
        let parents = self.specs[stage as usize].parents.iter();
        parents.flat_map(|&parent| {
            (0..self.specs[parent as usize].tasks).map(move |partition| (parent, partition))
        })
    }

    /// Makes one random thing happen. `trouble` is the percentage of attempts that fail, and also
    /// sets how often an executor is lost.
    fn step(&mut self, trouble: u8) {
        let job_with_result = self
            .jobs
            .iter()
            .find(|(_, job)| self.outputs.contains_key(&(job.result, job.taken)))
            .map(|(&id, _)| id);
        if let Some(job) = job_with_result
            && (self.running.is_empty() || self.random.bool())
        {
            self.jobs.get_mut(&job).unwrap().taken += 1;
            self.send(Event::ResultTaken(job), None);
            return;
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

    /// Ends a random attempt, which fails `trouble` times in a hundred.
    fn end_an_attempt(&mut self, trouble: u8) {
        let run = self
            .running
            .swap_remove(self.random.usize(..self.running.len()));
        let job = run.attempt.job;
        let has_trouble = self.random.u8(..100) < trouble;
        let input = self.random.choice(&run.inputs);
        let outcome = if !has_trouble {
            Outcome::Succeeded
        } else if let Some(&((stage, partition), producer)) = input
            && self.random.bool()
        {
            Outcome::LostInput(LostInput {
                stage,
                partition,
                producer: Some(producer),
                is_cut_off: self.random.u8(..4) == 0,
            })
        } else {
            Outcome::Failed {
                is_worth_retrying: self.random.u8(..30) > 0,
            }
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
        for _ in 0..world.random.u8(1..4) {
            world.join();
        }
        for _ in 0..map_stages {
            let tasks = world.random.usize(1..4);
            world.define(tasks, map_stages);
        }

        let mut next_job = 0;
        let mut steps = 0;
        while next_job < jobs || !world.jobs.is_empty() || !world.running.is_empty() {
            if next_job < jobs && (world.jobs.is_empty() || world.random.u8(..4) == 0) {
                world.submit(next_job, map_stages);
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

        for stage in (0..map_stages as StageId).rev() {
            world.send(Event::StageReleased(stage), None);
        }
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

        submitted += jobs;
        succeeded += world.successes as u64;
        abandoned += world.abandoned;
    }
    assert!(
        succeeded > submitted * 8 / 10 && succeeded < submitted,
        "{succeeded} of {submitted} succeeded"
    );
    assert!(
        abandoned > 100,
        "only {abandoned} stragglers had a speculative attempt"
    );
}
