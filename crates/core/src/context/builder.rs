//! A context's settings, and their defaults.

use std::{env, num::NonZero, path::PathBuf, process, sync::Arc, thread, time::Duration};

use fatwood_formats::{InputFormat, OutputFormat, Registry};
use fatwood_shuffle::Codec;
use parking_lot::Mutex;
use sysinfo::{MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use super::{
    ClusterSettings, Context, LAUNCH, Master, MasterKind, Shared,
    strict::{InProcessExecutor, LOCAL_EXECUTOR},
};
use crate::{
    Error, Result,
    driver::{Backend, Driver, DriverEndpoint, FaultInjector, Listeners, Progress},
    events::{Event, TaskInfo, log::EventLog},
    executor::Threads,
    protocol::Fault,
};

/// The most threads that one process may have.
pub const MAX_THREADS: usize = 4096;
/// How long a driver and an executor wait for each other by default.
pub const EXECUTOR_WAIT: Duration = Duration::from_secs(60);
const EXECUTOR_TIMEOUT: Duration = Duration::from_secs(20);
/// Far longer timeouts overflow when they are added to the clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
const DEFAULT_ATTEMPTS: u32 = 4;

/// The settings of a [`Context`].
#[derive(Default)]
#[must_use]
pub struct ContextBuilder {
    master: Option<String>,
    threads: Option<usize>,
    executor_timeout: Option<Duration>,
    executor_wait: Option<Duration>,
    memory: Option<u64>,
    local_dir: Option<PathBuf>,
    attempts: Option<u32>,
    split_size: Option<u64>,
    shuffle_to_disk: bool,
    formats: Registry,
    codec: Codec,
    listeners: Listeners,
    event_log: Option<PathBuf>,
    faults: Option<FaultInjector>,
}

impl std::fmt::Debug for ContextBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ContextBuilder").finish_non_exhaustive()
    }
}

impl ContextBuilder {
    /// Where tasks run. The default is `FATWOOD_MASTER`, or else `local`.
    ///
    /// | Master | Tasks run |
    /// |---|---|
    /// | `local[THREADS]` | On this process's threads |
    /// | `local-strict[THREADS]` | There too, but what a cluster would refuse is refused |
    /// | `local-cluster[PROCESSES,THREADS]` | In processes on this machine |
    /// | `ray[EXECUTORS,THREADS]`, `slurm[EXECUTORS,THREADS]` | In processes that Ray or Slurm places |
    /// | `listen://HOST:PORT` | In processes that something else starts |
    ///
    /// The brackets may be left out. The last three rows need `fatwood_cluster::init()` at the top
    /// of `main`.
    #[doc(alias = "setMaster")]
    pub fn master(mut self, master: impl Into<String>) -> Self {
        self.master = Some(master.into());
        self
    }

    /// How long an executor may be silent before it is given up. The default is 20 seconds.
    pub fn executor_timeout(mut self, timeout: Duration) -> Self {
        self.executor_timeout = Some(timeout);
        self
    }

    /// How long to wait while there is no executor, at the start or later. The default is 60
    /// seconds.
    pub fn executor_wait(mut self, timeout: Duration) -> Self {
        self.executor_wait = Some(timeout);
        self
    }

    /// How many tasks one process runs at once, unless the master says. The default is the number
    /// of its cores. Queries run no more than one task for each 64 MiB of [memory](Self::memory),
    /// or two if that is more.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The bytes that shuffles, sorts and aggregations may hold in each process before they spill.
    ///
    /// The default is `FATWOOD_MEMORY` (such as `4GiB`), or else 60% of the machine's or its
    /// cgroup's memory, which the executors on one machine share.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// Where shuffle and spill files go. The default is the system's temporary folder.
    pub fn local_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.local_dir = Some(folder.into());
        self
    }

    /// How often a task is tried before its job fails. The default is 4.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.attempts = Some(attempts);
        self
    }

    /// The stored bytes that one task reads. The default gives each thread several tasks, of 1 to
    /// 128 MiB each.
    pub fn split_size(mut self, bytes: u64) -> Self {
        self.split_size = Some(bytes);
        self
    }

    /// Writes every shuffle block to disk, even while the budget has room.
    pub fn shuffle_to_disk(mut self, always: bool) -> Self {
        self.shuffle_to_disk = always;
        self
    }

    /// How records are encoded. The default is [`Codec::Compact`].
    pub fn codec(mut self, codec: Codec) -> Self {
        self.codec = codec;
        self
    }

    /// Adds a format to read, whose fields are its defaults.
    pub fn input_format(mut self, format: impl InputFormat) -> Self {
        self.formats.add_input(format);
        self
    }

    /// Adds a format to write, whose fields are its defaults.
    pub fn output_format(mut self, format: impl OutputFormat) -> Self {
        self.formats.add_output(format);
        self
    }

    /// Replaces the set of formats, as with one that has [loaded plugins](Registry::load_plugin).
    ///
    /// Formats that were added before this call are dropped.
    pub fn formats(mut self, formats: Registry) -> Self {
        self.formats = formats;
        self
    }

    /// Adds a function that hears every [`Event`], in order. It runs on the engine's threads, so it
    /// should be quick.
    pub fn listener(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listeners.add(Box::new(listener));
        self
    }

    /// Writes every [`Event`] to a file as JSON Lines, which `fatwood report` turns into a page.
    ///
    /// It replaces an earlier log, and no other file. A job whose events cannot be written fails.
    pub fn event_log(mut self, path: impl Into<PathBuf>) -> Self {
        self.event_log = Some(path.into());
        self
    }

    /// Lets a test choose attempts to fail.
    #[doc(hidden)]
    pub fn faults(
        mut self,
        choose: impl Fn(&TaskInfo) -> Option<Fault> + Send + Sync + 'static,
    ) -> Self {
        self.faults = Some(Box::new(choose));
        self
    }

    /// Starts the threads. On a cluster it starts the executors, and waits until some have joined.
    pub fn build(mut self) -> Result<Context> {
        let master = self.parsed_master()?;
        let settings = self.cluster_settings(&master)?;
        let attempts = self.attempts.unwrap_or(DEFAULT_ATTEMPTS);
        let threads = match settings.threads {
            Some(chosen) => chosen,
            None => thread::available_parallelism().map_or(1, NonZero::get),
        };
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::Invalid(format!(
                "the number of threads must be from 1 to {MAX_THREADS}"
            )));
        }
        if attempts == 0
            || self.split_size == Some(0)
            || settings.executor_timeout.is_zero()
            || settings.executor_wait.is_zero()
        {
            return Err(Error::Invalid(
                "the number of attempts, the split size and timeouts must be above zero".into(),
            ));
        }

        let memory = match settings.memory {
            Some(chosen) => chosen,
            None => default_memory()?,
        };
        let resources = settings.resources(memory, threads);
        if let Some(path) = &self.event_log {
            self.listeners.add_log(EventLog::create(path)?);
        }
        let driver = Driver::new(resources, attempts, self.listeners, self.faults);
        driver.set_backend(start_backend(&driver, master, settings, threads)?);
        // What this thread has done so far is no part of any job.
        driver.resume(Progress::default());

        Ok(Context(Arc::new(Shared {
            driver,
            formats: self.formats,
            split_size: self.split_size,
            pipes: Mutex::default(),
            branch_threads: 0.into(),
        })))
    }

    fn parsed_master(&self) -> Result<Master> {
        if let Some(chosen) = &self.master {
            return chosen.parse();
        }
        match variable("FATWOOD_MASTER") {
            Some(text) => text
                .parse()
                .map_err(|error| Error::Invalid(format!("FATWOOD_MASTER: {error}"))),
            None => "local".parse(),
        }
    }

    fn cluster_settings(&self, master: &Master) -> Result<ClusterSettings> {
        let mut memory = self.memory;
        if memory.is_none()
            && let Some(text) = variable("FATWOOD_MEMORY")
        {
            let bytes = parse_size(&text)
                .map_err(|error| Error::Invalid(format!("FATWOOD_MEMORY: {error}")))?;
            memory = Some(bytes);
        }
        let executor_timeout = self.executor_timeout.unwrap_or(EXECUTOR_TIMEOUT);
        let executor_wait = self.executor_wait.unwrap_or(EXECUTOR_WAIT);
        Ok(ClusterSettings {
            threads: master.threads.or(self.threads),
            memory,
            local_dir: self.local_dir.clone(),
            shuffle_to_disk: self.shuffle_to_disk,
            codec: self.codec,
            executor_timeout: executor_timeout.min(MAX_TIMEOUT),
            executor_wait: executor_wait.min(MAX_TIMEOUT),
        })
    }
}

/// Starts the threads or the executors that `master` names.
fn start_backend(
    driver: &Arc<Driver>,
    master: Master,
    settings: ClusterSettings,
    threads: usize,
) -> Result<Backend> {
    let endpoint = DriverEndpoint::new(driver);
    let resources = driver.resources();
    if matches!(master.kind, MasterKind::Local | MasterKind::Strict) {
        driver.add_executor(LOCAL_EXECUTOR, threads, resources.budget.limit());
    }
    match master.kind {
        MasterKind::Local => Ok(Backend::Threads(Threads::start(threads)?)),
        MasterKind::Strict => {
            let executor = InProcessExecutor::start(endpoint, threads, resources.clone())?;
            Ok(Backend::Executors(executor))
        }
        _ => {
            let Some(launch) = LAUNCH.get() else {
                return Err(Error::Cluster(
                    "this master needs the crate fatwood-cluster, and fatwood_cluster::init() at \
                     the top of main"
                        .into(),
                ));
            };
            Ok(Backend::Executors(launch(master, settings, endpoint)?))
        }
    }
}

/// The value of an environment variable, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    env::var_os(name)
        .filter(|text| !text.is_empty())
        .map(|text| text.to_string_lossy().into())
}

/// Reads a size such as `512MB` or `4GiB`. A bare number is bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    match text.trim().parse::<bytesize::ByteSize>() {
        Ok(size) => Ok(size.as_u64()),
        Err(_) => Err(Error::Invalid(format!(
            "'{text}' is not a size, such as 512MB or 4GiB"
        ))),
    }
}

/// 60% of the machine's memory, or of the least limit on this process's cgroup and those above it.
pub fn default_memory() -> Result<u64> {
    let mut system = System::new().map_err(|cause| {
        Error::Invalid(format!(
            "cannot tell how much memory there is ({cause}); set FATWOOD_MEMORY"
        ))
    })?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let this_process = Pid::from_u32(process::id());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[this_process]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let total = match system
        .process(this_process)
        .and_then(Process::cgroup_limits)
    {
        Some(cgroup) => cgroup.total_memory,
        None => system.total_memory(),
    };
    Ok(total / 10 * 6)
}
