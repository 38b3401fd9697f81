//! An RDD as tasks see it, here or on an executor.

use std::sync::{Arc, OnceLock};

use fatwood_formats::internal::Function;
use fatwood_shuffle::Codec;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Chunks, State};
use crate::{
    Result, Storage,
    execution::Task,
    lineage::{Deep, Determinism, Header, Site, with_room},
    persistence::Cache,
    remote::{Attachment, Part, Portable, Sealed, Unseal, unpacked, with_packer},
};

/// A way to compute an RDD's partitions, without its lineage.
pub struct Upstream<T>(Arc<Step<T>>);

/// A step's function. It is given the step's state and a partition.
pub(crate) type Computation<S, T> = fn(S, usize, &Task) -> Result<Chunks<T>>;
type ReadThrough<T> = Function<Computation<Upstream<T>, T>>;

struct Step<T> {
    header: Arc<Header>,
    compute: Deep<Box<dyn Compute<T>>>,
    /// It is set by `persist`, which alone knows that `T` can be encoded.
    read_through: OnceLock<ReadThrough<T>>,
}

/// A function with its state, whatever the type of that.
trait Compute<T>: Send + Sync {
    fn compute(&self, partition: usize, task: &Task) -> Result<Chunks<T>>;

    fn seal(&self, codec: Codec) -> Result<Sealed<Box<dyn Compute<T>>>>;
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "S: State")]
struct Bound<S, T>(S, Function<Computation<S, T>>);

/// A step in a package.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Packed<T> {
    id: u64,
    site: Site,
    determinism: Determinism,
    partitions: usize,
    cache: Option<(Storage, usize, ReadThrough<T>)>,
    compute: Sealed<Box<dyn Compute<T>>>,
}

impl<T> Upstream<T> {
    pub(super) fn new<S: State>(header: Arc<Header>, state: S, compute: Computation<S, T>) -> Self
    where
        T: 'static,
    {
        let compute = Deep::new(Box::new(Bound(state, Function(compute))) as Box<dyn Compute<T>>);
        Self(Arc::new(Step {
            header,
            compute,
            read_through: OnceLock::new(),
        }))
    }

    /// The records of one partition, from the cache if they are there.
    pub fn compute(&self, partition: usize, task: &Task) -> Result<Chunks<T>> {
        match self.0.read_through.get() {
            Some(Function(read)) => self.guarded(partition, || read(self.clone(), partition, task)),
            None => self.compute_afresh(partition, task),
        }
    }

    pub(crate) fn compute_afresh(&self, partition: usize, task: &Task) -> Result<Chunks<T>> {
        self.guarded(partition, || self.0.compute.compute(partition, task))
    }

    fn guarded(
        &self,
        partition: usize,
        open: impl FnOnce() -> Result<Chunks<T>>,
    ) -> Result<Chunks<T>> {
        let header = self.header();
        Ok(header
            .site
            .guard(partition, || with_room(open))?
            .made_by(header, partition))
    }

    pub(crate) fn header(&self) -> &Arc<Header> {
        &self.0.header
    }

    pub(crate) fn partitions(&self) -> usize {
        self.header().known_partitions()
    }

    /// `read` takes a partition from the cache, after filling it if need be.
    pub(crate) fn set_read_through(&self, read: Computation<Self, T>) {
        self.0.read_through.get_or_init(|| Function(read));
    }

    pub(super) fn cache_like(&self, other: &Self) {
        if let Some(Function(read)) = other.0.read_through.get() {
            self.set_read_through(*read);
            self.header()
                .cache
                .set_storage(other.header().cache.storage());
        }
    }
}

impl<T> Clone for Upstream<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: State, T: 'static> Compute<T> for Bound<S, T> {
    fn compute(&self, partition: usize, task: &Task) -> Result<Chunks<T>> {
        (self.1.0)(self.0.clone(), partition, task)
    }

    fn seal(&self, codec: Codec) -> Result<Sealed<Box<dyn Compute<T>>>> {
        Sealed::new(self, codec)
    }
}

impl<S: State, T: 'static> Unseal<Box<dyn Compute<T>>> for Bound<S, T> {
    fn unseal(self) -> Result<Box<dyn Compute<T>>> {
        Ok(Box::new(self))
    }
}

impl<T: 'static> Portable for Step<T> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn seal(&self, codec: Codec) -> Result<Sealed<Part>> {
        let Header {
            id,
            determinism,
            ref site,
            ref cache,
            ..
        } = *self.header;
        let attach = || with_packer(|packer| packer.attach(Attachment::Cache(self.header.clone())));
        let cache = cache
            .storage()
            .zip(self.read_through.get())
            .map(|(storage, read)| (storage, attach(), *read));
        let partitions = self.header.known_partitions();
        let compute = self.compute.seal(codec)?;
        Sealed::new(
            &Packed {
                id,
                site: site.clone(),
                determinism,
                partitions,
                cache,
                compute,
            },
            Codec::Compact,
        )
    }
}

impl<T: 'static> Unseal<Part> for Packed<T> {
    fn unseal(self) -> Result<Part> {
        let Self {
            id,
            site,
            determinism,
            partitions,
            cache,
            compute,
        } = self;
        let compute = Deep::new(compute.open().map_err(|error| site.refusal(error))?);
        let read_through = cache.map_or_else(OnceLock::new, |(.., read)| read.into());
        let cache = cache.map_or_else(Cache::default, |(storage, attachment, _)| {
            Cache::attached(storage, attachment)
        });
        // Only the driver decides whether a cached partition is outdated.
        let header = Header {
            id,
            site,
            determinism,
            rests_on_chance: false,
            partitions: partitions.into(),
            cache,
        };
        Ok(Arc::new(Step {
            header: Arc::new(header),
            compute,
            read_through,
        }))
    }
}

impl<T: 'static> Serialize for Upstream<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        with_packer(|packer| packer.include(self.0.clone())).serialize(serializer)
    }
}

impl<'de, T: 'static> Deserialize<'de> for Upstream<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let step = unpacked(u64::deserialize(deserializer)?).and_then(|step| step.downcast().ok());
        step.map(Self)
            .ok_or_else(|| de::Error::custom("a step comes before its parent"))
    }
}
