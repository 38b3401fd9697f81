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

const LONGEST_FIRST_LINE: u64 = 4096;
const LONGEST_LINE: u64 = 256 << 20;

#[derive(Deserialize)]
pub struct Line {
    #[serde(default)]
    pub time: f64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    QueryPlanned {
        plan: String,
    },
    JobStarted {
        job: u64,
        action: String,
    },
    JobEnded {
        job: u64,
        outcome: Outcome,
        error: Option<String>,
    },
    StageStarted(Started),
    TaskStarted(Identity),
    TaskEnded(Ended),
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
pub struct Started {
    pub job: u64,
    pub stage: u64,
    pub name: String,
    pub tasks: usize,
    pub parents: Vec<u64>,
}

/// Which attempt it is.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub stage: u64,
    pub partition: usize,
    pub attempt: u32,
    pub executor: u32,
}

/// The end of an attempt.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ended {
    #[serde(flatten)]
    pub identity: Identity,
    pub outcome: Outcome,
    pub error: String,
    pub seconds: f64,
    pub bytes_read: u64,
    pub records_read: u64,
    pub cached_records_read: u64,
    pub shuffle_records_read: u64,
    pub shuffle_records_written: u64,
    pub shuffle_bytes_written: u64,
    pub disk_bytes_written: u64,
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

/// What a log says apart from its events.
pub struct Outline {
    pub unix_time: f64,
    /// Whether it stops in the middle of a line.
    pub is_cut_short: bool,
}

/// Gives `hear` each line after the first.
pub fn read(path: &Path, mut hear: impl FnMut(Line)) -> Result<Outline, Box<dyn Error>> {
    let mut file = BufReader::new(File::open(path)?);
    let mut text = Vec::new();
    file.by_ref()
        .take(LONGEST_FIRST_LINE)
        .read_until(b'\n', &mut text)?;
    // Nothing but these two keys is known of a later version.
    let first: Value = serde_json::from_slice(&text).unwrap_or_default();
    match first["fatwood"]
        .as_u64()
        .filter(|_| first["event"] == "log_started")
    {
        Some(..=EVENT_LOG_VERSION) => {}
        Some(version) => {
            return Err(format!("this event log has version {version}; upgrade fatwood").into());
        }
        None => return Err("this is not an event log; --event-log FILE writes one".into()),
    }
    let mut outline = Outline {
        unix_time: first["unix_time"].as_f64().unwrap_or_default(),
        is_cut_short: false,
    };
    for number in 2_u64.. {
        text.clear();
        let length = file
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut text)?;
        match serde_json::from_slice(&text) {
            Ok(line) => hear(line),
            Err(_) if length == 0 => break,
            Err(_) if text.trim_ascii().is_empty() => {}
            Err(_) if !text.ends_with(b"\n") && file.fill_buf()?.is_empty() => {
                outline.is_cut_short = true
            }
            Err(cause) => return Err(format!("line {number} is damaged ({cause})").into()),
        }
    }
    Ok(outline)
}
