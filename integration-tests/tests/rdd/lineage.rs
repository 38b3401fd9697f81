//! Laziness, partition counts, stages, and how lineage prints.

use fatwood_core::{events::TaskKind, prelude::*};
use integration_tests::with_line;

use crate::harness::Watched;

fn nothing_runs_before_an_action() -> Result<()> {
    let cx = Watched::new();
    let pairs = cx.range(0..10, 2).zip_with_index().sort_by_key().cache();
    let joined = pairs
        .join(&pairs.reduce_by_key(|a, b| a + b))
        .random_split([1.0], 0)[0]
        .clone();
    assert!(joined.to_debug_string().contains("sort_by_key"));
    assert!(joined.to_dot().contains("style=dashed"));
    assert_eq!(joined.num_partitions()?, 2);
    assert_eq!(joined.to_string().lines().count(), 1);
    assert!(cx.attempts().is_empty());
    Ok(())
}

fn the_debug_string_shows_stages_counts_lines_and_the_cache() -> Result<()> {
    let cx = Watched::new();
    let (line, pairs) = with_line!(cx.range(0..10, 5).key_by(|n| n % 2).cache());
    let sums = pairs.reduce_by_key(|a, b| a + b).set_parallelism(8);
    sums.count()?;
    let first = format!("at {}:{line}", file!());
    let second = format!("at {}:{}", file!(), line + 1);
    let expected = format!(
        "stage 1: 5 map tasks, 3 steps fused
  range [5 partitions] {first}
  key_by [5 partitions] {first}, cached (MemoryAndDisk, 5 stored)
  reduce_by_key (combine) [5 partitions] {second}
  => shuffle into 8 partitions
result stage: 8 reduce tasks after stage 1, 2 steps fused
  reduce_by_key (shuffle) [8 partitions] {second}
  reduce_by_key [8 partitions] {second}
"
    );
    assert_eq!(sums.to_debug_string(), expected);
    let kinds: Vec<_> = cx
        .attempts()
        .iter()
        .map(|attempt| attempt.task.kind)
        .collect();
    assert_eq!(
        kinds,
        [&[TaskKind::Map; 5][..], &[TaskKind::Reduce; 8]].concat()
    );
    Ok(())
}

fn partition_counts_are_inherited_unless_set() {
    let cx = Watched::new();
    let three = cx.range(0..99, 3).key_by(|n| n % 7);
    let five = cx.range(0..99, 5).key_by(|n| n % 7);
    let placed = three.partition_by(HashPartitioner::new(5));
    let sum = |a, b| a + b;
    for (rdd, expected) in [
        (three.reduce_by_key(sum), vec![3, 3]),
        (
            three
                .reduce_by_key(sum)
                .set_parallelism(8)
                .set_parallelism(6),
            vec![3, 6],
        ),
        (three.distinct().set_parallelism(2), vec![3, 2]),
        (
            three.sort_by(|pair| pair.1).set_parallelism(4),
            vec![3, 1, 3, 4],
        ),
        (three.set_parallelism(4), vec![3, 4]),
        (
            cx.range(0..99, 3).set_parallelism(7).key_by(|n| *n),
            vec![7],
        ),
        (three.union(&five), vec![8]),
        (five.coalesce(2), vec![2]),
        (five.coalesce(9), vec![5]),
        (three.join(&five).map_values(|(a, _)| a), vec![3, 5, 5]),
        (placed.clone(), vec![3, 5]),
        // `placed` has run, and none of these shuffles it again.
        (
            placed
                .filter(|_| true)
                .map_values(|n| n + 1)
                .reduce_by_key(sum),
            vec![5],
        ),
        (
            placed.join(&placed.group_by_key()).map_values(|(a, _)| a),
            vec![5],
        ),
        (placed.partition_by(HashPartitioner::new(5)), vec![5]),
        (three.cogroup(&placed).map_values(|_| 0), vec![3, 5]),
        (placed.map(|pair| pair).reduce_by_key(sum), vec![5, 5]),
    ] {
        rdd.count().unwrap();
        assert_eq!(
            cx.attempts_by_stage(),
            expected,
            "{}",
            rdd.to_debug_string()
        );
    }
}

fn impossible_requests_name_their_line() {
    let cx = Watched::new();
    let numbers = cx.range(0..9, 3);
    for (rdd, expected) in [
        (cx.parallelize([1], 0), "from 1 to 10000000, not 0"),
        (numbers.repartition(0), "not 0"),
        (numbers.coalesce(0), "not 0"),
        (numbers.sort_by(|n| *n).set_parallelism(0), "not 0"),
        (
            numbers
                .key_by(|n| *n)
                .partition_by(HashPartitioner::new(0))
                .keys(),
            "not 0",
        ),
        (numbers.sample(1.5, 0), "the fraction 1.5"),
        (numbers.random_split([0.0], 0)[0].clone(), "the weights"),
        (numbers.zip(&cx.range(0..9, 2)).keys(), "3 and 2 partitions"),
        (
            numbers.zip(&cx.range(0..10, 3)).keys(),
            "different numbers of records",
        ),
        (
            numbers.union(&Context::local().unwrap().range(0..1, 1)),
            "different contexts",
        ),
    ] {
        let message = rdd.count().unwrap_err().to_string();
        assert!(
            message.contains(expected) && message.contains(file!()),
            "{message}"
        );
    }
}

fn a_lineage_100_000_deep_builds_prints_runs_and_drops() {
    let run = || {
        let cx = Context::local().unwrap();
        let narrow = (0..100_000).fold(cx.range(0..3, 1), |rdd, _| rdd.map(|n| n + 1));
        let wide = (0..50_000).fold(cx.range(0..3, 1), |rdd, _| {
            rdd.map(|n| n + 2).repartition(1)
        });
        for rdd in [narrow, wide] {
            assert!(rdd.to_debug_string().lines().count() > 100_000);
            assert!(rdd.to_dot().lines().count() > 100_000);
            assert_eq!(rdd.collect().unwrap(), [100_000, 100_001, 100_002]);
        }
    };
    std::thread::Builder::new()
        .stack_size(512 << 10)
        .spawn(run)
        .unwrap()
        .join()
        .unwrap();
}

integration_tests::tests! {
    everywhere: [
        nothing_runs_before_an_action,
        the_debug_string_shows_stages_counts_lines_and_the_cache,
        partition_counts_are_inherited_unless_set,
        impossible_requests_name_their_line,
    ],
    once: [
        a_lineage_100_000_deep_builds_prints_runs_and_drops,
    ],
}
