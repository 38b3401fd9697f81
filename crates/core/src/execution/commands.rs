//! Carrying out the scheduler's commands, under the driver's lock.

use std::sync::{Arc, Weak};

use super::{
    Backend, Driver, Ended, Output, Task, Threads, attempt,
    attempt::traced,
    desk::Errand,
    driver::{Discarded, Place, Running, State},
};
use crate::{
    Error,
    events::{self, TaskFigures, TaskInfo, TaskKind},
    lineage::{Shuffle, preferences},
    remote::{Assigned, Executors, Order},
    scheduler::{Attempt, AttemptId, Command, Event, Failure, StageId},
};

impl Driver {
    /// `ended` is the attempt whose end is the event.
    pub(super) fn apply(
        &self,
        state: &mut State,
        event: Event,
        mut ended: Option<(TaskInfo, Ended)>,
        discarded: &mut Discarded,
    ) {
        for command in state.scheduler.handle(event) {
            match command {
                Command::Cancel(attempt) => self.cancel(state, attempt),
                Command::Abandon(attempt) => {
                    self.cancel(state, attempt);
                    let loser = state.running.get_mut(&attempt).expect("it has not ended");
                    loser.place = Place::Abandoned;
                    self.listeners.task_ended(
                        &loser.info,
                        TaskFigures::default(),
                        &[],
                        Some(&Error::Cancelled),
                    );
                }
                Command::Accept(attempt) => {
                    let (_, ended) = ended
                        .take()
                        .expect("only an attempt that has ended is accepted");
                    self.accept(state, attempt, ended, discarded);
                }
                Command::Forget { stage, partition } => state.forget(stage, partition, discarded),
                Command::Outdate(stages) => {
                    state.epoch += 1;
                    stages
                        .into_iter()
                        .for_each(|stage| state.ledger.withdraw(stage));
                }
                Command::SetAside(executor) => self
                    .listeners
                    .post(|| events::Event::ExecutorSetAside { executor }),
                Command::FailJob(job, failure) => {
                    state
                        .mailbox(job)
                        .error
                        .get_or_insert_with(|| explain(failure, ended.as_ref()));
                    self.news.notify_all();
                }
                Command::EndJob(job) => {
                    state.mailbox(job).has_ended = true;
                    self.listeners.end_stages(|owner, _| owner == job);
                    self.news.notify_all();
                }
            }
        }
        discarded.extend(ended.map(|ended| Box::new(ended) as _));
    }

    /// Fills the free slots.
    pub(super) fn dispatch(self: &Arc<Self>, state: &mut State) {
        let State {
            scheduler,
            jobs,
            shuffles,
            machines,
            ..
        } = state;
        let locate = |stage| match jobs.get(&stage) {
            Some(mailbox) => preferences(&mailbox.request.last, machines),
            None => preferences(alive(&shuffles[&stage]).map_side(), machines),
        };
        for attempt in scheduler.launch(locate) {
            self.launch(state, attempt);
        }
    }

    fn cancel(&self, state: &State, attempt: AttemptId) {
        let Running { place, info, .. } = &state.running[&attempt];
        match (place, self.executors()) {
            (Place::Here(task), _) => task.cancel(),
            (_, executors) => executors
                .into_iter()
                .for_each(|to| to.send(Some(info.executor), Order::Cancel(attempt))),
        }
    }

    fn accept(&self, state: &mut State, attempt: Attempt, ended: Ended, discarded: &mut Discarded) {
        let Attempt {
            id,
            stage,
            partition,
            ..
        } = attempt;
        state
            .ledger
            .accept(stage, partition, ended.effects, discarded);
        match (state.jobs.get_mut(&stage), ended.result) {
            (Some(mailbox), Ok(output)) => {
                mailbox.results.insert(partition, output);
                if mailbox.awaited == Some(partition) {
                    self.news.notify_all();
                }
            }
            (None, Ok(Output::Blocks(blocks, summary))) => {
                alive(&state.shuffles[&stage]).accept(partition, id, blocks, summary);
                if state.scheduler.is_complete(stage) {
                    self.listeners.end_stages(|_, open| open == stage);
                }
            }
            _ => unreachable!("only a success is accepted, and a map task gives blocks"),
        }
    }

    fn launch(self: &Arc<Self>, state: &mut State, attempt: Attempt) {
        let Attempt {
            id,
            job,
            stage,
            partition,
            number,
            executor,
        } = attempt;
        let shuffle = state.shuffles.get(&stage).map(alive);
        let last = shuffle.as_ref().map_or_else(
            || &state.jobs[&job].request.last,
            |shuffle| shuffle.map_side(),
        );
        let (tasks, parents) = state.scheduler.shape(stage);
        let kind = if parents.is_empty() {
            TaskKind::Map
        } else {
            TaskKind::Reduce
        };
        let info = TaskInfo {
            job,
            stage,
            stage_name: last.site.name.clone(),
            kind,
            partition,
            attempt: number,
            executor,
        };
        self.listeners.task_started(&info, tasks, parents);
        let place = match self.backend() {
            Backend::Threads(threads) => {
                self.launch_here(threads, state, id, &info, shuffle.as_deref())
            }
            Backend::Executors(executors) => {
                self.launch_away(&**executors, state, id, &info, shuffle.as_deref())
            }
        };
        state.running.insert(id, Running { info, place });
    }

    fn launch_here(
        self: &Arc<Self>,
        threads: &Threads,
        state: &State,
        id: AttemptId,
        info: &TaskInfo,
        shuffle: Option<&Shuffle>,
    ) -> Place {
        let request = &state.jobs[&info.job].request;
        let work = shuffle.map_or(&request.work, Shuffle::work).clone();
        let span = request.span.clone();
        let task = Task::new(
            info.clone(),
            self.resources.clone(),
            state.epoch,
            self.fault(info),
            None,
        );
        let driver = self.clone();
        let running = task.clone();
        threads.spawn(move || {
            driver.listeners.deliver();
            // The closure takes the work with it: once the job has ended, nothing of it may be left
            // on this thread.
            let ended = attempt(task, move |task| {
                traced(&span, task.info(), || work.run(task))
            });
            driver.change(|state, discarded| driver.end_attempt(state, id, ended, discarded));
            driver.listeners.deliver();
        });
        Place::Here(running)
    }

    fn launch_away(
        &self,
        executors: &dyn Executors,
        state: &State,
        attempt: AttemptId,
        info: &TaskInfo,
        shuffle: Option<&Shuffle>,
    ) -> Place {
        let package = shuffle.map_or_else(
            || state.jobs[&info.job].request.package.clone(),
            Shuffle::package,
        );
        let package = package.expect("a job packs its stages before it starts");
        let epoch = state.epoch;
        let losses = state.losses;
        let fault = self.fault(info);
        let is_map_task = shuffle.is_some();
        let assigned = Assigned {
            attempt,
            info: info.clone(),
            is_map_task,
            package: package.id,
            epoch,
            losses,
            fault,
        };
        executors.send(Some(info.executor), Order::Run(assigned));
        Place::Away(Errand::new(package, epoch, info.stage))
    }

    fn fault(&self, task: &TaskInfo) -> Option<super::Fault> {
        self.faults.as_ref().and_then(|choose| choose(task))
    }
}

impl State {
    fn forget(&mut self, stage: StageId, partition: usize, discarded: &mut Discarded) {
        if let Some(mailbox) = self.jobs.get_mut(&stage) {
            discarded.push(Box::new(mailbox.results.remove(&partition)));
        } else if let Some(shuffle) = self.shuffles[&stage].upgrade() {
            self.losses += 1;
            shuffle.forget(partition);
            discarded.push(Box::new(shuffle));
        }
    }
}

fn alive(shuffle: &Weak<Shuffle>) -> Arc<Shuffle> {
    shuffle.upgrade().expect("a job keeps its lineage alive")
}

fn explain(failure: Failure, ended: Option<&(TaskInfo, Ended)>) -> Error {
    match (failure, ended.map(|(task, ended)| (task, &ended.result))) {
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
