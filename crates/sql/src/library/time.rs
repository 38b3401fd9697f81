//! Functions of dates and timestamps.

use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Weekday};
use datafusion::{
    arrow::datatypes::{
        DataType::{self, *},
        TimeUnit,
    },
    common::ScalarValue,
};

use super::{Entry, Invocation, date_patterns::Pattern, int};
use crate::{
    Result,
    semantics::{
        Arithmetic::*, Kernel, Moment, OUT_OF_RANGE, Typed, Tz, add_months, at_local, interval,
    },
    types::canonical::{DAYS, MICROS, MONTHS, NTZ, STRING, stored},
};

const USUAL_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

macro_rules! part {
    ($names:literal, $kind:literal, $type:ty, $compute:expr) => {
        ($names, $kind, |f| {
            f.kernel(Int32, |call| call.each::<$type, i32>($compute))
        })
    };
}

pub(super) const ALL: &[Entry] = &[
    ("now current_timestamp", "", |f| {
        Ok(Typed::literal(ScalarValue::TimestampMicrosecond(
            Some(f.setting.clock.read()),
            Some(f.setting.zone),
        )))
    }),
    ("current_date curdate", "", |f| {
        f.call("now", [])?.cast(&Date32)
    }),
    ("localtimestamp", "", |f| f.call("now", [])?.cast(&NTZ)),
    ("current_timezone", "", |f| {
        Ok(Typed::text(
            if *f.setting.zone == *crate::types::canonical::UTC {
                "UTC"
            } else {
                &f.setting.zone
            },
        ))
    }),
    part!("year", "date", NaiveDate, |day| day.year()),
    part!("quarter", "date", NaiveDate, |day| day.quarter() as i32),
    part!("month", "date", NaiveDate, |day| day.month() as i32),
    part!("day dayofmonth", "date", NaiveDate, |day| day.day() as i32),
    part!("dayofyear", "date", NaiveDate, |day| day.ordinal() as i32),
    part!(
        "dayofweek",
        "date",
        NaiveDate,
        |day| day.weekday().number_from_sunday() as i32
    ),
    part!(
        "weekday",
        "date",
        NaiveDate,
        |day| day.weekday().num_days_from_monday() as i32
    ),
    part!("weekofyear", "date", NaiveDate, |day| day.iso_week().week()
        as i32),
    part!("unix_date", "date", i32, |days| days),
    part!("hour", "timestamp", Moment, |at| at.hour() as i32),
    part!("minute", "timestamp", Moment, |at| at.minute() as i32),
    part!("second", "timestamp", Moment, |at| at.second() as i32),
    ("dayname", "timestamp", |f| {
        f.call("date_format", [f.at(0), Typed::text("EEE")])
    }),
    ("monthname", "timestamp", |f| {
        f.call("date_format", [f.at(0), Typed::text("MMM")])
    }),
    ("date_part datepart extract", "string, any", extract),
    ("date_add dateadd", "date, int", |f| {
        Add.apply(f.at(0), f.at(1), &f.setting.zone)
    }),
    ("date_sub", "date, int", |f| {
        Subtract.apply(f.at(0), f.at(1), &f.setting.zone)
    }),
    ("datediff date_diff", "date, date", |f| {
        f.kernel(Int32, |call| {
            call.each(|(end, start): (i32, i32)| end.wrapping_sub(start))
        })
    }),
    ("add_months", "date, int", |f| {
        f.kernel(Date32, |call| {
            call.each(|(day, months): (NaiveDate, i64)| add_months(day, months))
        })
    }),
    ("last_day", "date", |f| {
        f.kernel(Date32, |call| {
            call.each(|day: NaiveDate| day.with_day(day.num_days_in_month().into()))
        })
    }),
    ("next_day", "date, string", |f| {
        f.kernel(Date32, |call| {
            call.each(|(day, name): (NaiveDate, &str)| next_day(day, name))
        })
    }),
    ("months_between", "instant, instant, boolean?", |f| {
        f.or(2, [Typed::literal(true)]).kernel(Float64, |call| {
            call.each(|(a, b, is_rounded): (Moment, Moment, bool)| months_between(a, b, is_rounded))
        })
    }),
    ("timestampadd", "string, int, timestamp", |f| {
        let zone = &f.setting.zone;
        let (unit, length) = unit(&f)?;
        let count = Multiply.apply(f.at(1), length, zone)?;
        if unit != MICROS {
            return Add.apply(f.at(2), count.counted(&unit, false), zone);
        }
        // Hours and shorter units pass in real time, however many days they make.
        f.clone()
            .with([f.at(2), count])
            .kernel(f.type_of(2), |call| {
                call.each(|(at, micros): (i64, i64)| at.checked_add(micros).ok_or(OUT_OF_RANGE))
            })
    }),
    ("timestampdiff", "string, instant, instant", |f| {
        let zone = &f.setting.zone;
        let (unit, length) = unit(&f)?;
        let passed = match unit {
            MONTHS => Kernel::new("whole_months", Int64, |call| {
                call.each(|(a, b): (Moment, Moment)| whole_months(a.naive_local(), b.naive_local()))
            })
            .call([f.at(1), f.at(2)]),
            _ => Subtract.apply(f.at(2), f.at(1), zone)?.count()?,
        };
        WholeDivide.apply(passed, length, zone)
    }),
    ("trunc", "date, string", |f| {
        f.kernel(Date32, |call| {
            call.each(|(day, unit): (NaiveDate, &str)| first_day(day, &unit.to_lowercase()))
        })
    }),
    ("date_trunc", "string, instant", |f| {
        f.clone().kernel(f.timestamp(), |call| {
            call.each(|(unit, at): (&str, Moment)| truncate(at, &unit.to_lowercase()))
        })
    }),
    ("make_date", "int, int, int", |f| {
        f.kernel(Date32, |call| {
            call.each(|(year, month, day): (i64, i64, i64)| make_date(year, month, day))
        })
    }),
    ("make_timestamp", "int, int, int, int, int, double", |f| {
        f.clone().kernel(f.timestamp(), |call| {
            let zone = call.zone();
            call.each(
                |(year, month, day, hour, minute, seconds): (i64, i64, i64, i64, i64, f64)| {
                    let time = u32::try_from(hour)
                        .ok()
                        .zip(u32::try_from(minute).ok())
                        .filter(|_| (0.0..=60.0).contains(&seconds));
                    let start = make_date(year, month, day)?.and_time(
                        time.and_then(|(hour, minute)| NaiveTime::from_hms_opt(hour, minute, 0))
                            .ok_or_else(|| format!("there is no time {hour}:{minute}:{seconds}"))?,
                    );
                    Ok::<_, String>(
                        start
                            .checked_add_signed(TimeDelta::microseconds(
                                (seconds * 1e6).round() as i64
                            ))
                            .and_then(|local| at_local(&zone, local)),
                    )
                },
            )
        })
    }),
    ("make_ym_interval", "int?, int?", |f| {
        Ok(total(f, &[12, 1])?.counted(&MONTHS, false))
    }),
    ("make_dt_interval", "int?, int?, int?, double?", |f| {
        Ok(
            total(f, &[86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000])?
                .counted(&MICROS, false),
        )
    }),
    ("date_from_unix_date", "int", |f| {
        Add.apply(
            Typed::literal(ScalarValue::Date32(Some(0))),
            f.at(0),
            &f.setting.zone,
        )
    }),
    ("unix_seconds", "instant", |f| f.at(0).cast(&Int64)),
    ("unix_millis", "instant", |f| {
        f.kernel(Int64, |call| {
            call.each(|micros: i64| micros.div_euclid(1000))
        })
    }),
    ("unix_micros", "instant", |f| {
        f.kernel(Int64, |call| call.each(|micros: i64| micros))
    }),
    ("timestamp_seconds", "number", |f| {
        // Unlike a cast, it gives a null for a NaN or an infinity.
        let is_finite = Kernel::new("is_finite", Boolean, |call| call.each(f64::is_finite))
            .call([f.at(0).cast(&Float64)?]);
        let at = f.at(0).cast(&f.timestamp())?;
        if f.type_of(0).is_floating() {
            Typed::case([(is_finite, at)], Typed::null())
        } else {
            Ok(at)
        }
    }),
    ("timestamp_millis", "int", |f| {
        f.call(
            "timestamp_micros",
            [Multiply.apply(f.at(0), int(1000), &f.setting.zone)?],
        )
    }),
    ("timestamp_micros", "int", |f| {
        f.clone()
            .kernel(f.timestamp(), |call| call.each(|micros: i64| micros))
    }),
    ("date_format", "instant, string", |f| {
        let kernel = Kernel::with(
            &f.name,
            STRING,
            Pattern::new(&f.literal_text(1)?)?,
            |pattern, call| call.each(|at: Moment| pattern.format(&at)),
        );
        Ok(kernel.call(f.arguments))
    }),
    ("from_unixtime", "int, string?", |f| {
        let f = f.or(1, [Typed::text(USUAL_PATTERN)]);
        f.call("date_format", [f.at(0).cast(&f.timestamp())?, f.at(1)])
    }),
    ("to_timestamp try_to_timestamp", "any, string?", |f| {
        parse(&f, &f.timestamp())
    }),
    ("to_timestamp_ntz", "any, string?", |f| parse(&f, &NTZ)),
    ("to_date try_to_date", "any, string?", |f| {
        parse(&f, &Date32)
    }),
    ("unix_timestamp to_unix_timestamp", "any?, string?", |f| {
        let f = if f.arguments.is_empty() {
            f.clone().with([f.call("now", [])?])
        } else {
            f
        };
        let at = parse(
            &f.clone().or(1, [Typed::text(USUAL_PATTERN)]),
            &f.timestamp(),
        )?;
        // Unlike a cast, it rounds towards zero.
        WholeDivide.apply(
            f.call("unix_micros", [at])?,
            int(1_000_000),
            &f.setting.zone,
        )
    }),
    ("from_utc_timestamp", "instant, string", |f| {
        f.clone().kernel(f.timestamp(), |call| {
            call.each(|(at, name): (Moment, &str)| {
                name.parse::<Tz>().map(|zone| {
                    at.with_timezone(&zone)
                        .naive_local()
                        .and_utc()
                        .timestamp_micros()
                })
            })
        })
    }),
    ("to_utc_timestamp", "instant, string", |f| {
        f.clone().kernel(f.timestamp(), |call| {
            call.each(|(at, name): (Moment, &str)| {
                name.parse::<Tz>()
                    .map(|zone| at_local(&zone, at.naive_utc()))
            })
        })
    }),
];

fn extract(f: Invocation) -> Result<Typed> {
    let field = f.literal_text(0)?.to_lowercase();
    let name = match field
        .strip_suffix('s')
        .filter(|singular| !singular.is_empty())
        .unwrap_or(&field)
    {
        "year" | "y" | "yr" => "year",
        "quarter" | "qtr" => "quarter",
        "month" | "mon" => "month",
        "week" | "w" => "weekofyear",
        "day" | "d" => "day",
        "dayofweek" | "dow" => "dayofweek",
        "doy" => "dayofyear",
        "hour" | "h" | "hr" => "hour",
        "minute" | "m" | "min" => "minute",
        "second" | "s" | "sec" => "second",
        _ => {
            return f.refuse(&format!(
                "knows year, quarter, month, week, day, dow, doy, hour, minute and second, and not {field}"
            ));
        }
    };
    let value = f.at(1);
    let zone = &f.setting.zone;
    // A unit's length, and how many of it make the next.
    let (length, cycle) = match (&stored(&value.data_type), name) {
        (&MONTHS, "year") => (12, i64::MAX),
        (&MONTHS, "month") => (1, 12),
        (&DAYS | &MICROS, "day") => (86_400_000_000, i64::MAX),
        (&MICROS, "hour") => (3_600_000_000, 24),
        (&MICROS, "minute") => (60_000_000, 60),
        (_, "second") => {
            let micros = if stored(&value.data_type) == MICROS {
                Remainder.apply(value.count()?, int(60_000_000), zone)?
            } else {
                // A zone's offset may count seconds.
                let local = if value.data_type == NTZ {
                    value
                } else {
                    value.cast(&f.timestamp())?
                };
                Kernel::new("micros_of_minute", Int64, |call| {
                    call.each(|at: Moment| {
                        i64::from(at.second() * 1_000_000 + at.timestamp_subsec_micros())
                    })
                })
                .call([local])
            };
            return f.with([micros]).kernel(Decimal128(8, 6), |call| {
                call.each(|micros: i64| i128::from(micros))
            });
        }
        _ => return f.call(name, [value]),
    };
    Remainder
        .apply(
            WholeDivide.apply(value.count()?, int(length), zone)?,
            int(cycle),
            zone,
        )?
        .cast(if cycle == i64::MAX { &Int32 } else { &Int8 })
}

/// The stored type of the intervals that count the unit which its first argument names, and that
/// unit's length.
fn unit(f: &Invocation) -> Result<(DataType, Typed)> {
    let one = match &*f.literal_text(0)?.to_lowercase() {
        "quarter" => interval("3 months")?,
        "dayofyear" => interval("1 day")?,
        unit => interval(&format!("1 {unit}"))?,
    };
    Ok((stored(&one.data_type), one.count()?))
}

fn total(f: Invocation, factors: &[i64]) -> Result<Typed> {
    let zone = &f.setting.zone;
    f.arguments
        .iter()
        .zip(factors)
        .try_fold(int(0), |total, (count, factor)| {
            Add.apply(
                total,
                f.call(
                    "round",
                    [Multiply.apply(count.clone(), int(*factor), zone)?],
                )?
                .cast(&Int64)?,
                zone,
            )
        })
}

fn parse(f: &Invocation, result: &DataType) -> Result<Typed> {
    if f.arguments.len() == 1 || f.type_of(0).is_temporal() {
        return if f.name.starts_with("try_") {
            f.at(0).try_cast(result)
        } else {
            f.at(0).cast(result)
        };
    }
    let timestamps = if let Timestamp(TimeUnit::Microsecond, _) = result {
        result.clone()
    } else {
        f.timestamp()
    };
    let kernel = Kernel::with(
        &f.name,
        timestamps,
        Pattern::new(&f.literal_text(1)?)?,
        |pattern, call| {
            let zone = call.zone();
            call.each(|(text, spelled): (&str, &str)| {
            pattern.parse(text, &zone).ok_or_else(|| {
                format!("'{text}' is no date of the pattern {spelled}; try_to_timestamp gives a null instead")
            })
        })
        },
    );
    kernel.call([f.at(0).cast(&STRING)?, f.at(1)]).cast(result)
}

fn make_date(year: i64, month: i64, day: i64) -> Result<NaiveDate, String> {
    let made = || {
        NaiveDate::from_ymd_opt(
            year.try_into().ok()?,
            month.try_into().ok()?,
            day.try_into().ok()?,
        )
    };
    made().ok_or_else(|| format!("there is no date {year}-{month}-{day}"))
}

fn next_day(day: NaiveDate, name: &str) -> Result<Option<NaiveDate>, String> {
    let by_two_letters = || {
        (0..7)
            .filter_map(|number| Weekday::try_from(number).ok())
            .find(|known| known.to_string()[..2].eq_ignore_ascii_case(name))
    };
    let wanted = name
        .parse()
        .ok()
        .or_else(by_two_letters)
        .ok_or_else(|| format!("'{name}' is no day of the week"))?;
    Ok(day.checked_add_days(Days::new(
        u64::from(wanted.days_since(day.weekday().succ())) + 1,
    )))
}

fn first_day(day: NaiveDate, unit: &str) -> Option<NaiveDate> {
    match unit {
        "year" | "yyyy" | "yy" => day.with_ordinal(1),
        "quarter" => NaiveDate::from_ymd_opt(day.year(), day.quarter() * 3 - 2, 1),
        "month" | "mm" | "mon" => day.with_day(1),
        "week" => day.week(Weekday::Mon).checked_first_day(),
        _ => None,
    }
}

fn truncate(at: Moment, unit: &str) -> Option<Moment> {
    let since_midnight = (at.time() - NaiveTime::MIN).num_microseconds()?;
    let length = match unit {
        "hour" => 3_600_000_000,
        "minute" => 60_000_000,
        "second" => 1_000_000,
        "millisecond" => 1000,
        "microsecond" => 1,
        "day" | "dd" => return at_local(&at.timezone(), at.date_naive().into()),
        _ => return at_local(&at.timezone(), first_day(at.date_naive(), unit)?.into()),
    };
    at.checked_sub_signed(TimeDelta::microseconds(since_midnight % length))
}

fn month_number(day: NaiveDate) -> i64 {
    i64::from(day.year()) * 12 + i64::from(day.month())
}

/// Whole if both are on the same day of the month, or on its last. Otherwise a month has 31 days.
fn months_between(a: Moment, b: Moment, is_rounded: bool) -> Option<f64> {
    let months = (month_number(a.date_naive()) - month_number(b.date_naive())) as f64;
    let is_last = |at: Moment| at.day() == u32::from(at.num_days_in_month());
    if a.day() == b.day() || (is_last(a) && is_last(b)) {
        return Some(months);
    }
    // The time of day is what has passed since midnight, which is not what the clock shows on the
    // day that it changes.
    let seconds = |at: Moment| {
        let midnight = at_local(&at.timezone(), at.date_naive().into())?;
        Some(i64::from(at.day()) * 86_400 + (at - midnight).num_seconds())
    };
    let months = months + (seconds(a)? - seconds(b)?) as f64 / (31.0 * 86_400.0);
    Some(if is_rounded {
        (months * 1e8).round() / 1e8
    } else {
        months
    })
}

/// As in Java, the last day counts only once the start's time of day has come.
fn whole_months(start: NaiveDateTime, end: NaiveDateTime) -> Option<i64> {
    let first = start.date();
    let last = end.date();
    let last = if last > first && end.time() < start.time() {
        last.pred_opt()?
    } else if last < first && end.time() > start.time() {
        last.succ_opt()?
    } else {
        last
    };
    let place = |day: NaiveDate| month_number(day) * 32 + i64::from(day.day());
    Some((place(last) - place(first)) / 32)
}
