//! What stands in for the compiler in a build without the feature `codegen`.

use arrow::array::RecordBatch;
use datafusion_common::Result;

use super::Codegen;
use crate::select::Step;

/// Leaves every step to the vectorised kernels.
pub(crate) struct Segments;

impl Segments {
    pub fn new(_: Codegen) -> Self {
        Self
    }

    pub fn apply(&self, steps: &[Step], rows: RecordBatch) -> Result<RecordBatch> {
        Step::interpret(steps, rows)
    }

    pub fn covered(&self, steps: &[Step]) -> Vec<bool> {
        vec![false; steps.len()]
    }

    pub fn is_compiled(&self) -> bool {
        false
    }
}
