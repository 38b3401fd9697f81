//! Why a query failed, in the user's terms.

use std::sync::Arc;

use arrow::error::ArrowError;
use datafusion_common::DataFusionError;
pub use fatwood_core::{Error, Result};

/// DataFusion's errors stay out of our public signatures, so they are converted by these two
/// methods and not by `From`.
pub trait Translate<T> {
    /// For an error on the driver.
    fn planned(self) -> Result<T>;

    /// For an error inside a task.
    fn computed(self) -> Result<T>;
}

impl<T, E: Into<DataFusionError>> Translate<T> for Result<T, E> {
    fn planned(self) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            ours(&error).unwrap_or_else(|| Error::Plan(describe(&error)))
        })
    }

    fn computed(self) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            ours(&error).unwrap_or_else(|| failure(describe(&error)))
        })
    }
}

/// An error in the data or its size, which another attempt would meet again.
pub fn failure(message: impl Into<String>) -> Error {
    Error::Operator(Arc::from(Box::<dyn std::error::Error + Send + Sync>::from(
        message.into(),
    )))
}

/// Wraps one of our errors, so that it passes unchanged through code that gives DataFusion's.
pub fn external(error: impl Into<Error>) -> DataFusionError {
    DataFusionError::External(Box::new(error.into()))
}

/// One of our errors that has passed through DataFusion's operators.
fn ours(error: &DataFusionError) -> Option<Error> {
    match error.find_root() {
        DataFusionError::External(cause) => cause.downcast_ref().cloned(),
        _ => None,
    }
}

pub(crate) fn describe(error: &DataFusionError) -> String {
    let cause = match error.find_root() {
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::ComputeError(cause) if cause.contains("overflow on abs") => {
                "overflow: abs does not fit its type".into()
            }
            ArrowError::DivideByZero => "division by zero".to_owned(),
            other => other.to_string(),
        },
        DataFusionError::ResourcesExhausted(cause) => {
            format!("out of memory: {cause}; raise the memory budget or the number of partitions")
        }
        DataFusionError::NotImplemented(cause) => format!("not supported: {cause}"),
        // DataFusion asks for a bug report with some errors that are plainly the query's.
        DataFusionError::Internal(cause) => cause.clone(),
        other => other.message().into(),
    };
    cause
        .lines()
        .filter(|line| !line.starts_with("This issue was likely caused"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The known names, nearest first, as the end of a message. The command line's working columns,
/// such as `⟨place⟩`, are left out.
pub fn suggest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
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
