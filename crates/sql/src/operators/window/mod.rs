//! Ranks and running totals over sorted rows, a batch at a time.

mod running;

use std::{iter, mem, sync::Arc};

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch, UInt64Array},
        buffer::BooleanBuffer,
        compute::{concat_batches, kernels::cmp::distinct},
        datatypes::{DataType, SchemaRef},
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

#[derive(Clone)]
pub(super) struct Window {
    /// Those of the partition, and those of the order.
    keys: [Vec<Arc<dyn PhysicalExpr>>; 2],
    functions: Vec<Function>,
    schema: SchemaRef,
    /// The keys of the last row that was read.
    last: [Vec<ArrayRef>; 2],
    /// The last rows, as long as the next may tie with them.
    waiting: Vec<Marked>,
}

#[derive(Clone)]
enum Function {
    /// With the last row's number, rank and dense rank, and which of those it gives.
    Ranking([u64; 3], usize),
    Running(Running),
}

#[derive(Clone)]
struct Marked {
    rows: RecordBatch,
    /// Whether each row is the first of its partition, and whether it is the first of those that
    /// tie.
    starts: [BooleanBuffer; 2],
}

impl Window {
    /// `None` if it is left to DataFusion.
    pub fn new(stock: &BoundedWindowAggExec) -> Option<Self> {
        let first = stock.window_expr().first()?;
        let input = stock.input().schema();
        let keys = [
            first.partition_by().to_vec(),
            first
                .order_by()
                .iter()
                .map(|key| key.expr.clone())
                .collect(),
        ];
        let is_alike = |own: &Arc<dyn WindowExpr>| {
            own.partition_by() == first.partition_by() && own.order_by() == first.order_by()
        };
        let is_flat = |own: DataType| own.is_floating() || KeyTable::supports(&[own]);
        let is_supported = stock.input_order_mode == InputOrderMode::Sorted
            && stock.window_expr().iter().all(is_alike)
            && keys
                .iter()
                .flatten()
                .all(|key| key.data_type(&input).is_ok_and(is_flat));
        let function =
            |own: &Arc<dyn WindowExpr>| match own.as_any().downcast_ref::<StandardWindowExpr>() {
                Some(standard) => {
                    let name = standard
                        .get_standard_func_expr()
                        .as_any()
                        .downcast_ref::<WindowUDFExpr>()?
                        .fun()
                        .name();
                    Some(Function::Ranking(
                        [0; 3],
                        ["row_number", "rank", "dense_rank"]
                            .iter()
                            .position(|known| *known == name)?,
                    ))
                }
                None => Running::new(own, &input).map(Function::Running),
            };
        let functions = stock
            .window_expr()
            .iter()
            .map(function)
            .collect::<Option<_>>()
            .filter(|_| is_supported)?;
        Some(Self {
            keys,
            functions,
            schema: stock.schema(),
            last: Default::default(),
            waiting: Vec::new(),
        })
    }

    pub fn over(mut self, mut input: Batches) -> Batches {
        let needs_ties = self
            .functions
            .iter()
            .any(|own| matches!(own, Function::Running(own) if own.includes_ties));
        let mut is_first = true;
        let mut next = move || {
            while let Some(rows) = input.next().transpose()? {
                if rows.num_rows() == 0 {
                    continue;
                }
                let marked = self.mark(rows, mem::take(&mut is_first))?;
                let count = marked.rows.num_rows();
                match (0..count).rfind(|&row| marked.starts[1].value(row)) {
                    _ if !needs_ties => return self.compute(&[marked]).map(Some),
                    None => self.waiting.push(marked),
                    Some(cut) => {
                        let mut whole =
                            mem::replace(&mut self.waiting, vec![marked.slice(cut, count - cut)]);
                        whole.push(marked.slice(0, cut));
                        return self.compute(&whole).map(Some);
                    }
                }
            }
            let rest = mem::take(&mut self.waiting);
            (!rest.is_empty()).then(|| self.compute(&rest)).transpose()
        };
        Box::new(iter::from_fn(move || next().transpose()))
    }

    fn mark(&mut self, rows: RecordBatch, is_first: bool) -> Result<Marked> {
        let count = rows.num_rows();
        let mut first_differs = is_first;
        let mut others_differ = BooleanBuffer::new_unset(count - 1);
        let mut starts = |level: usize| -> Result<BooleanBuffer> {
            let keys = evaluate(&self.keys[level], &rows)?;
            for (key, last) in keys.iter().zip(&self.last[level]) {
                first_differs |= distinct(last, &key.slice(0, 1))?.value(0);
            }
            for key in &keys {
                others_differ = &others_differ
                    | distinct(&key.slice(0, count - 1), &key.slice(1, count - 1))?.values();
            }
            self.last[level] = keys.iter().map(|key| key.slice(count - 1, 1)).collect();
            Ok(BooleanBuffer::collect_bool(count, |row| {
                if row == 0 {
                    first_differs
                } else {
                    others_differ.value(row - 1)
                }
            }))
        };
        Ok(Marked {
            starts: [starts(0)?, starts(1)?],
            rows,
        })
    }

    fn compute(&mut self, pieces: &[Marked]) -> Result<RecordBatch> {
        let rows = concat_batches(
            pieces[0].rows.schema_ref(),
            pieces.iter().map(|piece| &piece.rows),
        )?;
        let starts = Vec::from_iter(
            pieces
                .iter()
                .flat_map(|piece| piece.starts[0].iter().zip(&piece.starts[1])),
        );
        let mut columns = rows.columns().to_vec();
        for function in &mut self.functions {
            columns.push(match function {
                Function::Running(running) => running.next(&rows, &starts)?,
                Function::Ranking(last, wanted) => {
                    Arc::new(UInt64Array::from_iter_values(starts.iter().map(|starts| {
                        let [number, rank, dense] = if starts.0 { [0; 3] } else { *last };
                        *last = if starts.1 {
                            [number + 1, number + 1, dense + 1]
                        } else {
                            [number + 1, rank, dense]
                        };
                        last[*wanted]
                    })))
                }
            });
        }
        batch(&self.schema, columns, rows.num_rows())
    }
}

impl Marked {
    fn slice(&self, start: usize, count: usize) -> Self {
        Self {
            rows: self.rows.slice(start, count),
            starts: self.starts.each_ref().map(|own| own.slice(start, count)),
        }
    }
}
