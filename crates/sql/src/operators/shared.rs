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

#[derive(Serialize, Deserialize)]
pub(crate) struct Shared {
    pub codegen: Codegen,
    partitions: usize,
    /// By each operator's position in the plan.
    #[serde(skip)]
    slots: Mutex<HashMap<usize, Arc<Slot>>>,
}

#[derive(Default)]
pub(super) struct Slot {
    pub name: OnceLock<String>,
    partitions: usize,
    chain: OnceLock<Chain>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// With the epoch of the task that built it.
    table: Option<(u64, Arc<Table>)>,
    uses: usize,
}

impl Shared {
    pub fn new(codegen: Codegen, partitions: usize) -> Self {
        Self {
            codegen,
            partitions,
            slots: Mutex::default(),
        }
    }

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
    pub fn title(&self) -> String {
        let is_compiled = self.chain.get().is_some_and(Chain::is_compiled);
        format!(
            "{}{}",
            self.name.get().map_or("", String::as_str),
            if is_compiled { " [compiled]" } else { "" }
        )
    }

    /// A task's own steps, with the code that all tasks share.
    pub fn chain(&self, own: Chain) -> Arc<Chain> {
        let first = self.chain.get_or_init(|| own.clone());
        Arc::new(own.sharing(first))
    }

    /// The first task builds it, while the others wait.
    pub fn table(
        self: &Arc<Self>,
        epoch: u64,
        build: impl FnOnce() -> Result<Table>,
    ) -> Result<Arc<Table>> {
        let mut kept = self.kept.lock();
        let table = match kept.table.take().filter(|(then, _)| *then == epoch) {
            Some((_, table)) => table,
            None => {
                spawn(release(Arc::downgrade(self)));
                Arc::new(build()?)
            }
        };
        kept.uses += 1;
        kept.table =
            (!kept.uses.is_multiple_of(self.partitions.max(1))).then(|| (epoch, table.clone()));
        Ok(table)
    }
}

async fn release(slot: Weak<Slot>) {
    let mut seen = 0;
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(slot) = slot.upgrade() else { return };
        let Some(mut kept) = slot.kept.try_lock() else {
            continue;
        };
        if kept
            .table
            .as_ref()
            .is_none_or(|(_, table)| kept.uses == seen && Arc::strong_count(table) == 1)
        {
            kept.table = None;
            return;
        }
        seen = kept.uses;
    }
}
