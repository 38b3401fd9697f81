//! What an attempt does beside its output: it fills the cache, adds to accumulators, and notes what
//! its readers leave out. None of that counts unless the attempt does.

use std::{cell::RefCell, sync::Arc};

use fatwood_formats::internal::Notes;

use crate::{
    events::OperatorFigures,
    protocol::{StoredBlocks, Update},
    step::StepInfo,
};

thread_local! {
    /// The updates of the attempt that this thread is running.
    static UPDATES: RefCell<Option<Vec<Box<dyn Update>>>> = const { RefCell::new(None) };
}

/// All that one attempt has done beside its output.
#[derive(Default)]
pub(crate) struct Effects {
    pub cached: Vec<CachedPartition>,
    pub updates: Vec<Box<dyn Update>>,
    pub notes: Notes,
    pub operators: Vec<OperatorFigures>,
}

/// A partition that an attempt has made for the cache.
pub(crate) struct CachedPartition {
    pub step: Arc<StepInfo>,
    pub partition: usize,
    pub blocks: StoredBlocks,
    /// The [epoch](super::Task::epoch) of the attempt.
    pub epoch: u64,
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
    let result = attempt();
    let updates = UPDATES.take().unwrap_or_default();
    (result, updates)
}
