//! A set of integers that lie close together.

use serde::{Deserialize, Serialize};

/// Up to this many bits for each value, a bitmap is no larger than a hash table.
const BITS_PER_VALUE: u64 = 256;
const FREE_BITS: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Bitmap {
    min: i64,
    /// The last is zero, and stands for all that is out of range.
    words: Vec<u64>,
}

impl Bitmap {
    /// `None` if they are too sparse, or if there are none.
    pub fn of(values: &[i64]) -> Option<Self> {
        let (min, max) = values
            .iter()
            .fold((i64::MAX, i64::MIN), |(min, max), &own| {
                (min.min(own), max.max(own))
            });
        let span = Some(max.abs_diff(min))
            .filter(|&span| span <= FREE_BITS + values.len() as u64 * BITS_PER_VALUE)?;
        let mut set = Self {
            min,
            words: vec![0; span as usize / 64 + 2],
        };
        for &value in values {
            let (word, bit) = set.place(value);
            set.words[word] |= 1 << bit;
        }
        Some(set)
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
        self.words
            .iter()
            .scan(0, |before, word| {
                Some(std::mem::replace(before, *before + word.count_ones()))
            })
            .collect()
    }

    /// How many values are less than `value`, which is in the set.
    #[inline]
    pub fn rank(&self, ranks: &[u32], value: i64) -> u32 {
        let (word, bit) = self.place(value);
        ranks[word] + (self.words[word] & !(!0 << bit)).count_ones()
    }

    #[inline]
    fn place(&self, value: i64) -> (usize, u64) {
        let offset = value.wrapping_sub(self.min) as u64;
        (
            (offset / 64).min(self.words.len() as u64 - 1) as usize,
            offset % 64,
        )
    }
}
