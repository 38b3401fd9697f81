//! Rows on their way to the driver, and from it.

use std::sync::Arc;

use datafusion::{arrow::array::RecordBatch, physical_expr::EquivalenceProperties};
use fatwood_core::internal::{Chunks, Recipe, Site};

use super::{Compiler, Fragment, Size};
use crate::{
    Result,
    plan::one_partition,
    run::{self, HeldBatch, logical_size},
};

impl Compiler {
    /// Runs a fragment and brings its rows to the driver. A query that is only being explained has
    /// none.
    pub(super) fn fetch(
        &mut self,
        title: &str,
        fragment: &Fragment,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        self.explain_fragment(title, fragment);
        let rows = self.rdd(fragment)?;
        let batches = if self.explanation.is_none() {
            Some(run::results(&rows)?)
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
        properties: EquivalenceProperties,
    ) -> Result<Fragment> {
        let size = |batch: &RecordBatch| Size {
            rows: batch.num_rows() as f64,
            bytes: logical_size(batch) as f64,
        };
        let statistics = batches
            .iter()
            .map(size)
            .fold(Size::default(), |sum, size| sum + size)
            .statistics(properties.schema());
        let recipe = Recipe::new(&self.context, Site::here(name), Vec::new());
        let held: Vec<HeldBatch> = batches.into_iter().map(HeldBatch).collect();
        let rows = recipe.build(Arc::new(held), |held, _, task| {
            let chunk = held.iter().map(|HeldBatch(batch)| batch.clone()).collect();
            Ok(Chunks::new(task, std::iter::once(Ok(chunk))))
        });
        Fragment::feed(name, rows, one_partition(properties, None), statistics)
    }
}
