//! What an attempt does beside its output: it fills the cache, adds to accumulators, and notes what
//! its readers leave out. None of that counts unless the attempt does.

use std::{
    any::Any,
    cell::RefCell,
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use fatwood_formats::internal::Notes;
use fatwood_shuffle::Codec;

use super::driver::Discarded;
use crate::{
    Result,
    events::OperatorFigures,
    lineage::Header,
    remote::{Held, Sealed},
    scheduler::StageId,
};

thread_local! {
    /// The updates of the attempt that this thread is running.
    static UPDATES: RefCell<Option<Vec<Box<dyn Update>>>> = const { RefCell::new(None) };
}

/// An attempt's addition to one accumulator.
pub(crate) trait Update: Any + Send {
    /// It runs under the driver's lock, so it gives back whatever must be dropped.
    fn commit(self: Box<Self>, receipt: Receipt) -> Box<dyn Any + Send>;

    /// It opens on the driver, unless the accumulator is gone by then.
    fn seal(&self, codec: Codec) -> Result<Sealed<Option<Box<dyn Update>>>>;
}

/// Hands `value` to `add`, with the running attempt's updates. Outside a task, it gives `value`
/// back.
#[inline]
pub(crate) fn with_updates<V>(
    value: V,
    add: impl FnOnce(&mut Vec<Box<dyn Update>>, V),
) -> Option<V> {
    UPDATES.with_borrow_mut(|updates| match updates {
        Some(updates) => {
            add(updates, value);
            None
        }
        None => Some(value),
    })
}

/// Runs an attempt, and gives the updates that it made.
pub(super) fn collect_updates<R>(attempt: impl FnOnce() -> R) -> (R, Vec<Box<dyn Update>>) {
    UPDATES.set(Some(Vec::new()));
    (attempt(), UPDATES.take().unwrap_or_default())
}

#[derive(Default)]
pub(crate) struct Effects {
    /// Partitions for the cache, each with the epoch in which it was made.
    pub cached: Vec<(Arc<Header>, usize, Held, u64)>,
    pub updates: Vec<Box<dyn Update>>,
    pub notes: Notes,
    pub operators: Vec<OperatorFigures>,
}

/// Says whether one task's updates count.
#[derive(Clone, Default)]
pub(crate) struct Receipt(Arc<OnceLock<Standing>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Counted,
    /// The task's input has changed, and a new attempt will count in its place.
    Withdrawn,
    /// The stage is gone, so it counts for good.
    Final,
}

impl Receipt {
    pub fn standing(&self) -> Standing {
        self.0.get().copied().unwrap_or(Standing::Counted)
    }
}

/// The tasks whose updates have counted.
#[derive(Default)]
pub(super) struct Ledger {
    receipts: HashMap<StageId, HashMap<usize, Receipt>>,
    /// The next job to end publishes them.
    pub notes: Vec<Notes>,
}

impl Ledger {
    /// A task that is recomputed has counted already.
    pub fn accept(
        &mut self,
        stage: StageId,
        partition: usize,
        effects: Effects,
        discarded: &mut Discarded,
    ) {
        for (header, partition, blocks, epoch) in effects.cached {
            header.cache.commit(partition, blocks, epoch);
        }
        self.notes
            .extend(Some(effects.notes).filter(|notes| !notes.is_empty()));
        if effects.updates.is_empty() {
            return;
        }
        let receipts = self.receipts.entry(stage).or_default();
        if receipts.contains_key(&partition) {
            return discarded.push(Box::new(effects.updates));
        }
        let receipt = receipts.entry(partition).or_default();
        discarded.extend(
            effects
                .updates
                .into_iter()
                .map(|update| update.commit(receipt.clone())),
        );
    }

    pub fn withdraw(&mut self, stage: StageId) {
        self.settle(stage, Standing::Withdrawn);
    }

    pub fn close(&mut self, stage: StageId) {
        self.settle(stage, Standing::Final);
    }

    fn settle(&mut self, stage: StageId, standing: Standing) {
        for receipt in self
            .receipts
            .remove(&stage)
            .into_iter()
            .flat_map(HashMap::into_values)
        {
            receipt.0.get_or_init(|| standing);
        }
    }
}
