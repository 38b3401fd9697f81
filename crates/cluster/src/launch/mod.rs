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

use fatwood_core::internal::{ClusterSettings, DriverEndpoint, Master, MasterKind};
use program::Program;

use crate::transport::Credentials;

/// The first argument of a program that is to be an executor.
pub const EXECUTOR_FLAG: &str = "--fatwood-executor";

/// An executor's budget, as a share of the memory that its launcher grants.
pub const BUDGET_SHARE: f64 = 0.6;

/// The programs that were started for a master: the executors themselves, one launcher, or none.
pub struct Launched {
    programs: Vec<Program>,
    expected: Expected,
    /// What to look at when no executor comes.
    pub advice: String,
    /// A guard that is dropped once the programs have ended.
    _cleanup: Box<dyn Send>,
}

/// How many executors to wait for at the start.
enum Expected {
    /// Each program is an executor on this machine.
    OneForEachProgram,
    /// This many were asked of a launcher, which may have no room for them all yet.
    UpTo(usize),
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

/// Has the executors of `master` started, for a driver that listens at `address`.
pub fn start(
    master: &Master,
    settings: &mut ClusterSettings,
    address: SocketAddr,
    credentials: &Credentials,
    endpoint: &DriverEndpoint,
) -> Result<Launched, String> {
    match &master.kind {
        MasterKind::Listen(_) => listen::start(address, credentials, endpoint),
        MasterKind::Ray => ray::start(master.executors, settings, address.port(), credentials),
        MasterKind::Slurm => slurm::start(master.executors, settings, address.port(), credentials),
        _ => local::start(master.executors, settings, address, credentials),
    }
}

impl Launched {
    /// The launch by one `program` that starts the executors elsewhere.
    fn by_launcher(program: Program, executors: Option<usize>, advice: &str) -> Self {
        let expected = executors.map_or(Expected::Unknown, Expected::UpTo);
        Self {
            programs: vec![program],
            expected,
            advice: advice.to_owned(),
            _cleanup: Box::new(()),
        }
    }

    /// Whether to start with `ready` executors, a number that has been the same for
    /// `unchanged_for`.
    pub fn is_enough(&self, ready: usize, unchanged_for: Duration) -> bool {
        if ready == 0 {
            return false;
        }
        match self.expected {
            Expected::OneForEachProgram => {
                let alive = self
                    .programs
                    .iter()
                    .filter(|program| program.failure().is_none());
                ready >= alive.count()
            }
            Expected::UpTo(executors) => {
                ready >= executors || unchanged_for > Duration::from_secs(5)
            }
            Expected::Unknown => unchanged_for > Duration::from_millis(500),
        }
    }

    /// Restarts the programs that have ended. `joins` counts the executors that have ever joined,
    /// and `departed` has the process ids of those that were just lost.
    pub fn supervise(&mut self, joins: u32, departed: &[u32]) {
        let departed_here = match self.expected {
            Expected::OneForEachProgram => departed,
            // Any other launcher's process ids are those of other machines.
            Expected::UpTo(_) | Expected::Unknown => &[],
        };
        for program in &mut self.programs {
            program.supervise(joins, departed_here);
        }
    }

    /// Why no executor will come any more: the last program's failure, if all have failed.
    pub fn failure(&self) -> Option<&str> {
        if self
            .programs
            .iter()
            .any(|program| program.failure().is_none())
        {
            return None;
        }
        self.programs.last()?.failure()
    }

    /// Asks every program to end, and signals any that has not by `deadline`.
    pub fn stop(mut self, deadline: Instant) {
        for program in &mut self.programs {
            program.ask_to_end();
        }
        for program in &mut self.programs {
            program.end_by(deadline);
        }
    }
}

/// The name by which executors reach this machine, if the user has chosen one.
fn chosen_host() -> Option<String> {
    env::var("FATWOOD_DRIVER_HOST")
        .ok()
        .filter(|host| !host.is_empty())
}

/// Looks for a program on the `PATH`.
fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}
