//! Arithmetic on `TIME` values.

use super::{Arithmetic, Kernel, Typed, calendar::DAY};
use crate::{
    IntervalField, Result,
    types::{IntervalRange, STRING, TIME},
};
use arrow::datatypes::DataType::{Int64, Null};

impl Arithmetic {
    /// Applies the operator where an operand is a time of day. `name` is the kernel's. Gives `None` if
    /// the operator is not defined for the operands' types.
    pub(super) fn on_times_of_day(
        self,
        name: &str,
        left: Typed,
        right: Typed,
    ) -> Result<Option<Typed>> {
        let is_time = |value: &Typed| matches!(value.data_type, TIME | STRING | Null);
        let is_span =
            IntervalRange::of(&right.data_type).is_some_and(|range| !range.counts_months());
        Ok(Some(match self {
            Self::Add if left.data_type != TIME => return self.on_times_of_day(name, right, left),
            Self::Add if right.data_type == Null => right.cast(&TIME)?,
            Self::Add | Self::Subtract if is_span => {
                let kernel = Kernel::new(name, TIME, |call| {
                    call.each(|(nanos, micros, sign): (i64, i64, i64)| {
                        let moved =
                            i128::from(nanos) + i128::from(micros) * i128::from(sign) * 1000;
                        if (0..i128::from(DAY) * 1000).contains(&moved) {
                            Ok(moved as i64)
                        } else {
                            Err("overflow: a TIME cannot be moved past midnight")
                        }
                    })
                });
                let sign: i64 = if self == Self::Add { 1 } else { -1 };
                kernel.call([left, right.count()?, Typed::literal(sign)])
            }
            Self::Subtract if is_time(&left) && is_time(&right) => {
                let kernel = Kernel::new("micros_between", Int64, |call| {
                    call.each(|(end, start): (i64, i64)| end / 1000 - start / 1000)
                });
                let range = IntervalRange {
                    first: IntervalField::Hour,
                    last: IntervalField::Second,
                };
                let micros = kernel.call([left.cast(&TIME)?, right.cast(&TIME)?]);
                micros.counted(&range.data_type(), false)
            }
            _ => return Ok(None),
        }))
    }
}
