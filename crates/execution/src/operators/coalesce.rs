//! Joins small batches, so that the next operator is not called for a handful of rows.

use std::{collections::VecDeque, iter};

use arrow::{array::RecordBatch, compute::concat_batches};
use datafusion_common::Result;

use crate::batches::{BATCH_BYTES, Batches, logical_size, without_slack};

/// A batch with this many rows is handed on as it is.
const LARGE_ROWS: usize = 1024;
/// Small batches are joined once they have this many rows together.
const ENOUGH_ROWS: usize = 4096;
/// The most small batches that wait, since each may keep a whole page of text alive.
const MAX_WAITING_BATCHES: usize = 32;

/// Joins the small batches of `input`. The output keeps the order, errors included, and has no
/// empty batch.
pub(crate) fn coalesced(
    mut input: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> Batches {
    let mut waiting = Vec::new();
    let mut waiting_rows = 0;
    let mut waiting_bytes = 0;
    let mut ready = VecDeque::new();
    Box::new(iter::from_fn(move || {
        while ready.is_empty() {
            // The large batch or the error, if any, that is to follow the waiting rows.
            let following = match input.next() {
                Some(Ok(batch)) if batch.num_rows() < LARGE_ROWS => {
                    waiting_rows += batch.num_rows();
                    waiting_bytes += logical_size(&batch);
                    waiting.push(batch);
                    let is_small = waiting_rows < ENOUGH_ROWS && waiting_bytes < BATCH_BYTES / 4;
                    if is_small && waiting.len() < MAX_WAITING_BATCHES {
                        continue;
                    }
                    None
                }
                None if waiting_rows == 0 => return None,
                other => other,
            };

            if waiting_rows > 0 {
                ready.push_back(joined(&waiting));
            }
            waiting.clear();
            waiting_rows = 0;
            waiting_bytes = 0;
            ready.extend(following);
        }
        ready.pop_front()
    }))
}

fn joined(batches: &[RecordBatch]) -> Result<RecordBatch> {
    without_slack(&concat_batches(batches[0].schema_ref(), batches)?)
}
