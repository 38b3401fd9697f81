//! Feeds events to the scheduler: jobs that start and end, and attempts that end.
//!
//! It has no thread of its own: whichever thread has news takes the lock and does the work. No code
//! of the user's runs under that lock, not even a destructor.

use std::{
    any::Any,
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use fatwood_formats::internal::{News, Notes};
use fatwood_shuffle::internal::Resources;
use parking_lot::{Condvar, Mutex};

use super::{
    Ended, Faults, Listeners, Output, Task, Threads, desk::Errand, effects::Ledger, job::Request,
};
use crate::{
    Error, Result,
    events::{self, TaskFigures, TaskInfo},
    lineage::{Machines, Shuffle, upstream_shuffles},
    remote::Executors,
    scheduler::{AttemptId, Event, ExecutorId, JobId, Outcome, Scheduler, StageId, StageSpec},
};

pub(crate) struct Driver {
    pub(super) state: Mutex<State>,
    pub(super) news: Condvar,
    /// Dropped shuffles. They have their own lock, since one may be dropped anywhere.
    released: Mutex<Vec<StageId>>,
    /// What the user has been told. Telling writes files, so it has its own lock too.
    published: Mutex<Notes>,
    next_id: AtomicU64,
    /// Executors may join before it is set, but no job starts.
    backend: OnceLock<Backend>,
    pub(super) resources: Arc<Resources>,
    pub(super) listeners: Listeners,
    pub(super) faults: Option<Faults>,
    pub(super) started: Instant,
}

/// Where tasks run.
pub(crate) enum Backend {
    Threads(Threads),
    Executors(Arc<dyn Executors>),
}

#[derive(Default)]
pub(super) struct State {
    pub scheduler: Scheduler,
    pub shuffles: HashMap<StageId, Weak<Shuffle>>,
    /// A job has the number of its result stage.
    pub jobs: HashMap<JobId, Mailbox>,
    pub running: HashMap<AttemptId, Running>,
    /// Each executor's slots, and the memory of each of those.
    pub members: HashMap<ExecutorId, (usize, usize)>,
    pub machines: Machines,
    /// The slots of all, and the least memory of any. It stays as it was while there is no
    /// executor.
    capacity: (usize, usize),
    pub ledger: Ledger,
    /// See [`Task::epoch`].
    pub epoch: u64,
    /// How many map outputs have been lost.
    pub losses: u64,
    is_stopped: bool,
}

pub(super) struct Mailbox {
    pub request: Request,
    started: Instant,
    pub results: BTreeMap<usize, Output>,
    pub error: Option<Error>,
    pub has_ended: bool,
    /// The result that the caller is waiting for. Only that one is worth waking it.
    pub awaited: Option<usize>,
}

pub(super) struct Running {
    pub info: TaskInfo,
    pub place: Place,
}

pub(super) enum Place {
    Here(Task),
    Away(Arc<Errand>),
    /// It may run on, but listeners have been told of its end, and nothing is kept for it.
    Abandoned,
}

/// What must be dropped after the lock is released.
pub(super) type Discarded = Vec<Box<dyn Any + Send>>;

impl Driver {
    pub fn new(
        resources: Resources,
        max_attempts: u32,
        listeners: Listeners,
        faults: Option<Faults>,
    ) -> Arc<Self> {
        let (news, released, published, next_id, backend) = Default::default();
        let state = Mutex::new(State {
            scheduler: Scheduler::new(max_attempts),
            ..State::default()
        });
        let resources = Arc::new(resources);
        let started = Instant::now();
        Arc::new(Self {
            state,
            news,
            released,
            published,
            next_id,
            backend,
            resources,
            listeners,
            faults,
            started,
        })
    }

    pub fn run_on(&self, backend: Backend) {
        self.backend.get_or_init(|| backend);
    }

    pub(super) fn backend(&self) -> &Backend {
        self.backend
            .get()
            .expect("a context is built before it is used")
    }

    /// `None` when tasks run on this process's threads, as they are.
    pub fn executors(&self) -> Option<&Arc<dyn Executors>> {
        if let Some(Backend::Executors(executors)) = self.backend.get() {
            Some(executors)
        } else {
            None
        }
    }

    pub fn add_executor(self: &Arc<Self>, executor: ExecutorId, slots: usize, task_memory: usize) {
        self.change(|state, discarded| {
            state.members.insert(executor, (slots, task_memory));
            state.count_capacity();
            self.apply(
                state,
                Event::ExecutorJoined { executor, slots },
                None,
                discarded,
            );
        });
    }

    pub fn slots(&self) -> usize {
        self.state.lock().capacity.0.max(1)
    }

    pub fn task_memory(&self) -> usize {
        self.state.lock().capacity.1
    }

    pub fn resources(&self) -> &Arc<Resources> {
        &self.resources
    }

    /// A number for a stage, higher than all before it.
    pub fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    pub fn release(&self, stage: StageId) {
        self.released.lock().push(stage);
    }

    /// Cancels every job, and refuses new ones.
    pub fn stop(self: &Arc<Self>) {
        self.state.lock().is_stopped = true;
        self.cancel_all();
    }

    pub fn cancel_all(self: &Arc<Self>) {
        self.fail(|_| true, &Error::Cancelled);
    }

    pub(super) fn fail(self: &Arc<Self>, is_chosen: impl Fn(&Request) -> bool, error: &Error) {
        self.change(|state, discarded| {
            let chosen = state
                .jobs
                .iter()
                .filter(|(_, mailbox)| !mailbox.has_ended && is_chosen(&mailbox.request));
            for job in chosen.map(|(job, _)| *job).collect::<Vec<_>>() {
                state
                    .mailbox(job)
                    .error
                    .get_or_insert_with(|| error.clone());
                self.apply(state, Event::JobCancelled(job), None, discarded);
            }
        });
    }

    /// Does something under the lock, and then fills the free slots.
    pub(super) fn change<R>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State, &mut Discarded) -> R,
    ) -> R {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        let outcome = change(&mut state, &mut discarded);
        self.dispatch(&mut state);
        outcome
    }

    pub(super) fn submit(self: &Arc<Self>, request: Request) -> Result<JobId> {
        let mut request = Some(request);
        self.change(|state, discarded| {
            let request = request.take_if(|request| !state.is_stopped && !request.is_cancelled());
            let request = request.ok_or(Error::Cancelled)?;
            let job = self.new_id();
            self.listeners.post(|| events::Event::JobStarted {
                job,
                action: request.action().to_string(),
            });
            let events = self.define_stages(state, job, &request);
            let started = Instant::now();
            let results = BTreeMap::new();
            state.jobs.insert(
                job,
                Mailbox {
                    request,
                    started,
                    results,
                    error: None,
                    has_ended: false,
                    awaited: None,
                },
            );
            events
                .into_iter()
                .for_each(|event| self.apply(state, event, None, discarded));
            Ok(job)
        })
    }

    fn define_stages(&self, state: &mut State, job: JobId, request: &Request) -> Vec<Event> {
        let mut events: Vec<Event> = Vec::new();
        for stage in std::mem::take(&mut *self.released.lock()) {
            state.ledger.close(stage);
            events.extend(
                state
                    .shuffles
                    .remove(&stage)
                    .map(|_| Event::StageReleased(stage)),
            );
        }
        let spec = |id, tasks, parents: &[Arc<Shuffle>]| {
            let parents = parents.iter().map(|parent| parent.stage()).collect();
            StageSpec {
                id,
                tasks,
                parents,
                is_indeterminate: false,
                is_result: false,
                has_effects: false,
            }
        };
        for (shuffle, parents) in upstream_shuffles(&request.parents, |shuffle| {
            state.shuffles.contains_key(&shuffle.stage())
        }) {
            let spec = spec(
                shuffle.stage(),
                shuffle.map_side().known_partitions(),
                &parents,
            );
            events.push(Event::StageDefined(StageSpec {
                is_indeterminate: shuffle.is_indeterminate(),
                ..spec
            }));
            state
                .shuffles
                .insert(shuffle.stage(), Arc::downgrade(&shuffle));
        }
        let result = spec(job, request.tasks, &request.parents);
        events.push(Event::StageDefined(StageSpec {
            is_result: true,
            has_effects: request.has_effects,
            ..result
        }));
        events.push(Event::JobSubmitted {
            job,
            result: job,
            window: request.window,
        });
        events
    }

    /// Waits for the result of `partition`, which must be the next one.
    pub(super) fn take_result(self: &Arc<Self>, job: JobId, partition: usize) -> Result<Output> {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        loop {
            let mailbox = state.mailbox(job);
            mailbox.error.clone().map_or(Ok(()), Err)?;
            if let Some(result) = mailbox.results.remove(&partition) {
                self.apply(&mut state, Event::ResultTaken(job), None, &mut discarded);
                self.dispatch(&mut state);
                return Ok(result);
            }
            mailbox.awaited = Some(partition);
            self.news.wait(&mut state);
        }
    }

    /// Waits until none of the job's tasks runs, forgets it, and gives the results that were not
    /// taken.
    pub(super) fn end(self: &Arc<Self>, job: JobId, cancel: bool) -> Result<Vec<Output>> {
        if cancel {
            self.change(|state, discarded| {
                self.apply(state, Event::JobCancelled(job), None, discarded)
            });
        }
        let mut state = self.state.lock();
        while !state.mailbox(job).has_ended {
            self.news.wait(&mut state);
        }
        let mut mailbox = state.jobs.remove(&job).expect("a job ends once");
        state.ledger.close(job);
        let notes = std::mem::take(&mut state.ledger.notes);
        drop(state);
        if let Err(error) = self.publish(notes) {
            // The caller of a job that has been cut short takes no error.
            cancel.then(|| self.warn(error.to_string()));
            mailbox.error.get_or_insert(error);
        }
        self.listeners.post(|| events::Event::JobEnded {
            job,
            duration: mailbox.started.elapsed(),
            error: mailbox.error.clone(),
        });
        self.listeners.deliver();
        mailbox
            .error
            .map_or_else(|| self.listeners.check_log(), Err)
            .map(|()| mailbox.results.into_values().collect())
    }

    pub fn announce(&self, event: impl FnOnce() -> events::Event) {
        if !self.listeners.is_empty() {
            let event = event();
            self.listeners.post(|| event);
        }
    }

    /// Each attempt that runs in this process, with its figures so far and the size of its splits.
    pub fn running(&self) -> Vec<(TaskInfo, TaskFigures, u64)> {
        let here = |Running { info, place }: &Running| match place {
            Place::Here(task) => Some((info.clone(), task.figures(), task.notebook().bytes()[1])),
            _ => None,
        };
        self.state
            .lock()
            .running
            .values()
            .filter_map(here)
            .collect()
    }

    fn publish(&self, notes: Vec<Notes>) -> Result<()> {
        for news in self.published.lock().publish(notes)? {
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

    /// A warning from outside any job, which is heard at once.
    pub fn announce_warning(&self, message: String) {
        self.warn(message);
        self.listeners.deliver();
    }

    fn warn(&self, message: String) {
        tracing::warn!("{message}");
        self.listeners.post(|| events::Event::Warning { message });
    }

    /// An attempt that has been given up with its executor may still report, and is ignored.
    pub(super) fn end_attempt(
        &self,
        state: &mut State,
        id: AttemptId,
        ended: Ended,
        discarded: &mut Discarded,
    ) {
        let Some(Running { info, place }) = state.running.remove(&id) else {
            return discarded.push(Box::new(ended));
        };
        let is_away = matches!(place, Place::Away(_));
        let outcome = match (&ended.result, ended.lost_input) {
            (Ok(_), _) => Outcome::Succeeded,
            (Err(_), Some(input)) => Outcome::LostInput(input),
            // Another executor has another disk.
            (Err(Error::Shuffle(fatwood_shuffle::Error::Scratch { .. })), None) => {
                Outcome::Failed {
                    is_worth_retrying: is_away,
                }
            }
            (Err(error), None) => Outcome::Failed {
                is_worth_retrying: error.is_worth_retrying(),
            },
        };
        if !matches!(place, Place::Abandoned) {
            self.listeners.task_ended(
                &info,
                ended.figures,
                &ended.effects.operators,
                ended.result.as_ref().err(),
            );
        }
        self.apply(
            state,
            Event::AttemptEnded(id, outcome),
            Some((info, ended)),
            discarded,
        );
    }
}

impl State {
    pub fn mailbox(&mut self, job: JobId) -> &mut Mailbox {
        self.jobs
            .get_mut(&job)
            .expect("a mailbox lasts until its job has ended")
    }

    pub fn count_capacity(&mut self) {
        let sum = self
            .members
            .values()
            .copied()
            .reduce(|a, b| (a.0 + b.0, a.1.min(b.1)));
        self.capacity = sum.unwrap_or(self.capacity);
    }
}
