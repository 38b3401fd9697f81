//! Making pairs, changing their values, and taking them apart.

use crate::{Rdd, Record, step::Site};

impl<T: Send + 'static> Rdd<T> {
    /// Pairs each record with its key. To give the closure state, use [`map_with`](Self::map_with).
    #[doc(alias = "keyBy")]
    #[track_caller]
    pub fn key_by<K: Send + 'static>(
        &self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Rdd<(K, T)> {
        self.map_as(self.narrow(Site::here("key_by")), (), move |(), record| {
            (key(&record), record)
        })
    }
}

impl<K: Send + 'static, V: Send + 'static> Rdd<(K, V)> {
    /// The key of each pair.
    #[track_caller]
    pub fn keys(&self) -> Rdd<K> {
        self.map_as(self.narrow(Site::here("keys")), (), |(), (key, _)| key)
    }

    /// The value of each pair.
    #[track_caller]
    pub fn values(&self) -> Rdd<V> {
        self.map_as(self.narrow(Site::here("values")), (), |(), (_, value)| {
            value
        })
    }

    /// Applies `f` to each value. Unlike `map`, it keeps the partitioner, which can save a later
    /// shuffle.
    #[doc(alias = "mapValues")]
    #[track_caller]
    pub fn map_values<U: Send + 'static>(
        &self,
        f: impl Fn(V) -> U + Send + Sync + 'static,
    ) -> Rdd<(K, U)> {
        self.map_values_with((), move |(), value| f(value))
    }

    /// [`map_values`](Self::map_values), with state.
    #[track_caller]
    pub fn map_values_with<S: Record, U: Send + 'static>(
        &self,
        state: S,
        f: impl Fn(&S, V) -> U + Send + Sync + 'static,
    ) -> Rdd<(K, U)> {
        let recipe = self.narrow(Site::here("map_values")).keeping_keys();
        self.map_as(recipe, state, move |state, (key, value)| {
            (key, f(state, value))
        })
    }

    /// Replaces each value by all that `f` makes of it, each under the same key. It keeps the
    /// partitioner.
    #[doc(alias = "flatMapValues")]
    #[track_caller]
    pub fn flat_map_values<I>(
        &self,
        f: impl Fn(V) -> I + Send + Sync + 'static,
    ) -> Rdd<(K, I::Item)>
    where
        K: Clone,
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        self.flat_map_values_with((), move |(), value| f(value))
    }

    /// [`flat_map_values`](Self::flat_map_values), with state.
    #[track_caller]
    pub fn flat_map_values_with<S: Record, I>(
        &self,
        state: S,
        f: impl Fn(&S, V) -> I + Send + Sync + 'static,
    ) -> Rdd<(K, I::Item)>
    where
        K: Clone,
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        let recipe = self.narrow(Site::here("flat_map_values")).keeping_keys();
        self.expand(recipe, state, move |state, (key, value)| {
            Ok(std::iter::repeat(key).zip(f(state, value)))
        })
    }
}
