//! Passing each partition through another program.
//!
//! Earlier steps must run on the task's thread, so it only hands buffers to and from three threads
//! that block on the pipes.

use std::{
    fmt::Display,
    io::{self, BufRead, BufReader, Read, Write},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::{
    Error, Rdd, Result,
    executor::Task,
    rdd::{CHUNK, Chunks},
    step::Site,
};

/// How often a task that is waiting for its program looks whether it has been cancelled.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How much of the end of a failed program's standard error goes into the error.
const MAX_STDERR_BYTES: usize = 2000;

impl<T: Display + Send + 'static> Rdd<T> {
    /// Runs a program for each partition, with a record on each line of its input. The result is
    /// its output's lines.
    ///
    /// `command` is the program and its arguments; no shell is involved. If it fails, so does the
    /// task.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// assert_eq!(cx.range(9..12, 1).pipe(["tr", "1", "x"]).collect()?, ["9", "x0", "xx"]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[track_caller]
    pub fn pipe(&self, command: impl IntoIterator<Item: Into<String>>) -> Rdd<String> {
        let command: Vec<String> = command.into_iter().map(Into::into).collect();
        self.narrow(Site::here("pipe")).positional().build(
            (self.upstream(), command),
            |(parent, command), partition, task| {
                let mut records = parent.compute(partition, task)?;
                let mut program = Program::start(&command)?;
                let waiting = task.clone();
                Ok(Chunks::from_fn(task, move || {
                    program.next_lines(&mut records, &waiting)
                }))
            },
        )
    }
}

/// What the threads at a program's pipes tell the task's thread.
enum Message {
    /// The standard input is ready for the next chunk.
    WantsInput,
    /// The next lines of the standard output.
    Lines(io::Result<Vec<String>>),
}

/// A running program, and the channels to the threads at its pipes. Dropping it kills the program.
struct Program {
    name: String,
    child: Child,
    /// Takes text for the standard input. `None` once the records have ended, which closes that
    /// pipe.
    input: Option<Sender<String>>,
    messages: Receiver<Message>,
    /// The thread that gives the end of the standard error.
    stderr: Option<JoinHandle<Vec<u8>>>,
}

impl Program {
    fn start(command: &[String]) -> Result<Self> {
        let (name, arguments) = command
            .split_first()
            .ok_or_else(|| Error::Invalid("no program is named".into()))?;
        let mut command = Command::new(name);
        command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|cause| Error::Invalid(format!("cannot start {name}: {cause}")))?;
        let stdin = child.stdin.take().expect("all three were piped");
        let stdout = child.stdout.take().expect("all three were piped");
        let stderr = child.stderr.take().expect("all three were piped");

        let (input, texts) = mpsc::channel();
        let (sender, messages) = mpsc::sync_channel(2);
        let requests = sender.clone();
        thread::spawn(move || write_stdin(stdin, &texts, &requests));
        thread::spawn(move || read_stdout(stdout, &sender));
        let stderr = Some(thread::spawn(move || read_stderr_tail(stderr)));
        Ok(Self {
            name: name.clone(),
            child,
            input: Some(input),
            messages,
            stderr,
        })
    }

    /// The program's next lines, or `None` once it has ended well. While it waits for them, it
    /// gives the program the records that it asks for.
    fn next_lines<T: Display>(
        &mut self,
        records: &mut Chunks<T>,
        task: &Task,
    ) -> Result<Option<Vec<String>>> {
        loop {
            task.check_cancelled()?;
            match self.messages.recv_timeout(CANCEL_CHECK_INTERVAL) {
                Ok(Message::Lines(lines)) => {
                    return lines.map(Some).map_err(|cause| self.failure(cause));
                }
                Ok(Message::WantsInput) => self.send_next_chunk(records)?,
                Err(RecvTimeoutError::Timeout) => {}
                // The input and output threads have ended, so only the exit status is left.
                Err(RecvTimeoutError::Disconnected) => {
                    match self.child.try_wait().map_err(|cause| self.failure(cause))? {
                        None => thread::sleep(Duration::from_millis(1)),
                        Some(status) if status.success() => return Ok(None),
                        Some(status) => return Err(self.exit_failure(status)),
                    }
                }
            }
        }
    }

    /// Passes the next chunk on to the standard input, or closes that after the last.
    fn send_next_chunk<T: Display>(&mut self, records: &mut Chunks<T>) -> Result<()> {
        if let Some(chunk) = records.next().transpose()?
            && let Some(input) = &self.input
        {
            let text = chunk.iter().map(|record| format!("{record}\n")).collect();
            // The program may have stopped reading.
            let _ = input.send(text);
        } else {
            self.input = None;
        }
        Ok(())
    }

    /// The error for a program that has ended badly, with the end of its standard error.
    fn exit_failure(&mut self, status: ExitStatus) -> Error {
        let stderr = self
            .stderr
            .take()
            .and_then(|reader| reader.join().ok())
            .unwrap_or_default();
        let stderr = String::from_utf8_lossy(&stderr);
        self.failure(format_args!("{status}: {}", stderr.trim()))
    }

    fn failure(&self, cause: impl Display) -> Error {
        Error::closure(format!("{} failed: {cause}", self.name))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // The program has usually ended already.
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

/// Asks for one text at a time, and writes it to the program.
///
/// A program such as `head` may stop reading. Only its exit status says whether it has failed.
fn write_stdin(mut stdin: impl Write, texts: &Receiver<String>, requests: &SyncSender<Message>) {
    while requests.send(Message::WantsInput).is_ok() {
        let Ok(text) = texts.recv() else {
            return;
        };
        if stdin.write_all(text.as_bytes()).is_err() {
            return;
        }
    }
}

/// Sends the program's lines on, a chunk at a time, until they end or nobody listens.
fn read_stdout(stdout: impl Read, sender: &SyncSender<Message>) {
    let mut lines = BufReader::new(stdout).lines();
    loop {
        let chunk: io::Result<Vec<String>> = lines.by_ref().take(CHUNK).collect();
        let is_last = !chunk.as_ref().is_ok_and(|chunk| chunk.len() == CHUNK);
        if sender.send(Message::Lines(chunk)).is_err() || is_last {
            return;
        }
    }
}

/// Reads the standard error to its end, and keeps the last [`MAX_STDERR_BYTES`].
fn read_stderr_tail(mut stderr: impl Read) -> Vec<u8> {
    let mut kept = Vec::new();
    loop {
        let bytes_read = stderr
            .by_ref()
            .take(MAX_STDERR_BYTES as u64)
            .read_to_end(&mut kept);
        if matches!(bytes_read, Ok(0) | Err(_)) {
            break;
        }
        kept.drain(..kept.len().saturating_sub(MAX_STDERR_BYTES));
    }
    kept
}
