//! One memory budget for everything that grows with the data.
//!
//! *Working* memory belongs to running operators. *Stored* memory holds finished blocks, takes at most half of the
//! budget, and is moved to disk when an operator needs the room. A refused reservation never blocks: its caller spills.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

/// The bytes that one process may hold.
#[derive(Debug)]
pub struct MemoryBudget {
    limit: usize,
    slots: usize,
    used: AtomicUsize,
    stored: AtomicUsize,
    evictable: Mutex<VecDeque<Weak<dyn Evictable>>>,
}

/// Stored memory that can move to disk.
pub(crate) trait Evictable: Send + Sync {
    fn evict(&self);
}

/// A part of the budget, given back on drop.
#[derive(Debug)]
pub struct Reservation {
    budget: Arc<MemoryBudget>,
    bytes: usize,
    is_stored: bool,
}

impl MemoryBudget {
    /// A budget shared by `slots` tasks at a time.
    pub fn new(limit: usize, slots: usize) -> Arc<Self> {
        let (used, stored, evictable) = Default::default();
        Arc::new(Self { limit, slots: slots.max(1), used, stored, evictable })
    }

    /// The whole budget.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// What one task can hold without starving the others.
    pub fn task_share(&self) -> usize {
        self.limit / self.slots
    }

    /// What is reserved now.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// An empty reservation of working memory.
    pub fn working(self: &Arc<Self>) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0, is_stored: false }
    }

    pub(crate) fn stored(self: &Arc<Self>) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0, is_stored: true }
    }

    pub(crate) fn may_evict(&self, holder: Weak<dyn Evictable>) {
        let mut evictable = self.evictable.lock();
        if evictable.len() == evictable.capacity() {
            evictable.retain(|holder| holder.strong_count() > 0);
            let live = evictable.len();
            evictable.reserve(live);
        }
        evictable.push_back(holder);
    }

    fn try_take(&self, bytes: usize) -> bool {
        self.used
            .fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|&sum| sum <= self.limit))
            .is_ok()
    }

    fn evict_oldest(&self) -> bool {
        let Some(oldest) = self.evictable.lock().pop_front() else { return false };
        oldest.upgrade().inspect(|holder| holder.evict());
        true
    }
}

impl Reservation {
    /// The bytes held.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `bytes` more if the budget has them. Working memory first evicts stored memory.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let budget = &self.budget;
        if self.is_stored {
            if budget.stored.load(Relaxed) + bytes > budget.limit / 2 || !budget.try_take(bytes) {
                return false;
            }
            budget.stored.fetch_add(bytes, Relaxed);
        } else {
            while !budget.try_take(bytes) {
                if !budget.evict_oldest() {
                    return false;
                }
            }
        }
        self.bytes += bytes;
        true
    }

    /// Grows to `total` bytes, for a holder that can spill and so should stay within a task's share.
    #[must_use]
    pub fn try_grow_to(&mut self, total: usize) -> bool {
        total <= self.bytes || (total <= self.budget.task_share() && self.try_grow(total - self.bytes))
    }

    /// Counts working memory that is in use already, even beyond the limit.
    pub fn grow(&mut self, bytes: usize) {
        if !self.try_grow(bytes) {
            self.budget.used.fetch_add(bytes, Relaxed);
            self.bytes += bytes;
        }
    }

    /// Gives back up to `bytes`.
    pub fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        self.budget.used.fetch_sub(bytes, Relaxed);
        if self.is_stored {
            self.budget.stored.fetch_sub(bytes, Relaxed);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}
