//! Sums and means, of numbers and of intervals.

use arrow::datatypes::DataType::{self, *};
use datafusion_functions_aggregate::average;

use super::Invocation;
use crate::{
    Result,
    semantics::{Arithmetic, Kernel, Typed, checked_sum, decimal},
};

/// What `try_sum` cuts a decimal's digits at, so that no number of rows makes the sum of either part
/// overflow.
const HALF: i128 = decimal::POWERS[19];

/// `sum`, which is a decimal with ten more digits, a `BIGINT`, a `DOUBLE` or an interval.
pub(super) fn sum_values(f: Invocation) -> Result<Typed> {
    if f.interval_range(0).is_some() {
        let count = f.call_aggregate("sum", [f.arg(0).count()?])?;
        return Ok(count.counted(&f.type_of(0), false));
    }
    let result = type_of_sum(&f.type_of(0));
    let values = if result.is_decimal() {
        f.arg(0)
    } else {
        f.arg(0).cast(&result)?
    };
    Ok(f.aggregate(checked_sum(), [values], result).with_one_nan())
}

/// `try_sum`, which is null if the sum does not fit its type.
pub(super) fn try_sum(f: Invocation) -> Result<Typed> {
    if f.interval_range(0).is_some() {
        let count = f.call_aggregate("try_sum", [f.arg(0).count()?])?;
        return Ok(count.counted(&f.type_of(0), true));
    }
    match type_of_sum(&f.type_of(0)) {
        Int64 => {
            let total = f.call_aggregate("sum", [f.arg(0).cast(&Decimal128(20, 0))?])?;
            total.try_cast(&Int64)
        }
        result @ Decimal128(38, _) => sum_of_halves(f, result),
        _ => sum_values(f),
    }
}

/// The sum of long decimals, as the `result` type or else null.
fn sum_of_halves(f: Invocation, result: DataType) -> Result<Typed> {
    if f.over.is_distinct {
        return f.refuse("takes no DISTINCT of decimals that have over 27 digits");
    }
    let high = Kernel::new("high_digits", Decimal128(19, 0), |call| {
        call.each(|digits: i128| digits / HALF)
    });
    let low = Kernel::new("low_digits", Decimal128(19, 0), |call| {
        call.each(|digits: i128| digits % HALF)
    });
    let whole = Kernel::new("joined_digits", result, |call| {
        call.each(|(high, low): (i128, i128)| {
            let digits = high.checked_mul(HALF)?.checked_add(low)?;
            decimal::fit(digits, decimal::scale(&call.result), &call.result)
        })
    });
    Ok(whole.call([
        f.call_aggregate("sum", [high.call([f.arg(0)])])?,
        f.call_aggregate("sum", [low.call([f.arg(0)])])?,
    ]))
}

fn type_of_sum(number: &DataType) -> DataType {
    match *number {
        Decimal128(digits, scale) => decimal::bounded(i32::from(digits) + 10, scale.into()),
        _ if number.is_integer() => Int64,
        _ => Float64,
    }
}

/// `avg` and `try_avg`, which are a decimal with four more places, an interval or a `DOUBLE`.
pub(super) fn mean(f: Invocation) -> Result<Typed> {
    let is_interval = f.interval_range(0).is_some();
    if !is_interval && !f.type_of(0).is_decimal() {
        let values = f.arg(0).cast(&Float64)?;
        return Ok(f
            .aggregate(average::avg_udaf(), [values], Float64)
            .with_one_nan());
    }

    let (sum, divide) = if f.is_try() {
        ("try_sum", "try_divide")
    } else {
        ("sum", "divide")
    };
    let total = f.call_aggregate(sum, [f.arg(0)])?;
    let count = f.call_aggregate("count", [f.arg(0)])?;
    let Decimal128(digits, scale) = f.type_of(0) else {
        return Arithmetic::Divide.apply(total, count, &f.setting.zone);
    };
    let result = decimal::bounded(i32::from(digits) + 4, i32::from(scale) + 4);
    Ok(Arithmetic::Divide.exactly(divide, total, count.cast(&Decimal128(20, 0))?, result))
}
