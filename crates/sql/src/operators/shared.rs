//! What the tasks of one stage share in one process: broadcast tables, and compiled code.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use datafusion::common::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Chain, Codegen, join::Table};
use crate::run::spawn;

/// A process does not know which tasks are still to come to it, so it keeps an unused table this
/// long.
const IDLE: Duration = Duration::from_secs(1);

/// The state that the tasks of one stage share in one process.
#[derive(Serialize, Deserialize)]
pub(crate) struct Shared {
    pub codegen: Codegen,
    partitions: usize,
    /// The slot of each operator, by its position in the plan.
    #[serde(skip)]
    slots: Mutex<HashMap<usize, Arc<Slot>>>,
}

/// What the tasks share for one operator.
#[derive(Default)]
pub(super) struct Slot {
    pub name: OnceLock<String>,
    /// How many tasks the stage has.
    partitions: usize,
    /// The first task's chain, whose compiled code the others use.
    chain: OnceLock<Chain>,
    cache: Mutex<TableCache>,
}

/// Keeps a join's broadcast table between the tasks that use it.
#[derive(Default)]
struct TableCache {
    entry: Option<CachedTable>,
    /// How often a task has been given a table.
    uses: usize,
}

/// A broadcast table, with the epoch of the task that built it.
struct CachedTable {
    epoch: u64,
    table: Arc<Table>,
}

impl Shared {
    pub fn new(codegen: Codegen, partitions: usize) -> Self {
        Self {
            codegen,
            partitions,
            slots: Mutex::default(),
        }
    }

    /// The slot of the operator at `position`, which is made on first use.
    pub(super) fn slot(&self, position: usize) -> Arc<Slot> {
        let new = || {
            Arc::new(Slot {
                partitions: self.partitions,
                ..Slot::default()
            })
        };
        self.slots
            .lock()
            .entry(position)
            .or_insert_with(new)
            .clone()
    }
}

impl Slot {
    /// The operator's name in reports, with a mark if it runs as native code.
    pub fn title(&self) -> String {
        let is_compiled = self.chain.get().is_some_and(Chain::is_compiled);
        let name = self.name.get().map_or("", String::as_str);
        let mark = if is_compiled { " [compiled]" } else { "" };
        format!("{name}{mark}")
    }

    /// Makes a task's `chain` use the compiled code that all tasks share.
    pub fn chain(&self, chain: Chain) -> Arc<Chain> {
        let first = self.chain.get_or_init(|| chain.clone());
        Arc::new(chain.sharing(first))
    }

    /// The broadcast table for `epoch`. The first task builds it, while the others wait.
    pub fn table(
        self: &Arc<Self>,
        epoch: u64,
        build: impl FnOnce() -> Result<Table>,
    ) -> Result<Arc<Table>> {
        let mut cache = self.cache.lock();
        // A table of another epoch is dropped here, before the new one is built.
        let cached = cache.entry.take().filter(|cached| cached.epoch == epoch);
        let table = match cached {
            Some(cached) => cached.table,
            None => {
                spawn(release_when_idle(Arc::downgrade(self)));
                Arc::new(build()?)
            }
        };

        cache.uses += 1;
        let is_last_task = cache.uses.is_multiple_of(self.partitions.max(1));
        if !is_last_task {
            cache.entry = Some(CachedTable {
                epoch,
                table: table.clone(),
            });
        }
        Ok(table)
    }
}

/// Drops the slot's table once no task holds it, and none has asked for it for [`IDLE`].
async fn release_when_idle(slot: Weak<Slot>) {
    let mut seen_uses = 0;
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(slot) = slot.upgrade() else { return };
        let Some(mut cache) = slot.cache.try_lock() else {
            continue;
        };
        let is_idle = cache
            .entry
            .as_ref()
            .is_none_or(|cached| cache.uses == seen_uses && Arc::strong_count(&cached.table) == 1);
        if is_idle {
            cache.entry = None;
            return;
        }
        seen_uses = cache.uses;
    }
}
