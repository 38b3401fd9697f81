//! How many ways a shuffle divides its records. That may not be known until files have been listed.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use super::Node;
use crate::{
    Result,
    stack::{Deep, with_room},
};

/// A number of reducers. The sides of a join share one.
#[derive(Clone)]
pub struct Reducers(Arc<Shared>);

struct Shared {
    count: OnceLock<usize>,
    /// Unless the count was chosen, it is that of the partitions of the largest of these.
    parents: Deep<Vec<Arc<Node>>>,
}

impl Reducers {
    /// Exactly `count` reducers.
    pub fn exactly(count: usize) -> Self {
        Self(Arc::new(Shared {
            count: OnceLock::from(count),
            parents: Deep::new(Vec::new()),
        }))
    }

    /// The `chosen` number, or else as many as the largest of `parents` has partitions.
    pub(crate) fn inherited(chosen: Option<usize>, parents: &[&Arc<Node>]) -> Self {
        if let Some(count) = chosen {
            return Self::exactly(count);
        }
        let parents = parents.iter().map(|&parent| parent.clone()).collect();
        Self(Arc::new(Shared {
            count: OnceLock::new(),
            parents: Deep::new(parents),
        }))
    }

    /// Whether there are as many as `node` has partitions. It lists files only if it must.
    pub(crate) fn matches(&self, node: &Arc<Node>) -> bool {
        if let [only_parent] = &self.0.parents[..]
            && Arc::ptr_eq(only_parent, node)
        {
            return true;
        }
        let Ok(count) = self.resolve() else {
            return false;
        };
        node.resolve().is_ok_and(|partitions| partitions == count)
    }

    /// The number, which may take listing the files of the parents.
    pub(crate) fn resolve(&self) -> Result<usize> {
        if let Some(count) = self.0.count.get() {
            return Ok(*count);
        }
        let mut largest = 0;
        for parent in self.0.parents.iter() {
            largest = largest.max(with_room(|| parent.resolve())?);
        }
        Ok(*self.0.count.get_or_init(|| largest))
    }

    /// The number, for use inside a job, which resolves its lineage before it starts.
    pub(crate) fn known(&self) -> usize {
        *self.0.count.get().expect("the lineage is resolved")
    }
}

impl Serialize for Reducers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let count = self.resolve().map_err(ser::Error::custom)?;
        count.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Reducers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        usize::deserialize(deserializer).map(Self::exactly)
    }
}
