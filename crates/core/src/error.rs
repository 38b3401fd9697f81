//! Why an action failed.

use std::{fmt, io, sync::Arc};

use fatwood_formats::{ErrorKind, internal::without_passwords};
use serde::{Deserialize, Serialize};

/// The result of an action or a query.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a closure may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why an action or a query failed. The context stays usable.
///
/// `Debug` gives the same message as `Display`, so that it reads well when `main` returns it.
#[derive(Clone, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be listed, read or written.
    #[error(transparent)]
    Format(#[from] fatwood_formats::Error),
    /// Shuffle or spill data could not be written or read.
    #[error(transparent)]
    Shuffle(#[from] fatwood_shuffle::Error),
    /// A task failed on every attempt.
    #[error(
        "{cause} (attempt {attempts} at task {partition} of stage '{stage}', which was the last)"
    )]
    #[non_exhaustive]
    Task {
        /// The stage's last step.
        stage: String,
        /// The task's partition.
        partition: usize,
        /// How often it was tried.
        attempts: u32,
        /// The last attempt's error.
        cause: Box<Error>,
    },
    /// One step of a task failed.
    #[error("{step} at {place}, partition {partition}: {cause}")]
    #[non_exhaustive]
    Step {
        /// The transformation or action.
        step: String,
        /// The file and line where it was written.
        place: String,
        /// Its partition.
        partition: usize,
        /// What went wrong.
        cause: Box<Error>,
    },
    /// A closure returned this error.
    #[error(transparent)]
    Closure(#[serde(with = "as_message")] Arc<dyn std::error::Error + Send + Sync>),
    /// A closure panicked, with this message.
    #[error("panicked: {0}")]
    Panic(String),
    /// An operator met data that it cannot process, such as a sum that overflows. Trying again
    /// would not help.
    #[error(transparent)]
    Operator(#[serde(with = "with_details")] Arc<dyn std::error::Error + Send + Sync>),
    /// The text is not SQL.
    #[error("syntax error: {}", without_passwords(.0))]
    Syntax(String),
    /// A query names what does not exist, mixes types, or asks for something unsupported.
    #[error("{}", without_passwords(.0))]
    Plan(String),
    /// The program asked for something impossible.
    #[error("{0}")]
    Invalid(String),
    /// An attempt's executor ended, or lost its connection.
    #[error("{0}")]
    ExecutorLost(String),
    /// Executors could not be started, or none is left.
    #[error("{0}")]
    Cluster(String),
    /// The job was cancelled.
    #[error("the job was cancelled")]
    Cancelled,
}

/// A cause of [`Error::Operator`] that tells the driver more than its message does.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Detailed {
    /// What the user is told.
    pub message: String,
    /// Text that only the operator's own crate understands.
    pub details: String,
}

impl Error {
    /// The error that a fallible closure returned, if that is the cause and it is an `E`.
    ///
    /// Only its message comes back from an executor process, so on a cluster this is `None`.
    pub fn closure_error<E: std::error::Error + 'static>(&self) -> Option<&E> {
        match self {
            Self::Task { cause, .. } | Self::Step { cause, .. } => cause.closure_error(),
            Self::Closure(error) => error.downcast_ref(),
            _ => None,
        }
    }

    pub(crate) fn closure(error: impl Into<BoxError>) -> Self {
        Self::Closure(error.into().into())
    }

    /// Whether another attempt at the task may end differently.
    pub(crate) fn is_worth_retrying(&self) -> bool {
        match self {
            Self::Format(error) => error.kind() == ErrorKind::Transient,
            Self::Shuffle(error) => matches!(error, fatwood_shuffle::Error::LostBlock { .. }),
            Self::Step { cause, .. } => cause.is_worth_retrying(),
            Self::Panic(_) | Self::Closure(_) | Self::ExecutorLost(_) => true,
            Self::Task { .. }
            | Self::Operator(_)
            | Self::Invalid(_)
            | Self::Cluster(_)
            | Self::Cancelled => false,
            Self::Syntax(_) | Self::Plan(_) => false,
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Format(error.into())
    }
}

mod as_message {
    use std::{error::Error, sync::Arc};

    use serde::{Deserialize, Deserializer, Serializer};

    type Shared = Arc<dyn Error + Send + Sync>;

    pub fn serialize<S: Serializer>(error: &Shared, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&error.to_string())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Shared, D::Error> {
        Ok(super::BoxError::from(String::deserialize(deserializer)?).into())
    }
}

/// As [`as_message`], but a [`Detailed`] cause keeps its details.
mod with_details {
    use std::{error::Error, sync::Arc};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{BoxError, Detailed};

    type Shared = Arc<dyn Error + Send + Sync>;

    pub fn serialize<S: Serializer>(error: &Shared, serializer: S) -> Result<S::Ok, S::Error> {
        let details = error.downcast_ref::<Detailed>().map(|cause| &cause.details);
        (error.to_string(), details).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Shared, D::Error> {
        let (message, details): (String, Option<String>) = Deserialize::deserialize(deserializer)?;
        Ok(match details {
            Some(details) => Arc::new(Detailed { message, details }),
            None => BoxError::from(message).into(),
        })
    }
}
