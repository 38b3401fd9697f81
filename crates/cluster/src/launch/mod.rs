//! Having executors started. Each master comes down to some programs that are kept running, or to
//! none.
//!
//! The job's secret goes to a program's standard input, and closing that tells it to end.

mod listen;
mod local;
mod program;
mod ray;
mod slurm;

use std::{
    env,
    net::SocketAddr,
    path::PathBuf,
    time::{Duration, Instant},
};

use fatwood_core::internal::{ClusterSettings, Desk, Master, MasterKind};
use program::Program;

use crate::transport::Credentials;

/// The part of the memory that a launcher grants which is an executor's budget.
pub const BUDGET_SHARE: f64 = 0.6;

pub struct Launched {
    programs: Vec<Program>,
    expected: Expected,
    /// What to look at when no executor comes.
    pub advice: String,
    /// It is dropped once the programs have ended.
    _remains: Box<dyn Send>,
}

/// How many executors to wait for at the start.
enum Expected {
    OneForEachProgram,
    /// Their launcher may have no room for them all yet.
    Hopefully(usize),
    Unknown,
}

/// Where the driver listens.
pub fn address(master: &Master) -> &str {
    match &master.kind {
        MasterKind::Listen(address) => address,
        MasterKind::Ray | MasterKind::Slurm => "0.0.0.0:0",
        MasterKind::Local | MasterKind::Strict | MasterKind::LocalCluster => "127.0.0.1:0",
    }
}

pub fn start(
    master: &Master,
    settings: &mut ClusterSettings,
    address: SocketAddr,
    credentials: &Credentials,
    desk: &Desk,
) -> Result<Launched, String> {
    match &master.kind {
        MasterKind::Listen(_) => listen::start(address, credentials, desk),
        MasterKind::Ray => ray::start(master.executors, settings, address.port(), credentials),
        MasterKind::Slurm => slurm::start(master.executors, settings, address.port(), credentials),
        _ => local::start(master.executors, settings, address, credentials),
    }
}

impl Launched {
    fn by_launcher(program: Program, executors: Option<usize>, advice: &str) -> Self {
        let expected = executors.map_or(Expected::Unknown, Expected::Hopefully);
        Self {
            programs: vec![program],
            expected,
            advice: advice.to_owned(),
            _remains: Box::new(()),
        }
    }

    /// Whether to start with `ready` executors, of which the last came `since` ago.
    pub fn is_enough(&self, ready: usize, since: Duration) -> bool {
        ready > 0
            && match self.expected {
                Expected::OneForEachProgram => {
                    ready
                        >= self
                            .programs
                            .iter()
                            .filter(|one| one.failure().is_none())
                            .count()
                }
                Expected::Hopefully(executors) => {
                    ready >= executors || since > Duration::from_secs(5)
                }
                Expected::Unknown => since > Duration::from_millis(500),
            }
    }

    /// Starts again what has ended. `joins` counts all that have joined, and `dismissed` are the
    /// processes just lost.
    pub fn supervise(&mut self, joins: u32, dismissed: &[u32]) {
        // Any other launcher's process ids are those of other machines.
        let own = if matches!(self.expected, Expected::OneForEachProgram) {
            dismissed
        } else {
            &[]
        };
        self.programs
            .iter_mut()
            .for_each(|program| program.supervise(joins, own));
    }

    /// Why no executor will come any more.
    pub fn failure(&self) -> Option<&str> {
        self.programs
            .iter()
            .map(Program::failure)
            .reduce(Option::and)?
    }

    pub fn stop(mut self, deadline: Instant) {
        self.programs.iter_mut().for_each(Program::ask_to_end);
        self.programs
            .iter_mut()
            .for_each(|program| program.end_by(deadline));
    }
}

/// The name by which executors reach this machine, if the user has chosen one.
fn chosen_host() -> Option<String> {
    env::var("FATWOOD_DRIVER_HOST")
        .ok()
        .filter(|host| !host.is_empty())
}

fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}
