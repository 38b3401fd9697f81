//! An input's files as a table of a logical plan.

use arrow::datatypes::SchemaRef;
use datafusion_common::Result;
use datafusion_expr::{Expr, TableProviderFilterPushDown, TableSource};
use fatwood_formats::{Input, Predicate};

use super::pushdown::to_predicate;

/// The files of an input, as a table of a logical plan.
pub(crate) struct FileTable {
    pub input: Input,
    /// The input's schema, as the plan names and types it.
    folded: SchemaRef,
    /// How many rows the input had when it was last counted, and in how many bytes.
    counted: Option<(u64, u64)>,
}

impl FileTable {
    pub fn new(input: Input, folded: SchemaRef, counted: Option<(u64, u64)>) -> Self {
        Self {
            input,
            folded,
            counted,
        }
    }

    /// The part of `filter` that the format understands, over the columns' stored names.
    pub fn predicate(&self, filter: &Expr) -> Option<Predicate> {
        let stored = &self.input.description().schema;
        to_predicate(filter, &|folded| {
            let position = self.folded.index_of(folded).ok()?;
            Some(stored.field(position).name().clone())
        })
    }

    /// The same, for all of some `filters`.
    pub fn predicate_of(&self, filters: &[Expr]) -> Option<Predicate> {
        let parts = Vec::from_iter(filters.iter().filter_map(|filter| self.predicate(filter)));
        (!parts.is_empty()).then_some(Predicate::And(parts))
    }

    /// How many rows there seem to be in `part`, which has some or all of the table's files.
    pub fn estimated_rows(&self, part: &Input) -> f64 {
        const GUESSED_ROW_BYTES: u64 = 64;

        let bytes: u64 = part.files().iter().map(|file| file.size).sum();
        if let Some((rows, counted_bytes)) = self.counted
            && rows > 0
        {
            return (rows as f64 * bytes as f64 / counted_bytes as f64).floor();
        }
        part.description().rows.unwrap_or(bytes / GUESSED_ROW_BYTES) as f64
    }
}

impl TableSource for FileTable {
    fn schema(&self) -> SchemaRef {
        self.folded.clone()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::*;
        Ok(filters
            .iter()
            .map(|filter| self.predicate(filter).map_or(Unsupported, |_| Inexact))
            .collect())
    }
}
