//! A process that writes and reads as it is told, and suffers a fault at some change to storage.
//!
//! It is a copy of the test's own binary. Requests and replies are lines of JSON.

use std::{
    io::{self, BufRead, BufReader, Write as _},
    process::{Child, ChildStdout, Command, Stdio},
    sync::Mutex,
    thread,
};

use fatwood_core::{
    Context,
    formats::{self, internal::observe_steps},
};
use fatwood_sql::{SaveMode, Session};
use rustix::process::{Signal, getpid, kill_process};
use serde::{Deserialize, Serialize};

use crate::model::{Kind, Row, Subject, Write};

/// The environment variable that holds the folder or URL in which a worker works.
const ROOT_VARIABLE: &str = "FATWOOD_TEST_WORKER_ROOT";

/// What happens to a worker at the step of its fault.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FaultKind {
    Kill,
    Pause,
    FailOnce,
    FailFromThen,
}

/// A fault, and the step of a write at which it strikes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    /// The moment before each change and the moment after it each count as a step.
    pub step: usize,
}

/// What the test tells a worker to do.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Write(Write, Option<Fault>),
    Read(Subject),
    Resume,
}

/// A worker's answer to a request, or `Dead` if it ended without one.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Written {
        error: Option<String>,
        has_met_fault: bool,
    },
    Read(Result<Vec<Row>, String>),
    Paused,
    Dead,
}

/// The test's end of a worker.
pub struct Worker {
    child: Child,
    replies: BufReader<ChildStdout>,
}

/// The fault that is to come, and the steps so far.
#[derive(Default)]
struct Plan {
    fault: Option<Fault>,
    steps: usize,
}

/// The plan of the current write. A paused worker holds the lock, which stops its heartbeat too.
static PLAN: Mutex<Plan> = Mutex::new(Plan {
    fault: None,
    steps: 0,
});

impl Worker {
    pub fn start(root: &str, variables: &[(&str, String)]) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .env_clear()
            .env(ROOT_VARIABLE, root)
            .envs(variables.iter().cloned());
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            replies: BufReader::new(child.stdout.take().unwrap()),
            child,
        }
    }

    pub fn ask(&mut self, request: &Request) -> Reply {
        let request = serde_json::to_string(request).unwrap();
        writeln!(self.child.stdin.as_ref().unwrap(), "{request}").unwrap();

        let mut line = String::new();
        if self.replies.read_line(&mut line).unwrap() == 0 {
            self.child.wait().unwrap();
            return Reply::Dead;
        }
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}

/// If this process was started as a worker, serves requests until its input ends, and exits.
pub fn serve_if_asked() {
    let Ok(root) = std::env::var(ROOT_VARIABLE) else {
        return;
    };
    observe_steps(|_| suffer());
    let session = Session::new(Context::builder().master("local[1]").build().unwrap());
    session.set("warehouse", format!("{root}/house")).unwrap();
    let folder = format!("{root}/out/");
    while let Some(request) = receive() {
        let reply = match request {
            Request::Read(subject) => {
                Reply::Read(read(&session, subject, &folder).map_err(|error| error.to_string()))
            }
            Request::Write(write, fault) => {
                *PLAN.lock().unwrap() = Plan { fault, steps: 0 };
                let error = perform(&session, &write, &folder)
                    .err()
                    .map(|error| error.to_string());
                let Plan { steps, .. } = std::mem::take(&mut *PLAN.lock().unwrap());
                Reply::Written {
                    error,
                    has_met_fault: fault.is_some_and(|fault| fault.step < steps),
                }
            }
            Request::Resume => panic!("it is not paused"),
        };
        send(&reply);
    }
    std::process::exit(0)
}

fn receive() -> Option<Request> {
    let mut line = String::new();
    if io::stdin().read_line(&mut line).unwrap() == 0 {
        return None;
    }
    Some(serde_json::from_str(&line).unwrap())
}

fn send(reply: &Reply) {
    println!("{}", serde_json::to_string(reply).unwrap());
}

/// Counts a step, and suffers the planned fault if it is due.
fn suffer() -> formats::Result<()> {
    let mut plan = PLAN.lock().unwrap();
    let Some(fault) = plan.fault else {
        return Ok(());
    };
    // Heartbeats come by the clock, so they are not counted.
    if thread::current().name() == Some("fatwood-lease") {
        return Ok(());
    }
    let step = plan.steps;
    plan.steps += 1;
    match fault.kind {
        FaultKind::Kill if step == fault.step => kill_process(getpid(), Signal::KILL).unwrap(),
        FaultKind::Pause if step == fault.step => {
            send(&Reply::Paused);
            receive();
        }
        FaultKind::FailOnce if step == fault.step => {
            return Err(formats::Error::refused("the request has failed"));
        }
        FaultKind::FailFromThen if step >= fault.step => {
            return Err(formats::Error::refused("storage is gone"));
        }
        _ => {}
    }
    Ok(())
}

fn read(session: &Session, subject: Subject, folder: &str) -> fatwood_sql::Result<Vec<Row>> {
    let source = if subject == Subject::Table {
        "t".into()
    } else {
        format!("'{folder}'")
    };
    let mut rows = session
        .sql(&format!("SELECT id, k FROM {source}"))?
        .as_dataset::<Row>()?
        .collect()?;
    rows.sort_unstable();
    Ok(rows)
}

fn perform(session: &Session, write: &Write, folder: &str) -> fatwood_sql::Result<()> {
    let Write {
        subject,
        kind,
        rows,
    } = write;
    let values: String = rows
        .iter()
        .map(|(id, partition)| format!(", ({id}L, {partition}L)"))
        .collect();
    // The first row, which is filtered out, lets a write have no rows.
    let from = format!("FROM VALUES (-1L, 0L){values} AS v(id, k) WHERE id >= 0");
    let query = format!("SELECT id, k {from}");
    if *subject == Subject::Folder {
        let mode = match kind {
            Kind::Append => SaveMode::Append,
            Kind::OverwritePartitions => SaveMode::OverwritePartitions,
            _ => SaveMode::Overwrite,
        };
        return session
            .sql(&query)?
            .write()
            .partition_by(["k"])
            .mode(mode)
            .parquet(folder);
    }

    let overwrite_mode = if *kind == Kind::Overwrite {
        "static"
    } else {
        "dynamic"
    };
    session.set("partition_overwrite_mode", overwrite_mode)?;
    let statement = match kind {
        Kind::Append => format!("INSERT INTO t {query}"),
        Kind::Overwrite | Kind::OverwritePartitions => format!("INSERT OVERWRITE t {query}"),
        Kind::OverwriteOne => format!("INSERT OVERWRITE t PARTITION (k = 1) SELECT id {from}"),
        Kind::Truncate => "TRUNCATE TABLE t".into(),
        Kind::Replace => format!("CREATE OR REPLACE TABLE t PARTITIONED BY (k) AS {query}"),
        Kind::Drop => "DROP TABLE t".into(),
    };
    session.sql(&statement).map(drop)
}
