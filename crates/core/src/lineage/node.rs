//! What the driver knows of an RDD, apart from its record type.

use std::{any::Any, ops::Deref, sync::Arc};

use super::{Reads, Shuffle, Stored};
use crate::{
    Error, Result,
    scheduler::StageId,
    stack::Deep,
    step::{Determinism, StepInfo},
};

const MAX_PARTITIONS: usize = 10_000_000;

/// One step in the lineage, with its parents. It derefs to what its tasks know of it too.
pub(crate) struct Node {
    pub step: Arc<StepInfo>,
    pub owner: Arc<dyn Owner>,
    pub dependencies: Deep<Vec<Dependency>>,
    /// How the number of partitions is found.
    pub rule: Partitions,
    /// Which part of its dependencies a partition reads, if not the same partition of each.
    pub reads: Option<Box<Reads>>,
    /// For a source, the machines that hold each partition's input.
    pub stored: Option<Box<Stored>>,
    /// For pairs, the rule that chose each key's partition, if there was one.
    pub placement: Option<Arc<dyn KeyRoute>>,
    /// The most bytes that this step, or one before it in its stage, counts on in each task.
    pub task_memory: usize,
}

/// The context that a node belongs to, as far as lineage needs it. Each node keeps its owner alive,
/// and with it the executors and the scratch folder in which its shuffles lie.
pub(crate) trait Owner: Any + Send + Sync {
    /// An id for a new stage, which is higher than all before it.
    fn new_stage(&self) -> StageId;

    /// Notes that the shuffle of `stage` has been dropped.
    fn release_stage(&self, stage: StageId);
}

/// A rule that gives each key a partition, whatever the type of the keys.
pub(crate) trait KeyRoute: Any + Send + Sync {
    /// Whether `other` puts each key in the same place, given as many partitions.
    fn is_same_as(&self, other: &dyn KeyRoute) -> bool;
}

/// How an RDD uses another.
#[derive(Clone)]
pub struct Dependency(pub(crate) Link);

/// The two kinds of [`Dependency`].
#[derive(Clone)]
pub(crate) enum Link {
    /// The parent's partitions are computed inside the child's tasks.
    Narrow(Arc<Node>),
    /// The parent's stage must finish first.
    Shuffle(Arc<Shuffle>),
}

/// How many partitions an RDD has.
pub enum Partitions {
    /// The RDD has this many.
    Fixed(usize),
    /// The RDD has as many as its largest parent.
    Inherited,
    /// The number is found on the driver when it is first needed, from the counts of the RDD's
    /// parents or by listing files.
    Computed(Box<FindPartitions>),
}

type FindPartitions = dyn Fn(&[usize]) -> Result<usize> + Send + Sync;

impl Deref for Node {
    type Target = StepInfo;

    fn deref(&self) -> &StepInfo {
        &self.step
    }
}

impl Node {
    /// Settles the partition count of this node and of all its ancestors.
    pub fn resolve(&self) -> Result<usize> {
        let mut stack = vec![self];
        while let Some(&node) = stack.last() {
            if !node.is_resolved() {
                let depth = stack.len();
                stack.extend(node.parents().filter(|parent| !parent.is_resolved()));
                if stack.len() > depth {
                    // The parents come first, and then this node is met again.
                    continue;
                }
                let count = node.count_partitions().map_err(|error| match error {
                    Error::Invalid(why) => Error::Invalid(format!("{}: {why}", node.site)),
                    other => other,
                })?;
                node.partitions.get_or_init(|| count);
            }
            stack.pop();
        }
        Ok(self.known_partitions())
    }

    /// Whether each key is known to have the same partition here as in `other`. It lists files only
    /// if both have the same route.
    pub fn is_placed_like(&self, other: &Self) -> bool {
        let (Some(route), Some(other_route)) = (&self.placement, &other.placement) else {
            return false;
        };
        route.is_same_as(&**other_route)
            && matches!((self.resolve(), other.resolve()), (Ok(a), Ok(b)) if a == b)
    }

    fn is_resolved(&self) -> bool {
        self.partitions.get().is_some()
    }

    fn parents(&self) -> impl Iterator<Item = &Node> {
        let dependencies = self.dependencies.iter();
        dependencies.map(|dependency| &**dependency.parent())
    }

    /// Applies the node's rule. Its parents have been resolved.
    fn count_partitions(&self) -> Result<usize> {
        let is_foreign = |parent: &Node| !Arc::ptr_eq(&parent.owner, &self.owner);
        if self.parents().any(is_foreign) {
            return Err(Error::Invalid(
                "its inputs belong to different contexts".into(),
            ));
        }

        let mut of_parents = Vec::new();
        for dependency in self.dependencies.iter() {
            of_parents.push(dependency.partitions()?);
        }
        let count = match &self.rule {
            Partitions::Fixed(count) => *count,
            Partitions::Inherited => of_parents.into_iter().max().unwrap_or(1),
            Partitions::Computed(find) => find(&of_parents)?,
        };
        Partitions::check(count)
    }
}

impl Dependency {
    pub(crate) fn parent(&self) -> &Arc<Node> {
        match &self.0 {
            Link::Narrow(parent) => parent,
            Link::Shuffle(shuffle) => shuffle.map_side(),
        }
    }

    /// How repeatable the child's input is. The scheduler reruns all readers of an indeterminate
    /// shuffle that is recomputed, so to them it never changes.
    pub(crate) fn determinism(&self) -> Determinism {
        if self.is_indeterminate_shuffle() {
            Determinism::Ordered
        } else {
            self.parent().determinism
        }
    }

    /// The bytes that the child's tasks count on in order to compute the parent.
    pub(crate) fn task_memory(&self) -> usize {
        match &self.0 {
            Link::Narrow(parent) => parent.task_memory,
            Link::Shuffle(_) => 0,
        }
    }

    /// Whether this dependency, or any before it, is an indeterminate shuffle.
    pub(crate) fn has_indeterminate_source(&self) -> bool {
        self.is_indeterminate_shuffle() || self.parent().has_indeterminate_source
    }

    fn is_indeterminate_shuffle(&self) -> bool {
        matches!(&self.0, Link::Shuffle(shuffle) if shuffle.is_indeterminate())
    }

    /// How many partitions the child can read from it. The parent has been resolved.
    pub(super) fn partitions(&self) -> Result<usize> {
        match &self.0 {
            Link::Narrow(parent) => Ok(parent.known_partitions()),
            Link::Shuffle(shuffle) => Partitions::check(shuffle.reducers().resolve()?),
        }
    }
}

impl Partitions {
    /// Gives `count` back if an RDD may have so many partitions.
    pub(crate) fn check(count: usize) -> Result<usize> {
        if !(1..=MAX_PARTITIONS).contains(&count) {
            return Err(Error::Invalid(format!(
                "the number of partitions must be from 1 to {MAX_PARTITIONS}, not {count}"
            )));
        }
        Ok(count)
    }
}
