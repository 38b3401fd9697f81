//! Files as serde records. The record's type is the schema: a value that contradicts it is an error.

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
mod values;

#[cfg(feature = "records")]
pub use columns::Columns;
#[cfg(feature = "parquet")]
pub use rows::Parquet;
use serde::de::DeserializeOwned;
#[cfg(feature = "records")]
pub use shape::Shape;
#[cfg(feature = "records")]
pub use values::{Decoder, array, fitted, value, values};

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
