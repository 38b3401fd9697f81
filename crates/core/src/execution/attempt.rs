//! Running one attempt at a task on this thread, and reporting its end.

use std::{
    any::Any,
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    time::Instant,
};

use tracing::Span;

use super::{
    Driver, Task,
    effects::{Effects, collect_updates},
};
use crate::{
    Error, Result,
    events::{Event, TaskFigures, TaskInfo},
    lineage::unwound,
    scheduler::{AttemptId, Outcome},
};

thread_local! {
    static FORBIDS_ACTIONS: Cell<bool> = const { Cell::new(false) };
}

/// A failure that a test asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The attempt does nothing.
    AtStart,
    /// The attempt does all of its work, and its output must not count.
    AtEnd,
}

pub(crate) type Faults = Box<dyn Fn(&TaskInfo) -> Option<Fault> + Send + Sync>;

/// What a stage's tasks run. The output is a map output or a job's result.
pub(super) type Work = Arc<dyn Fn(&Task) -> Result<Output> + Send + Sync>;
pub(super) type Output = Box<dyn Any + Send>;

/// An attempt that is ready to run.
pub(crate) struct Assignment {
    pub(super) id: AttemptId,
    pub(super) task: Task,
    pub(super) work: Work,
    pub(super) job_span: Arc<Span>,
    pub(super) driver: Arc<Driver>,
}

/// How an attempt ended.
pub(super) struct Report {
    pub info: TaskInfo,
    pub result: Result<Output>,
    pub effects: Effects,
}

/// Runs a task or a listener. An action inside either would wait for the very thread that it blocks.
pub(super) fn without_actions<R>(work: impl FnOnce() -> R) -> R {
    let before = FORBIDS_ACTIONS.replace(true);
    let result = work();
    FORBIDS_ACTIONS.set(before);
    result
}

pub(super) fn forbids_actions() -> bool {
    FORBIDS_ACTIONS.get()
}

impl Assignment {
    pub fn run(self) {
        let Self { id, task, work, job_span, driver } = self;
        driver.listeners().deliver();
        let (info, started) = (task.info().clone(), Instant::now());
        let attempt = AssertUnwindSafe(|| {
            let fault = driver.fault(&info);
            let check =
                |point| if fault == Some(point) { Err(Error::Panic("an injected fault".into())) } else { Ok(()) };
            let output = check(Fault::AtStart).and_then(|()| traced(&job_span, &info, || work(&task)))?;
            check(Fault::AtEnd).map(|()| output)
        });
        let (result, updates) = collect_updates(|| without_actions(|| panic::catch_unwind(attempt)));
        let result = result.unwrap_or_else(|payload| Err(unwound(payload)));
        let (figures, lost_input, effects) = task.end();
        let outcome = match &result {
            Ok(_) => Outcome::Succeeded,
            Err(error) => lost_input.unwrap_or(Outcome::Failed { is_worth_retrying: error.is_worth_retrying() }),
        };
        driver.listeners().post(|| Event::TaskEnded {
            task: info.clone(),
            figures: TaskFigures { duration: started.elapsed(), ..figures },
            error: result.as_ref().err().cloned(),
        });
        driver.listeners().deliver();
        // Once the job has ended, nothing of it may be left on this thread.
        drop((work, job_span));
        driver.attempt_ended(id, outcome, Report { info, result, effects: Effects { updates, ..effects } });
        driver.listeners().deliver();
    }
}

/// Runs `work` in a span under its job's, with the subscriber that the job's caller had.
fn traced<R>(job: &Span, task: &TaskInfo, work: impl FnOnce() -> R) -> R {
    let Some(subscriber) = job.with_subscriber(|(_, subscriber)| subscriber.clone()) else { return work() };
    tracing::dispatcher::with_default(&subscriber, || {
        let TaskInfo { stage, partition, attempt, kind, .. } = *task;
        tracing::debug_span!(parent: job, "task", stage, step = &*task.stage_name, ?kind, partition, attempt)
            .in_scope(work)
    })
}
