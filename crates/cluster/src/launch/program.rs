//! A child process that is started again when it ends.

use std::{
    io::Write,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

/// How often in a row a program is started again after a signal has killed it, while no executor
/// joins.
const MAX_KILLS: u32 = 3;
/// How long a program gets after SIGTERM, in which `srun` withdraws its job.
const TERM_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// An executor or a launcher, which runs as a child process.
pub(super) struct Program {
    /// What error messages call the program.
    name: &'static str,
    command: Command,
    /// What each run gets on its standard input.
    input: String,
    /// The current process, or why the program is not started again.
    child: Result<Child, String>,
    /// How many executors had joined when the current process was started.
    joins: u32,
    /// How many runs in a row have ended with no executor joining.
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

    /// Restarts the program if it has ended, unless it keeps ending before any executor joins.
    /// `joins` counts the executors that have ever joined, and `departed` has the process ids of
    /// those that were just lost.
    pub fn supervise(&mut self, joins: u32, departed: &[u32]) {
        let Ok(child) = &mut self.child else { return };
        // An executor that the driver has given up may only be frozen.
        if departed.contains(&child.id()) {
            let _ = child.kill();
        }
        let Ok(Some(status)) = child.try_wait() else {
            return;
        };

        if joins == self.joins {
            self.fruitless_runs += 1;
        } else {
            self.fruitless_runs = 0;
        }
        self.joins = joins;

        let was_killed = status.signal().is_some();
        let max_fruitless_runs = if was_killed { MAX_KILLS } else { 0 };
        self.child = if self.fruitless_runs > max_fruitless_runs {
            Err(format!(
                "{} ended early ({status}); its own message is on standard error",
                self.name
            ))
        } else {
            spawn(self.name, &mut self.command, &self.input)
        };
    }

    /// Why the program is not started again, if it has been given up.
    pub fn failure(&self) -> Option<&str> {
        self.child.as_ref().err().map(String::as_str)
    }

    /// Closes the program's standard input, which tells it to end.
    pub fn ask_to_end(&mut self) {
        if let Ok(child) = &mut self.child {
            child.stdin = None;
        }
    }

    /// Waits for the program to end. It gets SIGTERM at `deadline`, and SIGKILL a little later.
    pub fn end_by(&mut self, deadline: Instant) {
        let Ok(child) = &mut self.child else { return };
        wait_or_signal(child, deadline, Signal::TERM);
        wait_or_signal(child, deadline + TERM_GRACE_PERIOD, Signal::KILL);
        let _ = child.wait();
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.ask_to_end();
        self.end_by(Instant::now());
    }
}

/// Waits for `child` to end, and sends it `signal` if it still runs at `deadline`.
fn wait_or_signal(child: &mut Child, deadline: Instant, signal: Signal) {
    while let Ok(None) = child.try_wait() {
        if Instant::now() >= deadline {
            // The child has not been waited for, so the id is still its own.
            let _ = kill_process(Pid::from_child(child), signal);
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Starts `command`, and writes `input` to its standard input, which stays open.
fn spawn(name: &str, command: &mut Command, input: &str) -> Result<Child, String> {
    let child = command
        .spawn()
        .map_err(|cause| format!("cannot start {name}: {cause}"))?;
    if let Some(mut stdin) = child.stdin.as_ref() {
        // The input fits into the pipe. If the child has ended already, `supervise` notices.
        let _ = stdin.write_all(input.as_bytes());
    }
    Ok(child)
}
