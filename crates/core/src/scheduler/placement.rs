//! Giving free slots to tasks: near their input if possible, and last of all to a speculative
//! attempt at a straggler.

use super::{
    Attempt, ExecutorId, JobId, Running, Scheduler, StageId,
    executors::Executors,
    job::Job,
    stage::{Stage, TaskState},
};

/// For each task of a stage, the executor that holds most of its input. It may be empty.
pub(crate) type Preferences = Vec<Option<ExecutorId>>;

/// A task to start, and the executor to start it on.
struct Choice {
    job: JobId,
    stage: StageId,
    partition: usize,
    executor: ExecutorId,
}

impl Scheduler {
    /// Fills the free slots. Call it once the commands of [`handle`](Self::handle) have been
    /// carried out, so that `locate` knows of every accepted output.
    pub fn launch(&mut self, mut locate: impl FnMut(StageId) -> Preferences) -> Vec<Attempt> {
        let mut started = Vec::new();
        while let Some(choice) = self.choose(&mut locate) {
            started.push(self.start(choice));
        }
        if std::mem::take(&mut self.has_ticked) {
            self.start_speculative_attempts(&mut started);
        }
        started
    }

    /// The next task to start. A slot goes to the job with the fewest running tasks.
    fn choose(&mut self, locate: &mut impl FnMut(StageId) -> Preferences) -> Option<Choice> {
        if !self.executors.has_free_slot() {
            return None;
        }

        let mut best = None;
        let mut fewest_running = usize::MAX;
        for (&job_id, job) in &self.jobs {
            for (stage_id, limit) in job.ready_stages() {
                let stage = self
                    .stages
                    .get_mut(&stage_id)
                    .expect("a ready stage exists");
                if stage.pending(None, limit).next().is_none() {
                    continue;
                }
                if self.executors.are_several() {
                    stage.locate(|| locate(stage_id));
                }
                let Some(choice) = place(job_id, job, stage, limit, &self.executors) else {
                    continue;
                };
                if job.running < fewest_running {
                    fewest_running = job.running;
                    best = Some(choice);
                }
                // Each job offers only its first stage that has a task to start.
                break;
            }
        }
        best
    }

    /// Gives each straggler a speculative attempt, if another executor on which the task has not
    /// failed has a free slot.
    fn start_speculative_attempts(&mut self, started: &mut Vec<Attempt>) {
        let stragglers: Vec<Attempt> = self
            .running
            .values()
            .filter(|running| self.needs_speculative_attempt(running))
            .map(|running| running.attempt)
            .collect();
        for straggler in stragglers {
            let failed_on =
                self.jobs[&straggler.job].failed_on(straggler.stage, straggler.partition);
            let other = self
                .executors
                .free()
                .find(|other| *other != straggler.executor && !failed_on.contains(other));
            if let Some(executor) = other {
                started.push(self.start(Choice {
                    job: straggler.job,
                    stage: straggler.stage,
                    partition: straggler.partition,
                    executor,
                }));
            }
        }
    }

    /// Whether an attempt is the only one at a straggler, and another would find its input.
    fn needs_speculative_attempt(&self, running: &Running) -> bool {
        if running.is_abandoned {
            return false;
        }
        let attempt = running.attempt;
        let Some(stage) = self.stages.get(&attempt.stage) else {
            return false;
        };
        stage.task(attempt.partition) == TaskState::running_alone(attempt.id)
            && stage
                .straggler_threshold()
                .is_some_and(|threshold| self.now - running.since > threshold)
            && self.has_its_input(attempt.stage)
    }

    /// Starts an attempt, which is a speculative one if its task is running already.
    fn start(&mut self, choice: Choice) -> Attempt {
        let Choice {
            job,
            stage,
            partition,
            executor,
        } = choice;
        let owner = self
            .jobs
            .get_mut(&job)
            .expect("it was chosen from the jobs");
        let number = owner.failed_on(stage, partition).len() as u32;
        let attempt = Attempt {
            id: self.next_attempt,
            job,
            stage,
            partition,
            number,
            executor,
        };
        self.next_attempt += 1;
        owner.running += 1;

        let stage = self.stages.get_mut(&stage).expect("a ready stage exists");
        let memory = stage.spec.task_memory;
        self.executors.take_slot(executor, memory);
        let state = match stage.task(partition) {
            TaskState::Running { first, .. } => TaskState::Running {
                first,
                speculative: Some(attempt.id),
            },
            _ => TaskState::running_alone(attempt.id),
        };
        stage.set(partition, state);
        self.running.insert(
            attempt.id,
            Running {
                attempt,
                since: self.now,
                memory,
                is_abandoned: false,
            },
        );
        attempt
    }
}

/// Pairs a free executor with one of a stage's pending tasks below `limit`. A task whose input the
/// executor holds comes first, but no slot waits for a task that is nearer.
fn place(
    job_id: JobId,
    job: &Job,
    stage: &Stage,
    limit: usize,
    executors: &Executors,
) -> Option<Choice> {
    // A task goes back to where it failed only when it has failed everywhere.
    let may_run_on = |partition, executor| {
        let failed_on = job.failed_on(stage.spec.id, partition);
        !failed_on.contains(&executor) || executors.usable().all(|other| failed_on.contains(&other))
    };

    for must_be_near in [true, false] {
        for executor in executors.free() {
            let mut pending = stage.pending(must_be_near.then_some(executor), limit);
            if let Some(partition) = pending.find(|&partition| may_run_on(partition, executor)) {
                return Some(Choice {
                    job: job_id,
                    stage: stage.spec.id,
                    partition,
                    executor,
                });
            }
        }
    }
    None
}
