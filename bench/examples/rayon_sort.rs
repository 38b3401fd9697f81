//! The `sort` example as one would write it by hand, with all the pairs in one vector.

#[path = "../../crates/core/examples/made_up/mod.rs"]
mod made_up;

use made_up::scramble;
use rayon::prelude::*;

fn main() {
    let size = made_up::size("rayon_sort N", None) as usize;
    let mut pairs: Vec<(u64, u64)> = (0..size)
        .into_par_iter()
        .map(|index| (scramble(index as u64), index as u64))
        .collect();
    pairs.par_sort_unstable_by_key(|(key, _)| *key);
    assert!(
        pairs
            .par_windows(2)
            .all(|two| two[0].0 < two[1].0 && two[1].0 == scramble(two[1].1))
    );
    println!("{}", pairs.len());
}
