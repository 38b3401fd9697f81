//! Ranks and running totals over sorted rows, a batch at a time.
//!
//! Rows of one partition that tie in the window's order are *peers*.

mod running;

use std::{iter, mem, sync::Arc};

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch, UInt64Array},
        buffer::BooleanBuffer,
        compute::{concat_batches, kernels::cmp::distinct},
        datatypes::{DataType, Schema, SchemaRef},
    },
    common::Result,
    physical_expr::{PhysicalExpr, window::StandardWindowExpr},
    physical_plan::{
        ExecutionPlan, InputOrderMode, WindowExpr,
        windows::{BoundedWindowAggExec, WindowUDFExpr},
    },
};
use running::Running;

use super::{Batches, keys::KeyTable};
use crate::run::{batch, evaluate};

/// A window operator whose functions all have the same partitioning and the same order.
#[derive(Clone)]
pub(super) struct Window {
    partition_keys: Keys,
    order_keys: Keys,
    functions: Vec<Function>,
    schema: SchemaRef,
    /// The last rows that were read, as long as the next row may be their peer.
    waiting: Vec<Marked>,
}

/// The keys of a window's PARTITION BY, or of its ORDER BY.
#[derive(Clone)]
struct Keys {
    expressions: Vec<Arc<dyn PhysicalExpr>>,
    /// The values of the keys in the last row that was read.
    last_row: Vec<ArrayRef>,
}

/// A window function, with its state after the last row that was computed.
#[derive(Clone)]
enum Function {
    Ranking(Ranking),
    Running(Running),
}

/// The function `row_number`, `rank` or `dense_rank`.
#[derive(Clone)]
struct Ranking {
    /// The last row's number, rank and dense rank.
    last: [u64; 3],
    /// The index in `last` of the function's result.
    result: usize,
}

/// A batch, with the rows marked at which partitions and groups of peers start.
#[derive(Clone)]
struct Marked {
    rows: RecordBatch,
    partition_starts: BooleanBuffer,
    peer_starts: BooleanBuffer,
}

/// Whether a row is the first of its partition, and whether it is the first of its peers.
#[derive(Clone, Copy)]
struct Starts {
    partition: bool,
    peers: bool,
}

/// Where the keys change in a batch.
struct Changes {
    /// Whether the first row differs from the last row of the batch before.
    first_row: bool,
    /// Whether each later row differs from the row before it.
    later_rows: BooleanBuffer,
}

impl Window {
    /// Our operator for `stock`, or `None` if the window is left to DataFusion.
    pub fn new(stock: &BoundedWindowAggExec) -> Option<Self> {
        let calls = stock.window_expr();
        let first = calls.first()?;
        let input = stock.input().schema();
        let partition_by = first.partition_by().to_vec();
        let order_by = Vec::from_iter(first.order_by().iter().map(|key| key.expr.clone()));

        let has_same_window = |call: &Arc<dyn WindowExpr>| {
            call.partition_by() == first.partition_by() && call.order_by() == first.order_by()
        };
        let is_flat =
            |data_type: DataType| data_type.is_floating() || KeyTable::supports(&[data_type]);
        let is_supported = stock.input_order_mode == InputOrderMode::Sorted
            && calls.iter().all(has_same_window)
            && partition_by
                .iter()
                .chain(&order_by)
                .all(|key| key.data_type(&input).is_ok_and(is_flat));
        if !is_supported {
            return None;
        }

        let functions = calls
            .iter()
            .map(|call| Function::new(call, &input))
            .collect::<Option<_>>()?;
        Some(Self {
            partition_keys: Keys::new(partition_by),
            order_keys: Keys::new(order_by),
            functions,
            schema: stock.schema(),
            waiting: Vec::new(),
        })
    }

    /// The rows of the sorted `input`, with one more column for each function.
    pub fn over(mut self, mut input: Batches) -> Batches {
        let needs_peers = self.functions.iter().any(Function::includes_peers);
        let mut is_first = true;
        let mut next_batch = move || {
            while let Some(rows) = input.next().transpose()? {
                let count = rows.num_rows();
                if count == 0 {
                    continue;
                }
                let marked = self.mark(rows, mem::take(&mut is_first))?;
                if !needs_peers {
                    return self.compute(&[marked]).map(Some);
                }

                // The last group of peers may go on in the next batch, so it waits.
                let Some(cut) = (0..count).rfind(|&row| marked.peer_starts.value(row)) else {
                    self.waiting.push(marked);
                    continue;
                };
                let last_peers = marked.slice(cut, count - cut);
                let mut complete = mem::replace(&mut self.waiting, vec![last_peers]);
                complete.push(marked.slice(0, cut));
                return self.compute(&complete).map(Some);
            }

            let rest = mem::take(&mut self.waiting);
            if rest.is_empty() {
                return Ok(None);
            }
            self.compute(&rest).map(Some)
        };
        Box::new(iter::from_fn(move || next_batch().transpose()))
    }

    /// Finds where partitions and groups of peers start in the next batch, which is not empty.
    fn mark(&mut self, rows: RecordBatch, is_first: bool) -> Result<Marked> {
        let mut changes = Changes {
            first_row: is_first,
            later_rows: BooleanBuffer::new_unset(rows.num_rows() - 1),
        };
        self.partition_keys.add_changes(&rows, &mut changes)?;
        let partition_starts = changes.of_each_row();
        // The changes add up, since a new partition also starts a new group of peers.
        self.order_keys.add_changes(&rows, &mut changes)?;
        let peer_starts = changes.of_each_row();
        Ok(Marked {
            rows,
            partition_starts,
            peer_starts,
        })
    }

    /// Joins `pieces` into one batch, and adds the column of each function.
    fn compute(&mut self, pieces: &[Marked]) -> Result<RecordBatch> {
        let rows = concat_batches(
            pieces[0].rows.schema_ref(),
            pieces.iter().map(|piece| &piece.rows),
        )?;
        let starts = Vec::from_iter(pieces.iter().flat_map(Marked::starts));

        let mut columns = rows.columns().to_vec();
        for function in &mut self.functions {
            columns.push(match function {
                Function::Running(running) => running.next(&rows, &starts)?,
                Function::Ranking(ranking) => {
                    let ranks = starts.iter().map(|&starts| ranking.advance(starts));
                    Arc::new(UInt64Array::from_iter_values(ranks))
                }
            });
        }
        batch(&self.schema, columns, rows.num_rows())
    }
}

impl Keys {
    fn new(expressions: Vec<Arc<dyn PhysicalExpr>>) -> Self {
        Self {
            expressions,
            last_row: Vec::new(),
        }
    }

    /// Adds to `changes` the rows of the next batch at which any of these keys changes.
    fn add_changes(&mut self, rows: &RecordBatch, changes: &mut Changes) -> Result<()> {
        let count = rows.num_rows();
        let keys = evaluate(&self.expressions, rows)?;
        for (key, last) in keys.iter().zip(&self.last_row) {
            changes.first_row |= distinct(last, &key.slice(0, 1))?.value(0);
        }
        for key in &keys {
            let differs = distinct(&key.slice(0, count - 1), &key.slice(1, count - 1))?;
            changes.later_rows = &changes.later_rows | differs.values();
        }
        self.last_row = keys.iter().map(|key| key.slice(count - 1, 1)).collect();
        Ok(())
    }
}

impl Changes {
    /// Whether each row of the batch differs from the row before it.
    fn of_each_row(&self) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.later_rows.len() + 1, |row| {
            if row == 0 {
                self.first_row
            } else {
                self.later_rows.value(row - 1)
            }
        })
    }
}

impl Function {
    /// The function for `call`, or `None` if only DataFusion can compute it.
    fn new(call: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let Some(standard) = call.as_any().downcast_ref::<StandardWindowExpr>() else {
            return Running::new(call, input).map(Self::Running);
        };
        let function = standard
            .get_standard_func_expr()
            .as_any()
            .downcast_ref::<WindowUDFExpr>()?;
        let result = match function.fun().name() {
            "row_number" => 0,
            "rank" => 1,
            "dense_rank" => 2,
            _ => return None,
        };
        Some(Self::Ranking(Ranking {
            last: [0; 3],
            result,
        }))
    }

    /// Whether a row's result depends on its later peers.
    fn includes_peers(&self) -> bool {
        matches!(self, Self::Running(running) if running.includes_peers)
    }
}

impl Ranking {
    /// Moves on to the next row, and returns its result.
    #[inline]
    fn advance(&mut self, starts: Starts) -> u64 {
        let [number, rank, dense_rank] = if starts.partition { [0; 3] } else { self.last };
        self.last = if starts.peers {
            [number + 1, number + 1, dense_rank + 1]
        } else {
            [number + 1, rank, dense_rank]
        };
        self.last[self.result]
    }
}

impl Marked {
    fn slice(&self, start: usize, count: usize) -> Self {
        Self {
            rows: self.rows.slice(start, count),
            partition_starts: self.partition_starts.slice(start, count),
            peer_starts: self.peer_starts.slice(start, count),
        }
    }

    /// The marks of each row.
    fn starts(&self) -> impl Iterator<Item = Starts> {
        self.partition_starts
            .iter()
            .zip(&self.peer_starts)
            .map(|(partition, peers)| Starts { partition, peers })
    }
}
