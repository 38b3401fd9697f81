//! What the verbs that work on whole partitions of Arrow batches share.

use std::{fmt::Display, sync::Arc};

use arrow::array::RecordBatch;
use fatwood_core::{
    BoxError, Error, Rdd, Record, Result,
    formats::internal::Function,
    internal::{Chunks, Determinism, Recipe, Site, Task},
};

/// A function from a state and one partition's batches to that partition's output.
type PartitionStep<S, T> = fn(S, Chunks<RecordBatch>, &Task) -> Result<Chunks<T>>;

/// Runs `step` on each partition of `rows`. The result counts as indeterminate, since it may depend
/// on the order of the input.
pub fn per_partition<S: Record, T: 'static>(
    rows: &Rdd<RecordBatch>,
    name: &str,
    state: S,
    step: PartitionStep<S, T>,
) -> Rdd<T> {
    let recipe = Recipe::new(rows.context(), Site::here(name), vec![rows.dependency()]);
    let state = (rows.upstream(), state, Function(step));
    recipe
        .limit_determinism(Determinism::Indeterminate)
        .build(state, |(rows, state, step), partition, task| {
            step.0(state, rows.compute(partition, task)?, task)
        })
}

/// The batches of one partition.
pub fn batches(chunks: Chunks<RecordBatch>) -> impl Iterator<Item = Result<RecordBatch>> {
    chunks.flat_map(|chunk| match chunk {
        Ok(batches) => batches.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })
}

/// The error of a task that another attempt would meet again.
pub fn failure(cause: impl Display) -> Error {
    Error::Operator(Arc::from(BoxError::from(cause.to_string())))
}
