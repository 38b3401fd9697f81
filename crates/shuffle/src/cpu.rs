//! The processor time of a thread, which unlike the clock stands still while the thread waits.

use std::{cell::Cell, time::Duration};

use rustix::time::{ClockId, clock_gettime};

thread_local! {
    static SHARED_WORK: Cell<SharedWork> = Cell::default();
}

/// What a task has spent on things that it builds for all the tasks of its stage, with the help of
/// other threads.
#[derive(Clone, Copy, Default)]
pub struct SharedWork {
    /// The processor time of the task's own thread.
    pub own: Duration,
    /// The processor time of its helpers.
    pub helpers: Duration,
    /// How long it would have taken with a core for each thread.
    pub serial: Duration,
}

impl SharedWork {
    /// Adds this to what the thread's task has spent.
    pub fn record(self) {
        let before = SHARED_WORK.get();
        SHARED_WORK.set(Self {
            own: before.own + self.own,
            helpers: before.helpers + self.helpers,
            serial: before.serial + self.serial,
        });
    }

    /// What this thread has recorded since the last call.
    pub fn take() -> Self {
        SHARED_WORK.take()
    }
}

/// The processor time that this thread has used since it started.
pub fn cpu_time_of_thread() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::try_from(time).unwrap_or_default()
}
