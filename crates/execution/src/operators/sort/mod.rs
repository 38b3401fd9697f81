//! A sort, which may keep only its first rows. Rows that tie keep their order.
//!
//! Rows gather in memory. They are sorted there by as much of their keys as fits an integer (`packed`),
//! and where that ties, by bytes that compare as the whole keys do (`radix`). Whenever they fill the
//! memory, they are spilled as a sorted *run*, and the runs are merged at the end (`merge`). With a
//! limit, the rows that can no longer make it are dropped as they arrive (`threshold`).

mod merge;
mod packed;
mod radix;
mod threshold;

use std::{mem, sync::Arc};

use arrow::{
    array::{RecordBatch, UInt32Array},
    compute::{concat_batches, take_arrays},
    datatypes::SchemaRef,
};
use datafusion_common::Result;
use merge::Runs;
use packed::Presorted;
use threshold::Threshold;

use crate::{
    batches::{BATCH_ROWS, Batches, lazy, logical_size, take_rows, without_slack},
    context::{Memory, TaskContext},
    keys::SortKeys,
    plan::SortKey,
};

/// The bytes that are reserved for each row beside its values and its keys.
const ROW_OVERHEAD: usize = 32;
/// A sort in memory numbers its rows with 32 bits.
const MAX_ROWS: usize = i32::MAX as usize;

/// Sorts `input`, whose rows have the columns of `schema`, and keeps the first `limit` rows if there
/// is one.
pub(crate) fn sort(
    order: &[SortKey],
    limit: Option<usize>,
    schema: &SchemaRef,
    input: Batches,
    context: &TaskContext,
) -> Result<Batches> {
    let keys = Arc::new(SortKeys::new(order, schema, context.partition)?);
    let mut sorter = Sorter {
        runs: Runs::new(keys.clone(), limit, context),
        keys,
        first_key: order[0].clone(),
        limit: limit.unwrap_or(usize::MAX),
        schema: schema.clone(),
        held: Held::default(),
        threshold: None,
        memory: context.memory(),
    };
    Ok(lazy(move || {
        for rows in input {
            sorter.add(rows?)?;
        }
        sorter.finish()
    }))
}

/// A sort that is reading its input.
struct Sorter {
    keys: Arc<SortKeys>,
    first_key: SortKey,
    limit: usize,
    schema: SchemaRef,
    held: Held,
    /// The last of the best rows so far, once there are as many as the limit.
    threshold: Option<Threshold>,
    runs: Runs,
    memory: Memory,
}

/// The rows in memory, in the order of their arrival.
#[derive(Default)]
struct Held {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

/// Rows in memory, with the positions of those that are within the limit, in order.
struct Sorted {
    rows: RecordBatch,
    order: UInt32Array,
}

impl Sorter {
    fn add(&mut self, mut rows: RecordBatch) -> Result<()> {
        if let Some(threshold) = &self.threshold {
            rows = threshold.rows_before(&rows, &self.keys)?;
        }
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.held.push(rows);

        if self.held.rows / 2 >= self.limit {
            self.drop_rows_beyond_limit()?;
        }
        // The rows are held once as they are, and at most once more as keys.
        let bytes = 2 * self.held.bytes + ROW_OVERHEAD * self.held.rows;
        if !self.memory.try_hold(bytes) || self.held.rows >= MAX_ROWS {
            self.spill()?;
        }
        Ok(())
    }

    fn drop_rows_beyond_limit(&mut self) -> Result<()> {
        let Sorted { rows, order } = self.sort_held()?;
        let best = without_slack(&take_rows(&rows, &order)?)?;
        if let Some(last) = best.num_rows().checked_sub(1) {
            let last_row = best.slice(last, 1);
            self.threshold = Some(Threshold::new(&last_row, &self.keys, &self.first_key)?);
        }
        self.held.push(best);
        Ok(())
    }

    /// Writes the rows in memory as a run.
    fn spill(&mut self) -> Result<()> {
        let row_bytes = self.held.bytes / self.held.rows.max(1);
        let sorted = self.sort_held()?;
        self.runs
            .add(row_bytes, |page_rows| sorted.into_batches(page_rows))?;
        self.memory.hold(0);
        Ok(())
    }

    /// Takes the rows out of `held`, and sorts them.
    fn sort_held(&mut self) -> Result<Sorted> {
        let batches = mem::take(&mut self.held).batches;
        let rows = concat_batches(&self.schema, &batches)?;
        drop(batches);

        let order = self.sorted_positions(&rows)?;
        let order = order.slice(0, order.len().min(self.limit));
        Ok(Sorted { rows, order })
    }

    /// The positions of `rows` in order, at least as far as the limit.
    fn sorted_positions(&self, rows: &RecordBatch) -> Result<UInt32Array> {
        let keys = self.keys.evaluate(rows)?;
        let Presorted {
            mut positions,
            mut ties,
        } = packed::presort(&keys, self.keys.options())?;
        ties.retain(|tie| tie.start < self.limit);
        if !ties.is_empty() {
            let tied = ties.iter().flat_map(|tie| &positions[tie.clone()]);
            let tied = UInt32Array::from_iter_values(Vec::from_iter(tied.copied()));
            let encoded = self.keys.encode_values(&take_arrays(&keys, &tied, None)?)?;
            radix::sort_ties(&mut positions, &ties, &encoded);
        }
        Ok(positions.into())
    }

    fn finish(mut self) -> Result<Batches> {
        if self.held.rows == 0 {
            return self.runs.merged();
        }
        if !self.runs.is_empty() {
            self.spill()?;
            return self.runs.merged();
        }

        let output = self.sort_held()?.into_batches(BATCH_ROWS);
        Ok(self.memory.held_by(output))
    }
}

impl Held {
    fn push(&mut self, rows: RecordBatch) {
        self.rows += rows.num_rows();
        self.bytes += logical_size(&rows);
        self.batches.push(rows);
    }
}

impl Sorted {
    /// The rows in order, in batches of at most `batch_rows`.
    fn into_batches(self, batch_rows: usize) -> Batches {
        let Self { rows, order } = self;
        let count = order.len();
        Box::new(
            (0..count).step_by(batch_rows).map(move |start| {
                take_rows(&rows, &order.slice(start, batch_rows.min(count - start)))
            }),
        )
    }
}
