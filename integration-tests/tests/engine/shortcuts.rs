//! The planner takes each of its quicker ways where that applies, and not where it would be wrong.
//! `sql/shortcuts.slt` has the answers.

use std::{
    ops::Range,
    sync::{Arc, LazyLock},
};

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};

use crate::harness::{Tables, query};

const ROWS: i64 = 40_000;

/// The files of the table `log`.
const FILES: i64 = 8;

/// `wide` has the columns `c0` to `c7`. The first is a shuffled id, and the others have few values.
/// `broad` has 32 such columns and a tenth of the rows, and a few of its values are null.
/// `log` has an `id` that ascends through its files, and a `kind` from 0 to 4. `kinds` has a `name` for each
/// `kind` from 0 to 5.
static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let column = |number: i64| {
        let value = |row: i64| {
            if number == 0 {
                row * 7919 % ROWS
            } else {
                row % (number + 3)
            }
        };
        let values: ArrayRef = Arc::new(Int64Array::from_iter_values((0..ROWS).map(value)));
        (format!("c{number}"), values, true)
    };
    let rows = RecordBatch::try_from_iter_with_nullable((0..8).map(column)).unwrap();
    let broad_column = |number: i64| {
        let value = |row: i64| match number {
            0 => Some(row * 7919 % ROWS),
            _ if row % (number * 7 + 24) == 0 => None,
            _ => Some(row % (number * 9 + 2)),
        };
        let values: ArrayRef = Arc::new(Int64Array::from_iter((0..ROWS / 10).map(value)));
        (format!("c{number}"), values, true)
    };
    let broad = RecordBatch::try_from_iter_with_nullable((0..32).map(broad_column)).unwrap();
    let log = (0..FILES).map(|file| {
        let ids = file * ROWS / FILES..(file + 1) * ROWS / FILES;
        two_columns(["id", "kind"], ids, |id| id % 5)
    });
    let kinds = two_columns(["kind", "name"], 0..6, |kind| kind / 2);
    Tables::new(vec![
        ("wide", vec![rows]),
        ("broad", vec![broad]),
        ("log", log.collect()),
        ("kinds", vec![kinds]),
    ])
});

/// A column of `numbers`, and one of what `second` gives for each.
fn two_columns(names: [&str; 2], numbers: Range<i64>, second: fn(i64) -> i64) -> RecordBatch {
    let first: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers.clone()));
    let second: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers.map(second)));
    RecordBatch::try_from_iter_with_nullable([(names[0], first, true), (names[1], second, true)])
        .unwrap()
}

/// The lines that `EXPLAIN ANALYZE` gives for `sql`.
fn analysis(sql: &str) -> Vec<String> {
    let session = TABLES.session(integration_tests::builder().threads(2).split_size(1));
    let text = query(&session, &format!("EXPLAIN ANALYZE {sql}"))
        .concat()
        .join("\n");
    text.lines().map(str::to_owned).collect()
}

/// The rows that each operator whose line has `name` gave.
fn rows_of(name: &str, sql: &str) -> Vec<i64> {
    let lines = analysis(sql).into_iter().filter(|line| line.contains(name));
    lines
        .filter_map(|line| line.split_whitespace().find_map(|word| word.parse().ok()))
        .collect()
}

fn a_wide_scan_under_a_limit_decodes_only_the_first_rows() {
    assert_eq!(
        rows_of("Scan", "SELECT * FROM wide ORDER BY c0 DESC LIMIT 5"),
        [ROWS, 5]
    );
    assert_eq!(
        rows_of("Scan", "SELECT c0, c1 FROM wide ORDER BY c0 DESC LIMIT 5"),
        [ROWS]
    );
    assert_eq!(
        rows_of(
            "Scan",
            "SELECT * FROM wide WHERE rand() < 2 ORDER BY c0 LIMIT 5"
        ),
        [ROWS]
    );
}

fn ties_in_the_first_key_of_a_limit_are_settled_before_a_wide_scan() {
    let sql = "SELECT * FROM broad ORDER BY c1 DESC, c0 LIMIT 5";
    assert_eq!(rows_of("Scan", sql), [ROWS / 10, 5]);

    let session = TABLES.session(integration_tests::builder().threads(2).split_size(1));
    let directions = [
        "ASC NULLS FIRST",
        "ASC NULLS LAST",
        "DESC NULLS FIRST",
        "DESC NULLS LAST",
    ];
    for first in directions {
        for second in directions {
            for limit in [5, 190] {
                let order = format!("c1 {first}, c2 {second}, c0 DESC");
                let sql = format!("SELECT * FROM broad ORDER BY {order} LIMIT {limit}");
                assert_eq!(query(&session, &sql), TABLES.reference(&sql), "{sql}");
            }
        }
    }
}

fn a_table_in_the_order_of_the_key_is_read_only_at_its_ends() {
    let session = TABLES.session(integration_tests::builder().threads(2).split_size(1));
    for (order, first_id) in [("ASC", 1), ("DESC", ROWS - 4)] {
        let sql = format!("SELECT id FROM log WHERE kind = 1 ORDER BY id {order} LIMIT 1");
        assert_eq!(query(&session, &sql), [[first_id.to_string()]]);
        let scanned: i64 = rows_of("Scan", &sql).iter().sum();
        assert!(scanned <= 2 * ROWS / FILES + 1, "{scanned}");
    }

    // The ends have too few of the rows that pass, and so tell nothing of the others.
    let sql = "SELECT id FROM log WHERE id % 20000 = 0 ORDER BY id LIMIT 2";
    assert_eq!(query(&session, sql), [["0"], ["20000"]]);
}

fn rows_that_share_a_key_are_grouped_before_their_join() {
    let session = TABLES.session(integration_tests::builder().threads(2).split_size(1));
    let check = |calls: &str, join: &str, joined_rows: i64| {
        let sql = format!(
            "SELECT k.kind, name, {calls} FROM kinds k {join} log ON k.kind = log.kind \
             GROUP BY k.kind, name ORDER BY 1"
        );
        assert_eq!(query(&session, &sql), TABLES.reference(&sql), "{sql}");
        assert_eq!(rows_of("Join", &sql), [joined_rows], "{sql}");
    };
    check("count(*), sum(id), avg(id), max(id)", "JOIN", 5);
    check("count(id), sum(id), avg(id), min(id)", "LEFT JOIN", 6);
    // A kind without rows counts once, and a division must not see the rows that find no partner.
    check("count(*)", "LEFT JOIN", ROWS + 1);
    check("sum(id % (id + 1))", "JOIN", ROWS);
}

fn only_rows_that_may_lead_their_group_are_sorted() {
    let first_two = |function: &str| {
        let ranked = format!(
            "SELECT c0, {function}() OVER (PARTITION BY c1 ORDER BY c0) AS place FROM wide"
        );
        rows_of(
            "Window",
            &format!("SELECT * FROM ({ranked}) WHERE place <= 2"),
        )[0]
    };
    assert!(first_two("row_number") < ROWS / 100);
    assert!(first_two("rank") < ROWS / 100);
    assert_eq!(first_two("dense_rank"), ROWS);
}

fn a_total_over_a_partition_needs_no_sort() {
    assert_eq!(
        rows_of(
            "Sort",
            "SELECT c0, sum(c0) OVER (PARTITION BY c1) FROM wide"
        ),
        [0; 0]
    );
    assert_eq!(
        rows_of(
            "Sort",
            "SELECT c0, sum(c0) OVER (PARTITION BY c1 ORDER BY c2) FROM wide"
        ),
        [ROWS]
    );
}

fn an_aggregate_leaves_out_what_follows_from_its_other_results() {
    let sums = "sum(c0 + 1), sum(c0 + 2), sum(c0 + 3), sum(c0 + 4)";
    let lines = analysis(&format!(
        "SELECT c1 + 1, {sums} FROM wide GROUP BY c1, c1 + 1"
    ));
    let aggregate = lines
        .iter()
        .rfind(|line| line.contains("Aggregate"))
        .unwrap();
    assert!(
        aggregate.contains("count(c0") && !aggregate.contains('+'),
        "{aggregate}"
    );
}

fn distinct_values_are_counted_beyond_the_memory() {
    let session = TABLES.session(integration_tests::builder().threads(2).memory(1 << 20));
    let sql = "SELECT count(DISTINCT id DIV 2), sum(DISTINCT id DIV 2) FROM range(1000000)";
    assert_eq!(query(&session, sql), [["500000", "124999750000"]]);
    let sql = "SELECT count(DISTINCT id DIV 2), count(*), avg(id), max(id) FROM range(1000000)";
    assert_eq!(
        query(&session, sql),
        [["500000", "1000000", "499999.5", "999999"]]
    );
}

integration_tests::tests! {
    everywhere: [
        a_wide_scan_under_a_limit_decodes_only_the_first_rows,
        a_table_in_the_order_of_the_key_is_read_only_at_its_ends,
        rows_that_share_a_key_are_grouped_before_their_join,
    ],
    once: [
        ties_in_the_first_key_of_a_limit_are_settled_before_a_wide_scan,
        only_rows_that_may_lead_their_group_are_sorted,
        a_total_over_a_partition_needs_no_sort,
        distinct_values_are_counted_beyond_the_memory,
        an_aggregate_leaves_out_what_follows_from_its_other_results,
    ],
}
