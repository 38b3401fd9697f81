//! Functions of `TIME` values, which count the nanoseconds since midnight.

use arrow::datatypes::DataType::{Decimal128, Int64, Null};

use super::{
    Entry, Invocation,
    date_patterns::Pattern,
    latest::Latest,
    time::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND},
};
use crate::{
    Result,
    semantics::{Kernel, Typed},
    types::{NTZ, STRING, TIME},
};

pub(super) const ALL: &[Entry] = &[
    ("time", "time", |f| Ok(f.arg(0))),
    ("#time_with_digits", "time, int", |f| {
        f.kernel(TIME, |call| {
            call.each(|(nanos, digits): (i64, i64)| nanos - nanos % 10_i64.pow(9 - digits as u32))
        })
    }),
    ("to_time try_to_time", "any, string?", to_time),
    ("time_trunc", "string, time", |f| {
        f.kernel(TIME, |call| {
            let mut units = Latest::new();
            call.each(|(name, time): (&str, i64)| {
                let unit = units.get(name, nanos_in).clone();
                unit.map(|unit| time - time % unit)
            })
        })
    }),
    ("time_diff", "string, time, time", |f| {
        f.kernel(Int64, |call| {
            let mut units = Latest::new();
            call.each(|(name, start, end): (&str, i64, i64)| {
                let unit = units.get(name, nanos_in).clone();
                unit.map(|unit| (end - start) / unit)
            })
        })
    }),
    ("time_from_seconds", "number", |f| {
        let micros = f.call("unix_micros", [f.call("timestamp_seconds", [f.arg(0)])?])?;
        f.call("time_from_micros", [micros])
    }),
    ("time_from_millis", "whole number", |f| {
        f.kernel(TIME, |call| {
            call.each(|millis: i64| time_of(millis.saturating_mul(1000)))
        })
    }),
    ("time_from_micros", "whole number", |f| {
        f.kernel(TIME, |call| call.each(time_of))
    }),
    ("time_to_seconds", "time", |f| {
        f.kernel(Decimal128(14, 6), |call| {
            call.each(|nanos: i64| i128::from(nanos / 1000))
        })
    }),
    ("time_to_millis", "time", |f| {
        f.kernel(Int64, |call| call.each(|nanos: i64| nanos / 1_000_000))
    }),
    ("time_to_micros", "time", |f| {
        f.kernel(Int64, |call| call.each(|nanos: i64| nanos / 1000))
    }),
];

/// The `TIME` that is so many microseconds after midnight.
fn time_of(micros: i64) -> Result<i64, &'static str> {
    if (0..MICROS_PER_DAY).contains(&micros) {
        Ok(micros * 1000)
    } else {
        Err("a time of day must lie from midnight to just before the next one")
    }
}

/// A time of day as a `TIMESTAMP_NTZ` on the first day of 1970. Any other value stays as it is.
pub(super) fn time_as_timestamp(value: Typed) -> Typed {
    if value.data_type != TIME {
        return value;
    }
    Kernel::new("on_first_day", NTZ, |call| {
        call.each(|nanos: i64| nanos / 1000)
    })
    .call([value])
}

/// `to_time(text, pattern)`, which is a cast if there is no pattern.
fn to_time(f: Invocation) -> Result<Typed> {
    if !matches!(f.type_of(0), STRING | Null) {
        return f.refuse("takes text");
    }
    let text = f.arg(0).cast(&STRING)?;
    if f.arguments.len() == 1 {
        return if f.is_try() {
            text.try_cast(&TIME)
        } else {
            text.cast(&TIME)
        };
    }
    let kernel = Kernel::new(&f.name, TIME, |call| {
        let mut patterns = Latest::new();
        let utc = call.zone();
        call.each(|(text, written): (&str, &str)| {
            let pattern = patterns.get(written, Pattern::new).as_ref();
            match pattern.map_err(ToString::to_string)?.parse(text, &utc) {
                Some(at) => Ok(at.timestamp_micros().rem_euclid(MICROS_PER_DAY) * 1000),
                None => Err(format!(
                    "'{text:.60}' is no time of the pattern {written}; try_to_time gives a null instead"
                )),
            }
        })
    });
    Ok(kernel.call([text, f.arg(1)]))
}

/// The length of a unit such as `hour`.
fn nanos_in(unit: &str) -> Result<i64, String> {
    let micros = match &*unit.to_lowercase() {
        "hour" => MICROS_PER_HOUR,
        "minute" => MICROS_PER_MINUTE,
        "second" => MICROS_PER_SECOND,
        "millisecond" => 1000,
        "microsecond" => 1,
        _ => {
            return Err(format!(
                "'{unit}' is no unit of a TIME; they are hour, minute, second, millisecond and microsecond"
            ));
        }
    };
    Ok(micros * 1000)
}
