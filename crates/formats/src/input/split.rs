//! Cutting large files and packing small ones into the units that tasks read.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Cuts, Error, FileInfo, Result};

/// What opening a file costs, in bytes read. It keeps thousands of tiny files out of one split.
pub(crate) const OPEN_COST: u64 = 16 << 10;

const MAX_SPLITS: u64 = 5_000_000;

/// The input of one task: part of a large file, or several small files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Split {
    /// What to read, in order.
    pub ranges: Vec<FileRange>,
    /// Hosts that hold the bytes. Empty when all hosts are equally near.
    pub hosts: Vec<String>,
}

/// The stored bytes `start..end` of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileRange {
    /// The file, with its identity.
    pub file: FileInfo,
    /// The first byte.
    pub start: u64,
    /// One past the last byte.
    pub end: u64,
    /// Where the file is cut by keys, these count, and the bytes only show their share.
    keys: Option<Range<u64>>,
}

impl FileRange {
    /// As its format is asked for it.
    pub(crate) fn wanted(&self) -> Range<u64> {
        self.keys.clone().unwrap_or(
            self.start..if self.end == self.file.size {
                u64::MAX
            } else {
                self.end
            },
        )
    }

    /// For errors.
    pub(crate) fn place(&self) -> String {
        let unit = if self.keys.is_some() { "keys" } else { "bytes" };
        format!(
            "split of {unit} {:?}",
            self.keys.clone().unwrap_or(self.start..self.end)
        )
    }
}

impl Split {
    /// The stored bytes that it covers.
    pub fn size(&self) -> u64 {
        self.ranges
            .iter()
            .map(|range| range.end - range.start)
            .sum()
    }
}

/// Gathers files, in order, into splits of about one size.
pub(crate) struct Splitter {
    target: u64,
    splits: Vec<Split>,
    room_in_last: u64,
}

impl Splitter {
    pub fn new(target: u64) -> Self {
        Self {
            target,
            splits: Vec::new(),
            room_in_last: 0,
        }
    }

    pub fn add(&mut self, file: &FileInfo, cuts: Cuts) -> Result<()> {
        let keys = if let Cuts::Keys(keys) = &cuts {
            Some((keys.start, keys.end.saturating_sub(keys.start)))
        } else {
            None
        };
        let pieces = file
            .size
            .div_ceil(self.target)
            .min(keys.map_or(u64::MAX, |(_, count)| count))
            .max(1);
        // Equal pieces, so that no task is left with a sliver.
        let share = |whole: u64, piece: u64| {
            (u128::from(whole) * u128::from(piece) / u128::from(pieces)) as u64
        };
        let ideal = (1..pieces).map(|piece| share(file.size, piece));
        let mut ends: Vec<u64> = match cuts {
            Cuts::Nowhere => Vec::new(),
            Cuts::Anywhere | Cuts::Keys(_) if self.splits.len() as u64 + pieces > MAX_SPLITS => {
                return Err(Error::refused(format!(
                    "this makes over {MAX_SPLITS} splits; use a larger split size"
                )));
            }
            Cuts::Anywhere | Cuts::Keys(_) => ideal.collect(),
            Cuts::At(allowed) if pieces > allowed.len() as u64 => allowed,
            Cuts::At(allowed) => ideal
                .filter_map(|offset| nearest(&allowed, offset))
                .collect(),
        };
        ends.retain(|&end| 0 < end && end < file.size);
        ends.dedup();
        ends.push(file.size);
        let is_whole = ends.len() == 1;
        let mut start = 0;
        for (piece, end) in (0..).zip(ends) {
            let cost = (end - start).max(OPEN_COST);
            let keys = keys
                .map(|(first, count)| first + share(count, piece)..first + share(count, piece + 1));
            let range = FileRange {
                file: file.clone(),
                start,
                end,
                keys,
            };
            match self.splits.last_mut() {
                Some(last) if is_whole && cost <= self.room_in_last => {
                    last.ranges.push(range);
                    self.room_in_last -= cost;
                }
                _ => {
                    self.splits.push(Split {
                        ranges: vec![range],
                        hosts: Vec::new(),
                    });
                    self.room_in_last = self.target.saturating_sub(cost);
                }
            }
            start = end;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Vec<Split> {
        self.splits
            .resize_with(self.splits.len().max(1), Split::default);
        self.splits
    }
}

fn nearest(ascending: &[u64], offset: u64) -> Option<u64> {
    let after = ascending.partition_point(|&cut| cut < offset);
    ascending[after.saturating_sub(1)..]
        .iter()
        .take(2)
        .copied()
        .min_by_key(|cut| cut.abs_diff(offset))
}
