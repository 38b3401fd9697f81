//! A sort in memory. Keys become bytes that compare as they do, and those are sorted as integers, a
//! few at a time.

use std::{iter, ops::Range, sync::Arc};

use datafusion::{
    arrow::{
        array::UInt32Array,
        compute::{concat_batches, take},
        row::Rows,
    },
    common::Result,
    execution::{TaskContext, memory_pool::MemoryConsumer},
    physical_plan::{ExecutionPlan, sorts::sort::SortExec},
};

use super::{BATCH_ROWS, Batches, Node, Pulled, pull};
use crate::run::{SortKeys, batch, logical_size};

/// An entry holds this much of a key, and then the row's position.
const DIGIT_BYTES: usize = 12;
const ROW_OVERHEAD: usize = 32;

/// A top-k is left to DataFusion, and so are rows that prove too many for the memory.
pub(super) fn keys_if_supported(stock: &SortExec) -> Option<Arc<SortKeys>> {
    SortKeys::new(stock.expr(), &stock.schema())
        .ok()
        .filter(|_| stock.fetch().is_none())
}

/// Rows that tie keep their order.
pub(super) fn over(
    node: &Node,
    keys: &SortKeys,
    mut input: Batches,
    context: &Arc<TaskContext>,
) -> Result<Batches> {
    let stock = node.downcast_ref::<SortExec>().expect("it is a sort");
    let schema = node.schema();
    let memory = MemoryConsumer::new("a sort")
        .with_can_spill(true)
        .register(context.memory_pool());
    let mut batches = Vec::new();
    let mut count = 0;
    while let Some(rows) = input.next().transpose()? {
        // The rows are held once as they are, and at most once more as keys.
        let fits = memory
            .try_grow(2 * logical_size(&rows) + ROW_OVERHEAD * rows.num_rows())
            .is_ok();
        count += rows.num_rows();
        batches.push(rows);
        if !fits || count > i32::MAX as usize {
            let all = Pulled::once(schema, Box::new(batches.into_iter().map(Ok).chain(input)));
            return pull(
                &(Arc::new(SortExec::new(stock.expr().clone(), all)) as Node),
                context,
            );
        }
    }
    if count == 0 {
        return Ok(Box::new(iter::empty()));
    }
    let rows = concat_batches(&schema, &batches)?;
    drop(batches);
    let order = order(&keys.encode(&rows)?);
    Ok(Box::new((0..count).step_by(BATCH_ROWS).map(move |start| {
        let _held = &memory;
        let picked = order.slice(start, BATCH_ROWS.min(count - start));
        let columns = rows
            .columns()
            .iter()
            .map(|column| take(column, &picked, None));
        batch(&schema, columns.collect::<Result<_, _>>()?, picked.len())
    })))
}

/// No key is the start of another, so keys that agree up to the end of one are equal.
fn order(keys: &Rows) -> UInt32Array {
    let mut entries = Vec::from_iter(0..keys.num_rows() as u128);
    let key = |entry: u128| keys.row(entry as u32 as usize).data();
    let mut tied: Vec<(Range<usize>, usize)> = vec![(0..entries.len(), 0)];
    while let Some((range, offset)) = tied.pop() {
        let mut start = range.start;
        let part = &mut entries[range];
        for entry in part.iter_mut() {
            *entry = digit(&key(*entry)[offset..]) << 32 | u128::from(*entry as u32);
        }
        part.sort_unstable();
        for run in part.chunk_by(|a, b| a >> 32 == b >> 32) {
            if run.len() > 1 && key(run[0]).len() > offset + DIGIT_BYTES {
                tied.push((start..start + run.len(), offset + DIGIT_BYTES));
            }
            start += run.len();
        }
    }
    UInt32Array::from_iter_values(entries.into_iter().map(|entry| entry as u32))
}

#[inline]
fn digit(rest: &[u8]) -> u128 {
    match rest.first_chunk::<DIGIT_BYTES>() {
        Some(bytes) => u128::from_be_bytes(std::array::from_fn(|at| {
            at.checked_sub(4).map_or(0, |at| bytes[at])
        })),
        None => {
            rest.iter()
                .fold(0, |sum, &byte| sum << 8 | u128::from(byte))
                << (8 * (DIGIT_BYTES - rest.len()))
        }
    }
}
