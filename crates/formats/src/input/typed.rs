//! Files as serde records. The record's type is the schema: a value that contradicts it is an
//! error.

use serde::de::DeserializeOwned;

use super::{Files, Input, Piece, Stream};
use crate::Result;

/// Reads one format as records of any type.
pub trait Reader: 'static {
    /// Lists the files, and finds what reading them takes.
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input>;

    /// The records of one split, in chunks.
    fn read<T: DeserializeOwned + Send + 'static>(piece: Piece) -> Stream<Vec<T>>;
}
