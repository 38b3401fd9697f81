//! Dates, times, timestamps and intervals, made from their parts.

use std::str::FromStr;

use arrow::datatypes::{DataType::*, IntervalMonthDayNano};
use chrono::{NaiveDate, NaiveTime, TimeDelta, Timelike};

use super::{
    Entry, Invocation, int,
    latest::Latest,
    time::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND},
};
use crate::{
    Result,
    semantics::{Arithmetic::*, Kernel, Moment, OUT_OF_RANGE, Typed, Tz, at_local},
    types::{CALENDAR_INTERVAL, MICROS, MONTHS, NTZ, TIME},
};

pub(super) const ALL: &[Entry] = &[
    ("make_date", "int, int, int", |f| {
        f.kernel(Date32, |call| {
            call.each(|(year, month, day): (i64, i64, i64)| make_date(year, month, day))
        })
    }),
    ("make_time", "int, int, double", |f| {
        f.kernel(TIME, |call| call.each(make_time))
    }),
    (
        "make_timestamp make_timestamp_ltz make_timestamp_ntz \
         try_make_timestamp try_make_timestamp_ltz try_make_timestamp_ntz",
        "any, any...",
        make_timestamp,
    ),
    ("make_ym_interval", "int?, int?", |f| {
        Ok(weighted_sum(f, &[12, 1])?.counted(&MONTHS, false))
    }),
    (
        "make_dt_interval",
        "int?, int?, int?, double?",
        make_dt_interval,
    ),
    (
        "make_interval try_make_interval",
        "int?, int?, int?, int?, int?, int?, double?",
        make_interval,
    ),
];

fn make_date(year: i64, month: i64, day: i64) -> Result<NaiveDate, String> {
    if let (Ok(year), Ok(month), Ok(day)) = (year.try_into(), month.try_into(), day.try_into())
        && let Some(date) = NaiveDate::from_ymd_opt(year, month, day)
    {
        return Ok(date);
    }
    Err(format!("there is no date {year}-{month}-{day}"))
}

/// `make_time(hour, minute, seconds)`, in nanoseconds.
fn make_time((hour, minute, seconds): (i64, i64, f64)) -> Result<i64, String> {
    let start = start_of_minute(hour, minute, seconds)?.num_seconds_from_midnight();
    match micros_in(seconds) {
        micros @ ..MICROS_PER_MINUTE => Ok((i64::from(start) * MICROS_PER_SECOND + micros) * 1000),
        _ => Err(format!("there is no time {hour}:{minute}:{seconds}")),
    }
}

fn micros_in(seconds: f64) -> i64 {
    (seconds * 1e6).round() as i64
}

/// The time `hour:minute:00`. It fails if any of the three is out of range, where 60 `seconds` are
/// allowed.
fn start_of_minute(hour: i64, minute: i64, seconds: f64) -> Result<NaiveTime, String> {
    if (0.0..=60.0).contains(&seconds)
        && let (Ok(hour), Ok(minute)) = (u32::try_from(hour), u32::try_from(minute))
        && let Some(time) = NaiveTime::from_hms_opt(hour, minute, 0)
    {
        return Ok(time);
    }
    Err(format!("there is no time {hour}:{minute}:{seconds}"))
}

/// `make_timestamp` and its kin, of six numbers or of a date and a time. After those may come a zone,
/// which is otherwise the query's.
fn make_timestamp(f: Invocation) -> Result<Typed> {
    let has_zone = !f.name.ends_with("_ntz");
    let (local, zone) = match f.arguments.len() {
        6 | 7 => (local_of_numbers(&f)?, f.arguments.get(6)),
        1..=3 => (local_of_date_and_time(&f)?, f.arguments.get(2)),
        _ => {
            return f
                .refuse("takes six numbers from the year to the seconds, or a date and a time");
        }
    };
    let zone = match zone {
        None if has_zone => return local.cast(&f.timestamp()),
        None => return Ok(local),
        Some(zone) if has_zone => {
            f.setting
                .cast_arguments(&f.name, "string", vec![zone.clone()])?
        }
        Some(_) => return f.refuse("takes no zone"),
    };
    // An unknown zone is an error for the `try_` functions too.
    let kernel = Kernel::new("in_zone", f.timestamp(), |call| {
        let mut zones = Latest::new();
        call.each(|(local, name): (Moment, &str)| {
            let zone = zones.get(name, Tz::from_str).clone();
            zone.map(|zone| at_local(&zone, local.naive_utc()))
        })
    });
    Ok(kernel.call([local].into_iter().chain(zone)))
}

/// The `TIMESTAMP_NTZ` of the first six arguments.
fn local_of_numbers(f: &Invocation) -> Result<Typed> {
    let kinds = "int, int, int, int, int, double";
    let numbers = f
        .setting
        .cast_arguments(&f.name, kinds, f.arguments[..6].to_vec())?;
    f.clone().with_arguments(numbers).kernel(NTZ, |call| {
        call.each(
            |(year, month, day, hour, minute, seconds): (i64, i64, i64, i64, i64, f64)| {
                let date = make_date(year, month, day)?;
                let start = date.and_time(start_of_minute(hour, minute, seconds)?);
                let local = start.checked_add_signed(TimeDelta::microseconds(micros_in(seconds)));
                Ok::<_, String>(local.map(|local| local.and_utc().timestamp_micros()))
            },
        )
    })
}

/// The `TIMESTAMP_NTZ` of the first two arguments. Without a time, it is midnight.
fn local_of_date_and_time(f: &Invocation) -> Result<Typed> {
    let time = f.arguments.get(1).cloned().unwrap_or(Typed::text("00:00"));
    let both = f
        .setting
        .cast_arguments(&f.name, "date, time", vec![f.arg(0), time])?;
    f.clone().with_arguments(both).kernel(NTZ, |call| {
        call.each(|(day, nanos): (NaiveDate, i64)| {
            i64::from(day.to_epoch_days()) * MICROS_PER_DAY + nanos / 1000
        })
    })
}

/// `make_interval(years, months, weeks, days, hours, minutes, seconds)`, of which any at the end may be
/// left out.
fn make_interval(f: Invocation) -> Result<Typed> {
    let zeros = std::iter::repeat_n(int(0), 6).chain([Typed::literal(0.0)]);
    f.with_defaults(0, zeros).kernel(CALENDAR_INTERVAL, |call| {
        call.each(|parts| interval_of_parts(parts).ok_or(OUT_OF_RANGE))
    })
}

fn interval_of_parts(
    (years, months, weeks, days, hours, minutes, seconds): (i64, i64, i64, i64, i64, i64, f64),
) -> Option<IntervalMonthDayNano> {
    let sum =
        |larger: i64, ratio: i64, smaller: i64| larger.checked_mul(ratio)?.checked_add(smaller);
    let micros = sum(
        sum(hours, 60, minutes)?,
        MICROS_PER_MINUTE,
        micros_in(seconds),
    )?;
    Some(IntervalMonthDayNano::new(
        sum(years, 12, months)?.try_into().ok()?,
        sum(weeks, 7, days)?.try_into().ok()?,
        micros.checked_mul(1000).filter(|_| seconds.is_finite())?,
    ))
}

/// `make_dt_interval(days, hours, minutes, seconds)`, of which any at the end may be left out.
fn make_dt_interval(f: Invocation) -> Result<Typed> {
    let weights = [
        MICROS_PER_DAY,
        MICROS_PER_HOUR,
        MICROS_PER_MINUTE,
        MICROS_PER_SECOND,
    ];
    Ok(weighted_sum(f, &weights)?.counted(&MICROS, false))
}

/// The sum of the arguments, each multiplied by its weight and rounded to a `BIGINT`.
fn weighted_sum(f: Invocation, weights: &[i64]) -> Result<Typed> {
    let zone = &f.setting.zone;
    let mut sum = int(0);
    for (count, &weight) in f.arguments.iter().zip(weights) {
        let product = Multiply.apply(count.clone(), int(weight), zone)?;
        let term = f.call("round", [product])?.cast(&Int64)?;
        sum = Add.apply(sum, term, zone)?;
    }
    Ok(sum)
}
