//! What a lost output means. Nothing is computed again until a task that has yet to start needs it.

use super::{
    Attempt, Command, ExecutorId, Failure, JobId, LostInput, Scheduler, StageId,
    job::Job,
    stage::{self, TaskState},
};

impl Scheduler {
    pub(super) fn lose_input(
        &mut self,
        reader: Attempt,
        LostInput {
            stage,
            partition,
            producer,
            is_cut_off,
        }: LostInput,
    ) {
        // Several readers may report one loss, and the output may have been made again since.
        let TaskState::Done(accepted, holder) = self.stages[&stage].task(partition) else {
            return;
        };
        // Of two executors that cannot reach each other, only one is given up.
        if Some(accepted) != producer || (is_cut_off && !self.executors.is_usable(reader.executor))
        {
            return;
        }
        let job = self
            .jobs
            .get_mut(&reader.job)
            .expect("a job outlives its attempts");
        let failures = job.count_loss(stage, partition);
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

    /// Results are on the driver already, and stay.
    pub(super) fn lose_outputs_on(&mut self, executor: ExecutorId) {
        let map_stages = self
            .stages
            .iter()
            .filter(|(_, stage)| !stage.spec.is_result);
        let lost = map_stages.flat_map(|(&id, stage)| {
            stage
                .done_on(executor)
                .map(move |partition| (id, partition))
        });
        for (stage, partition) in lost.collect::<Vec<_>>() {
            self.lose_output(stage, partition);
        }
    }

    fn lose_output(&mut self, stage: StageId, partition: usize) {
        self.reset_task(stage, partition);
        if self.stages[&stage].spec.is_indeterminate {
            self.unrepeatable.insert(stage);
        }
    }

    /// Works out again what each job needs.
    pub(super) fn plan(&mut self) {
        while std::mem::take(&mut self.must_plan) {
            self.jobs
                .values_mut()
                .for_each(|job| job.plan(&self.stages));
            let is_needed = |stage: &StageId| self.jobs.values().any(|job| job.needs(*stage));
            for stage in self
                .unrepeatable
                .extract_if(.., is_needed)
                .collect::<Vec<_>>()
            {
                self.outdate_readers(stage);
            }
        }
    }

    /// The new output of `stage` will differ, so nothing made from the old one can be kept.
    fn outdate_readers(&mut self, stage: StageId) {
        let readers = Vec::from_iter(stage::descendants(&self.stages, stage));
        for &reader in &readers {
            let has_given_results =
                |(_, job): &(&JobId, &Job)| job.result == reader && job.taken > 0;
            if let Some((&job, _)) = self.jobs.iter().find(has_given_results) {
                self.fail(job, Failure::ResultsOutdated);
            }
            (0..self.stages[&reader].tasks())
                .for_each(|partition| self.reset_task(reader, partition));
        }
        self.commands.push(Command::Outdate(readers));
    }

    pub(super) fn reset_task(&mut self, stage: StageId, partition: usize) {
        let tasks = self
            .stages
            .get_mut(&stage)
            .expect("a stage outlives its readers");
        match tasks.task(partition) {
            TaskState::Pending => return,
            TaskState::Running(first, second) => {
                self.commands
                    .extend(second.into_iter().chain([first]).map(Command::Cancel));
            }
            TaskState::Done(..) => self.commands.push(Command::Forget { stage, partition }),
        }
        tasks.set(partition, TaskState::Pending);
        self.must_plan = true;
    }
}
