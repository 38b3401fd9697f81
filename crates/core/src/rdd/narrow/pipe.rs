//! Passing each partition through another program.
//!
//! Earlier steps must run on the task's thread, so it only hands buffers to and from three threads
//! that block on the pipes.

use std::{
    fmt::Display,
    io::{self, BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::{
    Error, Rdd, Result,
    execution::Task,
    lineage::Site,
    rdd::{CHUNK, Chunks},
};

/// How often a task that is waiting for its program looks whether it has been cancelled.
const PATIENCE: Duration = Duration::from_millis(20);
const KEPT_STDERR: usize = 2000;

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

enum News {
    WantsInput,
    Lines(io::Result<Vec<String>>),
}

struct Program {
    name: String,
    child: Child,
    input: Option<Sender<String>>,
    news: Receiver<News>,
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
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three were piped")
        };
        let (input, texts) = mpsc::channel();
        let (tell, news) = mpsc::sync_channel(2);
        let ask = tell.clone();
        thread::spawn(move || feed(stdin, &texts, &ask));
        thread::spawn(move || drain(stdout, &tell));
        let stderr = Some(thread::spawn(move || tail(stderr)));
        Ok(Self {
            name: name.clone(),
            child,
            input: Some(input),
            news,
            stderr,
        })
    }

    fn next_lines<T: Display>(
        &mut self,
        records: &mut Chunks<T>,
        task: &Task,
    ) -> Result<Option<Vec<String>>> {
        loop {
            task.check_cancelled()?;
            match self.news.recv_timeout(PATIENCE) {
                Ok(News::Lines(lines)) => {
                    return lines.map(Some).map_err(|cause| self.failure(cause));
                }
                Ok(News::WantsInput) => match (records.next().transpose()?, &self.input) {
                    (Some(chunk), Some(input)) => {
                        _ = input.send(chunk.iter().map(|record| format!("{record}\n")).collect())
                    }
                    _ => self.input = None,
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    match self.child.try_wait().map_err(|cause| self.failure(cause))? {
                        None => thread::sleep(Duration::from_millis(1)),
                        Some(status) if status.success() => return Ok(None),
                        Some(status) => {
                            let said = self
                                .stderr
                                .take()
                                .and_then(|reader| reader.join().ok())
                                .unwrap_or_default();
                            return Err(self.failure(format_args!(
                                "{status}: {}",
                                String::from_utf8_lossy(&said).trim()
                            )));
                        }
                    }
                }
            }
        }
    }

    fn failure(&self, cause: impl Display) -> Error {
        Error::closure(format!("{} failed: {cause}", self.name))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // It has usually ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A program such as `head` may stop reading. Only its exit status says whether it has failed.
fn feed(mut stdin: impl Write, texts: &Receiver<String>, ask: &SyncSender<News>) {
    while ask.send(News::WantsInput).is_ok()
        && texts
            .recv()
            .is_ok_and(|text| stdin.write_all(text.as_bytes()).is_ok())
    {}
}

fn drain(stdout: impl Read, tell: &SyncSender<News>) {
    let mut lines = BufReader::new(stdout).lines();
    loop {
        let chunk: io::Result<Vec<String>> = lines.by_ref().take(CHUNK).collect();
        let is_last = !chunk.as_ref().is_ok_and(|chunk| chunk.len() == CHUNK);
        if tell.send(News::Lines(chunk)).is_err() || is_last {
            return;
        }
    }
}

fn tail(mut stderr: impl Read) -> Vec<u8> {
    let mut kept = Vec::new();
    while stderr
        .by_ref()
        .take(KEPT_STDERR as u64)
        .read_to_end(&mut kept)
        .is_ok_and(|read| read > 0)
    {
        kept.drain(..kept.len().saturating_sub(KEPT_STDERR));
    }
    kept
}
