//! `--stats`: what each stage and each of its operators did, and how the plan was changed between
//! stages.

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    io::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use fatwood_core::{Error, events::Event, internal::OperatorTotals};
use parking_lot::Mutex;

use crate::{
    critical_path::{CriticalPath, TaskTimes},
    text::printable,
};

/// What is shown for the number of rows that leave a result stage. They go straight to files, or to
/// the driver in encoded pieces, and the engine counts only the pieces.
pub const UNCOUNTED: &str = "-";

const HEADINGS: &str = concat!(
    "stage  tasks failed   wall s   busy s ",
    "    rows in    rows out    MB out   MB disk    MB net  steps\n"
);

/// Gathers the figures of each stage from the engine's events. Clones share them.
#[derive(Clone)]
pub struct Stats {
    started: Instant,
    stages: Arc<Mutex<BTreeMap<u64, Stage>>>,
    /// The changes to the plan that belong to no stage yet. The next task to end takes them for its
    /// stage.
    decisions: Arc<Mutex<Vec<String>>>,
    path: Arc<Mutex<CriticalPath>>,
}

/// The totals of one stage's tasks.
#[derive(Default)]
struct Stage {
    name: Arc<str>,
    is_result: bool,
    tasks: u64,
    failures: u64,
    /// When the stage's first task started, since the command did.
    first_start: Option<Duration>,
    /// When the stage's last task ended, since the command started.
    last_end: Duration,
    busy: Duration,
    rows_in: u64,
    rows_out: u64,
    bytes_out: u64,
    disk_bytes: u64,
    remote_bytes: u64,
    operators: OperatorTotals,
    /// The changes that were made to the plan just before this stage.
    decisions: Vec<String>,
}

impl Stats {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            stages: Arc::default(),
            decisions: Arc::default(),
            path: Arc::default(),
        }
    }

    pub fn on_event(&self, event: &Event) {
        follow(&mut self.path.lock(), event);
        if let Event::QueryAdapted { rule, decision, .. } = event {
            self.decisions.lock().push(format!("{rule}: {decision}"));
        }
        let Event::TaskEnded {
            task,
            figures,
            operators,
            error,
            ..
        } = event
        else {
            return;
        };
        let now = self.started.elapsed();
        let mut stages = self.stages.lock();
        let stage = stages.entry(task.stage).or_default();
        let start = now.saturating_sub(figures.duration);
        stage.decisions.append(&mut self.decisions.lock());
        stage.name = task.stage_name.clone();
        // A job has the number of its result stage.
        stage.is_result = task.stage == task.job;
        stage.first_start = Some(stage.first_start.map_or(start, |first| first.min(start)));
        stage.last_end = now;
        stage.busy += figures.duration;
        if let Some(error) = error {
            if !matches!(error, Error::Cancelled) {
                stage.failures += 1;
            }
            return;
        }
        stage.tasks += 1;
        stage.operators += OperatorTotals::of(operators);
        stage.rows_in +=
            figures.records_read + figures.cached_records_read + figures.shuffle_records_read;
        stage.rows_out += figures.shuffle_records_written;
        stage.bytes_out += figures.shuffle_bytes_written;
        stage.disk_bytes += figures.disk_bytes_written;
        stage.remote_bytes += figures.remote_bytes_read;
    }

    /// Prints the stages since the last call on standard error. `total` is the time that they were
    /// part of.
    pub fn print(&self, total: Duration) {
        let mut details = String::new();
        let mut table = HEADINGS.to_owned();
        for (&id, stage) in &std::mem::take(&mut *self.stages.lock()) {
            let mut lines = stage.decisions.clone();
            lines.push(format!("stage {id}:"));
            lines.extend(stage.operators.lines());
            for line in lines {
                let _ = writeln!(details, "{}", printable(&line));
            }
            table += &stage.table_row(id);
        }
        let seconds = total.as_secs_f64();
        let CriticalPath { cpu, length, .. } = std::mem::take(&mut *self.path.lock());
        let _ = writeln!(
            std::io::stderr(),
            "{details}\n{table}total {seconds:.3} s, CPU {cpu:.3} s, critical path {length:.3} s"
        );
    }
}

/// Adds `event` to the `path`.
fn follow(path: &mut CriticalPath, event: &Event) {
    match event {
        Event::JobStarted {
            job,
            after,
            driver_time,
            ..
        } => path.start_job(*job, after, driver_time.as_secs_f64()),
        Event::StageStarted {
            job,
            stage,
            parents,
            ..
        } => path.start_stage(*job, *stage, parents),
        Event::TaskEnded { task, figures, .. } => {
            let times = TaskTimes {
                cpu: figures.cpu_time.as_secs_f64(),
                shared: figures.shared_time.as_secs_f64(),
                serial: figures.serial_time.as_secs_f64(),
            };
            path.end_task(task.stage, task.executor, times);
        }
        Event::JobEnded {
            job, driver_time, ..
        } => path.end_job(*job, driver_time.as_secs_f64()),
        _ => {}
    }
}

impl Stage {
    /// The stage's line in the table, under [`HEADINGS`].
    fn table_row(&self, id: u64) -> String {
        let Self {
            tasks,
            failures,
            rows_in,
            ..
        } = self;
        let wall = self
            .first_start
            .map_or(0.0, |start| (self.last_end - start).as_secs_f64());
        let busy = self.busy.as_secs_f64();
        let rows_out = if self.is_result {
            UNCOUNTED.to_owned()
        } else {
            self.rows_out.to_string()
        };
        let megabytes = |bytes: u64| bytes as f64 / 1e6;
        let out = megabytes(self.bytes_out);
        let disk = megabytes(self.disk_bytes);
        let net = megabytes(self.remote_bytes);
        let name = printable(&self.name);
        format!(
            "{id:>5} {tasks:>6} {failures:>6} {wall:>8.3} {busy:>8.3} \
             {rows_in:>11} {rows_out:>11} {out:>9.1} {disk:>9.1} {net:>9.1}  {name}\n"
        )
    }
}
