//! The workers of this process that are waiting for a call.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fatwood_core::internal::Task;
use parking_lot::Mutex;

use super::{Interpreter, worker::Worker};
use crate::error::Result;

/// How long an idle worker may still be used. It ends by itself a minute later.
const MAX_IDLE_TIME: Duration = Duration::from_secs(540);

/// The idle workers, the one that was busy last at the end.
static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());

struct Idle {
    worker: Worker,
    since: Instant,
    /// The stage and the partition that it last worked for.
    task: (u64, usize),
}

/// A worker for `task`. If one has worked for that task before it is chosen, since it may hold an
/// iterator's state.
pub fn take(interpreter: &Arc<Interpreter>, task: &Task) -> Result<Worker> {
    let mut idle = IDLE.lock();
    idle.retain_mut(|idle| idle.since.elapsed() < MAX_IDLE_TIME && idle.worker.is_alive());

    let fits = |idle: &Idle| idle.worker.interpreter == *interpreter;
    let own = idle
        .iter()
        .rposition(|idle| fits(idle) && idle.task == (task.stage(), task.partition()));
    if let Some(position) = own.or_else(|| idle.iter().rposition(fits)) {
        return Ok(idle.remove(position).worker);
    }
    drop(idle);
    Worker::start(interpreter, task)
}

/// Keeps a worker whose call for `task` has ended.
pub fn give_back(worker: Worker, task: &Task) {
    IDLE.lock().push(Idle {
        worker,
        since: Instant::now(),
        task: (task.stage(), task.partition()),
    });
}

/// Ends the idle workers of a session or an application that has ended.
pub fn end_workers_of(owner: u64) {
    IDLE.lock()
        .retain(|idle| idle.worker.interpreter.owner != owner);
}
