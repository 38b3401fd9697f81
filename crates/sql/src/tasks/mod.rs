//! The RDDs of a query, and what their tasks do: read a split, run a stage's plan, and bring rows to
//! the driver.

mod results;
mod scan;
mod stage;

use std::sync::Arc;

use arrow::array::RecordBatch;
use fatwood_core::internal::{Chunks, Task};
use fatwood_execution::TaskContext;
pub(crate) use results::{conflict, key_set, results};
pub(crate) use scan::{Reading, RuntimeFilter, ScanCondition};
pub(crate) use stage::{Runtime, Totals};

use crate::Result;

/// The batches of one partition.
pub(crate) fn batches(chunks: Chunks<RecordBatch>) -> impl Iterator<Item = Result<RecordBatch>> {
    chunks.flat_map(|chunk| {
        let (batches, error) = match chunk {
            Ok(batches) => (batches, None),
            Err(error) => (Vec::new(), Some(Err(error))),
        };
        batches.into_iter().map(Ok).chain(error)
    })
}

/// What operators may ask of `task`, while it computes `partition` of some RDD.
pub(crate) fn context_of(task: &Task, partition: usize) -> TaskContext {
    let watched = task.clone();
    TaskContext {
        partition,
        epoch: task.epoch(),
        resources: task.resources().clone(),
        cancellation: Arc::new(move || watched.check_cancelled()),
    }
}
