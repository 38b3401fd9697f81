//! Input and output formats for fatwood: how files become splits, and splits become Arrow batches.
//!
//! To add a format, implement [`InputFormat`] or [`OutputFormat`], with the help of [`lines`], [`splitters`] and
//! [`ReadRequest::batches`]. Prove it with [`conformance::check`]. Then add it to a [`Registry`], or make it a library
//! that any fatwood can load with [`export_plugin!`]. `docs/plugins.md` goes through all that.
//!
//! An [`Input`] joins a format to the files behind a path, and cuts them into [`Split`]s. This crate knows nothing of
//! tasks or SQL.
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

mod builtin;
mod cells;
mod codec;
mod columns;
#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod files;
mod format;
mod hive;
mod input;
pub mod lines;
mod linked;
mod notes;
mod options;
mod output;
mod plugin;
mod predicate;
mod reading;
mod recognition;
#[cfg(feature = "records")]
mod records;
mod registry;
mod row_filter;
mod sample;
pub mod schema;
mod source;
mod split;
pub mod splitters;
mod storage;
#[cfg(any(feature = "json", feature = "records"))]
#[doc(hidden)]
pub mod typed;
mod unparsed;

pub use arrow_array;
pub use arrow_schema;

pub use codec::decompress;
pub use error::{Error, ErrorKind, Result};
pub use files::Files;
pub use format::{
    BatchWriter, Batches, Cuts, Depth, DescribeRequest, Description, InputFormat, OutputFormat, ReadRequest, Settings,
    Sink,
};
pub use input::{Input, Scan};
use options::Options;
pub use predicate::{Bounds, Comparison, Predicate, Value};
pub use registry::Registry;
pub use row_filter::RowFilter;
pub use sample::{Seen, Tally};
pub use source::{Fetch, Source};
pub use split::{FileRange, Split};
pub use storage::FileInfo;

/// For fatwood's other crates. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "parquet")]
    pub use crate::output::splice::ParquetSplice;
    #[cfg(any(feature = "json", feature = "records"))]
    pub use crate::typed;
    pub use crate::{
        columns::InputOptions,
        error::panic_message,
        format::{About, AnyInput, AnyOutput, OptionSpec, configured, options_of},
        hive::folder_name,
        linked::{Code, Function},
        notes::{News, Notebook, Notes},
        options::Options,
        output::{Destination, Mode, OutputOptions, Part, PartSink, PartWriter, StagedOutput, abandon_outputs},
        plugin::{ABI_VERSION, Library, Object, exported},
        reading::{Piece, Reading, Stream},
        source::remove_copies,
        storage::Folder,
        unparsed::Unparsed,
    };
}

#[cfg(all(doctest, feature = "conformance", feature = "records"))]
#[doc = include_str!("../../../docs/plugins.md")]
struct Guide;
