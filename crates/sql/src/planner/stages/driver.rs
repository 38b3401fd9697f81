//! Rows on their way to the driver, and from it.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::internal::{Chunks, Recipe, Site};
use fatwood_execution::{HeldBatch, logical_size};

use super::{Compiler, Fragment, Size};
use crate::{Result, tasks};

impl Compiler<'_> {
    /// Runs a fragment and brings its rows to the driver. A query that is only being explained has
    /// none.
    pub(super) fn fetch(
        &mut self,
        title: &str,
        fragment: &Fragment,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        self.explain_fragment(title, fragment);
        let rows = self.rdd(fragment);
        let batches = if self.explanation.is_none() {
            Some(tasks::results(&rows)?)
        } else {
            None
        };
        Ok(batches.into_iter().flatten())
    }

    /// A fragment of one partition, made of batches that the driver holds.
    pub(super) fn rows_from_driver(
        &self,
        name: &str,
        batches: Vec<RecordBatch>,
        schema: &SchemaRef,
    ) -> Result<Fragment> {
        let size = |batch: &RecordBatch| Size {
            rows: batch.num_rows() as f64,
            bytes: logical_size(batch) as f64,
        };
        let total = batches
            .iter()
            .map(size)
            .fold(Size::default(), |sum, size| sum + size);
        let recipe = Recipe::new(&self.settings.context, Site::here(name), Vec::new());
        let held: Vec<HeldBatch> = batches.into_iter().map(HeldBatch).collect();
        let rows = recipe.build(Arc::new(held), |held, _, task| {
            let chunk = held.iter().map(|HeldBatch(batch)| batch.clone()).collect();
            Ok(Chunks::new(task, std::iter::once(Ok(chunk))))
        });
        Fragment::feed(name, rows, schema, total)
    }
}
