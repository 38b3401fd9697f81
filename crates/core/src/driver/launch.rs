//! Starting the attempts that the scheduler gives to free slots.

use std::sync::Arc;

use tracing::Span;

use super::{
    Backend, Driver,
    remote_attempt::RemoteAttempt,
    state::{Place, RunningAttempt, State, alive},
};
use crate::{
    events::{TaskInfo, TaskKind},
    executor::{Task, Threads, run_attempt},
    lineage::preferences,
    protocol::{Executors, Fault, Order, TaskDescription},
    scheduler::{Attempt, AttemptId},
};

impl Driver {
    /// Launches an attempt in each free slot, as long as there are tasks that can run.
    pub(super) fn fill_slots(self: &Arc<Self>, state: &mut State) {
        let preferences_of = |stage| match state.jobs.get(&stage) {
            Some(active) => preferences(&active.request.last, &state.machines),
            None => preferences(alive(&state.shuffles[&stage]).map_side(), &state.machines),
        };
        for attempt in state.scheduler.launch(preferences_of) {
            self.launch(state, attempt);
        }
    }

    fn launch(self: &Arc<Self>, state: &mut State, attempt: Attempt) {
        let stage_name = match state.shuffle(attempt.stage) {
            Some(shuffle) => shuffle.map_side().site.name.clone(),
            None => state.jobs[&attempt.job].request.last.site.name.clone(),
        };
        let (tasks, parents) = state.scheduler.shape(attempt.stage);
        let kind = if parents.is_empty() {
            TaskKind::Map
        } else {
            TaskKind::Reduce
        };
        let info = TaskInfo {
            job: attempt.job,
            stage: attempt.stage,
            stage_name,
            kind,
            partition: attempt.partition,
            attempt: attempt.number,
            executor: attempt.executor,
        };
        self.listeners.task_started(&info, tasks, parents);

        let backend = self.backend.get();
        let place = match backend.expect("a context is built before it is used") {
            Backend::Threads(threads) => self.launch_local(threads, state, attempt.id, &info),
            Backend::Executors(executors) => {
                self.launch_remote(&**executors, state, attempt.id, &info)
            }
        };
        state
            .running
            .insert(attempt.id, RunningAttempt { info, place });
    }

    fn launch_local(
        self: &Arc<Self>,
        threads: &Threads,
        state: &State,
        attempt: AttemptId,
        info: &TaskInfo,
    ) -> Place {
        let request = &state.jobs[&info.job].request;
        let work = match state.shuffle(info.stage) {
            Some(shuffle) => shuffle.work().clone(),
            None => request.work.clone(),
        };
        let job_span = request.span.clone();
        let task = Task::new(
            info.clone(),
            self.resources.clone(),
            state.epoch,
            self.injected_fault(info),
            None,
        );
        let place = Place::Local(task.clone());

        let driver = self.clone();
        threads.spawn(move || {
            driver.listeners.deliver();
            let is_watched = !driver.listeners.is_empty();
            // The closure takes the work with it: once the job has ended, nothing of it may be left
            // on this thread.
            let result = run_attempt(task, is_watched, move |task| {
                traced(&job_span, task.info(), || work.run(task))
            });
            Threads::offer_this_thread();
            driver.change(|state, discarded| driver.end_attempt(state, attempt, result, discarded));
            driver.listeners.deliver();
        });
        place
    }

    fn launch_remote(
        &self,
        executors: &dyn Executors,
        state: &State,
        attempt: AttemptId,
        info: &TaskInfo,
    ) -> Place {
        let shuffle = state.shuffle(info.stage);
        let package = match &shuffle {
            Some(shuffle) => shuffle.package(),
            None => state.jobs[&info.job].request.package.clone(),
        };
        let package = package.expect("a job packs its stages before it starts");

        let description = TaskDescription {
            attempt,
            info: info.clone(),
            is_map_task: shuffle.is_some(),
            package: package.id,
            package_bytes: package.bytes_for(info.executor),
            epoch: state.epoch,
            losses: state.losses,
            fault: self.injected_fault(info),
        };
        executors.send(Some(info.executor), Order::Run(description));
        Place::Remote(RemoteAttempt::new(package, state.epoch, info.stage))
    }

    fn injected_fault(&self, task: &TaskInfo) -> Option<Fault> {
        let choose = self.faults.as_ref()?;
        choose(task)
    }
}

/// Runs `work` in a span under its job's, with the subscriber that the job's caller had.
fn traced<R>(job_span: &Span, task: &TaskInfo, work: impl FnOnce() -> R) -> R {
    let Some(subscriber) = job_span.with_subscriber(|(_, subscriber)| subscriber.clone()) else {
        return work();
    };
    tracing::dispatcher::with_default(&subscriber, || {
        let span = tracing::debug_span!(
            parent: job_span,
            "task",
            stage = task.stage,
            step = &*task.stage_name,
            kind = ?task.kind,
            partition = task.partition,
            attempt = task.attempt,
        );
        span.in_scope(work)
    })
}
