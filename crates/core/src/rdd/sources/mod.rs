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

/// One of `parts` runs of nearly equal length that make up `0..length`.
pub(super) fn part_of(length: usize, part: usize, parts: usize) -> Range<usize> {
    let bound = |part: usize| (length as u128 * part as u128 / parts as u128) as usize;
    bound(part)..bound(part + 1)
}
