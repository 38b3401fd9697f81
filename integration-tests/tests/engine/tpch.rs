//! All of TPC-H equals stock DataFusion's answers, however it is run.

use std::{collections::BTreeSet, fmt::Debug, sync::LazyLock};

use datafusion::arrow::array::RecordBatch;
use tpchgen::generators::*;
use tpchgen_arrow::*;

use crate::{
    harness::{Mode, Rows, Tables, Tasks, assert_same, query},
    settings::Variant,
};

/// The smallest round scale at which every query has rows.
const SCALE: f64 = 0.02;

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    fn all<E: Debug>(batches: impl Iterator<Item = Result<RecordBatch, E>>) -> Vec<RecordBatch> {
        batches.map(Result::unwrap).collect()
    }
    Tables::new(vec![
        (
            "lineitem",
            all(LineItemArrow::new(LineItemGenerator::new(SCALE, 1, 1)).with_batch_size(25_000)),
        ),
        (
            "orders",
            all(OrderArrow::new(OrderGenerator::new(SCALE, 1, 1)).with_batch_size(8_000)),
        ),
        (
            "partsupp",
            all(PartSuppArrow::new(PartSuppGenerator::new(SCALE, 1, 1)).with_batch_size(6_000)),
        ),
        (
            "part",
            all(PartArrow::new(PartGenerator::new(SCALE, 1, 1)).with_batch_size(1_500)),
        ),
        (
            "customer",
            all(CustomerArrow::new(CustomerGenerator::new(SCALE, 1, 1)).with_batch_size(1_000)),
        ),
        (
            "supplier",
            all(SupplierArrow::new(SupplierGenerator::new(SCALE, 1, 1)).with_batch_size(100)),
        ),
        (
            "nation",
            all(NationArrow::new(NationGenerator::new(SCALE, 1, 1))),
        ),
        (
            "region",
            all(RegionArrow::new(RegionGenerator::new(SCALE, 1, 1))),
        ),
    ])
});

/// Each query, with DataFusion's answer.
static ANSWERS: LazyLock<Vec<(&str, Rows)>> = LazyLock::new(|| {
    let queries = include_str!("../../../bench/tpch.sql")
        .trim_end()
        .split_terminator(';');
    queries.map(|sql| (sql, TABLES.reference(sql))).collect()
});

/// Checks every query's answer in `mode`, and that the mode has had its effect.
fn check(mode: Mode) {
    assert_eq!(ANSWERS.len(), 22);
    let tasks = Tasks::default();
    let session = TABLES.session_in(mode, &tasks);
    for (number, (sql, expected)) in (1..).zip(&*ANSWERS) {
        assert!(
            expected.iter().flatten().any(|cell| cell != "NULL"),
            "query {number} has no answer to compare"
        );
        assert_same(&query(&session, sql), expected, &format!("query {number}"));

        let attempts = tasks.take();
        let stages = |has_failed: bool| -> BTreeSet<u64> {
            attempts
                .iter()
                .filter(|attempt| attempt.has_failed == has_failed)
                .map(|attempt| attempt.task.stage)
                .collect()
        };
        let stages_with_failures = stages(true);
        if mode == Mode::Faulty {
            assert_eq!(stages_with_failures, stages(false));
        } else {
            assert_eq!(stages_with_failures, BTreeSet::new());
        }

        let has_used_disk = attempts
            .iter()
            .any(|attempt| attempt.figures.disk_bytes_written > 0);
        assert_eq!(has_used_disk, mode == Mode::OnDisk);
        if mode == Mode::ManyTasks {
            assert!(attempts.iter().any(|attempt| attempt.task.partition >= 2));
        }
    }
}

fn on_one_thread() {
    check(Mode::OneThread);
}

fn with_more_tasks_than_threads() {
    check(Mode::ManyTasks);
}

fn with_the_shuffle_on_disk() {
    check(Mode::OnDisk);
}

fn with_a_failed_attempt_in_every_stage() {
    check(Mode::Faulty);
}

fn with_killed_executors() {
    let tasks = Tasks::default();
    let session = TABLES.session(tasks.listen(integration_tests::with_kills(17, 30).split_size(1)));
    for (number, (sql, expected)) in (1..).zip(&*ANSWERS) {
        assert_same(&query(&session, sql), expected, &format!("query {number}"));
    }
    assert!(tasks.take().iter().any(|attempt| attempt.has_failed));
}

fn with_other_settings() {
    for (number, (sql, expected)) in (1..).zip(&*ANSWERS) {
        for variant in Variant::for_testing(sql) {
            assert_same(
                &query(&TABLES.session_for(variant), sql),
                expected,
                &format!("query {number}, {variant:?}"),
            );
        }
    }
}

integration_tests::tests! {
    everywhere: [with_more_tasks_than_threads, with_the_shuffle_on_disk],
    once: [
        on_one_thread,
        with_a_failed_attempt_in_every_stage,
        with_killed_executors,
        with_other_settings,
    ],
}
