//! Delivering events: one at a time, in order, and never under the driver's lock.

use std::{
    collections::{BTreeMap, VecDeque, btree_map::Entry},
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;

use crate::{
    Error, Result,
    events::{
        Event, OperatorFigures, TaskFigures, TaskInfo, log::EventLog, totals::OperatorTotals,
    },
    executor::without_actions,
    scheduler::{JobId, StageId},
};

type Listener = Box<dyn Fn(&Event) + Send + Sync>;

/// A context's listeners, and the events that they have yet to hear.
#[derive(Default)]
pub(crate) struct Listeners {
    listeners: Vec<Listener>,
    log: Option<Arc<EventLog>>,
    outbox: Mutex<Outbox>,
    /// The thread that is emptying the outbox holds this lock.
    delivery: Mutex<()>,
}

#[derive(Default)]
struct Outbox {
    events: VecDeque<Event>,
    open_stages: BTreeMap<(JobId, StageId), OpenStage>,
}

/// A stage that has started and not ended.
struct OpenStage {
    started: Instant,
    /// The sum over the stage's attempts so far.
    figures: TaskFigures,
    /// The sums over those that have succeeded.
    operators: OperatorTotals,
}

impl Listeners {
    pub fn add(&mut self, listener: Listener) {
        self.listeners.push(listener);
    }

    pub fn add_log(&mut self, log: EventLog) {
        let log = Arc::new(log);
        self.log = Some(log.clone());
        self.add(Box::new(move |event| log.write(event)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.listeners.is_empty()
    }

    pub(super) fn has_log(&self) -> bool {
        self.log.is_some()
    }

    /// Fails if an event could not be written to the log.
    pub(super) fn check_log(&self) -> Result<()> {
        match &self.log {
            Some(log) => log.check(),
            None => Ok(()),
        }
    }

    /// Queues an event. This may be called under the driver's lock.
    pub(super) fn post(&self, make_event: impl FnOnce() -> Event) {
        self.with_outbox(|outbox| outbox.events.push_back(make_event()));
    }

    /// Queues the start of a task. The first task of a stage starts the stage too, which has so
    /// many `tasks` and reads these `parents`.
    pub(super) fn task_started(&self, task: &TaskInfo, tasks: usize, parents: &[StageId]) {
        self.with_outbox(|outbox| {
            if let Entry::Vacant(entry) = outbox.open_stages.entry((task.job, task.stage)) {
                entry.insert(OpenStage {
                    started: Instant::now(),
                    figures: TaskFigures::default(),
                    operators: OperatorTotals::default(),
                });
                outbox.events.push_back(Event::StageStarted {
                    job: task.job,
                    stage: task.stage,
                    name: task.stage_name.clone(),
                    kind: task.kind,
                    tasks,
                    parents: parents.to_vec(),
                });
            }
            let task = task.clone();
            outbox.events.push_back(Event::TaskStarted { task });
        });
    }

    /// Queues the end of a task, and adds its figures to those of its stage.
    pub(super) fn task_ended(
        &self,
        task: &TaskInfo,
        figures: TaskFigures,
        operators: &[OperatorFigures],
        error: Option<&Error>,
    ) {
        self.with_outbox(|outbox| {
            if let Some(stage) = outbox.open_stages.get_mut(&(task.job, task.stage)) {
                stage.figures.add(&figures);
                if error.is_none() {
                    for operator in operators {
                        stage.operators.add(operator);
                    }
                }
            }
            outbox.events.push_back(Event::TaskEnded {
                task: task.clone(),
                figures,
                operators: operators.to_vec(),
                error: error.cloned(),
            });
        });
    }

    /// Queues the end of each open stage that `has_ended` picks by its job and its id.
    pub(super) fn end_stages(&self, has_ended: impl Fn(JobId, StageId) -> bool) {
        self.with_outbox(|outbox| {
            let ended = outbox
                .open_stages
                .extract_if(.., |&(job, stage), _| has_ended(job, stage));
            for ((job, stage), open) in ended {
                outbox.events.push_back(Event::StageEnded {
                    job,
                    stage,
                    duration: open.started.elapsed(),
                    figures: open.figures,
                    operators: open.operators.into_figures(),
                });
            }
        });
    }

    /// Empties the outbox. When this returns, every event posted before the call has been heard.
    pub(super) fn deliver(&self) {
        if self.listeners.is_empty() {
            return;
        }
        let _delivering = self.delivery.lock();
        while let Some(event) = self.next_event() {
            for listener in &self.listeners {
                // A listener's panic has been printed, and must not take the job with it.
                let hear = AssertUnwindSafe(|| listener(&event));
                let _ = without_actions(|| panic::catch_unwind(hear));
            }
        }
    }

    fn next_event(&self) -> Option<Event> {
        self.outbox.lock().events.pop_front()
    }

    /// Changes the outbox, unless there is no listener.
    fn with_outbox(&self, change: impl FnOnce(&mut Outbox)) {
        if !self.listeners.is_empty() {
            change(&mut self.outbox.lock());
        }
    }
}
