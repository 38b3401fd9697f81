//! The processor time of some jobs, and the longest chain of it that has to run in order.
//!
//! With a core for every task, the jobs would take as long as that chain.

use std::collections::HashMap;

/// Follows the events of jobs. All times are seconds of a processor.
#[derive(Default)]
pub struct CriticalPath {
    /// The time of all tasks, and of the threads that start the jobs.
    pub cpu: f64,
    pub length: f64,
    /// Where on the path each job has come to.
    jobs: HashMap<u64, Job>,
    stages: HashMap<u64, Stage>,
}

/// The times of one attempt, as [`TaskFigures`](fatwood_core::events::TaskFigures) explains them.
pub struct TaskTimes {
    pub cpu: f64,
    pub shared: f64,
    pub serial: f64,
}

#[derive(Default)]
struct Job {
    start: f64,
    end: f64,
}

#[derive(Default)]
struct Stage {
    job: u64,
    start: f64,
    /// How long the tasks on each executor wait for what they share.
    waits: HashMap<u32, f64>,
    longest_wait: f64,
    /// The time of the longest task, apart from that.
    longest_task: f64,
}

impl CriticalPath {
    /// Notes a job that was started `driver` seconds `after` some others had ended.
    pub fn start_job(&mut self, job: u64, after: &[u64], driver: f64) {
        let earlier = after.iter().filter_map(|job| self.jobs.get(job));
        let start = earlier.map(|job| job.end).fold(0.0, f64::max) + driver;
        self.cpu += driver;
        self.jobs.insert(job, Job { start, end: start });
    }

    pub fn start_stage(&mut self, job: u64, stage: u64, parents: &[u64]) {
        // A stage that starts again does so after its earlier run.
        let earlier = parents
            .iter()
            .chain([&stage])
            .filter_map(|stage| self.stages.get(stage));
        let start = earlier
            .map(Stage::end)
            .fold(self.jobs.entry(job).or_default().start, f64::max);
        self.stages.insert(
            stage,
            Stage {
                job,
                start,
                ..Stage::default()
            },
        );
    }

    pub fn end_task(&mut self, stage: u64, executor: u32, times: TaskTimes) {
        self.cpu += times.cpu;
        let stage = self.stages.entry(stage).or_default();
        let wait = stage.waits.entry(executor).or_default();
        *wait += times.serial;
        stage.longest_wait = stage.longest_wait.max(*wait);
        stage.longest_task = stage.longest_task.max(times.cpu - times.shared);

        let job = self.jobs.entry(stage.job).or_default();
        job.end = job.end.max(stage.end());
        self.length = self.length.max(job.end);
    }

    /// Notes the end of a job, during which its caller has worked for `driver` seconds.
    pub fn end_job(&mut self, job: u64, driver: f64) {
        self.cpu += driver;
        let job = self.jobs.entry(job).or_default();
        job.end += driver;
        self.length = self.length.max(job.end);
    }
}

impl Stage {
    fn end(&self) -> f64 {
        self.start + self.longest_wait + self.longest_task
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a job of one stage, whose tasks take these times, after 1 second of planning.
    fn run(path: &mut CriticalPath, job: u64, after: &[u64], tasks: &[f64]) {
        path.start_job(job, after, 1.0);
        path.start_stage(job, job, &[]);
        for &cpu in tasks {
            path.end_task(
                job,
                0,
                TaskTimes {
                    cpu,
                    shared: 0.0,
                    serial: 0.0,
                },
            );
        }
        path.end_job(job, 0.0);
    }

    #[test]
    fn of_jobs_that_overlap_only_the_longer_is_on_the_path() {
        let mut path = CriticalPath::default();
        run(&mut path, 1, &[], &[2.0, 3.0]);
        run(&mut path, 2, &[], &[5.0, 5.0]);
        run(&mut path, 3, &[1, 2], &[4.0]);
        assert_eq!((path.cpu, path.length), (22.0, 11.0));
    }

    #[test]
    fn a_stage_follows_its_parents_and_its_tasks_wait_for_a_shared_table() {
        let mut path = CriticalPath::default();
        run(&mut path, 1, &[], &[6.0]);
        path.start_job(2, &[], 0.0);
        path.start_stage(2, 2, &[1]);
        path.end_task(
            2,
            0,
            TaskTimes {
                cpu: 9.0,
                shared: 8.0,
                serial: 2.0,
            },
        );
        path.end_task(
            2,
            0,
            TaskTimes {
                cpu: 3.0,
                shared: 0.0,
                serial: 0.0,
            },
        );
        path.end_job(2, 0.5);
        assert_eq!((path.cpu, path.length), (19.5, 12.5));
    }
}
