//! How a command ends badly.

use std::{any::Any, io::Write, process::ExitCode};

use fatwood_core::formats::internal::panic_message;

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub enum Failure {
    /// The command line makes no sense.
    Usage(String),
    Job(String),
}

impl Failure {
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let message = panic_message(payload);
        Self::Job(format!("a fault in fatwood itself: {}", message.unwrap_or("no message")))
    }

    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::Usage(message) => (message, 2),
            Self::Job(message) => (message, 1),
        };
        // Messages quote file names and values, which must not drive the terminal.
        let lines: Vec<String> = message.lines().map(crate::display::printable).collect();
        let _ = writeln!(std::io::stderr(), "error: {}", lines.join("\n"));
        ExitCode::from(code)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Job(error.to_string())
    }
}
