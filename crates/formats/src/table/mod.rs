//! Table sources: tables whose rows a log, a catalog or a server decides, and not a folder's listing.
//!
//! A [`TableSource`] opens a [`Snapshot`], which has a schema and statistics, and names the *parts* in
//! which a predicate may find rows. A part is a [`file()`] or a [`share`] of a server's rows. The
//! engine cuts and packs parts into splits as it does a folder's files, and hands each back to the source
//! to be read. A source whose parts are Parquet files passes them on to [`parquet`], and so has the
//! engine's own pruning and runtime filters. A source may also [begin](TableSource::begin) a
//! [`Transaction`], and then takes `INSERT`, `UPDATE`, `DELETE` and `MERGE`.
//!
//! ```
//! use std::sync::Arc;
//!
//! use fatwood_formats::{table::*, *};
//! use serde::{Deserialize, Serialize};
//!
//! /// The squares of 0 to 99, in ten parts.
//! #[derive(Serialize, Deserialize, schemars::JsonSchema)]
//! struct Squares;
//!
//! #[derive(Serialize, Deserialize)]
//! struct Row {
//!     square: i64,
//! }
//!
//! impl TableSource for Squares {
//!     const NAME: &str = "squares";
//!     const SCHEMES: &[&str] = &["squares"];
//!
//!     fn open(&self, _: &str) -> Result<Arc<dyn Snapshot>> {
//!         Ok(Arc::new(Squares))
//!     }
//!
//!     fn read(&self, part: &Source, request: &ReadRequest) -> Result<Batches> {
//!         let first: i64 = notes(part.info())?;
//!         request.batches((first..first + 10).map(|n| Ok(Row { square: n * n })))
//!     }
//! }
//!
//! impl Snapshot for Squares {
//!     fn description(&self) -> Result<Description> {
//!         Description::of::<Row>()
//!     }
//!
//!     fn parts(&self, _: Option<&Predicate>) -> Result<Vec<FileInfo>> {
//!         (0..10).map(|part| share("squares", 80, &(part * 10))).collect()
//!     }
//! }
//!
//! let mut formats = Registry::default();
//! formats.add_table_source(Squares);
//! assert_eq!(Files::new("squares://").open(&formats)?.files().len(), 10);
//! # Ok::<(), Error>(())
//! ```

#[cfg(feature = "parquet")]
pub mod parquet;
pub mod store;

pub use crate::table_source::{
    Change, Definition, Effect, Layout, NewFile, Read, Snapshot, TableSource, Transaction, Version,
    file, notes, share, with_field_names,
};
