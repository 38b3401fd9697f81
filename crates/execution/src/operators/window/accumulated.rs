//! Any aggregate over frames, by its accumulator.

use std::ops::Range;

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, UInt32Array},
    compute::take,
};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::Accumulator;
use datafusion_physical_expr::aggregate::AggregateFunctionExpr;

use super::{Function, Reach, Rows, Setting, buffer::Numbered, frames::Frames};
use crate::{
    context::Memory,
    operators::arguments::{CallArguments, Input},
    plan::{AggregateCall, Frame},
};

/// One call of an aggregate.
pub(super) struct Accumulated {
    function: AggregateFunctionExpr,
    arguments: CallArguments,
    frames: Frames,
    /// Whether the rows that leave a frame are taken out of the accumulator. If not, each frame that
    /// starts later than the one before is computed anew. Taking a double out of a total, for one,
    /// does not undo adding it.
    retracts: bool,
    columns: Columns,
    /// The accumulator, and the rows that it has taken.
    state: Option<(Box<dyn Accumulator>, Range<usize>)>,
    memory: Option<Memory>,
}

/// Reads a call's arguments back from the buffer.
#[derive(Default)]
struct Columns {
    arguments: Range<usize>,
    filter: Option<usize>,
    /// The batch that was read last.
    current: Option<Numbered>,
}

impl Accumulated {
    pub fn new(call: &AggregateCall, frame: &Frame, setting: &Setting) -> Result<Self> {
        let frames = Frames::new(frame, setting)?;
        let is_extreme = matches!(call.function.name(), "min" | "max");
        let filter = call.filter.as_ref();
        Ok(Self {
            function: call.accumulators()?,
            arguments: CallArguments::new(call.inputs(), filter, setting.input, setting.partition)?,
            retracts: is_extreme && !call.is_distinct && !frames.only_grows(),
            frames,
            columns: Columns::default(),
            state: None,
            memory: None,
        })
    }

    /// The aggregate of the rows of `frame`.
    fn result(&mut self, rows: &mut Rows, frame: Range<usize>) -> Result<ScalarValue> {
        if frame.is_empty() {
            return self
                .function
                .default_value(self.function.field().data_type());
        }
        let is_reusable = |(_, covered): &(_, Range<usize>)| {
            frame.start == covered.start || (self.retracts && frame.start < covered.end)
        };
        let (mut accumulator, covered) = match self.state.take().filter(is_reusable) {
            Some(state) => state,
            None => (self.new_accumulator()?, frame.start..frame.start),
        };

        let entering = covered.end..frame.end;
        self.columns
            .read(rows, entering, |values| accumulator.update_batch(values))?;
        let leaving = covered.start..frame.start;
        self.columns
            .read(rows, leaving, |values| accumulator.retract_batch(values))?;

        let result = accumulator.evaluate();
        self.state = Some((accumulator, frame));
        result
    }

    fn new_accumulator(&self) -> Result<Box<dyn Accumulator>> {
        if self.retracts {
            self.function.create_sliding_accumulator()
        } else {
            self.function.create_accumulator()
        }
    }
}

impl Function for Accumulated {
    fn reach(&self) -> Reach {
        self.frames.reach()
    }

    fn prepare(&mut self, batch: &RecordBatch, columns: &mut Vec<ArrayRef>) -> Result<()> {
        let Input { values, filter } = self.arguments.evaluate(batch)?;
        self.columns.arguments = columns.len()..columns.len() + values.len();
        columns.extend(values);
        if let Some(filter) = filter {
            self.columns.filter = Some(columns.len());
            columns.push(std::sync::Arc::new(filter));
        }
        self.frames.prepare(batch, columns)
    }

    fn compute(&mut self, rows: &mut Rows, range: Range<usize>) -> Result<ArrayRef> {
        // Neighbouring rows with the same frame share one result.
        let mut results = Vec::new();
        let mut result_of_row = Vec::with_capacity(range.len());
        let frames = self.frames.of(rows, range)?;
        for same in frames.chunk_by(|a, b| a == b) {
            rows.context.check_cancelled()?;
            result_of_row.resize(result_of_row.len() + same.len(), results.len() as u32);
            results.push(self.result(rows, same[0].clone())?);
        }

        let bytes = self.state.as_ref().map_or(0, |(state, _)| state.size());
        let memory = self.memory.get_or_insert_with(|| rows.context.memory());
        memory.require(bytes, || "one frame of a window".into())?;

        let results = ScalarValue::iter_to_array(results)?;
        if results.len() == result_of_row.len() {
            return Ok(results);
        }
        Ok(take(&results, &UInt32Array::from(result_of_row), None)?)
    }
}

impl Columns {
    /// Gives `consume` the arguments of those rows in `range` that count, a piece at a time.
    fn read(
        &mut self,
        rows: &mut Rows,
        mut range: Range<usize>,
        mut consume: impl FnMut(&[ArrayRef]) -> Result<()>,
    ) -> Result<()> {
        while !range.is_empty() {
            let batch = match &mut self.current {
                Some(batch) if batch.range().contains(&range.start) => batch,
                other => other.insert(rows.buffer.batch_at(range.start)?),
            };
            let offset = range.start - batch.start;
            let length = range.len().min(batch.rows.num_rows() - offset);
            let piece = |column: usize| batch.rows.column(column).slice(offset, length);

            let input = Input {
                values: self.arguments.clone().map(piece).collect(),
                filter: self.filter.map(|column| piece(column).as_boolean().clone()),
            };
            let values = input.passing()?;
            if !values[0].is_empty() {
                consume(&values)?;
            }
            range.start += length;
        }
        Ok(())
    }
}
