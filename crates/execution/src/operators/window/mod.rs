//! Functions over windows of sorted rows.
//!
//! Rows are numbered through the task's whole input. As a batch arrives, the operator marks where
//! its partitions and its groups of peers start (`places`), computes the arguments of each function,
//! and puts all that in a buffer which spills (`buffer`). A batch leaves once every row that its
//! functions look at has arrived. Ranks and running totals look no further than a row's peers, so
//! they stream through a partition of any size.

mod accumulated;
mod buffer;
mod exact;
mod frames;
mod marks;
mod ordinals;
mod places;
mod ranking;
mod sliding;
mod value;

use std::ops::Range;

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{Schema, SchemaRef},
};
use buffer::Buffer;
use datafusion_common::Result;
use places::{Boundaries, Marker};

use crate::{
    batches::{Batches, batch, generated},
    context::TaskContext,
    plan::{Plan, Window, WindowCall},
};

/// Runs `window`, which is the operator of `plan`, over `input`.
pub(crate) fn window(
    window: &Window,
    plan: &Plan,
    input: Batches,
    context: &TaskContext,
) -> Result<Batches> {
    let input_schema = &plan.inputs[0].schema;
    let setting = Setting {
        window,
        input: input_schema,
        partition: context.partition,
    };
    let functions: Vec<_> = window
        .calls
        .iter()
        .map(|call| setting.function(call))
        .collect::<Result<_>>()?;

    let reach = functions.iter().map(|function| function.reach()).max();
    let mut operator = WindowOperator {
        input,
        input_width: input_schema.fields().len(),
        has_ended: false,
        marker: Marker::new(&setting)?,
        reach: reach.unwrap_or(Reach::Row),
        functions,
        rows: Rows {
            buffer: Buffer::new(context),
            boundaries: Boundaries::default(),
            context: context.clone(),
        },
        next_row: 0,
        schema: plan.schema.clone(),
    };
    Ok(generated(move || operator.next_batch()))
}

/// One call of a window function, with its state.
trait Function: Send {
    fn reach(&self) -> Reach;

    /// Takes note of the next batch of the input. `columns` are those that the buffer is to keep of
    /// it, and the function adds any that it will read back.
    fn prepare(&mut self, batch: &RecordBatch, columns: &mut Vec<ArrayRef>) -> Result<()>;

    /// The results for the rows in `range`, which follow those of the call before.
    fn compute(&mut self, rows: &mut Rows, range: Range<usize>) -> Result<ArrayRef>;
}

/// Which rows a function needs in order to give the result for one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// Only the row itself, since the function remembers what it needs of those before.
    Row,
    /// The row and its later peers.
    Peers,
    /// Any row of the partition.
    Partition,
}

/// What the functions of one window are bound to.
struct Setting<'a> {
    window: &'a Window,
    input: &'a Schema,
    /// The partition of the task.
    partition: usize,
}

/// The rows that have arrived, as functions see them.
struct Rows {
    buffer: Buffer,
    boundaries: Boundaries,
    context: TaskContext,
}

/// A running window operator.
struct WindowOperator {
    input: Batches,
    input_width: usize,
    has_ended: bool,
    marker: Marker,
    functions: Vec<Box<dyn Function>>,
    /// The furthest reach of any function.
    reach: Reach,
    rows: Rows,
    /// The first row that has not been given out. It is the first of a batch.
    next_row: usize,
    schema: SchemaRef,
}

impl Setting<'_> {
    fn function(&self, call: &WindowCall) -> Result<Box<dyn Function>> {
        match call {
            WindowCall::Ranking(ranking) => Ok(Box::new(*ranking)),
            WindowCall::Value {
                value,
                pick,
                filter,
                ignores_nulls,
                default,
            } => {
                let function =
                    value::Value::new(value, pick, filter.as_ref(), *ignores_nulls, default, self)?;
                Ok(Box::new(function))
            }
            WindowCall::Aggregate(call, frame) => {
                if let Some(function) = exact::Exact::new(call, frame, self)? {
                    return Ok(Box::new(function));
                }
                match sliding::function(call, frame, self)? {
                    Some(function) => Ok(function),
                    None => Ok(Box::new(accumulated::Accumulated::new(call, frame, self)?)),
                }
            }
        }
    }
}

impl WindowOperator {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(range) = self.rows.buffer.batch_range(self.next_row)
                && range.end <= self.settled_rows()
            {
                return self.compute(range).map(Some);
            }
            if self.has_ended {
                return Ok(None);
            }
            match self.input.next().transpose()? {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => self.receive(&batch)?,
                None => self.has_ended = true,
            }
        }
    }

    /// How many rows have results that no row still to come can change.
    fn settled_rows(&self) -> usize {
        let Boundaries { partitions, peers } = &self.rows.boundaries;
        let arrived = partitions.len();
        match self.reach {
            Reach::Peers if !self.has_ended => peers.last_up_to(arrived - 1),
            Reach::Partition if !self.has_ended => partitions.last_up_to(arrived - 1),
            _ => arrived,
        }
    }

    fn receive(&mut self, batch: &RecordBatch) -> Result<()> {
        self.marker.mark(batch, &mut self.rows.boundaries)?;
        let mut columns = batch.columns().to_vec();
        for function in &mut self.functions {
            function.prepare(batch, &mut columns)?;
        }
        self.rows.buffer.push(columns, batch.num_rows())
    }

    /// The batch of the rows in `range`, with a column for each function.
    fn compute(&mut self, range: Range<usize>) -> Result<RecordBatch> {
        let stored = self.rows.buffer.batch_at(range.start)?.rows;
        let mut columns = stored.columns()[..self.input_width].to_vec();
        for function in &mut self.functions {
            columns.push(function.compute(&mut self.rows, range.clone())?);
        }

        self.next_row = range.end;
        let first_needed = match self.reach {
            Reach::Row | Reach::Peers => range.end,
            Reach::Partition => self.rows.boundaries.partitions.last_up_to(range.end - 1),
        };
        self.rows.buffer.release_before(first_needed);
        batch(&self.schema, columns, range.len())
    }
}
