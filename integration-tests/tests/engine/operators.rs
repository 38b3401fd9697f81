//! Each operator gives DataFusion's rows when it is cut into tasks. Many of these would repeat or
//! lose rows, or hang, if tasks shared a plan or a join were broadcast from the wrong side.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use fastrand::Rng;

use crate::{
    harness::{MODES, Tables, Tasks, assert_same, query},
    settings::Variant,
};

/// `big` has 12,000 rows in 6 files, and `small` 60 in 3. Both have a unique `id`, and `k`, `v` and
/// `s` with nulls.
pub static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let mut random = Rng::with_seed(7);
    let big = random_table(&mut random, 6, 2000, 300);
    let small = random_table(&mut random, 3, 20, 400);
    Tables::new(vec![("big", big), ("small", small)])
});

/// A batch of `rows` rows for each file, with `k` below `keys`.
fn random_table(random: &mut Rng, files: i64, rows: i64, keys: i64) -> Vec<RecordBatch> {
    let text = |n: i64| format!("{}{n}", "long enough ".repeat(n as usize % 3));
    let mut batches = Vec::new();
    for file in 0..files {
        let id = Int64Array::from_iter_values(file * rows..(file + 1) * rows);
        let k = random_numbers(random, rows, keys);
        let v = random_numbers(random, rows, 1000);
        let s: StringViewArray = random_numbers(random, rows, 40)
            .iter()
            .map(|n| n.map(text))
            .collect();
        let columns: [(&str, ArrayRef, bool); 4] = [
            ("id", Arc::new(id), true),
            ("k", Arc::new(k), true),
            ("v", Arc::new(v), true),
            ("s", Arc::new(s), true),
        ];
        batches.push(RecordBatch::try_from_iter_with_nullable(columns).unwrap());
    }
    batches
}

/// A column of numbers below `limit`, of which one in twenty is null.
fn random_numbers(random: &mut Rng, rows: i64, limit: i64) -> Int64Array {
    let mut numbers = Vec::new();
    for _ in 0..rows {
        let is_null = random.u8(..20) == 0;
        numbers.push(if is_null {
            None
        } else {
            Some(random.i64(0..limit))
        });
    }
    Int64Array::from(numbers)
}

/// Compares each query with DataFusion, in every mode and with other settings. A query that ends in
/// `ORDER BY` must give that order. Any other is sorted before it is compared.
fn check<S: AsRef<str>>(queries: impl IntoIterator<Item = S>) {
    let sessions = MODES.map(|mode| (mode, TABLES.session_in(mode, &Tasks::default())));
    for sql in queries {
        let sql = sql.as_ref();
        let is_ordered = sql.rsplit(')').next().unwrap().contains("ORDER BY");
        let arranged = |mut rows: Vec<_>| {
            if !is_ordered {
                rows.sort();
            }
            rows
        };
        let expected = arranged(TABLES.reference(sql));
        for (mode, session) in &sessions {
            assert_same(
                &arranged(query(session, sql)),
                &expected,
                &format!("{sql} ({mode:?})"),
            );
        }
        for variant in Variant::for_testing(sql) {
            assert_same(
                &arranged(query(&TABLES.session_for(variant), sql)),
                &expected,
                &format!("{sql} ({variant:?})"),
            );
        }
    }
}

const SIDES: [(&str, &str); 2] = [("big", "small"), ("small", "big")];

fn joins_of_every_kind_with_either_side_small() {
    for (a, b) in SIDES {
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
            check([format!(
                "SELECT a.id, b.id, b.s FROM {a} a {kind} JOIN {b} b ON a.k = b.k AND a.v < b.v"
            )]);
        }
        for test in ["EXISTS", "NOT EXISTS", "a.v < 50 OR EXISTS"] {
            check([format!(
                "SELECT id FROM {a} a WHERE {test} (SELECT 1 FROM {b} b WHERE a.k = b.k)"
            )]);
        }
    }
}

fn joins_of_two_large_sides() {
    check([
        "SELECT a.id, b.id FROM big a FULL JOIN big b ON a.id = b.v * 13 AND a.s = b.s",
        "SELECT a.k, count(*), sum(b.v) FROM big a JOIN big b ON a.id = b.id + 1 GROUP BY a.k",
        "SELECT a.id, count(b.id) FROM big a LEFT JOIN big b ON a.id = b.v GROUP BY a.id",
        "SELECT b.v, count(*) FROM big a LEFT JOIN big b ON a.id = b.v GROUP BY b.v",
        "SELECT a.id, count(*) FROM big a FULL JOIN big b ON a.id = b.v - 500 GROUP BY a.id",
        "SELECT count(*) FROM small a JOIN big b ON a.k IS NOT DISTINCT FROM b.k",
        "SELECT count(*), sum(c.v) FROM big a JOIN big b ON a.id = b.v JOIN big c ON c.id = a.id",
    ]);
}

fn joins_without_equal_keys() {
    for (a, b) in SIDES {
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
            check([format!(
                "SELECT a.id, b.id FROM {a} a {kind} JOIN {b} b ON a.v > b.v + 960"
            )]);
        }
        for test in ["EXISTS", "NOT EXISTS"] {
            check([format!(
                "SELECT id FROM {a} a WHERE {test} (SELECT 1 FROM {b} b WHERE a.v > b.v + 900)"
            )]);
        }
        check([format!(
            "SELECT count(*), sum(a.v), sum(b.v) FROM {a} a, {b} b"
        )]);
    }
}

fn not_in_sees_a_null_or_an_empty_list_in_any_partition() {
    for (a, b) in SIDES {
        for filter in ["true", "k IS NOT NULL", "id < 0", "k < 100"] {
            check([format!(
                "SELECT id FROM {a} WHERE k NOT IN (SELECT k FROM {b} WHERE {filter})"
            )]);
        }
        check([
            format!("SELECT id FROM {a} a WHERE k NOT IN (SELECT k FROM {b} b WHERE a.s = b.s)"),
            format!("SELECT id FROM {a} WHERE v < 100 OR k NOT IN (SELECT k FROM {b})"),
        ]);
    }
}

fn aggregates() {
    check([
        "SELECT count(*), count(k), sum(v), min(s), max(v), avg(v) FROM big",
        "SELECT count(*) FROM big",
        "SELECT count(*), sum(v) FROM big WHERE id < 0",
        "SELECT k, count(*) FROM big WHERE v % 2 = 3 GROUP BY k",
        "SELECT s, k, sum(v) FILTER (WHERE v > 500), count(DISTINCT v), sum(DISTINCT v) FROM big \
         GROUP BY s, k",
        "SELECT count(DISTINCT k), sum(DISTINCT v), median(v), stddev(v) FROM big",
        "SELECT s, k % 3, count(*) FROM big GROUP BY ROLLUP (s, k % 3)",
        "SELECT k, sum(n) FROM (SELECT k, count(*) AS n FROM big GROUP BY k) GROUP BY CUBE (k)",
        "SELECT k, array_agg(id ORDER BY id DESC), first_value(id ORDER BY v, id) FROM big \
         GROUP BY k",
        "SELECT s, k, grouping(k), avg(v), min(s) FROM big \
         GROUP BY GROUPING SETS ((s), (k), (s), (), (k, s))",
        "SELECT id % 3, sum(id), sum(-id * 70000000000), sum(CAST(id + 1 AS DECIMAL(20, 2))) \
         FROM big GROUP BY 1",
        "SELECT id - id % 7, count(*), sum(v) FROM big GROUP BY 1",
        "SELECT CASE WHEN id < 7000 THEN id ELSE k END, count(*) FROM big GROUP BY 1",
        "SELECT id % 5000, count(*) FROM big GROUP BY 1",
        "SELECT DISTINCT s FROM big",
        "SELECT id, sum(v) FROM big GROUP BY id HAVING sum(v) > 990",
        "SELECT k, count(*) FROM (SELECT k FROM big ORDER BY k LIMIT 11000) GROUP BY k",
        "SELECT n, count(*) FROM (SELECT k, s, count(*) AS n FROM big GROUP BY k, s) GROUP BY n",
    ]);
}

fn windows() {
    check([
        "SELECT id, row_number() OVER (PARTITION BY k ORDER BY v, id) FROM big",
        "SELECT id, sum(v) OVER (ORDER BY id ROWS 3 PRECEDING), \
         rank() OVER (PARTITION BY s ORDER BY v) FROM big",
        "SELECT id, count(*) OVER (), max(v) OVER (PARTITION BY k, s), \
         min(v) OVER (PARTITION BY k) FROM big",
        "SELECT k, lag(sum(v)) OVER (ORDER BY k) FROM big GROUP BY k ORDER BY k",
        "SELECT id FROM (SELECT id, rank() OVER (PARTITION BY s ORDER BY v DESC) AS r FROM big) \
         WHERE r <= 2",
        "SELECT id, sum(v) OVER (PARTITION BY k ORDER BY id) FROM big WHERE k = 5",
        "SELECT id, rank() OVER w, dense_rank() OVER w, sum(v) OVER w, min(k) OVER w FROM big \
         WINDOW w AS (ORDER BY s)",
        "SELECT id, sum(v) FILTER (WHERE k > 200) OVER w, rank() OVER w FROM big \
         WINDOW w AS (ORDER BY id > 10)",
        "SELECT id, max(CAST(v AS DECIMAL(9, 2))) \
         OVER (PARTITION BY s, k % 2 ORDER BY id ROWS UNBOUNDED PRECEDING) FROM big",
    ]);
}

fn sorts_and_limits() {
    check([
        "SELECT id FROM big ORDER BY s DESC NULLS LAST, repeat(s, 3), k % 2 NULLS FIRST, \
         v DESC NULLS FIRST, id",
        "SELECT * FROM big ORDER BY s DESC, k, id",
        "SELECT id FROM big ORDER BY v NULLS LAST, id DESC LIMIT 17 OFFSET 5",
        "SELECT id FROM big ORDER BY v, id OFFSET 11990",
        "SELECT id FROM big ORDER BY v, id LIMIT 60000",
        "SELECT k, max(v) AS top FROM big GROUP BY k ORDER BY top, k LIMIT 5",
        "SELECT count(*) FROM (SELECT * FROM big WHERE v > 500 LIMIT 3000)",
        "SELECT count(*) FROM (SELECT DISTINCT k FROM big LIMIT 200)",
        "SELECT count(*) FROM (SELECT a.id FROM big a JOIN small b USING (k) LIMIT 700)",
        "SELECT id FROM big ORDER BY id LIMIT 0",
    ]);
}

fn a_constant_of_one_branch_of_a_union_is_not_a_constant_of_the_whole() {
    check([
        "SELECT 1 AS side, id FROM small UNION ALL SELECT 0, id FROM big ORDER BY side, id",
        "SELECT side, count(*) FROM (SELECT 1 AS side FROM small UNION ALL SELECT 0 FROM big) \
         GROUP BY side",
        "SELECT k FROM big UNION SELECT k FROM small",
        "SELECT k FROM small INTERSECT SELECT k FROM big",
        "SELECT k FROM small EXCEPT SELECT k FROM big",
        "SELECT k, sum(n) FROM (SELECT k, count(*) AS n FROM big GROUP BY k \
         UNION ALL SELECT k, v FROM small) GROUP BY k",
    ]);
}

fn subqueries_and_common_tables() {
    check([
        "SELECT id FROM big \
         WHERE v = (SELECT max(v) FROM small WHERE v < (SELECT avg(v) FROM big))",
        "SELECT id, (SELECT v FROM big WHERE id < 0) FROM small",
        "SELECT id, (SELECT count(*) FROM big WHERE big.k = small.k) FROM small",
        "WITH t AS (SELECT k, sum(v) AS n FROM big GROUP BY k) \
         SELECT a.k, b.k FROM t a JOIN t b ON a.n = b.n",
        "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 9) \
         SELECT n FROM t",
        "WITH RECURSIVE t AS (SELECT k FROM small \
         UNION SELECT big.k FROM big JOIN t ON big.id = t.k) SELECT * FROM t",
        "SELECT unnest([id, v]) FROM small",
        "SELECT sum(n) FROM range(1, 20000) t(n)",
    ]);
}

fn a_tiny_budget_spills_and_changes_no_answer() {
    let tasks = Tasks::default();
    let builder = integration_tests::builder()
        .threads(2)
        .split_size(1)
        .memory(20_000);
    let session = TABLES.session(tasks.listen(builder));
    for sql in [
        "SELECT a.id, b.id, b.s FROM big a FULL JOIN big b ON a.id = b.v AND a.k < b.k \
         ORDER BY 1, 2",
        "SELECT id FROM big a WHERE NOT EXISTS (SELECT 1 FROM big b WHERE a.id = b.v * 9) \
         ORDER BY id",
        "SELECT id, s, sum(v) FROM big GROUP BY id, s ORDER BY s, id",
    ] {
        assert_same(&query(&session, sql), &TABLES.reference(sql), sql);
        assert!(tasks.take_total(|figures| figures.disk_bytes_written) > 0);
    }
}

integration_tests::tests! {
    everywhere: [
        joins_of_every_kind_with_either_side_small,
        joins_of_two_large_sides,
        joins_without_equal_keys,
        not_in_sees_a_null_or_an_empty_list_in_any_partition,
        aggregates,
        windows,
        sorts_and_limits,
        a_constant_of_one_branch_of_a_union_is_not_a_constant_of_the_whole,
        subqueries_and_common_tables,
        a_tiny_budget_spills_and_changes_no_answer,
    ],
}
