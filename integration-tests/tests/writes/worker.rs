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

/// It holds the folder or URL in which a worker works.
const ROOT_VARIABLE: &str = "FATWOOD_TEST_WORKER_ROOT";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FaultKind {
    Kill,
    Pause,
    FailOnce,
    FailFromThen,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    /// It counts the moment before each change and the moment after it.
    pub step: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Write(Write, Option<Fault>),
    Read(Subject),
    Resume,
}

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

/// The fault that is to come, and the steps so far. A paused worker holds it, which stops its
/// heartbeat too.
static PLAN: Mutex<(Option<Fault>, usize)> = Mutex::new((None, 0));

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
        writeln!(
            self.child.stdin.as_ref().unwrap(),
            "{}",
            serde_json::to_string(request).unwrap()
        )
        .unwrap();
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

pub fn serve_if_asked() {
    let Ok(root) = std::env::var(ROOT_VARIABLE) else {
        return;
    };
    observe_steps(|_| suffer());
    let session = Session::new(Context::builder().master("local[1]").build().unwrap());
    session.set("warehouse", format!("{root}/house")).unwrap();
    let folder = format!("{root}/out/");
    while let Some(request) = receive() {
        send(&match request {
            Request::Read(subject) => {
                Reply::Read(read(&session, subject, &folder).map_err(|error| error.to_string()))
            }
            Request::Write(write, fault) => {
                *PLAN.lock().unwrap() = (fault, 0);
                let error = perform(&session, &write, &folder)
                    .err()
                    .map(|error| error.to_string());
                let (_, steps) = std::mem::take(&mut *PLAN.lock().unwrap());
                Reply::Written {
                    error,
                    has_met_fault: fault.is_some_and(|fault| fault.step < steps),
                }
            }
            Request::Resume => panic!("it is not paused"),
        });
    }
    std::process::exit(0)
}

fn receive() -> Option<Request> {
    let mut line = String::new();
    (io::stdin().read_line(&mut line).unwrap() > 0).then(|| serde_json::from_str(&line).unwrap())
}

fn send(reply: &Reply) {
    println!("{}", serde_json::to_string(reply).unwrap());
}

fn suffer() -> formats::Result<()> {
    let (Some(fault), steps) = &mut *PLAN.lock().unwrap() else {
        return Ok(());
    };
    // Heartbeats come by the clock, so they are not counted.
    if thread::current().name() == Some("fatwood-lease") {
        return Ok(());
    }
    let step = *steps;
    *steps += 1;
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

fn perform(
    session: &Session,
    Write {
        subject,
        kind,
        rows,
    }: &Write,
    folder: &str,
) -> fatwood_sql::Result<()> {
    let values: String = rows
        .iter()
        .map(|(id, partition)| format!(", ({id}L, {partition}L)"))
        .collect();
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
    session.set(
        "partition_overwrite_mode",
        if *kind == Kind::Overwrite {
            "static"
        } else {
            "dynamic"
        },
    )?;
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
