//! The driver as the caller of an action meets it: a job is submitted, gives results, and ends.

use std::{mem, sync::Arc};

use super::{
    Discarded, Driver, JobRequest,
    state::{ActiveJob, State},
};
use crate::{
    Error, Result, events,
    executor::{Output, forbids_actions},
    lineage::{Shuffle, upstream_shuffles},
    scheduler::{Event, JobId, StageId, StageSpec},
};

impl Driver {
    /// Starts a job. The caller must [finish](Self::finish_job) or [cancel](Self::cancel_job) it.
    pub fn submit(self: &Arc<Self>, mut request: JobRequest) -> Result<JobId> {
        if forbids_actions() {
            return Err(Error::Invalid(format!(
                "{}: an action was called inside a task or a listener; run it beforehand and pass \
                 in its result",
                request.action()
            )));
        }
        if let Some(executors) = self.executors() {
            request.pack(executors, self.resources.codec)?;
        }

        let progress = self.progress_before_job();
        self.change(|state, discarded| {
            if state.is_stopped || request.is_cancelled() {
                discarded.push(Box::new(request));
                return Err(Error::Cancelled);
            }
            let job = self.new_stage();
            self.listeners.post(|| events::Event::JobStarted {
                job,
                action: request.action().to_string(),
                after: progress.after,
                driver_time: progress.unreported,
            });

            let mut events = self.forget_released_stages(state);
            events.extend(define_stages(state, job, &request));
            events.push(Event::JobSubmitted {
                job,
                result: job,
                window: request.window,
            });
            state.jobs.insert(job, ActiveJob::new(request));
            for event in events {
                self.apply(state, event, discarded);
            }
            Ok(job)
        })
    }

    /// Forgets the shuffles that have been dropped, and gives the events that tell the scheduler.
    fn forget_released_stages(&self, state: &mut State) -> Vec<Event> {
        let released = mem::take(&mut *self.released_stages.lock());
        let mut events = Vec::new();
        for stage in released {
            state.ledger.close(stage);
            if state.shuffles.remove(&stage).is_some() {
                events.push(Event::StageReleased(stage));
            }
        }
        events
    }

    /// Waits for the result of `partition`, which must be the next one.
    pub fn take_result(self: &Arc<Self>, job: JobId, partition: usize) -> Result<Output> {
        let mut discarded = Discarded::new();
        let mut state = self.state.lock();
        loop {
            let active = state.job(job);
            if let Some(error) = &active.error {
                return Err(error.clone());
            }
            if let Some(result) = active.results.remove(&partition) {
                self.apply(&mut state, Event::ResultTaken(job), &mut discarded);
                self.fill_slots(&mut state);
                return Ok(result);
            }
            active.awaited = Some(partition);
            self.job_progress.wait(&mut state);
        }
    }

    /// Waits for a job to end, and gives the results that have not been taken.
    pub fn finish_job(&self, job: JobId) -> Result<Vec<Output>> {
        let (mut active, published) = self.wait_for_end(job);
        if let Err(error) = published {
            active.error.get_or_insert(error);
        }
        self.announce_end(job, &active);

        if let Some(error) = active.error {
            return Err(error);
        }
        self.listeners.check_log()?;
        Ok(active.results.into_values().collect())
    }

    /// Cuts a job short, and waits for its tasks to stop.
    pub fn cancel_job(self: &Arc<Self>, job: JobId) {
        self.change(|state, discarded| self.apply(state, Event::JobCancelled(job), discarded));
        let (mut active, published) = self.wait_for_end(job);
        if let Err(error) = published {
            // The caller has seen another error, or has stopped listening.
            self.warn(error.to_string());
            active.error.get_or_insert(error);
        }
        self.announce_end(job, &active);
    }

    /// Waits until none of a job's tasks runs, and publishes their readers' notes. It gives the job,
    /// which the driver forgets, and whether the notes could be published.
    fn wait_for_end(&self, job: JobId) -> (ActiveJob, Result<()>) {
        let mut state = self.state.lock();
        while !state.job(job).has_ended {
            self.job_progress.wait(&mut state);
        }
        let active = state.jobs.remove(&job).expect("a job ends once");
        state.ledger.close(job);
        let notes = state.ledger.take_notes();
        drop(state);
        (active, self.publish(notes))
    }

    fn announce_end(&self, job: JobId, active: &ActiveJob) {
        let driver_time = self.time_during(job);
        self.listeners.post(|| events::Event::JobEnded {
            job,
            duration: active.started.elapsed(),
            driver_time,
            error: active.error.clone(),
        });
        self.listeners.deliver();
    }

    /// Cancels every job, and refuses new ones.
    pub fn stop(self: &Arc<Self>) {
        self.state.lock().is_stopped = true;
        self.cancel_all();
    }

    pub fn cancel_all(self: &Arc<Self>) {
        self.fail_jobs(|_| true, &Error::Cancelled);
    }

    /// Ends each running job that `is_chosen` with `error`.
    pub fn fail_jobs(self: &Arc<Self>, is_chosen: impl Fn(&JobRequest) -> bool, error: &Error) {
        self.change(|state, discarded| {
            let chosen: Vec<JobId> = state
                .jobs
                .iter()
                .filter(|(_, active)| !active.has_ended && is_chosen(&active.request))
                .map(|(job, _)| *job)
                .collect();
            for job in chosen {
                state.job(job).error.get_or_insert_with(|| error.clone());
                self.apply(state, Event::JobCancelled(job), discarded);
            }
        });
    }
}

/// The events that define each of a job's stages that the scheduler does not know, parents first.
fn define_stages(state: &mut State, job: JobId, request: &JobRequest) -> Vec<Event> {
    let is_known = |shuffle: &Shuffle| state.shuffles.contains_key(&shuffle.stage());
    let map_stages = upstream_shuffles(&request.parents, is_known);

    let mut events = Vec::new();
    for stage in map_stages {
        let shuffle = &stage.shuffle;
        events.push(Event::StageDefined(StageSpec {
            id: shuffle.stage(),
            tasks: shuffle.map_side().known_partitions(),
            parents: stage_ids(&stage.parents),
            is_indeterminate: shuffle.is_indeterminate(),
            is_result: false,
            has_effects: false,
            task_memory: shuffle.map_side().task_memory,
        }));
        state
            .shuffles
            .insert(shuffle.stage(), Arc::downgrade(shuffle));
    }
    events.push(Event::StageDefined(StageSpec {
        id: job,
        tasks: request.tasks,
        parents: stage_ids(&request.parents),
        is_indeterminate: false,
        is_result: true,
        has_effects: request.has_effects,
        task_memory: request.last.task_memory,
    }));
    events
}

fn stage_ids(shuffles: &[Arc<Shuffle>]) -> Vec<StageId> {
    shuffles.iter().map(|shuffle| shuffle.stage()).collect()
}
