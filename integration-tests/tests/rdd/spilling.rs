//! Sorts, aggregations and joins of far more than the budget, with and without skew.

use std::collections::HashMap;

use fatwood_core::prelude::*;

use crate::harness::{Watched, sorted};

/// A context with a tiny memory budget.
fn tiny() -> Watched {
    Watched::with(|builder, _| builder.memory(30_000))
}

fn a_sort_of_very_many_runs_is_stable() {
    let pair = |index: i64| (index * 7919 % 101, index);
    let mut expected: Vec<_> = (0..150_000).map(pair).collect();
    expected.sort_by_key(|(key, _)| *key);
    let pairs = tiny().range(0..150_000, 3).map(pair);
    let found = pairs.sort_by_key().set_parallelism(1).collect().unwrap();
    assert!(found == expected);
}

fn groups_keep_their_order_through_spills() {
    let mut expected = HashMap::<String, Vec<i64>>::new();
    let pair = |index: i64| {
        (
            format!("key {}", if index % 2 == 0 { 0 } else { index % 5000 }),
            index,
        )
    };
    for (key, value) in (0..40_000).map(pair) {
        expected.entry(key).or_default().push(value);
    }
    let groups = tiny()
        .range(0..40_000, 2)
        .map(pair)
        .group_by_key()
        .collect()
        .unwrap();
    assert_eq!(groups.len(), expected.len());
    assert!(groups.iter().all(|(key, values)| expected[key] == *values));
}

fn a_join_with_a_hot_key_on_either_side() {
    let cx = tiny();
    let hot: Vec<(i64, i64)> = (0..20_000)
        .map(|index| (if index % 10 == 0 { index } else { 7 }, index))
        .collect();
    let other: Vec<(i64, i64)> = (0..4000).chain([7, 7]).zip(0..).collect();
    let mut expected = Vec::new();
    for &(key, left) in &hot {
        // A key can be only at its own position in `other`, or in the last two.
        let matches = [key as usize, 4000, 4001]
            .into_iter()
            .filter_map(|at| other.get(at))
            .filter(|pair| pair.0 == key);
        let matches = sorted(matches.collect());
        if matches.is_empty() {
            expected.push((key, (Some(left), None)));
        }
        for same in matches.chunk_by(PartialEq::eq) {
            expected.push((key, (Some(left), Some(same[0].1))));
        }
    }
    for &(key, right) in &other {
        if key % 10 != 0 && key != 7 {
            expected.push((key, (None, Some(right))));
        }
    }

    let hot = cx.parallelize(hot, 2);
    let other = cx.parallelize(other, 2);
    let expected = sorted(expected);
    assert!(sorted(hot.full_outer_join(&other).collect().unwrap()) == expected);
    let swapped = other.full_outer_join(&hot).map_values(|(a, b)| (b, a));
    assert!(sorted(swapped.collect().unwrap()) == expected);
}

fn keys_that_all_share_a_hash_still_end() {
    #[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
    struct Clashing(i64, String);
    impl std::hash::Hash for Clashing {
        fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
    }
    let keys = tiny()
        .range(0..400, 1)
        .map(|index| (Clashing(index % 200, "x".repeat(300)), 1));
    assert_eq!(
        keys.reduce_by_key(|a, b| a + b).values().collect().unwrap(),
        [2; 200]
    );
}

fn values_are_combined_before_the_shuffle() -> Result<()> {
    let cx = Watched::new();
    let pairs = cx.range(0..10_000, 4).map(|index| (index % 5, index));
    pairs.reduce_by_key(|a, b| a + b).count()?;
    pairs.fold_by_key(0, |a, b| a + b).count()?;
    pairs
        .aggregate_by_key(0, |a, b| a + b, |a, b| a + b)
        .count()?;
    pairs
        .combine_by_key(|a| a, |a, b| a + b, |a, b| a + b)
        .count()?;
    assert_eq!(
        cx.attempts()
            .iter()
            .map(|attempt| attempt.figures.shuffle_records_written)
            .sum::<u64>(),
        4 * 4 * 5
    );
    Ok(())
}

fn one_record_may_expand_without_end() {
    assert_eq!(
        tiny().range(0..1, 1).flat_map(|_| 0_u64..).take(3).unwrap(),
        [0, 1, 2]
    );
}

integration_tests::tests! {
    everywhere: [
        a_sort_of_very_many_runs_is_stable,
        groups_keep_their_order_through_spills,
        a_join_with_a_hot_key_on_either_side,
        keys_that_all_share_a_hash_still_end,
        values_are_combined_before_the_shuffle,
        one_record_may_expand_without_end,
    ],
}
