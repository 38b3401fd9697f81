//! `sort N` sorts N pseudo-random pairs, verifies them, and prints N. They need not fit in
//! `FATWOOD_MEMORY`.

mod made_up;

use fatwood_core::prelude::*;
use made_up::scramble;
use serde::{Deserialize, Serialize};

/// A partition of this many pairs is sorted inside the processor's cache.
const PAIRS_PER_PARTITION: usize = 250_000;

/// What is known of some consecutive pairs.
#[derive(Clone, Serialize, Deserialize)]
struct Run {
    first: u64,
    last: u64,
    count: u64,
    index_sum: u128,
    is_right: bool,
}

impl Run {
    fn of((key, index): (u64, u64)) -> Self {
        Self {
            first: key,
            last: key,
            count: 1,
            index_sum: index.into(),
            is_right: key == scramble(index),
        }
    }

    /// Joins this run with the one that follows it. No two keys are equal, so rising keys also show
    /// that no pair is repeated.
    fn then(self, next: Self) -> Self {
        Self {
            first: self.first,
            last: next.last,
            count: self.count + next.count,
            index_sum: self.index_sum + next.index_sum,
            is_right: self.is_right && next.is_right && self.last < next.first,
        }
    }
}

fn main() -> Result<()> {
    let size = made_up::size("sort N", None);
    let cx = Context::local()?;
    let pairs = cx
        .range(0..size, 4 * cx.default_parallelism())
        .map(|index| (scramble(index as u64), index as u64));
    let sorted = pairs
        .sort_by_key()
        .set_parallelism((size as usize / PAIRS_PER_PARTITION).clamp(4, 400));

    let all = sorted.map(Run::of).reduce(Run::then)?;
    let count = all.as_ref().map_or(0, |all| all.count);
    let index_sum = all.as_ref().map_or(0, |all| all.index_sum);
    let is_right = all.is_none_or(|all| all.is_right);
    assert!(
        is_right && count == size as u64,
        "the pairs are out of order, changed or missing"
    );
    // The indices below N add up to N * (N - 1) / 2.
    assert_eq!(
        2 * index_sum + size as u128,
        (size as u128).pow(2),
        "some pairs are not those that went in"
    );
    println!("{count}");
    Ok(())
}
