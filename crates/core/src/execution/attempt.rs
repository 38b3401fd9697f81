//! Running one attempt at a task on this thread.

use std::{cell::Cell, time::Instant};

use fatwood_shuffle::internal::disk_bytes_of_thread;
use serde::{Deserialize, Serialize};
use tracing::Span;

use super::{
    Output, Task,
    effects::{Effects, collect_updates},
};
use crate::{
    Error, Result,
    events::{TaskFigures, TaskInfo},
    lineage::caught,
    scheduler::LostInput,
};

thread_local! {
    static FORBIDS_ACTIONS: Cell<bool> = const { Cell::new(false) };
}

/// A failure that a test asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The attempt does nothing.
    AtStart,
    /// The attempt does all of its work, and its output must not count.
    AtEnd,
}

pub(crate) type Faults = Box<dyn Fn(&TaskInfo) -> Option<Fault> + Send + Sync>;

/// How an attempt ended.
pub(crate) struct Ended {
    pub result: Result<Output>,
    pub lost_input: Option<LostInput>,
    pub figures: TaskFigures,
    pub effects: Effects,
}

impl Ended {
    /// For an attempt of which nothing more will be heard.
    pub fn with(error: Error) -> Self {
        Self {
            result: Err(error),
            lost_input: None,
            figures: TaskFigures::default(),
            effects: Effects::default(),
        }
    }
}

pub(crate) fn attempt(task: Task, work: impl FnOnce(&Task) -> Result<Output>) -> Ended {
    let started = Instant::now();
    let written = disk_bytes_of_thread();
    let check = |point| {
        if task.fault() == Some(point) {
            Err(Error::Panic("an injected fault".into()))
        } else {
            Ok(())
        }
    };
    let run = || {
        let output = check(Fault::AtStart).and_then(|()| work(&task))?;
        check(Fault::AtEnd).map(|()| output)
    };
    let (result, updates) = collect_updates(|| without_actions(|| caught(run)));
    task.record(|figures| figures.disk_bytes_written += disk_bytes_of_thread() - written);
    let (figures, lost_input, effects) = task.end();
    let figures = TaskFigures {
        duration: started.elapsed(),
        ..figures
    };
    let effects = Effects { updates, ..effects };
    Ended {
        result,
        lost_input,
        figures,
        effects,
    }
}

/// Runs a task or a listener. An action inside either would wait for the very thread that it
/// blocks.
pub(super) fn without_actions<R>(work: impl FnOnce() -> R) -> R {
    let before = FORBIDS_ACTIONS.replace(true);
    let result = work();
    FORBIDS_ACTIONS.set(before);
    result
}

pub(super) fn forbids_actions() -> bool {
    FORBIDS_ACTIONS.get()
}

/// Runs `work` in a span under its job's, with the subscriber that the job's caller had.
pub(super) fn traced<R>(job: &Span, task: &TaskInfo, work: impl FnOnce() -> R) -> R {
    let Some(subscriber) = job.with_subscriber(|(_, subscriber)| subscriber.clone()) else {
        return work();
    };
    tracing::dispatcher::with_default(&subscriber, || {
        let TaskInfo {
            stage,
            partition,
            attempt,
            kind,
            ..
        } = *task;
        tracing::debug_span!(parent: job, "task", stage, step = &*task.stage_name, ?kind, partition, attempt)
            .in_scope(work)
    })
}
