//! An input whose files are the parts of a table's snapshot.

use std::{collections::HashSet, fmt, sync::Arc};

use super::{Columns, Input, Plan, Reading, Shared, scaled};
use crate::{
    Depth, Description, FileInfo, Predicate, Result, any_format::AnyInput, listing::Listing,
    table_source::Snapshot,
};

/// A snapshot, or some of its parts.
#[derive(Clone)]
pub struct Selection {
    snapshot: Arc<dyn Snapshot>,
    /// The only parts that are read, if not all are.
    only: Option<Arc<HashSet<FileInfo>>>,
    /// What the input has been narrowed by.
    predicates: Vec<Predicate>,
}

impl Selection {
    /// All of `snapshot`.
    pub fn new(snapshot: Arc<dyn Snapshot>) -> Self {
        Self {
            snapshot,
            only: None,
            predicates: Vec::new(),
        }
    }

    /// Only these `parts` of the snapshot.
    #[must_use]
    pub fn only(self, parts: &[FileInfo]) -> Self {
        Self {
            only: Some(Arc::new(parts.iter().cloned().collect())),
            ..self
        }
    }

    pub(super) fn snapshot(&self) -> &Arc<dyn Snapshot> {
        &self.snapshot
    }

    fn parts(&self) -> Result<Vec<FileInfo>> {
        let predicate = Predicate::And(self.predicates.clone());
        let predicate = (!self.predicates.is_empty()).then_some(&predicate);
        let mut parts = self.snapshot.parts(predicate)?;
        if let Some(only) = &self.only {
            parts.retain(|part| only.contains(part));
        }
        Ok(parts)
    }
}

/// It tells one selection from all others that exist at the same time.
impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let only = self.only.as_ref().map(Arc::as_ptr);
        write!(f, "{:p} {only:?}", Arc::as_ptr(&self.snapshot))
    }
}

impl Input {
    /// The input that reads `selection`. `source` has the plan's options set.
    pub(super) fn of_table(plan: Plan, source: AnyInput, selection: Selection) -> Result<Self> {
        let (mut description, parts) =
            source.call_guarded(|_| Ok((selection.snapshot.description()?, selection.parts()?)))?;
        let columns = Columns::new(&description, Vec::new(), &plan.path, &plan.options)?;
        if columns.is_given {
            description.bounds.clear();
        }
        description.schema = columns.table.clone();
        description.rows = selection.snapshot.rows_in(&parts).or(description.rows);

        let mut reading = Reading::new(source, plan.options.clone(), columns, &[]);
        reading.snapshot = Some(selection.snapshot.clone());
        Ok(Self(Arc::new(Shared {
            listing: Listing::of_parts(&plan.path, parts),
            plan,
            reading: Arc::new(reading),
            description,
            depth: Depth::Whole,
            table: Some(selection),
        })))
    }

    /// This input, which reads `selection`, with only the parts in which a row may pass `predicate`.
    pub(super) fn narrowed_table(
        &self,
        selection: &Selection,
        predicate: Option<&Predicate>,
    ) -> Result<Self> {
        let Shared {
            plan,
            reading,
            description,
            ..
        } = &*self.0;
        // A predicate on the user's types says nothing of the table's.
        let is_stored = |name: &str| reading.columns.stored.field_with_name(name).is_ok();
        let Some(predicate) = predicate
            .filter(|_| !reading.columns.is_given)
            .and_then(|predicate| predicate.restricted_to(&is_stored))
        else {
            return Ok(self.clone());
        };

        let mut selection = selection.clone();
        selection.predicates.push(predicate);
        let parts = reading
            .format()
            .call_guarded(|_| selection.parts())
            .map_err(|error| error.in_file(&plan.path))?;
        let bytes = self.files().iter().map(|file| file.size).sum();
        let rows = selection
            .snapshot
            .rows_in(&parts)
            .or_else(|| Some(scaled(description.rows?, bytes, &parts)));
        Ok(Self(Arc::new(Shared {
            plan: plan.clone(),
            listing: Listing::of_parts(&plan.path, parts),
            reading: reading.clone(),
            description: Description {
                rows,
                ..description.clone()
            },
            depth: Depth::Whole,
            table: Some(selection),
        })))
    }
}
