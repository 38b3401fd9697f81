//! How a step is defined: a node for the driver, and a plain function with explicit state for its
//! tasks.
//!
//! The function captures nothing, so all that a task needs of a step is in its [`State`].

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{Rdd, Upstream, upstream::Computation};
use crate::{
    Context, Record,
    lineage::{Dependency, KeyRoute, Node, Partitions, Portion, Reads, Stored},
    stack::Deep,
    step::{Cache, Determinism, Site, StepInfo},
};

/// What a step's function is given in each task. It should be cheap to clone, and is encoded only
/// for an executor.
pub trait State: Record {}

impl<T: Record> State for T {}

/// All that defines an RDD, apart from how to compute a partition.
pub struct Recipe {
    context: Context,
    site: Site,
    dependencies: Vec<Dependency>,
    partitions: Partitions,
    reads: Option<Box<Reads>>,
    stored: Option<Box<Stored>>,
    determinism: Determinism,
    placement: Option<Arc<dyn KeyRoute>>,
    task_memory: usize,
}

impl Recipe {
    /// A step that is as repeatable as its input, with as many partitions as its largest parent.
    pub fn new(context: &Context, site: Site, dependencies: Vec<Dependency>) -> Self {
        let determinism = dependencies
            .iter()
            .map(Dependency::determinism)
            .fold(Determinism::Ordered, Ord::max);
        let task_memory = dependencies.iter().map(Dependency::task_memory).max();
        Self {
            context: context.clone(),
            site,
            dependencies,
            partitions: Partitions::Inherited,
            reads: None,
            stored: None,
            determinism,
            placement: None,
            task_memory: task_memory.unwrap_or(0),
        }
    }

    /// Sets how many partitions the step has.
    pub fn partitions(self, partitions: Partitions) -> Self {
        Self { partitions, ..self }
    }

    /// Says where a partition's input is, if that is not the same partition of each dependency.
    ///
    /// `reads` is also given each dependency's number of partitions, and gives the position of the
    /// one that matters.
    pub fn reading(
        self,
        reads: impl Fn(usize, &[usize]) -> (usize, Portion) + Send + Sync + 'static,
    ) -> Self {
        Self {
            reads: Some(Box::new(reads)),
            ..self
        }
    }

    /// Says which machines hold a partition's input, and how large that is.
    pub(crate) fn stored_on(
        self,
        stored: impl Fn(usize) -> (Vec<String>, u64) + Send + Sync + 'static,
    ) -> Self {
        Self {
            stored: Some(Box::new(stored)),
            ..self
        }
    }

    /// Notes that another attempt may repeat no more than this.
    pub fn limit_determinism(self, determinism: Determinism) -> Self {
        Self {
            determinism: self.determinism.max(determinism),
            ..self
        }
    }

    /// Notes that each task needs so many `bytes`. Fewer tasks run at once if the budget calls for it.
    pub fn needing_memory(self, bytes: usize) -> Self {
        Self {
            task_memory: self.task_memory.max(bytes),
            ..self
        }
    }

    /// Notes that which records the step gives depends on the order of its input.
    pub fn positional(self) -> Self {
        if self.determinism == Determinism::Ordered {
            self
        } else {
            self.limit_determinism(Determinism::Indeterminate)
        }
    }

    /// Notes that every key stays in the partition that it has in the first parent.
    pub(crate) fn keeping_keys(self) -> Self {
        let parent = self.dependencies[0].parent().clone();
        self.placed_like(&parent)
    }

    /// Notes that each key is in the partition that it has in `other`.
    pub(crate) fn placed_like(self, other: &Node) -> Self {
        Self {
            placement: other.placement.clone(),
            ..self
        }
    }

    /// Notes the rule that has chosen each key's partition.
    pub(crate) fn placed_by(self, route: impl KeyRoute) -> Self {
        Self {
            placement: Some(Arc::new(route)),
            ..self
        }
    }

    /// Makes the RDD, whose tasks call `compute` with `state` for each partition.
    pub fn build<S: State, T: 'static>(self, state: S, compute: Computation<S, T>) -> Rdd<T> {
        // Far above the ids of stages, since both serve as owners in the memory budget.
        static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 48);

        let mut dependencies = self.dependencies.iter();
        let step = Arc::new(StepInfo {
            id: NEXT_ID.fetch_add(1, Relaxed),
            site: self.site,
            determinism: self.determinism,
            has_indeterminate_source: dependencies.any(Dependency::has_indeterminate_source),
            partitions: OnceLock::new(),
            cache: Cache::default(),
        });
        let node = Node {
            step: step.clone(),
            owner: self.context.as_owner(),
            dependencies: Deep::new(self.dependencies),
            rule: self.partitions,
            reads: self.reads,
            stored: self.stored,
            placement: self.placement,
            task_memory: self.task_memory,
        };
        Rdd {
            context: self.context,
            node: Arc::new(node),
            upstream: Upstream::new(step, state, compute),
            resize: None,
        }
    }
}

impl<T> Rdd<T> {
    /// Starts a step that reads this RDD inside its own tasks.
    pub(crate) fn narrow(&self, site: Site) -> Recipe {
        Recipe::new(self.context(), site, vec![self.dependency()])
    }
}
