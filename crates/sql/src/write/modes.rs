//! What a write does to an output that exists.

use crate::{Error, Result};

/// The writer's option for a [`PartitionOverwriteMode`], by Spark's name in lower case.
pub(crate) const PARTITION_OVERWRITE_MODE: &str = "partitionoverwritemode";

/// What to do about an output that exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SaveMode {
    /// Fail.
    #[default]
    ErrorIfExists,
    /// Replace the output. A folder that holds any data but an engine's parts is never replaced.
    Overwrite,
    /// Replace the partitions that the rows belong to, and leave the others.
    OverwritePartitions,
    /// Add parts to the folder. In Parquet, a column must not change from text to another type, or
    /// back.
    Append,
    /// Leave the output as it is, and run nothing.
    Ignore,
}

/// What an overwrite of partitioned rows replaces.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PartitionOverwriteMode {
    /// All partitions, or all that have the values which the statement names.
    Static,
    /// Only the partitions that get rows.
    Dynamic,
}

impl PartitionOverwriteMode {
    pub fn parse(text: &str) -> Result<Self> {
        for mode in [Self::Static, Self::Dynamic] {
            if text.trim().eq_ignore_ascii_case(mode.name()) {
                return Ok(mode);
            }
        }
        Err(Error::Plan(format!(
            "the partition overwrite mode '{text}' is invalid: give static or dynamic"
        )))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Static => "static",
            Self::Dynamic => "dynamic",
        }
    }
}
