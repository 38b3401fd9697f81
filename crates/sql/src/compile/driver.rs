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
        self.note(title, fragment);
        let rows = self.rdd(fragment)?;
        Ok(self
            .explanation
            .is_none()
            .then(|| run::results(&rows))
            .transpose()?
            .into_iter()
            .flatten())
    }

    /// Rows that the driver has.
    pub(super) fn held(
        &self,
        name: &str,
        batches: Vec<RecordBatch>,
        facts: EquivalenceProperties,
    ) -> Result<Fragment> {
        let size = |batch: &RecordBatch| Size {
            rows: batch.num_rows() as f64,
            bytes: logical_size(batch) as f64,
        };
        let statistics = batches
            .iter()
            .map(size)
            .fold(Size::default(), |sum, size| sum + size)
            .statistics(facts.schema());
        let rows = Recipe::new(&self.context, Site::here(name), Vec::new()).build(
            Arc::new(Vec::from_iter(batches.into_iter().map(HeldBatch))),
            |held, _, task| {
                Ok(Chunks::new(
                    task,
                    std::iter::once(Ok(held
                        .iter()
                        .map(|HeldBatch(batch)| batch.clone())
                        .collect())),
                ))
            },
        );
        Fragment::feed(name, rows, one_partition(facts, None), statistics)
    }
}
