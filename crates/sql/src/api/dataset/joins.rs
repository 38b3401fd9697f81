//! The steps over two datasets. Each is that of RDDs, so it takes any record, and its inputs' types are
//! inferred from all their data.

use std::hash::Hash;

use fatwood_core::{Rdd, Record, internal::Site};

use crate::Dataset;

impl<T: Record> Dataset<T> {
    /// The records of this dataset and of `other`, repeats included.
    #[track_caller]
    pub fn union(&self, other: &Self) -> Self {
        self.beside(other, Rdd::union)
    }

    /// Each pair of a record of this dataset and one of `other` whose keys are equal, in no fixed order.
    ///
    /// Keys are compared as Rust compares them, so `None` equals `None`. `other` fills a hash table, so
    /// it should be the smaller. To give a key's closure state, use [`Keyed::join`](crate::Keyed::join).
    ///
    /// ```
    /// let session = fatwood_sql::Session::local()?;
    /// let numbers = session.range(3).as_dataset::<i64>()?;
    /// let woods = session.sql("SELECT 2, 'oak'")?.as_dataset::<(i64, String)>()?;
    /// let pairs = numbers.join(&woods, |number| *number, |(id, _)| *id);
    /// assert_eq!(pairs.collect()?, [(2, (2, "oak".to_owned()))]);
    /// # Ok::<(), fatwood_sql::Error>(())
    /// ```
    #[doc(alias = "joinWith")]
    #[track_caller]
    pub fn join<U: Record, K: Record + Eq + Hash>(
        &self,
        other: &Dataset<U>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        other_key: impl Fn(&U) -> K + Send + Sync + 'static,
    ) -> Dataset<(T, U)> {
        self.group_by_key(key).join(&other.group_by_key(other_key))
    }

    /// Like [`join`](Self::join), but also gives each record of this dataset that has no match.
    #[track_caller]
    pub fn left_outer_join<U: Record, K: Record + Eq + Hash>(
        &self,
        other: &Dataset<U>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        other_key: impl Fn(&U) -> K + Send + Sync + 'static,
    ) -> Dataset<(T, Option<U>)> {
        self.group_by_key(key)
            .left_outer_join(&other.group_by_key(other_key))
    }

    /// Adds a step over the RDDs of this dataset and `other`, which is attributed to the caller's line.
    #[track_caller]
    pub(super) fn beside<U: Record, R>(
        &self,
        other: &Dataset<U>,
        step: impl Fn(&Rdd<T>, &Rdd<U>) -> Rdd<R> + Send + Sync + 'static,
    ) -> Dataset<R> {
        let site = Site::here("");
        let left = self.clone();
        let right = other.clone();
        self.deferred(move || {
            let left = left.try_rdd()?;
            let right = right.try_rdd()?;
            Ok(site.around(|| step(&left, &right)))
        })
    }
}
