//! `ray`: a Python program joins the Ray cluster, and runs each executor as one of its tasks.

use std::{fs, io, path::PathBuf, process::Command};

use fatwood_core::internal::ClusterSettings;
use serde_json::json;

use super::{BUDGET_SHARE, EXECUTOR_FLAG, Launched, Program, chosen_host, find_program};
use crate::transport::Credentials;

/// Starts `ray_launcher.py`, and describes the job to it in one line of JSON.
pub(super) fn start(
    executors: Option<usize>,
    settings: &ClusterSettings,
    port: u16,
    credentials: &Credentials,
) -> Result<Launched, String> {
    let mut command = Command::new(find_python()?);
    command
        .args(["-c", include_str!("ray_launcher.py")])
        // Python imports from its working folder, and Ray has its workers do so too. A file there such as
        // `json.py` must not be run.
        .current_dir("/")
        .stdout(io::stderr());
    let job = json!({
        "binary": format!("/proc/{}/exe", std::process::id()),
        "flag": EXECUTOR_FLAG,
        "credentials": credentials.to_line(),
        "host": chosen_host(),
        "port": port,
        "executors": executors,
        "threads": settings.threads,
        "budget": settings.memory,
        "budget_share": BUDGET_SHARE,
    });
    let program = Program::start("the launcher for Ray", command, format!("{job}\n"))?;
    Ok(Launched::by_launcher(
        program,
        executors,
        "look at ray status, check that the nodes can reach this machine",
    ))
}

/// The Python that has Ray. It lies beside Ray's command in a virtual environment, with conda and
/// with pipx.
fn find_python() -> Result<PathBuf, &'static str> {
    let ray = find_program("ray")
        .ok_or("the master ray needs ray, which is not on the PATH; pip install ray")?;
    let ray = fs::canonicalize(&ray).unwrap_or(ray);
    let beside_ray = ray.with_file_name("python3");
    if beside_ray.is_file() {
        return Ok(beside_ray);
    }
    find_program("python3")
        .and_then(|python| std::path::absolute(python).ok())
        .ok_or("the master ray needs python3, which is not on the PATH")
}
