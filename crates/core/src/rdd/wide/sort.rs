//! A global sort: sample the keys, shuffle by range, and sort each range.

use std::{cmp::Ordering, convert::Infallible, iter};

use fatwood_shuffle::internal::{Sampler, Sorter, range_bounds};

use super::radix;
use crate::{
    Rdd, Record,
    lineage::Reducers,
    rdd::{Chunks, Recipe},
    step::Site,
};

/// How many keys the tasks together aim to sample for each partition of the result.
const SAMPLES_PER_RANGE: usize = 100;
const MIN_SAMPLES_PER_TASK: usize = 256;

/// The order of `PartialOrd`, with what is not even equal to itself, such as NaN, after all else.
#[inline]
pub(in crate::rdd) fn total_order<K: PartialOrd>(a: &K, b: &K) -> Ordering {
    let is_nan = |key: &K| key.partial_cmp(key).is_none();
    a.partial_cmp(b)
        .unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

/// [`total_order`], or its reverse.
#[inline]
fn directed_order<const IS_DESCENDING: bool, K: PartialOrd>(a: &K, b: &K) -> Ordering {
    if IS_DESCENDING {
        total_order(b, a)
    } else {
        total_order(a, b)
    }
}

impl<K: Record + PartialOrd, V: Record> Rdd<(K, V)> {
    /// Sorts by key, across all partitions. It is stable, and NaN is larger than any number.
    ///
    /// An earlier stage samples the keys, so the input is computed twice unless it is cached.
    #[doc(alias = "sortByKey")]
    #[track_caller]
    pub fn sort_by_key(&self) -> Self {
        let parent = self.clone();
        let site = Site::here("sort_by_key");
        Self::resizable(move |partitions| parent.sort::<false>(site.clone(), partitions))
    }

    /// [`sort_by_key`](Self::sort_by_key), from the largest key down.
    #[track_caller]
    pub fn sort_by_key_descending(&self) -> Self {
        let parent = self.clone();
        let site = Site::here("sort_by_key_descending");
        Self::resizable(move |partitions| parent.sort::<true>(site.clone(), partitions))
    }

    /// Sorts by key into `partitions` ranges, or as many as this RDD has partitions.
    fn sort<const IS_DESCENDING: bool>(&self, site: Site, partitions: Option<usize>) -> Self {
        let reducers = Reducers::inherited(partitions, &[&self.node]);
        let (on_bounds, bounds) = self.sample_keys(&site, &reducers).summarise(
            site.part("bounds"),
            reducers.clone(),
            |reducers, keys| {
                range_bounds(keys, reducers.known(), directed_order::<IS_DESCENDING, K>)
            },
        );

        // This step only passes the records on, and makes the map stage wait for the bounds.
        let dependencies = vec![self.dependency(), on_bounds];
        let recipe = Recipe::new(self.context(), site.part("by range"), dependencies);
        let after_bounds = recipe.build(self.upstream(), |parent, partition, task| {
            parent.compute(partition, task)
        });

        let shuffle = after_bounds.route(&site, reducers, false, bounds, |bounds, task, _| {
            let bounds = bounds.read(task)?;
            Ok(move |(key, _): &(K, V)| {
                bounds
                    .partition_point(|bound| directed_order::<IS_DESCENDING, K>(bound, key).is_le())
            })
        });
        let ranges = Self::received(shuffle.recipe(site.part("shuffle")), shuffle);
        ranges.sort_partitions::<IS_DESCENDING>(ranges.narrow(site))
    }

    /// Some keys of each partition, each with the number of records that it stands for.
    fn sample_keys(&self, site: &Site, reducers: &Reducers) -> Rdd<(K, f64)> {
        let recipe = self.narrow(site.part("sample")).positional();
        recipe.build(
            (self.upstream(), reducers.clone()),
            |(parent, reducers), partition, task| {
                if reducers.known() == 1 {
                    return Ok(Chunks::new(task, iter::empty()));
                }

                let task_share = SAMPLES_PER_RANGE * reducers.known() / parent.partitions();
                let mut sampler = Sampler::new(MIN_SAMPLES_PER_TASK.max(task_share));
                let mut records = 0;
                for chunk in parent.compute(partition, task)? {
                    let chunk = chunk?;
                    records += chunk.len();
                    let Ok(()) = sampler.offer(chunk.len(), |position| {
                        Ok::<K, Infallible>(chunk[position].0.clone())
                    });
                }

                let keys = sampler.finish();
                let weight = records as f64 / keys.len() as f64;
                Ok(Chunks::of(task, keys.into_iter().zip(iter::repeat(weight))))
            },
        )
    }

    /// Sorts each partition by key. It is stable, and spills.
    pub(super) fn sort_partitions<const IS_DESCENDING: bool>(&self, recipe: Recipe) -> Self {
        recipe.build(self.upstream(), |parent, partition, task| {
            let mut sorter = Sorter::new(task.resources(), |a: &(K, V), b: &(K, V)| {
                directed_order::<IS_DESCENDING, K>(&a.0, &b.0)
            });
            if radix::suits::<K, V>() {
                sorter.use_faster_sort(radix::sort::<IS_DESCENDING, K, V>);
            }
            for chunk in parent.compute(partition, task)? {
                sorter.extend(chunk?)?;
            }
            Ok(Chunks::new(task, sorter.finish()?.map(|chunk| Ok(chunk?))))
        })
    }
}

impl<T: Record> Rdd<T> {
    /// Sorts by the key that `key` gives, as [`sort_by_key`](Self::sort_by_key) does.
    ///
    /// To give the closure state, make pairs with [`map_with`](Self::map_with) and sort those.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let kilos = cx.parallelize([2.5, -1.0, 0.5], 2);
    /// assert_eq!(kilos.sort_by(|kg| *kg).collect()?, [-1.0, 0.5, 2.5]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[doc(alias = "sortBy")]
    #[track_caller]
    pub fn sort_by<K: Record + PartialOrd>(
        &self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Self {
        self.sort_keyed::<false, K>(Site::here("sort_by"), key)
    }

    /// [`sort_by`](Self::sort_by), from the largest key down.
    #[track_caller]
    pub fn sort_by_descending<K: Record + PartialOrd>(
        &self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Self {
        self.sort_keyed::<true, K>(Site::here("sort_by_descending"), key)
    }

    /// Pairs each record with its key, sorts the pairs, and drops the keys.
    fn sort_keyed<const IS_DESCENDING: bool, K: Record + PartialOrd>(
        &self,
        site: Site,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Self {
        let pairs = self.map_as(self.narrow(site.part("keys")), (), move |(), record| {
            (key(&record), record)
        });
        Self::resizable(move |partitions| {
            let sorted = pairs.sort::<IS_DESCENDING>(site.part("sort"), partitions);
            sorted.map_as(sorted.narrow(site.clone()), (), |(), (_, record)| record)
        })
    }
}
