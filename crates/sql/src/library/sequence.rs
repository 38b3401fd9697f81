//! `sequence`, of integers, dates or instants.

use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::{
    arrow::{
        array::{ArrayRef, Int64Array},
        compute::cast,
        datatypes::DataType::{Date32, Int64, Timestamp},
    },
    common::{Result as Computed, exec_err},
    logical_expr::Operator,
};

use super::{
    Invocation,
    arrays::{MOST_ITEMS, TOO_MANY},
    int,
    pool::number,
};
use crate::{
    Result,
    semantics::{Call, Kernel, Typed, add_months, list, unify},
    types::canonical::{DAYS, MONTHS, array_of, items, stored},
};

pub(super) fn sequence(f: Invocation) -> Result<Typed> {
    let (ends, shared) = unify(f.arguments[..2].to_vec())?;
    let step = f.arguments.get(2).cloned();
    let in_months = step
        .as_ref()
        .is_some_and(|step| stored(&step.data_type) == MONTHS);
    let (ends, unit): (Result<Vec<_>>, _) = match &shared {
        Date32 => (
            ends.into_iter()
                .map(|end| f.call("unix_date", [end])?.cast(&Int64))
                .collect(),
            1,
        ),
        Timestamp(_, Some(_)) if !in_months => (
            ends.into_iter()
                .map(|end| f.call("unix_micros", [end]))
                .collect(),
            86_400_000_000,
        ),
        _ if shared.is_integer() && !in_months => {
            (ends.into_iter().map(|end| end.cast(&Int64)).collect(), 1)
        }
        _ => {
            return f
                .refuse("counts integers, dates in days or months, or instants in days or less");
        }
    };
    let ends = ends?;
    let result = array_of(if shared.is_integer() || shared == Date32 {
        shared.clone()
    } else {
        f.timestamp()
    });
    let step = match step {
        None => Typed::case(
            [(
                ends[0].clone().compare(Operator::Gt, ends[1].clone())?,
                int(-unit),
            )],
            int(unit),
        )?,
        Some(step) if shared.is_integer() || (shared == Date32 && step.data_type == DAYS) => {
            step.cast(&Int64)?
        }
        Some(step) if in_months || shared != Date32 => step.count()?,
        Some(_) => return f.refuse("counts dates in days or months"),
    };
    let kernel = Kernel::with(
        if in_months {
            "monthly_sequence"
        } else {
            "sequence"
        },
        result,
        in_months,
        count,
    );
    Ok(kernel.call(ends.into_iter().chain([step])))
}

/// Its arguments are the two ends and the step, as integers.
fn count(in_months: &bool, call: &Call) -> Computed<ArrayRef> {
    let arguments = call.arrays()?;
    let mut values = Vec::new();
    let mut lengths = Vec::new();
    for row in 0..call.rows {
        let [Some(start), Some(end), Some(step)] =
            [0, 1, 2].map(|which| number(&arguments[which], row))
        else {
            lengths.push(None);
            continue;
        };
        if start != end && end.cmp(&start) != step.cmp(&0) {
            return exec_err!("a sequence cannot go from {start} to {end} in steps of {step}");
        }
        if !in_months && step != 0 && start.abs_diff(end) / step.unsigned_abs() >= MOST_ITEMS as u64
        {
            return exec_err!("{TOO_MANY}");
        }
        let nth = |n: i64| -> Option<i64> {
            let distance = n.checked_mul(step)?;
            match in_months {
                true => Some(
                    add_months(NaiveDate::from_epoch_days(start as i32)?, distance)
                        .ok()?
                        .to_epoch_days()
                        .into(),
                ),
                false => start.checked_add(distance),
            }
        };
        let before = values.len();
        let all = (0..)
            .map_while(nth)
            .take_while(|value| (start.min(end)..=start.max(end)).contains(value));
        values.extend(all.take(if step == 0 {
            1
        } else {
            MOST_ITEMS + 1 - before
        }));
        lengths.push(Some(values.len() - before));
        if values.len() > MOST_ITEMS {
            return exec_err!("{TOO_MANY}");
        }
    }
    let values = cast(
        &Int64Array::from(values),
        items(&call.result).expect("it gives lists"),
    )?;
    Ok(Arc::new(list(&call.result, values, lengths.into_iter())))
}
