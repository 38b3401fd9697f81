//! Giving the scheduler an event and carrying out its commands, under the driver's lock.

use super::{
    Discarded, Driver,
    state::{Place, RunningAttempt, State},
};
use crate::{
    Error,
    events::{self, TaskFigures, TaskInfo},
    executor::{AttemptResult, Output},
    protocol::Order,
    scheduler::{Attempt, AttemptId, Command, Event, Failure, Outcome, StageId},
};

/// The attempt whose end the scheduler is being told of.
struct EndedAttempt {
    info: TaskInfo,
    result: AttemptResult,
}

impl Driver {
    /// Handles any event but the [end of an attempt](Self::end_attempt).
    pub(super) fn apply(&self, state: &mut State, event: Event, discarded: &mut Discarded) {
        for command in state.scheduler.handle(event) {
            self.carry_out(state, command, &mut None, discarded);
        }
    }

    /// Handles the end of an attempt. One that has been given up with its executor may still
    /// report, and is ignored.
    pub(super) fn end_attempt(
        &self,
        state: &mut State,
        id: AttemptId,
        result: AttemptResult,
        discarded: &mut Discarded,
    ) {
        let Some(RunningAttempt { info, place }) = state.running.remove(&id) else {
            discarded.push(Box::new(result));
            return;
        };
        if !matches!(place, Place::Abandoned) {
            let error = result.output.as_ref().err();
            self.listeners
                .task_ended(&info, result.figures, &result.effects.operators, error);
        }

        let event = Event::AttemptEnded(id, outcome_of(&result, &place));
        let mut ended = Some(EndedAttempt { info, result });
        for command in state.scheduler.handle(event) {
            self.carry_out(state, command, &mut ended, discarded);
        }
        if let Some(unaccepted) = ended {
            discarded.push(Box::new(unaccepted));
        }
    }

    /// Carries out one command. A command that accepts the `ended` attempt takes it.
    fn carry_out(
        &self,
        state: &mut State,
        command: Command,
        ended: &mut Option<EndedAttempt>,
        discarded: &mut Discarded,
    ) {
        match command {
            Command::Cancel(attempt) => self.cancel_attempt(&state.running[&attempt], attempt),
            Command::Abandon(attempt) => self.abandon(state, attempt),
            Command::Accept(attempt) => {
                let ended = ended.take().expect("an accepted attempt has ended");
                self.accept(state, attempt, ended.result, discarded);
            }
            Command::Forget { stage, partition } => {
                forget_output(state, stage, partition, discarded);
            }
            Command::Outdate(stages) => {
                state.epoch += 1;
                for stage in stages {
                    state.ledger.withdraw(stage);
                }
            }
            Command::SetAside(executor) => {
                self.listeners
                    .post(|| events::Event::ExecutorSetAside { executor });
            }
            Command::FailJob(job, failure) => {
                let error = &mut state.job(job).error;
                error.get_or_insert_with(|| explain(failure, ended.as_ref()));
                self.job_progress.notify_all();
            }
            Command::EndJob(job) => {
                state.job(job).has_ended = true;
                self.listeners.end_stages(|owner, _| owner == job);
                self.job_progress.notify_all();
            }
        }
    }

    fn cancel_attempt(&self, running: &RunningAttempt, attempt: AttemptId) {
        if let Place::Local(task) = &running.place {
            task.cancel();
        } else if let Some(executors) = self.executors() {
            executors.send(Some(running.info.executor), Order::Cancel(attempt));
        }
    }

    /// Cancels an attempt, and tells the listeners that it has ended without waiting for that.
    fn abandon(&self, state: &mut State, attempt: AttemptId) {
        let running = state.running.get_mut(&attempt).expect("it has not ended");
        self.cancel_attempt(running, attempt);
        running.place = Place::Abandoned;
        self.listeners.task_ended(
            &running.info,
            TaskFigures::default(),
            &[],
            Some(&Error::Cancelled),
        );
    }

    /// Makes an attempt's output and its effects count.
    fn accept(
        &self,
        state: &mut State,
        attempt: Attempt,
        result: AttemptResult,
        discarded: &mut Discarded,
    ) {
        let stage = attempt.stage;
        let partition = attempt.partition;
        state
            .ledger
            .accept(stage, partition, result.effects, discarded);
        let Ok(output) = result.output else {
            unreachable!("only a success is accepted");
        };

        if let Some(active) = state.jobs.get_mut(&stage) {
            active.results.insert(partition, output);
            if active.awaited == Some(partition) {
                self.job_progress.notify_all();
            }
            return;
        }

        let (Some(shuffle), Output::Blocks(blocks, summary)) = (state.shuffle(stage), output)
        else {
            unreachable!("any other stage is a map stage, whose tasks give blocks");
        };
        shuffle.accept(partition, attempt.id, blocks, summary);
        if state.scheduler.is_complete(stage) {
            self.listeners.end_stages(|_, open| open == stage);
        }
    }
}

fn outcome_of(result: &AttemptResult, place: &Place) -> Outcome {
    let Err(error) = &result.output else {
        return Outcome::Succeeded;
    };
    if let Some(input) = result.lost_input {
        return Outcome::LostInput(input);
    }
    let is_worth_retrying = match error {
        // Another executor has another disk.
        Error::Shuffle(fatwood_shuffle::Error::Scratch { .. }) => matches!(place, Place::Remote(_)),
        other => other.is_worth_retrying(),
    };
    Outcome::Failed { is_worth_retrying }
}

/// Drops a result or a map output that no longer counts.
fn forget_output(state: &mut State, stage: StageId, partition: usize, discarded: &mut Discarded) {
    if let Some(active) = state.jobs.get_mut(&stage) {
        discarded.push(Box::new(active.results.remove(&partition)));
    } else if let Some(shuffle) = state.shuffles[&stage].upgrade() {
        state.losses += 1;
        shuffle.forget(partition);
        discarded.push(Box::new(shuffle));
    }
}

/// The error of a job that has failed, perhaps through the attempt that has just `ended`.
fn explain(failure: Failure, ended: Option<&EndedAttempt>) -> Error {
    match (failure, ended) {
        (Failure::Attempt { failures }, Some(ended)) => match &ended.result.output {
            Err(cause) if cause.is_worth_retrying() => Error::Task {
                stage: ended.info.stage_name.to_string(),
                partition: ended.info.partition,
                attempts: failures,
                cause: Box::new(cause.clone()),
            },
            Err(cause) => cause.clone(),
            Ok(_) => Error::Cancelled,
        },
        (Failure::ResultsOutdated, _) => Error::Invalid(
            "a shuffle block was lost after results had gone out, and cannot be made the same \
             again; run the job again"
                .into(),
        ),
        _ => Error::Cancelled,
    }
}
