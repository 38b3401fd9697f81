//! Filters and projections that follow each other, as one operator.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion_common::Result;

use crate::{batches::Batches, codegen::Segments, select::Step};

/// Steps that run one after another on each batch, as native code or with vectorised kernels.
pub(crate) struct Chain {
    pub steps: Vec<Step>,
    /// The compiled code, which the copies of this chain in the stage's other tasks share.
    pub segments: Arc<Segments>,
}

impl Chain {
    pub fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        self.segments.apply(&self.steps, rows)
    }

    pub fn has_filter(&self) -> bool {
        self.steps.iter().any(|step| step.select.filter.is_some())
    }

    /// Runs the chain on each batch of `input`.
    pub fn over(self, input: Batches) -> Batches {
        Box::new(input.map(move |rows| self.apply(rows?)))
    }
}
