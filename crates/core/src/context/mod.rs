//! The entry point: its settings, and where its tasks run.

mod branches;
mod builder;
mod group;
mod master;
mod pipes;
mod strict;

use std::{
    any::Any,
    fmt,
    sync::{Arc, atomic::AtomicUsize},
};

pub use builder::{ContextBuilder, EXECUTOR_WAIT, MAX_THREADS, default_memory, parse_size};
use fatwood_formats::{Input, Registry, Split};
use fatwood_shuffle::internal::Resources;
pub use group::JobGroup;
pub use master::{ClusterSettings, LAUNCH, Master, MasterKind};
use parking_lot::Mutex;

use crate::{
    Result,
    driver::{Capacity, Driver, TaskProgress},
    events::Event,
    lineage::{Node, Owner},
    scheduler::StageId,
};

/// A set of threads, here or in executor processes, that runs jobs. Cloning it is cheap, and any
/// thread may run actions on it.
///
/// ```
/// # use fatwood_core::prelude::*;
/// let cx = Context::builder().master("local[2]").memory(256 << 20).build()?;
/// assert_eq!(cx.range(0..100, cx.default_parallelism()).count()?, 100);
/// # Ok::<(), fatwood_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    driver: Arc<Driver>,
    formats: Registry,
    split_size: Option<u64>,
    pipes: Mutex<pipes::Pipes>,
    /// How many threads have been started for [branches](Context::run_branches), and have not ended.
    branch_threads: AtomicUsize,
}

impl Context {
    /// A context with the default settings: on all cores, unless `FATWOOD_MASTER` names another
    /// [master](ContextBuilder::master).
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

    /// The formats that the context reads and writes.
    pub fn formats(&self) -> &Registry {
        &self.0.formats
    }

    /// Cancels every running job. The context stays usable. To cancel one action, start it with
    /// [`Rdd::spawn`].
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

    /// The memory and disk of the driver's process.
    #[doc(hidden)]
    pub fn resources(&self) -> &Arc<Resources> {
        self.driver().resources()
    }

    /// What the executors can run.
    #[doc(hidden)]
    pub fn capacity(&self) -> Capacity {
        self.driver().capacity()
    }

    /// Tells the listeners of a query's plan, which is made only if there are any.
    #[doc(hidden)]
    pub fn announce_plan(&self, plan: impl FnOnce() -> String) {
        self.driver()
            .announce(|| Event::QueryPlanned { plan: plan() });
    }

    /// Tells the listeners how a query's plan has changed.
    #[doc(hidden)]
    pub fn announce_decision(&self, rule: &'static str, decision: String) {
        self.driver()
            .announce(|| Event::QueryAdapted { rule, decision });
    }

    /// Tells the listeners that about so many `rows` of the output of `stage` have one `key`.
    #[doc(hidden)]
    pub fn announce_hot_key(&self, stage: u64, key: String, rows: u64, total_rows: u64) {
        self.driver().announce_now(Event::HotKeyFound {
            stage,
            key,
            rows,
            total_rows,
        });
    }

    /// Does `work`, and tells the listeners that its jobs are those of the statement `name`.
    #[doc(hidden)]
    pub fn in_statement<R>(&self, name: String, text: String, work: impl FnOnce() -> R) -> R {
        self.driver()
            .announce_now(Event::StatementStarted { name, text });
        let result = work();
        self.driver().announce_now(Event::StatementEnded {});
        result
    }

    /// Whether events are written to a log, from which a report may be made.
    #[doc(hidden)]
    pub fn has_event_log(&self) -> bool {
        self.driver().has_event_log()
    }

    /// Tells the listeners of something that the user must know.
    #[doc(hidden)]
    pub fn warn(&self, message: String) {
        self.driver().announce_warning(message);
    }

    /// Tells the listeners that so many rows have been saved to `target`, in so many files.
    #[doc(hidden)]
    pub fn announce_write(&self, target: String, rows: u64, files: usize) {
        self.driver().announce_now(Event::RowsWritten {
            target,
            rows,
            files,
        });
    }

    /// Each attempt that is running in this process.
    #[doc(hidden)]
    pub fn running(&self) -> Vec<TaskProgress> {
        self.driver().running()
    }

    /// The splits of `input`, at the size that this context is set to.
    #[doc(hidden)]
    pub fn splits(&self, input: &Input) -> Result<Vec<Split>> {
        let size = match self.0.split_size {
            Some(chosen) => chosen,
            None => input.default_split_size(self.capacity().query_slots),
        };
        Ok(input.splits(size)?)
    }

    pub(crate) fn driver(&self) -> &Arc<Driver> {
        &self.0.driver
    }

    /// This context as the owner of a node of lineage.
    pub(crate) fn as_owner(&self) -> Arc<dyn Owner> {
        self.0.clone()
    }

    /// The context that owns `node`.
    pub(crate) fn of(node: &Node) -> Self {
        let owner: Arc<dyn Any + Send + Sync> = node.owner.clone();
        Self(owner.downcast().expect("only a context owns lineage"))
    }
}

impl Owner for Shared {
    fn new_stage(&self) -> StageId {
        self.driver.new_stage()
    }

    fn release_stage(&self, stage: StageId) {
        self.driver.release_stage(stage);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.driver.resources().scratch.remove();
        if let Some(executors) = self.driver.executors() {
            executors.stop();
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({} tasks at once)", self.default_parallelism())
    }
}
