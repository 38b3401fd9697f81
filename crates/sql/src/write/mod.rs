//! Turning a query's last stage into files: one file or stream, or a folder of parts.

pub(crate) mod append;
mod file;
mod folders;
mod modes;
mod row_groups;
mod stored_columns;

pub(crate) use file::OneFile;
pub(crate) use folders::Folders;
pub use modes::SaveMode;
pub(crate) use modes::{PARTITION_OVERWRITE_MODE, PartitionOverwriteMode};
pub(crate) use stored_columns::StoredColumns;
