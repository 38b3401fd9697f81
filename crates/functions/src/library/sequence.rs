//! `sequence`, of integers, dates or instants.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Int64Array},
    compute::cast,
    datatypes::DataType::{Date32, Int64, Timestamp},
};
use chrono::NaiveDate;
use datafusion_common::{DataFusionError, Result as Computed, exec_err};
use datafusion_expr::Operator;

use super::{Invocation, int, pool::integers};
use crate::{
    Result,
    semantics::{Allowance, Call, Kernel, Typed, add_months, list, unify},
    types::{DAYS, MONTHS, array_of, items, stored},
};

/// `sequence(start, end, step)`. The kernel counts in integers, so dates become days and instants
/// become microseconds.
pub(super) fn sequence(f: Invocation) -> Result<Typed> {
    let (ends, end_type) = unify(f.arguments[..2].to_vec())?;
    let step = f.arguments.get(2).cloned();
    let in_months = step
        .as_ref()
        .is_some_and(|step| stored(&step.data_type) == MONTHS);
    let of_dates = end_type == Date32;
    let of_instants = matches!(end_type, Timestamp(_, Some(_)));
    let of_integers = end_type.is_integer();
    let is_supported = of_dates || ((of_instants || of_integers) && !in_months);
    if !is_supported {
        return f.refuse("counts integers, dates in days or months, or instants in days or less");
    }

    let as_integer = |end: &Typed| match end_type {
        Date32 => f.call("unix_date", [end.clone()])?.cast(&Int64),
        Timestamp(..) => f.call("unix_micros", [end.clone()]),
        _ => end.clone().cast(&Int64),
    };
    let start = as_integer(&ends[0])?;
    let end = as_integer(&ends[1])?;

    let step = match step {
        None => {
            // One, or one day, towards the end.
            let unit = if of_instants { 86_400_000_000 } else { 1 };
            let is_descending = start.clone().compare(Operator::Gt, end.clone())?;
            Typed::case([(is_descending, int(-unit))], int(unit))?
        }
        Some(step) if of_integers || (of_dates && step.data_type == DAYS) => step.cast(&Int64)?,
        Some(step) if in_months || of_instants => step.count()?,
        Some(_) => return f.refuse("counts dates in days or months"),
    };

    let name = if in_months {
        "monthly_sequence"
    } else {
        "sequence"
    };
    let item_type = if of_instants { f.timestamp() } else { end_type };
    let kernel = Kernel::with(name, array_of(item_type), in_months, generate);
    Ok(kernel.call([start, end, step]))
}

/// The kernel of [`sequence`]. Its arguments are the two ends and the step, as integers.
fn generate(in_months: &bool, call: &Call) -> Computed<ArrayRef> {
    let arguments = [0, 1, 2].map(|position| integers(&call.arguments[position]));
    let mut values = Vec::new();
    let mut lengths = Vec::new();
    let mut allowance = Allowance::of("sequence");
    for row in 0..call.rows {
        let [Some(start), Some(end), Some(step)] = arguments.each_ref().map(|read| read(row))
        else {
            lengths.push(None);
            continue;
        };
        if start != end && end.cmp(&start) != step.cmp(&0) {
            return exec_err!("a sequence cannot go from {start} to {end} in steps of {step}");
        }
        let days_in_unit = if *in_months { 28 } else { 1 };
        let steps = (start.abs_diff(end) / days_in_unit).checked_div(step.unsigned_abs());
        let most_items = (steps.unwrap_or(0) as usize).saturating_add(1);
        allowance
            .spend(most_items, size_of::<i64>())
            .map_err(DataFusionError::Execution)?;

        let nth = |n: i64| advance(start, n.checked_mul(step)?, *in_months);
        let bounds = start.min(end)..=start.max(end);
        let items = (0..)
            .map_while(nth)
            .take_while(|value| bounds.contains(value));
        let before = values.len();
        values.extend(items.take(most_items));
        lengths.push(Some(values.len() - before));
    }
    if i32::try_from(values.len()).is_err() {
        return exec_err!("the sequences of one batch have over {} items", i32::MAX);
    }

    let item_type = items(&call.result).expect("it gives lists");
    let values = cast(&Int64Array::from(values), item_type)?;
    Ok(Arc::new(list(&call.result, values, lengths.into_iter())))
}

/// `start` plus `distance`, or `None` on overflow. If `in_months`, the distance counts months, and
/// `start` and the result count days since 1970.
fn advance(start: i64, distance: i64, in_months: bool) -> Option<i64> {
    if !in_months {
        return start.checked_add(distance);
    }
    let first_day = NaiveDate::from_epoch_days(start as i32)?;
    let day = add_months(first_day, distance).ok()?;
    Some(day.to_epoch_days().into())
}
