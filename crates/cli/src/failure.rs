//! How a command ends badly.

use std::{
    io::Write,
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
};

use fatwood_core::formats::{
    Registry,
    internal::{About, panic_message},
};

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub enum Failure {
    /// The command line makes no sense.
    Usage(String),
    Job(String),
}

impl Failure {
    pub fn catching(work: impl FnOnce() -> Result) -> Result {
        panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
            Err(Self::Job(format!(
                "a fault in fatwood itself: {}",
                panic_message(&*payload).unwrap_or("no message")
            )))
        })
    }

    /// With the nearest of the `known` words, or else all.
    pub fn unknown<'a>(kind: &str, word: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let (known, distance) = (Vec::from_iter(known), |known: &&&str| {
            strsim::damerau_levenshtein(word, known)
        });
        let nearest = known
            .iter()
            .min_by_key(distance)
            .filter(|nearest| distance(nearest) <= word.len().div_ceil(3));
        let advice = nearest.map_or_else(
            || format!("they are {}", known.join(", ")),
            |nearest| format!("did you mean {nearest}?"),
        );
        Self::Usage(format!("unknown {kind} '{word}'; {advice}"))
    }

    /// For a `flag` such as `--delimiter`, which is a format's option and not ours.
    pub fn format_option(flag: &str, formats: &Registry) -> Option<Self> {
        let key = flag.strip_prefix("--")?.replace('-', "_");
        let has = |about: &About| about.options.iter().any(|option| option.name == key);
        let right = match formats.inputs().any(|format| has(format.about())) {
            true => "--option",
            false => formats
                .outputs()
                .any(|format| has(format.about()))
                .then_some("--output-option")?,
        };
        Some(Self::Usage(format!(
            "{key} is an option of a format; write {right} {key}=VALUE"
        )))
    }

    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::Usage(message) => (message, 2),
            Self::Job(message) => (message, 1),
        };
        // Messages quote file names and values, which must not drive the terminal.
        let _ = writeln!(
            std::io::stderr(),
            "error: {}",
            crate::display::printable_lines(message.trim_end())
        );
        ExitCode::from(code)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Job(error.to_string())
    }
}
