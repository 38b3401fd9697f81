//! Where tasks run, as users write it.

use std::{
    num::NonZero,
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

use crate::{Error, Result, driver::DriverEndpoint, protocol::Executors};

/// A parsed `--master`. A number that is left out is chosen by the launcher.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Master {
    /// Who starts the executors.
    pub kind: MasterKind,
    /// How many executors there are.
    pub executors: Option<usize>,
    /// How many tasks each executor runs at once.
    pub threads: Option<usize>,
}

/// The kinds of master, which are described at [`ContextBuilder::master`](crate::ContextBuilder::master).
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
pub type Launch = fn(Master, ClusterSettings, DriverEndpoint) -> Result<Arc<dyn Executors>>;

/// How the executors of a cluster are started. `fatwood_cluster::init` sets this.
pub static LAUNCH: OnceLock<Launch> = OnceLock::new();

const MAX_EXECUTORS: usize = 10_000;
const MAX_LOCAL_PROCESSES: usize = 256;

impl FromStr for Master {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let normalised = text.trim().to_lowercase();
        let master = match normalised.strip_prefix("listen://") {
            Some(address) => parse_address(address.trim_end_matches('/')),
            None => parse_launcher(&normalised),
        };
        master.ok_or_else(|| {
            Error::Invalid(format!(
                "'{text}' is not a master; expected local[THREADS], local-strict[THREADS], \
                 local-cluster[PROCESSES,THREADS], ray[EXECUTORS,THREADS], \
                 slurm[EXECUTORS,THREADS] or listen://HOST:PORT, with each number from 1 up, and \
                 at most {MAX_LOCAL_PROCESSES} processes or {MAX_EXECUTORS} executors"
            ))
        })
    }
}

/// Reads the `HOST:PORT` at which a driver listens.
fn parse_address(address: &str) -> Option<Master> {
    let (host, port) = address.rsplit_once(':')?;
    if host.is_empty() || port.parse::<u16>().is_err() {
        return None;
    }
    Some(Master {
        kind: MasterKind::Listen(address.to_owned()),
        executors: None,
        threads: None,
    })
}

/// Reads a master such as `local`, `local[4]` or `ray[10,*]`.
fn parse_launcher(text: &str) -> Option<Master> {
    let (name, in_brackets) = text.split_once('[').unwrap_or((text, "*]"));
    let kind = match name.trim() {
        "local" => MasterKind::Local,
        "local-strict" => MasterKind::Strict,
        "local-cluster" => MasterKind::LocalCluster,
        "ray" => MasterKind::Ray,
        "slurm" => MasterKind::Slurm,
        _ => return None,
    };

    // A `*` leaves a number to the launcher.
    let mut numbers: Vec<Option<usize>> = Vec::new();
    for number in in_brackets.strip_suffix(']')?.split(',') {
        numbers.push(match number.trim() {
            "*" => None,
            digits => Some(digits.parse::<NonZero<usize>>().ok()?.get()),
        });
    }

    let is_one_process = matches!(kind, MasterKind::Local | MasterKind::Strict);
    let (executors, threads) = match numbers[..] {
        [threads] if is_one_process => (None, threads),
        [executors] => (executors, None),
        [executors, threads] if !is_one_process => (executors, threads),
        _ => return None,
    };
    let max_executors = match kind {
        MasterKind::LocalCluster => MAX_LOCAL_PROCESSES,
        _ => MAX_EXECUTORS,
    };
    if executors.is_some_and(|executors| executors > max_executors) {
        return None;
    }
    Some(Master {
        kind,
        executors,
        threads,
    })
}
