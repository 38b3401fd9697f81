//! Files as serde records. The record's type is the schema: a value that contradicts it is an error.

#[cfg(any(feature = "csv", feature = "parquet"))]
mod columns;
#[cfg(any(feature = "csv", feature = "parquet"))]
pub mod row_type;
#[cfg(feature = "parquet")]
mod rows;
#[cfg(any(feature = "csv", feature = "parquet"))]
mod shape;
#[cfg(any(feature = "csv", feature = "parquet"))]
mod values;

#[cfg(any(feature = "csv", feature = "parquet"))]
pub use columns::Columns;
#[cfg(feature = "parquet")]
pub use rows::Parquet;
use serde::de::DeserializeOwned;
#[cfg(any(feature = "csv", feature = "parquet"))]
pub use shape::Shape;
#[cfg(any(feature = "csv", feature = "parquet"))]
pub use values::{Decoder, array, fitted, value, values};

#[cfg(feature = "csv")]
pub use crate::csv::TypedCsv as Csv;
#[cfg(feature = "json")]
pub use crate::json::TypedJson as Json;
use crate::{
    Files, Input, Result,
    reading::{Piece, Stream},
};

/// Reads one format as records of any type.
pub trait Reader: 'static {
    /// Lists the files, and finds what reading them takes.
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input>;

    /// The records of one split, in chunks.
    fn read<T: DeserializeOwned + Send + 'static>(piece: Piece) -> Stream<Vec<T>>;
}
