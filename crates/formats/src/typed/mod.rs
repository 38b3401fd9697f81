//! Files as serde records. The record's type is the schema: a value that contradicts it is an
//! error.

#[cfg(feature = "records")]
mod builder;
#[cfg(feature = "records")]
mod columns;
#[cfg(feature = "records")]
mod flat;
#[cfg(feature = "records")]
pub mod row_type;
#[cfg(feature = "parquet")]
mod rows;
#[cfg(feature = "records")]
mod shape;
#[cfg(feature = "records")]
mod trace;
#[cfg(feature = "records")]
mod values;

#[cfg(feature = "records")]
pub use builder::{Builder, array};
#[cfg(feature = "records")]
pub use columns::Columns;
#[cfg(feature = "parquet")]
pub use rows::Parquet;
use serde::de::DeserializeOwned;
#[cfg(feature = "records")]
pub use shape::Shape;
#[cfg(feature = "records")]
pub use values::{Decoder, fitted, value, values};

#[cfg(feature = "csv")]
pub use crate::builtin::csv::TypedCsv as Csv;
#[cfg(feature = "json")]
pub use crate::builtin::json::TypedJson as Json;
use crate::{
    Files, Input, Result,
    input::{Piece, Stream},
};

/// Reads one format as records of any type.
pub trait Reader: 'static {
    /// Lists the files, and finds what reading them takes.
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input>;

    /// The records of one split, in chunks.
    fn read<T: DeserializeOwned + Send + 'static>(piece: Piece) -> Stream<Vec<T>>;
}

/// Our error for one of `serde_arrow`: what it objects to and in which field, without its own names
/// for things.
#[cfg(feature = "records")]
fn cause(error: serde_arrow::Error) -> crate::Error {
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
        crate::Error::refused(message)
    } else {
        crate::Error::refused(format!("{message}, at {}", path.trim_start_matches('.')))
    }
}
