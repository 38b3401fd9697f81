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

/// Not the hash that chose these keys' partition.
#[inline]
pub(super) fn table_hash<K: Hash + ?Sized>(key: &K) -> u64 {
    FixedState::with_seed(1).hash_one(key)
}

/// What a table takes now, or while it doubles if it is full: then the old and the new one both
/// exist.
pub(super) fn table_bytes<T>(table: &HashTable<T>) -> usize {
    table.allocation_size()
        * if table.len() == table.capacity() {
            3
        } else {
            1
        }
}

/// Folds values into a combiner `C` for each key.
pub struct Table<K, C> {
    /// A combiner is `None` only while a value is being folded into it.
    entries: HashTable<(K, Option<C>)>,
    reservation: Reservation,
    inserted: Meter,
    /// A combiner that owns memory is taken to keep whatever is folded into it.
    folded: Meter,
}

impl<K: Hash + Eq + Serialize, C: Serialize> Table<K, C> {
    /// An empty table.
    pub fn new(budget: &Arc<MemoryBudget>) -> Self {
        let (entries, inserted, folded) = Default::default();
        Self {
            entries,
            reservation: budget.working(),
            inserted,
            folded,
        }
    }

    /// The number of keys.
    pub fn keys(&self) -> usize {
        self.entries.len()
    }

    /// Folds `value` into the combiner of `key`, which hashes as a `K` does. `own` is called only
    /// if it is new.
    ///
    /// When it returns false, the caller must [`drain`](Self::drain) the table.
    #[inline]
    #[must_use]
    pub fn fold<Q: Hash, V: Serialize>(
        &mut self,
        key: Q,
        equals: impl Fn(&Q, &K) -> bool,
        own: impl FnOnce(Q) -> K,
        value: V,
        fold: impl FnOnce(Option<C>, V) -> C,
    ) -> bool {
        let hash = table_hash(&key);
        let Some((_, combiner)) = self
            .entries
            .find_mut(hash, |(known, _)| equals(&key, known))
        else {
            return self.insert(hash, (own(key), Some(fold(None, value))));
        };
        // A growing vector has room to spare, of about half its length.
        let has_grown =
            mem::needs_drop::<C>() && self.folded.add(|| size_of::<V>() / 2 + heap_size(&value));
        *combiner = Some(fold(combiner.take(), value));
        !has_grown || self.reserve()
    }

    #[inline]
    fn insert(&mut self, hash: u64, entry: (K, Option<C>)) -> bool {
        let has_grown = mem::needs_drop::<(K, C)>() && self.inserted.add(|| heap_size(&entry));
        self.entries
            .insert_unique(hash, entry, |(key, _)| table_hash(key));
        !(has_grown || self.entries.len() == self.entries.capacity()) || self.reserve()
    }

    /// Empties the table, which keeps its size unless that was mostly unused.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, C)> {
        (self.inserted.bytes, self.folded.bytes) = (0, 0);
        self.entries
            .shrink_to(4 * self.entries.len(), |(key, _)| table_hash(key));
        self.entries
            .drain()
            .filter_map(|(key, combiner)| Some((key, combiner?)))
    }

    /// Its pairs, which keep their reservation until they are dropped.
    pub fn into_pairs(self) -> impl Iterator<Item = (K, C)> {
        let reservation = self.reservation;
        self.entries.into_iter().filter_map(move |(key, combiner)| {
            let _held = &reservation;
            Some((key, combiner?))
        })
    }

    fn reserve(&mut self) -> bool {
        self.reservation
            .try_resize(table_bytes(&self.entries) + self.inserted.bytes + self.folded.bytes)
    }
}
