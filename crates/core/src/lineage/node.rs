//! What the engine knows of an RDD, apart from its record type.

use std::{
    panic::Location,
    sync::{Arc, OnceLock},
};

use super::{Deep, Shuffle};
use crate::{Context, Error, Result};

const MAX_PARTITIONS: usize = 10_000_000;

pub(crate) struct Node {
    pub id: u64,
    pub name: Arc<str>,
    pub location: &'static Location<'static>,
    pub context: Context,
    pub dependencies: Deep<Vec<Dependency>>,
    pub determinism: Determinism,
    pub rule: Partitions,
    pub partitions: OnceLock<usize>,
}

/// How an RDD uses another.
#[derive(Clone)]
pub struct Dependency(pub(crate) Link);

#[derive(Clone)]
pub(crate) enum Link {
    /// The parent's partitions are computed inside the child's tasks.
    Narrow(Arc<Node>),
    /// The parent's stage must finish first.
    Shuffle(Arc<Shuffle>),
}

/// What stays the same when a partition is computed again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Determinism {
    /// The records and their order.
    Ordered,
    /// The records.
    Unordered,
    /// Nothing.
    Indeterminate,
}

/// How many partitions an RDD has.
pub enum Partitions {
    /// This many.
    Fixed(usize),
    /// As many as its largest parent.
    Inherited,
    /// As many as its parents together.
    Summed,
    /// It is found on the driver when first needed, as by listing files.
    Found(Box<dyn Fn() -> Result<usize> + Send + Sync>),
}

impl Dependency {
    pub(crate) fn parent(&self) -> &Arc<Node> {
        match &self.0 {
            Link::Narrow(parent) => parent,
            Link::Shuffle(shuffle) => shuffle.map_side(),
        }
    }

    /// The scheduler reruns all readers of an indeterminate shuffle that is recomputed, so to them it never changes.
    pub(crate) fn determinism(&self) -> Determinism {
        match &self.0 {
            Link::Shuffle(shuffle) if shuffle.is_indeterminate() => Determinism::Ordered,
            _ => self.parent().determinism,
        }
    }

    fn partitions(&self) -> usize {
        match &self.0 {
            Link::Narrow(parent) => parent.known_partitions(),
            Link::Shuffle(shuffle) => shuffle.reducers(),
        }
    }
}

impl Node {
    /// Settles the partition count of this node and of all its ancestors.
    pub fn resolve(&self) -> Result<usize> {
        let mut stack = vec![self];
        while let Some(&node) = stack.last() {
            let depth = stack.len();
            if node.partitions.get().is_none() {
                let parents = node.dependencies.iter().map(|dependency| &**dependency.parent());
                stack.extend(parents.filter(|parent| parent.partitions.get().is_none()));
                if stack.len() > depth {
                    continue;
                }
                let count = node.count_partitions()?;
                node.partitions.get_or_init(|| count);
            }
            stack.pop();
        }
        Ok(self.known_partitions())
    }

    /// For use inside a job, which resolves its lineage before it starts.
    pub fn known_partitions(&self) -> usize {
        *self.partitions.get().expect("the lineage is resolved")
    }

    fn count_partitions(&self) -> Result<usize> {
        let invalid = |why: String| Err(Error::Invalid(format!("{} at {}: {why}", self.name, self.location)));
        if !self
            .dependencies
            .iter()
            .all(|dependency| Arc::ptr_eq(dependency.parent().context.driver(), self.context.driver()))
        {
            return invalid("its inputs belong to different contexts".into());
        }
        let of_parents = self.dependencies.iter().map(Dependency::partitions);
        let count = match &self.rule {
            Partitions::Fixed(count) => *count,
            Partitions::Inherited => of_parents.max().unwrap_or(1),
            Partitions::Summed => of_parents.sum(),
            Partitions::Found(find) => find()?,
        };
        if !(1..=MAX_PARTITIONS).contains(&count) {
            return invalid(format!("the number of partitions must be from 1 to {MAX_PARTITIONS}, not {count}"));
        }
        Ok(count)
    }
}
