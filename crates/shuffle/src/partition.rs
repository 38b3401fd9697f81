//! Which reducer a record goes to. Each rule gives the same answer on every attempt.

use std::{
    cmp::Ordering,
    hash::{BuildHasher, Hash},
};

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

/// The partition of a key, by a hash with a fixed seed.
#[inline]
pub fn hash_partition<K: Hash + ?Sized>(key: &K, partitions: usize) -> usize {
    partition_of_hash(FixedState::with_seed(0).hash_one(key), partitions)
}

/// The partition of a hash. The hash is mixed again, so that a reducer's hash table still sees all
/// of its bits vary.
#[inline]
pub fn partition_of_hash(hash: u64, partitions: usize) -> usize {
    let mixed = (hash ^ (hash >> 29)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((u128::from(mixed) * partitions as u128) >> 64) as usize
}

/// Deals records out in turn. It is repeatable only if its input's order is.
#[derive(Debug)]
pub struct RoundRobin {
    next: usize,
    partitions: usize,
}

impl RoundRobin {
    /// The turns of the map task numbered `map`. Each map task starts at another partition, so that
    /// short inputs do not all fill the first.
    pub fn new(map: usize, partitions: usize) -> Self {
        Self {
            next: map % partitions,
            partitions,
        }
    }

    /// The partition for the next record.
    #[inline]
    pub fn next_partition(&mut self) -> usize {
        let following = if self.next + 1 == self.partitions {
            0
        } else {
            self.next + 1
        };
        std::mem::replace(&mut self.next, following)
    }
}

/// The keys at which one partition ends and the next begins. Equal keys share a partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RangeBounds<K>(Vec<K>);

/// Bounds for at most `partitions` equal parts, from sampled keys and the number of records that
/// each stands for.
pub fn range_bounds<K>(
    mut sample: Vec<(K, f64)>,
    partitions: usize,
    compare: impl Fn(&K, &K) -> Ordering,
) -> Vec<K> {
    sample.sort_unstable_by(|a, b| compare(&a.0, &b.0));
    let total_weight: f64 = sample.iter().map(|(_, weight)| weight).sum();
    let partition_weight = total_weight / partitions as f64;

    let mut bounds = Vec::new();
    let mut weight_before = 0.0;
    let mut next_cut = partition_weight;
    for (key, weight) in sample {
        let is_new = || bounds.last().is_none_or(|last| compare(last, &key).is_lt());
        if weight_before >= next_cut && bounds.len() + 1 < partitions && is_new() {
            bounds.push(key);
            next_cut = ((weight_before / partition_weight).floor() + 1.0) * partition_weight;
        }
        weight_before += weight;
    }
    bounds
}

impl<K: Ord> RangeBounds<K> {
    /// The bounds that [`range_bounds`] chooses, in the keys' own order.
    pub fn from_sample(sample: Vec<(K, f64)>, partitions: usize) -> Self {
        Self(range_bounds(sample, partitions, K::cmp))
    }

    /// The number of partitions.
    pub fn partitions(&self) -> usize {
        self.0.len() + 1
    }

    /// The bounds, in order.
    pub fn keys(&self) -> &[K] {
        &self.0
    }

    /// The partition of a key, given which bounds are at or below it.
    #[inline]
    pub fn partition(&self, is_at_or_below_key: impl FnMut(&K) -> bool) -> usize {
        self.0.partition_point(is_at_or_below_key)
    }
}

/// Keeps an evenly spaced sample of a stream of unknown length: between `size` and twice that many.
#[derive(Debug)]
pub struct Sampler<K> {
    keys: Vec<K>,
    size: usize,
    /// How many records each key stands for. It doubles whenever the sample is halved.
    stride: usize,
    seen: usize,
}

impl<K> Sampler<K> {
    /// An empty sample.
    pub fn new(size: usize) -> Self {
        Self {
            keys: Vec::new(),
            size,
            stride: 1,
            seen: 0,
        }
    }

    /// Offers `count` records. `key` is called with the positions of those that are taken.
    pub fn offer<E>(
        &mut self,
        count: usize,
        mut key: impl FnMut(usize) -> Result<K, E>,
    ) -> Result<(), E> {
        let start = self.seen;
        self.seen += count;
        while self.next_position() < self.seen {
            let position = self.next_position().saturating_sub(start);
            self.keys.push(key(position)?);
            if self.keys.len() == 2 * self.size {
                let keys = std::mem::take(&mut self.keys);
                self.keys = keys.into_iter().step_by(2).collect();
                self.stride *= 2;
            }
        }
        Ok(())
    }

    /// The position in the whole stream of the next record to take. Each is from a scattered place
    /// in its stride, so that periodic data cannot hide from the sample.
    fn next_position(&self) -> usize {
        let index = self.keys.len();
        index * self.stride + hash_partition(&index, self.stride)
    }

    /// The sample.
    pub fn finish(self) -> Vec<K> {
        self.keys
    }
}
