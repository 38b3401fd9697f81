//! What a lost output means. Nothing is computed again until a task that has yet to start needs it.

use super::{
    Attempt, Command, ExecutorId, Failure, LostInput, Scheduler, StageId,
    stage::{self, TaskState},
};

impl Scheduler {
    /// Acts on the report of `reader` that it could not read an output. A job that finds the same
    /// output lost too often fails.
    pub(super) fn lose_input(&mut self, reader: Attempt, input: LostInput) {
        let LostInput {
            stage,
            partition,
            producer,
            is_cut_off,
        } = input;

        // Several readers may report one loss, and the output may have been made again since.
        let TaskState::Done {
            accepted,
            executor: holder,
        } = self.stages[&stage].task(partition)
        else {
            return;
        };
        if Some(accepted) != producer {
            return;
        }
        // Of two executors that cannot reach each other, only one is given up.
        if is_cut_off && !self.executors.is_usable(reader.executor) {
            return;
        }

        let failures = self.job_of(reader).count_loss(stage, partition);
        if is_cut_off {
            self.set_aside(holder);
            self.lose_outputs_on(holder);
        } else {
            self.lose_output(stage, partition);
        }
        if failures > self.max_attempts {
            self.fail(reader.job, Failure::Attempt { failures });
        }
    }

    /// Forgets every map output that an executor holds. Results are on the driver already, and
    /// stay.
    pub(super) fn lose_outputs_on(&mut self, executor: ExecutorId) {
        let mut lost = Vec::new();
        for (&id, stage) in &self.stages {
            if !stage.spec.is_result {
                lost.extend(stage.done_on(executor).map(|partition| (id, partition)));
            }
        }
        for (stage, partition) in lost {
            self.lose_output(stage, partition);
        }
    }

    fn lose_output(&mut self, stage: StageId, partition: usize) {
        self.reset_task(stage, partition);
        if self.stages[&stage].spec.is_indeterminate {
            self.unrepeatable.insert(stage);
        }
    }

    /// Works out again what each job needs, if that may have changed. Outdating a stage's readers
    /// resets tasks, which calls for another round.
    pub(super) fn plan(&mut self) {
        while std::mem::take(&mut self.must_plan) {
            for job in self.jobs.values_mut() {
                job.plan(&self.stages);
            }

            let is_needed = |stage: &StageId| self.jobs.values().any(|job| job.needs(*stage));
            let rerun: Vec<StageId> = self.unrepeatable.extract_if(.., is_needed).collect();
            for stage in rerun {
                self.outdate_readers(stage);
            }
        }
    }

    /// Resets every stage that reads `stage`, directly or not. Its new output will differ, so
    /// nothing made from the old one can be kept.
    fn outdate_readers(&mut self, stage: StageId) {
        let readers = Vec::from_iter(stage::descendants(&self.stages, stage));
        for &reader in &readers {
            let job_with_results_out = self
                .jobs
                .iter()
                .find(|(_, job)| job.result == reader && job.taken > 0);
            if let Some((&job, _)) = job_with_results_out {
                self.fail(job, Failure::ResultsOutdated);
            }
            for partition in 0..self.stages[&reader].tasks() {
                self.reset_task(reader, partition);
            }
        }
        self.commands.push(Command::Outdate(readers));
    }

    /// Makes a task pending again, by cancelling its attempts or forgetting its output.
    pub(super) fn reset_task(&mut self, stage: StageId, partition: usize) {
        let tasks = self
            .stages
            .get_mut(&stage)
            .expect("a stage outlives its readers");
        match tasks.task(partition) {
            TaskState::Pending => return,
            TaskState::Running { first, speculative } => {
                if let Some(speculative) = speculative {
                    self.commands.push(Command::Cancel(speculative));
                }
                self.commands.push(Command::Cancel(first));
            }
            TaskState::Done { .. } => self.commands.push(Command::Forget { stage, partition }),
        }
        tasks.set(partition, TaskState::Pending);
        self.must_plan = true;
    }
}
