//! How many ways a shuffle divides its records. That may not be known until files have been listed.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Deep, Node, with_room};
use crate::Result;

/// A number of reducers. The sides of a join share one.
#[derive(Clone)]
pub struct Reducers(Arc<(OnceLock<usize>, Parents)>);

type Parents = Deep<Vec<Arc<Node>>>;

impl Reducers {
    /// This many.
    pub fn exactly(count: usize) -> Self {
        Self(Arc::new((count.into(), Deep::new(Vec::new()))))
    }

    /// The `chosen` number, or else as many as the largest of `parents` has partitions.
    pub(crate) fn inherited(chosen: Option<usize>, parents: &[&Arc<Node>]) -> Self {
        let inherit = || {
            Self(Arc::new((
                OnceLock::new(),
                Deep::new(parents.iter().copied().cloned().collect()),
            )))
        };
        chosen.map_or_else(inherit, Self::exactly)
    }

    /// Whether there are as many as `node` has partitions. It lists files only if it must.
    pub(crate) fn matches(&self, node: &Arc<Node>) -> bool {
        matches!(&self.0.1[..], [only] if Arc::ptr_eq(only, node))
            || self
                .resolve()
                .is_ok_and(|count| node.resolve().is_ok_and(|partitions| partitions == count))
    }

    pub(crate) fn resolve(&self) -> Result<usize> {
        let (count, parents) = &*self.0;
        let largest = |largest: usize, parent: &Arc<Node>| {
            with_room(|| parent.resolve()).map(|own| largest.max(own))
        };
        match count.get() {
            Some(count) => Ok(*count),
            None => parents
                .iter()
                .try_fold(0, largest)
                .map(|largest| *count.get_or_init(|| largest)),
        }
    }

    /// For use inside a job, which resolves its lineage before it starts.
    pub(crate) fn known(&self) -> usize {
        *self.0.0.get().expect("the lineage is resolved")
    }
}

impl Serialize for Reducers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.resolve()
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Reducers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        usize::deserialize(deserializer).map(Self::exactly)
    }
}
