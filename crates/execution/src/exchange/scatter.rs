//! Gathers batches, and deals their rows into a block for each reducer.

use std::ops::Range;

use arrow::{
    array::{Array, ArrayRef, RecordBatch, UInt32Array},
    compute::{concat, take},
    error::ArrowError,
};
use datafusion_common::Result;

use super::{BatchBlock, Router};
use crate::{
    batches::logical_size,
    context::{Memory, TaskContext},
};

/// Rows are gathered until each reducer's block would have about this many.
const BLOCK_ROWS: usize = 4096;
/// Blocks with fewer rows than this on average are slices of one batch, which spares their allocations.
const MIN_COPIED_ROWS: usize = 512;

/// Takes a block, with the number of its reducer.
type Sink<'a> = &'a mut dyn FnMut(usize, BatchBlock) -> Result<()>;

/// Turns one task's batches into blocks. Each reducer gets its rows in their order.
pub(crate) struct Scatter<'a> {
    router: Router<'a>,
    pending: Pending,
    max_bytes: usize,
    memory: Memory,
}

impl<'a> Scatter<'a> {
    pub fn new(router: Router<'a>, context: &TaskContext) -> Self {
        Self {
            router,
            pending: Pending::default(),
            max_bytes: (context.share() / 16).clamp(1 << 20, 16 << 20),
            memory: context.memory(),
        }
    }

    /// Adds `batch`, and gives `sink` the blocks once enough rows have gathered.
    pub fn push(&mut self, batch: RecordBatch, sink: Sink) -> Result<()> {
        let reducers = self.router.reducers;
        let pending = &mut self.pending;
        if reducers > 1 {
            self.router.assign(&batch, &mut pending.reducers)?;
        }
        pending.rows += batch.num_rows();
        pending.bytes += logical_size(&batch);
        pending.batches.push(batch);
        // The rows exist twice while they are dealt.
        self.memory.hold(2 * pending.bytes);

        if pending.rows >= BLOCK_ROWS * reducers || pending.bytes >= self.max_bytes {
            self.flush(sink)?;
        }
        Ok(())
    }

    /// Gives `sink` a block for each reducer that has rows, and starts afresh.
    pub fn flush(&mut self, sink: Sink) -> Result<()> {
        let pending = &mut self.pending;
        if pending.rows > 0 {
            pending.deal(self.router.reducers, sink)?;
        }
        pending.batches.clear();
        pending.reducers.clear();
        pending.rows = 0;
        pending.bytes = 0;
        Ok(())
    }
}

/// Whether `column` is of a fixed width, and is no small slice of a larger array.
fn is_whole(column: &ArrayRef) -> bool {
    column
        .data_type()
        .primitive_width()
        .is_some_and(|width| column.get_buffer_memory_size() <= (width + 1) * column.len())
}

/// The batches that have been gathered and not yet written.
#[derive(Default)]
struct Pending {
    batches: Vec<RecordBatch>,
    /// The reducer of each row. Empty if there is only one reducer.
    reducers: Vec<u32>,
    rows: usize,
    bytes: usize,
}

/// Which of the pending rows go to one reducer.
struct Selection {
    reducer: usize,
    /// Where the reducer's rows stand, once all are in the order of their reducers.
    places: Range<usize>,
}

impl Pending {
    /// Gives `sink` a block for each reducer that gets any rows.
    fn deal(&self, reducers: usize, sink: Sink) -> Result<()> {
        let schema = self.batches[0].schema();
        let joined = (0..schema.fields().len()).map(|column| self.joined(column, reducers));
        if reducers == 1 {
            let columns: Vec<ArrayRef> = joined.collect::<Result<_, _>>()?;
            return sink(0, BatchBlock::new(schema, &columns, self.rows)?);
        }

        let (positions, selections) = self.selections(reducers);
        // A slice of nested values could not be written without the rest of them.
        let is_flat = !schema
            .fields()
            .iter()
            .any(|field| field.data_type().is_nested());
        if is_flat && self.rows < MIN_COPIED_ROWS * selections.len() {
            let in_order = joined.map(|column| take(&column?, &positions, None));
            let columns: Vec<ArrayRef> = in_order.collect::<Result<_, _>>()?;
            let all = BatchBlock::new(schema, &columns, self.rows)?;
            for Selection { reducer, places } in selections {
                sink(reducer, all.slice(places.start, places.len()))?;
            }
            return Ok(());
        }

        // A column at a time, so that it stays in the cache while every reducer picks from it.
        let mut blocks = vec![Vec::new(); selections.len()];
        for column in joined {
            let column = column?;
            for (Selection { places, .. }, block) in selections.iter().zip(&mut blocks) {
                block.push(take(
                    &column,
                    &positions.slice(places.start, places.len()),
                    None,
                )?);
            }
        }
        for (Selection { reducer, places }, columns) in selections.into_iter().zip(blocks) {
            sink(
                reducer,
                BatchBlock::new(schema.clone(), &columns, places.len())?,
            )?;
        }
        Ok(())
    }

    /// One column of all the batches, as one array.
    fn joined(&self, column: usize, reducers: usize) -> Result<ArrayRef, ArrowError> {
        if let [only] = &self.batches[..]
            && (reducers > 1 || is_whole(only.column(column)))
        {
            return Ok(only.column(column).clone());
        }
        let pieces = self
            .batches
            .iter()
            .map(|batch| batch.column(column).as_ref());
        // With a second piece, even one batch is copied out of the larger array that it may be a
        // slice of.
        let nothing = self.batches[0].column(column).slice(0, 0);
        let pieces: Vec<&dyn Array> = pieces.chain([nothing.as_ref()]).collect();
        concat(&pieces)
    }

    /// The positions of the rows in the order of their reducers, by a counting sort, and the part of those
    /// that each reducer gets.
    fn selections(&self, reducers: usize) -> (UInt32Array, Vec<Selection>) {
        let mut counts = vec![0_usize; reducers];
        for &reducer in &self.reducers {
            counts[reducer as usize] += 1;
        }

        // Where each reducer's next row goes in `positions`.
        let mut next = Vec::with_capacity(reducers);
        let mut start = 0;
        for count in &counts {
            next.push(start);
            start += count;
        }

        let mut positions = vec![0; self.rows];
        for (row, &reducer) in self.reducers.iter().enumerate() {
            positions[next[reducer as usize]] = row as u32;
            next[reducer as usize] += 1;
        }
        let with_rows = (0..reducers).filter(|&reducer| counts[reducer] > 0);
        let selections = with_rows.map(|reducer| Selection {
            reducer,
            places: next[reducer] - counts[reducer]..next[reducer],
        });
        (positions.into(), selections.collect())
    }
}
