//! The verb `tail`.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use fatwood_core::{
    Result,
    internal::{Chunks, Task},
};
use fatwood_sql::DataFrame;

use super::{
    Rows,
    partitions::{batches, per_partition},
};

/// Keeps the last `count` rows.
pub fn tail(rows: &DataFrame, count: usize) -> Rows {
    let candidates = tail_of_each_partition(rows, count)?.repartition(1)?;
    tail_of_each_partition(&candidates, count)
}

fn tail_of_each_partition(rows: &DataFrame, count: usize) -> Rows {
    rows.transform_batches(None, move |batches, _, _| {
        per_partition(batches, "tail", count, last_rows)
    })
}

/// The last `count` rows of one partition.
fn last_rows(
    count: usize,
    chunks: Chunks<RecordBatch>,
    task: &Task,
) -> Result<Chunks<RecordBatch>> {
    let mut kept = VecDeque::<RecordBatch>::new();
    let mut rows = 0;
    for batch in batches(chunks) {
        let batch = batch?;
        rows += batch.num_rows();
        kept.push_back(batch);

        // Drop rows from the front until only `count` are left.
        while rows > count
            && let Some(first) = kept.pop_front()
        {
            let dropped = first.num_rows().min(rows - count);
            rows -= dropped;
            if dropped < first.num_rows() {
                kept.push_front(first.slice(dropped, first.num_rows() - dropped));
            }
        }
    }
    let chunks = kept.into_iter().map(|batch| Ok(vec![batch]));
    Ok(Chunks::new(task, chunks))
}
