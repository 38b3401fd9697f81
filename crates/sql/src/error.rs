//! Why a query failed, in the user's terms.

use std::sync::Arc;

use datafusion::{
    arrow::error::ArrowError,
    common::{DataFusionError, SchemaError},
};

/// The result of planning or running a query.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query failed.
#[derive(Clone, Debug, thiserror::Error)]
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
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let known = valid_fields.iter().map(|known| known.name.as_str());
                format!("unknown column '{}'{}{}", field.flat_name(), place(error), suggest(&field.name, known))
            }
            other => format!("{other}{}", place(error)),
        },
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::DivideByZero => "division by zero".to_owned(),
            other => other.to_string(),
        },
        DataFusionError::ResourcesExhausted(cause) => format!("out of memory: {cause}; raise --memory or --partitions"),
        DataFusionError::NotImplemented(cause) => format!("not supported: {cause}"),
        // DataFusion asks for a bug report with some errors that are plainly the query's.
        DataFusionError::Internal(cause) => cause.clone(),
        other => format!("{}{}", mismatch(&other.message()).unwrap_or_else(|| other.message().into()), place(error)),
    };
    cause.lines().filter(|line| !line.starts_with("This issue was likely caused")).collect::<Vec<_>>().join("\n")
}

/// DataFusion says why each of a function's signatures fails, and then sums up. This keeps the summary.
fn mismatch(message: &str) -> Option<String> {
    let call = message.split_once("No function matches the given name and argument types '")?.1.split_once("'.")?.0;
    let call = call.replace("Utf8View", "STRING");
    let why_text = "; a file's column is STRING if it has no values, or any that is not a number or date. \
                    TRY_CAST(x AS DOUBLE) makes those null";
    Some(format!("the types in {call} do not fit that function{}", if call.contains("STRING") { why_text } else { "" }))
}

fn place(error: &DataFusionError) -> String {
    let start =
        error.iter().next().and_then(DataFusionError::diagnostic).and_then(|found| found.span).map(|span| span.start);
    start.map(|start| format!(" at line {}, column {}", start.line, start.column)).unwrap_or_default()
}

/// The known names, nearest first, as the end of a message.
pub(crate) fn suggest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 8;
    let mut known: Vec<&str> = known.collect();
    known.sort_by_cached_key(|name| (strsim::damerau_levenshtein(wanted, name), *name));
    known.dedup();
    match known.len() {
        0 => String::new(),
        1..=SHOWN => format!("; the known names are {}", known.join(", ")),
        _ => format!("; the nearest names are {}", known[..SHOWN].join(", ")),
    }
}
