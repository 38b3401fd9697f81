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

use crate::semantics::{Framed, sum};

#[derive(Clone)]
pub(super) struct Running {
    /// Its arguments are the value, and whether the row counts.
    call: Arc<dyn WindowExpr>,
    combine: fn(i128, i128) -> Option<i128>,
    result: DataType,
    /// Whether a row's frame takes in the later rows that tie with it.
    pub includes_ties: bool,
    total: Option<i128>,
}

impl Running {
    pub fn new(call: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let function = call
            .as_any()
            .downcast_ref::<PlainAggregateWindowExpr>()?
            .get_aggregate_expr();
        let frame = call.get_window_frame();
        let combine: fn(i128, i128) -> _ =
            match function.fun().inner().downcast_ref::<Framed>()?.own.name() {
                "sum" => i128::checked_add,
                "min" => |a, b| Some(a.min(b)),
                "max" => |a, b| Some(a.max(b)),
                _ => return None,
            };
        let value = call.expressions().first()?.data_type(input).ok()?;
        let result = function.field().data_type().clone();
        let is_supported = (value.is_signed_integer() || matches!(value, DataType::Decimal128(..)))
            && !function.is_distinct()
            && frame.start_bound.is_unbounded()
            && frame.end_bound == WindowFrameBound::CurrentRow;
        let includes_ties = frame.units != WindowFrameUnits::Rows;
        is_supported.then(|| Self {
            call: call.clone(),
            combine,
            result,
            includes_ties,
            total: None,
        })
    }

    /// `starts` tells of each row whether it is the first of its partition, and whether it is the
    /// first of those that tie.
    pub fn next(&mut self, rows: &RecordBatch, starts: &[(bool, bool)]) -> Result<ArrayRef> {
        let arguments = self.call.evaluate_args(rows)?;
        let valid = sum::valid_rows(&arguments[0], Some(arguments[1].as_boolean()));
        let digits = if arguments[0].data_type().is_integer() {
            cast(&arguments[0], &sum::TOTAL)?
        } else {
            arguments[0].clone()
        };
        let mut totals = Vec::with_capacity(starts.len());
        for (row, (&value, starts)) in digits
            .as_primitive::<Decimal128Type>()
            .values()
            .iter()
            .zip(starts)
            .enumerate()
        {
            self.total = self.total.filter(|_| !starts.0);
            if valid.as_ref().is_none_or(|valid| valid.is_valid(row)) {
                let total = self
                    .total
                    .map_or(Some(value), |total| (self.combine)(total, value));
                self.total = Some(total.ok_or_else(|| sum::overflow(&self.result))?);
            }
            totals.push(self.total);
        }
        for row in (1..totals.len())
            .rev()
            .filter(|&row| self.includes_ties && !starts[row].1)
        {
            totals[row - 1] = totals[row];
        }
        let nulls = totals
            .contains(&None)
            .then(|| NullBuffer::from_iter(totals.iter().map(Option::is_some)));
        let totals = Decimal128Array::new(
            totals.into_iter().map(Option::unwrap_or_default).collect(),
            nulls,
        );
        sum::to_result(totals.with_data_type(sum::TOTAL), &self.result)
    }
}
