//! Standard output, which a reader such as `head` may close early. That is no failure.

use std::{
    fs::File,
    io::{self, BufWriter, IsTerminal, Write},
    os::fd::AsFd,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::{interrupt, progress};

static WAS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Unlike `io::stdout`, it does not flush at each line.
pub struct Stdout {
    file: File,
    is_terminal: bool,
    /// The interrupts before it was opened. After another, it takes no more.
    signals: u64,
}

pub fn open() -> io::Result<BufWriter<Stdout>> {
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(BufWriter::with_capacity(
        64 << 10,
        Stdout {
            is_terminal: file.is_terminal(),
            file,
            signals: interrupt::count(),
        },
    ))
}

/// Whether a write has found it closed since this was last asked.
pub fn take_was_closed() -> bool {
    WAS_CLOSED.swap(false, Relaxed)
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if interrupt::count() != self.signals {
            return Err(io::Error::other("interrupted"));
        }
        self.is_terminal.then(progress::hide);
        // A terminal is slow, so it gets a little at a time.
        let length = if self.is_terminal {
            bytes.len().min(16 << 10)
        } else {
            bytes.len()
        };
        self.file.write(&bytes[..length]).map_err(|error| {
            WAS_CLOSED.fetch_or(error.kind() == io::ErrorKind::BrokenPipe, Relaxed);
            io::Error::new(
                error.kind(),
                format!("cannot write to standard output: {error}"),
            )
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
