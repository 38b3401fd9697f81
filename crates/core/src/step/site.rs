//! Where in the user's program a step was written.

use std::{
    any::Any,
    cell::RefCell,
    fmt,
    panic::{self, AssertUnwindSafe, Location},
    sync::Arc,
};

use fatwood_formats::internal::panic_message;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

thread_local! {
    /// The source line that new sites take in place of their own. See [`Site::around`].
    static ON_BEHALF_OF: RefCell<Option<Arc<str>>> = const { RefCell::new(None) };
}

/// A step's name and source line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub(crate) name: Arc<str>,
    pub(crate) place: Arc<str>,
}

impl Site {
    /// A step called `name`, at the line of the first caller that does not track its own.
    #[track_caller]
    pub fn here(name: impl Into<Arc<str>>) -> Self {
        let caller = Location::caller();
        let place = match ON_BEHALF_OF.with_borrow(Clone::clone) {
            Some(place) => place,
            None => format!("{}:{}", caller.file(), caller.line()).into(),
        };
        Self {
            name: name.into(),
            place,
        }
    }

    /// A step called `name`, at a `place` in a program of another language.
    pub fn at(name: &str, place: &str) -> Self {
        Self {
            name: name.into(),
            place: place.into(),
        }
    }

    /// Gives this site's line to the steps that `build` makes, for a library that makes them later
    /// than its user wrote them.
    pub fn around<R>(&self, build: impl FnOnce() -> R) -> R {
        let before = ON_BEHALF_OF.replace(Some(self.place.clone()));
        let built = panic::catch_unwind(AssertUnwindSafe(build));
        ON_BEHALF_OF.set(before);
        built.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// The site of one of the several nodes that make up this step.
    pub(crate) fn part(&self, part: &str) -> Self {
        Self {
            name: format!("{} ({part})", self.name).into(),
            place: self.place.clone(),
        }
    }

    /// Runs some of this step's work. A panic, or an error that has no place yet, gets this one.
    #[inline]
    pub fn guard<R>(&self, partition: usize, work: impl FnOnce() -> Result<R>) -> Result<R> {
        caught(work).map_err(|error| self.blame(partition, error))
    }

    /// The error that says why this step cannot be sent to an executor.
    pub(crate) fn refusal(&self, error: Error) -> Error {
        match error {
            Error::Shuffle(fatwood_shuffle::Error::Encoding(why)) => {
                Error::Invalid(format!("{self}: {why}"))
            }
            other => Error::Invalid(format!("{self}: {other}")),
        }
    }

    #[cold]
    fn blame(&self, partition: usize, error: Error) -> Error {
        use fatwood_shuffle::Error::Encoding;
        match error {
            Error::Panic(_)
            | Error::Closure(_)
            | Error::Invalid(_)
            | Error::Shuffle(Encoding(_)) => {
                let step = self.name.to_string();
                let place = self.place.to_string();
                Error::Step {
                    step,
                    place,
                    partition,
                    cause: Box::new(error),
                }
            }
            placed => placed,
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.name, self.place)
    }
}

/// Runs some of the user's code. A panic becomes an error.
#[inline]
pub(crate) fn caught<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(unwound(payload)))
}

/// The error for a panic. That may be one of our errors, which has unwound through a user's closure.
#[cold]
pub(crate) fn unwound(payload: Box<dyn Any + Send>) -> Error {
    match payload.downcast::<Error>() {
        Ok(error) => *error,
        Err(payload) => {
            let message = panic_message(&*payload).unwrap_or("no message");
            Error::Panic(message.to_owned())
        }
    }
}
