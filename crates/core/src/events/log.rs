//! Events as JSON Lines. Each is written as it happens, so the log of a killed job lacks at most
//! the end of its last line.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Event, OperatorFigures, TaskFigures, TaskInfo};
use crate::{Error, Result};

/// The version of the event log's format. It changes when a key goes or changes its meaning.
/// Readers ignore events and keys that they do not know.
pub const EVENT_LOG_VERSION: u64 = 1;

/// How every log begins, by which an earlier log is told from any other file.
const OPENING: &str = r#"{"event":"log_started","#;

/// A file that gets one line for each event.
pub(crate) struct EventLog {
    path: PathBuf,
    started: Instant,
    /// The open file, or the error of the first write that failed.
    file: Mutex<Result<File>>,
}

impl EventLog {
    /// Starts a log at `path`. It replaces an earlier log, and no other file.
    pub fn create(path: &Path) -> Result<Self> {
        let file = create_file(path).map_err(|cause| write_error(path, &cause))?;
        Ok(Self {
            path: path.to_owned(),
            started: Instant::now(),
            file: Mutex::new(Ok(file)),
        })
    }

    /// Appends an event. A failure ends the log, and [`check`](Self::check) reports it.
    pub fn write(&self, event: &Event) {
        let (name, details) = describe(event);
        let line = merged(
            json!({"event": name, "time": seconds(self.started.elapsed())}),
            details,
        );
        let mut file = self.file.lock();
        if let Ok(open) = &mut *file
            && let Err(cause) = open.write_all(format!("{line}\n").as_bytes())
        {
            *file = Err(write_error(&self.path, &cause));
        }
    }

    /// Fails if any event is missing from the log.
    pub fn check(&self) -> Result<()> {
        match &*self.file.lock() {
            Ok(_) => Ok(()),
            Err(error) => Err(error.clone()),
        }
    }
}

/// Creates a log's file and writes its first line, unless that would replace another kind of file.
fn create_file(path: &Path) -> io::Result<File> {
    let mut head = Vec::new();
    if path.is_file() {
        File::open(path)?
            .take(OPENING.len() as u64)
            .read_to_end(&mut head)?;
    }
    if !OPENING.as_bytes().starts_with(&head) {
        return Err(io::Error::other(
            "the file exists, and is not an earlier event log",
        ));
    }

    let mut file = File::create(path)?;
    let unix_time = seconds(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let first_line =
        format!("{OPENING}\"fatwood\":{EVENT_LOG_VERSION},\"unix_time\":{unix_time}}}\n");
    file.write_all(first_line.as_bytes())?;
    Ok(file)
}

fn write_error(path: &Path, cause: &io::Error) -> Error {
    Error::Invalid(format!(
        "cannot write the event log {}: {cause}",
        path.display()
    ))
}

/// An event's name in the log, and the keys that follow the name and the time.
fn describe(event: &Event) -> (&'static str, Value) {
    match event {
        Event::StatementStarted { name, text } => {
            ("statement_started", json!({"name": name, "text": text}))
        }
        Event::StatementEnded {} => ("statement_ended", json!({})),
        Event::HotKeyFound {
            stage,
            key,
            rows,
            total_rows,
        } => (
            "hot_key_found",
            json!({"stage": stage, "key": key, "rows": rows, "total_rows": total_rows}),
        ),
        Event::QueryPlanned { plan } => ("query_planned", json!({"plan": plan})),
        Event::QueryAdapted { rule, decision } => {
            ("query_adapted", json!({"rule": rule, "decision": decision}))
        }
        Event::JobStarted {
            job,
            action,
            after,
            driver_time,
        } => (
            "job_started",
            json!({
                "job": job,
                "action": action,
                "after": after,
                "driver_seconds": seconds(*driver_time),
            }),
        ),
        Event::StageStarted {
            job,
            stage,
            name,
            tasks,
            parents,
            ..
        } => (
            "stage_started",
            json!({"job": job, "stage": stage, "name": name, "tasks": tasks, "parents": parents}),
        ),
        Event::TaskStarted { task } => ("task_started", task_keys(task)),
        Event::TaskEnded {
            task,
            figures,
            error,
            ..
        } => (
            "task_ended",
            merged(
                merged(task_keys(task), outcome_keys(error)),
                figure_keys(figures),
            ),
        ),
        Event::StageEnded {
            job,
            stage,
            duration,
            operators,
            ..
        } => (
            "stage_ended",
            json!({
                "job": job,
                "stage": stage,
                "seconds": seconds(*duration),
                "operators": Vec::from_iter(operators.iter().map(operator_keys)),
            }),
        ),
        Event::JobEnded {
            job,
            duration,
            driver_time,
            error,
        } => (
            "job_ended",
            merged(
                json!({
                    "job": job,
                    "seconds": seconds(*duration),
                    "driver_seconds": seconds(*driver_time),
                }),
                outcome_keys(error),
            ),
        ),
        Event::Warning { message } => ("warning", json!({"message": message})),
        Event::RecordsRejected { rejects, records } => (
            "records_rejected",
            json!({"rejects": rejects, "records": records}),
        ),
        Event::RowsWritten {
            target,
            rows,
            files,
        } => (
            "rows_written",
            json!({"target": target, "rows": rows, "files": files}),
        ),
        Event::Listening { address, .. } => ("listening", json!({"address": address})),
        Event::ExecutorJoined {
            executor,
            host,
            process,
            threads,
        } => (
            "executor_joined",
            json!({"executor": executor, "host": host, "process": process, "threads": threads}),
        ),
        Event::ExecutorSetAside { executor } => {
            ("executor_set_aside", json!({"executor": executor}))
        }
        Event::ExecutorLost { executor, why } => {
            ("executor_lost", json!({"executor": executor, "why": why}))
        }
    }
}

/// The keys that say how a task or a job ended.
fn outcome_keys(error: &Option<Error>) -> Value {
    match error {
        None => json!({"outcome": "succeeded"}),
        Some(Error::Cancelled) => json!({"outcome": "cancelled"}),
        Some(error) => json!({"outcome": "failed", "error": error.to_string()}),
    }
}

/// The keys that say which attempt an event is about.
fn task_keys(task: &TaskInfo) -> Value {
    json!({
        "job": task.job,
        "stage": task.stage,
        "partition": task.partition,
        "attempt": task.attempt,
        "executor": task.executor,
    })
}

/// The keys that say what an attempt did.
fn figure_keys(figures: &TaskFigures) -> Value {
    json!({
        "seconds": seconds(figures.duration),
        "cpu_seconds": seconds(figures.cpu_time),
        "shared_seconds": seconds(figures.shared_time),
        "serial_seconds": seconds(figures.serial_time),
        "bytes_read": figures.bytes_read,
        "records_read": figures.records_read,
        "cached_records_read": figures.cached_records_read,
        "shuffle_records_read": figures.shuffle_records_read,
        "shuffle_records_written": figures.shuffle_records_written,
        "shuffle_bytes_written": figures.shuffle_bytes_written,
        "disk_bytes_written": figures.disk_bytes_written,
        "remote_bytes_read": figures.remote_bytes_read,
    })
}

/// The keys that say what an operator did.
fn operator_keys(operator: &OperatorFigures) -> Value {
    json!({
        "name": operator.name,
        "depth": operator.depth,
        "rows": operator.rows,
        "seconds": seconds(operator.duration),
        "spilled_bytes": operator.spilled_bytes,
    })
}

/// A duration in seconds, to the microsecond.
fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

/// A JSON object with the keys of `more` added to it.
fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

#[cfg(test)]
mod tests {
    use super::{super::TaskKind, *};

    /// The events that the stored log is made of. It has every kind, and every outcome.
    fn events() -> Vec<Event> {
        let name = std::sync::Arc::<str>::from("scan");
        let kind = TaskKind::Reduce;
        let duration = Duration::from_millis(250);
        let task = |attempt, executor| TaskInfo {
            job: 9,
            stage: 8,
            stage_name: name.clone(),
            kind,
            partition: 7,
            attempt,
            executor,
        };
        let figures = TaskFigures {
            duration,
            bytes_read: 11,
            records_read: 100,
            cached_records_read: 20,
            shuffle_records_read: 3,
            shuffle_records_written: 456,
            shuffle_bytes_written: 22,
            disk_bytes_written: 33,
            remote_bytes_read: 44,
            ..TaskFigures::default()
        };
        let ended = |task, error| Event::TaskEnded {
            task,
            figures,
            operators: Vec::new(),
            error,
        };
        let failure = |message: &str| Some(Error::Invalid(message.into()));
        vec![
            Event::Listening {
                address: "127.0.0.1:7077".into(),
                credentials: "secret.json".into(),
            },
            Event::ExecutorJoined {
                executor: 1,
                host: "birch".into(),
                process: 4321,
                threads: 2,
            },
            Event::QueryPlanned {
                plan: "the plan".into(),
            },
            Event::QueryAdapted {
                rule: "the rule",
                decision: "the decision".into(),
            },
            Event::JobStarted {
                job: 9,
                action: "count at main.rs:5".into(),
                after: Vec::new(),
                driver_time: duration,
            },
            Event::StageStarted {
                job: 9,
                stage: 8,
                name: name.clone(),
                kind,
                tasks: 10,
                parents: vec![5, 6],
            },
            Event::TaskStarted { task: task(0, 1) },
            ended(task(0, 1), failure("the saw jammed")),
            Event::ExecutorSetAside { executor: 1 },
            Event::TaskStarted { task: task(1, 2) },
            Event::TaskStarted { task: task(1, 3) },
            ended(task(1, 3), None),
            ended(task(1, 2), Some(Error::Cancelled)),
            Event::ExecutorLost {
                executor: 2,
                why: "it fell silent".into(),
            },
            Event::StageEnded {
                job: 9,
                stage: 8,
                duration,
                figures,
                operators: Vec::new(),
            },
            Event::Warning {
                message: "a line is half written".into(),
            },
            Event::RecordsRejected {
                rejects: "bad.jsonl".into(),
                records: 12,
            },
            Event::JobEnded {
                job: 9,
                duration,
                driver_time: duration,
                error: None,
            },
            Event::JobStarted {
                job: 10,
                action: "take at main.rs:6".into(),
                after: Vec::new(),
                driver_time: duration,
            },
            Event::JobEnded {
                job: 10,
                duration,
                driver_time: duration,
                error: Some(Error::Cancelled),
            },
            Event::JobStarted {
                job: 11,
                action: "top at main.rs:7".into(),
                after: Vec::new(),
                driver_time: duration,
            },
            Event::JobEnded {
                job: 11,
                duration,
                driver_time: duration,
                error: failure("the mill closed"),
            },
        ]
    }

    /// A key may be added, and none may go or change.
    #[test]
    fn every_key_of_version_1_is_still_written() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = EventLog::create(file.path()).unwrap();
        for event in events() {
            log.write(&event);
        }
        let lines =
            |text: &str| Vec::from_iter(text.lines().map(|line| line.parse::<Value>().unwrap()));
        let written = lines(&std::fs::read_to_string(file.path()).unwrap());
        let stored = lines(include_str!(
            "../../../cli/tests/fixtures/event-log-1-every-event.jsonl"
        ));
        assert_eq!(written.len(), stored.len());
        for (written, stored) in written.iter().zip(&stored) {
            for (key, value) in stored.as_object().unwrap() {
                let is_kept = if key.ends_with("time") {
                    written[key].is_number()
                } else {
                    written[key] == *value
                };
                assert!(is_kept, "{key} in {written}");
            }
        }
    }
}
