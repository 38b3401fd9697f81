//! Combining before a shuffle. It only has to help, so it never spills: a full table goes on to the
//! shuffle.

use std::{hash::Hash, mem};

use fatwood_shuffle::internal::Table;
use serde::Serialize;

use crate::{Record, execution::Task, rdd::Chunks};

/// A table of about this many keys stays in the processor's cache.
const CACHED_KEYS: usize = 50_000;

pub(in crate::rdd) struct MapSide<K, C> {
    table: Table<K, C>,
    is_full: bool,
    /// How many values it has taken: since it was last empty, and in all.
    recent: usize,
    total: usize,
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
            recent: 0,
            total: 0,
        };
        let reader = task.clone();
        let mut next_table = move || {
            while !side.should_empty()
                && let Some(chunk) = chunks.next()
            {
                add(&mut side, chunk?);
            }
            (side.is_full, side.recent, side.total) = (false, 0, side.total + side.recent);
            let table = mem::replace(&mut side.table, Table::new(&budget));
            Ok((table.keys() > 0).then(|| Chunks::of(&reader, table.into_pairs())))
        };
        Chunks::concat(task, std::iter::from_fn(move || next_table().transpose()))
    }

    #[inline]
    pub fn fold<Q: Hash, V: Serialize>(
        &mut self,
        key: Q,
        equals: impl Fn(&Q, &K) -> bool,
        own: impl FnOnce(Q) -> K,
        value: V,
        fold: impl FnOnce(Option<C>, V) -> C,
    ) {
        self.recent += 1;
        self.is_full |= !self.table.fold(key, equals, own, value, fold);
    }

    /// A large table costs a cache miss for each value, so it must be earned: by repeated keys, or
    /// by a long input.
    fn should_empty(&self) -> bool {
        let keys = self.table.keys();
        self.is_full || (keys > CACHED_KEYS.max(self.total / 8) && self.recent < keys + keys / 4)
    }
}
