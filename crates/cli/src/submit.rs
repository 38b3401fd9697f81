//! `fatwood submit`: a private Spark Connect server, and Python with the script as its one client.

use std::{env, os::unix::process::ExitStatusExt, process::Command, time::Duration};

use fatwood_connect::{Options, unpack};
use serde_json::json;

use crate::{
    arguments::spark::Submit,
    failure::{Failure, Result},
    interrupt,
    serve::new_token,
};

/// What a shell adds to the number of the signal that has ended a program.
const SIGNAL_EXIT_BASE: i32 = 128;

pub fn run(submit: Submit) -> Result {
    let token = new_token()?;
    let serving = submit.spark.start(Options {
        address: "127.0.0.1:0".into(),
        token: Some(token.clone()),
        tls: None,
        session_timeout: Duration::MAX,
        settings: submit.spark.settings()?,
        is_private: true,
    })?;

    let folder = tempfile::TempDir::with_prefix("fatwood-launcher-")?;
    unpack(folder.path(), "launcher")?;
    let launch = json!({
        "url": format!("sc://localhost:{}/;token={token}", serving.server.address.port()),
        "conf": submit.spark.conf,
        "master": submit.spark.engine.master.or_else(|| env::var("FATWOOD_MASTER").ok()),
        "name": submit.name,
        "py_files": submit.py_files,
        "files": submit.files,
    });
    let python = env::var("PYSPARK_DRIVER_PYTHON").or_else(|_| env::var("PYSPARK_PYTHON"));
    let python = python.unwrap_or_else(|_| "python3".into());
    let mut script = Command::new(&python)
        .arg(folder.path())
        .args(&submit.script)
        .env("FATWOOD_LAUNCH", launch.to_string())
        // Keys must hash in the script as they do in its workers.
        .env(
            "PYTHONHASHSEED",
            env::var_os("PYTHONHASHSEED").unwrap_or_else(|| "0".into()),
        )
        .spawn()
        .map_err(|cause| {
            Failure::Job(format!(
                "cannot start {python}: {cause}; PYSPARK_PYTHON names the Python to use"
            ))
        })?;

    let status = interrupt::passing_on(script.id(), || script.wait())?;
    serving.notices.print_rejects();
    match status
        .code()
        .or(status.signal().map(|signal| SIGNAL_EXIT_BASE + signal))
    {
        Some(0) => Ok(()),
        code => Err(Failure::Script(code.unwrap_or(1) as u8)),
    }
}
