//! Making each task's effects count exactly once.

use std::{
    collections::{HashMap, hash_map::Entry},
    mem,
};

use fatwood_formats::internal::Notes;

use super::Discarded;
use crate::{
    executor::Effects,
    protocol::{Receipt, Standing},
    scheduler::StageId,
};

/// The record of the effects that have counted.
#[derive(Default)]
pub(super) struct Ledger {
    /// The receipt of each task that has added to accumulators, by its stage and its partition.
    receipts: HashMap<StageId, HashMap<usize, Receipt>>,
    /// The readers' notes, which the next job to end publishes.
    notes: Vec<Notes>,
}

impl Ledger {
    /// Makes the effects of an accepted attempt count. If its task has been computed before, the
    /// updates of accumulators have counted already, and are dropped.
    pub fn accept(
        &mut self,
        stage: StageId,
        partition: usize,
        effects: Effects,
        discarded: &mut Discarded,
    ) {
        for cached in effects.cached {
            let cache = &cached.step.cache;
            cache.commit(cached.partition, cached.blocks, cached.epoch);
        }
        if !effects.notes.is_empty() {
            self.notes.push(effects.notes);
        }
        if effects.updates.is_empty() {
            return;
        }
        match self.receipts.entry(stage).or_default().entry(partition) {
            Entry::Occupied(_) => discarded.push(Box::new(effects.updates)),
            Entry::Vacant(entry) => {
                let receipt = entry.insert(Receipt::default());
                for update in effects.updates {
                    discarded.push(update.commit(receipt.clone()));
                }
            }
        }
    }

    pub fn take_notes(&mut self) -> Vec<Notes> {
        mem::take(&mut self.notes)
    }

    /// Takes back the updates of a stage whose input has changed.
    pub fn withdraw(&mut self, stage: StageId) {
        self.settle(stage, Standing::Withdrawn);
    }

    /// Lets the updates of a stage that will never run again count for good.
    pub fn close(&mut self, stage: StageId) {
        self.settle(stage, Standing::Final);
    }

    fn settle(&mut self, stage: StageId, standing: Standing) {
        let receipts = self.receipts.remove(&stage).unwrap_or_default();
        for receipt in receipts.values() {
            receipt.settle(standing);
        }
    }
}
