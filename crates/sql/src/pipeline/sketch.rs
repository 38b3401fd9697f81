//! Summaries of bounded size, which merge. Each is exact until it is full, and then keeps an even
//! sample.

use std::hash::{BuildHasherDefault, Hasher};

use serde::{Deserialize, Serialize};

/// A full one is halved, so an estimate rests on at least half as many, and its standard error is
/// under 0.6%.
const CAPACITY: usize = 1 << 16;

/// The hashes that start with `level` zeros.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Distinct {
    hashes: std::collections::HashSet<u64, BuildHasherDefault<Spread>>,
    level: u32,
}

/// Each value with a chance of one in two to the power of `level`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sample {
    /// Each beside the random number that decides whether it stays.
    values: Vec<(u32, f64)>,
    level: u32,
}

/// Kept hashes share their top bits, which a hash table relies on.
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
        if hash.leading_zeros() >= self.level
            && self.hashes.insert(hash)
            && self.hashes.len() > CAPACITY
        {
            self.raise(self.level + 1);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.raise(self.level.max(other.level));
        other.hashes.into_iter().for_each(|hash| self.add(hash));
    }

    pub fn count(&self) -> u64 {
        (self.hashes.len() as u64) << self.level
    }

    pub fn is_exact(&self) -> bool {
        self.level == 0
    }

    fn raise(&mut self, level: u32) {
        self.level = level;
        self.hashes.retain(|hash| hash.leading_zeros() >= level);
    }
}

impl Sample {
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
        other
            .values
            .into_iter()
            .for_each(|(lot, value)| self.add(lot, value));
    }

    /// Between two values it interpolates, as `percentile` does.
    pub fn quantiles<const N: usize>(&mut self, shares: [f64; N]) -> [Option<f64>; N] {
        self.values.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
        shares.map(|share| {
            let place = share * self.values.len().checked_sub(1)? as f64;
            let [low, high] =
                [place.floor(), place.ceil()].map(|index| self.values[index as usize].1);
            Some(if low == high {
                low
            } else {
                (place.ceil() - place) * low + (place - place.floor()) * high
            })
        })
    }

    pub fn is_exact(&self) -> bool {
        self.level == 0
    }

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
            let mut own_distinct = Distinct::default();
            let mut own_sample = Sample::default();
            for number in part.clone() {
                own_distinct.add(fastrand::Rng::with_seed(number).u64(..));
                own_sample.add(random.u32(..), number as f64);
            }
            assert_eq!(
                (own_distinct.is_exact(), own_sample.is_exact()),
                (part.end == 10, part.end == 10)
            );
            distinct.merge(own_distinct);
            sample.merge(own_sample);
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
