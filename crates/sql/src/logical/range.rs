//! A table of evenly spaced numbers.

use std::sync::Arc;

use arrow::{
    array::{Int64Array, RecordBatch},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use fatwood_core::{
    Context, Rdd,
    internal::{Chunks, Partitions, Recipe, Site},
};
use fatwood_functions::error::Translate;

use super::Computed;
use crate::{Error, Result};

/// A table with one column, `id`, of `count` numbers that are `step` apart.
pub(crate) struct Range {
    start: i64,
    step: i64,
    count: u64,
    partitions: Option<usize>,
}

impl Range {
    /// The numbers from `start` up to, and without, `end`.
    pub fn new(start: i64, end: i64, step: i64, partitions: Option<usize>) -> Result<Self> {
        if step == 0 {
            return Err(Error::Plan("the step of a range must not be zero".into()));
        }
        let count = if end.cmp(&start) == step.cmp(&0) {
            end.abs_diff(start).div_ceil(step.unsigned_abs())
        } else {
            0
        };
        Ok(Self {
            start,
            step,
            count,
            partitions,
        })
    }

    pub fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, true)]))
    }
}

impl Computed for Range {
    fn count(&self) -> f64 {
        self.count as f64
    }

    fn rows(&self, context: &Context, _: bool) -> Result<Rdd<RecordBatch>> {
        const BATCH_ROWS: u64 = 8192;
        const MIN_TASK_ROWS: u64 = 1 << 17;
        let max_parts = 4 * context.default_parallelism() as u64;
        let by_size = (self.count / MIN_TASK_ROWS).clamp(1, max_parts) as usize;
        let parts = self.partitions.unwrap_or(by_size);
        let recipe = Recipe::new(context, Site::here("range"), Vec::new())
            .partitions(Partitions::Fixed(parts));
        Ok(recipe.build(
            (self.start, self.step, self.count, parts),
            |(start, step, count, parts), part, task| {
                let [first, end] = [part, part + 1]
                    .map(|part| (u128::from(count) * part as u128 / parts as u128) as u64);
                let schema = Self::schema();
                let number =
                    move |position: u64| start.wrapping_add(step.wrapping_mul(position as i64));
                let batch = move |first: u64| {
                    let positions = first..end.min(first.saturating_add(BATCH_ROWS));
                    let numbers = Int64Array::from_iter_values(positions.map(number));
                    Ok(vec![
                        RecordBatch::try_new(schema.clone(), vec![Arc::new(numbers)]).computed()?,
                    ])
                };
                Ok(Chunks::new(
                    task,
                    (first..end).step_by(BATCH_ROWS as usize).map(batch),
                ))
            },
        ))
    }
}
