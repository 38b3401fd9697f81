//! Each action, against plain iterators.

use std::collections::{BTreeSet, HashMap};

use fatwood_core::prelude::*;

use crate::harness::{Watched, sorted};

fn folds_see_the_partitions_in_order() -> Result<()> {
    let cx = Watched::new();
    for (length, partitions) in [(0, 3), (2, 5), (700, 300)] {
        let digits = cx.range(0..length, partitions).map(|n| n.to_string());
        let expected = String::from_iter((0..length).map(|n| n.to_string()));
        let join = |a: String, b: String| a + &b;
        assert_eq!(digits.reduce(join)?, (length > 0).then(|| expected.clone()));
        assert_eq!(digits.fold(String::new(), join)?, expected);
        assert_eq!(digits.aggregate(String::new(), join, join)?, expected);
        assert_eq!(digits.iter()?.collect::<Result<String>>()?, expected);
        assert_eq!(digits.count()?, length as u64);
        assert_eq!(digits.first()?, (length > 0).then(|| "0".into()));
        cx.attempts();
        assert_eq!(digits.tree_aggregate(String::new(), join, join)?, expected);
        let expected_attempts = if partitions == 300 {
            vec![300, 19, 2]
        } else {
            vec![partitions]
        };
        assert_eq!(cx.attempts_by_stage(), expected_attempts);
    }
    Ok(())
}

fn take_and_lookup_run_only_the_partitions_that_they_need() -> Result<()> {
    let cx = Watched::new();
    let numbers = cx.range(0..1000, 100);
    assert_eq!(numbers.take(3)?, vec![0, 1, 2]);
    assert_eq!(cx.attempts().len(), 1);
    assert_eq!(numbers.take(25)?, Vec::from_iter(0..25));
    assert_eq!(cx.attempts().len(), 4);
    assert_eq!(numbers.take(0)?, Vec::<i64>::new());
    assert_eq!(cx.attempts().len(), 0);
    assert_eq!(numbers.take(usize::MAX)?.len(), 1000);

    let pairs = numbers.key_by(|n| n % 400);
    assert_eq!(pairs.lookup(&7)?, [7, 407, 807]);
    cx.attempts();
    assert_eq!(
        pairs.partition_by(HashPartitioner::new(9)).lookup(&7)?,
        [7, 407, 807]
    );
    assert_eq!(cx.attempts_by_stage(), [100, 1]);
    Ok(())
}

fn floats_are_ranked_and_sorted_with_nan_last() -> Result<()> {
    let kilos = Watched::new().parallelize([2.5, f64::NAN, -1.0, f64::INFINITY, 0.5, 2.5], 3);
    let text = |values: Vec<f64>| format!("{values:?}");
    assert_eq!(
        text(kilos.sort_by(|kg| *kg).collect()?),
        "[-1.0, 0.5, 2.5, 2.5, inf, NaN]"
    );
    assert_eq!(
        text(
            kilos
                .key_by(|kg| *kg)
                .sort_by_key_descending()
                .keys()
                .take(2)?
        ),
        "[NaN, inf]"
    );
    assert_eq!(text(kilos.top(3)?), "[NaN, inf, 2.5]");
    assert_eq!(text(kilos.take_ordered(2)?), "[-1.0, 0.5]");
    assert_eq!(kilos.top(0)?.len(), 0);
    assert_eq!(kilos.top(usize::MAX)?.len(), 6);
    assert_eq!(
        kilos
            .context()
            .range(0..5000, 3)
            .top_by_key(3, |n| n % 1000)?,
        [999, 1999, 2999]
    );
    Ok(())
}

fn counts_and_stats() -> Result<()> {
    let cx = Watched::new();
    let numbers = cx.range(0..10, 3);
    assert_eq!(
        numbers.map(|n| n % 2 == 0).count_by_value()?,
        HashMap::from([(true, 5), (false, 5)])
    );
    assert_eq!(
        numbers.key_by(|n| *n < 3).count_by_key()?,
        HashMap::from([(true, 3), (false, 7)])
    );

    // A sum of squares would lose this variance to the large mean.
    let stats = cx
        .parallelize([2, 4, 4, 4, 5, 5, 7, 9].map(|n| 1e9 + f64::from(n)), 20)
        .stats()?;
    assert_eq!(stats.count(), 8);
    assert_eq!(stats.mean(), 1e9 + 5.0);
    assert_eq!(stats.min(), 1e9 + 2.0);
    assert_eq!(stats.max(), 1e9 + 9.0);
    assert!((stats.stdev() - 2.0).abs() < 1e-6);
    assert!((stats.sample_variance() - 32.0 / 7.0).abs() < 1e-6);
    let none = cx.range(0..0, 2).stats()?;
    assert!(none.sum() == 0.0);
    assert!(none.mean().is_nan());
    assert!(none.variance().is_nan());
    Ok(())
}

fn samples_are_seeded_and_even() -> Result<()> {
    let numbers = Watched::new().range(0..20_000, 4);
    let tenth = numbers.sample(0.1, 1).collect()?;
    assert!((1850..2150).contains(&tenth.len()));
    assert!(tenth.is_sorted_by(|a, b| a < b));
    assert!(tenth == numbers.sample(0.1, 1).collect()?);
    assert!(tenth != numbers.sample(0.1, 2).collect()?);

    // With a mean of 2, a share of e^-2 of the records never appears.
    let doubled = numbers.sample_with_replacement(2.0, 1);
    assert!((39_300..40_700).contains(&doubled.count()?));
    assert!((17_100..17_500).contains(&doubled.distinct().count()?));

    let [small, large] = numbers
        .random_split([1.0, 3.0], 5)
        .map(|part| part.collect().unwrap());
    assert!((4800..5200).contains(&small.len()));
    assert!(sorted([small, large].concat()).into_iter().eq(0..20_000));

    let picked = numbers.take_sample(1000, 3)?;
    assert_eq!(BTreeSet::from_iter(&picked).len(), 1000);
    assert!((9400..10_600).contains(&(picked.iter().sum::<i64>() / 1000)));
    let few = numbers.filter(|n| n % 5000 == 0);
    assert_eq!(sorted(few.take_sample(9, 3)?), [0, 5000, 10_000, 15_000]);
    let repeated = sorted(few.take_sample_with_replacement(4000, 3)?);
    assert_eq!(repeated.len(), 4000);
    assert!(
        repeated
            .chunk_by(PartialEq::eq)
            .all(|same| (900..1100).contains(&same.len()))
    );
    Ok(())
}

fn an_iterator_stays_a_few_tasks_ahead() -> Result<()> {
    let cx = Watched::new();
    assert_eq!(cx.range(0..1000, 1000).iter()?.nth(2).transpose()?, Some(2));
    assert!(cx.attempts().len() <= 6);
    Ok(())
}

fn an_iterator_outlives_its_rdd_and_its_context() -> Result<()> {
    let numbers = integration_tests::builder()
        .shuffle_to_disk(true)
        .build()?
        .range(0..50_000, 2);
    let mut records = numbers.iter()?;
    records.next();
    drop(numbers);
    assert!(records.map(Result::unwrap).eq(1..50_000));
    Ok(())
}

fn a_numbering_task_reads_only_its_own_offset() -> Result<()> {
    let cx = Watched::new();
    assert!(
        cx.range(0..70, 100)
            .zip_with_index()
            .collect()?
            .into_iter()
            .eq((0..70).zip(0..))
    );
    // One task reads each partition's count, and each partition's task reads one offset.
    assert_eq!(
        cx.attempts()
            .iter()
            .map(|attempt| attempt.figures.shuffle_records_read)
            .sum::<u64>(),
        100 + 100
    );
    Ok(())
}

fn partitions_know_their_index() -> Result<()> {
    let cx = Watched::new();
    let numbers = cx.range(0..5, 2);
    assert_eq!(
        numbers
            .map_partitions_with_index(|index, numbers| [(index, numbers.count())])
            .collect()?,
        [(0, 2), (1, 3)]
    );
    let seen = cx.accumulator(0);
    numbers.try_for_each_partition_with(seen.clone(), |seen, numbers| -> Result<()> {
        seen.add(numbers.index() as i64 * 100 + numbers.sum::<i64>());
        Ok(())
    })?;
    assert_eq!(seen.value(), 110);
    Ok(())
}

fn a_sum_of_integers_is_exact_or_an_error() -> Result<()> {
    let cx = Watched::new();
    // A double has no room for the last digits of these.
    let large = (1_i64 << 50)..(1 << 50) + 5001;
    assert_eq!(cx.range(large.clone(), 4).sum()?, large.sum::<i64>());
    assert_eq!(cx.parallelize([127_i8, 127, -128, -100], 2).sum()?, 26);
    assert_eq!(cx.parallelize([u64::MAX - 1, 1], 2).sum()?, u64::MAX);
    assert_eq!(cx.range(0..0, 2).sum()?, 0);

    let message = cx
        .parallelize([200_u8, 100], 2)
        .sum()
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("the sum is 300, which does not fit u8"),
        "{message}"
    );
    for partitions in [1, 2] {
        assert!(cx.parallelize([i128::MAX, 1], partitions).sum().is_err());
    }
    Ok(())
}

integration_tests::tests! {
    everywhere: [
        a_sum_of_integers_is_exact_or_an_error,
        folds_see_the_partitions_in_order,
        take_and_lookup_run_only_the_partitions_that_they_need,
        floats_are_ranked_and_sorted_with_nan_last,
        counts_and_stats,
        samples_are_seeded_and_even,
        an_iterator_outlives_its_rdd_and_its_context,
        a_numbering_task_reads_only_its_own_offset,
        partitions_know_their_index,
    ],
    once: [
        an_iterator_stays_a_few_tasks_ahead,
    ],
}
