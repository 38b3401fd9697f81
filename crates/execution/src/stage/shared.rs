//! What the tasks of one stage share in one process: broadcast tables, and compiled code.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
    thread,
    time::Duration,
};

use datafusion_common::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    codegen::{Codegen, Segments},
    operators::{Build, Table},
    plan::Plan,
};

/// A process does not know which tasks are still to come to it, so it keeps an unused table this
/// long.
const IDLE: Duration = Duration::from_secs(1);
const MAX_NAME_BYTES: usize = 200;

/// The slots that hold a table. While there are any, one thread looks for idle ones among them.
static WATCHED: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

/// The state that the tasks of one stage share in one process.
#[derive(Serialize, Deserialize)]
pub(super) struct Shared {
    tasks: usize,
    /// The slot of each operator, by its position in the plan.
    #[serde(skip)]
    slots: Mutex<HashMap<usize, Arc<Slot>>>,
}

/// What the tasks share for one operator.
pub(super) struct Slot {
    name: String,
    /// How many tasks the stage has.
    tasks: usize,
    segments: OnceLock<Arc<Segments>>,
    cache: Mutex<TableCache>,
}

/// Keeps a join's broadcast table between the tasks that use it.
#[derive(Default)]
struct TableCache {
    entry: Option<CachedTable>,
    /// How often a task has been given a table.
    uses: usize,
    /// What `uses` was when the table was last checked for being idle.
    uses_at_check: usize,
}

/// A broadcast table, with the epoch of the task that built it.
struct CachedTable {
    epoch: u64,
    table: Arc<Table>,
}

impl Shared {
    pub fn new(tasks: usize) -> Self {
        Self {
            tasks,
            slots: Mutex::default(),
        }
    }

    /// The slot of the operator for `plan`, which is at `position`. It is made on first use.
    pub fn slot(&self, position: usize, plan: &Plan) -> Arc<Slot> {
        let new = || {
            Arc::new(Slot {
                name: name(plan),
                tasks: self.tasks,
                segments: OnceLock::new(),
                cache: Mutex::default(),
            })
        };
        self.slots
            .lock()
            .entry(position)
            .or_insert_with(new)
            .clone()
    }
}

/// The name of an operator in reports. A chain is named by its steps, in the order they run.
fn name(plan: &Plan) -> String {
    let mut name = String::new();
    for (_, step) in plan.chain() {
        if name.len() > MAX_NAME_BYTES {
            break;
        }
        if !name.is_empty() {
            name += " > ";
        }
        name += &step.describe();
    }
    if name.is_empty() {
        name = plan.describe();
    }

    if name.len() > MAX_NAME_BYTES {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        name.push('…');
    }
    name
}

impl Slot {
    /// The operator's name in reports, with a mark if it runs as native code.
    pub fn title(&self) -> String {
        let is_compiled = self.segments.get().is_some_and(|code| code.is_compiled());
        let mark = if is_compiled { " [compiled]" } else { "" };
        format!("{}{mark}", self.name)
    }

    /// The compiled code that all tasks share.
    pub fn segments(&self, codegen: Codegen) -> Arc<Segments> {
        let new = || Arc::new(Segments::new(codegen));
        self.segments.get_or_init(new).clone()
    }

    /// The broadcast table for `epoch`. The first task builds it, while the others wait. A side that
    /// does not fit in memory is not shared, and each task spills its own copy.
    pub fn table(
        self: &Arc<Self>,
        epoch: u64,
        build: impl FnOnce() -> Result<Build>,
    ) -> Result<Build> {
        let mut cache = self.cache.lock();
        // A table of another epoch is dropped here, before the new one is built.
        let cached = cache.entry.take().filter(|cached| cached.epoch == epoch);
        let is_new = cached.is_none();
        let table = match cached {
            Some(cached) => cached.table,
            None => match build()? {
                Build::Whole(table) => table,
                too_large => return Ok(too_large),
            },
        };

        cache.uses += 1;
        let is_last_task = cache.uses.is_multiple_of(self.tasks.max(1));
        if !is_last_task {
            cache.entry = Some(CachedTable {
                epoch,
                table: table.clone(),
            });
            if is_new {
                watch(self);
            }
        }
        Ok(Build::Whole(table))
    }

    /// Drops the table if no task holds it, and none has asked for it since the last call. Returns
    /// whether the slot may still have a table.
    fn release_if_idle(&self) -> bool {
        let Some(mut cache) = self.cache.try_lock() else {
            return true;
        };
        let is_unused = |cached: &CachedTable| Arc::strong_count(&cached.table) == 1;
        if cache.uses == cache.uses_at_check && cache.entry.as_ref().is_some_and(is_unused) {
            cache.entry = None;
        }
        cache.uses_at_check = cache.uses;
        cache.entry.is_some()
    }
}

/// Has the table of `slot` dropped once it is idle.
fn watch(slot: &Arc<Slot>) {
    let mut watched = WATCHED.lock();
    if watched.is_empty() {
        let watcher = thread::Builder::new().name("fatwood-tables".into());
        if watcher.spawn(release_idle_tables).is_err() {
            // The table then stays until its stage is dropped.
            return;
        }
    }
    watched.push(Arc::downgrade(slot));
}

fn release_idle_tables() {
    loop {
        thread::sleep(IDLE);
        let mut watched = WATCHED.lock();
        watched.retain(|slot| slot.upgrade().is_some_and(|slot| slot.release_if_idle()));
        if watched.is_empty() {
            return;
        }
    }
}
