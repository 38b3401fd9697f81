//! The side that decides. The driver tells the [scheduler](crate::scheduler) what has happened, and
//! carries out its commands.
//!
//! The driver has no thread of its own: whichever thread has news takes its lock and does the work.
//! That is a caller that submits a job or takes a result, a thread whose attempt has ended, or the
//! transport that calls the [`DriverEndpoint`]. No code of the user's runs under that lock, not
//! even a destructor.

mod caller;
mod capacity;
mod commands;
mod endpoint;
mod jobs;
mod launch;
mod ledger;
mod listeners;
mod remote_attempt;
mod request;
mod state;

use std::{
    any::Any,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

pub(crate) use caller::Progress;
pub use capacity::Capacity;
pub use endpoint::{DriverEndpoint, ExecutorInfo};
use fatwood_formats::internal::{News, Notes};
use fatwood_shuffle::internal::Resources;
pub(crate) use listeners::Listeners;
use parking_lot::{Condvar, Mutex};
pub(crate) use request::{Cancellation, JobRequest};
use state::{Place, State};

use crate::{
    Result,
    events::{self, TaskFigures, TaskInfo},
    executor::Threads,
    protocol::{Executors, Fault},
    scheduler::{Event, ExecutorId, StageId},
};

/// Runs the jobs of one context.
pub(crate) struct Driver {
    state: Mutex<State>,
    /// Wakes the callers that wait for a result, or for the end of a job.
    job_progress: Condvar,
    /// The stages of dropped shuffles. They have their own lock, since a shuffle may be dropped
    /// anywhere.
    released_stages: Mutex<Vec<StageId>>,
    /// The readers' notes that the user has been told of. Telling writes files, so they have their
    /// own lock too.
    published_notes: Mutex<Notes>,
    next_stage: AtomicU64,
    /// Executors may join before this is set, but no job starts.
    backend: OnceLock<Backend>,
    resources: Arc<Resources>,
    listeners: Listeners,
    faults: Option<FaultInjector>,
    started: Instant,
}

/// Where tasks run.
pub(crate) enum Backend {
    /// On this process's threads, with nothing encoded.
    Threads(Threads),
    /// On executors, which are sent each stage as a package.
    Executors(Arc<dyn Executors>),
}

/// A test's choice of the attempts that fail.
pub(crate) type FaultInjector = Box<dyn Fn(&TaskInfo) -> Option<Fault> + Send + Sync>;

/// An attempt that is running in this process.
pub struct TaskProgress {
    /// The task that is attempted.
    pub task: TaskInfo,
    /// What the attempt has done so far.
    pub figures: TaskFigures,
    /// The size of the splits that it has opened so far.
    pub bytes_in_splits: u64,
}

/// Values that must be dropped only after the lock is released, since that may run the user's code.
type Discarded = Vec<Box<dyn Any + Send>>;

impl Driver {
    pub fn new(
        resources: Resources,
        max_attempts: u32,
        listeners: Listeners,
        faults: Option<FaultInjector>,
    ) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State::new(max_attempts)),
            job_progress: Condvar::new(),
            released_stages: Mutex::default(),
            published_notes: Mutex::default(),
            next_stage: AtomicU64::new(0),
            backend: OnceLock::new(),
            resources: Arc::new(resources),
            listeners,
            faults,
            started: Instant::now(),
        })
    }

    /// Sets where tasks run. This is called once, before any job.
    pub fn set_backend(&self, backend: Backend) {
        self.backend.get_or_init(|| backend);
    }

    /// The way to the executors. `None` when tasks run on this process's threads, as they are.
    pub fn executors(&self) -> Option<&Arc<dyn Executors>> {
        match self.backend.get()? {
            Backend::Executors(executors) => Some(executors),
            Backend::Threads(_) => None,
        }
    }

    /// Starts to give tasks to an executor, whose `slots` share a budget of `memory` bytes.
    pub fn add_executor(self: &Arc<Self>, executor: ExecutorId, slots: usize, memory: usize) {
        self.change(|state, discarded| {
            state.add_executor(executor, Capacity::of_executor(slots, memory));
            let joined = Event::ExecutorJoined {
                executor,
                slots,
                memory,
            };
            self.apply(state, joined, discarded);
        });
    }

    /// How many tasks run at once.
    pub fn slots(&self) -> usize {
        self.state.lock().capacity().slots.max(1)
    }

    /// What the executors can run.
    pub fn capacity(&self) -> Capacity {
        self.state.lock().capacity()
    }

    /// The memory and disk of this process.
    pub fn resources(&self) -> &Arc<Resources> {
        &self.resources
    }

    /// An id for a new stage, which is higher than all before it.
    pub fn new_stage(&self) -> StageId {
        self.next_stage.fetch_add(1, Relaxed)
    }

    /// Notes that a shuffle has been dropped. The scheduler hears of it when the next job starts.
    pub fn release_stage(&self, stage: StageId) {
        self.released_stages.lock().push(stage);
    }

    /// Each attempt that is running in this process.
    pub fn running(&self) -> Vec<TaskProgress> {
        let mut attempts = Vec::new();
        for running in self.state.lock().running.values() {
            if let Place::Local(task) = &running.place {
                attempts.push(TaskProgress {
                    task: running.info.clone(),
                    figures: task.figures(),
                    bytes_in_splits: task.bytes_in_splits(),
                });
            }
        }
        attempts
    }

    /// Queues an event for the listeners. The event is made only if there are any.
    pub fn announce(&self, make_event: impl FnOnce() -> events::Event) {
        if !self.listeners.is_empty() {
            // Making it may be slow, so that happens before the listeners' queue is locked.
            let event = make_event();
            self.listeners.post(|| event);
        }
    }

    /// Tells the listeners of something outside any job, which is heard at once.
    pub fn announce_now(&self, event: events::Event) {
        self.listeners.post(|| event);
        self.listeners.deliver();
    }

    pub fn has_event_log(&self) -> bool {
        self.listeners.has_log()
    }

    /// Gives a warning from outside any job, which is heard at once.
    pub fn announce_warning(&self, message: String) {
        self.warn(message);
        self.listeners.deliver();
    }

    fn warn(&self, message: String) {
        tracing::warn!("{message}");
        self.listeners.post(|| events::Event::Warning { message });
    }

    /// Tells the user what readers have left out, and writes the rejected records.
    fn publish(&self, notes: Vec<Notes>) -> Result<()> {
        for news in self.published_notes.lock().publish(notes)? {
            match news {
                News::Warning(message) => self.warn(message),
                News::Rejects(rejects, records) => {
                    tracing::warn!(rejects, records, "malformed records were skipped");
                    self.listeners
                        .post(|| events::Event::RecordsRejected { rejects, records });
                }
            }
        }
        Ok(())
    }

    /// Runs `change` under the lock, and then fills the free slots.
    fn change<R>(self: &Arc<Self>, change: impl FnOnce(&mut State, &mut Discarded) -> R) -> R {
        // This is declared before the guard, and so is dropped after it.
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        let outcome = change(&mut state, &mut discarded);
        self.fill_slots(&mut state);
        outcome
    }
}
