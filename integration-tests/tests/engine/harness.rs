//! Tables that both engines can read, the ways to run ours, and the comparison of answers.

use std::{
    fs::{self, File},
    sync::{Arc, Mutex},
};

use datafusion::{
    arrow::{
        array::RecordBatch,
        util::display::{ArrayFormatter, FormatOptions},
    },
    datasource::MemTable,
    prelude::{SessionConfig, SessionContext},
};
use fatwood_core::{
    ContextBuilder,
    events::{Event, TaskFigures, TaskInfo},
    formats::Registry,
    internal::Fault,
};
use fatwood_sql::Session;
use tempfile::TempDir;

use crate::settings::Variant;

/// A result, with each cell as text.
pub type Rows = Vec<Vec<String>>;

/// A way to run a query, which must not change its answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    OneThread,
    ManyTasks,
    OnDisk,
    /// The first attempt at the first task of every stage does all its work and then fails.
    Faulty,
}

pub const MODES: [Mode; 4] = [Mode::OneThread, Mode::ManyTasks, Mode::OnDisk, Mode::Faulty];

/// Tables in memory and on disk. Each is a folder with a Parquet file for each of its batches.
pub struct Tables {
    folder: TempDir,
    batches: Vec<(&'static str, Vec<RecordBatch>)>,
}

impl Tables {
    /// Writes the tables under Cargo's scratch folder, since a static's folder is never dropped.
    pub fn new(batches: Vec<(&'static str, Vec<RecordBatch>)>) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let parquet = Registry::default().output("parquet").unwrap();
        for (name, batches) in &batches {
            fs::create_dir(folder.path().join(name)).unwrap();
            for (number, batch) in batches.iter().enumerate() {
                let mut file =
                    File::create(folder.path().join(format!("{name}/{number}.parquet"))).unwrap();
                let mut writer = parquet
                    .writer(batch.schema(), &Default::default(), &mut file)
                    .unwrap();
                writer.write(batch).unwrap();
                writer.finish().unwrap();
            }
        }
        Self { folder, batches }
    }

    /// A session in which the tables are registered.
    pub fn session(&self, builder: ContextBuilder) -> Session {
        let session = Session::new(builder.build().unwrap());
        for (name, _) in &self.batches {
            session.register_files(name, self.folder.path().join(name));
        }
        session
    }

    /// A session that runs queries in `mode`, and records their attempts in `tasks`.
    pub fn session_in(&self, mode: Mode, tasks: &Tasks) -> Session {
        let builder = tasks.listen(integration_tests::builder().threads(2).split_size(1));
        match mode {
            Mode::OneThread => self.session(tasks.listen(integration_tests::builder().threads(1))),
            Mode::ManyTasks => with_partitions(self.session(builder), 7),
            Mode::OnDisk => self.session(builder.shuffle_to_disk(true)),
            Mode::Faulty => self.session(with_faults(builder)),
        }
    }

    /// A session with the threads, faults and settings of `variant`.
    pub fn session_for(&self, variant: Variant) -> Session {
        let mut builder = integration_tests::builder()
            .threads(variant.threads)
            .split_size(1);
        if variant.has_faults {
            builder = with_faults(builder);
        }
        variant.set(self.session(builder))
    }

    /// Stock DataFusion's answer, with its two settings that match our literals and our order of
    /// nulls.
    pub fn reference(&self, sql: &str) -> Rows {
        let config = SessionConfig::new()
            .set_bool("datafusion.sql_parser.parse_float_as_decimal", true)
            .set_str("datafusion.sql_parser.default_null_ordering", "nulls_min");
        let stock = SessionContext::new_with_config(config);
        for (name, batches) in &self.batches {
            let table = MemTable::try_new(batches[0].schema(), vec![batches.clone()]).unwrap();
            stock.register_table(*name, Arc::new(table)).unwrap();
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let batches = runtime.block_on(async { stock.sql(sql).await?.collect().await });
        rows(&batches.unwrap_or_else(|error| panic!("DataFusion cannot run {sql}: {error}")))
    }
}

/// An attempt at a task that has ended.
pub struct Attempt {
    pub task: TaskInfo,
    pub figures: TaskFigures,
    pub has_failed: bool,
}

/// A record of every attempt that has ended without being cancelled.
#[derive(Clone, Default)]
pub struct Tasks(Arc<Mutex<Vec<Attempt>>>);

impl Tasks {
    /// Adds a listener that records the context's attempts here.
    pub fn listen(&self, builder: ContextBuilder) -> ContextBuilder {
        let tasks = self.clone();
        builder.listener(move |event| {
            if let Event::TaskEnded {
                task,
                figures,
                error,
                ..
            } = event
                && !integration_tests::was_cancelled(event)
            {
                tasks.0.lock().unwrap().push(Attempt {
                    task: task.clone(),
                    figures: *figures,
                    has_failed: error.is_some(),
                });
            }
        })
    }

    /// Takes the attempts that have been recorded so far.
    pub fn take(&self) -> Vec<Attempt> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    /// Takes the attempts that have been recorded so far, and gives one figure of each.
    pub fn take_each(&self, figure: fn(&TaskFigures) -> u64) -> Vec<u64> {
        self.take()
            .iter()
            .map(|attempt| figure(&attempt.figures))
            .collect()
    }

    /// Takes the attempts that have been recorded so far, and adds up one figure of them.
    pub fn take_total(&self, figure: fn(&TaskFigures) -> u64) -> u64 {
        self.take_each(figure).iter().sum()
    }
}

/// Makes the first attempt at the first task of every stage fail at its end.
pub fn with_faults(builder: ContextBuilder) -> ContextBuilder {
    builder.faults(|task| (task.partition == 0 && task.attempt == 0).then_some(Fault::AtEnd))
}

pub fn with_partitions(session: Session, count: usize) -> Session {
    session.set("partitions", count).unwrap();
    session
}

pub fn query(session: &Session, sql: &str) -> Rows {
    rows(&batches(session, sql).unwrap_or_else(|error| panic!("{sql}: {error}")))
}

pub fn batches(session: &Session, sql: &str) -> fatwood_sql::Result<Vec<RecordBatch>> {
    session.sql(sql)?.batches()?.collect()
}

/// The message of a query that must fail.
pub fn error(session: &Session, sql: &str) -> String {
    match batches(session, sql) {
        Ok(batches) => panic!("{sql} gave {:?}", rows(&batches)),
        Err(error) => error.to_string(),
    }
}

/// The result with its header, on one line: rows are separated by `|`.
pub fn csv(session: &Session, sql: &str) -> String {
    let mut text = Vec::new();
    session
        .sql(sql)
        .and_then(|frame| frame.write().stream_to(&mut text))
        .unwrap_or_else(|error| panic!("{sql}: {error}"));
    String::from_utf8(text)
        .unwrap()
        .trim_end()
        .replace('\n', "|")
}

pub fn rows(batches: &[RecordBatch]) -> Rows {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Rows::new();
    for batch in batches {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|array| ArrayFormatter::try_new(array, &options).unwrap())
            .collect();
        for row in 0..batch.num_rows() {
            let cells = columns.iter().map(|column| column.value(row).to_string());
            rows.push(cells.collect());
        }
    }
    rows
}

/// Asserts that two results have the same rows in the same order. Fractions may differ by one part
/// in a million, or by one in their sixth place.
pub fn assert_same(found: &Rows, expected: &Rows, what: &str) {
    let is_close = |(a, b): (&String, &String)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) if a.contains('.') || b.contains('.') => {
            (x - y).abs() <= 1.000_001e-6 * y.abs().max(1.0)
        }
        _ => a == b,
    };
    assert_eq!(found.len(), expected.len(), "the number of rows of {what}");
    for (number, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_same = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
        assert!(
            is_same,
            "row {number} of {what} is {found:?}, not {expected:?}"
        );
    }
}
