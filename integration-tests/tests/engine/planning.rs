//! What the optimiser and the choice of joins do, and that no choice changes an answer.

use fastrand::Rng;
use fatwood_sql::{functions::*, prelude::*};

use crate::{
    harness::{Mode, Tasks, assert_same, query},
    operators::TABLES,
};

/// The optimised plan, as `explain` shows it.
fn optimised(rows: Result<DataFrame>) -> String {
    let text = rows.unwrap().explain().unwrap();
    let (_, rest) = text.split_once("== Optimised plan ==").unwrap();
    let (plan, _) = rest.split_once("== Physical").unwrap();
    plan.trim().to_owned()
}

fn sql_and_a_data_frame_have_the_same_optimised_plan() -> Result<()> {
    let session = TABLES.session_in(Mode::OneThread, &Tasks::default());
    let big = session.table("big")?;
    let small = session.table("small")?;
    for (rows, sql) in [
        (
            big.filter(col("v").gt(5))?
                .select([col("s"), (col("id") + 1).alias("next")]),
            "SELECT s, id + 1 AS next FROM big WHERE v > 5",
        ),
        (
            big.group_by(["s"])
                .agg([avg("v").alias("mean")])?
                .sort([col("mean").desc()])?
                .limit(3),
            "SELECT s, avg(v) AS mean FROM big GROUP BY s ORDER BY mean DESC LIMIT 3",
        ),
        (
            big.join(&small, ["k"], Join::Left)?
                .filter(col("big.v").lt(9))?
                .select(["k", "small.s"]),
            "SELECT k, small.s FROM big LEFT JOIN small USING (k) WHERE big.v < 9",
        ),
        (
            big.select([rank()
                .over(&Window::partition_by(["k"]).order_by(["v"]))
                .alias("r")]),
            "SELECT rank() OVER (PARTITION BY k ORDER BY v) AS r FROM big",
        ),
        (
            big.select(["k"])?.union(&small.select(["v"])?)?.distinct(),
            "SELECT k FROM big UNION SELECT v FROM small",
        ),
    ] {
        assert_eq!(optimised(rows), optimised(session.sql(sql)));
    }
    let plan = big
        .select(["id", "v"])?
        .filter(col("v").eq(5))?
        .select(["id"])?
        .explain()?;
    assert!(plan.contains("columns=[id, v], prune_by=[v]"), "{plan}");
    Ok(())
}

fn constants_are_merged_only_where_no_overflow_changes() -> Result<()> {
    let numbers = Session::local()?.range(5).to_df(["n"])?;
    let in_two = numbers
        .select([(col("n") + 60_000).alias("n")])?
        .select([(col("n") + 20_000).alias("sum")]);
    for rows in [
        in_two,
        numbers.select([(col("n") + 60_000 + 20_000).alias("sum")]),
    ] {
        let plan = optimised(rows);
        assert!(plan.contains("id + 80000 AS sum"), "{plan}");
    }
    for (written, shown) in [
        ("n - 1 - 2", "id - 3"),
        ("2 * n * 3", "id * 6"),
        ("n + 5 - 7", "id + 5) - 7"),
        ("n * 2 * -1", "id * 2) * -1"),
        ("n + 9223372036854775807 + 1", ") + 1"),
    ] {
        let plan = optimised(numbers.select([expr(written).alias("sum")]));
        assert!(plan.contains(&format!("{shown} AS sum")), "{plan}");
    }
    Ok(())
}

fn a_join_shows_its_figures_and_honours_hints() -> Result<()> {
    let session = TABLES.session_in(Mode::ManyTasks, &Tasks::default());
    for (hint, kind, parts) in [
        (
            "",
            "INNER",
            &[
                "build side: 60 rows",
                "shuffled hash: cost",
                "chosen: broadcast\n",
                "Broadcast",
            ][..],
        ),
        (
            "/*+ MERGE(small) */",
            "INNER",
            &["chosen: shuffled hash, as hinted"],
        ),
        (
            "/*+ SHUFFLE_HASH(small) */",
            "INNER",
            &["chosen: shuffled hash, as hinted", "by hash of k"],
        ),
        (
            "/*+ BROADCAST(big) */",
            "INNER",
            &["build side: 12000 rows", "chosen: broadcast, as hinted"],
        ),
        (
            "/*+ BROADCAST(small) */",
            "FULL",
            &[
                "broadcast: no, it would repeat rows",
                "chosen: shuffled hash\n",
            ],
        ),
    ] {
        let plan = session
            .sql(&format!(
                "SELECT {hint} * FROM big {kind} JOIN small USING (k)"
            ))?
            .explain()?;
        assert!(parts.iter().all(|part| plan.contains(part)), "{plan}");
    }
    Ok(())
}

fn a_side_that_is_partitioned_by_the_keys_is_not_shuffled_again() -> Result<()> {
    let tasks = Tasks::default();
    let session = TABLES.session_in(Mode::ManyTasks, &tasks);
    let big = session.table("big")?.repartition_by(5, ["k"])?;
    let small = session.table("small")?;
    let joined = big.join(&small, ["k"], Join::Full)?;
    assert!(
        joined
            .explain()?
            .contains("already partitioned by the keys")
    );
    let count = joined.count()?.to_string();
    // The large side once; the small one to learn its size, and then by key; each task's count, and
    // the total.
    assert_eq!(
        tasks.take_total(|figures| figures.shuffle_records_written),
        12_000 + 2 * 60 + 5 + 1
    );
    assert_eq!(
        vec![vec![count]],
        TABLES.reference("SELECT count(*) FROM big FULL JOIN small USING (k)")
    );
    Ok(())
}

fn a_cached_table_is_read_once() -> Result<()> {
    let tasks = Tasks::default();
    let session = TABLES.session_in(Mode::ManyTasks, &tasks);
    let records_read = |sql| -> Result<u64> {
        session.sql(sql)?.collect()?;
        Ok(tasks.take_total(|figures| figures.records_read))
    };
    let steps = [
        "CACHE LAZY TABLE big",
        "SELECT * FROM big a JOIN big b USING (id)",
        "SELECT max(s) FROM big",
        "UNCACHE TABLE big",
        "SELECT max(s) FROM big",
    ];
    assert_eq!(
        steps
            .into_iter()
            .map(records_read)
            .collect::<Result<Vec<_>>>()?,
        [0, 12_000, 0, 0, 12_000]
    );
    Ok(())
}

/// A table with `id`, `k`, `v` and `s`, in which each `id` is rare.
fn random_table(random: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        return format!(
            "(SELECT * FROM {} WHERE id % {} = 0)",
            random.choice(["big", "small"]).unwrap(),
            random.u32(1..9)
        );
    }
    let a = random_table(random, depth - 1);
    let b = random_table(random, random.clone().u32(..depth));
    let on = random
        .choice([
            "a.id = b.id",
            "a.id = b.v",
            "a.v = b.id AND a.k < b.k",
            "a.id = b.id AND a.s = b.s",
            "a.k = b.id",
        ])
        .unwrap();
    let kind = random
        .choice([
            "INNER",
            "LEFT",
            "RIGHT",
            "FULL",
            "LEFT SEMI",
            "LEFT ANTI",
            "group",
            "union",
        ])
        .unwrap();
    match kind {
        "group" => {
            format!("(SELECT id, min(k) AS k, sum(v) AS v, max(s) AS s FROM {a} GROUP BY id)")
        }
        "union" => format!("(SELECT * FROM {a} UNION SELECT * FROM {b})"),
        kind if kind.contains(' ') => format!("(SELECT a.* FROM {a} a {kind} JOIN {b} b ON {on})"),
        kind => format!(
            "(SELECT {}.id, b.k, a.v, b.s FROM {a} a {kind} JOIN {b} b ON {on})",
            random.choice(["a", "b"]).unwrap()
        ),
    }
}

fn random_queries_give_the_same_rows_however_they_run() {
    let seeds =
        std::env::var("FATWOOD_TEST_SEEDS").map_or(10, |seeds| seeds.parse::<u64>().unwrap() / 5);
    let sessions = [None, Some(50_000)].map(|budget| {
        let mut builder = integration_tests::builder().threads(2).split_size(1);
        if let Some(bytes) = budget {
            builder = builder.memory(bytes);
        }
        TABLES.session(builder)
    });
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed);
        let sql = format!(
            "SELECT id % 7, count(*), sum(k), sum(v), max(s) FROM {} GROUP BY 1 ORDER BY 1",
            random_table(random, 3)
        );
        let expected = TABLES.reference(&sql);
        for strategy in ["auto", "broadcast", "shuffle_hash", "merge"] {
            for session in &sessions {
                let partitions = random.choice(["auto", "1", "2", "5"]).unwrap();
                session.set("join_strategy", strategy).unwrap();
                session.set("partitions", partitions).unwrap();
                assert_same(
                    &query(session, &sql),
                    &expected,
                    &format!("{sql} ({strategy}, {partitions} partitions)"),
                );
            }
        }
    }
}

integration_tests::tests! {
    everywhere: [
        a_side_that_is_partitioned_by_the_keys_is_not_shuffled_again,
        a_cached_table_is_read_once,
        random_queries_give_the_same_rows_however_they_run,
    ],
    once: [
        sql_and_a_data_frame_have_the_same_optimised_plan,
        constants_are_merged_only_where_no_overflow_changes,
        a_join_shows_its_figures_and_honours_hints,
    ],
}
