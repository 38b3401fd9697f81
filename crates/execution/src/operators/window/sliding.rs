//! The aggregates over frames from which a value cannot be taken out again: extremes, and the sums, means
//! and variances of doubles.
//!
//! A frame is cut in two. Each row of the earlier part has a summary of itself and the rest of that part,
//! and the later part has one running summary. When the earlier part has slid out, the whole frame takes
//! its place. So each row is summarised at most twice, however long the frames are.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, RecordBatch},
    compute::cast,
    datatypes::{DataType, Decimal128Type},
};
use datafusion_common::Result;
use fatwood_functions::semantics::{counting_rows, retyped};

use super::{Function, Reach, Rows, Setting, buffer::Numbers, frames::Frames};
use crate::{
    context::Memory,
    keys::{integers, is_integer},
    operators::arguments::CallArguments,
    plan::{AggregateCall, Frame},
};

/// A frame of up to so many rows is summarised from its first row on, and so rounds as it does in Spark.
const SHORT_FRAME: usize = 16;

/// What is known of some rows, which is enough to give an aggregate's result. The default is that of no
/// rows. A value comes as its [`digits`].
trait Summary: Copy + Default + Send + 'static {
    fn with(self, value: i128) -> Self;

    fn merged(self, other: Self) -> Self;
}

/// Makes the results of a call, which have the given type, from the summary of each frame.
type Finish<S> = fn(&[S], &DataType) -> Result<ArrayRef>;

/// One call of such an aggregate.
struct Sliding<S> {
    argument: CallArguments,
    frames: Frames,
    finish: Finish<S>,
    result: DataType,
    /// `None` until the first batch arrives.
    values: Option<Numbers>,
    /// The summaries of the earlier part, with that of its last row first.
    earlier: Vec<S>,
    later_rows: Range<usize>,
    later: S,
    memory: Option<Memory>,
}

/// The function for `call`, or `None` if it is no such aggregate.
pub(super) fn function(
    call: &AggregateCall,
    frame: &Frame,
    setting: &Setting,
) -> Result<Option<Box<dyn Function>>> {
    let [argument_type] = &call.input_types[..] else {
        return Ok(None);
    };
    let is_double = *argument_type == DataType::Float64;
    let has_digits =
        is_double || is_integer(argument_type) || matches!(argument_type, DataType::Decimal128(..));
    if call.is_distinct || !has_digits {
        return Ok(None);
    }
    let of_totals = |finish: Finish<Total>| Sliding::boxed(call, frame, setting, finish);
    let of_moments = |finish: Finish<Moments>| Sliding::boxed(call, frame, setting, finish);
    let function = match call.function.name() {
        "min" => Sliding::boxed(call, frame, setting, Extreme::<false>::results),
        "max" => Sliding::boxed(call, frame, setting, Extreme::<true>::results),
        _ if !is_double => return Ok(None),
        "sum" => of_totals(|totals, _| doubles(totals, |total| total.sum())),
        "avg" => of_totals(|totals, _| doubles(totals, |total| Some(total.sum()? / total.count))),
        "var_pop" => of_moments(|moments, _| doubles(moments, |moments| moments.variance(0.0))),
        "var" => of_moments(|moments, _| doubles(moments, |moments| moments.variance(1.0))),
        "stddev_pop" => {
            of_moments(|moments, _| doubles(moments, |moments| Some(moments.variance(0.0)?.sqrt())))
        }
        "stddev" => {
            of_moments(|moments, _| doubles(moments, |moments| Some(moments.variance(1.0)?.sqrt())))
        }
        _ => return Ok(None),
    };
    function.map(Some)
}

impl<S: Summary> Sliding<S> {
    fn boxed(
        call: &AggregateCall,
        frame: &Frame,
        setting: &Setting,
        finish: Finish<S>,
    ) -> Result<Box<dyn Function>> {
        let filter = call.filter.as_ref();
        Ok(Box::new(Self {
            argument: CallArguments::new(call.inputs(), filter, setting.input, setting.partition)?,
            frames: Frames::new(frame, setting)?,
            finish,
            result: call.result_type()?,
            values: None,
            earlier: Vec::new(),
            later_rows: 0..0,
            later: S::default(),
            memory: None,
        }))
    }

    /// The summary of `frame`, neither end of which lies before that of the frame before.
    #[inline]
    fn summarise(&mut self, rows: &mut Rows, frame: Range<usize>) -> Result<S> {
        let values = self.values.as_mut().expect("a batch has arrived");
        if frame.start > self.later_rows.start {
            let overlaps = frame.start < self.later_rows.end;
            let cut = if overlaps && frame.len() > SHORT_FRAME {
                frame.end
            } else {
                frame.start
            };
            let memory = self.memory.get_or_insert_with(|| rows.context.memory());
            if cut - frame.start > self.earlier.capacity() {
                memory.require(frame.len() * size_of::<S>(), || {
                    "one frame of a window".into()
                })?;
            }
            self.earlier.clear();
            let mut summary = S::default();
            for row in (frame.start..cut).rev() {
                if let Some(value) = values.get(&mut rows.buffer, row)? {
                    summary = summary.with(value);
                }
                self.earlier.push(summary);
            }
            self.later_rows = cut..cut;
            self.later = S::default();
        }

        self.earlier.truncate(self.later_rows.start - frame.start);
        for row in self.later_rows.end..frame.end {
            if let Some(value) = values.get(&mut rows.buffer, row)? {
                self.later = self.later.with(value);
            }
        }
        self.later_rows.end = frame.end;
        Ok(self
            .earlier
            .last()
            .map_or(self.later, |earlier| earlier.merged(self.later)))
    }
}

impl<S: Summary> Function for Sliding<S> {
    fn reach(&self) -> Reach {
        self.frames.reach()
    }

    fn prepare(&mut self, batch: &RecordBatch, columns: &mut Vec<ArrayRef>) -> Result<()> {
        let input = self.argument.evaluate(batch)?;
        let values = &input.values[0];
        let counting = counting_rows(values.logical_nulls(), input.filter.as_ref());
        self.values
            .get_or_insert_with(|| Numbers::new(columns.len()));
        columns.push(Arc::new(Decimal128Array::new(
            digits(values).into(),
            counting,
        )));
        self.frames.prepare(batch, columns)
    }

    fn compute(&mut self, rows: &mut Rows, range: Range<usize>) -> Result<ArrayRef> {
        let mut summaries = Vec::with_capacity(range.len());
        for frame in self.frames.of(rows, range)? {
            summaries.push(self.summarise(rows, frame)?);
        }
        (self.finish)(&summaries, &self.result)
    }
}

/// For each value, an integer that compares as it does.
fn digits(values: &ArrayRef) -> Vec<i128> {
    if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
        return decimals.values().to_vec();
    }
    let is_double = values.data_type().is_floating();
    integers(values, |bits| {
        let digits = |&bits: &i64| i128::from(if is_double { mirrored(bits) } else { bits });
        bits.iter().map(digits).collect()
    })
}

/// Reverses the order of the negative numbers. That turns a double's bits into its digits, and back.
#[inline]
fn mirrored(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

#[inline]
fn as_double(digits: i128) -> f64 {
    f64::from_bits(mirrored(digits as i64) as u64)
}

fn doubles<S>(summaries: &[S], result: impl Fn(&S) -> Option<f64>) -> Result<ArrayRef> {
    Ok(Arc::new(Float64Array::from_iter(
        summaries.iter().map(result),
    )))
}

/// The least or the greatest value, if there is any.
#[derive(Clone, Copy, Default)]
struct Extreme<const IS_MAX: bool>(Option<i128>);

impl<const IS_MAX: bool> Summary for Extreme<IS_MAX> {
    #[inline]
    fn with(self, value: i128) -> Self {
        let so_far = self.0.unwrap_or(value);
        Self(Some(if IS_MAX {
            so_far.max(value)
        } else {
            so_far.min(value)
        }))
    }

    #[inline]
    fn merged(self, other: Self) -> Self {
        other.0.map_or(self, |value| self.with(value))
    }
}

impl<const IS_MAX: bool> Extreme<IS_MAX> {
    fn results(extremes: &[Self], result: &DataType) -> Result<ArrayRef> {
        let digits = extremes.iter().map(|extreme| extreme.0);
        match result {
            DataType::Float64 => doubles(extremes, |extreme| extreme.0.map(as_double)),
            DataType::Decimal128(..) => Ok(Arc::new(
                Decimal128Array::from_iter(digits).with_data_type(result.clone()),
            )),
            _ => {
                let integers: ArrayRef = Arc::new(Int64Array::from_iter(
                    digits.map(|digits| Some(digits? as i64)),
                ));
                match result.primitive_width() {
                    Some(8) => retyped(&integers, result),
                    _ => Ok(cast(&integers, result)?),
                }
            }
        }
    }
}

/// The sum of some doubles, and their number.
#[derive(Clone, Copy, Default)]
struct Total {
    sum: f64,
    count: f64,
}

impl Summary for Total {
    #[inline]
    fn with(self, value: i128) -> Self {
        self.merged(Self {
            sum: as_double(value),
            count: 1.0,
        })
    }

    #[inline]
    fn merged(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            count: self.count + other.count,
        }
    }
}

impl Total {
    fn sum(&self) -> Option<f64> {
        (self.count > 0.0).then_some(self.sum)
    }
}

/// The mean of some doubles, and the sum of their squared distances from it.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Summary for Moments {
    /// Welford's method.
    #[inline]
    fn with(self, value: i128) -> Self {
        let count = self.count + 1.0;
        let distance = as_double(value) - self.mean;
        let shift = distance / count;
        Self {
            count,
            mean: self.mean + shift,
            squares: self.squares + distance * (distance - shift),
        }
    }

    /// Chan's formula.
    #[inline]
    fn merged(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let count = self.count + other.count;
        let distance = other.mean - self.mean;
        let shift = distance / count;
        Self {
            count,
            mean: self.mean + shift * other.count,
            squares: self.squares + other.squares + distance * shift * self.count * other.count,
        }
    }
}

impl Moments {
    /// `correction` is 1 for a sample, and 0 for a population.
    fn variance(&self, correction: f64) -> Option<f64> {
        (self.count > correction).then(|| self.squares / (self.count - correction))
    }
}
