//! Running one attempt at a task on this thread.

use std::{
    cell::{Cell, RefCell},
    time::Instant,
};

use fatwood_shuffle::internal::{SharedWork, cpu_time_of_thread, disk_bytes_of_thread};

use super::{Effects, Output, Task, effects::collect_updates};
use crate::{
    Error, Result, events::TaskFigures, protocol::Fault, scheduler::LostInput, step::caught,
};

thread_local! {
    static FORBIDS_ACTIONS: Cell<bool> = const { Cell::new(false) };
    static PARTITION: Cell<usize> = const { Cell::new(0) };
    static RUNNING: RefCell<Option<Task>> = const { RefCell::new(None) };
}

/// How an attempt ended.
pub(crate) struct AttemptResult {
    pub output: Result<Output>,
    /// The first map output that the attempt could not read.
    pub lost_input: Option<LostInput>,
    pub figures: TaskFigures,
    pub effects: Effects,
}

impl AttemptResult {
    /// The result of an attempt of which nothing is known but `error`.
    pub fn failure(error: Error) -> Self {
        Self {
            output: Err(error),
            lost_input: None,
            figures: TaskFigures::default(),
            effects: Effects::default(),
        }
    }
}

/// Runs `work` as `task`. A panic becomes an error. Asking for the processor time is a good part of
/// the cost of an empty task, so that is done only if the attempt `is_watched`.
pub(crate) fn run_attempt(
    task: Task,
    is_watched: bool,
    work: impl FnOnce(&Task) -> Result<Output>,
) -> AttemptResult {
    let started = Instant::now();
    let cpu_time_before = is_watched.then(cpu_time_of_thread);
    let written_before = disk_bytes_of_thread();
    PARTITION.set(task.partition());

    let run = || {
        fail_if_injected(&task, Fault::AtStart)?;
        let output = work(&task)?;
        fail_if_injected(&task, Fault::AtEnd)?;
        Ok(output)
    };
    RUNNING.set(Some(task.clone()));
    let (output, updates) = collect_updates(|| without_actions(|| caught(run)));
    RUNNING.set(None);

    let mut effects = task.take_effects();
    effects.updates = updates;
    let mut figures = task.figures();
    figures.disk_bytes_written += disk_bytes_of_thread() - written_before;
    figures.duration = started.elapsed();
    let shared = SharedWork::take();
    if let Some(before) = cpu_time_before {
        figures.cpu_time = cpu_time_of_thread() - before + shared.helpers;
        figures.shared_time = shared.own + shared.helpers;
        figures.serial_time = shared.serial;
    }
    AttemptResult {
        output,
        lost_input: task.lost_input(),
        figures,
        effects,
    }
}

/// The partition of the attempt that this thread is running, for the errors of code that is not
/// given its task. It is 0 on a thread that runs none.
pub fn partition_of_thread() -> usize {
    PARTITION.get()
}

/// The attempt that this thread is running, for code that is not given its task.
pub fn task_of_thread() -> Option<Task> {
    RUNNING.with_borrow(Clone::clone)
}

fn fail_if_injected(task: &Task, point: Fault) -> Result<()> {
    if task.fault() == Some(point) {
        return Err(Error::Panic("an injected fault".into()));
    }
    Ok(())
}

/// Runs a task or a listener. An action inside either would wait for the very thread that it
/// blocks, so it is refused.
pub(crate) fn without_actions<R>(work: impl FnOnce() -> R) -> R {
    let before = FORBIDS_ACTIONS.replace(true);
    let result = work();
    FORBIDS_ACTIONS.set(before);
    result
}

/// Whether this thread is inside [`without_actions`].
pub(crate) fn forbids_actions() -> bool {
    FORBIDS_ACTIONS.get()
}
