//! One worker process, and the socket to it.

use std::{
    io::{self, BufReader, ErrorKind, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::Duration,
};

use fatwood_core::internal::Task;
use indexmap::IndexMap;
use tempfile::TempDir;

use super::{Attachment, Interpreter, Role, unpack};
use crate::error::{Error, Result};

/// How often a task that is waiting for its worker looks whether it has been cancelled.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How many functions and broadcast values of earlier calls a worker keeps.
const MAX_KEPT: usize = 64;
/// How many bytes of those it keeps.
const MAX_KEPT_BYTES: usize = 256 << 20;

/// A running worker. Dropping it kills the process.
///
/// The worker's standard input is the socket. Its standard output is a pipe that nobody reads, and
/// whose closing ends it, so that it does not outlive this process.
pub struct Worker {
    pub interpreter: Arc<Interpreter>,
    child: Child,
    socket: BufReader<UnixStream>,
    /// The size of each attachment that the worker has, the least recently used first.
    held: IndexMap<u64, usize>,
    /// Holds the package, the attached files and what PySpark spills.
    _folder: TempDir,
}

impl Worker {
    pub fn start(interpreter: &Arc<Interpreter>, task: &Task) -> Result<Self> {
        let folder = TempDir::with_prefix_in("python-", task.resources().scratch.path()?)?;
        unpack(folder.path(), "worker")?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(CANCEL_CHECK_INTERVAL))?;

        // Another host may keep its Python elsewhere.
        let is_absent =
            interpreter.program.contains('/') && !Path::new(&interpreter.program).exists();
        let program = if is_absent {
            "python3"
        } else {
            &interpreter.program
        };
        let mut command = Command::new(program);
        command
            .arg(folder.path())
            .args(&interpreter.path)
            // Keys must hash alike in all workers, and each task has one core.
            .env("PYTHONHASHSEED", "0")
            .env("SPARK_LOCAL_DIRS", folder.path())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            // Ctrl-C is for the driver, which cancels its tasks.
            .process_group(0);
        if std::env::var_os("OMP_NUM_THREADS").is_none() {
            command.env("OMP_NUM_THREADS", "1");
        }
        let child = command.envs(&interpreter.variables).spawn().map_err(|cause| {
            Error::Invalid(format!(
                "cannot start {program} for a Python function: {cause}; PYSPARK_PYTHON names the Python to use"
            ))
        })?;
        Ok(Self {
            interpreter: interpreter.clone(),
            child,
            socket: BufReader::with_capacity(256 << 10, ours),
            held: IndexMap::new(),
            _folder: folder,
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Notes that the next call uses `needed`. It gives those of them that the worker must be sent, and
    /// the ids of those that it should forget.
    pub fn prepare<'a>(&mut self, needed: &[&'a Attachment]) -> (Vec<&'a Attachment>, Vec<u64>) {
        let mut missing = Vec::new();
        for attachment in needed {
            if self.held.shift_remove(&attachment.id).is_none() {
                missing.push(*attachment);
            }
            let is_in_memory = matches!(attachment.role, Role::Command | Role::Broadcast(_));
            self.held.insert(
                attachment.id,
                if is_in_memory {
                    attachment.bytes.len()
                } else {
                    0
                },
            );
        }

        let mut unused = self.held.len().saturating_sub(needed.len());
        let mut unused_bytes: usize = self.held.values().take(unused).sum();
        let mut forgotten = Vec::new();
        while (unused > MAX_KEPT || unused_bytes > MAX_KEPT_BYTES)
            && let Some((id, bytes)) = self.held.shift_remove_index(0)
        {
            unused -= 1;
            unused_bytes -= bytes;
            forgotten.push(id);
        }
        (missing, forgotten)
    }

    /// Sends one frame, which is the `parts` one after another.
    pub fn send(&mut self, parts: &[&[u8]]) -> Result<()> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let socket = self.socket.get_mut();
        let mut write = || {
            socket.write_all(&(length as u64).to_be_bytes())?;
            parts.iter().try_for_each(|part| socket.write_all(part))
        };
        write().map_err(|cause| self.death(&cause))
    }

    /// Reads the length of a frame, or a signal, which is negative.
    pub fn receive_number(&mut self, task: &Task) -> Result<i32> {
        let mut number = [0; 4];
        self.fill(&mut number, task)?;
        Ok(i32::from_be_bytes(number))
    }

    /// Fills `buffer` from the socket.
    pub fn fill(&mut self, mut buffer: &mut [u8], task: &Task) -> Result<()> {
        while !buffer.is_empty() {
            match self.socket.read(buffer) {
                Ok(0) => return Err(self.death(&ErrorKind::UnexpectedEof.into())),
                Ok(count) => buffer = &mut buffer[count..],
                Err(cause)
                    if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    task.check_cancelled()?;
                    // A process that the worker has forked may hold the socket open.
                    if !self.is_alive() {
                        return Err(self.death(&ErrorKind::UnexpectedEof.into()));
                    }
                }
                Err(cause) => return Err(self.death(&cause)),
            }
        }
        Ok(())
    }

    /// The error for a worker that has gone. Another attempt gets another worker.
    fn death(&mut self, cause: &io::Error) -> Error {
        // A process closes its socket a moment before it ends, and its own status says more than ours.
        std::thread::sleep(CANCEL_CHECK_INTERVAL);
        let why = match self.child.try_wait() {
            Ok(Some(status)) => status.to_string(),
            _ => cause.to_string(),
        };
        Error::Closure(Arc::new(io::Error::other(format!(
            "a Python worker has died ({why})"
        ))))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}
