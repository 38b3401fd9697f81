//! RDDs as sets. The records become keys, and the results are in no fixed order.

use std::hash::Hash;

use super::{Placement, reducing};
use crate::{Rdd, Record, step::Site};

impl<T: Record + Hash + Eq> Rdd<T> {
    /// Each different record once.
    #[track_caller]
    pub fn distinct(&self) -> Self {
        let site = Site::here("distinct");
        let keys = self.as_keys(&site);
        Self::resizable(move |partitions| {
            let placement = Placement::for_parents(partitions, &[&keys.node]);
            keys.distinct_keys(&site, &placement).without_values(&site)
        })
    }

    /// Each record that both have, once.
    #[track_caller]
    pub fn intersection(&self, other: &Self) -> Self {
        let site = Site::here("intersection");
        let left = self.as_keys(&site);
        let right = other.as_keys(&site);
        Self::resizable(move |partitions| {
            let placement = Placement::for_parents(partitions, &[&left.node, &right.node]);
            let left = left.distinct_keys(&site, &placement);
            let right = right.distinct_keys(&site, &placement);
            left.join_into(&right, &site.part("join"), partitions, false, Option::and)
                .without_values(&site)
        })
    }

    /// The records that `other` lacks, repeats included.
    #[track_caller]
    pub fn subtract(&self, other: &Self) -> Self {
        let site = Site::here("subtract");
        let left = self.as_keys(&site);
        let right = other.as_keys(&site);
        Self::resizable(move |partitions| {
            let placement = Placement::for_parents(partitions, &[&left.node, &right.node]);
            let right = right.distinct_keys(&site, &placement);
            // Unmatched right records are not kept, so `xor` passes only the unmatched left ones.
            left.join_into(&right, &site.part("join"), partitions, false, Option::xor)
                .without_values(&site)
        })
    }

    /// Each record as a key without a value.
    fn as_keys(&self, site: &Site) -> Rdd<(T, ())> {
        self.map_as(self.narrow(site.part("keys")), (), |(), record| {
            (record, ())
        })
    }
}

impl<K: Record + Hash + Eq, V: Record> Rdd<(K, V)> {
    /// The pairs whose keys `other` lacks, repeats included, in no fixed order. Of `other`, only the
    /// keys are shuffled.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let sales = cx.parallelize([(1, 9.5), (2, 3.0), (2, 4.0)], 2);
    /// let refunds = cx.parallelize([(2, true)], 1);
    /// assert_eq!(sales.subtract_by_key(&refunds).collect()?, [(1, 9.5)]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[doc(alias = "subtractByKey")]
    #[track_caller]
    pub fn subtract_by_key<W: Send + 'static>(&self, other: &Rdd<(K, W)>) -> Self {
        let site = Site::here("subtract_by_key");
        let left = self.clone();
        let recipe = other.narrow(site.part("keys")).keeping_keys();
        let right = other.map_as(recipe, (), |(), (key, _)| (key, ()));
        Self::resizable(move |partitions| {
            let placement = Placement::for_parents(partitions, &[&left.node, &right.node]);
            let right = right.distinct_keys(&site, &placement);
            left.join_into(
                &right,
                &site,
                partitions,
                false,
                |value, found| match found {
                    Some(()) => None,
                    None => value,
                },
            )
        })
    }
}

impl<T: Record + Hash + Eq> Rdd<(T, ())> {
    /// Each different key once, in the partition that `placement` gives it.
    fn distinct_keys(&self, site: &Site, placement: &Placement<T>) -> Self {
        self.combine_at(
            site.part("unique"),
            placement,
            reducing((), |(), (), ()| ()),
        )
    }

    fn without_values(&self, site: &Site) -> Rdd<T> {
        self.map_as(self.narrow(site.clone()), (), |(), (record, ())| record)
    }
}
