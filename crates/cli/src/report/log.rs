//! An event log, gathered into statements, stages and attempts.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    path::Path,
};

use super::lines::{
    self, AttemptEnd, AttemptId, Event, HotKey, Line, Operator, Outcome, StageStart,
};
use crate::critical_path::{CriticalPath, TaskTimes};

/// All that a report knows of an event log. Times are in seconds since the log started.
#[derive(Default)]
pub struct Log {
    /// When the log started, in seconds since 1970.
    pub unix_time: f64,
    /// The time of the last event.
    pub seconds: f64,
    pub statements: Vec<Statement>,
    pub stages: BTreeMap<u64, Stage>,
    /// Every attempt, in the order of their starts.
    pub attempts: Vec<Attempt>,
    /// Its times are zero for a log that has no processor times.
    pub critical_path: CriticalPath,
    pub plans: Vec<Plan>,
    pub executors: BTreeMap<u32, Executor>,
    pub failed_jobs: Vec<FailedJob>,
    pub was_cancelled: bool,
    /// Whether the log stops in the middle of a job or of a line.
    pub is_cut_short: bool,
    pub warnings: Vec<String>,
    /// Whether a statement that the log names has started and not ended.
    is_in_statement: bool,
    /// The action of each job that has not ended.
    open_jobs: HashMap<u64, String>,
    /// The indices in `attempts` of the attempts that have not ended.
    open_attempts: HashMap<AttemptId, VecDeque<usize>>,
}

/// A statement of a script. Where the log names none, it is a query, or else an RDD's action.
#[derive(Default)]
pub struct Statement {
    pub name: String,
    /// Empty unless the log names the statement.
    pub text: String,
    pub start: f64,
    pub end: f64,
    /// The stages that it started.
    pub stages: Vec<u64>,
}

/// A query's plan, and what was changed in it as the query ran.
pub struct Plan {
    /// An index in [`Log::statements`].
    pub statement: usize,
    pub text: String,
    pub decisions: Vec<String>,
}

/// A job that ended with an error.
pub struct FailedJob {
    pub action: String,
    pub error: String,
}

/// A stage, with the totals of its attempts.
#[derive(Default)]
pub struct Stage {
    pub name: String,
    pub tasks: usize,
    pub parents: Vec<u64>,
    /// Whether the stage ends its job, so that its rows go to the caller or to files, and not to a
    /// shuffle.
    pub is_result: bool,
    /// Indices in [`Log::attempts`].
    pub attempts: Vec<usize>,
    pub start: f64,
    pub end: f64,
    /// The sum over the attempts that succeeded. The time and the spills count every attempt.
    pub total: Figures,
    /// An index in [`Log::statements`], if the log has the start of the stage's job.
    pub statement: Option<usize>,
    /// Each operator, before those that feed it. Empty for an RDD's stage, and for an unfinished one.
    pub operators: Vec<Operator>,
    /// The key that skews the stage's output, for the stages that read it.
    pub hot_key: Option<HotKey>,
}

/// A process that ran attempts.
#[derive(Default)]
pub struct Executor {
    /// `None` if the log has no event of its joining, as for the driver's own threads.
    pub host: Option<String>,
    /// The greatest number of attempts that it has run at once.
    pub threads: usize,
    free_threads: BTreeSet<usize>,
}

/// One run of a task.
pub struct Attempt {
    pub id: AttemptId,
    /// The lowest of its executor's threads that was free at its start. The log names no threads.
    pub thread: usize,
    pub start: f64,
    pub end: f64,
    pub outcome: Outcome,
    pub error: String,
    pub figures: Figures,
}

/// The work of one attempt, or of several.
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
        let outline = lines::read(path, |line| log.apply(line))?;
        log.unix_time = outline.unix_time;
        log.is_cut_short = outline.is_cut_short || !log.open_jobs.is_empty();
        if log.is_cut_short {
            log.extend_statement();
        }
        log.add_attempts_to_stages();
        Ok(log)
    }

    /// Takes in the next line of the log.
    fn apply(&mut self, Line { time, event }: Line) {
        self.seconds = time.max(self.seconds);
        match event {
            Event::StatementStarted { name, text } => {
                self.start_statement(name, text);
                self.is_in_statement = true;
            }
            Event::StatementEnded => {
                self.extend_statement();
                self.is_in_statement = false;
            }
            Event::QueryPlanned { plan } => self.add_plan(plan),
            Event::QueryAdapted { rule, decision } => {
                if let Some(plan) = self.plans.last_mut() {
                    plan.decisions.push(format!("{rule}: {decision}"));
                }
            }
            Event::HotKeyFound { stage, hot_key } => {
                if let Some(stage) = self.stages.get_mut(&stage) {
                    stage.hot_key = Some(hot_key);
                }
            }
            Event::JobStarted {
                job,
                action,
                after,
                driver_seconds,
            } => {
                self.critical_path.start_job(job, &after, driver_seconds);
                if !self.is_in_statement && self.plans.is_empty() {
                    self.start_statement(action.clone(), String::new());
                }
                self.open_jobs.insert(job, action);
            }
            Event::JobEnded {
                job,
                outcome,
                error,
                driver_seconds,
            } => {
                self.critical_path.end_job(job, driver_seconds);
                self.extend_statement();
                let action = self.open_jobs.remove(&job).unwrap_or_default();
                match outcome {
                    Outcome::Failed => {
                        let error = error.unwrap_or_default();
                        self.failed_jobs.push(FailedJob { action, error });
                    }
                    Outcome::Cancelled => self.was_cancelled = true,
                    Outcome::Succeeded | Outcome::Unfinished => {}
                }
            }
            Event::StageStarted(started) => self.start_stage(started),
            Event::StageEnded { stage, operators } => {
                if let Some(stage) = self.stages.get_mut(&stage) {
                    stage.add_operators(operators);
                }
            }
            Event::TaskStarted(id) => self.start_attempt(id),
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

    fn start_statement(&mut self, name: String, text: String) {
        self.statements.push(Statement {
            name,
            text,
            start: self.seconds,
            end: self.seconds,
            stages: Vec::new(),
        });
    }

    /// Notes that the latest statement has lasted until now.
    fn extend_statement(&mut self) {
        if let Some(statement) = self.statements.last_mut() {
            statement.end = self.seconds;
        }
    }

    /// Adds a plan to the statement that is under way. Without one, its query stands for a statement.
    fn add_plan(&mut self, text: String) {
        if !self.is_in_statement {
            self.start_statement(format!("Query {}", self.plans.len() + 1), String::new());
        }
        self.plans.push(Plan {
            statement: self.statements.len() - 1,
            text,
            decisions: Vec::new(),
        });
    }

    fn start_stage(&mut self, started: StageStart) {
        let StageStart {
            job,
            stage,
            name,
            tasks,
            parents,
        } = started;
        self.critical_path.start_stage(job, stage, &parents);
        // A stage that has lost some output starts again.
        if self.stages.contains_key(&stage) {
            return;
        }

        if let Some(statement) = self.statements.last_mut() {
            statement.stages.push(stage);
        }
        let new = Stage {
            name,
            tasks,
            parents,
            // A job has the number of its result stage.
            is_result: stage == job,
            start: self.seconds,
            end: self.seconds,
            statement: self.statements.len().checked_sub(1),
            ..Stage::default()
        };
        self.stages.insert(stage, new);
    }

    fn start_attempt(&mut self, id: AttemptId) {
        let executor = self.executors.entry(id.executor).or_default();
        let thread = executor
            .free_threads
            .pop_first()
            .unwrap_or(executor.threads);
        executor.threads = executor.threads.max(thread + 1);

        let index = self.attempts.len();
        self.open_attempts.entry(id).or_default().push_back(index);
        self.attempts.push(Attempt {
            id,
            thread,
            start: self.seconds,
            end: self.seconds,
            outcome: Outcome::Unfinished,
            error: String::new(),
            figures: Figures::default(),
        });
    }

    fn end_attempt(&mut self, ended: AttemptEnd) {
        let open = self.open_attempts.get_mut(&ended.id);
        let Some(index) = open.and_then(VecDeque::pop_front) else {
            return;
        };

        let times = TaskTimes {
            cpu: ended.cpu_seconds,
            shared: ended.shared_seconds,
            serial: ended.serial_seconds,
        };
        self.critical_path
            .end_task(ended.id.stage, ended.id.executor, times);

        let attempt = &mut self.attempts[index];
        attempt.end = self.seconds;
        attempt.outcome = ended.outcome;
        attempt.error = ended.error;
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

        let executor = self.executors.entry(ended.id.executor).or_default();
        executor.free_threads.insert(attempt.thread);
    }

    /// Gives each stage its attempts, totals and end. An unfinished attempt ends with the log.
    fn add_attempts_to_stages(&mut self) {
        for (index, attempt) in self.attempts.iter_mut().enumerate() {
            if attempt.outcome == Outcome::Unfinished {
                attempt.end = self.seconds;
            }
            let counted = if attempt.outcome == Outcome::Succeeded {
                attempt.figures
            } else {
                Figures {
                    seconds: attempt.figures.seconds,
                    spilled: attempt.figures.spilled,
                    ..Figures::default()
                }
            };
            let stage = self.stages.entry(attempt.id.stage).or_default();
            stage.total.add(counted);
            stage.end = stage.end.max(attempt.end);
            stage.attempts.push(index);
        }
    }

    /// The attempts of `stage` that ended with `outcome`.
    pub fn attempts_of<'a>(
        &'a self,
        stage: &'a Stage,
        outcome: Outcome,
    ) -> impl Iterator<Item = &'a Attempt> {
        stage
            .attempts
            .iter()
            .map(|&index| &self.attempts[index])
            .filter(move |attempt| attempt.outcome == outcome)
    }
}

impl Statement {
    pub fn seconds(&self) -> f64 {
        self.end - self.start
    }
}

impl Stage {
    /// Takes in what the `operators` did in one run of the stage. A later run adds to the first.
    fn add_operators(&mut self, operators: Vec<Operator>) {
        if self.operators.is_empty() {
            self.operators = operators;
            return;
        }
        for (sum, more) in self.operators.iter_mut().zip(operators) {
            if sum.name == more.name {
                sum.rows = sum.rows.saturating_add(more.rows);
                sum.seconds += more.seconds;
                sum.spilled_bytes = sum.spilled_bytes.saturating_add(more.spilled_bytes);
            }
        }
    }

    /// The time from the stage's start to the end of its last attempt.
    pub fn seconds(&self) -> f64 {
        self.end - self.start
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
