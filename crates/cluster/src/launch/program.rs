//! A child process that is started again when it ends.

use std::{
    io::Write,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

/// How often in a row it may be killed before any executor has joined.
const MOST_KILLS: u32 = 3;
/// How long it gets after SIGTERM, in which `srun` withdraws its job.
const LAST_CHANCE: Duration = Duration::from_secs(2);

pub(super) struct Program {
    name: &'static str,
    command: Command,
    input: String,
    /// Or why it is not started again.
    child: Result<Child, String>,
    /// How many executors had joined when it was started.
    joins: u32,
    fruitless_runs: u32,
}

impl Program {
    pub fn start(name: &'static str, mut command: Command, input: String) -> Result<Self, String> {
        // In a group of its own it misses the terminal's Ctrl-C, which is for the driver to act on.
        command
            .stdin(Stdio::piped())
            .process_group(0)
            .env_remove("FATWOOD_MASTER");
        let child = Ok(spawn(name, &mut command, &input)?);
        Ok(Self {
            name,
            command,
            input,
            child,
            joins: 0,
            fruitless_runs: 0,
        })
    }

    pub fn supervise(&mut self, joins: u32, dismissed: &[u32]) {
        let Ok(child) = &mut self.child else { return };
        // One that the driver has given up may only be frozen.
        if dismissed.contains(&child.id()) {
            let _ = child.kill();
        }
        let Ok(Some(status)) = child.try_wait() else {
            return;
        };
        self.fruitless_runs = if joins == self.joins {
            self.fruitless_runs + 1
        } else {
            0
        };
        self.joins = joins;
        self.child = match self.fruitless_runs > status.signal().map_or(0, |_| MOST_KILLS) {
            true => Err(format!(
                "{} ended early ({status}); its own message is on standard error",
                self.name
            )),
            false => spawn(self.name, &mut self.command, &self.input),
        };
    }

    pub fn failure(&self) -> Option<&str> {
        self.child.as_ref().err().map(String::as_str)
    }

    pub fn ask_to_end(&mut self) {
        self.child.iter_mut().for_each(|child| child.stdin = None);
    }

    pub fn end_by(&mut self, deadline: Instant) {
        let Ok(child) = &mut self.child else { return };
        for (signal, deadline) in [
            (Signal::TERM, deadline),
            (Signal::KILL, deadline + LAST_CHANCE),
        ] {
            while let Ok(None) = child.try_wait() {
                if Instant::now() >= deadline {
                    // It has not been waited for, so the id is still its own.
                    let _ = kill_process(Pid::from_child(child), signal);
                    break;
                }
                thread::sleep(Duration::from_millis(1));
            }
        }
        let _ = child.wait();
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.ask_to_end();
        self.end_by(Instant::now());
    }
}

fn spawn(name: &str, command: &mut Command, input: &str) -> Result<Child, String> {
    let child = command
        .spawn()
        .map_err(|cause| format!("cannot start {name}: {cause}"))?;
    // It fits into the pipe. If the child has ended already, that is reported.
    let _ = child
        .stdin
        .as_ref()
        .map(|mut stdin| stdin.write_all(input.as_bytes()));
    Ok(child)
}
