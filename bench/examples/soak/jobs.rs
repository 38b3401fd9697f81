//! Jobs of every kind, each checked against plain iterators.

use std::{collections::BTreeMap, path::Path, thread, time::Duration};

use fatwood_core::{Error, prelude::*};
use fatwood_sql::{SaveMode, Session};

use crate::Outcome;

/// The pairs `(key(id), id)` for the ids below `rows`.
struct Job<'a> {
    cx: &'a Context,
    folder: &'a Path,
    rows: i64,
    keys: i64,
    partitions: usize,
}

const KINDS: [fn(&Job) -> Outcome; 10] = [
    reduce,
    sort,
    join,
    cached_with_shared_values,
    group_by,
    sql_join,
    window,
    write_and_read,
    merge_into_delta,
    cancel,
];

/// Runs a job of a random kind and size, and checks its answer.
pub fn run_one(cx: &Context, folder: &Path, random: &mut fastrand::Rng) -> Outcome {
    let kind = random.usize(..KINDS.len());
    let rows = 1 << random.u32(10..21);
    let job = Job {
        cx,
        folder,
        rows,
        keys: 1 + (rows >> random.u32(0..12)),
        partitions: random.usize(1..12),
    };
    KINDS[kind](&job)
        .map_err(|error| format!("kind {kind}, {rows} rows, {} keys: {error}", job.keys).into())
}

/// Runs a job of 16 rows, and checks its answer. The kinds take turns, but for the last three, which wait
/// for a disk or a clock.
pub fn run_tiny(cx: &Context, folder: &Path, number: usize) -> Outcome {
    let job = Job {
        cx,
        folder,
        rows: 16,
        keys: 4,
        partitions: 3,
    };
    KINDS[number % (KINDS.len() - 3)](&job)
}

fn key(id: i64, keys: i64) -> i64 {
    id * 7919 % keys
}

impl Job<'_> {
    fn rdd(&self) -> Rdd<(i64, i64)> {
        self.cx
            .range(0..self.rows, self.partitions)
            .map_with(self.keys, |keys, id| (key(id, *keys), id))
    }

    /// A session that has the pairs as the view `t`.
    fn session(&self) -> Outcome<Session> {
        let session = Session::new(self.cx.clone());
        let pairs = format!(
            "SELECT id * 7919 % {} AS k, id FROM range({})",
            self.keys, self.rows
        );
        session
            .sql(&pairs)?
            .repartition(self.partitions)?
            .create_or_replace_temp_view("t")?;
        Ok(session)
    }

    /// The ids of each key, computed without the engine.
    fn groups(&self) -> BTreeMap<i64, Vec<i64>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for id in 0..self.rows {
            groups.entry(key(id, self.keys)).or_default().push(id);
        }
        groups
    }

    /// Checks that `sums` has each key with the sum of its ids, in any order.
    fn check_sums(&self, mut sums: Vec<(i64, i64)>) -> Outcome {
        sums.sort_unstable();
        let expected = self
            .groups()
            .into_iter()
            .map(|(key, ids)| (key, ids.iter().sum()));
        check(sums.into_iter().eq(expected))
    }
}

fn check(is_right: bool) -> Outcome {
    if is_right {
        Ok(())
    } else {
        Err("a wrong answer".into())
    }
}

fn pairs(session: &Session, sql: &str) -> Outcome<Vec<(i64, i64)>> {
    Ok(session.sql(sql)?.as_dataset()?.collect()?)
}

fn reduce(job: &Job) -> Outcome {
    job.check_sums(job.rdd().reduce_by_key(|a, b| a + b).collect()?)
}

fn sort(job: &Job) -> Outcome {
    let ids = job.rdd().sort_by_key().values().collect()?;
    let expected = job.groups().into_values().flatten();
    check(ids.into_iter().eq(expected))
}

fn join(job: &Job) -> Outcome {
    let sizes = job.rdd().map_values(|_| 1_i64).reduce_by_key(|a, b| a + b);
    let total = job
        .rdd()
        .repartition(5)
        .join(&sizes)
        .map(|(_, (_, size))| size)
        .fold(0, |a, b| a + b)?;
    let expected: i64 = job
        .groups()
        .values()
        .map(|ids| (ids.len() as i64).pow(2))
        .sum();
    check(total == expected)
}

fn cached_with_shared_values(job: &Job) -> Outcome {
    let table = job.cx.broadcast(Vec::from_iter(0..job.keys));
    let seen = job.cx.accumulator(0_i64);
    let cached = job
        .rdd()
        .map_with(table, |table, (key, id)| (table[key as usize], id))
        .cache();
    cached.for_each_with(seen.clone(), |seen, _| seen.add(1))?;
    check(seen.value() == job.rows)?;
    job.check_sums(cached.reduce_by_key(|a, b| a + b).collect()?)
}

fn group_by(job: &Job) -> Outcome {
    job.check_sums(pairs(
        &job.session()?,
        "SELECT any_value(k), sum(id) FROM t GROUP BY repeat('key ', 5) || k",
    )?)
}

fn sql_join(job: &Job) -> Outcome {
    job.check_sums(pairs(
        &job.session()?,
        "SELECT a.k, sum(b.id) FROM t a JOIN t b USING (id) GROUP BY a.k",
    )?)
}

fn window(job: &Job) -> Outcome {
    let totals = "SELECT k, sum(id) OVER (PARTITION BY k ORDER BY id) AS total FROM t";
    job.check_sums(pairs(
        &job.session()?,
        &format!("SELECT k, max(total) FROM ({totals}) GROUP BY k"),
    )?)
}

/// Writes a partitioned folder and reads it back.
fn write_and_read(job: &Job) -> Outcome {
    let session = job.session()?;
    let format = ["arrow", "csv", "jsonl", "parquet"][job.partitions % 4];
    let rows = session.sql("SELECT *, id % 5 AS part FROM t")?;
    rows.write()
        .format(format)
        .partition_by(["part"])
        .mode(SaveMode::Overwrite)
        .save(job.folder)?;
    session.register_files("written", job.folder);
    job.check_sums(pairs(
        &session,
        "SELECT k, sum(id) FROM written GROUP BY k",
    )?)
}

/// Makes a Delta table with some rows wrong and others missing, and mends it with a `MERGE`.
fn merge_into_delta(job: &Job) -> Outcome {
    let session = job.session()?;
    let folder = tempfile::tempdir()?;
    let table = folder.path().join("table");
    let faulty = session.sql("SELECT if(id % 3 = 0, -1, k) AS k, id FROM t WHERE id % 5 > 0")?;
    faulty.write().format("delta").save(&table)?;

    let table = format!("'{}'", table.display());
    let _counts = session.sql(&format!(
        "MERGE INTO {table} old USING t ON old.id = t.id \
         WHEN MATCHED AND old.k < 0 THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    ))?;
    job.check_sums(pairs(
        &session,
        &format!("SELECT k, sum(id) FROM {table} GROUP BY k"),
    )?)
}

/// Cancels an RDD's job at any point of it, and a query after its first batch.
fn cancel(job: &Job) -> Outcome {
    let pending = job.rdd().sort_by_key().repartition(7).spawn(Rdd::count);
    thread::sleep(Duration::from_millis(job.keys as u64 % 200));
    pending.cancel();
    match pending.wait() {
        Err(Error::Cancelled) => {}
        count => check(count? == job.rows as u64)?,
    }
    let first = job
        .session()?
        .sql("SELECT id FROM t ORDER BY k")?
        .batches()?
        .next()
        .transpose()?;
    check(first.is_some())
}
