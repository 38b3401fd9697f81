//! Delivering events: one at a time, in order, and never under the driver's lock.

use std::{
    collections::{BTreeMap, VecDeque},
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;

use super::attempt::without_actions;
use crate::{
    Error, Result,
    events::{Event, OperatorFigures, TaskFigures, TaskInfo, log::EventLog},
    scheduler::{JobId, StageId},
};

type Listener = Box<dyn Fn(&Event) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Listeners {
    listeners: Vec<Listener>,
    log: Option<Arc<EventLog>>,
    outbox: Mutex<Outbox>,
    /// Held by the thread that is emptying the outbox.
    delivery: Mutex<()>,
}

#[derive(Default)]
struct Outbox {
    events: VecDeque<Event>,
    /// The stages that have started and not ended, each with the figures of its attempts so far.
    open: BTreeMap<(JobId, StageId), (Instant, TaskFigures)>,
}

impl Listeners {
    pub fn add(&mut self, listener: Listener) {
        self.listeners.push(listener);
    }

    pub fn add_log(&mut self, log: EventLog) {
        let log = self.log.insert(Arc::new(log)).clone();
        self.add(Box::new(move |event| log.write(event)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.listeners.is_empty()
    }

    /// Fails if the log lacks an event.
    pub(super) fn check_log(&self) -> Result<()> {
        self.log.as_deref().map_or(Ok(()), EventLog::check)
    }

    /// Queues an event. It may be called under the driver's lock.
    pub(super) fn post(&self, event: impl FnOnce() -> Event) {
        self.with_outbox(|outbox| outbox.events.push_back(event()));
    }

    pub(super) fn task_ended(
        &self,
        task: &TaskInfo,
        figures: TaskFigures,
        operators: &[OperatorFigures],
        error: Option<&Error>,
    ) {
        self.with_outbox(|Outbox { events, open }| {
            if let Some((_, total)) = open.get_mut(&(task.job, task.stage)) {
                total.add(&figures);
            }
            events.push_back(Event::TaskEnded {
                task: task.clone(),
                figures,
                operators: operators.to_vec(),
                error: error.cloned(),
            });
        });
    }

    /// The first task of a stage starts the stage too.
    pub(super) fn task_started(&self, task: &TaskInfo, tasks: usize, parents: &[StageId]) {
        self.with_outbox(|Outbox { events, open }| {
            open.entry((task.job, task.stage)).or_insert_with(|| {
                let TaskInfo {
                    job, stage, kind, ..
                } = *task;
                let name = task.stage_name.clone();
                let parents = parents.to_vec();
                events.push_back(Event::StageStarted {
                    job,
                    stage,
                    name,
                    kind,
                    tasks,
                    parents,
                });
                (Instant::now(), TaskFigures::default())
            });
            events.push_back(Event::TaskStarted { task: task.clone() });
        });
    }

    /// Ends the open stages that `has_ended` picks by their job and number.
    pub(super) fn end_stages(&self, has_ended: impl Fn(JobId, StageId) -> bool) {
        self.with_outbox(|Outbox { events, open }| {
            for ((job, stage), (started, figures)) in
                open.extract_if(.., |&(job, stage), _| has_ended(job, stage))
            {
                events.push_back(Event::StageEnded {
                    job,
                    stage,
                    duration: started.elapsed(),
                    figures,
                });
            }
        });
    }

    /// When it returns, every event posted before the call has been heard.
    pub(super) fn deliver(&self) {
        if self.listeners.is_empty() {
            return;
        }
        let _delivering = self.delivery.lock();
        let next = || self.outbox.lock().events.pop_front();
        while let Some(event) = next() {
            // A listener's panic has been printed, and must not take the job with it.
            let tell = |listener: &Listener| {
                _ = panic::catch_unwind(AssertUnwindSafe(|| listener(&event)))
            };
            without_actions(|| self.listeners.iter().for_each(tell));
        }
    }

    fn with_outbox(&self, post: impl FnOnce(&mut Outbox)) {
        if !self.listeners.is_empty() {
            post(&mut self.outbox.lock());
        }
    }
}
