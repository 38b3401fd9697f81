//! The driver as its executors meet it: they join, ask, reply and are lost.

use std::sync::{Arc, Weak};

use fatwood_shuffle::{
    Codec,
    internal::{EncodedBlock, MapWriter, encode_value},
};
use parking_lot::Mutex;

use super::{
    Driver, Ended, Output,
    driver::{Place, Running},
    effects::Effects,
};
use crate::{
    Error, Result, events,
    lineage::{Header, caught},
    remote::{
        About, Attachment, Held, Location, MapSummary, Package, Piece, Product, Question, Reply,
    },
    scheduler::{AttemptId, Event, ExecutorId, StageId},
};

/// It does not keep the driver alive. Any call may run the user's code, and so may block.
#[derive(Clone)]
pub struct Desk(Weak<Driver>);

/// An executor that is ready for tasks.
pub struct Member {
    /// Its number.
    pub executor: ExecutorId,
    /// Its machine's name.
    pub host: String,
    /// Its process there.
    pub process: u32,
    /// How many tasks it runs at once.
    pub threads: usize,
    /// Its memory budget.
    pub memory: usize,
}

/// What the driver keeps for an attempt that runs elsewhere.
pub(super) struct Errand {
    package: Arc<Package>,
    epoch: u64,
    stage: StageId,
    /// The blocks of its result so far.
    delivered: Mutex<Option<MapWriter>>,
}

impl Desk {
    pub(crate) fn new(driver: &Arc<Driver>) -> Self {
        Self(Arc::downgrade(driver))
    }

    /// Tells the listeners.
    pub fn listening(&self, address: String, credentials: std::path::PathBuf) {
        self.with(|driver| {
            driver.listeners.post(|| events::Event::Listening {
                address,
                credentials,
            })
        });
    }

    /// It gets tasks from now on.
    pub fn joined(
        &self,
        Member {
            executor,
            host,
            process,
            threads,
            memory,
        }: Member,
    ) {
        self.with(|driver| {
            driver
                .state
                .lock()
                .machines
                .entry(host.to_lowercase())
                .or_default()
                .push(executor);
            driver.listeners.post(|| events::Event::ExecutorJoined {
                executor,
                host,
                process,
                threads,
            });
            driver.add_executor(executor, threads, memory / threads);
        });
    }

    /// Its attempts fail, and its outputs are lost.
    pub fn lost(&self, executor: ExecutorId, why: &str) {
        self.with(|driver| {
            driver.change(|state, discarded| {
                driver.listeners.post(|| events::Event::ExecutorLost {
                    executor,
                    why: why.to_owned(),
                });
                state.members.remove(&executor);
                state.machines.retain(|_, executors| {
                    executors.retain(|other| *other != executor);
                    !executors.is_empty()
                });
                state.count_capacity();
                driver.apply(state, Event::ExecutorLost(executor), None, discarded);
                let its_own = state
                    .running
                    .iter()
                    .filter(|(_, running)| running.info.executor == executor);
                for attempt in its_own.map(|(attempt, _)| *attempt).collect::<Vec<_>>() {
                    let error = Error::ExecutorLost(format!("executor {executor} was lost: {why}"));
                    driver.end_attempt(state, attempt, Ended::with(error), discarded);
                }
            });
        });
    }

    /// Lets the scheduler see the time, and so find stragglers.
    pub fn tick(&self) {
        self.with(|driver| {
            driver.change(|state, discarded| {
                driver.apply(
                    state,
                    Event::Tick(driver.started.elapsed()),
                    None,
                    discarded,
                )
            });
        });
    }

    /// Ends every running job with this message.
    pub fn fail_jobs(&self, why: String) {
        self.with(|driver| driver.fail(|_| true, &Error::Cluster(why)));
    }

    /// Takes the end of an attempt.
    pub fn hear(&self, executor: ExecutorId, reply: Reply) {
        self.with(|driver| {
            let Reply {
                attempt,
                product,
                lost_input,
                figures,
                cached,
                updates,
                notes,
                operators,
            } = reply;
            // Whatever the attempt has left on its executor is leased at once, and so is freed
            // unless it is accepted.
            let executors = driver.executors().expect("an executor has replied");
            let held = |output| Held::away(executors, Location { executor, output });
            let cached = cached
                .into_iter()
                .map(|(cache, partition, output)| (cache, partition, held(output)))
                .collect();
            let result = product.map(|product| match product {
                Product::Kept(output, summary) => Output::Blocks(held(output), summary),
                other => Output::Product(other),
            });
            let conclude = || {
                let errand = driver.errand(attempt)?;
                let updates = updates
                    .iter()
                    .filter_map(|update| update.open().transpose())
                    .collect::<Result<_>>()?;
                let effects = Effects {
                    cached: errand.caches(cached),
                    updates,
                    notes,
                    operators,
                };
                Ok(Ended {
                    result: result.and_then(|output| errand.complete(driver, output)),
                    lost_input,
                    figures,
                    effects,
                })
            };
            let ended = caught(conclude).unwrap_or_else(Ended::with);
            driver.change(|state, discarded| driver.end_attempt(state, attempt, ended, discarded));
        });
    }

    /// Answers a running attempt.
    pub fn answer(&self, Question { attempt, about }: Question) -> Result<Vec<u8>> {
        let driver = self.0.upgrade().ok_or(Error::Cancelled)?;
        let errand = driver.errand(attempt)?;
        caught(|| errand.answer(&driver, about))
    }

    fn with(&self, act: impl FnOnce(&Arc<Driver>)) {
        if let Some(driver) = self.0.upgrade() {
            act(&driver);
            driver.listeners.deliver();
        }
    }
}

impl Driver {
    fn errand(&self, attempt: AttemptId) -> Result<Arc<Errand>> {
        match self.state.lock().running.get(&attempt) {
            Some(Running {
                place: Place::Away(errand),
                ..
            }) => Ok(errand.clone()),
            _ => Err(Error::Cancelled),
        }
    }
}

impl Errand {
    pub fn new(package: Arc<Package>, epoch: u64, stage: StageId) -> Arc<Self> {
        Arc::new(Self {
            package,
            epoch,
            stage,
            delivered: Mutex::default(),
        })
    }

    fn answer(&self, driver: &Driver, about: About) -> Result<Vec<u8>> {
        let attachment = match about {
            About::Package => return Ok(self.package.bytes.clone()),
            About::Delivery(pieces) => return self.receive(driver, pieces).map(|()| Vec::new()),
            About::Locations(at)
            | About::Cached(at, _)
            | About::Uncache(at, _)
            | About::Values(at, _) => at,
        };
        match (&self.package.attachments[attachment], about) {
            (Attachment::Values(values), About::Values(_, run)) => {
                values.encode(run, driver.resources.codec)
            }
            (Attachment::Shuffle(shuffle), _) => {
                Ok(encode_value(&shuffle.locations(), Codec::Compact)?)
            }
            (Attachment::Cache(rdd), About::Cached(_, partition)) => {
                let location = rdd
                    .cached(partition, self.epoch)
                    .and_then(|blocks| blocks.location());
                let is_alive = |location: &Location| {
                    driver.state.lock().members.contains_key(&location.executor)
                };
                Ok(encode_value(&location.filter(is_alive), Codec::Compact)?)
            }
            (Attachment::Cache(rdd), About::Uncache(_, partition)) => {
                rdd.cache.forget(partition);
                Ok(Vec::new())
            }
            _ => unreachable!("a question suits its attachment"),
        }
    }

    fn receive(&self, driver: &Driver, pieces: Vec<Piece>) -> Result<()> {
        let mut delivered = self.delivered.lock();
        let writer =
            delivered.get_or_insert_with(|| MapWriter::for_stage(&driver.resources, self.stage));
        for piece in pieces {
            if let Piece::Block(records, packed) = piece {
                let lost = |cause: std::io::Error| fatwood_shuffle::Error::LostBlock {
                    file: "a result".into(),
                    cause: cause.to_string(),
                };
                writer.push(
                    0,
                    EncodedBlock {
                        bytes: packed.unpack().map_err(lost)?,
                        records,
                    },
                )?;
            }
        }
        Ok(())
    }

    /// Joins the last blocks of a result to those that came before.
    fn complete(&self, driver: &Driver, output: Output) -> Result<Output> {
        let Output::Product(Product::Delivered(pieces)) = output else {
            return Ok(output);
        };
        self.receive(driver, pieces)?;
        let blocks = self
            .delivered
            .lock()
            .take()
            .expect("it has just received some")
            .finish()?;
        let summary = MapSummary::of(&blocks);
        Ok(Output::Blocks(Held::Here(blocks), summary))
    }

    fn caches(&self, stored: Vec<(usize, usize, Held)>) -> Vec<(Arc<Header>, usize, Held, u64)> {
        let name = |(attachment, partition, blocks): (usize, _, _)| match &self.package.attachments
            [attachment]
        {
            Attachment::Cache(rdd) => (Arc::clone(rdd), partition, blocks, self.epoch),
            _ => unreachable!("only a cache stores partitions"),
        };
        stored.into_iter().map(name).collect()
    }
}
