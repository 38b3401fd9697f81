//! An event log, gathered into stages and attempts.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use fatwood_core::internal::EVENT_LOG_VERSION;
use serde::Deserialize;

const LONGEST_LINE: u64 = 256 << 20;

#[derive(Default)]
pub struct Log {
    pub unix_time: f64,
    /// The time of its last event.
    pub seconds: f64,
    pub stages: BTreeMap<u64, Stage>,
    pub attempts: Vec<Attempt>,
    pub plans: Vec<String>,
    pub executors: BTreeMap<u32, Executor>,
    /// Each with its action and its error.
    pub failed_jobs: Vec<(String, String)>,
    pub was_cancelled: bool,
    /// Whether it stops in the middle of a job or of a line.
    pub is_cut_short: bool,
    pub warnings: Vec<String>,
    open_jobs: HashMap<u64, String>,
    open_attempts: HashMap<Identity, VecDeque<usize>>,
}

#[derive(Default)]
pub struct Stage {
    pub name: String,
    pub tasks: usize,
    pub parents: Vec<u64>,
    /// Positions among the log's.
    pub attempts: Vec<usize>,
    pub span: (f64, f64),
    /// Of the attempts that succeeded, but for the time and the spills, which are of all.
    pub total: Figures,
}

#[derive(Default)]
pub struct Executor {
    pub host: Option<String>,
    /// How many attempts it has run at once, and which of those threads are free.
    pub threads: usize,
    free: BTreeSet<usize>,
}

pub struct Attempt {
    pub identity: Identity,
    pub thread: usize,
    pub span: (f64, f64),
    pub outcome: Outcome,
    pub error: String,
    pub figures: Figures,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    pub stage: u64,
    pub partition: usize,
    pub attempt: u32,
    pub executor: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Succeeded,
    Cancelled,
    #[default]
    Unfinished,
    Failed,
}

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub seconds: f64,
    pub rows_in: u64,
    pub rows_out: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub spilled: u64,
}

/// The keys of every kind of event.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    event: String,
    fatwood: u64,
    unix_time: f64,
    time: f64,
    job: u64,
    stage: u64,
    partition: usize,
    attempt: u32,
    executor: u32,
    tasks: usize,
    parents: Vec<u64>,
    host: String,
    /// No event has two of these.
    #[serde(alias = "plan", alias = "action", alias = "name", alias = "error", alias = "why", alias = "rejects")]
    message: String,
    outcome: Outcome,
    records: u64,
    seconds: f64,
    bytes_read: u64,
    records_read: u64,
    cached_records_read: u64,
    shuffle_records_read: u64,
    shuffle_records_written: u64,
    shuffle_bytes_written: u64,
    disk_bytes_written: u64,
}

impl Log {
    pub fn read(path: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let (mut file, mut text) = (BufReader::new(File::open(path)?), Vec::new());
        file.by_ref().take(4096).read_until(b'\n', &mut text)?;
        let first = serde_json::from_slice::<Line>(&text).ok().filter(|first| first.event == "log_started");
        let first = first.ok_or("this is not an event log; --event-log FILE writes one")?;
        if first.fatwood > EVENT_LOG_VERSION {
            return Err(format!("this event log has version {}; upgrade fatwood", first.fatwood).into());
        }
        let mut log = Self { unix_time: first.unix_time, ..Self::default() };
        for number in 2.. {
            text.clear();
            let length = file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut text)?;
            match serde_json::from_slice(&text) {
                Ok(line) => log.hear(line),
                Err(_) if length == 0 => break,
                Err(_) if text.trim_ascii().is_empty() => {}
                Err(_) if !text.ends_with(b"\n") && file.fill_buf()?.is_empty() => log.is_cut_short = true,
                Err(cause) => return Err(format!("line {number} is damaged ({cause})").into()),
            }
        }
        Ok(log.finish())
    }

    fn hear(&mut self, line: Line) {
        let Line { stage, partition, attempt, executor, message, .. } = line;
        let (identity, time) = (Identity { stage, partition, attempt, executor }, line.time.max(self.seconds));
        self.seconds = time;
        match &*line.event {
            "query_planned" => self.plans.push(message),
            "job_started" => _ = self.open_jobs.insert(line.job, message),
            "job_ended" => {
                let action = self.open_jobs.remove(&line.job).unwrap_or_default();
                self.failed_jobs.extend((line.outcome == Outcome::Failed).then_some((action, message)));
                self.was_cancelled |= line.outcome == Outcome::Cancelled;
            }
            "stage_started" => {
                let new = Stage {
                    name: message,
                    tasks: line.tasks,
                    parents: line.parents,
                    span: (time, time),
                    ..Stage::default()
                };
                self.stages.entry(stage).or_insert(new);
            }
            "task_started" => {
                let executor = self.executors.entry(executor).or_default();
                let thread = executor.free.pop_first().unwrap_or(executor.threads);
                executor.threads = executor.threads.max(thread + 1);
                self.open_attempts.entry(identity).or_default().push_back(self.attempts.len());
                let (outcome, error, figures) = Default::default();
                self.attempts.push(Attempt { identity, thread, span: (time, time), outcome, error, figures });
            }
            "task_ended"
                if let Some(position) = self.open_attempts.get_mut(&identity).and_then(VecDeque::pop_front) =>
            {
                let ended = &mut self.attempts[position];
                (ended.span.1, ended.outcome, ended.error) = (time, line.outcome, message);
                ended.figures = Figures {
                    seconds: line.seconds,
                    rows_in: line
                        .records_read
                        .saturating_add(line.cached_records_read)
                        .saturating_add(line.shuffle_records_read),
                    rows_out: line.shuffle_records_written,
                    bytes_in: line.bytes_read,
                    bytes_out: line.shuffle_bytes_written,
                    spilled: line.disk_bytes_written,
                };
                self.executors.entry(executor).or_default().free.insert(ended.thread);
            }
            "executor_joined" => self.executors.entry(executor).or_default().host = Some(line.host),
            "executor_lost" => self.warnings.push(format!("Executor {executor} was lost: {message}")),
            "executor_set_aside" => self.warnings.push(format!("Executor {executor} kept failing, and was set aside.")),
            "records_rejected" => {
                self.warnings.push(format!("Malformed records were skipped: {} are in {message}", line.records))
            }
            "warning" => self.warnings.push(message),
            _ => {}
        }
    }

    fn finish(mut self) -> Self {
        self.is_cut_short |= !self.open_jobs.is_empty();
        for (position, attempt) in self.attempts.iter_mut().enumerate() {
            if attempt.outcome == Outcome::Unfinished {
                attempt.span.1 = self.seconds;
            }
            let stage = self.stages.entry(attempt.identity.stage).or_default();
            let Figures { seconds, spilled, .. } = attempt.figures;
            let is_counted = attempt.outcome == Outcome::Succeeded;
            stage.total.add(if is_counted {
                attempt.figures
            } else {
                Figures { seconds, spilled, ..Figures::default() }
            });
            stage.span.1 = stage.span.1.max(attempt.span.1);
            stage.attempts.push(position);
        }
        self
    }

    pub fn attempts_of<'a>(&'a self, stage: &'a Stage, outcome: Outcome) -> impl Iterator<Item = &'a Attempt> {
        stage
            .attempts
            .iter()
            .map(|&position| &self.attempts[position])
            .filter(move |attempt| attempt.outcome == outcome)
    }
}

impl Stage {
    pub fn seconds(&self) -> f64 {
        self.span.1 - self.span.0
    }
}

impl Figures {
    pub fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.rows_in = self.rows_in.saturating_add(other.rows_in);
        self.rows_out = self.rows_out.saturating_add(other.rows_out);
        self.bytes_in = self.bytes_in.saturating_add(other.bytes_in);
        self.bytes_out = self.bytes_out.saturating_add(other.bytes_out);
        self.spilled = self.spilled.saturating_add(other.spilled);
    }
}
