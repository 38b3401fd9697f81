//! Summaries of bounded size, which merge. Each is exact until it is full, and then keeps an even
//! sample.

use std::hash::{BuildHasherDefault, Hasher};

use serde::{Deserialize, Serialize};

/// The most entries in a sketch. A full sketch is halved, so an estimate rests on at least half as
/// many, and its standard error is under 0.6%.
const CAPACITY: usize = 1 << 16;

/// Estimates how many distinct values there are, by keeping the hashes that start with `level`
/// zeros.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Distinct {
    hashes: std::collections::HashSet<u64, BuildHasherDefault<Spread>>,
    level: u32,
}

/// A random sample of numbers, which keeps each with a chance of one in two to the power of
/// `level`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sample {
    /// Each kept value, after its *lot*: the random number that decides whether it stays.
    values: Vec<(u32, f64)>,
    level: u32,
}

/// A hasher that swaps the halves of a hash. Kept hashes share their top bits, and a hash table
/// needs those to differ.
#[derive(Default)]
struct Spread(u64);

impl Hasher for Spread {
    fn write(&mut self, _: &[u8]) {
        unreachable!("only hashes are hashed")
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash.rotate_left(32);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

impl Distinct {
    #[inline]
    pub fn add(&mut self, hash: u64) {
        if hash.leading_zeros() < self.level {
            return;
        }
        let is_new = self.hashes.insert(hash);
        if is_new && self.hashes.len() > CAPACITY {
            self.raise(self.level + 1);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.raise(self.level.max(other.level));
        for hash in other.hashes {
            self.add(hash);
        }
    }

    /// The estimated number of distinct values.
    pub fn count(&self) -> u64 {
        (self.hashes.len() as u64) << self.level
    }

    pub fn is_exact(&self) -> bool {
        self.level == 0
    }

    /// Moves to `level`, and drops the hashes that it does not keep.
    fn raise(&mut self, level: u32) {
        self.level = level;
        self.hashes.retain(|hash| hash.leading_zeros() >= level);
    }
}

impl Sample {
    /// Offers `value` to the sample. `lot` is a random number that was drawn for it.
    #[inline]
    pub fn add(&mut self, lot: u32, value: f64) {
        if lot.leading_zeros() >= self.level {
            self.values.push((lot, value));
            if self.values.len() > CAPACITY {
                self.raise(self.level + 1);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.raise(self.level.max(other.level));
        for (lot, value) in other.values {
            self.add(lot, value);
        }
    }

    /// The quantile at each of `shares`, or `None` if the sample is empty. Between two values it
    /// interpolates, as `percentile` does.
    pub fn quantiles<const N: usize>(&mut self, shares: [f64; N]) -> [Option<f64>; N] {
        self.values
            .sort_unstable_by(|(_, a), (_, b)| a.total_cmp(b));
        shares.map(|share| {
            let last = self.values.len().checked_sub(1)?;
            let place = share * last as f64;
            let (_, low) = self.values[place.floor() as usize];
            let (_, high) = self.values[place.ceil() as usize];
            if low == high {
                return Some(low);
            }
            Some((place.ceil() - place) * low + (place - place.floor()) * high)
        })
    }

    pub fn is_exact(&self) -> bool {
        self.level == 0
    }

    /// Moves to `level`, and drops the values that it does not keep.
    fn raise(&mut self, level: u32) {
        self.level = level;
        self.values.retain(|(lot, _)| lot.leading_zeros() >= level);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_parts_estimate_the_whole() {
        let mut distinct = Distinct::default();
        let mut sample = Sample::default();
        let mut random = fastrand::Rng::with_seed(1);
        for part in [0..10, 0..300_000, 200_000..500_000] {
            let mut part_distinct = Distinct::default();
            let mut part_sample = Sample::default();
            for number in part.clone() {
                part_distinct.add(fastrand::Rng::with_seed(number).u64(..));
                part_sample.add(random.u32(..), number as f64);
            }
            let is_small = part.end == 10;
            assert_eq!(part_distinct.is_exact(), is_small);
            assert_eq!(part_sample.is_exact(), is_small);
            distinct.merge(part_distinct);
            sample.merge(part_sample);
        }
        assert!(
            distinct.count().abs_diff(500_000) < 10_000,
            "{}",
            distinct.count()
        );
        let [quarter, half] = sample.quantiles([0.25, 0.5]).map(Option::unwrap);
        assert!(
            (quarter - 150_000.0).abs() < 5000.0 && (half - 250_000.0).abs() < 5000.0,
            "{quarter} {half}"
        );
    }
}
