//! How a step is defined: a node for the driver, and a plain function with explicit state for its tasks.
//!
//! The function captures nothing, so all that a task needs of a step is in its [`State`].

use std::{
    any::Any,
    ops::Deref,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::{Chunks, Rdd};
use crate::{
    Context, Result,
    execution::Task,
    lineage::{Deep, Dependency, Determinism, Header, Node, Partitions, Site, with_room},
    persistence::{Cache, ReadThrough},
};

/// What a step's function is given in each task. It should be cheap to clone.
pub trait State: Clone + Send + Sync + 'static {}

impl<T: Clone + Send + Sync + 'static> State for T {}

/// A closure as a part of a step's state. It captures only the user's closures.
pub(crate) struct Code<F>(Arc<F>);

impl<F> Code<F> {
    pub fn new(closure: F) -> Self {
        Self(Arc::new(closure))
    }
}

impl<F> Clone for Code<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F> Deref for Code<F> {
    type Target = F;

    fn deref(&self) -> &F {
        &self.0
    }
}

/// All that defines an RDD, apart from how to compute a partition.
pub struct Recipe {
    context: Context,
    site: Site,
    dependencies: Vec<Dependency>,
    partitions: Partitions,
    determinism: Determinism,
    placement: Option<Arc<dyn Any + Send + Sync>>,
}

impl Recipe {
    /// A step that is as repeatable as its input, with as many partitions as its largest parent.
    pub fn new(context: &Context, site: Site, dependencies: Vec<Dependency>) -> Self {
        let determinism = dependencies.iter().map(Dependency::determinism).fold(Determinism::Ordered, Ord::max);
        let (context, partitions) = (context.clone(), Partitions::Inherited);
        Self { context, site, dependencies, partitions, determinism, placement: None }
    }

    /// Sets how many partitions it has.
    pub fn partitions(self, partitions: Partitions) -> Self {
        Self { partitions, ..self }
    }

    /// Notes that another attempt may repeat no more than this.
    pub fn at_best(self, determinism: Determinism) -> Self {
        Self { determinism: self.determinism.max(determinism), ..self }
    }

    /// Notes that which records it gives depends on the order of its input.
    pub(crate) fn positional(self) -> Self {
        if self.determinism == Determinism::Ordered { self } else { self.at_best(Determinism::Indeterminate) }
    }

    /// Notes that every key stays in the partition that it has in the first parent.
    pub(crate) fn keeping_keys(self) -> Self {
        let parent = self.dependencies[0].parent().clone();
        self.placed_like(&parent)
    }

    pub(crate) fn placed_like(self, other: &Node) -> Self {
        Self { placement: other.placement.clone(), ..self }
    }

    pub(crate) fn placed_by(self, route: impl Any + Send + Sync) -> Self {
        Self { placement: Some(Arc::new(route)), ..self }
    }

    /// Makes the RDD.
    pub fn build<S: State, T: 'static>(self, state: S, compute: fn(S, usize, &Task) -> Result<Chunks<T>>) -> Rdd<T> {
        let compute = Box::new(move |partition, task: &Task| compute(state.clone(), partition, task));
        let node = self.into_node();
        let step = Step { header: node.header.clone(), compute: Deep::new(compute), read_through: OnceLock::new() };
        Rdd { node, upstream: Upstream(Arc::new(step)), resize: None }
    }

    fn into_node(self) -> Arc<Node> {
        // Far above the numbers of stages, since both serve as owners in the memory budget.
        static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 48);
        let header = Header {
            id: NEXT_ID.fetch_add(1, Relaxed),
            site: self.site,
            determinism: self.determinism,
            rests_on_chance: self.dependencies.iter().any(Dependency::rests_on_chance),
            partitions: OnceLock::new(),
            cache: Cache::default(),
        };
        let Self { context, dependencies, partitions: rule, placement, .. } = self;
        Arc::new(Node { header: Arc::new(header), context, dependencies: Deep::new(dependencies), rule, placement })
    }
}

impl<T> Rdd<T> {
    /// Starts a step that reads this RDD inside its own tasks.
    pub(crate) fn narrow(&self, site: Site) -> Recipe {
        Recipe::new(self.context(), site, vec![self.dependency()])
    }
}

/// An RDD as tasks see it: a way to compute its partitions, without its lineage.
pub struct Upstream<T>(Arc<Step<T>>);

struct Step<T> {
    header: Arc<Header>,
    compute: Deep<Box<Compute<T>>>,
    /// It is set by `persist`, which alone knows that `T` can be encoded.
    read_through: OnceLock<ReadThrough<T>>,
}

type Compute<T> = dyn Fn(usize, &Task) -> Result<Chunks<T>> + Send + Sync;

impl<T> Upstream<T> {
    /// The records of one partition, from the cache if they are there.
    pub fn compute(&self, partition: usize, task: &Task) -> Result<Chunks<T>> {
        match self.0.read_through.get() {
            Some(read) => self.guarded(partition, || read(self, partition, task)),
            None => self.compute_afresh(partition, task),
        }
    }

    pub(crate) fn compute_afresh(&self, partition: usize, task: &Task) -> Result<Chunks<T>> {
        self.guarded(partition, || (self.0.compute)(partition, task))
    }

    fn guarded(&self, partition: usize, open: impl FnOnce() -> Result<Chunks<T>>) -> Result<Chunks<T>> {
        let header = self.header();
        Ok(header.site.guard(partition, || with_room(open))?.made_by(header, partition))
    }

    pub(crate) fn header(&self) -> &Arc<Header> {
        &self.0.header
    }

    pub(crate) fn partitions(&self) -> usize {
        self.header().known_partitions()
    }

    pub(crate) fn set_read_through(&self, read: ReadThrough<T>) {
        self.0.read_through.get_or_init(|| read);
    }

    pub(super) fn cache_like(&self, other: &Self) {
        if let Some(read) = other.0.read_through.get() {
            self.set_read_through(*read);
            self.header().cache.set_storage(other.header().cache.storage());
        }
    }
}

impl<T> Clone for Upstream<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
