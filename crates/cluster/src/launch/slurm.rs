//! `slurm`: one job step, whose tasks are the executors. Outside an allocation, `srun` requests
//! one.

use std::{env, io, process::Command};

use fatwood_core::internal::ClusterSettings;

use super::{BUDGET_SHARE, EXECUTOR_FLAG, Launched, Program, chosen_host, find_program};
use crate::transport::Credentials;

/// The shell script that each task runs. Its arguments, from `$0`, are the binary,
/// [`EXECUTOR_FLAG`], the driver's host, its port and the threads. Slurm fills in an empty host or
/// thread count.
const TASK_SCRIPT: &str = concat!(
    r#"exec "$0" "$1" --credentials - "#,
    r#"--driver "${2:-$SLURM_LAUNCH_NODE_IPADDR}:$3" "#,
    r#"--threads "${4:-$SLURM_CPUS_ON_NODE}""#,
);

/// Starts `srun`, with a task for each executor.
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
    let mut threads = settings
        .threads
        .or_else(|| allocated("SLURM_CPUS_PER_TASK"));
    if threads.is_none() && executors.is_some() {
        threads = Some(1);
    }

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
    if let Some(count) = executors {
        command.arg(format!("--ntasks={count}"));
    }
    if let Some(count) = threads {
        command.arg(format!("--cpus-per-task={count}"));
    }
    if env::var_os("SLURM_JOB_ID").is_some() {
        // The driver may itself be a step that holds the allocation's CPUs.
        command.arg("--overlap");
    } else if let Some(budget) = settings.memory {
        let bytes_per_cpu = budget as f64 / BUDGET_SHARE / threads.unwrap_or(1) as f64;
        let mebibytes = bytes_per_cpu / f64::from(1 << 20);
        command.arg(format!("--mem-per-cpu={}M", mebibytes.ceil()));
    }

    command
        .args(["/bin/sh", "-c", TASK_SCRIPT])
        .arg(binary)
        .arg(EXECUTOR_FLAG)
        .arg(chosen_host().unwrap_or_default())
        .arg(port.to_string())
        .arg(threads.map(|count| count.to_string()).unwrap_or_default())
        .stdout(io::stderr());
    let program = Program::start("srun", command, credentials.to_line())?;
    Ok(Launched::by_launcher(
        program,
        executors,
        "look at squeue, check that the nodes can reach this machine",
    ))
}
