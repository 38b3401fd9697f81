//! An executor: its threads, its copies of packages and broadcasts, and the outputs that it holds.

use std::{
    any::Any,
    cell::RefCell,
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use fatwood_shuffle::{
    Codec,
    internal::{MapOutput, Resources, decode_value},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{About, Assigned, Held, Link, Order, Package, Part, Piece, Product, Question, Reply};
use crate::{
    Result,
    execution::{Ended, Output, Task, Threads, attempt},
    lineage::caught,
    scheduler::{AttemptId, ExecutorId},
};

/// About how much of a result goes to the driver at a time.
const DELIVERY_BYTES: usize = 2 << 20;

thread_local! {
    static CURRENT: RefCell<Option<Task>> = const { RefCell::new(None) };
}

/// Carries out the driver's orders.
pub struct Worker {
    id: ExecutorId,
    resources: Arc<Resources>,
    threads: Threads,
    link: Box<dyn Link>,
    is_far_from_driver: bool,
    running: Mutex<HashMap<AttemptId, Task>>,
    outputs: Mutex<HashMap<u64, Arc<MapOutput>>>,
    next_output: AtomicU64,
    /// Each has its own lock, which the task that fetches it holds.
    copies: Mutex<HashMap<u64, Arc<Mutex<Option<Part>>>>>,
}

/// What an attempt has when it runs away from the driver.
pub(crate) struct Away {
    pub worker: Arc<Worker>,
    attempt: AttemptId,
    /// See [`Assigned::losses`].
    pub losses: u64,
}

/// The attempt that this thread is running for a [`Worker`].
pub(crate) fn current_task() -> Option<Task> {
    CURRENT.with_borrow(Clone::clone)
}

impl Away {
    pub fn ask(&self, about: About) -> Result<Vec<u8>> {
        self.worker.link.ask(Question {
            attempt: self.attempt,
            about,
        })
    }

    /// For an answer that holds nothing of the user's.
    pub fn learn<T: DeserializeOwned>(&self, about: About) -> Result<T> {
        Ok(decode_value(&self.ask(about)?, Codec::Compact)?)
    }
}

impl Worker {
    /// Starts its threads. Results are compressed only if the driver is on another machine.
    pub fn start(
        id: ExecutorId,
        threads: usize,
        resources: Arc<Resources>,
        link: Box<dyn Link>,
        is_far_from_driver: bool,
    ) -> Result<Arc<Self>> {
        let threads = Threads::start(threads)?;
        let (running, outputs, next_output, copies) = Default::default();
        Ok(Arc::new(Self {
            id,
            resources,
            threads,
            link,
            is_far_from_driver,
            running,
            outputs,
            next_output,
            copies,
        }))
    }

    /// It does not block. It gives back what the order has freed, since dropping that may.
    pub fn obey(self: &Arc<Self>, order: Order) -> Option<Box<dyn Any + Send>> {
        match order {
            Order::Run(assigned) => {
                let Assigned {
                    attempt,
                    losses,
                    epoch,
                    fault,
                    ..
                } = assigned;
                let away = Some(Away {
                    worker: self.clone(),
                    attempt,
                    losses,
                });
                let task = Task::new(
                    assigned.info.clone(),
                    self.resources.clone(),
                    epoch,
                    fault,
                    away,
                );
                self.running.lock().insert(attempt, task.clone());
                let worker = self.clone();
                self.threads.spawn(move || worker.run(&assigned, task));
            }
            Order::Cancel(attempt) => self.running.lock().get(&attempt)?.cancel(),
            Order::Free(output) => return Some(Box::new(self.outputs.lock().remove(&output)?)),
            Order::Forget(id) => return Some(Box::new(self.copies.lock().remove(&id)?)),
        }
        None
    }

    pub(crate) fn id(&self) -> ExecutorId {
        self.id
    }

    pub(super) fn link(&self) -> &dyn Link {
        &*self.link
    }

    pub(crate) fn output(&self, output: u64) -> fatwood_shuffle::Result<Arc<MapOutput>> {
        let file = || format!("executor {}", self.id);
        let cause = "it has been freed";
        let found = self.outputs.lock().get(&output).cloned();
        found.ok_or_else(|| fatwood_shuffle::Error::LostBlock {
            file: file(),
            cause: cause.into(),
        })
    }

    /// This process's one copy of a package or a broadcast.
    pub(crate) fn copy<T: Any + Clone + Send + Sync>(
        &self,
        id: u64,
        fetch: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let slot = self.copies.lock().entry(id).or_default().clone();
        let copy = match &mut *slot.lock() {
            Some(copy) => Ok(copy.clone()),
            absent => fetch().map(|fetched| absent.insert(Arc::new(fetched)).clone()),
        };
        drop(slot);
        let copy = copy.inspect_err(|_| self.remove_empty_slot(id))?;
        Ok(copy
            .downcast_ref::<T>()
            .expect("a number names one thing")
            .clone())
    }

    /// An abandoned attempt may start after the order to forget its package, and no second order
    /// would follow.
    fn remove_empty_slot(&self, id: u64) {
        let mut copies = self.copies.lock();
        if copies
            .get_mut(&id)
            .and_then(Arc::get_mut)
            .is_some_and(|slot| slot.get_mut().is_none())
        {
            copies.remove(&id);
        }
    }

    fn run(&self, assigned: &Assigned, task: Task) {
        CURRENT.set(Some(task.clone()));
        let ended = attempt(task, |task| self.produce(assigned, task));
        CURRENT.take();
        self.running.lock().remove(&assigned.attempt);
        self.link.reply(self.reply(assigned.attempt, ended));
    }

    fn produce(&self, assigned: &Assigned, task: &Task) -> Result<Output> {
        let work = self.copy(assigned.package, || Package::fetch(task))?;
        Ok(match work.run(task)? {
            Output::Value(value) => {
                let encoded = work
                    .site()
                    .guard(task.partition(), || value.encode(self.resources.codec))?;
                Output::Product(Product::Value(encoded))
            }
            Output::Blocks(Held::Here(blocks), _) if !assigned.is_map_task => {
                Output::Product(Product::Delivered(self.deliver(&blocks, task)?))
            }
            kept => kept,
        })
    }

    /// Sends a result's blocks now, so that losing this executor later does not lose them. The last
    /// go with the reply.
    fn deliver(&self, blocks: &MapOutput, task: &Task) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        let mut bytes = 0;
        for (position, block) in blocks.index().iter().enumerate() {
            if bytes >= DELIVERY_BYTES {
                task.check_cancelled()?;
                task.away()
                    .ask(About::Delivery(std::mem::take(&mut pieces)))?;
                bytes = 0;
            }
            pieces.push(Piece::Block(
                block.records,
                blocks.pack(position, self.is_far_from_driver)?,
            ));
            bytes += block.bytes as usize;
        }
        Ok(pieces)
    }

    fn reply(
        &self,
        attempt: AttemptId,
        Ended {
            result,
            lost_input,
            figures,
            effects,
        }: Ended,
    ) -> Reply {
        let seal = || {
            effects
                .updates
                .iter()
                .map(|update| update.seal(self.resources.codec))
                .collect::<Result<_>>()
        };
        let reply = match result.and_then(|output| Ok((output, caught(seal)?))) {
            Err(error) => Reply::new(attempt, Err(error)),
            Ok((output, updates)) => {
                let product = match output {
                    Output::Product(product) => product,
                    Output::Blocks(Held::Here(blocks), summary) => {
                        Product::Kept(self.keep(blocks), summary)
                    }
                    _ => unreachable!(
                        "a value has been encoded, and an executor's blocks are its own"
                    ),
                };
                let cached =
                    effects
                        .cached
                        .into_iter()
                        .filter_map(|(rdd, partition, blocks, _)| {
                            Some((
                                rdd.cache.attachment()?,
                                partition,
                                self.keep(blocks.here()?.clone()),
                            ))
                        });
                Reply {
                    cached: cached.collect(),
                    updates,
                    notes: effects.notes,
                    operators: effects.operators,
                    ..Reply::new(attempt, Ok(product))
                }
            }
        };
        Reply {
            lost_input,
            figures,
            ..reply
        }
    }

    fn keep(&self, blocks: Arc<MapOutput>) -> u64 {
        let output = self.next_output.fetch_add(1, Relaxed);
        self.outputs.lock().insert(output, blocks);
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Context, Error, execution::Desk};

    #[test]
    fn only_a_copy_that_has_arrived_is_kept() {
        let cx = Context::builder().master("local[1]").build().unwrap();
        let worker = Worker::start(
            0,
            1,
            cx.resources().clone(),
            Box::new(Desk::new(cx.driver())),
            false,
        )
        .unwrap();
        assert!(worker.copy::<u8>(1, || Err(Error::Cancelled)).is_err());
        assert_eq!(
            [5, 6].map(|fetched: u8| worker.copy(2, || Ok(fetched)).unwrap()),
            [5, 5]
        );
        assert_eq!(Vec::from_iter(worker.copies.lock().keys().copied()), [2]);
    }
}
