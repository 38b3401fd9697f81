//! Feeds events to the scheduler and carries out its commands.
//!
//! It has no thread of its own: whichever thread has news takes the lock and does the work. No code of the user's runs
//! under that lock, not even a destructor.

use std::{
    collections::{BTreeMap, HashMap},
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use fatwood_shuffle::internal::{MapOutput, Resources};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{
    Fault,
    backend::Backend,
    task::{Assignment, Output, Work},
};
use crate::{
    Error, Result,
    events::{self, TaskInfo},
    lineage::{Shuffle, upstream_shuffles},
    scheduler::{Attempt, AttemptId, Command, Event, Failure, JobId, Outcome, Scheduler, StageId, StageSpec},
};

type Listener = Box<dyn Fn(&events::Event) + Send + Sync>;
type Faults = Box<dyn Fn(&TaskInfo) -> Option<Fault> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub listeners: Vec<Listener>,
    pub faults: Option<Faults>,
}

pub(crate) struct Driver {
    state: Mutex<State>,
    news: Condvar,
    /// Dropped shuffles. They have their own lock, since one may be dropped anywhere.
    released: Mutex<Vec<StageId>>,
    next_id: AtomicU64,
    backend: Box<dyn Backend>,
    resources: Arc<Resources>,
    hooks: Hooks,
}

struct State {
    scheduler: Scheduler,
    shuffles: HashMap<StageId, Weak<Shuffle>>,
    /// A job has the number of its result stage.
    jobs: HashMap<JobId, Mailbox>,
    cancel_flags: HashMap<AttemptId, Arc<AtomicBool>>,
    is_stopped: bool,
}

/// A job's result stage.
pub(super) struct Request {
    pub name: Arc<str>,
    pub parents: Vec<Arc<Shuffle>>,
    pub tasks: usize,
    pub window: usize,
    pub work: Work,
}

struct Mailbox {
    request: Request,
    results: BTreeMap<usize, Output>,
    error: Option<Error>,
    has_ended: bool,
    /// The result that the caller is waiting for. Only that one is worth waking it.
    awaited: Option<usize>,
}

/// What must be dropped after the lock is released.
type Discarded = Vec<Output>;

impl Driver {
    pub fn new(backend: Box<dyn Backend>, resources: Resources, max_attempts: u32, hooks: Hooks) -> Arc<Self> {
        let (shuffles, jobs, cancel_flags, news, released, next_id) = Default::default();
        let scheduler = Scheduler::new(backend.slots(), max_attempts);
        let state = Mutex::new(State { scheduler, shuffles, jobs, cancel_flags, is_stopped: false });
        Arc::new(Self { state, news, released, next_id, backend, resources: Arc::new(resources), hooks })
    }

    pub fn slots(&self) -> usize {
        self.backend.slots()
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

    pub fn stop(self: &Arc<Self>) {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        state.is_stopped = true;
        for job in state.jobs.keys().copied().collect::<Vec<_>>() {
            self.apply(&mut state, Event::JobCancelled(job), None, &mut discarded);
        }
    }

    pub(super) fn submit(self: &Arc<Self>, request: Request) -> Result<JobId> {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        if state.is_stopped {
            return Err(Error::Cancelled);
        }
        let job = self.new_id();
        MutexGuard::unlocked(&mut state, || self.tell(|| events::Event::JobStarted { job }));
        let mut events: Vec<Event> = Vec::new();
        for stage in std::mem::take(&mut *self.released.lock()) {
            events.extend(state.shuffles.remove(&stage).map(|_| Event::StageReleased(stage)));
        }
        let define = |id, tasks, parents: &[Arc<Shuffle>], is_indeterminate| {
            let parents = parents.iter().map(|parent| parent.stage()).collect();
            Event::StageDefined(StageSpec { id, tasks, parents, is_indeterminate })
        };
        for (shuffle, parents) in
            upstream_shuffles(&request.parents, |shuffle| state.shuffles.contains_key(&shuffle.stage()))
        {
            events.push(define(
                shuffle.stage(),
                shuffle.map_side().known_partitions(),
                &parents,
                shuffle.is_indeterminate(),
            ));
            state.shuffles.insert(shuffle.stage(), Arc::downgrade(&shuffle));
        }
        events.push(define(job, request.tasks, &request.parents, false));
        events.push(Event::JobSubmitted { job, result: job, window: request.window });
        events.extend(state.is_stopped.then_some(Event::JobCancelled(job)));
        state
            .jobs
            .insert(job, Mailbox { request, results: BTreeMap::new(), error: None, has_ended: false, awaited: None });
        events.into_iter().for_each(|event| self.apply(&mut state, event, None, &mut discarded));
        Ok(job)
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
                return Ok(result);
            }
            mailbox.awaited = Some(partition);
            self.news.wait(&mut state);
        }
    }

    /// Waits until none of the job's tasks runs, forgets it, and gives the results that were not taken.
    pub(super) fn end(self: &Arc<Self>, job: JobId, cancel: bool) -> Result<Vec<Output>> {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        if cancel {
            self.apply(&mut state, Event::JobCancelled(job), None, &mut discarded);
        }
        while !state.mailbox(job).has_ended {
            self.news.wait(&mut state);
        }
        let mailbox = state.jobs.remove(&job).expect("a job ends once");
        drop(state);
        self.tell(|| events::Event::JobEnded { job });
        mailbox.error.map_or(Ok(mailbox.results.into_values().collect()), Err)
    }

    pub(super) fn attempt_ended(
        self: &Arc<Self>,
        id: AttemptId,
        info: &TaskInfo,
        outcome: Outcome,
        result: Result<Output>,
    ) {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        state.cancel_flags.remove(&id);
        self.apply(&mut state, Event::AttemptEnded(id, outcome), Some((info, result)), &mut discarded);
    }

    pub(super) fn fault(&self, task: &TaskInfo) -> Option<Fault> {
        self.hooks.faults.as_ref().and_then(|choose| choose(task))
    }

    pub(super) fn tell(&self, event: impl FnOnce() -> events::Event) {
        if !self.hooks.listeners.is_empty() {
            let event = event();
            // A listener's panic has been printed, and must not take the job with it.
            self.hooks
                .listeners
                .iter()
                .for_each(|listener| _ = panic::catch_unwind(AssertUnwindSafe(|| listener(&event))));
        }
    }

    fn apply(
        self: &Arc<Self>,
        state: &mut State,
        event: Event,
        mut ended: Option<(&TaskInfo, Result<Output>)>,
        discarded: &mut Discarded,
    ) {
        for command in state.scheduler.handle(event) {
            match command {
                Command::Launch(attempt) => self.launch(state, attempt),
                Command::Cancel(attempt) => state.cancel_flags[&attempt].store(true, Relaxed),
                Command::Accept(Attempt { id, stage, partition, .. }) => {
                    let Some((_, Ok(output))) = ended.take() else { unreachable!("only a success is accepted") };
                    if let Some(mailbox) = state.jobs.get_mut(&stage) {
                        mailbox.results.insert(partition, output);
                        if mailbox.awaited == Some(partition) {
                            self.news.notify_all();
                        }
                    } else {
                        let output = output.downcast::<Arc<MapOutput>>().expect("a map task gives a map output");
                        state.shuffle(stage).set_output(partition, Some((id, *output)));
                    }
                }
                Command::Forget { stage, partition } => match state.jobs.get_mut(&stage) {
                    Some(mailbox) => discarded.extend(mailbox.results.remove(&partition)),
                    None => {
                        let shuffle = state.shuffles[&stage].upgrade();
                        shuffle.as_ref().inspect(|shuffle| shuffle.set_output(partition, None));
                        discarded.push(Box::new(shuffle));
                    }
                },
                Command::FailJob(job, failure) => {
                    state.mailbox(job).error = Some(explain(failure, &ended));
                    self.news.notify_all();
                }
                Command::EndJob(job) => {
                    state.mailbox(job).has_ended = true;
                    self.news.notify_all();
                }
            }
        }
        discarded.extend(ended.map(|(_, result)| Box::new(result) as Output));
    }

    fn launch(self: &Arc<Self>, state: &mut State, attempt: Attempt) {
        let Attempt { id, job, stage, partition, number } = attempt;
        let (stage_name, work) = match state.jobs.get(&stage) {
            Some(Mailbox { request, .. }) => (request.name.clone(), request.work.clone()),
            None => {
                let shuffle = state.shuffle(stage);
                let name = shuffle.map_side().name.clone();
                (name, Arc::new(move |task: &_| Ok(Box::new(shuffle.run_map_task(task)?) as Output)) as Work)
            }
        };
        let is_cancelled = state.cancel_flags.entry(id).or_default().clone();
        let info = TaskInfo { job, stage, stage_name, partition, attempt: number };
        self.backend.launch(Assignment { id, info, work, is_cancelled, driver: self.clone() });
    }
}

impl State {
    fn mailbox(&mut self, job: JobId) -> &mut Mailbox {
        self.jobs.get_mut(&job).expect("a mailbox lasts until its job has ended")
    }

    fn shuffle(&self, stage: StageId) -> Arc<Shuffle> {
        self.shuffles[&stage].upgrade().expect("a job keeps its lineage alive")
    }
}

fn explain(failure: Failure, ended: &Option<(&TaskInfo, Result<Output>)>) -> Error {
    match (failure, ended) {
        (Failure::Attempt { failures }, Some((task, Err(cause)))) if cause.is_worth_retrying() => Error::Task {
            stage: task.stage_name.to_string(),
            partition: task.partition,
            attempts: failures,
            cause: Box::new(cause.clone()),
        },
        (Failure::Attempt { .. }, Some((_, Err(cause)))) => cause.clone(),
        (Failure::ResultsOutdated, _) => Error::Invalid(
            "a shuffle block was lost after results had gone out, and cannot be made the same again; run the job again"
                .into(),
        ),
        _ => Error::Cancelled,
    }
}
