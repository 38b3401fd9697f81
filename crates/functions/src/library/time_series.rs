//! Functions for measurements over time: `time_bucket` and `counter_diff`.

use arrow::datatypes::DataType::*;
use chrono::{Datelike, TimeDelta};
use datafusion_common::ScalarValue;
use datafusion_expr::Operator;

use super::{Invocation, int};
use crate::{
    Result,
    semantics::{Arithmetic, Moment, OUT_OF_RANGE, Typed, add_months, at_local},
};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// `time_bucket(size, time, origin)`: the start of the bucket that holds `time`. The buckets follow each
/// other from `origin`, and their months and days are those of the time's own zone.
pub(super) fn time_bucket(f: Invocation) -> Result<Typed> {
    let time = f.arg(1).in_micros()?;
    let result = time.data_type.clone();
    if f.type_of(0) == Null {
        return Typed::null().cast(&result);
    }
    let Some(range) = f.interval_range(0) else {
        return f.refuse("takes an interval of years and months, or of days and time, first");
    };
    let f = f.with_defaults(2, [Typed::text("1970-01-01")]);
    let arguments = [f.constant(0)?.count()?, time, f.constant(2)?.cast(&result)?];
    let f = f.with_arguments(arguments);
    if range.counts_months() {
        let f = Invocation {
            name: "month_bucket".into(),
            ..f
        };
        return f.kernel(result, |call| {
            call.each(|(months, time, origin): (i64, Moment, Moment)| {
                let month_of = |at: &Moment| i64::from(at.year()) * 12 + i64::from(at.month());
                let distance = month_of(&time) - month_of(&origin);
                bucket_start(months, distance, &time, |months| {
                    let day = add_months(origin.date_naive(), months).ok()?;
                    at_local(&origin.timezone(), day.and_time(origin.time()))
                })
            })
        });
    }
    let is_under_a_day = matches!(
        f.folded(0)?.expr.as_literal(),
        Some(ScalarValue::Int64(Some(1..MICROS_PER_DAY)))
    );
    if is_under_a_day {
        // Such buckets are all equally long, whatever the zone.
        return f.kernel(result, |call| {
            call.each(|(micros, time, origin): (i64, i64, i64)| {
                let distance = time.checked_sub(origin).ok_or(OUT_OF_RANGE)?;
                time.checked_sub(distance.rem_euclid(micros))
                    .ok_or(OUT_OF_RANGE)
            })
        });
    }
    let f = Invocation {
        name: "day_bucket".into(),
        ..f
    };
    f.kernel(result, |call| {
        call.each(|(micros, time, origin): (i64, Moment, Moment)| {
            let distance = time
                .timestamp_micros()
                .checked_sub(origin.timestamp_micros());
            bucket_start(micros, distance.ok_or(OUT_OF_RANGE)?, &time, |offset| {
                let days = TimeDelta::days(offset / MICROS_PER_DAY);
                let local = origin.naive_local().checked_add_signed(days)?;
                let rest = TimeDelta::microseconds(offset % MICROS_PER_DAY);
                at_local(&origin.timezone(), local)?.checked_add_signed(rest)
            })
        })
    })
}

/// The last start of a bucket that is not after `time`, which is about `distance` from the origin.
/// `after_origin` gives the moment at a distance, in the same unit as the buckets' `size`.
#[inline]
fn bucket_start(
    size: i64,
    distance: i64,
    time: &Moment,
    after_origin: impl Fn(i64) -> Option<Moment>,
) -> Result<Moment, &'static str> {
    if size <= 0 {
        return Err("the buckets of time_bucket must be longer than zero");
    }
    let start_of = |bucket: i64| after_origin(bucket.checked_mul(size)?);
    // Months and days differ in length, so the guess may be one bucket off.
    let guess = distance.div_euclid(size);
    let start = start_of(guess).ok_or(OUT_OF_RANGE)?;
    if start > *time {
        return start_of(guess - 1).ok_or(OUT_OF_RANGE);
    }
    Ok(start_of(guess + 1)
        .filter(|next| next <= time)
        .unwrap_or(start))
}

/// `counter_diff(counter, start_time)`: how much a counter has grown since the last row that has one. It is
/// null after a reset, which shows as a smaller counter or a later start.
pub(super) fn counter_diff(mut f: Invocation) -> Result<Typed> {
    f.over.ignores_nulls = true;
    let counter = f.arg(0);
    let previous = f.call_aggregate("lag", [counter.clone()])?;
    let failure = |why: &str| f.call("raise_error", [Typed::text(format!("counter_diff: {why}"))]);

    let is_negative = counter.clone().compare(Operator::Lt, int(0))?;
    let mut branches = vec![
        (counter.clone().null_test(true), Typed::null()),
        (is_negative, failure("a counter is negative")?),
    ];
    if let Some(start) = f.arguments.get(1) {
        // In a struct, a null start is not skipped.
        let wrapped = Typed::structure(vec![("start".into(), start.clone())]);
        let counted = Typed::case([(counter.clone().null_test(false), wrapped)], Typed::null())?;
        let previous_start = f.call_aggregate("lag", [counted])?.field("start")?;
        let is = |operator| start.clone().compare(operator, previous_start.clone());
        branches.push((
            is(Operator::Lt)?,
            failure("a start time is before the previous one")?,
        ));
        branches.push((is(Operator::Gt)?, Typed::null()));
    }

    let has_grown = counter.clone().compare(Operator::GtEq, previous.clone())?;
    let growth = match f.type_of(0) {
        own @ Decimal128(..) => Arithmetic::Subtract.exactly("subtract", counter, previous, own),
        _ => Arithmetic::Subtract.apply(counter, previous, &f.setting.zone)?,
    };
    branches.push((has_grown, growth));
    Typed::case(branches, Typed::null())
}
