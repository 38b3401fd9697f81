//! What the engine knows of an RDD, apart from its record type.

use std::{
    any::Any,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};

use super::{Deep, Reads, Shuffle, Site, Stored};
use crate::{Context, Error, Result, persistence::Cache};

const MAX_PARTITIONS: usize = 10_000_000;

/// What the driver knows.
pub(crate) struct Node {
    pub header: Arc<Header>,
    pub context: Context,
    pub dependencies: Deep<Vec<Dependency>>,
    pub rule: Partitions,
    pub reads: Option<Box<Reads>>,
    pub stored: Option<Box<Stored>>,
    /// For pairs, the rule that chose each key's partition, if there was one.
    pub placement: Option<Arc<dyn Any + Send + Sync>>,
}

/// What its tasks know too.
pub(crate) struct Header {
    /// Higher than its parents'.
    pub id: u64,
    pub site: Site,
    pub determinism: Determinism,
    /// Whether it is made from an indeterminate shuffle, so that recomputing that shuffle outdates
    /// it.
    pub rests_on_chance: bool,
    pub partitions: OnceLock<usize>,
    pub cache: Cache,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
    /// It is found on the driver when first needed, from the counts of its parents or by listing
    /// files.
    Found(Box<Find>),
}

type Find = dyn Fn(&[usize]) -> Result<usize> + Send + Sync;

impl Dependency {
    pub(crate) fn parent(&self) -> &Arc<Node> {
        match &self.0 {
            Link::Narrow(parent) => parent,
            Link::Shuffle(shuffle) => shuffle.map_side(),
        }
    }

    /// The scheduler reruns all readers of an indeterminate shuffle that is recomputed, so to them
    /// it never changes.
    pub(crate) fn determinism(&self) -> Determinism {
        match &self.0 {
            Link::Shuffle(shuffle) if shuffle.is_indeterminate() => Determinism::Ordered,
            _ => self.parent().determinism,
        }
    }

    pub(crate) fn rests_on_chance(&self) -> bool {
        self.parent().rests_on_chance
            || matches!(&self.0, Link::Shuffle(shuffle) if shuffle.is_indeterminate())
    }

    pub(super) fn partitions(&self) -> Result<usize> {
        match &self.0 {
            Link::Narrow(parent) => Ok(parent.known_partitions()),
            Link::Shuffle(shuffle) => shuffle.reducers().resolve().and_then(Partitions::check),
        }
    }
}

impl Header {
    /// For use inside a job, which resolves its lineage before it starts.
    pub fn known_partitions(&self) -> usize {
        *self.partitions.get().expect("the lineage is resolved")
    }
}

impl Deref for Node {
    type Target = Header;

    fn deref(&self) -> &Header {
        &self.header
    }
}

impl Node {
    /// Settles the partition count of this node and of all its ancestors.
    pub fn resolve(&self) -> Result<usize> {
        let mut stack = vec![self];
        while let Some(&node) = stack.last() {
            let depth = stack.len();
            if node.partitions.get().is_none() {
                let parents = node
                    .dependencies
                    .iter()
                    .map(|dependency| &**dependency.parent());
                stack.extend(parents.filter(|parent| parent.partitions.get().is_none()));
                if stack.len() > depth {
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

    fn count_partitions(&self) -> Result<usize> {
        let is_foreign = |dependency: &Dependency| {
            !Arc::ptr_eq(dependency.parent().context.driver(), self.context.driver())
        };
        if self.dependencies.iter().any(is_foreign) {
            return Err(Error::Invalid(
                "its inputs belong to different contexts".into(),
            ));
        }
        let of_parents = self
            .dependencies
            .iter()
            .map(Dependency::partitions)
            .collect::<Result<Vec<_>>>()?;
        Partitions::check(match &self.rule {
            Partitions::Fixed(count) => *count,
            Partitions::Inherited => of_parents.into_iter().max().unwrap_or(1),
            Partitions::Found(find) => find(&of_parents)?,
        })
    }
}

impl Partitions {
    pub(crate) fn check(count: usize) -> Result<usize> {
        let invalid = || {
            Error::Invalid(format!(
                "the number of partitions must be from 1 to {MAX_PARTITIONS}, not {count}"
            ))
        };
        (1..=MAX_PARTITIONS)
            .contains(&count)
            .then_some(count)
            .ok_or_else(invalid)
    }
}
