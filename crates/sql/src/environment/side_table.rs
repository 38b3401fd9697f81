//! What a plan refers to and cannot hold, since it is not plain data: snapshots of the session,
//! computed rows, and the program's closures.

use std::{ops::Index, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::Rdd;
use fatwood_functions::{semantics::Typed, stack::with_room};

use super::Environment;
use crate::{
    Result,
    logical::Computed,
    plan::{Aggregation, Slot},
};

/// The values behind the [`Slot`]s of one plan, with a list for each kind. Cloning it and adding to
/// it take constant time.
#[derive(Clone, Default)]
pub(crate) struct SideTable {
    /// The snapshots of the session in which the steps were written.
    pub environments: List<Arc<Environment>>,
    /// A program's records, and the rows of cached DataFrames.
    pub computed_rows: List<Arc<dyn Computed>>,
    pub choosers: List<Chooser>,
    pub transforms: List<Transform>,
    /// The partition columns that an insertion fixes, with their values. These are analysed only
    /// once, so that the rows and the names of their folders agree.
    pub partition_values: List<Vec<(String, Typed)>>,
    /// The side tables of the plans that joins and set operations read.
    pub nested: List<SideTable>,
}

/// A closure that chooses the columns to compute, given the schema of the input.
pub(crate) type Chooser = Arc<dyn Fn(&SchemaRef) -> Result<Aggregation> + Send + Sync>;

/// A closure that makes one RDD of batches from another, given the schemas of its input and of its
/// output.
pub(crate) type Transform =
    Arc<dyn Fn(&Rdd<RecordBatch>, &SchemaRef, &SchemaRef) -> Rdd<RecordBatch> + Send + Sync>;

/// A list that only grows, and that shares its earlier entries with its clones. Finding an entry
/// takes a step for each one that was added after it.
pub(crate) struct List<T> {
    newest: Option<Arc<Entry<T>>>,
}

struct Entry<T> {
    slot: Slot,
    value: T,
    earlier: List<T>,
}

impl SideTable {
    /// The slot of `environment`. Most steps are written in the same one as the step before them,
    /// and share its slot.
    pub(super) fn slot_of(&mut self, environment: &Arc<Environment>) -> Slot {
        match &self.environments.newest {
            Some(entry) if Arc::ptr_eq(&entry.value, environment) => entry.slot,
            _ => self.environments.push(environment.clone()),
        }
    }
}

impl<T> List<T> {
    /// Adds `value`, and gives the slot by which a plan can refer to it.
    pub fn push(&mut self, value: T) -> Slot {
        let slot = match &self.newest {
            Some(entry) => Slot(entry.slot.0 + 1),
            None => Slot(0),
        };
        let earlier = std::mem::take(self);
        self.newest = Some(Arc::new(Entry {
            slot,
            value,
            earlier,
        }));
        slot
    }
}

impl<T> Index<Slot> for List<T> {
    type Output = T;

    fn index(&self, slot: Slot) -> &T {
        let mut list = self;
        while let Some(entry) = &list.newest {
            if entry.slot == slot {
                return &entry.value;
            }
            list = &entry.earlier;
        }
        panic!("{slot:?} belongs to another side table")
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { newest: None }
    }
}

impl<T> Clone for List<T> {
    fn clone(&self) -> Self {
        Self {
            newest: self.newest.clone(),
        }
    }
}

/// Dropping recurses through the entries, and through the views of each environment among them, so
/// it may need more stack.
impl<T> Drop for List<T> {
    fn drop(&mut self) {
        if self.newest.is_some() {
            with_room(|| self.newest = None);
        }
    }
}
