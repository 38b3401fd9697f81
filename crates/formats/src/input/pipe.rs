//! The copy of a pipe, such as standard input, from which it can be read more than once.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    thread,
    time::{Duration, Instant},
};

use crate::{Error, Result, storage::Pipe};

/// A step copies at least this much, unless the pipe is slow or has ended.
const MIN_STEP_BYTES: u64 = 1 << 20;
/// A step waits at least this long for more, once it has a line.
const MIN_PATIENCE: Duration = Duration::from_millis(100);

/// A file with all that has come through a pipe, or with its first lines.
pub struct PipeCopy {
    /// The pipe's path, for errors.
    name: String,
    path: PathBuf,
    file: File,
    /// What is still to be copied. `None` once the pipe has ended.
    rest: Option<Rest>,
}

/// A pipe that a thread of its own is reading.
struct Rest {
    /// It is closed at the end of the pipe.
    chunks: Receiver<Result<Vec<u8>>>,
    /// The start of a line whose end has not come yet.
    unfinished_line: Vec<u8>,
    copied_bytes: u64,
    started: Instant,
}

impl PipeCopy {
    /// Copies `pipe` to `path`: all of it, or only a first [step](Self::step) if it `is_in_steps`.
    pub(super) fn new(name: &str, pipe: Pipe, path: PathBuf, is_in_steps: bool) -> Result<Self> {
        let mut copy = Self {
            name: name.to_owned(),
            file: File::create(&path)?,
            path,
            rest: None,
        };
        if !is_in_steps {
            pipe(&mut copy.file)?;
            return Ok(copy);
        }

        let (sender, chunks) = mpsc::sync_channel(64);
        let read = move || {
            let mut sender = ChunkSender(sender);
            if let Err(error) = pipe(&mut sender) {
                // Nobody listens if the job has all the rows that it wants.
                let _ = sender.0.send(Err(error));
            }
        };
        thread::Builder::new()
            .name("fatwood-pipe".into())
            .spawn(read)?;
        copy.rest = Some(Rest {
            chunks,
            unfinished_line: Vec::new(),
            copied_bytes: 0,
            started: Instant::now(),
        });
        copy.step()?;
        Ok(copy)
    }

    /// Where the copy is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the pipe has ended, and the copy has all of it.
    pub fn is_whole(&self) -> bool {
        self.rest.is_none()
    }

    /// Copies at least one more line, and goes on until the copy has doubled or the pipe is slow.
    ///
    /// A caller looks at the whole copy after each step, so the steps grow in bytes and in time.
    pub fn step(&mut self) -> Result<()> {
        self.copy_more().map_err(|error| error.in_file(&self.name))
    }

    fn copy_more(&mut self) -> Result<()> {
        let Some(rest) = &mut self.rest else {
            return Ok(());
        };
        let goal = MIN_STEP_BYTES.max(2 * rest.copied_bytes);
        let mut deadline: Option<Instant> = None;
        while rest.copied_bytes < goal {
            let patience = match deadline {
                Some(deadline) if Instant::now() > deadline => break,
                Some(deadline) => deadline.saturating_duration_since(Instant::now()),
                None => Duration::MAX,
            };
            let chunk = match rest.chunks.recv_timeout(patience) {
                Ok(chunk) => chunk?,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => {
                    self.file.write_all(&rest.unfinished_line)?;
                    self.rest = None;
                    break;
                }
            };
            if rest.write_lines(&chunk, &mut self.file)? {
                let patience = MIN_PATIENCE.max(rest.started.elapsed() / 16);
                deadline.get_or_insert(Instant::now() + patience);
            } else if rest.unfinished_line.len() as u64 > MIN_STEP_BYTES {
                // A long line is not kept in memory, so the step must now wait for its end.
                self.file.write_all(&rest.unfinished_line)?;
                rest.unfinished_line.clear();
                deadline = None;
            }
        }
        Ok(())
    }
}

impl Rest {
    /// Writes the lines that end in `chunk`, and keeps what follows them. False if none does.
    fn write_lines(&mut self, chunk: &[u8], file: &mut File) -> io::Result<bool> {
        let Some(last_ending) = memchr::memrchr2(b'\n', b'\r', chunk) else {
            self.unfinished_line.extend_from_slice(chunk);
            return Ok(false);
        };
        let (lines, unfinished) = chunk.split_at(last_ending + 1);
        file.write_all(&self.unfinished_line)?;
        file.write_all(lines)?;
        self.copied_bytes += (self.unfinished_line.len() + lines.len()) as u64;
        unfinished.clone_into(&mut self.unfinished_line);
        Ok(true)
    }
}

struct ChunkSender(SyncSender<Result<Vec<u8>>>);

impl Write for ChunkSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.send(Ok(bytes.to_vec())) {
            Ok(()) => Ok(bytes.len()),
            Err(_) => Err(Error::refused("the rest of the pipe is not wanted").into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
