//! `local-cluster`: copies of this program, on this machine.

use std::{
    env, net::SocketAddr, num::NonZero, os::unix::process::CommandExt, path::PathBuf,
    process::Command, thread,
};

use fatwood_core::internal::{ClusterSettings, default_memory};
use fatwood_shuffle::internal::Scratch;

use super::{EXECUTOR_FLAG, Expected, Launched, Program};
use crate::transport::Credentials;

/// Starts the executors. Unless `settings` say otherwise, they share the cores and the memory
/// equally.
pub(super) fn start(
    processes: Option<usize>,
    settings: &mut ClusterSettings,
    driver: SocketAddr,
    credentials: &Credentials,
) -> Result<Launched, String> {
    let processes = processes.unwrap_or(2);
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    settings.threads.get_or_insert((cores / processes).max(1));
    if settings.memory.is_none() {
        settings.memory =
            Some(default_memory().map_err(|error| error.to_string())? / processes as u64);
    }

    let mut programs = Vec::new();
    for _ in 0..processes {
        let command = executor_command(driver);
        programs.push(Program::start(
            "an executor process",
            command,
            credentials.to_line(),
        )?);
    }
    let local_dir = settings.local_dir.clone().unwrap_or_else(env::temp_dir);
    Ok(Launched {
        programs,
        expected: Expected::OneForEachProgram,
        advice: "check that fatwood_cluster::init() comes first in main".into(),
        _cleanup: Box::new(Sweep(local_dir)),
    })
}

/// The command that runs this program again, as an executor.
fn executor_command(driver: SocketAddr) -> Command {
    // This is the running binary, even once its file has been replaced by a new build.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(env::args_os().next().unwrap_or_default());
    command.args([EXECUTOR_FLAG, "--credentials", "-", "--driver"]);
    command.arg(driver.to_string());
    command
}

/// A guard that, when it is dropped, removes the scratch folders which killed executors have left
/// in its folder.
struct Sweep(PathBuf);

impl Drop for Sweep {
    fn drop(&mut self) {
        Scratch::sweep(&self.0);
    }
}
