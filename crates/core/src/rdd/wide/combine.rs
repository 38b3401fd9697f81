//! Combining each key's values, on both sides of a shuffle.

use std::{convert::identity, hash::Hash};

use fatwood_shuffle::internal::Aggregation;

use super::{Combine, Combiner, MapSide, Placement, reducing, starting_from};
use crate::{
    Rdd, Record,
    rdd::{Chunks, Code},
    step::{Determinism, Site},
};

impl<K: Record + Hash + Eq, V: Record> Rdd<(K, V)> {
    /// One pair for each key, in no fixed order. `merge` must be associative and commutative.
    ///
    /// Each map task merges its own values first, so only about one pair for each key and task is
    /// shuffled.
    #[doc(alias = "reduceByKey")]
    #[track_caller]
    pub fn reduce_by_key(&self, merge: impl Fn(V, V) -> V + Send + Sync + 'static) -> Self {
        self.reduce_by_key_with((), move |(), a, b| merge(a, b))
    }

    /// [`reduce_by_key`](Self::reduce_by_key), with state.
    #[track_caller]
    pub fn reduce_by_key_with<S: Record>(
        &self,
        state: S,
        merge: impl Fn(&S, V, V) -> V + Send + Sync + 'static,
    ) -> Self {
        self.combine(Site::here("reduce_by_key"), reducing(state, merge))
    }

    /// [`reduce_by_key`](Self::reduce_by_key), starting from `zero`. That happens any number of
    /// times for a key, so merging with it must change nothing.
    #[doc(alias = "foldByKey")]
    #[track_caller]
    pub fn fold_by_key(&self, zero: V, merge: impl Fn(V, V) -> V + Send + Sync + 'static) -> Self {
        let combiner = starting_from(
            Code::new(merge),
            zero,
            |merge, a, b| merge(a, b),
            |merge, a, b| merge(a, b),
        );
        self.combine(Site::here("fold_by_key"), combiner)
    }

    /// Adds each key's values to copies of `zero`, and merges those. For state, use
    /// [`combine_by_key_with`](Self::combine_by_key_with).
    #[doc(alias = "aggregateByKey")]
    #[track_caller]
    pub fn aggregate_by_key<C: Record>(
        &self,
        zero: C,
        add: impl Fn(C, V) -> C + Send + Sync + 'static,
        merge: impl Fn(C, C) -> C + Send + Sync + 'static,
    ) -> Rdd<(K, C)> {
        let combiner = starting_from(
            (),
            zero,
            move |(), c, value| add(c, value),
            move |(), a, b| merge(a, b),
        );
        self.combine(Site::here("aggregate_by_key"), combiner)
    }

    /// One combiner for each key, which is the general form of aggregating by key. `create` starts
    /// a combiner from a value, `add` adds a value to one, and `merge` joins two.
    #[doc(alias = "combineByKey")]
    #[track_caller]
    pub fn combine_by_key<C: Record>(
        &self,
        create: impl Fn(V) -> C + Send + Sync + 'static,
        add: impl Fn(C, V) -> C + Send + Sync + 'static,
        merge: impl Fn(C, C) -> C + Send + Sync + 'static,
    ) -> Rdd<(K, C)> {
        self.combine_by_key_with(
            (),
            move |(), v| create(v),
            move |(), c, v| add(c, v),
            move |(), a, b| merge(a, b),
        )
    }

    /// [`combine_by_key`](Self::combine_by_key), with state.
    #[track_caller]
    pub fn combine_by_key_with<S: Record, C: Record>(
        &self,
        state: S,
        create: impl Fn(&S, V) -> C + Send + Sync + 'static,
        add: impl Fn(&S, C, V) -> C + Send + Sync + 'static,
        merge: impl Fn(&S, C, C) -> C + Send + Sync + 'static,
    ) -> Rdd<(K, C)> {
        let fold = move |state: &S, folded, value| match folded {
            Some(folded) => add(state, folded, value),
            None => create(state, value),
        };
        self.combine(
            Site::here("combine_by_key"),
            Combiner::new(state, fold, merge),
        )
    }

    /// One combiner for each key, in a step whose number of partitions `set_parallelism` can
    /// change.
    pub(in crate::rdd) fn combine<C: Record>(
        &self,
        site: Site,
        combiner: impl Combine<V, C>,
    ) -> Rdd<(K, C)> {
        let parent = self.clone();
        Rdd::resizable(move |partitions| {
            let placement = Placement::for_parents(partitions, &[&parent.node]);
            parent.combine_at(site.clone(), &placement, combiner.clone())
        })
    }

    /// One combiner for each key, in the partition that `placement` gives the key. Unless the keys
    /// are there already, each map task combines its own values before the shuffle.
    pub(super) fn combine_at<C: Record>(
        &self,
        site: Site,
        placement: &Placement<K>,
        combiner: impl Combine<V, C>,
    ) -> Rdd<(K, C)> {
        if placement.holds_for(&self.node) {
            return self.combine_partitions(site, combiner);
        }
        let recipe = self
            .narrow(site.part("combine"))
            .limit_determinism(Determinism::Unordered);
        let state = (self.upstream(), combiner.clone());
        let partial = recipe.build(state, |(parent, combiner), partition, task| {
            let chunks = parent.compute(partition, task)?;
            Ok(MapSide::run(task, chunks, move |table, pairs| {
                for (key, value) in pairs {
                    table.fold(key, K::eq, identity, value, |folded, value| {
                        combiner.fold(folded, value)
                    });
                }
            }))
        });
        partial.merge_at(site, placement, combiner)
    }

    /// Shuffles partly combined values, and merges them.
    pub(in crate::rdd) fn merge_at<U>(
        &self,
        site: Site,
        placement: &Placement<K>,
        combiner: impl Combine<U, V>,
    ) -> Self {
        let merging = reducing(combiner, |combiner, earlier, later| {
            combiner.merge(earlier, later)
        });
        placement
            .apply(site.part("shuffle"), self)
            .combine_partitions(site, merging)
    }

    /// Combines each key's values within each partition. Each key must be in only one partition
    /// already.
    pub(super) fn combine_partitions<C: Record>(
        &self,
        site: Site,
        combiner: impl Combine<V, C>,
    ) -> Rdd<(K, C)> {
        let recipe = self
            .narrow(site)
            .keeping_keys()
            .limit_determinism(Determinism::Unordered);
        recipe.build(
            (self.upstream(), combiner),
            |(parent, combiner), partition, task| {
                let mut aggregation = Aggregation::new(task.resources());
                for chunk in parent.compute(partition, task)? {
                    aggregation.extend(chunk?, |folded, value| combiner.fold(folded, value))?;
                }
                let combined = aggregation.finish(move |a, b| combiner.merge(a, b));
                Ok(Chunks::new(task, combined.map(|chunk| Ok(chunk?))))
            },
        )
    }
}
