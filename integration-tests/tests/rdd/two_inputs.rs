//! Steps over two RDDs, and when they need no shuffle.

use std::collections::BTreeMap;

use fatwood_core::prelude::*;
use serde::{Deserialize, Serialize};

use crate::harness::{Watched, sorted};

/// Places a key by its remainder, after adding an offset.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Remainder(i64);

impl Partitioner<i64> for Remainder {
    fn partitions(&self) -> usize {
        3
    }

    fn partition(&self, key: &i64) -> usize {
        (key + self.0).rem_euclid(3) as usize
    }
}

fn a_union_keeps_only_a_partitioner_that_both_sides_have() -> Result<()> {
    let mut expected = BTreeMap::new();
    for n in (0..500).chain(300..900) {
        *expected.entry(n % 17).or_insert(0) += n;
    }
    let expected = Vec::from_iter(expected);

    let cx = Watched::new();
    let left = cx.range(0..500, 2).key_by(|n| n % 17);
    let right = cx.range(300..900, 4).key_by(|n| n % 17);
    let hash = HashPartitioner::new;
    for (left, right, partitions, stages) in [
        (
            left.partition_by(hash(3)),
            right.partition_by(hash(3)),
            3,
            3,
        ),
        (
            left.partition_by(Remainder(0)),
            right.partition_by(Remainder(0)),
            3,
            3,
        ),
        (
            left.partition_by(hash(3)),
            right.partition_by(hash(4)),
            7,
            4,
        ),
        (
            left.partition_by(Remainder(0)),
            right.partition_by(Remainder(1)),
            6,
            4,
        ),
        (
            left.partition_by(Remainder(0)),
            right.partition_by(hash(3)),
            6,
            4,
        ),
        (left.partition_by(hash(4)), right.clone(), 8, 3),
    ] {
        let union = left.union(&right);
        assert_eq!(union.num_partitions()?, partitions);
        assert_eq!(
            sorted(union.reduce_by_key(|a, b| a + b).collect()?),
            expected
        );
        assert_eq!(cx.attempts_by_stage().len(), stages);
    }
    Ok(())
}

fn subtract_by_key_equals_a_filter() -> Result<()> {
    let cx = Watched::new();
    let left = cx.range(0..3000, 3).key_by(|n| n % 100);
    let right = cx.range(0..900, 2).map(|n| (n % 30 * 7, n.to_string()));
    let kept = (0..3000)
        .map(|n| (n % 100, n))
        .filter(|(key, _)| key % 7 != 0);
    let expected = sorted(kept.collect());

    let placed = left.partition_by(Remainder(0));
    for rest in [
        left.subtract_by_key(&right),
        left.subtract_by_key(&right).set_parallelism(5),
        placed.subtract_by_key(&right),
        left.subtract_by_key(&right.partition_by(Remainder(1))),
        placed.subtract_by_key(&right.partition_by(Remainder(1))),
    ] {
        assert_eq!(sorted(rest.collect()?), expected);
    }
    assert_eq!(
        left.subtract_by_key(&right.filter(|_| false)).count()?,
        3000
    );
    Ok(())
}

fn zip_partitions_pairs_partitions_of_any_length() -> Result<()> {
    let cx = Watched::new();
    let left = cx.range(0..6000, 2);
    let right = cx.parallelize(["a", "b", "c", "d"].map(String::from), 2);
    let zipped = left.zip_partitions_with(&right, 10_i64, |factor, numbers, letters| {
        [(numbers.sum::<i64>() * factor, letters.collect::<String>())]
    });
    let tenfold = |numbers: std::ops::Range<i64>| numbers.sum::<i64>() * 10;
    assert_eq!(
        zipped.collect()?,
        [
            (tenfold(0..3000), "ab".into()),
            (tenfold(3000..6000), "cd".into())
        ]
    );

    let uneven = left.zip_partitions(&cx.range(0..9, 3), |a, b| a.chain(b));
    let message = uneven.count().unwrap_err().to_string();
    assert!(
        message.contains("two_inputs.rs") && message.contains("2 and 3"),
        "{message}"
    );
    Ok(())
}

integration_tests::tests! {
    everywhere: [
        a_union_keeps_only_a_partitioner_that_both_sides_have,
        subtract_by_key_equals_a_filter,
        zip_partitions_pairs_partitions_of_any_length,
    ],
}
