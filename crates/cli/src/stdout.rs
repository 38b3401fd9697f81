//! Standard output, which a reader such as `head` may close early. That is no failure.

use std::{
    fs::File,
    io::{self, BufWriter, IsTerminal, Write},
    os::fd::AsFd,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::{interrupt, progress};

static WAS_CLOSED: AtomicBool = AtomicBool::new(false);

/// A handle to standard output. Unlike `io::stdout`, it does not flush at each line.
pub struct Stdout {
    file: File,
    is_terminal: bool,
    /// How many signals had arrived when this was opened. After another, every write fails.
    signals_at_open: u64,
}

pub fn open() -> io::Result<BufWriter<Stdout>> {
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let stdout = Stdout {
        is_terminal: file.is_terminal(),
        file,
        signals_at_open: interrupt::count(),
    };
    Ok(BufWriter::with_capacity(64 << 10, stdout))
}

/// Writes all of `bytes` to standard output, and flushes it.
pub fn print(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = open()?;
    stdout.write_all(bytes)?;
    stdout.flush()
}

/// Whether a write has found standard output closed since this was last asked.
pub fn take_was_closed() -> bool {
    WAS_CLOSED.swap(false, Relaxed)
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if interrupt::count() != self.signals_at_open {
            return Err(io::Error::other("interrupted"));
        }
        let mut length = bytes.len();
        if self.is_terminal {
            progress::hide();
            // A terminal is slow, so it gets a little at a time.
            length = length.min(16 << 10);
        }

        match self.file.write(&bytes[..length]) {
            Ok(written) => Ok(written),
            Err(error) => {
                if error.kind() == io::ErrorKind::BrokenPipe {
                    WAS_CLOSED.store(true, Relaxed);
                }
                let message = format!("cannot write to standard output: {error}");
                Err(io::Error::new(error.kind(), message))
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
