//! A dataset's records in groups.

use std::{hash::Hash, sync::Arc};

use fatwood_core::Record;
use fatwood_formats::internal::Code;

use crate::Dataset;

/// Records in groups, by a key. [`Dataset::group_by_key`] makes it.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "KeyValueGroupedDataset")]
pub struct Keyed<K, T>(
    /// Each record, paired with its key.
    Dataset<(K, T)>,
);

impl<T: Record> Dataset<T> {
    /// Groups the records for which `key` gives the same value.
    #[doc(alias = "groupByKey")]
    #[track_caller]
    pub fn group_by_key<K: Record + Eq + Hash>(
        &self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Keyed<K, T> {
        self.group_by_key_with((), move |(), record| key(record))
    }

    /// Like [`group_by_key`](Self::group_by_key), but `key` also receives a reference to `state`.
    #[track_caller]
    pub fn group_by_key_with<S: Record, K: Record + Eq + Hash>(
        &self,
        state: S,
        key: impl Fn(&S, &T) -> K + Send + Sync + 'static,
    ) -> Keyed<K, T> {
        Keyed(self.map_with(state, move |state, record| (key(state, &record), record)))
    }
}

impl<K: Record + Eq + Hash, T: Record> Keyed<K, T> {
    /// Each key, with the number of its records.
    #[track_caller]
    pub fn count(&self) -> Dataset<(K, i64)> {
        self.0
            .then(|pairs| pairs.map_values(|_| 1).reduce_by_key(|a, b| a + b))
    }

    /// Each key, with its records merged into one.
    #[doc(alias = "reduceGroups")]
    #[track_caller]
    pub fn reduce(&self, merge: impl Fn(T, T) -> T + Send + Sync + 'static) -> Dataset<(K, T)> {
        self.reduce_with((), move |(), a, b| merge(a, b))
    }

    /// Like [`reduce`](Self::reduce), but `merge` also receives a reference to `state`.
    #[track_caller]
    pub fn reduce_with<S: Record>(
        &self,
        state: S,
        merge: impl Fn(&S, T, T) -> T + Send + Sync + 'static,
    ) -> Dataset<(K, T)> {
        let state = (Arc::new(state), Code::new(merge));
        self.0.then(move |pairs| {
            pairs.reduce_by_key_with(state.clone(), |(state, merge), a, b| merge(state, a, b))
        })
    }

    /// Each pair of a record here and one of `other` that have the same key, as
    /// [`Dataset::join`] gives them.
    #[track_caller]
    pub fn join<U: Record>(&self, other: &Keyed<K, U>) -> Dataset<(T, U)> {
        self.0
            .beside(&other.0, |left, right| left.join(right).values())
    }

    /// Like [`join`](Self::join), but also gives each record here that has no match.
    #[track_caller]
    pub fn left_outer_join<U: Record>(&self, other: &Keyed<K, U>) -> Dataset<(T, Option<U>)> {
        self.0
            .beside(&other.0, |left, right| left.left_outer_join(right).values())
    }

    /// Calls `f` with each key and all its records, which must fit in memory, and gives the
    /// results.
    ///
    /// For any number of results from a group, return a `Vec` and follow with
    /// [`flat_map`](Dataset::flat_map).
    #[doc(alias = "mapGroups")]
    #[track_caller]
    pub fn map_groups<U: Record>(
        &self,
        f: impl Fn(K, Vec<T>) -> U + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.map_groups_with((), move |(), key, records| f(key, records))
    }

    /// Like [`map_groups`](Self::map_groups), but `f` also receives a reference to `state`.
    #[track_caller]
    pub fn map_groups_with<S: Record, U: Record>(
        &self,
        state: S,
        f: impl Fn(&S, K, Vec<T>) -> U + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.0
            .then(|pairs| pairs.group_by_key())
            .map_with(state, move |state, (key, records)| f(state, key, records))
    }
}
