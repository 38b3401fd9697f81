//! Why an action failed.

use std::sync::Arc;

use fatwood_formats::ErrorKind;

/// The result of an action.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an action failed. The context stays usable.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be listed, read or written.
    #[error(transparent)]
    Format(#[from] fatwood_formats::Error),
    /// Shuffle or spill data could not be written or read.
    #[error(transparent)]
    Shuffle(#[from] fatwood_shuffle::Error),
    /// A task failed on every attempt.
    #[error("partition {partition} of stage '{stage}' failed {attempts} times: {cause}")]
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
    /// A closure panicked, with this message.
    #[error("panicked: {0}")]
    Panic(String),
    /// An operator met data that it cannot process, such as a sum that overflows. Trying again would not help.
    #[error(transparent)]
    Operator(Arc<dyn std::error::Error + Send + Sync>),
    /// The program asked for something impossible.
    #[error("{0}")]
    Invalid(String),
    /// The job was cancelled.
    #[error("the job was cancelled")]
    Cancelled,
}

impl Error {
    /// Whether another attempt at the task may end differently.
    pub(crate) fn is_worth_retrying(&self) -> bool {
        match self {
            Self::Format(error) => error.kind() == ErrorKind::Transient,
            Self::Shuffle(error) => matches!(error, fatwood_shuffle::Error::LostBlock { .. }),
            Self::Panic(_) => true,
            Self::Task { .. } | Self::Operator(_) | Self::Invalid(_) | Self::Cancelled => false,
        }
    }
}
