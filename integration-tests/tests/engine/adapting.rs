//! Each adaptive rule really changes the tasks and stages, as the events show, and can be turned
//! off.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock, Mutex},
};

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fatwood_core::events::{Event, TaskFigures};

use crate::harness::{Attempt, Rows, Tables, Tasks, query};

const FACTS: i64 = 400_000;

/// `facts` has its ids in order over 8 files. In nine of ten rows `hot` is 7 and `sparse` is null;
/// else both are the id.
static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let facts: [Column; 4] = [
        ("id", Some),
        ("hot", |id| Some(if id % 10 == 0 { id } else { 7 })),
        ("sparse", |id| (id % 10 == 0).then_some(id)),
        ("shop", |id| Some(id % 1000)),
    ];
    Tables::new(vec![
        ("facts", table(8, FACTS, &facts)),
        (
            "shops",
            table(2, 1000, &[("id", Some), ("town", |id| Some(id % 50))]),
        ),
        (
            "towns",
            table(1, 50, &[("id", Some), ("size", |id| Some(id * id))]),
        ),
    ])
});

/// A column's name, and its value for each id.
type Column = (&'static str, fn(i64) -> Option<i64>);

/// A batch for each file, over which the ids from 0 to `rows` are spread in order.
fn table(files: i64, rows: i64, columns: &[Column]) -> Vec<RecordBatch> {
    let batch = |file: i64| {
        let ids = file * rows / files..(file + 1) * rows / files;
        let column = |&(name, value): &Column| {
            let array: ArrayRef = Arc::new(Int64Array::from_iter(ids.clone().map(value)));
            (name, array, true)
        };
        RecordBatch::try_from_iter_with_nullable(columns.iter().map(column)).unwrap()
    };
    (0..files).map(batch).collect()
}

/// A query's answer, and what the events told of its run.
struct Run {
    rows: Rows,
    tasks: Vec<Attempt>,
    /// Each adaptive decision, with its rule's name before it.
    decisions: Vec<String>,
    /// The rows that all joins together have given.
    joined_rows: u64,
}

/// The parts of a [`Run`] that its listener gathers.
#[derive(Clone, Default)]
struct Heard {
    decisions: Vec<String>,
    joined_rows: u64,
}

impl Heard {
    fn record(&mut self, event: &Event) {
        match event {
            Event::QueryAdapted { rule, decision, .. } => {
                self.decisions.push(format!("{rule}: {decision}"));
            }
            Event::TaskEnded { operators, .. } => {
                let joins = operators
                    .iter()
                    .filter(|operator| operator.name.contains("Join"));
                self.joined_rows += joins.map(|join| join.rows).sum::<u64>();
            }
            _ => {}
        }
    }
}

impl Run {
    fn of(sql: &str, settings: &[(&str, &str)]) -> Self {
        let tasks = Tasks::default();
        let heard = Arc::new(Mutex::new(Heard::default()));
        let hearing = heard.clone();
        let mut builder = integration_tests::builder()
            .threads(4)
            .split_size(1)
            .listener(move |event| hearing.lock().unwrap().record(event));
        if settings.contains(&SMALL_BUDGET) {
            builder = builder.memory(2 << 20);
        }
        let session = TABLES.session(tasks.listen(builder));
        for (name, value) in settings.iter().filter(|setting| **setting != SMALL_BUDGET) {
            session.set(name, value).unwrap();
        }
        let rows = query(&session, sql);
        let Heard {
            decisions,
            joined_rows,
        } = heard.lock().unwrap().clone();
        Self {
            rows,
            tasks: tasks.take(),
            decisions,
            joined_rows,
        }
    }

    fn stages(&self) -> usize {
        BTreeSet::from_iter(self.tasks.iter().map(|attempt| attempt.task.stage)).len()
    }

    /// One figure of each attempt.
    fn each(&self, figure: fn(&TaskFigures) -> u64) -> impl Iterator<Item = u64> {
        self.tasks
            .iter()
            .map(move |attempt| figure(&attempt.figures))
    }

    fn records_read(&self) -> u64 {
        self.each(|task| task.records_read).sum()
    }

    fn records_shuffled(&self) -> u64 {
        self.each(|task| task.shuffle_records_written).sum()
    }

    /// How many tasks have read a record from a file.
    fn reading_tasks(&self) -> usize {
        self.each(|task| task.records_read)
            .filter(|&rows| rows > 0)
            .count()
    }

    fn has_used(&self, rule: &str) -> bool {
        self.decisions
            .iter()
            .any(|decision| decision.starts_with(rule))
    }
}

/// Runs a query with `rule` on and then off. Checks that both runs give DataFusion's answer, and
/// that only the first tells of the rule.
fn on_and_off(rule: &str, sql: &str, settings: &[(&str, &str)]) -> [Run; 2] {
    let runs = ["on", "off"].map(|value| Run::of(sql, &[settings, &[(rule, value)]].concat()));
    let expected = TABLES.reference(sql);
    assert_eq!([&runs[0].rows, &runs[1].rows], [&expected; 2], "{sql}");
    assert_eq!(
        runs.each_ref().map(|run| run.has_used(rule)),
        [true, false],
        "{sql}: {:?}",
        runs[0].decisions
    );
    runs
}

const NO_FILTERS: (&str, &str) = ("runtime_filters", "off");
/// No setting of the session, but a budget in which a table of many facts does not fit.
const SMALL_BUDGET: (&str, &str) = ("memory", "small");

fn small_reducers_share_a_task_unless_their_number_was_chosen() {
    let sql = "SELECT max(n) FROM (SELECT shop, count(*) AS n FROM facts GROUP BY shop)";
    let [on, off] = on_and_off("merge_tasks", sql, &[]);
    assert!(
        on.tasks.len() + 10 < off.tasks.len(),
        "{} and {}",
        on.tasks.len(),
        off.tasks.len()
    );
    assert_eq!(
        Run::of(sql, &[("partitions", "23")]).tasks.len(),
        8 + 23 + 1
    );
}

fn a_skewed_reducer_is_split_even_if_its_key_is_null() {
    for key in ["hot", "sparse"] {
        let sql = format!(
            "SELECT count(a.id), sum(a.shop), sum(b.shop) FROM facts a LEFT JOIN facts b ON a.{key} = b.id"
        );
        let runs = on_and_off(
            "split_skew",
            &sql,
            &[("join_strategy", "shuffle_hash"), NO_FILTERS],
        );
        let [on, off] = runs.map(|run| run.each(|task| task.shuffle_records_read).max().unwrap());
        assert!(off > 360_000 && on < 130_000, "{on} and {off}");
    }
}

fn a_side_that_proves_small_is_broadcast() {
    let sql = "SELECT count(*), sum(a.shop) FROM facts a \
        JOIN (SELECT * FROM facts WHERE id % 100000 <> 5 IS FALSE) b ON a.id = b.id";
    let [on, off] = on_and_off("switch_joins", sql, &[NO_FILTERS, SMALL_BUDGET]);
    assert!(
        on.records_shuffled() < 100 && off.records_shuffled() >= FACTS as u64,
        "{} and {}",
        on.records_shuffled(),
        off.records_shuffled()
    );
}

fn the_table_is_built_from_the_side_that_proves_smaller() {
    let sql = "SELECT count(*) \
        FROM (SELECT id FROM facts WHERE id % 5 > 0 AND id % 7 > 0 AND id % 11 > 0) a
        FULL JOIN (SELECT id FROM facts WHERE id % 1000 < 1) b ON a.id = b.id";
    let [on, _] = on_and_off("switch_joins", sql, &[]);
    assert!(
        on.decisions
            .iter()
            .any(|decision| decision.contains("swapped")),
        "{:?}",
        on.decisions
    );
}

fn an_identical_exchange_runs_once() {
    let totals = "(SELECT shop, sum(id) AS total FROM facts GROUP BY shop)";
    let sql = format!("SELECT count(*) FROM {totals} a JOIN {totals} b ON a.total = b.total + 400");
    let [on, off] = on_and_off("reuse_exchanges", &sql, &[]);
    assert_eq!(
        [on.records_read(), off.records_read()],
        [FACTS as u64, 2 * FACTS as u64]
    );
    assert!(on.stages() < off.stages());
}

fn exchanges_that_differ_or_are_random_are_not_reused() {
    let totals = |filter: &str| {
        format!("SELECT sum(n) FROM (SELECT count(*) AS n FROM facts WHERE {filter} GROUP BY shop)")
    };
    for [a, b] in [
        ["id % 3 = 0", "id % 3 = 1"],
        ["random() < 0.5"; 2],
        ["id % 3 = 0", "hot % 3 = 0"],
    ] {
        assert_eq!(
            Run::of(&format!("{} UNION ALL {}", totals(a), totals(b)), &[]).records_read(),
            2 * FACTS as u64
        );
    }
}

fn an_empty_side_removes_the_other_sides_stages() {
    let sql = "SELECT count(*) FROM (SELECT shop, max(id) AS last FROM facts GROUP BY shop) f
        JOIN (SELECT * FROM towns WHERE size % 4 = 3) t ON f.last = t.id";
    let [on, off] = on_and_off("skip_needless", sql, &[]);
    assert!(on.records_read() <= 50);
    assert!(off.records_read() >= FACTS as u64);
    assert!(on.stages() < off.stages());
}

fn a_limit_that_is_met_removes_tasks_and_the_stages_of_later_parts() {
    let [on, off] = on_and_off(
        "skip_needless",
        "SELECT count(*) FROM (SELECT id FROM facts WHERE id % 2 = 0 LIMIT 5)",
        &[],
    );
    assert_eq!([on.reading_tasks(), off.reading_tasks()], [1, 8]);
    let sql = "SELECT count(*) \
        FROM (SELECT id FROM towns UNION ALL SELECT max(id) FROM facts GROUP BY shop LIMIT 5)";
    let [on, off] = on_and_off("skip_needless", sql, &[]);
    assert!(on.records_read() <= 50);
    assert!(off.records_read() >= FACTS as u64);
}

fn joins_are_ordered_by_cost_however_they_are_written() {
    let conditions = "f.shop = s.id AND s.town = t.id AND t.size = 49";
    for tables in [
        "facts f, shops s, towns t",
        "facts f, towns t, shops s",
        "shops s, facts f, towns t",
    ] {
        let run = Run::of(
            &format!("SELECT count(*) FROM {tables} WHERE {conditions}"),
            &[NO_FILTERS],
        );
        assert_eq!(run.rows[0][0], "8000", "{tables}");
        assert_eq!(run.joined_rows, 20 + 8000, "{tables}");
    }
    let sql = format!("SELECT count(*) FROM facts f, shops s, towns t WHERE {conditions}");
    let [_, off] = on_and_off("order_joins", &sql, &[NO_FILTERS]);
    assert!(off.joined_rows > FACTS as u64);
}

fn the_keys_of_a_finished_side_prune_files_and_rows() {
    let sql = "SELECT count(*), sum(f.shop) FROM facts f JOIN towns t ON f.id = t.size";
    let [on, off] = on_and_off("runtime_filters", sql, &[]);
    assert_eq!([on.reading_tasks(), off.reading_tasks()], [2, 9]);

    let sql = "SELECT count(*) FROM facts f JOIN shops s ON f.shop = s.id WHERE s.town = 3";
    let [on, off] = on_and_off("runtime_filters", sql, &[("join_strategy", "shuffle_hash")]);
    assert!(
        on.records_shuffled() < 9000 && off.records_shuffled() > FACTS as u64,
        "{} and {}",
        on.records_shuffled(),
        off.records_shuffled()
    );
}

fn an_aggregate_over_a_union_sees_whole_groups_whatever_the_runtime_filter() {
    let groups = "SELECT k, 399 DIV (count(*) - 1) AS share
        FROM (SELECT shop AS k FROM facts UNION ALL SELECT id FROM towns) GROUP BY k";
    let sql = format!("SELECT sum(share) FROM shops JOIN ({groups}) g ON id = k WHERE town < 2");
    assert_eq!(Run::of(&sql, &[]).rows, [["38"]]);
}

fn explain_analyze_gives_each_decision_and_the_rows_of_each_operator() {
    let run = Run::of(
        "EXPLAIN ANALYZE SELECT count(*) FROM facts f JOIN shops s ON f.shop = s.id \
         WHERE s.town = 3",
        &[],
    );
    let text = run.rows.concat().join("\n");
    let join = text
        .lines()
        .find(|line| line.contains("Join"))
        .unwrap_or_default();
    assert!(
        text.contains("runtime_filters: ") && join.contains("8000") && join.contains(" s "),
        "{text}"
    );
}

integration_tests::tests! {
    everywhere: [
        a_skewed_reducer_is_split_even_if_its_key_is_null,
        an_identical_exchange_runs_once,
        an_empty_side_removes_the_other_sides_stages,
        the_keys_of_a_finished_side_prune_files_and_rows,
        explain_analyze_gives_each_decision_and_the_rows_of_each_operator,
    ],
    once: [
        small_reducers_share_a_task_unless_their_number_was_chosen,
        a_side_that_proves_small_is_broadcast,
        the_table_is_built_from_the_side_that_proves_smaller,
        exchanges_that_differ_or_are_random_are_not_reused,
        a_limit_that_is_met_removes_tasks_and_the_stages_of_later_parts,
        joins_are_ordered_by_cost_however_they_are_written,
        an_aggregate_over_a_union_sees_whole_groups_whatever_the_runtime_filter,
    ],
}
