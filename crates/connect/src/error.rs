//! The errors that this crate makes itself.

use std::fmt::Display;

pub(crate) use fatwood_core::{Error, Result};

/// The error for a request that is wrong.
pub(crate) fn invalid(why: impl Display) -> Error {
    Error::Plan(why.to_string())
}

/// Fails for a part of Spark that fatwood lacks.
pub(crate) fn unsupported<T>(what: impl Display) -> Result<T> {
    Err(invalid(format!("not supported: {what}")))
}
