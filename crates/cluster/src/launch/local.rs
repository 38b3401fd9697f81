//! `local-cluster`: copies of this program, on this machine.

use std::{
    env, net::SocketAddr, num::NonZero, os::unix::process::CommandExt, path::PathBuf,
    process::Command, thread,
};

use fatwood_core::internal::{ClusterSettings, default_memory};
use fatwood_shuffle::internal::Scratch;

use super::{Expected, Launched, Program};
use crate::{EXECUTOR_FLAG, transport::Credentials};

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
    let start = |_| {
        // This is the running binary, even once its file has been replaced by a new build.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(env::args_os().next().unwrap_or_default());
        command.args([
            EXECUTOR_FLAG,
            "--credentials",
            "-",
            "--driver",
            &driver.to_string(),
        ]);
        Program::start("an executor process", command, credentials.to_line())
    };
    Ok(Launched {
        programs: (0..processes).map(start).collect::<Result<_, _>>()?,
        expected: Expected::OneForEachProgram,
        advice: "check that fatwood_cluster::init() comes first in main".into(),
        _remains: Box::new(Sweep(
            settings.local_dir.clone().unwrap_or_else(env::temp_dir),
        )),
    })
}

/// Removes the scratch folders of executors that were killed.
struct Sweep(PathBuf);

impl Drop for Sweep {
    fn drop(&mut self) {
        Scratch::sweep(&self.0);
    }
}
