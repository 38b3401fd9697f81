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

use crate::display::printable;

/// In place of the rows that leave a result stage. They go straight to files, or to the driver in
/// encoded pieces, and the engine counts only the pieces.
pub const UNCOUNTED: &str = "-";

#[derive(Clone)]
pub struct Stats {
    started: Instant,
    stages: Arc<Mutex<BTreeMap<u64, Stage>>>,
    /// Those since the last stage started.
    decisions: Arc<Mutex<Vec<String>>>,
}

#[derive(Default)]
struct Stage {
    name: Arc<str>,
    is_result: bool,
    tasks: u64,
    failures: u64,
    /// When its first task started and its last ended, since the command did.
    span: Option<(Duration, Duration)>,
    busy: Duration,
    rows_in: u64,
    rows_out: u64,
    bytes_out: u64,
    disk_bytes: u64,
    remote_bytes: u64,
    operators: OperatorTotals,
    /// Those that were made just before it.
    decisions: Vec<String>,
}

impl Stats {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            stages: Arc::default(),
            decisions: Arc::default(),
        }
    }

    pub fn hear(&self, event: &Event) {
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
        stage.span = Some((stage.span.map_or(start, |(first, _)| first.min(start)), now));
        stage.busy += figures.duration;
        if let Some(error) = error {
            stage.failures += u64::from(!matches!(error, Error::Cancelled));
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

    /// Those since the last call. `total` is the time that they were part of.
    pub fn print(&self, total: Duration) {
        let mut text =
            "stage  tasks failed   wall s   busy s     rows in    rows out    MB out   MB disk    MB net  steps\n"
                .to_owned();
        let mut details = String::new();
        for (id, stage) in &std::mem::take(&mut *self.stages.lock()) {
            let decisions = stage.decisions.iter().cloned();
            for line in decisions
                .chain([format!("stage {id}:")])
                .chain(stage.operators.lines())
            {
                let _ = writeln!(details, "{}", printable(&line));
            }
            let Stage {
                tasks,
                failures,
                rows_in,
                ..
            } = stage;
            let rows_out = if stage.is_result {
                UNCOUNTED.to_owned()
            } else {
                stage.rows_out.to_string()
            };
            let wall = stage
                .span
                .map_or(0.0, |(first, last)| (last - first).as_secs_f64());
            let busy = stage.busy.as_secs_f64();
            let name = printable(&stage.name);
            let [out, disk, net] = [stage.bytes_out, stage.disk_bytes, stage.remote_bytes]
                .map(|bytes| bytes as f64 / 1e6);
            let _ = write!(
                text,
                "{id:>5} {tasks:>6} {failures:>6} {wall:>8.3} {busy:>8.3} "
            );
            let _ = writeln!(
                text,
                "{rows_in:>11} {rows_out:>11} {out:>9.1} {disk:>9.1} {net:>9.1}  {name}"
            );
        }
        let _ = writeln!(
            std::io::stderr(),
            "{details}\n{text}total {:.3} s",
            total.as_secs_f64()
        );
    }
}
