//! `slurm`: one job step, whose tasks are the executors. Outside an allocation, `srun` requests
//! one.

use std::{env, io, process::Command};

use fatwood_core::internal::ClusterSettings;

use super::{BUDGET_SHARE, Launched, Program, chosen_host, find_program};
use crate::{EXECUTOR_FLAG, transport::Credentials};

/// Its arguments are the binary, the flag, and the driver's host, its port and the threads, of
/// which Slurm may know more.
const TASK: &str = r#"exec "$0" "$1" --credentials - --driver "${2:-$SLURM_LAUNCH_NODE_IPADDR}:$3" --threads "${4:-$SLURM_CPUS_ON_NODE}""#;

pub(super) fn start(
    executors: Option<usize>,
    settings: &ClusterSettings,
    port: u16,
    credentials: &Credentials,
) -> Result<Launched, String> {
    let srun =
        find_program("srun").ok_or("the master slurm needs srun, which is not on the PATH")?;
    let binary =
        env::current_exe().map_err(|cause| format!("cannot find this program's file: {cause}"))?;
    let allocated = |name| env::var(name).ok()?.parse::<usize>().ok();
    let executors = executors.or_else(|| allocated("SLURM_NTASKS"));
    // Since 22.05, srun does not inherit the allocation's CPUs for each task. With neither number,
    // each node gets one task.
    let threads = settings
        .threads
        .or_else(|| allocated("SLURM_CPUS_PER_TASK"))
        .or(executors.map(|_| 1));

    let mut command = Command::new(srun);
    // The step outlives any of its tasks and nodes, and srun does not stay in the queue after a
    // killed driver.
    command.args([
        "--job-name=fatwood",
        "--input=all",
        "--kill-on-bad-exit=0",
        "--wait=0",
        "--no-kill",
        "--mpi=none",
    ]);
    command.arg(format!(
        "--immediate={}",
        settings.executor_wait.as_secs() + 2
    ));
    command.args(executors.map(|count| format!("--ntasks={count}")));
    command.args(threads.map(|count| format!("--cpus-per-task={count}")));
    if env::var_os("SLURM_JOB_ID").is_some() {
        // The driver may itself be a step that holds the allocation's CPUs.
        command.arg("--overlap");
    } else if let Some(budget) = settings.memory {
        let mebibytes =
            budget as f64 / BUDGET_SHARE / threads.unwrap_or(1) as f64 / f64::from(1 << 20);
        command.arg(format!("--mem-per-cpu={}M", mebibytes.ceil()));
    }
    command
        .args(["/bin/sh", "-c", TASK])
        .arg(binary)
        .arg(EXECUTOR_FLAG)
        .arg(chosen_host().unwrap_or_default());
    command
        .args([
            port.to_string(),
            threads.map(|count| count.to_string()).unwrap_or_default(),
        ])
        .stdout(io::stderr());
    let program = Program::start("srun", command, credentials.to_line())?;
    Ok(Launched::by_launcher(
        program,
        executors,
        "look at squeue, check that the nodes can reach this machine",
    ))
}
