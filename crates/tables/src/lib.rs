//! Delta, Iceberg and PostgreSQL tables for fatwood, each behind a feature of its name.
//!
//! Each is a [`TableSource`](fatwood_formats::table::TableSource). A SQL session has them all. To read one
//! with `fatwood-formats` or `fatwood-core` alone, [`register`] them. This crate knows nothing of SQL or
//! of tasks.
//!
//! ```
//! let mut formats = fatwood_formats::Registry::default();
//! fatwood_tables::register(&mut formats);
//! ```

#[cfg(feature = "files")]
mod data_file;
#[cfg(feature = "delta")]
mod delta;
#[cfg(feature = "iceberg")]
mod iceberg;
#[cfg(feature = "postgres")]
mod postgres;

use fatwood_formats::Registry;

/// Adds this build's table sources to `formats`. A format that is there already keeps its name and schemes.
pub fn register(formats: &mut Registry) {
    let _ = &formats;
    #[cfg(feature = "delta")]
    formats.add_built_in_table_source(delta::Delta::default());
    #[cfg(feature = "iceberg")]
    formats.add_built_in_table_source(iceberg::Iceberg::default());
    #[cfg(feature = "postgres")]
    formats.add_built_in_table_source(postgres::Postgres::default());
}
