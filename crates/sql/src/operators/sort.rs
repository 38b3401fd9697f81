//! A sort in memory. Each row's keys are encoded as bytes that compare as the keys do. The rows are
//! then sorted by a few of those bytes at a time, read as an integer.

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

/// The bytes of a key that one pass sorts by. They fill a `u128` with a row's 32-bit position.
const DIGIT_BYTES: usize = 12;
/// The bytes that are reserved for each row beside its values and its keys.
const ROW_OVERHEAD: usize = 32;

/// The keys of `stock`, or `None` if the sort is left to DataFusion, as a top-k is.
pub(super) fn keys_if_supported(stock: &SortExec) -> Option<Arc<SortKeys>> {
    if stock.fetch().is_some() {
        return None;
    }
    SortKeys::new(stock.expr(), &stock.schema()).ok()
}

/// Sorts `input`. Rows that tie keep their order. If the rows prove too many for the memory,
/// DataFusion's sort takes over.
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
        let bytes = 2 * logical_size(&rows) + ROW_OVERHEAD * rows.num_rows();
        let fits = memory.try_grow(bytes).is_ok();
        count += rows.num_rows();
        batches.push(rows);
        if !fits || count > i32::MAX as usize {
            let all_rows = batches.into_iter().map(Ok).chain(input);
            let source = Pulled::once(schema, Box::new(all_rows));
            let spilling_sort: Node = Arc::new(SortExec::new(stock.expr().clone(), source));
            return pull(&spilling_sort, context);
        }
    }
    if count == 0 {
        return Ok(Box::new(iter::empty()));
    }

    let rows = concat_batches(&schema, &batches)?;
    drop(batches);
    let order = sorted_positions(&keys.encode(&rows)?);
    Ok(Box::new((0..count).step_by(BATCH_ROWS).map(move |start| {
        // The reservation lives as long as the rows do.
        let _held = &memory;
        let positions = order.slice(start, BATCH_ROWS.min(count - start));
        let columns = rows
            .columns()
            .iter()
            .map(|column| take(column, &positions, None));
        batch(&schema, columns.collect::<Result<_, _>>()?, positions.len())
    })))
}

/// The positions of the rows, in the order of their `keys`.
///
/// No key is the start of another, so keys that agree up to the end of one are equal.
fn sorted_positions(keys: &Rows) -> UInt32Array {
    // An entry holds a digit of a row's key, and the row's position in its low 32 bits.
    let mut entries = Vec::from_iter(0..keys.num_rows() as u128);
    let key = |entry: u128| keys.row(entry as u32 as usize).data();

    let mut unsorted = vec![Tie {
        range: 0..entries.len(),
        offset: 0,
    }];
    while let Some(Tie { range, offset }) = unsorted.pop() {
        let mut start = range.start;
        let part = &mut entries[range];
        for entry in part.iter_mut() {
            *entry = digit(&key(*entry)[offset..]) << 32 | u128::from(*entry as u32);
        }
        part.sort_unstable();

        // Rows with equal digits are sorted by their next digit, if their keys have one.
        for run in part.chunk_by(|a, b| a >> 32 == b >> 32) {
            if run.len() > 1 && key(run[0]).len() > offset + DIGIT_BYTES {
                unsorted.push(Tie {
                    range: start..start + run.len(),
                    offset: offset + DIGIT_BYTES,
                });
            }
            start += run.len();
        }
    }
    UInt32Array::from_iter_values(entries.into_iter().map(|entry| entry as u32))
}

/// A range of entries whose keys agree in their first `offset` bytes.
struct Tie {
    range: Range<usize>,
    offset: usize,
}

/// The first [`DIGIT_BYTES`] of `rest` as a big-endian number. Missing bytes count as zeros.
#[inline]
fn digit(rest: &[u8]) -> u128 {
    match rest.first_chunk::<DIGIT_BYTES>() {
        Some(bytes) => {
            // Four zeros in front make sixteen bytes.
            let padded = std::array::from_fn(|at| at.checked_sub(4).map_or(0, |at| bytes[at]));
            u128::from_be_bytes(padded)
        }
        None => {
            let number = rest
                .iter()
                .fold(0, |number, &byte| number << 8 | u128::from(byte));
            number << (8 * (DIGIT_BYTES - rest.len()))
        }
    }
}
