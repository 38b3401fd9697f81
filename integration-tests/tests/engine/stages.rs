//! What the scheduler is given to run, as its events and `explain` show it.

use std::{collections::BTreeSet, fs};

use crate::{
    harness::{Attempt, Mode, Tasks, csv, error, query, with_partitions},
    operators::TABLES,
};

fn even_a_constant_goes_through_the_scheduler() {
    let tasks = Tasks::default();
    assert_eq!(
        csv(&TABLES.session_in(Mode::OneThread, &tasks), "SELECT 1"),
        "1|1"
    );
    assert_eq!(tasks.take().len(), 1);
}

fn each_task_reads_only_its_own_split() {
    let tasks = Tasks::default();
    query(
        &TABLES.session_in(Mode::ManyTasks, &tasks),
        "SELECT id FROM big",
    );
    assert_eq!(tasks.take_each(|figures| figures.records_read), [2000; 6]);
}

fn a_limit_stops_reading_and_keeps_the_files_order() {
    let tasks = Tasks::default();
    let session = TABLES.session_in(Mode::ManyTasks, &tasks);
    let reading_tasks = || {
        let records_read = tasks.take_each(|figures| figures.records_read);
        records_read.iter().filter(|&&records| records > 0).count()
    };
    assert_eq!(
        csv(&session, "SELECT id FROM big LIMIT 2 OFFSET 1"),
        "id|1|2"
    );
    assert_eq!(reading_tasks(), 1);
    assert_eq!(
        csv(&session, "SELECT id FROM big WHERE id % 3000 = 0 LIMIT 3"),
        "id|0|3000|6000"
    );
    assert_eq!(reading_tasks(), 4);
}

fn a_filter_prunes_files_by_their_statistics() {
    let tasks = Tasks::default();
    let files_read = ["id", "id % 12000"].map(|key| {
        let sql = format!("SELECT id FROM big WHERE {key} = 4321");
        assert_eq!(
            csv(&TABLES.session_in(Mode::ManyTasks, &tasks), &sql),
            "id|4321"
        );
        // A footer takes one read of 8 KiB.
        let bytes_read = tasks.take_each(|figures| figures.bytes_read);
        bytes_read.iter().filter(|&&bytes| bytes > 8192).count()
    });
    assert_eq!(files_read, [1, 6]);
}

fn a_global_sort_runs_in_many_tasks() {
    let tasks = Tasks::default();
    query(
        &TABLES.session_in(Mode::ManyTasks, &tasks),
        "SELECT id FROM big ORDER BY v, id",
    );
    let attempts = tasks.take();
    let last_stage = attempts
        .iter()
        .map(|attempt| attempt.task.stage)
        .max()
        .unwrap();
    let sorted = attempts
        .iter()
        .filter(|attempt| attempt.task.stage == last_stage)
        .map(|attempt| attempt.figures.shuffle_records_read);
    assert_eq!(sorted.filter(|rows| (1200..2400).contains(rows)).count(), 7);
}

fn one_shuffle_serves_a_window_and_its_sort() {
    let tasks = Tasks::default();
    query(
        &TABLES.session_in(Mode::ManyTasks, &tasks),
        "SELECT rank() OVER (PARTITION BY k ORDER BY v) FROM big",
    );
    assert_eq!(
        tasks.take_total(|figures| figures.shuffle_records_read),
        12_000
    );
}

fn the_large_side_of_a_broadcast_join_is_not_shuffled() {
    let tasks = Tasks::default();
    query(
        &TABLES.session_in(Mode::OnDisk, &tasks),
        "SELECT count(*) FROM big JOIN small USING (k)",
    );
    // The small side, each file's count, and the total.
    assert_eq!(
        tasks.take_total(|figures| figures.shuffle_records_written),
        60 + 6 + 1
    );
}

fn a_block_holds_the_strings_of_its_own_rows_only() {
    let tasks = Tasks::default();
    query(
        &TABLES.session_in(Mode::ManyTasks, &tasks),
        "SELECT repeat(s, 20) || id AS long FROM big ORDER BY long",
    );
    for Attempt { task, figures, .. } in tasks.take() {
        assert!(
            figures.shuffle_bytes_written < 600 * figures.shuffle_records_written,
            "{task:?} {figures:?}"
        );
    }
}

fn a_materialised_table_is_computed_once() {
    let tasks = Tasks::default();
    let sql = "WITH t AS MATERIALIZED (SELECT random() AS r FROM big) \
        SELECT count(*) AS n FROM t a JOIN t b USING (r)";
    assert_eq!(
        csv(&TABLES.session_in(Mode::ManyTasks, &tasks), sql),
        "n|12000"
    );
    assert_eq!(tasks.take_total(|figures| figures.records_read), 12_000);
}

fn explain_runs_no_task() {
    let tasks = Tasks::default();
    let sql = "SELECT k, count(*) FROM big JOIN small USING (k) WHERE big.v > (SELECT 1) \
        GROUP BY k ORDER BY 2";
    let text = TABLES
        .session_in(Mode::ManyTasks, &tasks)
        .sql(sql)
        .unwrap()
        .explain()
        .unwrap();
    for part in [
        "== Parsed plan ==",
        "== Physical plan ==",
        "by hash of k",
        "Broadcast",
        "6 tasks",
        "result stage",
    ] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
    assert!(tasks.take().is_empty());
}

fn a_query_has_one_now_and_retried_random_rows_count_once() {
    let session = TABLES.session_in(Mode::Faulty, &Tasks::default());
    let moments: BTreeSet<_> = query(&session, "SELECT now() FROM big")
        .into_iter()
        .collect();
    assert_eq!(moments.len(), 1);
    let ids: Vec<_> = query(&session, "SELECT id FROM big ORDER BY random()");
    assert_eq!(ids.len(), 12_000);
    assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), 12_000);
}

fn a_random_key_is_drawn_once_for_each_row() {
    let [session, faulty] =
        [Mode::ManyTasks, Mode::Faulty].map(|mode| TABLES.session_in(mode, &Tasks::default()));
    let expected = query(
        &session,
        "SELECT id FROM (SELECT id, rand(1) AS key FROM big) ORDER BY key",
    );
    assert_eq!(
        query(
            &with_partitions(faulty, 7),
            "SELECT id FROM big ORDER BY rand(1)"
        ),
        expected
    );

    let numbers = "SELECT row_number() OVER (PARTITION BY CAST(rand(1) * 3 AS INT) ORDER BY id) \
        AS number FROM big";
    assert_eq!(
        csv(
            &session,
            &format!("SELECT count(*) AS n FROM ({numbers}) WHERE number = 1")
        ),
        "n|3"
    );
}

fn the_key_of_a_shuffle_skips_what_its_left_side_rules_out() {
    let session = TABLES.session_in(Mode::ManyTasks, &Tasks::default());
    let [found, expected] = ["v <> 0 AND 1000 / v > 2", "v <> 0 AND v < 500"]
        .map(|key| query(&session, &format!("SELECT id FROM big ORDER BY {key}, id")));
    assert_eq!(found, expected);
}

fn a_subquery_with_a_row_in_each_of_two_tasks_is_an_error() {
    let session = TABLES.session_in(Mode::ManyTasks, &Tasks::default());
    assert!(
        error(
            &session,
            "SELECT (SELECT id FROM big WHERE id IN (1, 11000))"
        )
        .contains("more than one row")
    );
}

fn a_stage_may_be_hundreds_of_levels_deep() {
    let session = TABLES.session_in(Mode::OneThread, &Tasks::default());
    let sum = vec!["id"; 300].join(" + ");
    assert_eq!(
        csv(
            &session,
            &format!("SELECT {sum} AS n FROM small WHERE id = 2")
        ),
        "n|600"
    );
    let nested = format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000));
    assert!(error(&session, &nested).contains("nested"));
    let chained = format!("SELECT {}", vec!["1"; 50_000].join("+"));
    assert!(error(&session, &chained).contains("chains"));
}

fn joins_and_windows_outgrow_a_small_task() {
    let session = with_partitions(
        TABLES.session(integration_tests::builder().threads(1).memory(1 << 20)),
        1,
    );
    let side = "(SELECT id, repeat('x', 3000) || id AS long FROM big)";
    let later = "lead(long, 5000, '') OVER (ORDER BY id)";
    for rows in [
        format!("FROM {side} a JOIN {side} b ON a.id = b.id AND a.long >= b.long"),
        format!("FROM {side} WHERE long NOT IN (SELECT long || '!' FROM {side})"),
        format!("FROM (SELECT long, {later} AS later FROM {side}) WHERE long <> later"),
    ] {
        let sql = format!("SELECT count(*) AS n {rows}");
        assert_eq!(csv(&session, &sql), "n|12000", "{rows}");
    }
}

fn a_sort_that_outgrows_its_task_spills_inside_any_tokio_runtime() {
    let sql = "SELECT repeat('x', 2000) || id AS long FROM big ORDER BY id % 2, id";
    for mut runtime in [
        tokio::runtime::Builder::new_current_thread(),
        tokio::runtime::Builder::new_multi_thread(),
    ] {
        let scratch = tempfile::tempdir().unwrap();
        runtime.build().unwrap().block_on(async {
            let builder = integration_tests::builder()
                .threads(1)
                .memory(1 << 20)
                .local_dir(scratch.path());
            let rows = query(&with_partitions(TABLES.session(builder), 1), sql);
            let ids = rows
                .iter()
                .map(|row| row[0][2000..].parse::<u32>().unwrap());
            assert!(ids.eq((0..12_000).step_by(2).chain((1..12_000).step_by(2))));
        });
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    }
}

integration_tests::tests! {
    everywhere: [
        even_a_constant_goes_through_the_scheduler,
        each_task_reads_only_its_own_split,
        a_limit_stops_reading_and_keeps_the_files_order,
        a_filter_prunes_files_by_their_statistics,
        a_global_sort_runs_in_many_tasks,
        one_shuffle_serves_a_window_and_its_sort,
        the_large_side_of_a_broadcast_join_is_not_shuffled,
        a_block_holds_the_strings_of_its_own_rows_only,
        a_materialised_table_is_computed_once,
        a_query_has_one_now_and_retried_random_rows_count_once,
        a_random_key_is_drawn_once_for_each_row,
        the_key_of_a_shuffle_skips_what_its_left_side_rules_out,
        a_subquery_with_a_row_in_each_of_two_tasks_is_an_error,
        a_stage_may_be_hundreds_of_levels_deep,
        joins_and_windows_outgrow_a_small_task,
    ],
    once: [
        explain_runs_no_task,
        a_sort_that_outgrows_its_task_spills_inside_any_tokio_runtime,
    ],
}
