//! A set of integers that lie close together.

use serde::{Deserialize, Serialize};

use crate::team::{Team, set_bits};

/// Up to this many bits for each value, a bitmap is no larger than a hash table.
const BITS_PER_VALUE: u64 = 256;
/// The bits that a bitmap may have however few its values are.
const FREE_BITS: u64 = 1 << 20;

/// A set of integers, as one bit for each integer from the least to the greatest.
#[derive(Serialize, Deserialize)]
pub(crate) struct Bitmap {
    min: i64,
    /// The bits, from `min` up. The last word is zero, and stands for all that is out of range.
    words: Vec<u64>,
}

impl Bitmap {
    /// The set of `values`, or `None` if they are too sparse or there are none.
    pub fn of(values: &[i64], team: &Team) -> Option<Self> {
        let no_values = (i64::MAX, i64::MIN);
        let widened = |a: (i64, i64), b: (i64, i64)| (a.0.min(b.0), a.1.max(b.1));
        let extremes = team.over_ranges(values.len(), |range| {
            let each = values[range].iter().map(|&value| (value, value));
            each.fold(no_values, widened)
        });
        let (min, max) = extremes.into_iter().fold(no_values, widened);
        let span = max.abs_diff(min);
        if span > FREE_BITS + values.len() as u64 * BITS_PER_VALUE {
            return None;
        }

        let mut words = vec![0; span as usize / 64 + 2];
        set_bits(&mut words, values.len(), team, |row| {
            let offset = values[row].abs_diff(min);
            (offset as usize / 64, 1 << (offset % 64))
        });
        Some(Self { min, words })
    }

    #[inline]
    pub fn contains(&self, value: i64) -> bool {
        let (word, bit) = self.place(value);
        self.words[word] >> bit & 1 == 1
    }

    pub fn len(&self) -> usize {
        self.words
            .iter()
            .map(|word| word.count_ones() as usize)
            .sum()
    }

    pub fn bytes(&self) -> usize {
        8 * self.words.len()
    }

    /// How many values come before each word.
    pub fn ranks(&self) -> Vec<u32> {
        let mut ranks = Vec::with_capacity(self.words.len());
        let mut before = 0;
        for word in &self.words {
            ranks.push(before);
            before += word.count_ones();
        }
        ranks
    }

    /// How many values are less than `value`, which is in the set. `ranks` comes from
    /// [`Self::ranks`].
    #[inline]
    pub fn rank(&self, ranks: &[u32], value: i64) -> u32 {
        let (word, bit) = self.place(value);
        let lower_bits = !(u64::MAX << bit);
        ranks[word] + (self.words[word] & lower_bits).count_ones()
    }

    /// The word and the bit for `value`. A value that is out of range gets a bit that is zero.
    #[inline]
    fn place(&self, value: i64) -> (usize, u64) {
        let offset = value.wrapping_sub(self.min) as u64;
        let word = (offset / 64).min(self.words.len() as u64 - 1);
        (word as usize, offset % 64)
    }
}
