//! Events as JSON Lines. Each is written as it happens, so the log of a killed job lacks at most the end of its last line.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Error, Result,
    events::{Event, TaskFigures, TaskInfo},
};

/// It changes when a key goes or changes its meaning. Readers ignore events and keys that they do not know.
pub const EVENT_LOG_VERSION: u64 = 1;
const OPENING: &str = r#"{"event":"log_started","#;

pub(crate) struct EventLog {
    path: PathBuf,
    started: Instant,
    /// Or why it could not be written.
    file: Mutex<Result<File>>,
}

impl EventLog {
    /// It replaces an earlier log, and no other file.
    pub fn create(path: &Path) -> Result<Self> {
        let create = || {
            let mut head = Vec::new();
            if path.is_file() {
                File::open(path)?.take(OPENING.len() as u64).read_to_end(&mut head)?;
            }
            if !OPENING.as_bytes().starts_with(&head) {
                return Err(io::Error::other("the file exists, and is not an earlier event log"));
            }
            let (mut file, now) = (File::create(path)?, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
            let first = format!("{OPENING}\"fatwood\":{EVENT_LOG_VERSION},\"unix_time\":{}}}\n", seconds(now));
            file.write_all(first.as_bytes()).map(|()| file)
        };
        let file = Mutex::new(Ok(create().map_err(|cause| failure(path, &cause))?));
        Ok(Self { path: path.to_owned(), started: Instant::now(), file })
    }

    pub fn write(&self, event: &Event) {
        let (name, details) = describe(event);
        let line = joined(json!({"event": name, "time": seconds(self.started.elapsed())}), details);
        let mut file = self.file.lock();
        if let Ok(open) = &mut *file
            && let Err(cause) = open.write_all(format!("{line}\n").as_bytes())
        {
            *file = Err(failure(&self.path, &cause));
        }
    }

    /// Fails if any event is missing from it.
    pub fn check(&self) -> Result<()> {
        self.file.lock().as_ref().map(drop).map_err(Clone::clone)
    }
}

fn failure(path: &Path, cause: &io::Error) -> Error {
    Error::Invalid(format!("cannot write the event log {}: {cause}", path.display()))
}

fn describe(event: &Event) -> (&'static str, Value) {
    let outcome = |error: &Option<Error>| match error {
        None => json!({"outcome": "succeeded"}),
        Some(Error::Cancelled) => json!({"outcome": "cancelled"}),
        Some(error) => json!({"outcome": "failed", "error": error.to_string()}),
    };
    match event {
        Event::QueryPlanned { plan } => ("query_planned", json!({"plan": plan})),
        Event::QueryAdapted { rule, decision } => ("query_adapted", json!({"rule": rule, "decision": decision})),
        Event::JobStarted { job, action } => ("job_started", json!({"job": job, "action": action})),
        Event::StageStarted { job, stage, name, tasks, parents, .. } => {
            ("stage_started", json!({"job": job, "stage": stage, "name": name, "tasks": tasks, "parents": parents}))
        }
        Event::TaskStarted { task } => ("task_started", identity(task)),
        Event::TaskEnded { task, figures, error, .. } => {
            ("task_ended", joined(joined(identity(task), outcome(error)), measures(figures)))
        }
        Event::StageEnded { job, stage, duration, .. } => {
            ("stage_ended", json!({"job": job, "stage": stage, "seconds": seconds(*duration)}))
        }
        Event::JobEnded { job, duration, error } => {
            ("job_ended", joined(json!({"job": job, "seconds": seconds(*duration)}), outcome(error)))
        }
        Event::Warning { message } => ("warning", json!({"message": message})),
        Event::RecordsRejected { rejects, records } => {
            ("records_rejected", json!({"rejects": rejects, "records": records}))
        }
        Event::Listening { address, .. } => ("listening", json!({"address": address})),
        Event::ExecutorJoined { executor, host, process, threads } => {
            ("executor_joined", json!({"executor": executor, "host": host, "process": process, "threads": threads}))
        }
        Event::ExecutorSetAside { executor } => ("executor_set_aside", json!({"executor": executor})),
        Event::ExecutorLost { executor, why } => ("executor_lost", json!({"executor": executor, "why": why})),
    }
}

fn identity(TaskInfo { job, stage, partition, attempt, executor, .. }: &TaskInfo) -> Value {
    json!({"job": job, "stage": stage, "partition": partition, "attempt": attempt, "executor": executor})
}

fn measures(figures: &TaskFigures) -> Value {
    json!({
        "seconds": seconds(figures.duration),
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

fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}
