//! The inner join of RDDs of pairs, and the left, right and full outer joins.

use std::hash::Hash;

use fatwood_shuffle::internal::HashJoin;

use super::group::Copartitioned;
use crate::{
    Rdd, Record,
    rdd::{Chunks, Code},
    step::Site,
};

/// A key's value on each side of a full join. At least one is there.
type FullJoinValues<V, W> = (Option<V>, Option<W>);

impl<K: Record + Hash + Eq, V: Record> Rdd<(K, V)> {
    /// Each pair of values that share a key, in no fixed order. It has as many partitions as the
    /// larger side.
    ///
    /// `other` fills a hash table, so it should be the smaller. Both sides spill, however many
    /// values one key has.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let sales = cx.parallelize([(1, 9.5), (2, 3.0)], 2);
    /// let woods = cx.parallelize([(1, "oak".to_owned())], 1);
    /// assert_eq!(sales.join(&woods).collect()?, [(1, (9.5, "oak".to_owned()))]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[track_caller]
    pub fn join<W: Record>(&self, other: &Rdd<(K, W)>) -> Rdd<(K, (V, W))> {
        self.join_as(other, Site::here("join"), false, Option::zip)
    }

    /// [`join`](Self::join), and also each value of this RDD that has no match.
    #[doc(alias = "leftOuterJoin")]
    #[track_caller]
    pub fn left_outer_join<W: Record>(&self, other: &Rdd<(K, W)>) -> Rdd<(K, (V, Option<W>))> {
        self.join_as(
            other,
            Site::here("left_outer_join"),
            false,
            |left, right| Some((left?, right)),
        )
    }

    /// [`join`](Self::join), and also each value of `other` that has no match.
    #[doc(alias = "rightOuterJoin")]
    #[track_caller]
    pub fn right_outer_join<W: Record>(&self, other: &Rdd<(K, W)>) -> Rdd<(K, (Option<V>, W))> {
        self.join_as(
            other,
            Site::here("right_outer_join"),
            true,
            |left, right| Some((left, right?)),
        )
    }

    /// [`join`](Self::join), and also each value of either side that has no match.
    #[doc(alias = "fullOuterJoin")]
    #[track_caller]
    pub fn full_outer_join<W: Record>(
        &self,
        other: &Rdd<(K, W)>,
    ) -> Rdd<(K, FullJoinValues<V, W>)> {
        self.join_as(other, Site::here("full_outer_join"), true, |left, right| {
            Some((left, right))
        })
    }

    /// [`join_into`](Self::join_into), as a step whose number of partitions `set_parallelism` can
    /// change.
    fn join_as<W: Record, O: Send + 'static>(
        &self,
        other: &Rdd<(K, W)>,
        site: Site,
        keeps_right: bool,
        emit: impl Fn(Option<V>, Option<W>) -> Option<O> + Copy + Send + Sync + 'static,
    ) -> Rdd<(K, O)> {
        let left = self.clone();
        let right = other.clone();
        Rdd::resizable(move |partitions| {
            left.join_into(&right, &site, partitions, keeps_right, emit)
        })
    }

    /// A hash join into `partitions` partitions, or as many as the larger side has.
    ///
    /// `emit` is given each match, each left value without one, and, if `keeps_right`, each right
    /// value without one.
    pub(super) fn join_into<W: Record, O: Send + 'static>(
        &self,
        other: &Rdd<(K, W)>,
        site: &Site,
        partitions: Option<usize>,
        keeps_right: bool,
        emit: impl Fn(Option<V>, Option<W>) -> Option<O> + Copy + Send + Sync + 'static,
    ) -> Rdd<(K, O)> {
        let Copartitioned {
            recipe,
            left,
            right,
        } = self.copartition(other, site, partitions);
        let state = (
            left.upstream(),
            right.upstream(),
            keeps_right,
            Code::new(emit),
        );
        recipe.build(
            state,
            |(left, right, keeps_right, emit), partition, task| {
                let open_left = || Ok(Box::new(left.compute(partition, task)?) as _);
                let right = Box::new(right.compute(partition, task)?);
                let mut join =
                    HashJoin::new(task.resources(), open_left, right, keeps_right, *emit)?;
                Ok(Chunks::from_fn(task, move || join.next_chunk()))
            },
        )
    }
}
