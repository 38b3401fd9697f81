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
    /// The range of keys, if the file is cut by keys. The keys then say what is read, and the bytes
    /// only show their share.
    keys: Option<Range<u64>>,
}

impl FileRange {
    /// The range that the format is asked for: the keys, or else the bytes. A range that reaches
    /// the end of the file ends at `u64::MAX`.
    pub(crate) fn wanted(&self) -> Range<u64> {
        if let Some(keys) = &self.keys {
            return keys.clone();
        }
        if self.end == self.file.size {
            self.start..u64::MAX
        } else {
            self.start..self.end
        }
    }

    /// The range in words, for errors.
    pub(crate) fn place(&self) -> String {
        match &self.keys {
            Some(keys) => format!("split of keys {keys:?}"),
            None => format!("split of bytes {:?}", self.start..self.end),
        }
    }
}

impl Split {
    /// The number of stored bytes that the split covers.
    pub fn size(&self) -> u64 {
        self.ranges
            .iter()
            .map(|range| range.end - range.start)
            .sum()
    }
}

/// Gathers files, in order, into splits of about one size.
pub(crate) struct Splitter {
    /// The size that a split should have.
    target: u64,
    splits: Vec<Split>,
    /// How many more bytes the last split can take.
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

    /// Cuts `file` into pieces where `cuts` allows, and adds those.
    pub fn add(&mut self, file: &FileInfo, cuts: Cuts) -> Result<()> {
        let keys = match &cuts {
            Cuts::Keys(keys) => Some(keys.clone()),
            _ => None,
        };
        let key_count = |keys: &Range<u64>| keys.end.saturating_sub(keys.start);
        let max_pieces = keys.as_ref().map_or(u64::MAX, key_count);
        let pieces = file.size.div_ceil(self.target).min(max_pieces).max(1);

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
            let piece_keys = keys.as_ref().map(|keys| {
                let count = key_count(keys);
                keys.start + share(count, piece)..keys.start + share(count, piece + 1)
            });
            let range = FileRange {
                file: file.clone(),
                start,
                end,
                keys: piece_keys,
            };
            self.push(range, is_whole);
            start = end;
        }
        Ok(())
    }

    /// Adds `range` to the last split if it is a whole file and fits, and otherwise as a new split.
    fn push(&mut self, range: FileRange, is_whole: bool) {
        let cost = (range.end - range.start).max(OPEN_COST);
        if is_whole
            && cost <= self.room_in_last
            && let Some(last) = self.splits.last_mut()
        {
            last.ranges.push(range);
            self.room_in_last -= cost;
        } else {
            self.splits.push(Split {
                ranges: vec![range],
                hosts: Vec::new(),
            });
            self.room_in_last = self.target.saturating_sub(cost);
        }
    }

    /// The splits, of which there is at least one.
    pub fn finish(mut self) -> Vec<Split> {
        if self.splits.is_empty() {
            self.splits.push(Split::default());
        }
        self.splits
    }
}

/// The one of the `ascending` cuts that is nearest to `offset`.
fn nearest(ascending: &[u64], offset: u64) -> Option<u64> {
    let after = ascending.partition_point(|&cut| cut < offset);
    ascending[after.saturating_sub(1)..]
        .iter()
        .take(2)
        .copied()
        .min_by_key(|cut| cut.abs_diff(offset))
}
