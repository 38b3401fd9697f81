//! All the values of each key together. One key's values must fit in memory.

use std::hash::Hash;

use fatwood_shuffle::internal::Aggregation;

use super::{Combiner, Placement};
use crate::{
    Rdd, Record,
    rdd::{Chunks, Recipe},
    step::{Determinism, Site},
};

impl<T: Record> Rdd<T> {
    /// Groups records by the key that `key` gives. To give the closure state, make pairs with
    /// [`map_with`](Self::map_with) and group those.
    #[doc(alias = "groupBy")]
    #[track_caller]
    pub fn group_by<K: Record + Hash + Eq>(
        &self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Rdd<(K, Vec<T>)> {
        let site = Site::here("group_by");
        let pairs = self.map_as(self.narrow(site.part("keys")), (), move |(), record| {
            (key(&record), record)
        });
        pairs.group(site)
    }
}

/// A key's values on each side of a `cogroup`.
type Groups<V, W> = (Vec<V>, Vec<W>);

/// Two RDDs whose equal keys are in equal partitions, and the start of a step that reads the two.
pub(super) struct Copartitioned<K, V, W> {
    pub recipe: Recipe,
    pub left: Rdd<(K, V)>,
    pub right: Rdd<(K, W)>,
}

impl<K: Record + Hash + Eq, V: Record> Rdd<(K, V)> {
    /// Each key with its values, in their order in this RDD. One key's values must fit in memory.
    ///
    /// Every value is shuffled. To compute a total, [`reduce_by_key`](Self::reduce_by_key) is far
    /// cheaper.
    #[doc(alias = "groupByKey")]
    #[track_caller]
    pub fn group_by_key(&self) -> Rdd<(K, Vec<V>)> {
        self.group(Site::here("group_by_key"))
    }

    fn group(&self, site: Site) -> Rdd<(K, Vec<V>)> {
        let parent = self.clone();
        Rdd::resizable(move |partitions| {
            let placed = Placement::for_parents(partitions, &[&parent.node])
                .apply(site.part("shuffle"), &parent);
            let push =
                |(): &(), group: Option<Vec<V>>, value| pushed(group.unwrap_or_default(), value);
            let combiner =
                Combiner::new((), push, |(), earlier, later| concatenated(earlier, later));
            placed.combine_partitions(site.clone(), combiner)
        })
    }

    /// Each key of either RDD, with its values in this one and in `other`. One key's values must
    /// fit in memory.
    #[doc(alias = "groupWith")]
    #[track_caller]
    pub fn cogroup<W: Record>(&self, other: &Rdd<(K, W)>) -> Rdd<(K, Groups<V, W>)> {
        let left = self.clone();
        let right = other.clone();
        let site = Site::here("cogroup");
        Rdd::resizable(move |partitions| {
            let Copartitioned {
                recipe,
                left,
                right,
            } = left.copartition(&right, &site, partitions);
            let state = (left.upstream(), right.upstream());
            recipe.build(state, |(left, right), partition, task| {
                let mut aggregation = Aggregation::<K, Groups<V, W>>::new(task.resources());
                for chunk in left.compute(partition, task)? {
                    aggregation.extend(chunk?, |groups, value| {
                        let (lefts, rights) = groups.unwrap_or_default();
                        (pushed(lefts, value), rights)
                    })?;
                }
                for chunk in right.compute(partition, task)? {
                    aggregation.extend(chunk?, |groups, value| {
                        let (lefts, rights) = groups.unwrap_or_default();
                        (lefts, pushed(rights, value))
                    })?;
                }

                let groups = aggregation.finish(|(lefts, rights), (later_lefts, later_rights)| {
                    (
                        concatenated(lefts, later_lefts),
                        concatenated(rights, later_rights),
                    )
                });
                Ok(Chunks::new(task, groups.map(|chunk| Ok(chunk?))))
            })
        })
    }

    /// Brings the equal keys of both RDDs into equal partitions. A side that is placed that way
    /// already is not shuffled.
    pub(super) fn copartition<W: Record>(
        &self,
        other: &Rdd<(K, W)>,
        site: &Site,
        partitions: Option<usize>,
    ) -> Copartitioned<K, V, W> {
        let placement = Placement::for_parents(partitions, &[&self.node, &other.node]);
        let left = placement.apply(site.part("left"), self);
        let right = placement.apply(site.part("right"), other);

        let dependencies = vec![left.dependency(), right.dependency()];
        let recipe = Recipe::new(self.context(), site.clone(), dependencies)
            .keeping_keys()
            .limit_determinism(Determinism::Unordered);
        Copartitioned {
            recipe,
            left,
            right,
        }
    }
}

#[inline]
fn pushed<V>(mut group: Vec<V>, value: V) -> Vec<V> {
    group.push(value);
    group
}

fn concatenated<V>(mut earlier: Vec<V>, mut later: Vec<V>) -> Vec<V> {
    earlier.append(&mut later);
    earlier
}
