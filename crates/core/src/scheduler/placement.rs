//! Giving free slots to tasks: near their input if possible, and last of all to a second attempt at
//! a straggler.

use super::{Attempt, ExecutorId, JobId, Running, Scheduler, StageId, stage::TaskState};

/// For each task of a stage, the executor that holds most of its input. It may be empty.
pub(crate) type Preferences = Vec<Option<ExecutorId>>;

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
            self.back_up_stragglers(&mut started);
        }
        started
    }

    /// A slot goes to the job with the fewest running tasks. No slot waits for a task that is
    /// nearer.
    fn choose(&mut self, locate: &mut impl FnMut(StageId) -> Preferences) -> Option<Choice> {
        let Self {
            jobs,
            stages,
            executors,
            ..
        } = self;
        let _ = executors.free().next()?;
        let choices = jobs.iter().filter_map(|(&id, job)| {
            let choice = job.ready_stages().find_map(|(stage, limit)| {
                let tasks = stages.get_mut(&stage).expect("a ready stage exists");
                let _ = tasks.pending(None, limit).next()?;
                if executors.are_several() {
                    tasks.locate(|| locate(stage));
                }
                // A task goes back to where it failed only when it has failed everywhere.
                let suits = |partition, executor| {
                    let tried = job.failed_on(stage, partition);
                    !tried.contains(&executor)
                        || executors.usable().all(|other| tried.contains(&other))
                };
                let first = |is_near: bool| {
                    executors.free().find_map(|executor| {
                        let mut pending = tasks.pending(is_near.then_some(executor), limit);
                        let partition = pending.find(|&partition| suits(partition, executor))?;
                        Some(Choice {
                            job: id,
                            stage,
                            partition,
                            executor,
                        })
                    })
                };
                first(true).or_else(|| first(false))
            });
            Some((job.running, choice?))
        });
        choices
            .min_by_key(|(running, _)| *running)
            .map(|(_, choice)| choice)
    }

    fn back_up_stragglers(&mut self, started: &mut Vec<Attempt>) {
        let is_straggler = |Running {
                                attempt,
                                since,
                                is_abandoned,
                            }: &&Running| {
            let Some(stage) = self.stages.get(&attempt.stage).filter(|_| !is_abandoned) else {
                return false;
            };
            stage.task(attempt.partition) == TaskState::Running(attempt.id, None)
                && stage
                    .patience()
                    .is_some_and(|patience| self.now - *since > patience)
                && self.has_its_input(attempt.stage)
        };
        let stragglers: Vec<Attempt> = self
            .running
            .values()
            .filter(is_straggler)
            .map(|slow| slow.attempt)
            .collect();
        for Attempt {
            job,
            stage,
            partition,
            executor: slow,
            ..
        } in stragglers
        {
            let tried = self.jobs[&job].failed_on(stage, partition);
            let other = self
                .executors
                .free()
                .find(|other| *other != slow && !tried.contains(other));
            if let Some(executor) = other {
                started.push(self.start(Choice {
                    job,
                    stage,
                    partition,
                    executor,
                }));
            }
        }
    }

    fn start(
        &mut self,
        Choice {
            job,
            stage,
            partition,
            executor,
        }: Choice,
    ) -> Attempt {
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
        self.executors.take_slot(executor);
        let tasks = self.stages.get_mut(&stage).expect("a ready stage exists");
        let state = match tasks.task(partition) {
            TaskState::Running(first, _) => TaskState::Running(first, Some(attempt.id)),
            _ => TaskState::Running(attempt.id, None),
        };
        tasks.set(partition, state);
        self.running.insert(
            attempt.id,
            Running {
                attempt,
                since: self.now,
                is_abandoned: false,
            },
        );
        attempt
    }
}
