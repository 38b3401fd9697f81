//! Answering the questions of an attempt that runs on an executor, and collecting its result.

use std::sync::Arc;

use fatwood_shuffle::{
    Codec,
    internal::{EncodedBlock, MapWriter, encode_value},
};
use parking_lot::Mutex;

use super::Driver;
use crate::{
    Result,
    executor::Output,
    lineage::{Attachment, Package},
    protocol::{Location, MapSummary, Piece, Product, StoredBlocks, Topic},
    scheduler::StageId,
    step::StepInfo,
};

/// What the driver keeps for an attempt that runs on an executor.
pub(super) struct RemoteAttempt {
    package: Arc<Package>,
    /// The driver's epoch when the attempt started.
    pub epoch: u64,
    stage: StageId,
    /// The blocks of the attempt's result that have arrived so far.
    delivered: Mutex<Option<MapWriter>>,
}

impl RemoteAttempt {
    pub fn new(package: Arc<Package>, epoch: u64, stage: StageId) -> Arc<Self> {
        Arc::new(Self {
            package,
            epoch,
            stage,
            delivered: Mutex::default(),
        })
    }

    pub fn answer(&self, driver: &Driver, topic: Topic) -> Result<Vec<u8>> {
        match topic {
            Topic::Package => Ok(self.package.bytes.clone()),
            Topic::Values { attachment, range } => {
                let Attachment::Values(values) = &self.package.attachments[attachment] else {
                    unreachable!("a question suits its attachment");
                };
                values.encode(range, driver.resources.codec)
            }
            Topic::MapOutputs { attachment } => {
                let Attachment::Shuffle(shuffle) = &self.package.attachments[attachment] else {
                    unreachable!("a question suits its attachment");
                };
                Ok(encode_value(&shuffle.locations(), Codec::Compact)?)
            }
            Topic::Cached {
                attachment,
                partition,
            } => {
                let location = self.cached_location(driver, attachment, partition);
                Ok(encode_value(&location, Codec::Compact)?)
            }
            Topic::Uncache {
                attachment,
                partition,
            } => {
                self.cached_step(attachment).cache.forget(partition);
                Ok(Vec::new())
            }
            Topic::Delivery(pieces) => {
                self.receive(driver, pieces)?;
                Ok(Vec::new())
            }
        }
    }

    /// The step whose cache is attached to the package at this position.
    pub fn cached_step(&self, attachment: usize) -> &Arc<StepInfo> {
        match &self.package.attachments[attachment] {
            Attachment::Cache(step) => step,
            _ => unreachable!("only a cache stores partitions"),
        }
    }

    /// Where a partition is cached, unless that executor has been lost.
    fn cached_location(
        &self,
        driver: &Driver,
        attachment: usize,
        partition: usize,
    ) -> Option<Location> {
        let blocks = self.cached_step(attachment).cached(partition, self.epoch)?;
        let location = blocks.location()?;
        let is_alive = driver.state.lock().has_executor(location.executor);
        is_alive.then_some(location)
    }

    /// Adds some blocks to the attempt's result.
    fn receive(&self, driver: &Driver, pieces: Vec<Piece>) -> Result<()> {
        let mut delivered = self.delivered.lock();
        let writer =
            delivered.get_or_insert_with(|| MapWriter::for_stage(&driver.resources, self.stage));
        for piece in pieces {
            if let Piece::Block { records, packed } = piece {
                let bytes = packed
                    .unpack()
                    .map_err(|cause| fatwood_shuffle::Error::LostBlock {
                        file: "a result".into(),
                        cause: cause.to_string(),
                    })?;
                writer.push(0, EncodedBlock { bytes, records })?;
            }
        }
        Ok(())
    }

    /// Joins the last blocks of a result to those that came before. Any other output is whole.
    pub fn complete(&self, driver: &Driver, output: Output) -> Result<Output> {
        let Output::Product(Product::Delivered(last_pieces)) = output else {
            return Ok(output);
        };
        self.receive(driver, last_pieces)?;
        let writer = self.delivered.lock().take();
        let blocks = writer.expect("it has just received some").finish()?;
        let summary = MapSummary::of(&blocks);
        Ok(Output::Blocks(StoredBlocks::Local(blocks), summary))
    }
}
