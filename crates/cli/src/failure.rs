//! The error that a command ends with, its message and its exit code.

use std::{
    io::Write,
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
};

use fatwood_core::formats::{
    Registry,
    internal::{About, panic_message, without_passwords},
};

use crate::text::printable_lines;

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Why a command failed.
pub enum Failure {
    /// The command line makes no sense.
    Usage(String),
    /// The command was understood, and its work failed.
    Job(String),
    /// A submitted script has ended with this exit code, and has said why itself.
    Script(u8),
}

impl Failure {
    /// Runs `work`, and turns a panic into a failure.
    pub fn catching(work: impl FnOnce() -> Result) -> Result {
        panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
            let message = panic_message(&*payload).unwrap_or("no message");
            Err(Self::Job(format!("a fault in fatwood itself: {message}")))
        })
    }

    /// The failure for an unknown `word`. It suggests the nearest of the `known` words, or lists
    /// them all if none is near.
    pub fn unknown<'a>(kind: &str, word: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.collect();
        let distance = |candidate: &str| strsim::damerau_levenshtein(word, candidate);
        let max_distance = word.len().div_ceil(3);
        let advice = match known.iter().min_by_key(|candidate| distance(candidate)) {
            Some(nearest) if distance(nearest) <= max_distance => {
                format!("did you mean {nearest}?")
            }
            _ => format!("they are {}", known.join(", ")),
        };
        Self::Usage(format!("unknown {kind} '{word}'; {advice}"))
    }

    /// The failure for a `flag` such as `--delimiter`, which is really an option of a format.
    /// `None` if no format has such an option.
    pub fn format_option(flag: &str, formats: &Registry) -> Option<Self> {
        let key = flag.strip_prefix("--")?.replace('-', "_");
        let has_option = |about: &About| about.options.iter().any(|option| option.name == key);
        let right_flag = if formats.inputs().any(|format| has_option(format.about())) {
            "--option"
        } else if formats.outputs().any(|format| has_option(format.about())) {
            "--output-option"
        } else {
            return None;
        };
        Some(Self::Usage(format!(
            "{key} is an option of a format; write {right_flag} {key}=VALUE"
        )))
    }

    /// Prints the message on standard error, and returns the exit code.
    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::Usage(message) => (message, 2),
            Self::Job(message) => (message, 1),
            Self::Script(code) => return ExitCode::from(code),
        };
        // Messages quote file names and values, which must not drive the terminal.
        let message = printable_lines(&without_passwords(message.trim_end()));
        let _ = writeln!(std::io::stderr(), "error: {message}");
        ExitCode::from(code)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Job(error.to_string())
    }
}
