//! An event log, gathered into stages and attempts.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    path::Path,
};

use super::lines::{self, Ended, Event, Identity, Line, Outcome, Outline, Started};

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
    /// Whether it ends its job, so that its rows go to the caller or to files, and not to a
    /// shuffle.
    pub is_result: bool,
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

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub seconds: f64,
    pub rows_in: u64,
    pub rows_out: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub spilled: u64,
}

impl Log {
    pub fn read(path: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let mut log = Self::default();
        let Outline {
            unix_time,
            is_cut_short,
        } = lines::read(path, |line| log.hear(line))?;
        Ok(Self {
            unix_time,
            is_cut_short,
            ..log
        }
        .finish())
    }

    fn hear(&mut self, Line { time, event }: Line) {
        self.seconds = time.max(self.seconds);
        match event {
            Event::QueryPlanned { plan } => self.plans.push(plan),
            Event::JobStarted { job, action } => _ = self.open_jobs.insert(job, action),
            Event::JobEnded {
                job,
                outcome,
                error,
            } => {
                let action = self.open_jobs.remove(&job).unwrap_or_default();
                self.failed_jobs.extend(
                    (outcome == Outcome::Failed).then(|| (action, error.unwrap_or_default())),
                );
                self.was_cancelled |= outcome == Outcome::Cancelled;
            }
            Event::StageStarted(Started {
                job,
                stage,
                name,
                tasks,
                parents,
            }) => {
                // A job has the number of its result stage.
                let is_result = stage == job;
                let span = (self.seconds, self.seconds);
                self.stages.entry(stage).or_insert(Stage {
                    name,
                    tasks,
                    parents,
                    is_result,
                    span,
                    ..Stage::default()
                });
            }
            Event::TaskStarted(identity) => self.start_attempt(identity),
            Event::TaskEnded(ended) => self.end_attempt(ended),
            Event::ExecutorJoined { executor, host } => {
                self.executors.entry(executor).or_default().host = Some(host)
            }
            Event::ExecutorLost { executor, why } => self
                .warnings
                .push(format!("Executor {executor} was lost: {why}")),
            Event::ExecutorSetAside { executor } => {
                self.warnings.push(format!(
                    "Executor {executor} kept failing, and was set aside."
                ));
            }
            Event::RecordsRejected { rejects, records } => {
                self.warnings.push(format!(
                    "Malformed records were skipped: {records} are in {rejects}"
                ));
            }
            Event::Warning { message } => self.warnings.push(message),
            Event::Other => {}
        }
    }

    fn start_attempt(&mut self, identity: Identity) {
        let executor = self.executors.entry(identity.executor).or_default();
        let thread = executor.free.pop_first().unwrap_or(executor.threads);
        executor.threads = executor.threads.max(thread + 1);
        self.open_attempts
            .entry(identity)
            .or_default()
            .push_back(self.attempts.len());
        let span = (self.seconds, self.seconds);
        let (outcome, error, figures) = Default::default();
        self.attempts.push(Attempt {
            identity,
            thread,
            span,
            outcome,
            error,
            figures,
        });
    }

    fn end_attempt(&mut self, ended: Ended) {
        let Some(position) = self
            .open_attempts
            .get_mut(&ended.identity)
            .and_then(VecDeque::pop_front)
        else {
            return;
        };
        let attempt = &mut self.attempts[position];
        (attempt.span.1, attempt.outcome, attempt.error) =
            (self.seconds, ended.outcome, ended.error);
        let rows_in = [
            ended.records_read,
            ended.cached_records_read,
            ended.shuffle_records_read,
        ];
        attempt.figures = Figures {
            seconds: ended.seconds,
            rows_in: rows_in.into_iter().fold(0, u64::saturating_add),
            rows_out: ended.shuffle_records_written,
            bytes_in: ended.bytes_read,
            bytes_out: ended.shuffle_bytes_written,
            spilled: ended.disk_bytes_written,
        };
        self.executors
            .entry(ended.identity.executor)
            .or_default()
            .free
            .insert(attempt.thread);
    }

    fn finish(mut self) -> Self {
        self.is_cut_short |= !self.open_jobs.is_empty();
        for (position, attempt) in self.attempts.iter_mut().enumerate() {
            if attempt.outcome == Outcome::Unfinished {
                attempt.span.1 = self.seconds;
            }
            let stage = self.stages.entry(attempt.identity.stage).or_default();
            let Figures {
                seconds, spilled, ..
            } = attempt.figures;
            let is_counted = attempt.outcome == Outcome::Succeeded;
            stage.total.add(if is_counted {
                attempt.figures
            } else {
                Figures {
                    seconds,
                    spilled,
                    ..Figures::default()
                }
            });
            stage.span.1 = stage.span.1.max(attempt.span.1);
            stage.attempts.push(position);
        }
        self
    }

    pub fn attempts_of<'a>(
        &'a self,
        stage: &'a Stage,
        outcome: Outcome,
    ) -> impl Iterator<Item = &'a Attempt> {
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
