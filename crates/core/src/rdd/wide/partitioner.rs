//! Which partition a key belongs in, and leaving pairs alone when they are there already.

use std::{
    any::{Any, TypeId},
    hash::Hash,
    sync::Arc,
};

use fatwood_shuffle::{Codec, internal::hash_partition};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{
    Rdd, Record, Result,
    lineage::{KeyRoute, Node, Reducers, with_packer},
    protocol::{Sealed, Unseal},
    step::Site,
};

/// A rule that gives each key a partition.
///
/// Tasks call it on many threads, and again after a failure, so it must always give the same
/// answer. RDDs whose partitioners are equal are joined without a shuffle.
///
/// ```
/// # use fatwood_core::prelude::*;
/// #[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
/// struct Parity;
///
/// impl Partitioner<i64> for Parity {
///     fn partitions(&self) -> usize {
///         2
///     }
///
///     fn partition(&self, key: &i64) -> usize {
///         key.rem_euclid(2) as usize
///     }
/// }
///
/// let placed = Context::local()?.range(0..4, 1).key_by(|n| *n).partition_by(Parity);
/// assert_eq!(placed.values().glom().collect()?, [[0, 2], [1, 3]]);
/// # Ok::<(), fatwood_core::Error>(())
/// ```
pub trait Partitioner<K>: Record + PartialEq {
    /// How many partitions there are.
    #[doc(alias = "numPartitions")]
    fn partitions(&self) -> usize;

    /// The partition of `key`. An answer that is not below [`partitions`](Self::partitions) fails
    /// the job.
    #[doc(alias = "getPartition")]
    fn partition(&self, key: &K) -> usize;
}

/// The partitioner that wide steps use by default. Its choices may differ between builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HashPartitioner(usize);

impl HashPartitioner {
    /// A hash partitioner for this many partitions.
    pub fn new(partitions: usize) -> Self {
        Self(partitions)
    }
}

impl<K: Hash> Partitioner<K> for HashPartitioner {
    fn partitions(&self) -> usize {
        self.0
    }

    fn partition(&self, key: &K) -> usize {
        hash_partition(key, self.0)
    }
}

/// A user's partitioner, with its type erased.
trait ErasedPartitioner<K>: Any + Send + Sync {
    fn partition_of(&self, key: &K) -> usize;

    fn equals(&self, other: &dyn Any) -> bool;

    /// Encodes the partitioner for an executor.
    fn seal(&self, codec: Codec) -> Result<Sealed<Arc<dyn ErasedPartitioner<K>>>>;
}

impl<K, P: Partitioner<K>> ErasedPartitioner<K> for P {
    fn partition_of(&self, key: &K) -> usize {
        self.partition(key)
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn seal(&self, codec: Codec) -> Result<Sealed<Arc<dyn ErasedPartitioner<K>>>> {
        Sealed::new(self, codec)
    }
}

impl<K, P: Partitioner<K>> Unseal<Arc<dyn ErasedPartitioner<K>>> for P {
    fn unseal(self) -> Result<Arc<dyn ErasedPartitioner<K>>> {
        Ok(Arc::new(self))
    }
}

/// How a key's partition is chosen, apart from the number of partitions: by a user's partitioner,
/// or without one by the key's hash.
#[derive(Clone)]
struct Route<K>(Option<Arc<dyn ErasedPartitioner<K>>>);

impl<K: 'static> Route<K> {
    /// The route that placed the keys of `node`, if that is known.
    fn of(node: &Node) -> Option<&Self> {
        let route: &dyn Any = node.placement.as_deref()?;
        route.downcast_ref()
    }

    fn equals(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(one), Some(other)) => one.equals(&**other as &dyn Any),
            (None, None) => true,
            (Some(_), None) | (None, Some(_)) => false,
        }
    }
}

impl<K: 'static> KeyRoute for Route<K> {
    fn is_same_as(&self, other: &dyn KeyRoute) -> bool {
        let other: &dyn Any = other;
        other.downcast_ref().is_some_and(|other| self.equals(other))
    }
}

impl<K: 'static> Serialize for Route<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sealed = match &self.0 {
            Some(custom) => {
                let codec = with_packer(|packer| packer.codec);
                Some(custom.seal(codec).map_err(ser::Error::custom)?)
            }
            None => None,
        };
        sealed.serialize(serializer)
    }
}

impl<'de, K: 'static> Deserialize<'de> for Route<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let custom = match Option::<Sealed<_>>::deserialize(deserializer)? {
            Some(sealed) => Some(sealed.open().map_err(de::Error::custom)?),
            None => None,
        };
        Ok(Self(custom))
    }
}

/// Where a wide step wants each key.
pub(in crate::rdd) struct Placement<K> {
    route: Route<K>,
    reducers: Reducers,
}

impl<K: Record + Hash> Placement<K> {
    /// A placement with as many partitions as were `chosen`, or as the largest parent has. The
    /// route is a parent's, if one has that many.
    pub fn for_parents(chosen: Option<usize>, parents: &[&Arc<Node>]) -> Self {
        let reducers = Reducers::inherited(chosen, parents);
        let route = parents.iter().find_map(|parent| {
            let route = Route::of(parent)?;
            reducers.matches(parent).then_some(route)
        });
        Self {
            route: route.cloned().unwrap_or(Route(None)),
            reducers,
        }
    }

    /// The placement that `partitioner` asks for.
    pub fn by<P: Partitioner<K>>(partitioner: P) -> Self {
        let reducers = Reducers::exactly(partitioner.partitions());
        // Wide steps hash by default, and a `HashPartitioner` must count as the same route.
        let route = if TypeId::of::<P>() == TypeId::of::<HashPartitioner>() {
            Route(None)
        } else {
            Route(Some(Arc::new(partitioner)))
        };
        Self { route, reducers }
    }

    /// Whether the keys of `node` are known to be placed this way already.
    pub fn holds_for(&self, node: &Arc<Node>) -> bool {
        Route::of(node).is_some_and(|route| route.equals(&self.route))
            && self.reducers.matches(node)
    }

    /// The only partition of `node`, which has `partitions` of them, that can hold `key`.
    pub fn find(node: &Node, partitions: usize, key: &K) -> Option<usize> {
        Route::of(node).map(|route| route.partition(key, partitions))
    }

    /// `pairs` with each key in its place. They are shuffled unless they are known to be so.
    pub fn apply<V: Record>(&self, site: Site, pairs: &Rdd<(K, V)>) -> Rdd<(K, V)> {
        if self.holds_for(pairs.node()) {
            return pairs.clone();
        }
        let shuffle = pairs.route(
            &site,
            self.reducers.clone(),
            false,
            self.route.clone(),
            |route, _, reducers| Ok(move |(key, _): &(K, V)| route.partition(key, reducers)),
        );
        Rdd::received(shuffle.recipe(site).placed_by(self.route.clone()), shuffle)
    }
}

impl<K: Hash + 'static> Route<K> {
    #[inline]
    fn partition(&self, key: &K, partitions: usize) -> usize {
        match &self.0 {
            Some(custom) => custom.partition_of(key),
            None => hash_partition(key, partitions),
        }
    }
}
