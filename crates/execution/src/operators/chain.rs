//! Filters and projections that follow each other, as one operator.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion_common::Result;
use fatwood_functions::{expr::Expr, semantics::with_output_limit};

use crate::{
    batches::{BATCH_BYTES, BATCH_ROWS, Batches, generated, rows_per_batch},
    codegen::Segments,
    context::TaskContext,
    select::Step,
};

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
    pub fn over(self, input: Batches, context: &TaskContext) -> Batches {
        let selects = self.steps.iter().map(|step| &step.select);
        let mut exprs = selects.flat_map(|select| select.values.iter().chain(&select.filter));
        let max_rows = rows_per_batch(self.steps.iter().map(copied_constant_bytes).sum());
        if max_rows == BATCH_ROWS && !exprs.any(Expr::may_expand) {
            return Box::new(input.map(move |rows| self.apply(rows?)));
        }

        let mut slices = InSlices {
            chain: self,
            input,
            rest: None,
            rows_at_once: max_rows,
            max_rows,
            max_value_bytes: context.max_value_bytes(),
        };
        generated(move || slices.next_batch())
    }
}

/// The bytes of the constants that `step` may copy into each row.
fn copied_constant_bytes(step: &Step) -> usize {
    let values = step.select.values.iter().zip(step.output.fields());
    values
        .filter(|(value, field)| value.as_literal().is_some() || field.data_type().is_nested())
        .flat_map(|(value, _)| value.parts())
        .filter_map(|part| part.as_literal())
        .map(|constant| constant.size() - size_of_val(constant))
        .sum()
}

/// A chain whose output may be far larger than its input. It takes as few rows at a time as keep its
/// batches small.
struct InSlices {
    chain: Chain,
    input: Batches,
    /// What is left of the latest batch of the input.
    rest: Option<RecordBatch>,
    rows_at_once: usize,
    max_rows: usize,
    max_value_bytes: usize,
}

impl InSlices {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let rows = match self.rest.take() {
            Some(rest) => rest,
            None => {
                let Some(rows) = self.input.next().transpose()? else {
                    return Ok(None);
                };
                // The new rows may expand less.
                self.rows_at_once = (self.rows_at_once * 5).div_ceil(4).min(self.max_rows);
                rows
            }
        };

        loop {
            let count = rows.num_rows().min(self.rows_at_once);
            let limit = if count > 1 {
                BATCH_BYTES
            } else {
                self.max_value_bytes
            };
            let limited = with_output_limit(limit, || self.chain.apply(rows.slice(0, count)));
            if limited.was_exceeded && count > 1 {
                self.rows_at_once = count / 2;
                continue;
            }
            if count < rows.num_rows() {
                self.rest = Some(rows.slice(count, rows.num_rows() - count));
            }
            return limited.outcome.map(Some);
        }
    }
}
