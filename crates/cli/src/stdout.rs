//! Standard output, which a reader such as `head` may close early. That is no failure.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    os::fd::AsFd,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

static WAS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Unlike `io::stdout`, it does not flush at each line.
pub struct Stdout(File);

pub fn open() -> io::Result<BufWriter<Stdout>> {
    Ok(BufWriter::with_capacity(64 << 10, Stdout(io::stdout().as_fd().try_clone_to_owned()?.into())))
}

pub fn was_closed() -> bool {
    WAS_CLOSED.load(Relaxed)
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| {
            WAS_CLOSED.fetch_or(error.kind() == io::ErrorKind::BrokenPipe, Relaxed);
            io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
