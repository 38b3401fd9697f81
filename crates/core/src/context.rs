//! The entry point, and its settings.

use std::{env, fmt, num::NonZero, path::PathBuf, sync::Arc, thread};

use fatwood_formats::Registry;
use fatwood_shuffle::{
    Codec,
    internal::{MemoryBudget, Resources, Scratch},
};

use crate::{
    Error, Result,
    events::{Event, TaskInfo},
    execution::{Driver, Fault, Faults, Listeners, Threads},
};

const MAX_THREADS: usize = 4096;

/// A set of executor threads with one memory budget. Cloning it is cheap, and any thread may run actions on it.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    driver: Arc<Driver>,
    formats: Registry,
    split_size: Option<u64>,
}

/// The settings of a [`Context`].
#[derive(Default)]
#[must_use]
pub struct ContextBuilder {
    threads: Option<usize>,
    memory: Option<u64>,
    local_dir: Option<PathBuf>,
    attempts: Option<u32>,
    split_size: Option<u64>,
    shuffle_to_disk: bool,
    formats: Registry,
    codec: Codec,
    listeners: Listeners,
    faults: Option<Faults>,
}

impl Context {
    /// A context on all cores, with the default settings.
    pub fn local() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// How many tasks run at once.
    #[doc(alias = "defaultParallelism")]
    pub fn default_parallelism(&self) -> usize {
        self.driver().slots()
    }

    /// The formats that it reads and writes.
    pub fn formats(&self) -> &Registry {
        &self.0.formats
    }

    /// Cancels every running job. The context stays usable. To cancel one action, start it with [`Rdd::spawn`].
    ///
    /// [`Rdd::spawn`]: crate::Rdd::spawn
    #[doc(alias = "cancelAllJobs")]
    pub fn cancel_all(&self) {
        self.driver().cancel_all();
    }

    /// Cancels every running job, and every later one.
    pub fn stop(&self) {
        self.driver().stop();
    }

    #[doc(hidden)]
    pub fn resources(&self) -> &Arc<Resources> {
        self.driver().resources()
    }

    /// The splits of `input`, at the size that this context is set to.
    pub fn splits(&self, input: &fatwood_formats::Input) -> Result<Vec<fatwood_formats::Split>> {
        Ok(input.splits(self.0.split_size.unwrap_or_else(|| input.default_split_size(self.default_parallelism())))?)
    }

    pub(crate) fn driver(&self) -> &Arc<Driver> {
        &self.0.driver
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.driver.resources().scratch.remove();
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context(local[{}])", self.default_parallelism())
    }
}

impl ContextBuilder {
    /// How many tasks run at once. The default is the number of cores.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The bytes that shuffles, sorts and aggregations may hold before they spill.
    ///
    /// The default is `FATWOOD_MEMORY` (such as `4GiB`), or else 60% of the machine's or its cgroup's memory.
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

    /// The stored bytes that one task reads. The default gives each thread several tasks, of 1 to 128 MiB each.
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

    /// Replaces the built-in set of formats.
    pub fn formats(mut self, formats: Registry) -> Self {
        self.formats = formats;
        self
    }

    /// Adds a function that hears every [`Event`], in order. It runs on the engine's threads, so it should be quick.
    pub fn listener(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listeners.add(Box::new(listener));
        self
    }

    /// Lets a test choose attempts to fail.
    #[doc(hidden)]
    pub fn faults(mut self, choose: impl Fn(&TaskInfo) -> Option<Fault> + Send + Sync + 'static) -> Self {
        self.faults = Some(Box::new(choose));
        self
    }

    /// Starts the threads.
    pub fn build(self) -> Result<Context> {
        let threads = self.threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZero::get));
        let attempts = self.attempts.unwrap_or(4);
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::Invalid(format!("the number of threads must be from 1 to {MAX_THREADS}")));
        }
        if attempts == 0 || self.split_size == Some(0) {
            return Err(Error::Invalid("the number of attempts and the split size must be at least 1".into()));
        }
        let memory = self.memory.map_or_else(default_memory, Ok)?;
        let resources = Resources {
            budget: MemoryBudget::new(usize::try_from(memory).unwrap_or(usize::MAX), threads),
            scratch: Scratch::new(self.local_dir.unwrap_or_else(env::temp_dir)),
            always_to_disk: self.shuffle_to_disk,
            codec: self.codec,
        };
        let driver = Driver::new(Box::new(Threads::start(threads)?), resources, attempts, self.listeners, self.faults);
        Ok(Context(Arc::new(Shared { driver, formats: self.formats, split_size: self.split_size })))
    }
}

/// Reads a size such as `512MB` or `4GiB`. A bare number is bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64()).map_err(|_| Error::Invalid(format!("'{text}' is not a size, such as 512MB or 4GiB")))
}

fn default_memory() -> Result<u64> {
    if let Some(text) = env::var_os("FATWOOD_MEMORY").filter(|text| !text.is_empty()) {
        return parse_size(&text.to_string_lossy()).map_err(|error| Error::Invalid(format!("FATWOOD_MEMORY: {error}")));
    }
    let unknown = |cause| Error::Invalid(format!("cannot tell how much memory there is ({cause}); set FATWOOD_MEMORY"));
    let mut system = sysinfo::System::new().map_err(unknown)?;
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    Ok(system.cgroup_limits().map_or(system.total_memory(), |cgroup| cgroup.total_memory) / 10 * 6)
}
