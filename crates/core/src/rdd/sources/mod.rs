//! Where RDDs start.

mod files;
#[cfg(any(feature = "csv", feature = "json", feature = "parquet"))]
mod records;
#[cfg(feature = "text")]
mod text;
mod values;
mod whole_files;
#[cfg(feature = "text")]
mod word;

use std::ops::Range;

#[cfg(feature = "text")]
pub use text::{Emitter, Text};

/// Cuts `0..length` into `parts` runs of nearly equal length, and returns the run numbered `part`.
pub(super) fn part_of(length: usize, part: usize, parts: usize) -> Range<usize> {
    let bound = |part: usize| (length as u128 * part as u128 / parts as u128) as usize;
    bound(part)..bound(part + 1)
}
