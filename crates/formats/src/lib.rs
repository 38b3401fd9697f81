//! Input and output formats for fatwood: how files become splits, and splits become Arrow batches.
//!
//! To add a format, implement [`InputFormat`] or [`OutputFormat`], with the help of [`lines`],
//! [`splitters`] and [`ReadRequest::batches`]. Prove it with [`conformance::check`]. Then add it to
//! a [`Registry`], or make it a library that any fatwood can load with [`export_plugin!`].
//! `docs/plugins.md` goes through all that. A table whose rows a log or a server decides is a
//! [`table::TableSource`].
//!
//! An [`Input`] joins a format to the files behind a path, and cuts them into [`Split`]s. This
//! crate knows nothing of tasks or SQL.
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
    not(all(
        feature = "csv",
        feature = "json",
        feature = "log",
        feature = "parquet",
        feature = "text",
        feature = "xlsx"
    )),
    allow(unused)
)]

mod any_format;
mod builtin;
mod cells;
mod codec;
#[cfg(feature = "conformance")]
pub mod conformance;
mod default_registry;
mod error;
mod folder;
mod format;
mod hive;
mod input;
mod journal;
pub mod lines;
mod linked;
mod listing;
mod notes;
mod output;
mod panics;
mod paths;
mod plugin;
mod reader;
#[cfg(feature = "records")]
mod records;
mod registry;
mod rejects;
pub mod schema;
mod source;
pub mod splitters;
mod storage;
pub mod table;
mod table_source;

pub use arrow_array;
pub use arrow_schema;

pub use codec::decompress;
pub use error::{Error, ErrorKind, Result};
use format::Options;
pub use format::{
    BatchWriter, Batches, Bounds, Comparison, Cuts, Depth, DescribeRequest, Description,
    InputFormat, OutputFormat, Predicate, ReadRequest, RowFilter, Seen, Settings, Sink, Tally,
    Usage, Value,
};
pub use input::{FileRange, Files, Input, Scan, Split};
pub use reader::FormatReader;
pub use registry::Registry;
pub use source::{Fetch, Source};
pub use storage::FileInfo;

/// Files and arrays as serde records, for fatwood's other crates.
#[cfg(any(feature = "json", feature = "records"))]
#[doc(hidden)]
pub mod typed {
    #[cfg(feature = "csv")]
    pub use crate::builtin::csv::TypedCsv as Csv;
    #[cfg(feature = "json")]
    pub use crate::builtin::json::TypedJson as Json;
    #[cfg(feature = "parquet")]
    pub use crate::builtin::parquet::TypedParquet as Parquet;
    pub use crate::input::Reader;
    #[cfg(feature = "records")]
    pub use crate::records::{
        Builder, Columns, Decoder, Shape, array, fitted, row_type, value, values,
    };
}

/// For fatwood's other crates. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "json")]
    pub use crate::builtin::json::variants;
    #[cfg(feature = "parquet")]
    pub use crate::builtin::parquet::{ParquetSplice, forget_footers};
    #[cfg(any(feature = "json", feature = "records"))]
    pub use crate::typed;
    pub use crate::{
        any_format::{AnyInput, AnyOutput},
        folder::Folder,
        format::{About, InputOptions, OptionSpec, Options, configured, options_of},
        hive::folder_name,
        input::{Piece, PipeCopy, Reading, Selection, Stream, Unparsed},
        journal::{Job, JobSnapshot, Journal, Lease},
        linked::{Code, Function, SigningKey},
        notes::{Notebook, Notes},
        output::{
            Baseline, Destination, Mode, OutputOptions, Part, PartSink, PartWriter, StagedOutput,
            abandon_outputs, foreign_files_in, remove_folder, sweep_beside,
        },
        panics::panic_message,
        paths::{has_password, shown, split_login, without_file_scheme, without_passwords},
        plugin::{ABI_VERSION, Library, Object, exported},
        rejects::News,
        source::remove_copies,
        storage::observe_steps,
    };
}

#[cfg(all(doctest, feature = "conformance", feature = "records"))]
#[doc = include_str!("../../../docs/plugins.md")]
struct Guide;
