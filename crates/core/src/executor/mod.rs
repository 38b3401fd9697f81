//! The side that runs tasks.
//!
//! An [attempt](run_attempt) runs a stage's [`Work`] on one of the process's [`Threads`], and its
//! operators see it as a [`Task`]. With the master `local`, the driver starts attempts itself. In
//! any other process an [`Executor`] starts them on the driver's orders, keeps their outputs, and
//! serves those to its peers.

mod attempt;
mod effects;
mod fetch;
mod orders;
mod package;
mod serve;
mod task;
mod threads;
mod work;

use std::{
    any::Any,
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub(crate) use attempt::{AttemptResult, forbids_actions, run_attempt, without_actions};
pub use attempt::{partition_of_thread, task_of_thread};
pub(crate) use effects::{CachedPartition, Effects, with_updates};
use fatwood_shuffle::internal::{MapOutput, Resources};
pub(crate) use fetch::{CountedBlock, Fetch, FetchFailure};
pub(crate) use orders::current_task;
pub(crate) use package::unpacked_step;
use parking_lot::Mutex;
pub use task::Task;
pub(crate) use threads::Threads;
pub(crate) use work::{Output, Work};

use crate::{
    Result,
    protocol::Link,
    scheduler::{AttemptId, ExecutorId},
};

/// An executor process: its threads, its copies of packages and broadcasts, and its outputs.
pub struct Executor {
    id: ExecutorId,
    resources: Arc<Resources>,
    threads: Threads,
    link: Box<dyn Link>,
    /// Whether the driver is on another machine, so that results are worth compressing.
    is_far_from_driver: bool,
    running: Mutex<HashMap<AttemptId, Task>>,
    /// The map outputs and cached partitions that the driver has not freed.
    outputs: Mutex<HashMap<u64, Arc<MapOutput>>>,
    next_output: AtomicU64,
    /// The copies of packages and broadcasts, by their ids.
    copies: Mutex<HashMap<u64, Arc<CopySlot>>>,
}

/// The place of one copy. The task that fetches the copy holds the lock, and any others wait.
type CopySlot = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

impl Executor {
    /// Starts the executor's threads. Results are compressed only if it `is_far_from_driver`.
    pub fn start(
        id: ExecutorId,
        threads: usize,
        resources: Arc<Resources>,
        link: Box<dyn Link>,
        is_far_from_driver: bool,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            id,
            resources,
            threads: Threads::start(threads)?,
            link,
            is_far_from_driver,
            running: Mutex::default(),
            outputs: Mutex::default(),
            next_output: AtomicU64::new(0),
            copies: Mutex::default(),
        }))
    }

    pub(crate) fn id(&self) -> ExecutorId {
        self.id
    }

    /// The output that is kept under this number.
    pub(crate) fn output(&self, number: u64) -> fatwood_shuffle::Result<Arc<MapOutput>> {
        let output = self.outputs.lock().get(&number).cloned();
        output.ok_or_else(|| fatwood_shuffle::Error::LostBlock {
            file: format!("executor {}", self.id),
            cause: "it has been freed".into(),
        })
    }

    /// Keeps an output until the driver frees it, and gives its number.
    fn keep(&self, blocks: Arc<MapOutput>) -> u64 {
        let number = self.next_output.fetch_add(1, Relaxed);
        self.outputs.lock().insert(number, blocks);
        number
    }

    /// The place of the copy with this `id`, which lasts until the order to forget it.
    fn slot(&self, id: u64) -> Arc<CopySlot> {
        self.copies.lock().entry(id).or_default().clone()
    }

    /// This process's one copy of a broadcast. The first task to need it calls `fetch`.
    pub(crate) fn copy<T: Any + Clone + Send + Sync>(
        &self,
        id: u64,
        fetch: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let slot = self.slot(id);
        let copy = filled(&slot, fetch);
        drop(slot);
        if copy.is_err() {
            self.remove_empty_slot(id);
        }
        copy
    }

    /// Removes a slot that is empty and that no task is using. An abandoned attempt may start after
    /// the order to forget its broadcast, and no second order would follow.
    fn remove_empty_slot(&self, id: u64) {
        let mut copies = self.copies.lock();
        let unused = copies.get_mut(&id).and_then(Arc::get_mut);
        if unused.is_some_and(|slot| slot.get_mut().is_none()) {
            copies.remove(&id);
        }
    }
}

/// What `slot` holds. If it is empty, `fetch` fills it first.
fn filled<T: Any + Clone + Send + Sync>(
    slot: &CopySlot,
    fetch: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let copy = match &mut *slot.lock() {
        Some(copy) => copy.clone(),
        empty => empty.insert(Arc::new(fetch()?)).clone(),
    };
    let copy: &T = copy.downcast_ref().expect("an id names one thing");
    Ok(copy.clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Context, Error, driver::DriverEndpoint};

    #[test]
    fn only_a_copy_that_has_arrived_is_kept() {
        let cx = Context::builder().master("local[1]").build().unwrap();
        let link = Box::new(DriverEndpoint::new(cx.driver()));
        let executor = Executor::start(0, 1, cx.resources().clone(), link, false).unwrap();

        assert!(executor.copy::<u8>(1, || Err(Error::Cancelled)).is_err());
        assert_eq!(executor.copy(2, || Ok(5_u8)).unwrap(), 5);
        assert_eq!(executor.copy(2, || Ok(6_u8)).unwrap(), 5);
        assert_eq!(Vec::from_iter(executor.copies.lock().keys().copied()), [2]);
    }
}
