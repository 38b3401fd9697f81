//! Steps that look at one record at a time.

use crate::{Rdd, Record, step::Site};

impl<T: Send + 'static> Rdd<T> {
    /// Applies `f` to each record.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// assert_eq!(cx.range(1..4, 2).map(|x| x * 10).collect()?, [10, 20, 30]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U: Send + 'static>(&self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Rdd<U> {
        self.map_with((), move |(), record| f(record))
    }

    /// [`map`](Self::map), with state.
    #[track_caller]
    pub fn map_with<S: Record, U: Send + 'static>(
        &self,
        state: S,
        f: impl Fn(&S, T) -> U + Send + Sync + 'static,
    ) -> Rdd<U> {
        self.map_as(self.narrow(Site::here("map")), state, f)
    }

    /// Keeps the records for which `keep` is true.
    #[track_caller]
    pub fn filter(&self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.filter_with((), move |(), record| keep(record))
    }

    /// [`filter`](Self::filter), with state.
    #[track_caller]
    pub fn filter_with<S: Record>(
        &self,
        state: S,
        keep: impl Fn(&S, &T) -> bool + Send + Sync + 'static,
    ) -> Self {
        let recipe = self.narrow(Site::here("filter")).keeping_keys();
        self.filter_map_as(recipe, state, move |state, record| {
            keep(state, &record).then_some(record)
        })
    }

    /// Applies `f` to each record, and keeps what is `Some`.
    #[track_caller]
    pub fn filter_map<U: Send + 'static>(
        &self,
        f: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Rdd<U> {
        self.filter_map_with((), move |(), record| f(record))
    }

    /// [`filter_map`](Self::filter_map), with state.
    #[track_caller]
    pub fn filter_map_with<S: Record, U: Send + 'static>(
        &self,
        state: S,
        f: impl Fn(&S, T) -> Option<U> + Send + Sync + 'static,
    ) -> Rdd<U> {
        self.filter_map_as(self.narrow(Site::here("filter_map")), state, f)
    }

    /// Replaces each record by all that `f` makes of it.
    #[doc(alias = "flatMap")]
    #[track_caller]
    pub fn flat_map<I>(&self, f: impl Fn(T) -> I + Send + Sync + 'static) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        self.flat_map_with((), move |(), record| f(record))
    }

    /// [`flat_map`](Self::flat_map), with state.
    #[track_caller]
    pub fn flat_map_with<S: Record, I>(
        &self,
        state: S,
        f: impl Fn(&S, T) -> I + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        self.expand(
            self.narrow(Site::here("flat_map")),
            state,
            move |state, record| Ok(f(state, record)),
        )
    }
}
