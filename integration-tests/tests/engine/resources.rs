//! Costs follow the job: not the number of threads, and not beyond the memory budget.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use fatwood_core::{ContextBuilder, events::Event};
use fatwood_sql::Session;
use integration_tests::{builder, tests};

use crate::harness::{Tasks, error, query, with_faults};

tests! {
    everywhere: [
        percentiles_and_the_mode_of_a_group_that_outgrows_the_budget,
        several_distinct_values_that_outgrow_the_budget,
        a_recursive_table_that_outgrows_the_budget,
        overlapping_stages_recover_from_failures,
    ],
    once: [
        a_plan_shuffles_as_many_rows_on_any_number_of_threads,
        a_small_budget_runs_fewer_tasks_at_once,
        independent_parts_of_a_query_do_not_wait_for_each_other,
        a_failing_branch_gives_its_own_error,
        tables_and_filters_that_several_threads_build_have_all_keys,
        groups_of_any_size_give_the_same_statistics_when_they_spill,
        a_recursive_table_ends_at_its_limit_of_rows,
        expanding_steps_keep_their_batches_small,
        one_value_beyond_the_budget_is_refused_by_name,
        long_chains_of_conditions_and_of_terms_give_their_values,
    ],
}

const SMALL_BUDGET: u64 = 1 << 20;

fn session_of(builder: ContextBuilder) -> Session {
    Session::new(builder.build().unwrap())
}

/// The rows of `sql` on one line each.
fn lines(session: &Session, sql: &str) -> Vec<String> {
    query(session, sql)
        .iter()
        .map(|row| row.join(" "))
        .collect()
}

/// The rows of `sql` under a small budget, which must make it write to disk.
fn spilled(sql: &str) -> Vec<String> {
    let tasks = Tasks::default();
    let session = session_of(tasks.listen(builder().memory(SMALL_BUDGET)));
    let rows = lines(&session, sql);
    let bytes = tasks.take_total(|figures| figures.disk_bytes_written);
    assert!(bytes > 100_000, "{sql} has written {bytes} bytes");
    rows
}

fn percentiles_and_the_mode_of_a_group_that_outgrows_the_budget() {
    // Each number below 400,000 comes once, in a shuffled order. The mode has one repeat.
    let sql = "SELECT median(n), percentile(n, array(0, 0.25, 1)), percentile_approx(n, 0.75),
                      percentile_approx(n + 100000000000000000000, 0.5), mode(if(n = 9, 77, n)), count(*), max(n),
                      median(n) FILTER (WHERE n < 0), mode(n) FILTER (WHERE n < 0)
               FROM (SELECT id * 7919 % 400000 AS n FROM range(0, 400000, 1, 5))";
    assert_eq!(
        spilled(sql),
        [
            "199999.5 [0.0, 99999.75, 399999.0] 299999 100000000000000199999 77 400000 399999 NULL NULL"
        ]
    );
}

fn several_distinct_values_that_outgrow_the_budget() {
    let sql = "SELECT id % 2, count(DISTINCT id % 100000), count(DISTINCT concat('a long text, ', id % 70000)),
                      sum(DISTINCT id % 10) FILTER (WHERE id > 5), count(DISTINCT id % 3, nullif(id % 5, 0)),
                      median(DISTINCT least(id, 10)), avg(DISTINCT id) FILTER (WHERE id < 0), sum(id)
               FROM range(0, 300000, 1, 4) GROUP BY 1 ORDER BY 1";
    assert_eq!(
        spilled(sql),
        [
            "0 50000 35000 20 12 5.0 NULL 22499850000",
            "1 50000 35000 25 12 6.0 NULL 22500000000"
        ]
    );
    let totals =
        "SELECT count(DISTINCT id), count(DISTINCT -id % 90000) FROM range(0, 200000, 1, 3)";
    assert_eq!(spilled(totals), ["200000 90000"]);
}

fn groups_of_any_size_give_the_same_statistics_when_they_spill() {
    let rows = "SELECT if(id % 3 = 0, -1, id % 2000) AS k, nullif(id * id % 1009, 4) AS n FROM range(0, 200000, 1, 4)";
    let calls =
        "median(n), percentile(n, 0.9), mode(n), count(DISTINCT n), count(DISTINCT n % 7), min(n)";
    // The reference collects each group's values, and works on that array.
    let reference = format!(
        "SELECT k, (get(v, (size(v) - 1) DIV 2) + get(v, size(v) DIV 2)) / 2, size(array_distinct(v))
         FROM (SELECT k, sort_array(collect_list(n)) AS v FROM ({rows}) GROUP BY k) ORDER BY k"
    );
    let unlimited = session_of(builder());
    let sql = format!(
        "SELECT k, median(n), count(DISTINCT n) FROM ({rows}) GROUP BY k HAVING count(DISTINCT -n) >= 0 ORDER BY k"
    );
    assert_eq!(spilled(&sql), lines(&unlimited, &reference));

    let sql = format!("SELECT k, {calls} FROM ({rows}) GROUP BY ROLLUP(k) ORDER BY k");
    assert_eq!(spilled(&sql), lines(&unlimited, &sql));
}

fn a_recursive_table_that_outgrows_the_budget() {
    let all = "WITH RECURSIVE r(n, id) AS (SELECT 1, id FROM range(50000) UNION ALL SELECT n + 1, id FROM r WHERE n < 6)
               SELECT count(*), sum(n) FROM r";
    assert_eq!(spilled(all), ["300000 1050000"]);

    // Each round steps forth and back, so half of its rows have been seen. The driver holds the first rounds.
    let distinct = "WITH RECURSIVE r(n) AS (
                      SELECT id FROM range(500)
                      UNION SELECT explode(array(n * 4, n * 4 + 1, n * 4 + 2, n * 4 + 3, n DIV 2)) FROM r WHERE n < 32768)
                    SELECT count(*), max(n) FROM r";
    assert_eq!(spilled(distinct), ["131072 131071"]);
}

fn a_recursive_table_ends_at_its_limit_of_rows() {
    let session = session_of(builder().memory(SMALL_BUDGET));
    session.set("recursion_rows", 100_000).unwrap();
    let endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT explode(array(n, n)) FROM r) SELECT count(*) FROM r";
    assert!(error(&session, endless).contains("r has given over 100000 rows"));
}

fn a_plan_shuffles_as_many_rows_on_any_number_of_threads() {
    let sql = "SELECT count(*) FROM range(0, 400000, 1, 64) a
               JOIN range(0, 50000, 1, 1) b ON a.id % 50000 = b.id JOIN range(0, 50000, 1, 1) c ON a.id * 7 % 50000 = c.id";
    for threads in [2, 64] {
        let tasks = Tasks::default();
        let session = session_of(tasks.listen(builder().threads(threads).memory(128 << 20)));
        assert_eq!(lines(&session, sql), ["400000"]);
        // Both small sides are broadcast, and each task of the large one gives its count.
        let shuffled = tasks.take_total(|figures| figures.shuffle_records_written);
        assert!(
            (100_000..100_100).contains(&shuffled),
            "{shuffled} rows on {threads} threads"
        );
    }
}

fn a_small_budget_runs_fewer_tasks_at_once() {
    let counts = Arc::new(Mutex::new((0, 0)));
    let counting = counts.clone();
    let listening = builder()
        .threads(64)
        .memory(256 << 20)
        .listener(move |event| {
            let (running, most) = &mut *counting.lock().unwrap();
            match event {
                Event::TaskStarted { .. } => *running += 1,
                Event::TaskEnded { .. } => *running -= 1,
                _ => {}
            }
            *most = (*running).max(*most);
        });
    lines(
        &session_of(listening),
        "SELECT sum(id) FROM range(0, 100000, 1, 64)",
    );
    assert_eq!(counts.lock().unwrap().1, 4);
}

/// Queries in which three stages need nothing from each other, and their results.
const BRANCHING: [(&str, &str); 4] = [
    ("SELECT sum(n) FROM (SELECT max(id) AS n FROM t UNION ALL SELECT min(id) FROM t UNION ALL SELECT count(*) FROM t)", "199"),
    ("SELECT (SELECT max(id) FROM t) + (SELECT min(id) FROM t) + (SELECT count(*) FROM t)", "199"),
    ("SELECT a + b + c FROM (SELECT max(id) AS a FROM t), (SELECT min(id) AS b FROM t), (SELECT count(*) AS c FROM t)", "199"),
    (
        "SELECT count(*) FROM (SELECT max(id) AS a FROM t GROUP BY id % 2) JOIN (SELECT max(id) AS b FROM t GROUP BY id % 3) ON a = b
         JOIN (SELECT max(id) AS c FROM t GROUP BY id % 5) ON b = c",
        "2",
    ),
];

fn with_table(builder: ContextBuilder) -> Session {
    let session = session_of(builder);
    query(
        &session,
        "CREATE TEMP VIEW t AS SELECT id FROM range(0, 100, 1, 4)",
    );
    session
}

fn independent_parts_of_a_query_do_not_wait_for_each_other() {
    for (sql, expected) in BRANCHING {
        let awaited = Arc::new(Mutex::new(Vec::new()));
        let noting = awaited.clone();
        let session = with_table(builder().threads(4).listener(move |event| {
            if let Event::JobStarted { after, .. } = event {
                noting.lock().unwrap().push(after.clone());
            }
        }));
        awaited.lock().unwrap().clear();
        assert_eq!(lines(&session, sql), [expected]);

        let awaited = awaited.lock().unwrap();
        let at_the_start = awaited.iter().filter(|after| **after == awaited[0]);
        assert_eq!(at_the_start.count(), 3, "{sql}: {awaited:?}");
        let last: HashSet<_> = awaited.iter().flatten().collect();
        assert!(last.len() >= 3, "{sql}: {awaited:?}");
    }
}

fn overlapping_stages_recover_from_failures() {
    let session = with_table(with_faults(builder().threads(4)));
    for (sql, expected) in BRANCHING {
        assert_eq!(lines(&session, sql), [expected]);
    }
}

fn a_failing_branch_gives_its_own_error() {
    // The first branch would run for hours, unless it is cancelled.
    let sql = "SELECT (SELECT max(id % 7) FROM range(0, 10000000000000, 1, 2)), (SELECT max(1 DIV (id - 50)) FROM t)";
    assert!(error(&with_table(builder().threads(4)), sql).contains("division by zero"));
}

fn tables_and_filters_that_several_threads_build_have_all_keys() {
    let folder = tempfile::tempdir().unwrap();
    let session = session_of(builder().threads(4));
    let keys = [
        ("dense", "id * 7919 % 1000003"),
        ("sparse", "id * 1000000007"),
        ("text", "concat('a long text, ', id)"),
    ];
    let columns = keys
        .map(|(name, key)| format!("{key} AS {name}"))
        .join(", ");
    let rows = session
        .sql(&format!("SELECT id, {columns} FROM range(900000)"))
        .unwrap();
    rows.write().save(folder.path().join("t.parquet")).unwrap();
    session.register_files("t", folder.path().join("t.parquet"));

    for (name, _) in keys {
        let unique = "SELECT * FROM t WHERE id < 200000";
        let repeated = format!(
            "SELECT id, nullif({name}, if(id = 0, {name}, NULL)) AS {name} FROM t, range(2) r(copy) WHERE id < 100000"
        );
        for (table, expected) in [(unique, "200000 0"), (&repeated, "199998 0")] {
            let sql = format!(
                "SELECT /*+ BROADCAST(a) */ count(*), count_if(a.id <> b.id) FROM ({table}) a JOIN t b USING ({name})"
            );
            assert_eq!(lines(&session, &sql), [expected], "{sql}");
        }
    }
}

fn expanding_steps_keep_their_batches_small() {
    let session = session_of(builder().threads(1));
    for (sql, count) in [
        ("SELECT lpad(id, 20000, 'x') FROM range(2000)", 2000),
        ("SELECT repeat('ab', int(id * 10)) FROM range(2000)", 2000),
        ("SELECT sequence(id, id + 2499) FROM range(2000)", 2000),
        ("SELECT sequence(1, 5000), id FROM range(2000)", 2000),
        ("SELECT array_repeat(id, 2500) FROM range(2000)", 2000),
        (
            "SELECT a, explode(a) FROM (SELECT sequence(id, id + 2499) AS a FROM range(1))",
            2500,
        ),
        (
            "SELECT * FROM (SELECT sequence(id, id + 2499) FROM range(2)), range(1000)",
            2000,
        ),
    ] {
        let mut rows = 0;
        for batch in session.sql(sql).unwrap().batches().unwrap() {
            let batch = batch.unwrap();
            rows += batch.num_rows();
            // All rows together have 40 MB or more. The last step gathers batches until they have 16 MiB.
            assert!(batch.get_array_memory_size() < 24 << 20, "{sql}");
        }
        assert_eq!(rows, count, "{sql}");
    }
}

fn one_value_beyond_the_budget_is_refused_by_name() {
    let session = session_of(builder().memory(32 << 20));
    for (value, name) in [
        ("length(repeat('x', 100000000))", "repeat"),
        ("length(lpad(id, 100000000, 'x'))", "lpad"),
        ("size(sequence(id, 10000000))", "sequence"),
        ("size(array_repeat(id, 10000000))", "array_repeat"),
        ("size(collect_list(lpad(id, 100000, 'x')))", "collect_list"),
    ] {
        let message = error(&session, &format!("SELECT {value} FROM range(1000)"));
        assert!(
            message.contains("out of memory") && message.contains(name),
            "{message}"
        );
    }
    let fits = "SELECT sum(length(lpad(id, 20000000, 'x'))) FROM range(3)";
    assert_eq!(lines(&session, fits), ["60000000"]);
}

fn long_chains_of_conditions_and_of_terms_give_their_values() {
    let session = session_of(builder());
    let joined = |separator: &str, term: fn(i64) -> String| {
        Vec::from_iter((1..=300).map(term)).join(separator)
    };

    // Each division would fail in the row that an earlier condition has decided.
    let any = joined(" OR ", |n| {
        format!("(id = {n} OR 1000 DIV (id - {n}) = 1001)")
    });
    let all = joined(" AND ", |n| {
        format!("(nullif(id, 0) <> {n} AND 1000 DIV (id - {n}) < 1001)")
    });
    let sql = format!("SELECT count_if({any}), count_if({all}), count({all}) FROM range(1000)");
    assert_eq!(lines(&session, &sql), ["300 699 999"]);

    let terms = joined(" + ", |n| format!("coalesce(nullif(id % {n}, 0), 1)"));
    let expected: i64 = (0..1000)
        .flat_map(|id| (1..=300).map(move |n| (id % n).max(1)))
        .sum();
    let sql = format!("SELECT sum({terms}) FROM range(1000)");
    assert_eq!(lines(&session, &sql), [expected.to_string()]);
}
