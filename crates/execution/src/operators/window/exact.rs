//! The aggregates over frames from which a value can be taken out again without a trace: `count`, and
//! the `sum` of integers and decimals.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array, RecordBatch},
    buffer::NullBuffer,
    compute::cast,
    datatypes::{DataType, Decimal128Type},
};
use datafusion_common::Result;
use fatwood_functions::semantics::{counting_rows, sum};

use super::{Function, Reach, Rows, Setting, buffer::Numbers, frames::Frames};
use crate::{
    operators::arguments::CallArguments,
    plan::{AggregateCall, Frame},
};

/// One call of such an aggregate.
pub(super) struct Exact {
    kind: Kind,
    argument: CallArguments,
    frames: Frames,
    result: DataType,
    /// Read the values that enter the frame, and those that leave it. `None` until the first batch
    /// arrives.
    readers: Option<[Numbers; 2]>,
    /// The rows that `total` and `count` stand for.
    covered: Range<usize>,
    total: i128,
    /// How many values the total holds.
    count: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Count,
    Sum,
}

impl Exact {
    /// The function for `call`, or `None` if that needs an accumulator.
    pub fn new(call: &AggregateCall, frame: &Frame, setting: &Setting) -> Result<Option<Self>> {
        let [argument_type] = &call.input_types[..] else {
            return Ok(None);
        };
        let is_exact =
            argument_type.is_signed_integer() || matches!(argument_type, DataType::Decimal128(..));
        let frames = Frames::new(frame, setting)?;
        let kind = match call.function.name() {
            _ if call.is_distinct => return Ok(None),
            "count" => Kind::Count,
            "sum" if is_exact => Kind::Sum,
            _ => return Ok(None),
        };

        let filter = call.filter.as_ref();
        Ok(Some(Self {
            kind,
            argument: CallArguments::new(call.inputs(), filter, setting.input, setting.partition)?,
            frames,
            result: call.result_type()?,
            readers: None,
            covered: 0..0,
            total: 0,
            count: 0,
        }))
    }

    /// Makes the total stand for the rows of `frame`.
    #[inline]
    fn cover(&mut self, rows: &mut Rows, frame: Range<usize>) -> Result<()> {
        if frame.start >= self.covered.end {
            self.covered = frame.start..frame.start;
            self.total = 0;
            self.count = 0;
        }
        let [entering, leaving] = self.readers.as_mut().expect("a batch has arrived");
        let overflow = || sum::overflow(&self.result);

        for row in self.covered.start..frame.start {
            if let Some(value) = leaving.get(&mut rows.buffer, row)? {
                self.total = self.total.checked_sub(value).ok_or_else(overflow)?;
                self.count -= 1;
            }
        }
        for row in self.covered.end..frame.end {
            if let Some(value) = entering.get(&mut rows.buffer, row)? {
                self.total = self.total.checked_add(value).ok_or_else(overflow)?;
                self.count += 1;
            }
        }
        self.covered = frame;
        Ok(())
    }
}

impl Function for Exact {
    fn reach(&self) -> Reach {
        self.frames.reach()
    }

    fn prepare(&mut self, batch: &RecordBatch, columns: &mut Vec<ArrayRef>) -> Result<()> {
        let input = self.argument.evaluate(batch)?;
        let values = &input.values[0];
        let digits = if self.kind == Kind::Count {
            vec![0; values.len()].into()
        } else if values.data_type().is_integer() {
            cast(values, &sum::TOTAL)?
                .as_primitive::<Decimal128Type>()
                .values()
                .clone()
        } else {
            values.as_primitive::<Decimal128Type>().values().clone()
        };
        let counting = counting_rows(values.logical_nulls(), input.filter.as_ref());

        let column = columns.len();
        self.readers
            .get_or_insert_with(|| [Numbers::new(column), Numbers::new(column)]);
        columns.push(Arc::new(Decimal128Array::new(digits, counting)));
        self.frames.prepare(batch, columns)
    }

    fn compute(&mut self, rows: &mut Rows, range: Range<usize>) -> Result<ArrayRef> {
        let mut totals = Vec::with_capacity(range.len());
        let mut counts = Vec::with_capacity(range.len());
        for frame in self.frames.of(rows, range)? {
            self.cover(rows, frame)?;
            totals.push(self.total);
            counts.push(self.count);
        }
        if self.kind == Kind::Count {
            return Ok(Arc::new(Int64Array::from(counts)));
        }

        let nulls = counts
            .contains(&0)
            .then(|| NullBuffer::from_iter(counts.iter().map(|&count| count > 0)));
        let totals = Decimal128Array::new(totals.into(), nulls).with_data_type(sum::TOTAL);
        sum::to_result(totals, &self.result)
    }
}
