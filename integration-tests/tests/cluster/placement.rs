//! Which executor gets a task.

use std::collections::BTreeMap;

use fatwood_core::{events::TaskKind, prelude::*};

use crate::harness::{Cluster, Sums};

/// For each partition, the executor that last ran it in a task of this kind.
fn executors(cx: &Cluster, kind: TaskKind) -> BTreeMap<usize, u32> {
    cx.successes()
        .iter()
        .map(|success| &success.task)
        .filter(|task| task.kind == kind)
        .map(|task| (task.partition, task.executor))
        .collect()
}

fn a_task_goes_to_its_cached_partition() -> Result<()> {
    let cx = Cluster::on("local-cluster[3,2]");
    let cached = cx.range(0..600, 6).cache();
    cached.count()?;
    let holders = executors(&cx, TaskKind::Map);
    // The union shifts each partition by one, so that dealing the tasks out in turn would miss them
    // all.
    let shifted = cx.range(0..0, 1).union(&cached.map(|n| n + 1));
    assert_eq!(shifted.count()?, 600);
    let readers = executors(&cx, TaskKind::Map);
    assert!(
        (0..6).all(|partition| readers[&(partition + 1)] == holders[&partition]),
        "{holders:?} {readers:?}"
    );

    assert_eq!(cached.coalesce(1).count()?, 600);
    let figures = cx.successes().pop().unwrap().figures;
    assert_eq!(figures.cached_records_read, 600);
    assert!(figures.remote_bytes_read > 0);
    Ok(())
}

fn a_reducer_goes_to_its_largest_input() -> Result<()> {
    #[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Shifted;
    impl Partitioner<i64> for Shifted {
        fn partitions(&self) -> usize {
            3
        }

        /// Nine in ten of a map task's keys go to the next partition.
        fn partition(&self, key: &i64) -> usize {
            (key / 1000 + if key % 10 == 0 { 2 } else { 1 }) as usize % 3
        }
    }
    let cx = Cluster::on("local-cluster[3,1]");
    cx.range(0..3000, 3)
        .map(|n| (n, n))
        .partition_by(Shifted)
        .count()?;
    let maps = executors(&cx, TaskKind::Map);
    let reducers = executors(&cx, TaskKind::Reduce);
    assert!(
        (0..3).all(|map| reducers[&((map + 1) % 3)] == maps[&map]),
        "{maps:?} {reducers:?}"
    );
    Ok(())
}

fn an_executor_that_joins_mid_job_gets_work() {
    let cx = Cluster::listening(1, |builder| builder);
    let sums = Sums::new(&cx);
    sums.fetching.open();
    sums.check(|| {
        sums.mapping.await_tasks(2);
        cx.add_executor(&["--threads", "3"]);
        sums.mapping.await_tasks(5);
        sums.mapping.open();
    });
    assert!(
        cx.successes()
            .iter()
            .any(|success| success.task.executor == 1 && success.task.kind == TaskKind::Map)
    );
}

integration_tests::tests! {
    once: [
        a_task_goes_to_its_cached_partition,
        a_reducer_goes_to_its_largest_input,
        an_executor_that_joins_mid_job_gets_work,
    ],
}
