//! The map side of a shuffle: gathers batches, and deals their rows into a block for each reducer.

use datafusion::arrow::{
    array::{Array, ArrayRef, RecordBatch, UInt32Array},
    compute::{concat, take},
    error::ArrowError,
};
use fatwood_core::{
    Result,
    internal::{Chunks, Task},
};
use fatwood_shuffle::internal::{MapWriter, Sampler};

use super::{Route, batches, blocks::BatchBlock, logical_size, route::Router};
use crate::error::Translate;

/// Rows are gathered until each reducer's block would have about this many.
const BLOCK_ROWS: usize = 4096;
const SAMPLED_KEYS: usize = 256;
/// A prefix of a sort key is as good a bound.
const SAMPLED_KEY_BYTES: usize = 256;

pub(crate) fn write_blocks(
    chunks: Chunks<RecordBatch>,
    route: &Route,
    task: &Task,
    output: &mut MapWriter,
) -> Result<()> {
    let budget = &task.resources().budget;
    let most_bytes = (budget.task_share() / 16).clamp(1 << 20, 16 << 20);
    let mut reservation = budget.working();
    let mut router = Router::new(route, task.partition());
    let mut sampler = Sampler::new(SAMPLED_KEYS);
    let mut pending = Pending::default();
    for batch in batches(chunks) {
        let batch = batch?;
        if let Route::Sample(keys) = route {
            let key = |row| {
                keys.encode(&batch.slice(row, 1)).map(|key| {
                    key.row(0)
                        .data()
                        .iter()
                        .copied()
                        .take(SAMPLED_KEY_BYTES)
                        .collect()
                })
            };
            sampler.offer(batch.num_rows(), key).computed()?;
        }
        if route.reducers() > 1 {
            router.assign(&batch, &mut pending.reducers).computed()?;
        }
        pending.rows += batch.num_rows();
        pending.bytes += logical_size(&batch);
        pending.batches.push(batch);
        // The rows exist twice while they are dealt.
        reservation.grow((2 * pending.bytes).saturating_sub(reservation.bytes()));
        if pending.rows >= BLOCK_ROWS * route.reducers() || pending.bytes >= most_bytes {
            pending.flush(route.reducers(), output)?;
        }
    }
    output.set_sample(sampler.finish());
    pending.flush(route.reducers(), output)
}

/// Whether it is no small slice of a larger array.
fn is_whole(column: &ArrayRef) -> bool {
    column
        .data_type()
        .primitive_width()
        .is_some_and(|width| column.get_buffer_memory_size() <= (width + 1) * column.len())
}

#[derive(Default)]
struct Pending {
    batches: Vec<RecordBatch>,
    reducers: Vec<u32>,
    rows: usize,
    bytes: usize,
}

impl Pending {
    fn flush(&mut self, reducers: usize, output: &mut MapWriter) -> Result<()> {
        if self.rows > 0 {
            let schema = self.batches[0].schema();
            for (reducer, rows, columns) in self.deal(reducers).computed()? {
                output.push(
                    reducer,
                    BatchBlock::new(schema.clone(), &columns, rows).computed()?,
                )?;
            }
        }
        self.batches.clear();
        self.reducers.clear();
        (self.rows, self.bytes) = (0, 0);
        Ok(())
    }

    /// Each reducer that gets rows, with their number and their columns.
    fn deal(&self, reducers: usize) -> Result<Vec<(usize, usize, Vec<ArrayRef>)>, ArrowError> {
        let joined = (0..self.batches[0].num_columns()).map(|column| {
            if let [only] = &self.batches[..]
                && (reducers > 1 || is_whole(only.column(column)))
            {
                return Ok(only.column(column).clone());
            }
            let pieces = self
                .batches
                .iter()
                .map(|batch| batch.column(column).as_ref());
            // With a second piece, even one batch is copied out of the larger array that it may be
            // a slice of.
            let nothing = self.batches[0].column(column).slice(0, 0);
            concat(
                &pieces
                    .chain([nothing.as_ref()])
                    .collect::<Vec<&dyn Array>>(),
            )
        });
        if reducers == 1 {
            return Ok(vec![(0, self.rows, joined.collect::<Result<_, _>>()?)]);
        }
        let positions = self.positions_by_reducer(reducers);
        let mut blocks: Vec<_> = positions
            .iter()
            .map(|(reducer, rows)| (*reducer, rows.len(), Vec::new()))
            .collect();
        // A column at a time, so that it stays in the cache while every reducer picks from it.
        for column in joined {
            let column = column?;
            for ((_, rows), (_, _, columns)) in positions.iter().zip(&mut blocks) {
                columns.push(take(&column, rows, None)?);
            }
        }
        Ok(blocks)
    }

    fn positions_by_reducer(&self, reducers: usize) -> Vec<(usize, UInt32Array)> {
        let mut counts = vec![0_usize; reducers];
        self.reducers
            .iter()
            .for_each(|&reducer| counts[reducer as usize] += 1);
        let mut next: Vec<usize> = counts
            .iter()
            .scan(0, |start, count| {
                Some(std::mem::replace(start, *start + count))
            })
            .collect();
        let mut positions = vec![0; self.rows];
        for (row, &reducer) in self.reducers.iter().enumerate() {
            positions[next[reducer as usize]] = row as u32;
            next[reducer as usize] += 1;
        }
        let positions = UInt32Array::from(positions);
        let with_rows = (0..reducers).filter(|&reducer| counts[reducer] > 0);
        with_rows
            .map(|reducer| {
                (
                    reducer,
                    positions.slice(next[reducer] - counts[reducer], counts[reducer]),
                )
            })
            .collect()
    }
}
