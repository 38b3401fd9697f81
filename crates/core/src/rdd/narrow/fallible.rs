//! Steps whose closures can fail. The task is retried, and then the action returns the error with
//! its place.

use crate::{BoxError, Error, Rdd, Record, step::Site};

impl<T: Send + 'static> Rdd<T> {
    /// [`map`](Self::map), for a closure that can fail. [`Error::closure_error`] gives its error
    /// back.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let texts = cx.parallelize(["1", "two"].map(String::from), 2);
    /// let numbers = texts.try_map(|text| text.parse::<i32>());
    /// let error = numbers.collect().unwrap_err();
    /// assert!(error.to_string().contains("partition 1: invalid digit"));
    /// assert!(error.closure_error::<std::num::ParseIntError>().is_some());
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[track_caller]
    pub fn try_map<U: Send + 'static, E: Into<BoxError>>(
        &self,
        f: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Rdd<U> {
        self.try_map_with((), move |(), record| f(record))
    }

    /// [`try_map`](Self::try_map), with state.
    #[track_caller]
    pub fn try_map_with<S: Record, U: Send + 'static, E: Into<BoxError>>(
        &self,
        state: S,
        f: impl Fn(&S, T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Rdd<U> {
        let recipe = self.narrow(Site::here("try_map"));
        self.map_chunks(recipe, state, move |state, chunk| {
            chunk
                .into_iter()
                .map(|record| f(state, record))
                .collect::<Result<_, E>>()
                .map_err(Error::closure)
        })
    }

    /// [`filter`](Self::filter), for a closure that can fail.
    #[track_caller]
    pub fn try_filter<E: Into<BoxError>>(
        &self,
        keep: impl Fn(&T) -> Result<bool, E> + Send + Sync + 'static,
    ) -> Self {
        self.try_filter_with((), move |(), record| keep(record))
    }

    /// [`try_filter`](Self::try_filter), with state.
    #[track_caller]
    pub fn try_filter_with<S: Record, E: Into<BoxError>>(
        &self,
        state: S,
        keep: impl Fn(&S, &T) -> Result<bool, E> + Send + Sync + 'static,
    ) -> Self {
        let recipe = self.narrow(Site::here("try_filter")).keeping_keys();
        self.map_chunks(recipe, state, move |state, chunk| {
            chunk
                .into_iter()
                .filter_map(|record| match keep(state, &record) {
                    Ok(true) => Some(Ok(record)),
                    Ok(false) => None,
                    Err(error) => Some(Err(error)),
                })
                .collect::<Result<_, E>>()
                .map_err(Error::closure)
        })
    }

    /// [`flat_map`](Self::flat_map), for a closure that can fail. With an `Option`, it is a
    /// fallible `filter_map`.
    #[doc(alias = "try_filter_map")]
    #[track_caller]
    pub fn try_flat_map<I, E>(
        &self,
        f: impl Fn(T) -> Result<I, E> + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
        E: Into<BoxError>,
    {
        self.try_flat_map_with((), move |(), record| f(record))
    }

    /// [`try_flat_map`](Self::try_flat_map), with state.
    #[track_caller]
    pub fn try_flat_map_with<S: Record, I, E>(
        &self,
        state: S,
        f: impl Fn(&S, T) -> Result<I, E> + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
        E: Into<BoxError>,
    {
        let recipe = self.narrow(Site::here("try_flat_map"));
        self.expand(recipe, state, move |state, record| {
            f(state, record).map_err(Error::closure)
        })
    }
}
