//! A hash table that says when it has outgrown its share of the budget.

use std::{
    hash::{BuildHasher, Hash},
    mem,
    sync::Arc,
};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use serde::Serialize;

use super::meter::Meter;
use crate::{
    budget::{MemoryBudget, Reservation},
    codec::heap_size,
};

/// A key's hash within a table. It differs from the hash that chose the key's partition.
#[inline]
pub(super) fn table_hash<K: Hash + ?Sized>(key: &K) -> u64 {
    FixedState::with_seed(1).hash_one(key)
}

/// The memory that a table takes. A full table is about to double, and meanwhile the old and the
/// new one both exist.
pub(super) fn table_bytes<T>(table: &HashTable<T>) -> usize {
    if table.len() == table.capacity() {
        3 * table.allocation_size()
    } else {
        table.allocation_size()
    }
}

/// Folds values into a combiner `C` for each key.
pub struct Table<K, C> {
    /// A combiner is `None` only while a value is being folded into it.
    entries: HashTable<(K, Option<C>)>,
    reservation: Reservation,
    /// The memory that entries owned when they were inserted.
    inserted: Meter,
    /// The memory that combiners have gained since they were inserted. A combiner that owns memory
    /// is taken to keep whatever is folded into it.
    folded: Meter,
}

impl<K: Hash + Eq + Serialize, C: Serialize> Table<K, C> {
    /// An empty table.
    pub fn new(budget: &Arc<MemoryBudget>) -> Self {
        Self {
            entries: HashTable::new(),
            reservation: budget.working(),
            inserted: Meter::default(),
            folded: Meter::default(),
        }
    }

    /// The number of keys.
    pub fn keys(&self) -> usize {
        self.entries.len()
    }

    /// Folds `value` into the combiner of `key`, which hashes as a `K` does. `to_owned` is called
    /// only if the key is new.
    ///
    /// When it returns false, the caller must [`drain`](Self::drain) the table.
    #[inline]
    #[must_use]
    pub fn fold<Q: Hash, V: Serialize>(
        &mut self,
        key: Q,
        equals: impl Fn(&Q, &K) -> bool,
        to_owned: impl FnOnce(Q) -> K,
        value: V,
        fold: impl FnOnce(Option<C>, V) -> C,
    ) -> bool {
        let hash = table_hash(&key);
        let Some((_, combiner)) = self
            .entries
            .find_mut(hash, |(known, _)| equals(&key, known))
        else {
            return self.insert(hash, (to_owned(key), Some(fold(None, value))));
        };
        // A growing vector has room to spare, of about half its length.
        let has_grown =
            mem::needs_drop::<C>() && self.folded.add(|| size_of::<V>() / 2 + heap_size(&value));
        *combiner = Some(fold(combiner.take(), value));
        if has_grown { self.reserve() } else { true }
    }

    /// Adds the entry of a new key. Returns false if the table has outgrown its memory.
    #[inline]
    fn insert(&mut self, hash: u64, entry: (K, Option<C>)) -> bool {
        let has_grown = mem::needs_drop::<(K, C)>() && self.inserted.add(|| heap_size(&entry));
        self.entries
            .insert_unique(hash, entry, |(key, _)| table_hash(key));
        if has_grown || self.entries.len() == self.entries.capacity() {
            self.reserve()
        } else {
            true
        }
    }

    /// Empties the table, which keeps its size unless that was mostly unused.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, C)> {
        self.inserted.bytes = 0;
        self.folded.bytes = 0;
        self.entries
            .shrink_to(4 * self.entries.len(), |(key, _)| table_hash(key));
        self.entries
            .drain()
            .filter_map(|(key, combiner)| Some((key, combiner?)))
    }

    /// Each key with its combiner. The iterator keeps the table's reservation until it is dropped.
    pub fn into_pairs(self) -> impl Iterator<Item = (K, C)> {
        let reservation = self.reservation;
        self.entries.into_iter().filter_map(move |(key, combiner)| {
            let _held = &reservation;
            Some((key, combiner?))
        })
    }

    /// Asks the budget for the table's estimated size, and returns whether that was granted.
    fn reserve(&mut self) -> bool {
        self.reservation
            .try_resize(table_bytes(&self.entries) + self.inserted.bytes + self.folded.bytes)
    }
}
