//! The lines of an event log, as far as a report uses them. Other events and keys are ignored,
//! since later releases may add them without a new version.

use std::{
    error::Error,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use fatwood_core::internal::EVENT_LOG_VERSION;
use serde::Deserialize;
use serde_json::Value;

const MAX_FIRST_LINE_BYTES: u64 = 4096;
const MAX_LINE_BYTES: u64 = 256 << 20;

/// One line of the log, after the first.
#[derive(Deserialize)]
pub struct Line {
    /// Seconds since the log started.
    #[serde(default)]
    pub time: f64,
    #[serde(flatten)]
    pub event: Event,
}

/// The events that a report uses.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    StatementStarted {
        name: String,
        #[serde(default)]
        text: String,
    },
    StatementEnded,
    QueryPlanned {
        plan: String,
    },
    QueryAdapted {
        rule: String,
        decision: String,
    },
    HotKeyFound {
        stage: u64,
        #[serde(flatten)]
        hot_key: HotKey,
    },
    JobStarted {
        job: u64,
        action: String,
        #[serde(default)]
        after: Vec<u64>,
        #[serde(default)]
        driver_seconds: f64,
    },
    JobEnded {
        job: u64,
        outcome: Outcome,
        error: Option<String>,
        #[serde(default)]
        driver_seconds: f64,
    },
    StageStarted(StageStart),
    StageEnded {
        stage: u64,
        #[serde(default)]
        operators: Vec<Operator>,
    },
    TaskStarted(AttemptId),
    TaskEnded(AttemptEnd),
    ExecutorJoined {
        executor: u32,
        host: String,
    },
    ExecutorLost {
        executor: u32,
        why: String,
    },
    ExecutorSetAside {
        executor: u32,
    },
    RecordsRejected {
        rejects: String,
        records: u64,
    },
    Warning {
        message: String,
    },
    #[serde(other)]
    Other,
}

/// The start of a stage.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StageStart {
    pub job: u64,
    pub stage: u64,
    pub name: String,
    pub tasks: usize,
    pub parents: Vec<u64>,
}

/// A key that has a large share of the rows of a shuffle.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HotKey {
    pub key: String,
    /// An estimate, from a sample.
    pub rows: u64,
    pub total_rows: u64,
}

/// What one operator did in all the tasks of a stage, without the operators that feed it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Operator {
    pub name: String,
    /// How many more operators its rows pass through.
    pub depth: usize,
    pub rows: u64,
    pub seconds: f64,
    pub spilled_bytes: u64,
}

/// What tells one attempt of a task from all others.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct AttemptId {
    pub stage: u64,
    pub partition: usize,
    pub attempt: u32,
    pub executor: u32,
}

/// The end of an attempt.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AttemptEnd {
    #[serde(flatten)]
    pub id: AttemptId,
    pub outcome: Outcome,
    pub error: String,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub shared_seconds: f64,
    pub serial_seconds: f64,
    pub bytes_read: u64,
    pub records_read: u64,
    pub cached_records_read: u64,
    pub shuffle_records_read: u64,
    pub shuffle_records_written: u64,
    pub shuffle_bytes_written: u64,
    pub disk_bytes_written: u64,
}

/// How a job or an attempt ended. The timeline draws attempts in this order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Succeeded,
    Cancelled,
    #[default]
    Unfinished,
    Failed,
}

/// What a log says apart from its events.
pub struct Outline {
    /// When the log started.
    pub unix_time: f64,
    /// Whether the log stops in the middle of a line.
    pub is_cut_short: bool,
}

/// Checks the log's version, and passes each line after the first to `on_line`.
pub fn read(path: &Path, mut on_line: impl FnMut(Line)) -> Result<Outline, Box<dyn Error>> {
    let mut file = BufReader::new(File::open(path)?);
    let mut text = Vec::new();
    file.by_ref()
        .take(MAX_FIRST_LINE_BYTES)
        .read_until(b'\n', &mut text)?;
    let header: Value = serde_json::from_slice(&text).unwrap_or_default();
    check_version(&header)?;

    let mut outline = Outline {
        unix_time: header["unix_time"].as_f64().unwrap_or_default(),
        is_cut_short: false,
    };
    for number in 2_u64.. {
        text.clear();
        let length = file
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut text)?;
        if length == 0 {
            break;
        }
        if text.trim_ascii().is_empty() {
            continue;
        }
        match serde_json::from_slice(&text) {
            Ok(line) => on_line(line),
            Err(cause) => {
                let is_unfinished = !text.ends_with(b"\n") && file.fill_buf()?.is_empty();
                if !is_unfinished {
                    return Err(format!("line {number} is damaged ({cause})").into());
                }
                outline.is_cut_short = true;
            }
        }
    }
    Ok(outline)
}

/// Fails unless `header` is the first line of a log that this release can read.
fn check_version(header: &Value) -> Result<(), String> {
    // Nothing but these two keys is known of a later version.
    let version = match header["fatwood"].as_u64() {
        Some(version) if header["event"] == "log_started" => version,
        _ => return Err("this is not an event log; --event-log FILE writes one".into()),
    };
    if version > EVENT_LOG_VERSION {
        return Err(format!(
            "this event log has version {version}; upgrade fatwood"
        ));
    }
    Ok(())
}
