//! The driver as its executors meet it: they join, ask, reply and are lost.

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
};

use super::{
    Driver,
    remote_attempt::RemoteAttempt,
    state::{Place, State},
};
use crate::{
    Error, Result, events,
    executor::{AttemptResult, CachedPartition, Effects, Output},
    protocol::{Location, Product, Question, Reply, StoredBlocks},
    scheduler::{AttemptId, Event, ExecutorId},
    step::caught,
};

/// The handle through which a transport brings the driver news of its executors.
///
/// It does not keep the driver alive. Any call may run the user's code, and so may block.
#[derive(Clone)]
pub struct DriverEndpoint(Weak<Driver>);

/// An executor that is ready for tasks.
pub struct ExecutorInfo {
    /// The executor's id.
    pub executor: ExecutorId,
    /// The name of the executor's machine.
    pub host: String,
    /// The id of the executor's process on that machine.
    pub process: u32,
    /// How many tasks the executor runs at once.
    pub threads: usize,
    /// The executor's memory budget, in bytes.
    pub memory: usize,
}

impl DriverEndpoint {
    pub(crate) fn new(driver: &Arc<Driver>) -> Self {
        Self(Arc::downgrade(driver))
    }

    /// Tells the listeners where executors can join.
    pub fn listening(&self, address: String, credentials: PathBuf) {
        self.with_driver(|driver| {
            driver.listeners.post(|| events::Event::Listening {
                address,
                credentials,
            });
        });
    }

    /// Gives tasks to an executor from now on.
    pub fn executor_joined(&self, info: ExecutorInfo) {
        self.with_driver(|driver| {
            let mut state = driver.state.lock();
            let on_its_machine = state.machines.entry(info.host.to_lowercase());
            on_its_machine.or_default().push(info.executor);
            drop(state);

            driver.listeners.post(|| events::Event::ExecutorJoined {
                executor: info.executor,
                host: info.host,
                process: info.process,
                threads: info.threads,
            });
            driver.add_executor(info.executor, info.threads, info.memory);
        });
    }

    /// Fails an executor's attempts, and counts its outputs as lost.
    pub fn executor_lost(&self, executor: ExecutorId, why: &str) {
        self.with_driver(|driver| {
            driver.change(|state, discarded| {
                driver.listeners.post(|| events::Event::ExecutorLost {
                    executor,
                    why: why.to_owned(),
                });
                state.remove_executor(executor);
                driver.apply(state, Event::ExecutorLost(executor), discarded);

                for attempt in attempts_on(state, executor) {
                    let error = Error::ExecutorLost(format!("executor {executor} was lost: {why}"));
                    driver.end_attempt(state, attempt, AttemptResult::failure(error), discarded);
                }
            });
        });
    }

    /// Lets the scheduler see the time, and so find stragglers.
    pub fn tick(&self) {
        self.with_driver(|driver| {
            driver.change(|state, discarded| {
                driver.apply(state, Event::Tick(driver.started.elapsed()), discarded);
            });
        });
    }

    /// Ends every running job with this message.
    pub fn fail_jobs(&self, why: String) {
        self.with_driver(|driver| driver.fail_jobs(|_| true, &Error::Cluster(why)));
    }

    /// Takes an executor's report of the end of an attempt.
    pub fn attempt_ended(&self, executor: ExecutorId, reply: Reply) {
        self.with_driver(|driver| {
            let attempt = reply.attempt;
            let result = caught(|| driver.result_from(executor, reply));
            let result = result.unwrap_or_else(AttemptResult::failure);
            driver.change(|state, discarded| driver.end_attempt(state, attempt, result, discarded));
        });
    }

    /// Answers a running attempt.
    pub fn answer(&self, question: Question) -> Result<Vec<u8>> {
        let driver = self.0.upgrade().ok_or(Error::Cancelled)?;
        let attempt = driver.remote_attempt(question.attempt)?;
        caught(|| attempt.answer(&driver, question.topic))
    }

    /// Does something to the driver if it still exists, and delivers the events that follow.
    fn with_driver(&self, act: impl FnOnce(&Arc<Driver>)) {
        if let Some(driver) = self.0.upgrade() {
            act(&driver);
            driver.listeners.deliver();
        }
    }
}

impl Driver {
    /// What is kept for an attempt on an executor. It fails once the attempt is no longer wanted.
    fn remote_attempt(&self, attempt: AttemptId) -> Result<Arc<RemoteAttempt>> {
        let state = self.state.lock();
        match state.running.get(&attempt).map(|running| &running.place) {
            Some(Place::Remote(remote)) => Ok(remote.clone()),
            _ => Err(Error::Cancelled),
        }
    }

    /// Decodes an executor's reply.
    fn result_from(&self, executor: ExecutorId, reply: Reply) -> Result<AttemptResult> {
        // Whatever the attempt has left on its executor is leased before anything can fail, and so
        // is freed unless the attempt is accepted.
        let executors = self.executors().expect("an executor has replied");
        let lease = |output| StoredBlocks::leased(executors, Location { executor, output });
        let cached_blocks: Vec<StoredBlocks> = reply
            .cached
            .iter()
            .map(|cached| lease(cached.output))
            .collect();
        let output = reply.product.map(|product| match product {
            Product::Kept(output, summary) => Output::Blocks(lease(output), summary),
            other => Output::Product(other),
        });

        let attempt = self.remote_attempt(reply.attempt)?;
        let mut effects = Effects {
            notes: reply.notes,
            operators: reply.operators,
            ..Effects::default()
        };
        for sealed in &reply.updates {
            effects.updates.extend(sealed.open()?);
        }
        for (cached, blocks) in reply.cached.iter().zip(cached_blocks) {
            effects.cached.push(CachedPartition {
                step: attempt.cached_step(cached.attachment).clone(),
                partition: cached.partition,
                blocks,
                epoch: attempt.epoch,
            });
        }
        Ok(AttemptResult {
            output: output.and_then(|output| attempt.complete(self, output)),
            lost_input: reply.lost_input,
            figures: reply.figures,
            effects,
        })
    }
}

fn attempts_on(state: &State, executor: ExecutorId) -> Vec<AttemptId> {
    state
        .running
        .iter()
        .filter(|(_, running)| running.info.executor == executor)
        .map(|(attempt, _)| *attempt)
        .collect()
}
