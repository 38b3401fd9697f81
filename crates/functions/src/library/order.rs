//! Comparing the values of one column by their positions, whatever their type.

use std::{
    cmp::{Ordering, Reverse},
    ops::Range,
};

use arrow::{
    array::{Array, ArrayRef, DynComparator, make_comparator},
    compute::SortOptions,
};
use datafusion_common::{HashMap, Result};

use crate::semantics::{Prefixes, normalised};

/// The bits of an entry that hold a position.
const POSITION_BITS: u32 = 32;

/// A value that is no null has this bit set in its entry.
const IS_VALID: u128 = 1 << (POSITION_BITS + 64);

/// So many values are counted in a hash table faster than they are sorted.
const MIN_COUNTED_VALUES: usize = 256;

/// The order of a column's values, in which a null is the least and equals another null.
pub(super) struct Order {
    /// For each value, from the high bits down: whether it is valid, its [prefix](Prefixes), and its
    /// position.
    entries: Vec<u128>,
    /// Compares two values whose prefixes are equal, unless such values are equal too.
    tie_breaker: Option<DynComparator>,
}

impl Order {
    pub fn of(values: &ArrayRef) -> Result<Self> {
        let values = normalised(values);
        let Prefixes { words, are_exact } = Prefixes::of(&values);
        let entry = |(position, word): (usize, u64)| {
            IS_VALID | u128::from(word) << POSITION_BITS | position as u128
        };
        let mut entries: Vec<u128> = words.into_iter().enumerate().map(entry).collect();
        if let Some(nulls) = values.logical_nulls() {
            for position in (!nulls.inner()).set_indices() {
                entries[position] = position as u128;
            }
        }
        let mut tie_breaker = None;
        if !are_exact {
            tie_breaker = Some(make_comparator(&values, &values, SortOptions::default())?);
        }
        Ok(Self {
            entries,
            tie_breaker,
        })
    }

    #[inline]
    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        let prefix = |position: usize| self.entries[position] >> POSITION_BITS;
        prefix(a)
            .cmp(&prefix(b))
            .then_with(|| match &self.tie_breaker {
                Some(compare) => compare(a, b),
                None => Ordering::Equal,
            })
    }

    #[inline]
    pub fn are_equal(&self, a: usize, b: usize) -> bool {
        self.compare(a, b).is_eq()
    }

    /// Sorts the positions in `range` by their values. Those of equal values keep their order.
    pub fn sort(&self, range: Range<usize>, sorted: &mut Sorted) {
        let entries = &mut sorted.0;
        entries.clear();
        entries.extend_from_slice(&self.entries[range]);
        entries.sort_unstable();
        if let Some(compare) = &self.tie_breaker {
            for tied in entries.chunk_by_mut(|a, b| a >> POSITION_BITS == b >> POSITION_BITS) {
                tied.sort_by(|&a, &b| compare(position_in(a), position_in(b)));
            }
        }
    }

    /// The position in `range` of the value that sorting would put at `rank`. It leaves `scratch` in no
    /// particular order.
    pub fn nth(&self, range: Range<usize>, rank: usize, scratch: &mut Sorted) -> usize {
        if self.tie_breaker.is_some() {
            self.sort(range, scratch);
        } else {
            scratch.0.clear();
            scratch.0.extend_from_slice(&self.entries[range]);
            scratch.0.select_nth_unstable(rank);
        }
        position_in(scratch.0[rank])
    }

    /// A position in `range` of the most frequent value. If several tie, it is of the least or the greatest.
    pub fn most_frequent(
        &self,
        range: Range<usize>,
        prefers_greatest: bool,
        scratch: &mut Sorted,
    ) -> Option<usize> {
        if self.tie_breaker.is_some() || range.len() < MIN_COUNTED_VALUES {
            self.sort(range, scratch);
            // Of runs that tie, `max_by_key` gives the last that it sees.
            let longest = if prefers_greatest {
                self.runs(scratch).max_by_key(|run| run.length)
            } else {
                self.runs(scratch).rev().max_by_key(|run| run.length)
            };
            return Some(longest?.first);
        }
        let mut runs: HashMap<u128, Run> = HashMap::default();
        for &entry in &self.entries[range] {
            let first = position_in(entry);
            runs.entry(entry >> POSITION_BITS)
                .or_insert(Run { first, length: 0 })
                .length += 1;
        }
        let preference = |prefix: u128| if prefers_greatest { !prefix } else { prefix };
        let (_, longest) = runs
            .iter()
            .min_by_key(|(prefix, run)| (Reverse(run.length), preference(**prefix)))?;
        Some(longest.first)
    }

    /// Whether one of the `sorted` positions has the value that is at `wanted`.
    pub fn contains(&self, sorted: &Sorted, wanted: usize) -> bool {
        sorted
            .0
            .binary_search_by(|&entry| self.compare(position_in(entry), wanted))
            .is_ok()
    }

    /// Each run of equal values among the `sorted` positions.
    pub fn runs(&self, sorted: &Sorted) -> impl DoubleEndedIterator<Item = Run> {
        let runs = sorted.0.chunk_by(|&a, &b| {
            a >> POSITION_BITS == b >> POSITION_BITS
                && self
                    .tie_breaker
                    .as_ref()
                    .is_none_or(|compare| compare(position_in(a), position_in(b)).is_eq())
        });
        runs.map(|run| Run {
            first: position_in(run[0]),
            length: run.len(),
        })
    }
}

/// Positions in the order of their values. A kernel keeps one for all its rows, so that it is
/// allocated once.
#[derive(Default)]
pub(super) struct Sorted(Vec<u128>);

/// Some equal values.
pub(super) struct Run {
    /// The least of their positions.
    pub first: usize,
    pub length: usize,
}

impl Sorted {
    pub fn positions(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().map(|&entry| position_in(entry))
    }
}

#[inline]
fn position_in(entry: u128) -> usize {
    entry as u32 as usize
}
