//! Serde records to and from Arrow: the Arrow type of a Rust one, arrays built from values, and
//! values read from arrays. A value that contradicts its type is an error.

mod batches;
mod builder;
mod columns;
mod flat;
pub mod row_type;
mod shape;
mod trace;
mod values;

pub use builder::{Builder, array};
pub use columns::Columns;
pub use shape::Shape;
pub use values::{Decoder, fitted, value, values};

use crate::Error;

/// Our error for one of `serde_arrow`: what it objects to and in which field, without its own names
/// for things.
fn cause(error: serde_arrow::Error) -> Error {
    let message = error.message().trim_start_matches("serde::de::Error: ");
    let full_text = error.to_string();
    let full_path = full_text
        .rsplit_once("field: \"$")
        .and_then(|(_, rest)| rest.split('"').next())
        .unwrap_or_default();
    // `item` is the field in which we wrap a bare value, and means nothing to the user.
    let path = full_path
        .strip_prefix(".item")
        .filter(|rest| rest.is_empty() || rest.starts_with('.'))
        .unwrap_or(full_path);

    if path.is_empty() {
        Error::refused(message)
    } else {
        Error::refused(format!("{message}, at {}", path.trim_start_matches('.')))
    }
}
