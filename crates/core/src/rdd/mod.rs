//! The typed, lazy collection. Its methods are in four folders: sources, narrow steps, wide steps
//! and actions.

mod actions;
mod checkpoint;
mod chunks;
mod driver_list;
mod job;
mod narrow;
mod persist;
mod recipe;
mod shuffle;
mod sources;
mod upstream;
mod wide;
mod work;

use std::{fmt, sync::Arc};

pub use actions::{Iter, Number, Output, Pending, Stats};
pub use chunks::Chunks;
pub(crate) use driver_list::DriverList;
pub(crate) use fatwood_formats::internal::Code;
pub(crate) use fatwood_shuffle::internal::CHUNK;
pub use job::{Job, Purpose};
pub use narrow::Partition;
pub use recipe::{Recipe, State};
#[cfg(feature = "text")]
pub use sources::{Emitter, Text};
pub use upstream::Upstream;
pub use wide::{HashPartitioner, Partitioner};

use crate::{
    Context, Record, Result,
    lineage::{self, Dependency, Link, Node},
    stack::Deep,
    step::Site,
};

/// A lazy collection of `T`, cut into partitions.
///
/// It is a cheap handle to a recipe. Transformations make new recipes and cannot fail; actions run
/// them. Finished shuffles and cached partitions are kept until the last handle that depends on
/// them is dropped.
///
/// A closure may be called again for the same record after a failure. A method that ends in `_with`
/// takes the closure's state as a separate value, so that the closure need capture nothing.
///
/// ```
/// # let cx = fatwood_core::Context::local()?;
/// let multiples = cx.range(1..10, 3).filter_with(3_i64, |step, n| n % step == 0); // nothing has run yet
/// assert_eq!(multiples.map(|n| n * n).collect()?, [9, 36, 81]);
/// # Ok::<(), fatwood_core::Error>(())
/// ```
#[must_use = "nothing runs until an action is called"]
pub struct Rdd<T> {
    context: Context,
    node: Arc<Node>,
    upstream: Upstream<T>,
    /// For a source or a wide step: how to make it again with another number of partitions.
    resize: Option<Arc<Deep<Box<Resize<T>>>>>,
}

type Resize<T> = dyn Fn(usize) -> Rdd<T> + Send + Sync;

impl<T> Rdd<T> {
    /// The context that runs this RDD.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// How many partitions the RDD has. This may list files, but runs no task.
    #[doc(alias = "getNumPartitions")]
    pub fn num_partitions(&self) -> Result<usize> {
        self.node.resolve()
    }

    /// The RDD's stages, each with its steps, their partition counts and source lines, and what is
    /// cached.
    #[doc(alias = "toDebugString")]
    pub fn to_debug_string(&self) -> String {
        lineage::debug_string(&self.node)
    }

    /// The RDD's stages and steps, as a graph for Graphviz's `dot`.
    pub fn to_dot(&self) -> String {
        lineage::dot(&self.node)
    }

    /// The dependency of an RDD that computes this one inside its own tasks.
    #[doc(hidden)]
    pub fn dependency(&self) -> Dependency {
        Dependency(Link::Narrow(self.node.clone()))
    }

    /// A handle with which the tasks of another RDD compute this one.
    #[doc(hidden)]
    pub fn upstream(&self) -> Upstream<T> {
        self.upstream.clone()
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        &self.node
    }

    /// The RDD that `make` gives when no number of partitions is chosen. `set_parallelism` calls it
    /// again with one.
    fn resizable(make: impl Fn(Option<usize>) -> Self + Send + Sync + 'static) -> Self {
        let mut rdd = make(None);
        let resize: Box<Resize<T>> = Box::new(move |count| make(Some(count)));
        rdd.resize = Some(Arc::new(Deep::new(resize)));
        rdd
    }

    /// This source or wide step, made again with so many `partitions`. `None` for any other step.
    fn resized(&self, partitions: usize) -> Option<Self> {
        let resize = self.resize.as_ref()?;
        let mut resized = resize(partitions);
        resized.resize = Some(resize.clone());
        resized.upstream.cache_like(&self.upstream);
        Some(resized)
    }
}

impl<T: Record> Rdd<T> {
    /// The records of this RDD in `partitions` partitions, as cheaply as that can be done.
    ///
    /// Straight after a source it cuts that source anew. Straight after a wide step it sets that
    /// step's number of reduce tasks, and adds no second shuffle. Anywhere else it is
    /// [`repartition`](Self::repartition).
    #[track_caller]
    pub fn set_parallelism(&self, partitions: usize) -> Self {
        let site = Site::here("set_parallelism");
        self.resized(partitions)
            .unwrap_or_else(|| self.repartition_at(site, partitions))
    }
}

impl<T> Clone for Rdd<T> {
    fn clone(&self) -> Self {
        Self {
            context: self.context.clone(),
            node: self.node.clone(),
            upstream: self.upstream.clone(),
            resize: self.resize.clone(),
        }
    }
}

/// Shows the RDD's last step in one line, and runs nothing.
impl<T> fmt::Display for Rdd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rdd: {}", self.node.describe())
    }
}

impl<T> fmt::Debug for Rdd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
