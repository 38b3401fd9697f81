//! Combining before a shuffle. That only saves work, so it never spills: a full table goes on to
//! the shuffle.

use std::{hash::Hash, mem};

use fatwood_shuffle::internal::Table;
use serde::Serialize;

use crate::{Record, executor::Task, rdd::Chunks};

/// A table of about this many keys stays in the processor's cache.
const CACHED_KEYS: usize = 50_000;

/// The table in which a map task combines values, and what tells when to empty it.
pub(in crate::rdd) struct MapSide<K, C> {
    table: Table<K, C>,
    is_full: bool,
    /// How many values the table has taken since it was last emptied.
    recent_values: usize,
    /// How many values it took before that.
    earlier_values: usize,
}

impl<K: Record + Hash + Eq, C: Record> MapSide<K, C> {
    /// The pairs that result when `add` folds each of `chunks` into the table.
    pub fn run<T: 'static>(
        task: &Task,
        mut chunks: Chunks<T>,
        mut add: impl FnMut(&mut Self, Vec<T>) + Send + 'static,
    ) -> Chunks<(K, C)> {
        let budget = task.resources().budget.clone();
        let mut side = Self {
            table: Table::new(&budget),
            is_full: false,
            recent_values: 0,
            earlier_values: 0,
        };
        let reader = task.clone();
        let mut next_table = move || {
            while !side.should_empty()
                && let Some(chunk) = chunks.next()
            {
                add(&mut side, chunk?);
            }
            side.is_full = false;
            side.earlier_values += side.recent_values;
            side.recent_values = 0;

            let table = mem::replace(&mut side.table, Table::new(&budget));
            if table.keys() == 0 {
                return Ok(None);
            }
            Ok(Some(Chunks::of(&reader, table.into_pairs())))
        };
        Chunks::concat(task, std::iter::from_fn(move || next_table().transpose()))
    }

    /// Folds `value` into the combiner of `key`, as [`Table::fold`] does.
    #[inline]
    pub fn fold<Q: Hash, V: Serialize>(
        &mut self,
        key: Q,
        equals: impl Fn(&Q, &K) -> bool,
        to_owned: impl FnOnce(Q) -> K,
        value: V,
        fold: impl FnOnce(Option<C>, V) -> C,
    ) {
        self.recent_values += 1;
        self.is_full |= !self.table.fold(key, equals, to_owned, value, fold);
    }

    /// Whether to pass the table on to the shuffle, and start a new one.
    ///
    /// A large table costs a cache miss for each value, so it must be earned: by repeated keys, or
    /// by a long input.
    fn should_empty(&self) -> bool {
        let keys = self.table.keys();
        let is_large = keys > CACHED_KEYS.max(self.earlier_values / 8);
        let has_few_repeats = self.recent_values < keys + keys / 4;
        self.is_full || (is_large && has_few_repeats)
    }
}
