//! Joins small batches, so that the next operator is not called for a handful of rows.

use std::{collections::VecDeque, iter, mem, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, RecordBatch},
        compute::concat_batches,
    },
    common::Result,
};

use super::Batches;
use crate::run::batch;

const LARGE_ROWS: usize = 1024;
const ENOUGH_ROWS: usize = 4096;
/// Each may keep a whole page of text alive.
const MOST_WAITING: usize = 32;

/// It keeps the order, errors included, and gives no empty batch.
pub(super) fn coalesced(
    mut input: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> Batches {
    let mut small = Vec::new();
    let mut rows = 0;
    let mut ready = VecDeque::new();
    Box::new(iter::from_fn(move || {
        while ready.is_empty() {
            let next = match input.next() {
                Some(Ok(batch)) if batch.num_rows() < LARGE_ROWS => {
                    rows += batch.num_rows();
                    small.push(batch);
                    if rows < ENOUGH_ROWS && small.len() < MOST_WAITING {
                        continue;
                    }
                    None
                }
                None if rows == 0 => return None,
                other => other,
            };
            if mem::take(&mut rows) > 0 {
                ready.push_back(joined(&small));
            }
            small.clear();
            ready.extend(next);
        }
        ready.pop_front()
    }))
}

fn joined(batches: &[RecordBatch]) -> Result<RecordBatch> {
    let all = concat_batches(batches[0].schema_ref(), batches)?;
    batch(
        all.schema_ref(),
        all.columns().iter().map(without_slack).collect(),
        all.num_rows(),
    )
}

/// Text that uses little of the buffers it points into is copied out of them.
pub(super) fn without_slack(column: &ArrayRef) -> ArrayRef {
    match column.as_string_view_opt() {
        Some(text)
            if text.get_buffer_memory_size()
                > 16 * text.len() + 4 * text.total_buffer_bytes_used() =>
        {
            Arc::new(text.gc())
        }
        _ => column.clone(),
    }
}
