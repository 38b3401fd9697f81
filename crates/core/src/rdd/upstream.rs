//! An RDD as tasks see it, in the driver's process or on an executor.

use std::sync::{Arc, OnceLock};

use fatwood_formats::internal::Function;
use fatwood_shuffle::Codec;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Chunks, State};
use crate::{
    Result, Storage,
    executor::{Task, unpacked_step},
    lineage::{Attachment, PortableStep, with_packer},
    protocol::{AnyStep, Sealed, Unseal},
    stack::{Deep, with_room},
    step::{Cache, Determinism, Site, StepInfo},
};

/// A way to compute an RDD's partitions, without its lineage.
pub struct Upstream<T>(Arc<Step<T>>);

/// A step's function. It is given the step's state and a partition.
pub(crate) type Computation<S, T> = fn(S, usize, &Task) -> Result<Chunks<T>>;

/// A function that takes a partition of a step from the cache, after filling that if need be.
type ReadThrough<T> = Function<Computation<Upstream<T>, T>>;

struct Step<T> {
    info: Arc<StepInfo>,
    compute: Deep<Box<dyn Compute<T>>>,
    /// This is set by `persist`, which alone knows that `T` can be encoded.
    read_through: OnceLock<ReadThrough<T>>,
}

impl<T> Upstream<T> {
    pub(super) fn new<S: State>(info: Arc<StepInfo>, state: S, compute: Computation<S, T>) -> Self
    where
        T: 'static,
    {
        let compute: Box<dyn Compute<T>> = Box::new(BoundComputation {
            state,
            function: Function(compute),
        });
        Self(Arc::new(Step {
            info,
            compute: Deep::new(compute),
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

    /// The records of one partition, without looking in the cache.
    pub(crate) fn compute_afresh(&self, partition: usize, task: &Task) -> Result<Chunks<T>> {
        self.guarded(partition, || self.0.compute.compute(partition, task))
    }

    /// Calls `open`, and blames this step for a failure in that call or in making a chunk.
    fn guarded(
        &self,
        partition: usize,
        open: impl FnOnce() -> Result<Chunks<T>>,
    ) -> Result<Chunks<T>> {
        let step = self.step();
        let chunks = step.site.guard(partition, || with_room(open))?;
        Ok(chunks.made_by(step, partition))
    }

    pub(crate) fn step(&self) -> &Arc<StepInfo> {
        &self.0.info
    }

    pub(crate) fn partitions(&self) -> usize {
        self.step().known_partitions()
    }

    /// Has `read` take each partition from the cache, after filling that if need be.
    pub(crate) fn set_read_through(&self, read: Computation<Self, T>) {
        self.0.read_through.get_or_init(|| Function(read));
    }

    /// Persists this step as `other` is persisted.
    pub(super) fn cache_like(&self, other: &Self) {
        if let Some(Function(read)) = other.0.read_through.get() {
            self.set_read_through(*read);
            self.step().cache.set_storage(other.step().cache.storage());
        }
    }
}

impl<T> Clone for Upstream<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// It is encoded as the id of its step, which joins the package that is being made.
impl<T: 'static> Serialize for Upstream<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let id = with_packer(|packer| packer.include(self.0.clone()));
        id.serialize(serializer)
    }
}

impl<'de, T: 'static> Deserialize<'de> for Upstream<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = u64::deserialize(deserializer)?;
        match unpacked_step(id).map(Arc::downcast) {
            Some(Ok(step)) => Ok(Self(step)),
            _ => Err(de::Error::custom("a step comes before its parent")),
        }
    }
}

/// A step's function with its state, whatever the type of that state.
trait Compute<T>: Send + Sync {
    fn compute(&self, partition: usize, task: &Task) -> Result<Chunks<T>>;

    fn seal(&self, codec: Codec) -> Result<Sealed<Box<dyn Compute<T>>>>;
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "S: State, T: 'static")]
struct BoundComputation<S, T> {
    state: S,
    function: Function<Computation<S, T>>,
}

impl<S: State, T: 'static> Compute<T> for BoundComputation<S, T> {
    fn compute(&self, partition: usize, task: &Task) -> Result<Chunks<T>> {
        let Function(compute) = self.function;
        compute(self.state.clone(), partition, task)
    }

    fn seal(&self, codec: Codec) -> Result<Sealed<Box<dyn Compute<T>>>> {
        Sealed::new(self, codec)
    }
}

impl<S: State, T: 'static> Unseal<Box<dyn Compute<T>>> for BoundComputation<S, T> {
    fn unseal(self) -> Result<Box<dyn Compute<T>>> {
        Ok(Box::new(self))
    }
}

/// A step in a package.
#[derive(Serialize, Deserialize)]
#[serde(bound = "T: 'static")]
struct PackedStep<T> {
    id: u64,
    site: Site,
    determinism: Determinism,
    partitions: usize,
    /// `None` if the step is not persisted.
    cache: Option<PackedCache<T>>,
    compute: Sealed<Box<dyn Compute<T>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "T: 'static")]
struct PackedCache<T> {
    storage: Storage,
    attachment: usize,
    read_through: ReadThrough<T>,
}

impl<T: 'static> PortableStep for Step<T> {
    fn info(&self) -> &StepInfo {
        &self.info
    }

    fn seal(&self, codec: Codec) -> Result<Sealed<AnyStep>> {
        let packed = PackedStep {
            id: self.info.id,
            site: self.info.site.clone(),
            determinism: self.info.determinism,
            partitions: self.info.known_partitions(),
            cache: self.attach_cache(),
            compute: self.compute.seal(codec)?,
        };
        Sealed::new(&packed, Codec::Compact)
    }
}

impl<T> Step<T> {
    /// Attaches the step's cache to the package that is being made, if the step is persisted.
    fn attach_cache(&self) -> Option<PackedCache<T>> {
        let storage = self.info.cache.storage()?;
        let read_through = *self.read_through.get()?;
        let attachment = with_packer(|packer| packer.attach(Attachment::Cache(self.info.clone())));
        Some(PackedCache {
            storage,
            attachment,
            read_through,
        })
    }
}

impl<T: 'static> Unseal<AnyStep> for PackedStep<T> {
    fn unseal(self) -> Result<AnyStep> {
        let compute = self.compute.open();
        let compute = compute.map_err(|error| self.site.refusal(error))?;

        let mut cache = Cache::default();
        let mut read_through = OnceLock::new();
        if let Some(packed) = self.cache {
            cache = Cache::attached(packed.storage, packed.attachment);
            read_through = OnceLock::from(packed.read_through);
        }
        let info = StepInfo {
            id: self.id,
            site: self.site,
            determinism: self.determinism,
            // Only the driver decides whether a cached partition is outdated.
            has_indeterminate_source: false,
            partitions: OnceLock::from(self.partitions),
            cache,
        };
        Ok(Arc::new(Step {
            info: Arc::new(info),
            compute: Deep::new(compute),
            read_through,
        }))
    }
}
