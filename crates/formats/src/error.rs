//! Errors that name their cause and their place.

use std::{fmt, io};

use arrow_schema::ArrowError;
use serde::{Deserialize, Serialize};

use crate::paths;

/// How the message of a format's panic starts.
const PANICKED: &str = "the format panicked: ";

/// The result of listing, reading or writing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in which file, and where in it.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{}{}", .0.place, .0.message)]
pub struct Error(Box<Details>);

/// What the engine may do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Storage failed in a way that may pass. Only this kind is retried.
    Transient,
    /// The bytes are not valid in their format.
    Malformed,
    /// A record contradicts what was inferred from a sample. Inferring from all the data may settle
    /// it.
    SchemaConflict,
    /// The request cannot be met: a missing path, an unknown option, a full disk.
    // A plugin may know a kind that its host does not.
    #[serde(other)]
    Refused,
}

/// The content of an [`Error`], which is boxed to keep results small.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    #[serde(default)]
    place: Place,
    /// Whether storage has refused access.
    #[serde(skip)]
    is_denied: bool,
}

/// Where an error happened, as far as that is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Place {
    path: Option<String>,
    line: Option<u64>,
}

impl Error {
    /// An error with no place yet. The host adds the file's path to whatever a format returns.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            place: Place::default(),
            is_denied: false,
        }))
    }

    /// An [`ErrorKind::Malformed`] error.
    pub fn malformed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    /// An [`ErrorKind::SchemaConflict`] error.
    pub fn schema_conflict(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::SchemaConflict, message)
    }

    /// An [`ErrorKind::Refused`] error.
    pub fn refused(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    /// An [`ErrorKind::Refused`] error for storage that has refused access.
    pub(crate) fn denied(message: impl fmt::Display) -> Self {
        let mut error = Self::refused(message);
        error.0.is_denied = true;
        error
    }

    pub(crate) fn is_denied(&self) -> bool {
        self.0.is_denied
    }

    /// The error for a panic in a plugin's format.
    pub(crate) fn panicked(why: &str) -> Self {
        Self::refused(format!("{PANICKED}{why}"))
    }

    /// The error for a panic in a library that decodes.
    pub(crate) fn undecodable(why: &str) -> Self {
        Self::malformed(format!("the file could not be decoded ({why})"))
    }

    #[cfg(feature = "conformance")]
    pub(crate) fn is_panic(&self) -> bool {
        self.0.message.starts_with(PANICKED)
    }

    /// Appends to the message.
    pub(crate) fn followed_by(mut self, more: impl fmt::Display) -> Self {
        self.0.message += &more.to_string();
        self
    }

    /// Marks the error of a malformed record that the option `rejects` would skip. The message then
    /// says so, unless it has other advice.
    pub fn skippable(self) -> Self {
        if self.kind() == ErrorKind::Malformed && !self.0.message.contains(" option ") {
            self.followed_by("; the option rejects=FILE skips such records")
        } else {
            self
        }
    }

    /// Names the file, unless one is named already.
    #[must_use]
    pub fn in_file(mut self, path: impl Into<String>) -> Self {
        if self.0.place.path.is_none() {
            self.0.place.path = Some(paths::shown(&path.into()).into_owned());
        }
        self
    }

    /// Names the line, counted from 1.
    #[must_use]
    pub fn at_line(mut self, line: u64) -> Self {
        self.0.place.line = Some(line);
        self
    }

    /// What the engine may do about the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file concerned.
    pub fn path(&self) -> Option<&str> {
        self.0.place.path.as_deref()
    }

    /// The line concerned, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.0.place.line
    }
}

/// Takes a refusal of access for finding nothing. It is for a look outside the path that the user
/// has named, which credentials may be limited to.
pub(crate) fn unless_denied<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.is_denied() => Ok(T::default()),
        other => other,
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{path}, line {line}: "),
            (Some(path), None) => write!(f, "{path}: "),
            (None, Some(line)) => write!(f, "line {line}: "),
            (None, None) => Ok(()),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        let error = match error.downcast::<Error>() {
            Ok(ours) => return ours,
            Err(other) => other,
        };
        match error.kind() {
            UnexpectedEof => Self::malformed(format!("the file is truncated ({error})")),
            InvalidData | InvalidInput if error.raw_os_error().is_none() => {
                Self::malformed(format!("the file is corrupt ({error})"))
            }
            Interrupted
            | TimedOut
            | ConnectionReset
            | ConnectionAborted
            | ResourceBusy
            | StaleNetworkFileHandle => Self::new(ErrorKind::Transient, error),
            PermissionDenied => Self::denied(error),
            _ => Self::refused(error),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, error) => error.into(),
            ArrowError::ExternalError(ref cause)
                if let Some(ours) = cause.downcast_ref::<Self>() =>
            {
                ours.clone()
            }
            other => Self::malformed(other),
        }
    }
}
