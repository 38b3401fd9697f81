//! One attempt at a task, as its operators see it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use fatwood_formats::internal::Notebook;
use fatwood_shuffle::internal::{MapOutput, MapWriter, Resources};
use parking_lot::Mutex;

use super::{Fault, effects::Effects};
use crate::{
    Error, Result,
    events::{OperatorFigures, TaskFigures, TaskInfo},
    lineage::Header,
    remote::{Away, Held},
    scheduler::LostInput,
};

/// The running attempt. Cloning it is cheap.
#[derive(Clone)]
pub struct Task(Arc<Shared>);

struct Shared {
    info: TaskInfo,
    resources: Arc<Resources>,
    epoch: u64,
    fault: Option<Fault>,
    away: Option<Away>,
    is_cancelled: AtomicBool,
    figures: Mutex<TaskFigures>,
    lost_input: Mutex<Option<LostInput>>,
    effects: Mutex<Effects>,
    notebook: Notebook,
}

impl Task {
    pub(crate) fn new(
        info: TaskInfo,
        resources: Arc<Resources>,
        epoch: u64,
        fault: Option<Fault>,
        away: Option<Away>,
    ) -> Self {
        let (is_cancelled, figures, lost_input, effects, notebook) = Default::default();
        Self(Arc::new(Shared {
            info,
            resources,
            epoch,
            fault,
            away,
            is_cancelled,
            figures,
            lost_input,
            effects,
            notebook,
        }))
    }

    /// The partition of the stage's last RDD.
    pub fn partition(&self) -> usize {
        self.0.info.partition
    }

    /// The number of its stage.
    pub fn stage(&self) -> u64 {
        self.0.info.stage
    }

    /// The memory and disk of the process that it runs in.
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

    /// Updates its figures.
    pub fn record(&self, update: impl FnOnce(&mut TaskFigures)) {
        update(&mut self.0.figures.lock());
    }

    /// Adds to what its listeners are told.
    pub fn record_operators(&self, operators: Vec<OperatorFigures>) {
        self.0.effects.lock().operators.extend(operators);
    }

    /// Where its readers report what they leave out.
    pub(crate) fn notebook(&self) -> Notebook {
        self.0.notebook.clone()
    }

    /// Collects the blocks that `write` pushes.
    pub(crate) fn write_blocks(
        &self,
        write: impl FnOnce(&mut MapWriter) -> Result<()>,
    ) -> Result<Arc<MapOutput>> {
        let mut writer = MapWriter::for_stage(self.resources(), self.0.info.stage);
        write(&mut writer)?;
        let output = writer.finish()?;
        self.record(|figures| {
            figures.shuffle_records_written += output.records();
            figures.shuffle_bytes_written += output.bytes();
        });
        Ok(output)
    }

    /// How often indeterminate output had been lost when it started. What was made from such output
    /// before is outdated.
    pub fn epoch(&self) -> u64 {
        self.0.epoch
    }

    /// The blocks are cached if this attempt is accepted.
    pub(crate) fn offer_to_cache(
        &self,
        rdd: &Arc<Header>,
        partition: usize,
        blocks: Arc<MapOutput>,
    ) {
        self.0.effects.lock().cached.push((
            rdd.clone(),
            partition,
            Held::Here(blocks),
            self.epoch(),
        ));
    }

    /// Notes a map output that could not be read. It is kept here so that no operator can wrap or
    /// swallow it.
    pub(crate) fn lose_input(&self, input: LostInput, error: Error) -> Error {
        self.0.lost_input.lock().get_or_insert(input);
        error
    }

    /// For what has come in a package, which only an executor opens.
    pub(crate) fn away(&self) -> &Away {
        self.0
            .away
            .as_ref()
            .expect("a package is opened by an executor")
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        self.0.fault
    }

    pub(super) fn info(&self) -> &TaskInfo {
        &self.0.info
    }

    pub(crate) fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// What it has done so far.
    pub(super) fn figures(&self) -> TaskFigures {
        // A reader looks a little beyond its split, at bytes that are counted for its neighbours.
        let [read, own] = self.0.notebook.bytes();
        TaskFigures {
            bytes_read: read.min(own),
            ..*self.0.figures.lock()
        }
    }

    /// What it did, and the input that it found lost.
    pub(super) fn end(self) -> (TaskFigures, Option<LostInput>, Effects) {
        let shared = &*self.0;
        let effects = Effects {
            notes: shared.notebook.take(),
            ..std::mem::take(&mut *shared.effects.lock())
        };
        (self.figures(), *shared.lost_input.lock(), effects)
    }
}
