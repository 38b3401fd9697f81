//! Where tasks run, as users write it.

use std::{
    path::PathBuf,
    str::FromStr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use fatwood_shuffle::{
    Codec,
    internal::{MemoryBudget, Resources, Scratch},
};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, execution::Desk, remote::Executors};

/// A parsed `--master`. A number that is left out is chosen by the launcher.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Master {
    /// Who starts the executors.
    pub kind: MasterKind,
    /// How many.
    pub executors: Option<usize>,
    /// How many tasks each runs at once.
    pub threads: Option<usize>,
}

/// See [`ContextBuilder::master`](crate::ContextBuilder::master).
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum MasterKind {
    Local,
    Strict,
    LocalCluster,
    Ray,
    Slurm,
    Listen(String),
}

/// The settings that a driver shares with its executors.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ClusterSettings {
    pub threads: Option<usize>,
    pub memory: Option<u64>,
    pub local_dir: Option<PathBuf>,
    pub shuffle_to_disk: bool,
    pub codec: Codec,
    pub executor_timeout: Duration,
    pub executor_wait: Duration,
}

impl ClusterSettings {
    /// The memory and disk of one process.
    pub fn resources(&self, memory: u64, threads: usize) -> Resources {
        Resources {
            budget: MemoryBudget::new(usize::try_from(memory).unwrap_or(usize::MAX), threads),
            scratch: Scratch::new(self.local_dir.clone().unwrap_or_else(std::env::temp_dir)),
            always_to_disk: self.shuffle_to_disk,
            codec: self.codec,
        }
    }
}

/// Starts executors, and returns once some have joined.
pub type Launch = fn(Master, ClusterSettings, Desk) -> Result<Arc<dyn Executors>>;

/// `fatwood_cluster::init` sets it.
pub static LAUNCH: OnceLock<Launch> = OnceLock::new();

const MOST_EXECUTORS: usize = 10_000;
const MOST_LOCAL_PROCESSES: usize = 256;

impl FromStr for Master {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(&text.trim().to_lowercase()).ok_or_else(|| {
            Error::Invalid(format!(
                "'{text}' is not a master; expected local[THREADS], local-strict[THREADS], local-cluster[PROCESSES,THREADS], \
                 ray[EXECUTORS,THREADS], slurm[EXECUTORS,THREADS] or listen://HOST:PORT, with each number from 1 up, and at \
                 most {MOST_LOCAL_PROCESSES} processes or {MOST_EXECUTORS} executors"
            ))
        })
    }
}

fn parse(text: &str) -> Option<Master> {
    if let Some(address) = text
        .strip_prefix("listen://")
        .map(|address| address.trim_end_matches('/'))
    {
        let (host, port) = address.rsplit_once(':')?;
        let master = Master {
            kind: MasterKind::Listen(address.to_owned()),
            executors: None,
            threads: None,
        };
        return (!host.is_empty() && port.parse::<u16>().is_ok()).then_some(master);
    }
    let (name, numbers) = text.split_once('[').unwrap_or((text, "*]"));
    let number = |text: &str| match text.trim() {
        "*" => Some(None),
        digits => digits.parse().ok().filter(|number| *number > 0).map(Some),
    };
    let numbers = numbers
        .strip_suffix(']')?
        .split(',')
        .map(number)
        .collect::<Option<Vec<Option<usize>>>>()?;
    let (kind, most) = match name.trim() {
        "local" => (MasterKind::Local, 0),
        "local-strict" => (MasterKind::Strict, 0),
        "local-cluster" => (MasterKind::LocalCluster, MOST_LOCAL_PROCESSES),
        "ray" => (MasterKind::Ray, MOST_EXECUTORS),
        "slurm" => (MasterKind::Slurm, MOST_EXECUTORS),
        _ => return None,
    };
    let (executors, threads) = match (&numbers[..], most) {
        (&[threads], 0) => (None, threads),
        (&[executors], _) => (executors, None),
        (&[executors, threads], 1..) => (executors, threads),
        _ => return None,
    };
    (executors <= Some(most)).then_some(Master {
        kind,
        executors,
        threads,
    })
}
