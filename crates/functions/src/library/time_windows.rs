//! The spans of time that `window` puts a timestamp in. Each is a struct of its `start` and its `end`.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Int64Array},
    datatypes::{DataType, IntervalMonthDayNano},
};
use datafusion_common::{Result as Computed, ScalarValue};

use super::{Entry, Invocation, int, pool::integers, time::MICROS_PER_DAY};
use crate::{
    Error, Result,
    semantics::{Call, Kernel, OUT_OF_RANGE, Typed, list, retyped, structs},
    types::{CALENDAR_INTERVAL, array_of, items, struct_of},
};

/// In how many windows one timestamp may lie.
const MAX_OVERLAP: i64 = 10_000;

pub(super) const ALL: &[Entry] = &[
    (
        "time_bucket",
        "any, timestamp, timestamp?",
        super::time_series::time_bucket,
    ),
    ("#window", "timestamp, any, any?, any?", windows),
    ("window_time", "any", |f| {
        let end = f.arg(0).field("end")?;
        if !matches!(end.data_type, DataType::Timestamp(..)) {
            return f.refuse("takes what window or session_window gives");
        }
        let result = end.data_type.clone();
        f.with_arguments([end]).kernel(result, |call| {
            call.each(|micros: i64| micros.saturating_sub(1))
        })
    }),
];

/// `window(timestamp, length, slide, offset)`: the one window that has the timestamp, or an array of
/// them if they overlap. A window starts at each multiple of `slide` after the `offset` from 1970.
fn windows(f: Invocation) -> Result<Typed> {
    let length = micros_in(&f, 1)?.unwrap_or_default();
    let slide = micros_in(&f, 2)?.unwrap_or(length);
    let offset = micros_in(&f, 3)?.unwrap_or(0);
    if !(1..=length).contains(&slide) || offset.unsigned_abs() >= slide.unsigned_abs() {
        return Err(Error::Plan(
            "a window's slide must be above zero, at most its length, and longer than its offset"
                .into(),
        ));
    }
    if length / slide > MAX_OVERLAP {
        return Err(Error::Plan(format!(
            "over {MAX_OVERLAP} windows would overlap"
        )));
    }

    let timestamp = f.type_of(0);
    let last_start = Kernel::new("window_start", timestamp.clone(), |call| {
        call.each(|(at, slide, offset): (i64, i64, i64)| {
            let since_start = at
                .checked_sub(offset)
                .map(|shifted| shifted.rem_euclid(slide));
            since_start
                .and_then(|since| at.checked_sub(since))
                .ok_or(OUT_OF_RANGE)
        })
    })
    .call([f.arg(0), int(slide), int(offset)]);
    let last_end = Kernel::new("window_end", timestamp.clone(), |call| {
        call.each(|(start, length): (i64, i64)| start.checked_add(length).ok_or(OUT_OF_RANGE))
    })
    .call([last_start.clone(), int(length)]);
    if slide == length {
        return Ok(Typed::structure(vec![
            ("start".into(), last_start),
            ("end".into(), last_end),
        ]));
    }

    let window = struct_of([("start", timestamp.clone()), ("end", timestamp)]);
    let kernel = Kernel::with("windows", array_of(window), (length, slide), overlapping);
    Ok(kernel.call([f.arg(0), last_end, int(length), int(slide)]))
}

/// Takes timestamps and the end of the last window of each. Gives all the windows of each.
fn overlapping(&(length, slide): &(i64, i64), call: &Call) -> Computed<ArrayRef> {
    let timestamps = retyped(&call.arguments[0], &DataType::Int64)?;
    let last_ends = retyped(&call.arguments[1], &DataType::Int64)?;
    let (timestamp_in, last_end_in) = (integers(&timestamps), integers(&last_ends));
    let mut ends = Vec::new();
    let mut counts = Vec::new();
    for row in 0..call.rows {
        let count_before = ends.len();
        if let (Some(at), Some(last_end)) = (timestamp_in(row), last_end_in(row)) {
            ends.extend((at + 1..=last_end).rev().step_by(slide as usize));
        }
        counts.push(Some(ends.len() - count_before));
    }

    let starts = ends.iter().map(|end| end.saturating_sub(length)).collect();
    let count = ends.len();
    let mut fields = Vec::new();
    for micros in [starts, ends] {
        let micros: ArrayRef = Arc::new(Int64Array::from(micros));
        fields.push(retyped(&micros, call.type_of(0))?);
    }
    let windows = structs(
        items(&call.result).expect("it gives lists"),
        fields,
        None,
        count,
    )?;
    Ok(Arc::new(list(&call.result, windows, counts.into_iter())))
}

/// The length of a constant argument such as `'5 minutes'`, or `None` if it is left out.
fn micros_in(f: &Invocation, position: usize) -> Result<Option<i64>> {
    if position >= f.arguments.len() {
        return Ok(None);
    }
    let span = f.folded(position)?.cast(&CALENDAR_INTERVAL)?;
    let micros = match span.expr.as_literal() {
        Some(&ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano {
            months: 0,
            days,
            nanoseconds,
        }))) => i64::from(days)
            .checked_mul(MICROS_PER_DAY)
            .and_then(|micros| micros.checked_add(nanoseconds / 1000)),
        _ => None,
    };
    micros.map(Some).ok_or_else(|| {
        Error::Plan(
            "a window's lengths are constants such as '5 minutes', without months or years".into(),
        )
    })
}
