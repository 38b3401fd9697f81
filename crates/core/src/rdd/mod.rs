//! The typed, lazy collection, with a file for each kind of step.

mod actions;
mod chunks;
mod files;
mod narrow;
mod parallelize;
mod reduce_by_key;
mod union;

use std::{
    fmt,
    panic::Location,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use serde::{Serialize, de::DeserializeOwned};

pub(crate) use chunks::CHUNK;
pub use chunks::Chunks;

use crate::{
    Context, Result,
    execution::Task,
    lineage::{self, Deep, Dependency, Determinism, Link, Node, Partitions, with_room},
};

/// A value that can leave the task that made it: through a shuffle, or as the result of an action.
pub trait Record: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Record for T {}

type Compute<T> = dyn Fn(usize, &Task) -> Result<Chunks<T>> + Send + Sync;

/// A lazy collection of `T`, cut into partitions.
///
/// It is a cheap handle to a recipe. Transformations make new recipes and cannot fail; actions run them.
#[must_use = "nothing runs until an action is called"]
pub struct Rdd<T> {
    node: Arc<Node>,
    compute: Arc<Deep<Box<Compute<T>>>>,
}

/// All that defines an RDD, apart from how to compute a partition.
pub struct Recipe {
    /// What it is called in lineage and events.
    pub name: Arc<str>,
    /// The RDDs and shuffles that it reads.
    pub dependencies: Vec<Dependency>,
    /// How many partitions it has.
    pub partitions: Partitions,
    /// How repeatable this step is, given repeatable input.
    pub determinism: Determinism,
}

impl Recipe {
    /// A repeatable step with as many partitions as its largest parent.
    pub fn new(name: impl Into<Arc<str>>, dependencies: Vec<Dependency>) -> Self {
        Self { name: name.into(), dependencies, partitions: Partitions::Inherited, determinism: Determinism::Ordered }
    }

    /// Makes the RDD.
    #[track_caller]
    pub fn build<T>(
        self,
        context: &Context,
        compute: impl Fn(usize, &Task) -> Result<Chunks<T>> + Send + Sync + 'static,
    ) -> Rdd<T> {
        Rdd { node: self.into_node(context, Location::caller()), compute: Arc::new(Deep::new(Box::new(compute))) }
    }

    fn into_node(self, context: &Context, location: &'static Location<'static>) -> Arc<Node> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Node {
            id: NEXT_ID.fetch_add(1, Relaxed),
            name: self.name,
            location,
            context: context.clone(),
            determinism: self.dependencies.iter().map(Dependency::determinism).fold(self.determinism, Ord::max),
            dependencies: Deep::new(self.dependencies),
            rule: self.partitions,
            partitions: OnceLock::new(),
        })
    }
}

impl<T> Rdd<T> {
    /// The context that runs it.
    pub fn context(&self) -> &Context {
        &self.node.context
    }

    /// How many partitions it has. This may list files, but runs no task.
    #[doc(alias = "getNumPartitions")]
    pub fn num_partitions(&self) -> Result<usize> {
        self.node.resolve()
    }

    /// Its stages, each with its steps, their partition counts and their source lines.
    #[doc(alias = "toDebugString")]
    pub fn to_debug_string(&self) -> String {
        lineage::debug_string(&self.node)
    }

    /// The dependency of an RDD that computes this one inside its own tasks.
    #[doc(hidden)]
    pub fn dependency(&self) -> Dependency {
        Dependency(Link::Narrow(self.node.clone()))
    }

    #[doc(hidden)]
    pub fn compute(&self, partition: usize, task: &Task) -> Result<Chunks<T>> {
        with_room(|| (self.compute)(partition, task))
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        &self.node
    }
}

impl<T> Clone for Rdd<T> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), compute: self.compute.clone() }
    }
}

impl<T> fmt::Debug for Rdd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Node { name, location, .. } = &*self.node;
        write!(f, "Rdd({name} at {}:{})", location.file(), location.line())
    }
}
