//! What a listener is told. Register one with
//! [`ContextBuilder::listener`](crate::ContextBuilder::listener).

pub(crate) mod log;
pub(crate) mod totals;

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

/// Something that happened in a job. All of a job's events are delivered before its action returns.
///
/// ```
/// use fatwood_core::{Context, events::Event};
///
/// let (sender, sizes) = std::sync::mpsc::channel();
/// let builder = Context::builder().listener(move |event| {
///     if let Event::StageStarted { tasks, .. } = event {
///         let _ = sender.send(*tasks);
///     }
/// });
/// builder.build()?.range(0..100, 4).repartition(2).count()?;
/// assert_eq!(Vec::from_iter(sizes.try_iter()), [4, 2]);
/// # Ok::<(), fatwood_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// The command line has begun a statement. The jobs until it ends are its own.
    #[non_exhaustive]
    StatementStarted {
        /// Which statement it is, such as `Statement 2, nightly.sql:14`.
        name: String,
        /// The start of its text, without any credentials in a web address.
        text: String,
    },
    /// The statement that began last has ended, well or badly.
    #[non_exhaustive]
    StatementEnded {},
    /// A query is about to run. The jobs that follow are its stages, unless another thread runs actions meanwhile.
    #[non_exhaustive]
    QueryPlanned {
        /// The query's optimised and physical plans, for people to read.
        plan: String,
    },
    /// A query's plan has been changed, by what its stages so far have produced.
    #[non_exhaustive]
    QueryAdapted {
        /// The setting that turns such changes off.
        rule: &'static str,
        /// What was decided and why, for people to read.
        decision: String,
    },
    /// One key has so many of the rows that a query has shuffled that its task gets far more than
    /// the others. Keys are sampled only if the context has an
    /// [event log](crate::ContextBuilder::event_log).
    #[non_exhaustive]
    HotKeyFound {
        /// The stage that wrote the shuffle.
        stage: u64,
        /// The key's expressions and their values, for people to read.
        key: String,
        /// About how many rows have the key.
        rows: u64,
        /// How many rows the stage wrote.
        total_rows: u64,
    },
    /// An action began.
    #[non_exhaustive]
    JobStarted {
        /// The job's number in this context.
        job: u64,
        /// The action's name and source line.
        action: String,
        /// The jobs that the caller had to see end before it could start this one.
        after: Vec<u64>,
        /// The processor time that the caller has used since then, such as for planning.
        driver_time: Duration,
    },
    /// A job began to run a stage. A stage whose output is there from an earlier job is not run,
    /// and a stage that has lost some of its output starts again.
    #[non_exhaustive]
    StageStarted {
        /// The job.
        job: u64,
        /// The stage's number in this context.
        stage: u64,
        /// The stage's last step.
        name: Arc<str>,
        /// What the stage's tasks read.
        kind: TaskKind,
        /// How many partitions the stage has.
        tasks: usize,
        /// The stages whose output this stage reads.
        parents: Vec<u64>,
    },
    /// An attempt at a task was given to a thread.
    #[non_exhaustive]
    TaskStarted {
        /// Which attempt.
        task: TaskInfo,
    },
    /// An attempt at a task ended, well or badly. When a straggler has a speculative attempt, the
    /// slower of the two is cancelled.
    #[non_exhaustive]
    TaskEnded {
        /// Which attempt.
        task: TaskInfo,
        /// What the attempt did.
        figures: TaskFigures,
        /// What each operator of a query did in the attempt, each before those that feed it.
        operators: Vec<OperatorFigures>,
        /// Why the attempt failed, if it did.
        error: Option<crate::Error>,
    },
    /// A stage is complete, or its job has ended.
    #[non_exhaustive]
    StageEnded {
        /// The job.
        job: u64,
        /// The stage's number in this context.
        stage: u64,
        /// The time since the stage started.
        duration: Duration,
        /// The sum over the stage's attempts since it started.
        figures: TaskFigures,
        /// What each operator of a query did in those of the attempts that succeeded, each before
        /// those that feed it.
        operators: Vec<OperatorFigures>,
    },
    /// An action ended, and none of its tasks still runs, but for the slower of two attempts.
    #[non_exhaustive]
    JobEnded {
        /// The job's number in this context.
        job: u64,
        /// The time since the job started.
        duration: Duration,
        /// The processor time that the caller used while the job ran, such as for writing its rows.
        driver_time: Duration,
        /// Why the job failed, if it did.
        error: Option<crate::Error>,
    },
    /// A reader has left something out, such as the half-written last line of a log. A context says
    /// each thing once.
    #[non_exhaustive]
    Warning {
        /// What was left out, and where.
        message: String,
    },
    /// More malformed records have been skipped, as the option `rejects` allows.
    #[non_exhaustive]
    RecordsRejected {
        /// The file that holds the skipped records.
        rejects: String,
        /// How many records the file holds so far.
        records: u64,
    },
    /// The rows of a query have been saved.
    #[non_exhaustive]
    RowsWritten {
        /// The path or the table, for people to read.
        target: String,
        /// How many rows were written.
        rows: u64,
        /// How many files hold them.
        files: usize,
    },
    /// The master `listen://` is ready for executors.
    #[non_exhaustive]
    Listening {
        /// The host and port.
        address: String,
        /// The private file that an executor must be able to read.
        credentials: PathBuf,
    },
    /// An executor process is ready for tasks.
    #[non_exhaustive]
    ExecutorJoined {
        /// The executor's number in this context. An executor that is restarted gets a new one.
        executor: u32,
        /// The name of the executor's machine.
        host: String,
        /// The executor's process id on its machine.
        process: u32,
        /// How many tasks the executor runs at once.
        threads: usize,
    },
    /// An executor keeps failing, or its peers cannot reach it. It gets no tasks for two minutes.
    #[non_exhaustive]
    ExecutorSetAside {
        /// The executor's number.
        executor: u32,
    },
    /// An executor has ended, or has stopped answering. What it held is computed again when it is
    /// needed.
    #[non_exhaustive]
    ExecutorLost {
        /// The executor's number.
        executor: u32,
        /// How the loss showed, for people to read.
        why: String,
    },
}

/// What a stage's tasks read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TaskKind {
    /// Only sources.
    Map,
    /// A shuffle.
    Reduce,
}

/// One attempt at one partition of one stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskInfo {
    /// The job that started the attempt.
    pub job: u64,
    /// The stage's number in this context.
    pub stage: u64,
    /// The stage's last step.
    pub stage_name: Arc<str>,
    /// What the task reads.
    pub kind: TaskKind,
    /// The partition.
    pub partition: usize,
    /// How many attempts at this task have failed in this job so far.
    pub attempt: u32,
    /// The executor that runs the attempt. Local threads are executor 0.
    pub executor: u32,
}

/// What one attempt did.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskFigures {
    /// How long the attempt ran.
    pub duration: Duration,
    /// The processor time of the attempt's thread, and of any threads that helped it.
    #[serde(default)]
    pub cpu_time: Duration,
    /// The part of `cpu_time` that went into broadcast tables and runtime filters. One attempt in a
    /// process builds each, on several threads, while the other tasks wait for it.
    #[serde(default)]
    pub shared_time: Duration,
    /// How long building those would have taken with a core for each thread.
    #[serde(default)]
    pub serial_time: Duration,
    /// Stored bytes read from files.
    pub bytes_read: u64,
    /// Records read from files.
    pub records_read: u64,
    /// Records found in the cache.
    pub cached_records_read: u64,
    /// Records read from shuffles.
    pub shuffle_records_read: u64,
    /// Records written to blocks: those of a shuffle, or of a result that is streamed. A query that
    /// encodes its output in the tasks packs many rows into each record of its result.
    pub shuffle_records_written: u64,
    /// The size in memory of the records written to blocks.
    pub shuffle_bytes_written: u64,
    /// Bytes written to the scratch folder: blocks and spills.
    pub disk_bytes_written: u64,
    /// The bytes of blocks that came from other executors, as they were sent.
    pub remote_bytes_read: u64,
}

/// What one operator of a query did in one attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OperatorFigures {
    /// A number that is the same in every task that runs this operator, and that orders the
    /// operators of a stage.
    pub id: u64,
    /// What the operator is, for people to read.
    pub name: String,
    /// How many more operators this operator's rows pass through.
    pub depth: usize,
    /// How many rows the operator gave.
    pub rows: u64,
    /// The time spent in the operator, without the operators that feed it.
    pub duration: Duration,
    /// The bytes that went to the scratch folder in that time, for lack of memory.
    pub spilled_bytes: u64,
}

impl OperatorFigures {
    #[doc(hidden)]
    pub fn new(
        id: u64,
        name: String,
        depth: usize,
        rows: u64,
        duration: Duration,
        spilled_bytes: u64,
    ) -> Self {
        Self {
            id,
            name,
            depth,
            rows,
            duration,
            spilled_bytes,
        }
    }
}

impl TaskFigures {
    pub(crate) fn add(&mut self, other: &Self) {
        self.duration += other.duration;
        self.cpu_time += other.cpu_time;
        self.shared_time += other.shared_time;
        self.serial_time += other.serial_time;
        self.bytes_read += other.bytes_read;
        self.records_read += other.records_read;
        self.cached_records_read += other.cached_records_read;
        self.shuffle_records_read += other.shuffle_records_read;
        self.shuffle_records_written += other.shuffle_records_written;
        self.shuffle_bytes_written += other.shuffle_bytes_written;
        self.disk_bytes_written += other.disk_bytes_written;
        self.remote_bytes_read += other.remote_bytes_read;
    }
}
