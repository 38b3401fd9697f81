//! One attempt at a task, as its operators see it.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use fatwood_formats::internal::Notebook;
use fatwood_shuffle::{
    Codec,
    internal::{MapOutput, MapWriter, Resources, decode_value},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{CachedPartition, Effects, Executor};
use crate::{
    Error, Result,
    events::{OperatorFigures, TaskFigures, TaskInfo},
    protocol::{Fault, Question, StoredBlocks, Topic},
    scheduler::{AttemptId, LostInput},
    step::StepInfo,
};

/// A handle on a running attempt. Cloning it is cheap.
#[derive(Clone)]
pub struct Task(Arc<Shared>);

struct Shared {
    info: TaskInfo,
    resources: Arc<Resources>,
    epoch: u64,
    fault: Option<Fault>,
    remote: Option<Remote>,
    is_cancelled: AtomicBool,
    figures: Mutex<TaskFigures>,
    lost_input: Mutex<Option<LostInput>>,
    effects: Mutex<Effects>,
    notebook: Notebook,
}

/// What an attempt has only when an [`Executor`] runs it.
pub(crate) struct Remote {
    pub executor: Arc<Executor>,
    pub(super) attempt: AttemptId,
    /// How many map outputs had been lost when the attempt started.
    pub losses: u64,
}

impl Task {
    pub(crate) fn new(
        info: TaskInfo,
        resources: Arc<Resources>,
        epoch: u64,
        fault: Option<Fault>,
        remote: Option<Remote>,
    ) -> Self {
        Self(Arc::new(Shared {
            info,
            resources,
            epoch,
            fault,
            remote,
            is_cancelled: AtomicBool::new(false),
            figures: Mutex::default(),
            lost_input: Mutex::default(),
            effects: Mutex::default(),
            notebook: Notebook::default(),
        }))
    }

    /// The partition of the stage's last RDD that the task computes.
    pub fn partition(&self) -> usize {
        self.0.info.partition
    }

    /// The id of the task's stage.
    pub fn stage(&self) -> u64 {
        self.0.info.stage
    }

    /// The memory and disk of the process that runs the task.
    pub fn resources(&self) -> &Arc<Resources> {
        &self.0.resources
    }

    /// Fails once the attempt's output is no longer wanted.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        if self.0.is_cancelled.load(Relaxed) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Updates the attempt's figures.
    pub fn record(&self, update: impl FnOnce(&mut TaskFigures)) {
        update(&mut self.0.figures.lock());
    }

    /// Adds the figures of some operators to what listeners are told when the attempt ends.
    pub fn record_operators(&self, operators: Vec<OperatorFigures>) {
        self.0.effects.lock().operators.extend(operators);
    }

    /// How often indeterminate output had been lost when the attempt started. What was made from
    /// such output in an earlier epoch is outdated.
    pub fn epoch(&self) -> u64 {
        self.0.epoch
    }

    /// Where the task's readers report what they leave out.
    pub(crate) fn notebook(&self) -> Notebook {
        self.0.notebook.clone()
    }

    /// Collects the blocks that `write` pushes.
    pub(crate) fn write_blocks(
        &self,
        write: impl FnOnce(&mut MapWriter) -> Result<()>,
    ) -> Result<Arc<MapOutput>> {
        let mut writer = MapWriter::for_stage(self.resources(), self.stage());
        write(&mut writer)?;
        let output = writer.finish()?;
        self.record(|figures| {
            figures.shuffle_records_written += output.records();
            figures.shuffle_bytes_written += output.bytes();
        });
        Ok(output)
    }

    /// Notes a partition of `step` that will be cached if this attempt is accepted.
    pub(crate) fn offer_to_cache(
        &self,
        step: &Arc<StepInfo>,
        partition: usize,
        blocks: Arc<MapOutput>,
    ) {
        self.0.effects.lock().cached.push(CachedPartition {
            step: step.clone(),
            partition,
            blocks: StoredBlocks::Local(blocks),
            epoch: self.epoch(),
        });
    }

    /// Notes a map output that could not be read, and gives `error` back. The loss is kept apart
    /// from the error, so that no operator can wrap or swallow it.
    pub(crate) fn lose_input(&self, input: LostInput, error: Error) -> Error {
        self.0.lost_input.lock().get_or_insert(input);
        error
    }

    /// The attempt's way to its executor and its driver. Only what has come in a package may call
    /// this.
    pub(crate) fn remote(&self) -> &Remote {
        let remote = self.0.remote.as_ref();
        remote.expect("a package is opened by an executor")
    }

    /// What listeners are told of the attempt.
    pub fn info(&self) -> &TaskInfo {
        &self.0.info
    }

    pub(crate) fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// What the attempt has done so far.
    pub(crate) fn figures(&self) -> TaskFigures {
        // A reader looks a little beyond its split, at bytes that are counted for its neighbours.
        let [bytes_read, bytes_in_splits] = self.0.notebook.bytes();
        TaskFigures {
            bytes_read: bytes_read.min(bytes_in_splits),
            ..*self.0.figures.lock()
        }
    }

    /// The size of the splits that the attempt has opened so far.
    pub(crate) fn bytes_in_splits(&self) -> u64 {
        let [_, bytes_in_splits] = self.0.notebook.bytes();
        bytes_in_splits
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        self.0.fault
    }

    pub(super) fn lost_input(&self) -> Option<LostInput> {
        *self.0.lost_input.lock()
    }

    pub(super) fn take_effects(&self) -> Effects {
        let mut effects = mem::take(&mut *self.0.effects.lock());
        effects.notes = self.0.notebook.take();
        effects
    }
}

impl Remote {
    /// Asks the driver, and waits for the bytes of its answer.
    pub fn ask(&self, topic: Topic) -> Result<Vec<u8>> {
        self.executor.link.ask(Question {
            attempt: self.attempt,
            topic,
        })
    }

    /// Asks the driver for a value of the engine's own, which is always in the compact codec.
    pub fn ask_for<T: DeserializeOwned>(&self, topic: Topic) -> Result<T> {
        Ok(decode_value(&self.ask(topic)?, Codec::Compact)?)
    }
}
