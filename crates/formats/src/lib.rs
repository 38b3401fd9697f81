//! Input and output formats for fatwood: how files become splits, and splits become Arrow batches.
//!
//! An [`InputFormat`] describes a set of files and reads one byte range of one file. An [`Input`] joins a format to
//! the files behind a path, and cuts them into [`Split`]s. This crate knows nothing of tasks or SQL.
//!
//! ```
//! use fatwood_formats::{Files, Registry, Scan};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("stock.csv").display().to_string();
//! std::fs::write(&path, "wood,qty\noak,3\nelm,4\n")?;
//! let input = Files::new(&path).open(&Registry::default())?;
//! let mut rows = 0;
//! for split in input.splits(8)? {
//!     for batch in input.read(&split, &Scan::default()) {
//!         rows += batch?.num_rows();
//!     }
//! }
//! assert_eq!(rows, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// What the formats share is unused in a build that lacks some of them.
#![cfg_attr(
    not(all(feature = "csv", feature = "json", feature = "log", feature = "parquet", feature = "text")),
    allow(unused)
)]

#[cfg(feature = "avro")]
mod avro;
mod cells;
mod codec;
mod columns;
#[cfg(feature = "csv")]
mod csv;
mod error;
mod files;
mod format;
mod hive;
mod input;
#[cfg(feature = "arrow")]
mod ipc;
#[cfg(feature = "json")]
mod json;
pub mod lines;
mod linked;
#[cfg(feature = "log")]
mod log;
mod notes;
mod options;
mod output;
#[cfg(feature = "parquet")]
mod parquet;
mod predicate;
mod reading;
mod recognition;
mod registry;
mod sample;
pub mod schema;
mod source;
mod split;
mod storage;
#[cfg(feature = "text")]
mod text;
#[cfg(any(feature = "csv", feature = "json", feature = "parquet"))]
#[doc(hidden)]
pub mod typed;
mod unparsed;

pub use arrow_array;
pub use arrow_schema;

pub use error::{Error, ErrorKind, Result};
pub use files::Files;
pub use format::{BatchWriter, Batches, Cuts, Depth, Description, InputFormat, OutputFormat, ReadRequest};
pub use input::{Input, Scan};
pub use options::{OptionSpec, Options};
pub use predicate::{Bounds, Comparison, Predicate, Value};
pub use registry::Registry;
pub use source::Source;
pub use split::{FileRange, Split};
pub use storage::FileInfo;

/// For fatwood's other crates. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    #[cfg(any(feature = "csv", feature = "json", feature = "parquet"))]
    pub use crate::typed;
    pub use crate::{
        columns::OPTIONS as INPUT_OPTIONS,
        error::panic_message,
        hive::folder_name,
        linked::{Code, Function, Linked},
        notes::{News, Notebook, Notes},
        output::{
            Destination, Mode, OPTIONS as OUTPUT_OPTIONS, Part, PartSink, PartWriter, StagedOutput, abandon_outputs,
        },
        reading::{Piece, Reading, Stream},
        schema::BLANK,
        storage::Folder,
        unparsed::Unparsed,
    };
}
