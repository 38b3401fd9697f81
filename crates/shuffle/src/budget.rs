//! One memory budget for everything that grows with the data.
//!
//! *Working* memory belongs to running operators. *Stored* memory holds finished blocks, takes at
//! most half of the budget, and is evicted when an operator or newer blocks need the room. A
//! refused reservation never blocks: its caller spills.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

/// The least memory that a task of a query counts on, with the batches that pass through it. A
/// process with many threads and a small budget runs fewer such tasks at once.
pub const QUERY_TASK_BYTES: usize = 64 << 20;
/// So many tasks may run at once however small the budget is.
pub const MIN_TASKS_AT_ONCE: usize = 2;

/// How many tasks of queries run at once in a process that has `limit` bytes and so many `slots`.
pub fn query_slots(limit: usize, slots: usize) -> usize {
    let affordable = limit.div_ceil(QUERY_TASK_BYTES);
    affordable.max(MIN_TASKS_AT_ONCE).min(slots)
}

/// The bytes that one process may hold.
#[derive(Debug)]
pub struct MemoryBudget {
    limit: usize,
    /// How many tasks run at a time.
    slots: usize,
    /// The bytes that are reserved, as working and as stored memory.
    used: AtomicUsize,
    /// The part of `used` that is stored memory.
    stored: AtomicUsize,
    /// The holders of stored memory, in the order in which eviction considers them.
    evictable: Mutex<VecDeque<Weak<dyn Evictable>>>,
}

/// Stored memory that can be given up.
pub(crate) trait Evictable: Send + Sync {
    /// Frees the memory, by moving the blocks to disk or by dropping them.
    fn evict(&self);

    /// The number of the shuffle or cached RDD that the blocks belong to.
    fn owner(&self) -> u64;

    /// Whether the blocks have been read since the last call.
    fn take_was_read(&self) -> bool;
}

/// A part of the budget, given back on drop.
#[derive(Debug)]
pub struct Reservation {
    budget: Arc<MemoryBudget>,
    bytes: usize,
    /// What the task that holds the reservation can count on.
    task_share: usize,
    /// The owner, if this is stored memory.
    stored_for: Option<u64>,
}

impl MemoryBudget {
    /// A budget shared by `slots` tasks at a time.
    pub fn new(limit: usize, slots: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            slots: slots.max(1),
            used: AtomicUsize::new(0),
            stored: AtomicUsize::new(0),
            evictable: Mutex::default(),
        })
    }

    /// What one task can hold without starving the others.
    pub fn task_share(&self) -> usize {
        self.limit / self.slots
    }

    /// How many tasks of queries run at a time.
    pub fn query_slots(&self) -> usize {
        query_slots(self.limit, self.slots)
    }

    /// What one task of a query can hold without starving the others.
    pub fn query_task_share(&self) -> usize {
        self.limit / self.query_slots()
    }

    /// The bytes that the process may hold.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// What is reserved now.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// An empty reservation of working memory.
    pub fn working(self: &Arc<Self>) -> Reservation {
        Reservation {
            budget: self.clone(),
            bytes: 0,
            task_share: self.task_share(),
            stored_for: None,
        }
    }

    /// An empty reservation of working memory, for a task of a query.
    pub fn working_for_query(self: &Arc<Self>) -> Reservation {
        let mut reservation = self.working();
        reservation.task_share = self.query_task_share();
        reservation
    }

    /// An empty reservation of stored memory, for the shuffle or cached RDD numbered `owner`.
    pub(crate) fn stored(self: &Arc<Self>, owner: u64) -> Reservation {
        let mut reservation = self.working();
        reservation.stored_for = Some(owner);
        reservation
    }

    /// Adds `holder` to the end of the queue for eviction.
    pub(crate) fn may_evict(&self, holder: Weak<dyn Evictable>) {
        let mut evictable = self.evictable.lock();
        if evictable.len() == evictable.capacity() {
            // Clear out the dropped holders, and leave enough room that this is rarely needed.
            evictable.retain(|holder| holder.strong_count() > 0);
            let live = evictable.len();
            evictable.reserve(live);
        }
        evictable.push_back(holder);
    }

    /// Adds `bytes` to what is used, unless that would pass the limit.
    fn try_take(&self, bytes: usize) -> bool {
        self.used
            .fetch_update(Relaxed, Relaxed, |used| {
                used.checked_add(bytes).filter(|&sum| sum <= self.limit)
            })
            .is_ok()
    }

    /// Evicts the oldest holder that has not been read lately, and returns whether there was one.
    ///
    /// It stops at a holder that belongs to `requester`: evicting those would leave a data set that
    /// is larger than memory without a single hit.
    fn evict_one(&self, requester: Option<u64>) -> bool {
        let mut evictable = self.evictable.lock();
        while let Some(oldest) = evictable.pop_front() {
            let Some(holder) = oldest.upgrade() else {
                continue;
            };
            if Some(holder.owner()) == requester {
                evictable.push_front(oldest);
                break;
            }
            if holder.take_was_read() {
                evictable.push_back(oldest);
                continue;
            }
            drop(evictable);
            holder.evict();
            return true;
        }
        false
    }
}

impl Reservation {
    /// The bytes held.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `bytes` more if the budget has them, after evicting what it may.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let budget = &self.budget;
        let is_within_stored_limit =
            || self.stored_for.is_none() || budget.stored.load(Relaxed) + bytes <= budget.limit / 2;
        while !(is_within_stored_limit() && budget.try_take(bytes)) {
            if !budget.evict_one(self.stored_for) {
                return false;
            }
        }
        if self.stored_for.is_some() {
            budget.stored.fetch_add(bytes, Relaxed);
        }
        self.bytes += bytes;
        true
    }

    /// Grows or shrinks the reservation to `total` bytes, for an operator that can spill. Returns
    /// false if the operator must spill.
    ///
    /// A task often runs two such operators, so each may have half of the task's share. A small
    /// part is granted whatever the others hold, since an operator with no room at all would spill
    /// every record.
    #[must_use]
    pub fn try_resize(&mut self, total: usize) -> bool {
        let share = self.task_share;
        let always_granted = (share / 8).max(16 << 10);
        let growth = total.saturating_sub(self.bytes);
        self.shrink(self.bytes.saturating_sub(total));
        if total <= always_granted {
            self.grow(growth);
            return true;
        }
        total <= share / 2 && (growth == 0 || self.try_grow(growth))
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
        if self.stored_for.is_some() {
            self.budget.stored.fetch_sub(bytes, Relaxed);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}
