//! Feeds events to the scheduler and carries out its commands.
//!
//! It has no thread of its own: whichever thread has news takes the lock and does the work. No code of the user's runs
//! under that lock, not even a destructor.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use fatwood_shuffle::internal::{MapOutput, Resources};
use parking_lot::{Condvar, Mutex};

use super::{
    Fault, Faults, Listeners, Task,
    attempt::{Assignment, Output, Report, Work},
    backend::Backend,
    effects::Ledger,
    job::Request,
};
use crate::{
    Error, Result,
    events::{self, TaskInfo, TaskKind},
    lineage::{Shuffle, upstream_shuffles},
    scheduler::{Attempt, AttemptId, Command, Event, Failure, JobId, Outcome, Scheduler, StageId, StageSpec},
};

pub(crate) struct Driver {
    state: Mutex<State>,
    news: Condvar,
    /// Dropped shuffles. They have their own lock, since one may be dropped anywhere.
    released: Mutex<Vec<StageId>>,
    next_id: AtomicU64,
    backend: Box<dyn Backend>,
    resources: Arc<Resources>,
    listeners: Listeners,
    faults: Option<Faults>,
}

struct State {
    scheduler: Scheduler,
    shuffles: HashMap<StageId, Weak<Shuffle>>,
    /// A job has the number of its result stage.
    jobs: HashMap<JobId, Mailbox>,
    running: HashMap<AttemptId, Task>,
    ledger: Ledger,
    /// See [`Task::epoch`].
    epoch: u64,
    is_stopped: bool,
}

struct Mailbox {
    request: Request,
    started: Instant,
    results: BTreeMap<usize, Output>,
    error: Option<Error>,
    has_ended: bool,
    /// The result that the caller is waiting for. Only that one is worth waking it.
    awaited: Option<usize>,
}

/// What must be dropped after the lock is released.
pub(super) type Discarded = Vec<Output>;

impl Driver {
    pub fn new(
        backend: Box<dyn Backend>,
        resources: Resources,
        max_attempts: u32,
        listeners: Listeners,
        faults: Option<Faults>,
    ) -> Arc<Self> {
        let (shuffles, jobs, running, ledger, news, released, next_id) = Default::default();
        let scheduler = Scheduler::new(backend.slots(), max_attempts);
        let state = Mutex::new(State { scheduler, shuffles, jobs, running, ledger, epoch: 0, is_stopped: false });
        Arc::new(Self { state, news, released, next_id, backend, resources: Arc::new(resources), listeners, faults })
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

    /// Cancels every job, and refuses new ones.
    pub fn stop(self: &Arc<Self>) {
        self.state.lock().is_stopped = true;
        self.cancel_all();
    }

    pub fn cancel_all(self: &Arc<Self>) {
        self.cancel(|_| true);
    }

    pub(super) fn cancel(self: &Arc<Self>, is_chosen: impl Fn(&Request) -> bool) {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        let chosen = state.jobs.iter().filter(|(_, mailbox)| is_chosen(&mailbox.request));
        for job in chosen.map(|(job, _)| *job).collect::<Vec<_>>() {
            self.apply(&mut state, Event::JobCancelled(job), None, &mut discarded);
        }
    }

    pub(super) fn submit(self: &Arc<Self>, request: Request) -> Result<JobId> {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        if state.is_stopped || request.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let job = self.new_id();
        self.listeners.post(|| events::Event::JobStarted { job, action: request.action.to_string() });
        let mut events: Vec<Event> = Vec::new();
        for stage in std::mem::take(&mut *self.released.lock()) {
            state.ledger.close(stage);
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
        state.jobs.insert(
            job,
            Mailbox {
                request,
                started: Instant::now(),
                results: BTreeMap::new(),
                error: None,
                has_ended: false,
                awaited: None,
            },
        );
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
        state.ledger.close(job);
        drop(state);
        self.listeners.post(|| events::Event::JobEnded {
            job,
            duration: mailbox.started.elapsed(),
            error: mailbox.error.clone(),
        });
        self.listeners.deliver();
        mailbox.error.map_or(Ok(mailbox.results.into_values().collect()), Err)
    }

    pub(super) fn attempt_ended(self: &Arc<Self>, id: AttemptId, outcome: Outcome, report: Report) {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        state.running.remove(&id);
        self.apply(&mut state, Event::AttemptEnded(id, outcome), Some(report), &mut discarded);
    }

    pub(super) fn fault(&self, task: &TaskInfo) -> Option<Fault> {
        self.faults.as_ref().and_then(|choose| choose(task))
    }

    pub(super) fn listeners(&self) -> &Listeners {
        &self.listeners
    }

    fn apply(self: &Arc<Self>, state: &mut State, event: Event, mut ended: Option<Report>, discarded: &mut Discarded) {
        let epoch = state.epoch;
        for command in state.scheduler.handle(event) {
            match command {
                Command::Launch(attempt) => self.launch(state, attempt),
                Command::Cancel(attempt) => state.running[&attempt].cancel(),
                Command::Accept(attempt) => self.accept(state, attempt, ended.take(), discarded),
                Command::Forget { stage, partition } => {
                    // What is forgotten after an indeterminate output was made from it, and will be made differently.
                    if state.epoch > epoch {
                        state.ledger.withdraw(stage, partition);
                    }
                    state.forget(stage, partition, discarded);
                }
                Command::FailJob(job, failure) => {
                    state.mailbox(job).error = Some(explain(failure, ended.as_ref()));
                    self.news.notify_all();
                }
                Command::EndJob(job) => {
                    state.mailbox(job).has_ended = true;
                    self.listeners.end_stages(|owner, _| owner == job);
                    self.news.notify_all();
                }
            }
        }
        discarded.extend(ended.map(|report| Box::new(report) as Output));
    }

    fn accept(&self, state: &mut State, attempt: Attempt, report: Option<Report>, discarded: &mut Discarded) {
        let Attempt { id, stage, partition, .. } = attempt;
        let Some(Report { result: Ok(output), effects, .. }) = report else {
            unreachable!("only a success is accepted")
        };
        state.ledger.accept(stage, partition, effects, discarded);
        if let Some(mailbox) = state.jobs.get_mut(&stage) {
            mailbox.results.insert(partition, output);
            if mailbox.awaited == Some(partition) {
                self.news.notify_all();
            }
        } else {
            let output = output.downcast::<Arc<MapOutput>>().expect("a map task gives a map output");
            state.shuffle(stage).set_output(partition, Some((id, *output)));
            if state.scheduler.is_complete(stage) {
                self.listeners.end_stages(|_, open| open == stage);
            }
        }
    }

    fn launch(self: &Arc<Self>, state: &mut State, attempt: Attempt) {
        let Attempt { id, job, stage, partition, number } = attempt;
        let (stage_name, work) = match state.jobs.get(&stage) {
            Some(Mailbox { request, .. }) => (request.name.clone(), request.work.clone()),
            None => {
                let shuffle = state.shuffle(stage);
                let name = shuffle.map_side().site.name.clone();
                (name, Arc::new(move |task: &_| Ok(Box::new(shuffle.run_map_task(task)?) as Output)) as Work)
            }
        };
        let (tasks, reads_shuffle) = state.scheduler.shape(stage);
        let kind = if reads_shuffle { TaskKind::Reduce } else { TaskKind::Map };
        let info = TaskInfo { job, stage, stage_name, kind, partition, attempt: number };
        self.listeners.task_started(&info, tasks);
        let task = Task::new(info, self.resources.clone(), state.epoch);
        state.running.insert(id, task.clone());
        let job_span = state.mailbox(job).request.span.clone();
        self.backend.launch(Assignment { id, task, work, job_span, driver: self.clone() });
    }
}

impl State {
    fn mailbox(&mut self, job: JobId) -> &mut Mailbox {
        self.jobs.get_mut(&job).expect("a mailbox lasts until its job has ended")
    }

    fn forget(&mut self, stage: StageId, partition: usize, discarded: &mut Discarded) {
        if let Some(mailbox) = self.jobs.get_mut(&stage) {
            discarded.extend(mailbox.results.remove(&partition));
        } else if let Some(shuffle) = self.shuffles[&stage].upgrade() {
            shuffle.set_output(partition, None);
            self.epoch += u64::from(shuffle.is_indeterminate());
            discarded.push(Box::new(shuffle));
        }
    }

    fn shuffle(&self, stage: StageId) -> Arc<Shuffle> {
        self.shuffles[&stage].upgrade().expect("a job keeps its lineage alive")
    }
}

fn explain(failure: Failure, ended: Option<&Report>) -> Error {
    match (failure, ended.map(|report| (&report.info, &report.result))) {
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
