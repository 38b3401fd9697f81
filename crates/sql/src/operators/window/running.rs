//! The sum, the least or the greatest of integers or decimals, from the start of a partition to
//! each row.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, Decimal128Array, RecordBatch},
        buffer::NullBuffer,
        compute::cast,
        datatypes::{DataType, Decimal128Type, Schema},
    },
    common::Result,
    logical_expr::{WindowFrameBound, WindowFrameUnits},
    physical_expr::window::PlainAggregateWindowExpr,
    physical_plan::WindowExpr,
};

use super::Starts;
use crate::semantics::{FilteredAggregate, sum};

/// A running `sum`, `min` or `max`.
#[derive(Clone)]
pub(super) struct Running {
    /// The call, whose arguments are the value and whether the row counts.
    call: Arc<dyn WindowExpr>,
    /// Combines the total with one more value. It gives `None` on overflow.
    combine: fn(i128, i128) -> Option<i128>,
    result: DataType,
    /// Whether a row's frame takes in the later rows that tie with it.
    pub includes_peers: bool,
    /// The total of the current partition so far. `None` until a value counts.
    total: Option<i128>,
}

impl Running {
    /// The running function for `call`, or `None` if `call` is anything else.
    pub fn new(call: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let function = call
            .as_any()
            .downcast_ref::<PlainAggregateWindowExpr>()?
            .get_aggregate_expr();
        let frame = call.get_window_frame();
        let framed = function.fun().inner().downcast_ref::<FilteredAggregate>()?;
        let combine: fn(i128, i128) -> _ = match framed.own.name() {
            "sum" => i128::checked_add,
            "min" => |a, b| Some(a.min(b)),
            "max" => |a, b| Some(a.max(b)),
            _ => return None,
        };

        let value_type = call.expressions().first()?.data_type(input).ok()?;
        let is_exact =
            value_type.is_signed_integer() || matches!(value_type, DataType::Decimal128(..));
        let is_supported = is_exact
            && !function.is_distinct()
            && frame.start_bound.is_unbounded()
            && frame.end_bound == WindowFrameBound::CurrentRow;
        if !is_supported {
            return None;
        }
        Some(Self {
            call: call.clone(),
            combine,
            result: function.field().data_type().clone(),
            includes_peers: frame.units != WindowFrameUnits::Rows,
            total: None,
        })
    }

    /// The function's results for the next `rows`. `starts` has an entry for each row.
    pub fn next(&mut self, rows: &RecordBatch, starts: &[Starts]) -> Result<ArrayRef> {
        let arguments = self.call.evaluate_args(rows)?;
        let valid = sum::valid_rows(&arguments[0], Some(arguments[1].as_boolean()));
        let decimals = if arguments[0].data_type().is_integer() {
            cast(&arguments[0], &sum::TOTAL)?
        } else {
            arguments[0].clone()
        };
        let values = decimals.as_primitive::<Decimal128Type>().values();

        let mut totals = Vec::with_capacity(starts.len());
        for (row, (&value, starts)) in values.iter().zip(starts).enumerate() {
            if starts.partition {
                self.total = None;
            }
            if valid.as_ref().is_none_or(|valid| valid.is_valid(row)) {
                let total = match self.total {
                    Some(total) => (self.combine)(total, value),
                    None => Some(value),
                };
                self.total = Some(total.ok_or_else(|| sum::overflow(&self.result))?);
            }
            totals.push(self.total);
        }

        // All peers take the total of the last of them.
        if self.includes_peers {
            for row in (1..totals.len()).rev() {
                if !starts[row].peers {
                    totals[row - 1] = totals[row];
                }
            }
        }

        let nulls = totals
            .contains(&None)
            .then(|| NullBuffer::from_iter(totals.iter().map(Option::is_some)));
        let totals = totals.into_iter().map(Option::unwrap_or_default).collect();
        let totals = Decimal128Array::new(totals, nulls).with_data_type(sum::TOTAL);
        sum::to_result(totals, &self.result)
    }
}
