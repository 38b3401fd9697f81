//! Why a query failed, in the user's terms.

use std::sync::Arc;

use datafusion::{arrow::error::ArrowError, common::DataFusionError};

/// The result of planning or running a query.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query failed.
///
/// `Debug` gives the same message as `Display`, so that it reads well when `main` returns it.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not SQL.
    #[error("syntax error: {0}")]
    Syntax(String),
    /// The query names what does not exist, mixes types, or asks for something unsupported.
    #[error("{0}")]
    Plan(String),
    /// Reading, computing or writing failed.
    #[error(transparent)]
    Job(#[from] fatwood_core::Error),
}

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl From<fatwood_formats::Error> for Error {
    fn from(error: fatwood_formats::Error) -> Self {
        Self::Job(error.into())
    }
}

impl From<fatwood_shuffle::Error> for Error {
    fn from(error: fatwood_shuffle::Error) -> Self {
        Self::Job(error.into())
    }
}

/// For the actions of an RDD that is made from a query.
impl From<Error> for fatwood_core::Error {
    fn from(error: Error) -> Self {
        if let Error::Job(error) = error { error } else { failure(error.to_string()) }
    }
}

/// DataFusion's errors stay out of our public signatures, so they are converted by these two methods and not by `From`.
pub(crate) trait Translate<T> {
    /// For an error on the driver.
    fn planned(self) -> Result<T>;

    /// For an error inside a task.
    fn computed(self) -> fatwood_core::Result<T>;
}

impl<T, E: Into<DataFusionError>> Translate<T> for Result<T, E> {
    fn planned(self) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            ours(&error).map_or_else(|| Error::Plan(describe(&error)), Error::Job)
        })
    }

    fn computed(self) -> fatwood_core::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            ours(&error).unwrap_or_else(|| failure(describe(&error)))
        })
    }
}

/// An error in the data or its size, which another attempt would meet again.
pub(crate) fn failure(message: impl Into<String>) -> fatwood_core::Error {
    fatwood_core::Error::Operator(Arc::from(Box::<dyn std::error::Error + Send + Sync>::from(message.into())))
}

/// One of our errors that has passed through DataFusion's operators.
fn ours(error: &DataFusionError) -> Option<fatwood_core::Error> {
    match error.find_root() {
        DataFusionError::External(cause) => cause.downcast_ref().cloned(),
        _ => None,
    }
}

fn describe(error: &DataFusionError) -> String {
    let cause = match error.find_root() {
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::ComputeError(cause) if cause.contains("overflow on abs") => {
                "overflow: abs does not fit its type".into()
            }
            ArrowError::DivideByZero => "division by zero".to_owned(),
            other => other.to_string(),
        },
        DataFusionError::ResourcesExhausted(cause) => format!("out of memory: {cause}; raise --memory or --partitions"),
        DataFusionError::NotImplemented(cause) => format!("not supported: {cause}"),
        // DataFusion asks for a bug report with some errors that are plainly the query's.
        DataFusionError::Internal(cause) => cause.clone(),
        other => other.message().into(),
    };
    cause.lines().filter(|line| !line.starts_with("This issue was likely caused")).collect::<Vec<_>>().join("\n")
}

/// The known names, nearest first, as the end of a message. The command line's working columns, such as `⟨place⟩`, are left out.
pub(crate) fn suggest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 8;
    let mut known: Vec<&str> = known.filter(|name| !name.starts_with('⟨')).collect();
    known.sort_by_cached_key(|name| (strsim::damerau_levenshtein(wanted, name), *name));
    known.dedup();
    match known.len() {
        0 => String::new(),
        1..=SHOWN => format!("; the known names are {}", known.join(", ")),
        _ => format!("; the nearest names are {}", known[..SHOWN].join(", ")),
    }
}
