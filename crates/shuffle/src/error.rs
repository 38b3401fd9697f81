//! What can go wrong in a shuffle.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};

/// The result of writing or reading blocks.
#[doc(hidden)]
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A block could not be written or read. Its message says why.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// The scratch folder cannot be written to.
    #[error(
        "cannot write shuffle and spill files in {folder}: {cause}; free some space, or choose \
         another --local-dir"
    )]
    #[doc(hidden)]
    Scratch {
        /// The folder.
        folder: String,
        /// What the system said.
        cause: String,
    },
    /// A stored block is missing or fails its checksum. Computing it again will mend that.
    #[error("a block in {file} is lost: {cause}")]
    #[doc(hidden)]
    LostBlock {
        /// The file that held the block.
        file: String,
        /// What is wrong with the block.
        cause: String,
    },
    /// A record cannot be turned into bytes and back.
    #[error("cannot encode or decode a record: {0}")]
    #[doc(hidden)]
    Encoding(String),
}

impl Error {
    pub(crate) fn scratch(folder: &Path, cause: io::Error) -> Self {
        Self::Scratch {
            folder: folder.display().to_string(),
            cause: cause.to_string(),
        }
    }
}
