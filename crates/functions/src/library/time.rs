//! Functions of dates and timestamps.

use std::str::FromStr;

use arrow::{
    array::ArrayRef,
    datatypes::{
        DataType::{self, *},
        TimeUnit,
    },
};
use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, Weekday};
use datafusion_common::{Result as Computed, ScalarValue};

use super::{
    Entry, Invocation, clock_times::time_as_timestamp, date_patterns::Pattern, int, latest::Latest,
};
use crate::{
    Result,
    semantics::{
        Arithmetic::*, Call, Civil, Kernel, Moment, OUT_OF_RANGE, Typed, Tz, WallClock, add_months,
        at_local, interval,
    },
    types::{DAYS, MICROS, MONTHS, NTZ, STRING, TIME, UTC, stored},
};

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(super) const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub(super) const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub(super) const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

/// The [`Entry`] of a function that gives one part of a date or a timestamp, as an `INT`. Its
/// parameter is of the kind `$kind`, and is read as a `$type`.
macro_rules! part {
    ($names:literal, $kind:literal, $type:ty, $compute:expr) => {
        ($names, $kind, |f| {
            let value = time_as_timestamp(f.arg(0));
            f.with_arguments([value])
                .kernel(Int32, |call| call.each::<$type, i32>($compute))
        })
    };
}

pub(super) const ALL: &[Entry] = &[
    ("now current_timestamp", "", |f| {
        let micros = f.setting.clock.read();
        let now = ScalarValue::TimestampMicrosecond(Some(micros), Some(f.setting.zone));
        Ok(Typed::literal(now))
    }),
    ("current_date curdate", "", |f| {
        f.call("now", [])?.cast(&Date32)
    }),
    ("localtimestamp", "", |f| f.call("now", [])?.cast(&NTZ)),
    ("current_timezone", "", |f| {
        let zone: &str = &f.setting.zone;
        Ok(Typed::text(if zone == UTC { "UTC" } else { zone }))
    }),
    part!("year", "date", Civil, |date| date.year),
    part!("quarter", "date", Civil, |date| date.month.div_ceil(3)
        as i32),
    part!("month", "date", Civil, |date| date.month as i32),
    part!("day dayofmonth", "date", Civil, |date| date.day as i32),
    part!("dayofyear", "date", NaiveDate, |day| day.ordinal() as i32),
    part!("dayofweek", "date", NaiveDate, |day| {
        day.weekday().number_from_sunday() as i32
    }),
    part!("weekday", "date", NaiveDate, |day| {
        day.weekday().num_days_from_monday() as i32
    }),
    part!("weekofyear", "date", NaiveDate, |day| {
        day.iso_week().week() as i32
    }),
    part!("unix_date", "date", i32, |days| days),
    part!("#yearofweek", "date", NaiveDate, |day| day
        .iso_week()
        .year()),
    part!("#dow_iso", "date", NaiveDate, |day| {
        day.weekday().number_from_monday() as i32
    }),
    part!("hour", "timestamp or time", WallClock, |at| at.hour()
        as i32),
    part!("minute", "timestamp or time", WallClock, |at| at.minute()
        as i32),
    part!("second", "timestamp or time", WallClock, |at| at.second()
        as i32),
    ("dayname", "timestamp", |f| {
        f.call("date_format", [f.arg(0), Typed::text("EEE")])
    }),
    ("monthname", "timestamp", |f| {
        f.call("date_format", [f.arg(0), Typed::text("MMM")])
    }),
    ("date_part datepart extract", "string, any", extract),
    ("date_add dateadd", "date, int", |f| {
        Add.apply(f.arg(0), f.arg(1), &f.setting.zone)
    }),
    ("date_sub", "date, int", |f| {
        Subtract.apply(f.arg(0), f.arg(1), &f.setting.zone)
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
        f.with_defaults(2, [Typed::literal(true)])
            .kernel(Float64, |call| {
                call.each(|(a, b, is_rounded): (Moment, Moment, bool)| {
                    months_between(a, b, is_rounded)
                })
            })
    }),
    ("timestampadd", "string, int, timestamp", timestamp_add),
    (
        "timestampdiff timediff",
        "string, instant, instant",
        timestamp_diff,
    ),
    ("trunc", "date, string", |f| {
        f.kernel(Date32, |call| {
            let mut periods = Latest::new();
            call.each(|(day, name): (NaiveDate, &str)| {
                periods.get(name, Period::named).as_ref()?.first_day(day)
            })
        })
    }),
    ("date_trunc", "string, instant", |f| {
        f.clone().kernel(f.timestamp(), date_trunc)
    }),
    ("date_from_unix_date", "int", |f| {
        let epoch = Typed::literal(ScalarValue::Date32(Some(0)));
        Add.apply(epoch, f.arg(0), &f.setting.zone)
    }),
    ("unix_seconds", "instant", |f| f.arg(0).cast(&Int64)),
    ("unix_millis", "instant", |f| {
        f.kernel(Int64, |call| {
            call.each(|micros: i64| micros.div_euclid(1000))
        })
    }),
    ("unix_micros", "instant", |f| {
        f.kernel(Int64, |call| call.each(|micros: i64| micros))
    }),
    ("timestamp_seconds", "number", timestamp_seconds),
    ("timestamp_millis", "int", |f| {
        let micros = Multiply.apply(f.arg(0), int(1000), &f.setting.zone)?;
        f.call("timestamp_micros", [micros])
    }),
    ("timestamp_micros", "int", |f| {
        f.clone()
            .kernel(f.timestamp(), |call| call.each(|micros: i64| micros))
    }),
    ("date_format", "instant or time, string", date_format),
    ("from_unixtime", "int, string?", |f| {
        let f = f.with_defaults(1, [Typed::text(DEFAULT_PATTERN)]);
        f.call("date_format", [f.arg(0).cast(&f.timestamp())?, f.arg(1)])
    }),
    (
        "to_timestamp to_timestamp_ltz try_to_timestamp",
        "any, string?",
        |f| parse(&f, &f.timestamp()),
    ),
    ("to_timestamp_ntz", "any, string?", |f| parse(&f, &NTZ)),
    ("to_date try_to_date", "any, string?", |f| {
        parse(&f, &Date32)
    }),
    (
        "unix_timestamp to_unix_timestamp",
        "any?, string?",
        unix_timestamp,
    ),
    ("from_utc_timestamp", "instant, string", from_utc_timestamp),
    ("to_utc_timestamp", "instant, string", to_utc_timestamp),
    ("convert_timezone", "string, any, any?", convert_timezone),
];

/// `timestampadd(unit, count, timestamp)`: the timestamp so many units later.
fn timestamp_add(f: Invocation) -> Result<Typed> {
    let zone = &f.setting.zone;
    let unit = Unit::named_in(&f)?;
    let count = Multiply.apply(f.arg(1), unit.length, zone)?;
    if unit.interval_type != MICROS {
        return Add.apply(f.arg(2), count.counted(&unit.interval_type, false), zone);
    }
    // Hours and shorter units pass in real time, however many days they make.
    let start = f.arg(2);
    let result = f.type_of(2);
    f.with_arguments([start, count]).kernel(result, |call| {
        call.each(|(at, micros): (i64, i64)| at.checked_add(micros).ok_or(OUT_OF_RANGE))
    })
}

/// `timestampdiff(unit, start, end)`: how many whole units lie between two instants.
fn timestamp_diff(f: Invocation) -> Result<Typed> {
    let zone = &f.setting.zone;
    let unit = Unit::named_in(&f)?;
    let elapsed = if unit.interval_type == MONTHS {
        let kernel = Kernel::new("whole_months", Int64, |call| {
            call.each(|(a, b): (Moment, Moment)| whole_months(a.naive_local(), b.naive_local()))
        });
        kernel.call([f.arg(1), f.arg(2)])
    } else {
        Subtract.apply(f.arg(2), f.arg(1), zone)?.count()?
    };
    IntegerDivide.apply(elapsed, unit.length, zone)
}

/// A unit of `timestampadd` and `timestampdiff`.
struct Unit {
    /// The stored type of the intervals that count this unit.
    interval_type: DataType,
    /// The unit's length, in months or in microseconds.
    length: Typed,
}

impl Unit {
    /// The unit that a call's first argument names.
    fn named_in(f: &Invocation) -> Result<Self> {
        let one = match &*f.literal_text(0)?.to_lowercase() {
            "quarter" => interval("3 months")?,
            "dayofyear" => interval("1 day")?,
            unit => interval(&format!("1 {unit}"))?,
        };
        Ok(Self {
            interval_type: stored(&one.data_type),
            length: one.count()?,
        })
    }
}

/// `timestamp_seconds`. Unlike a cast, it gives a null for a NaN or an infinity.
fn timestamp_seconds(f: Invocation) -> Result<Typed> {
    let kernel = Kernel::new("is_finite", Boolean, |call| call.each(f64::is_finite));
    let is_finite = kernel.call([f.arg(0).cast(&Float64)?]);
    let instant = f.arg(0).cast(&f.timestamp())?;
    if f.type_of(0).is_floating() {
        Typed::case([(is_finite, instant)], Typed::null())
    } else {
        Ok(instant)
    }
}

/// The pattern in the second argument, if that is the same text for all rows.
fn constant_pattern(f: &Invocation) -> Result<Option<Pattern>> {
    f.folded(1)?.as_text().map(Pattern::new).transpose()
}

/// A pattern that one row gives.
fn pattern_of_row(text: &str) -> Result<Pattern, String> {
    Pattern::new(text).map_err(|error| error.to_string())
}

/// `date_format(instant, pattern)`.
fn date_format(mut f: Invocation) -> Result<Typed> {
    const ONLY_TIMES: &str = "writes a TIME only by its hours, minutes and seconds";
    let is_time = f.type_of(0) == TIME;
    f.arguments[0] = time_as_timestamp(f.arg(0));
    let Some(pattern) = constant_pattern(&f)? else {
        let kernel = Kernel::with(&f.name, STRING, is_time, |&is_time, call| {
            let mut patterns = Latest::new();
            call.each_text(|(at, pattern): (Moment, &str), text| {
                let pattern = patterns.get(pattern, pattern_of_row).as_ref()?;
                if is_time && !pattern.has_only_times() {
                    return Err(format!("date_format {ONLY_TIMES}"));
                }
                pattern.write(text, &at);
                Ok(())
            })
        });
        return Ok(kernel.call(f.arguments));
    };
    if is_time && !pattern.has_only_times() {
        return f.refuse(ONLY_TIMES);
    }
    if pattern.has_only_dates() {
        // Dates repeat where instants do not, and each is then written only once.
        let kernel = Kernel::with(&f.name, STRING, pattern, |pattern, call| {
            let utc = call.zone();
            call.each_text(|day: NaiveDate, text| {
                let midnight = NaiveDateTime::from(day).and_utc();
                pattern.write(text, &midnight.with_timezone(&utc));
            })
        });
        return Ok(kernel.call([f.arg(0).cast(&Date32)?, f.arg(1)]));
    }
    let kernel = Kernel::with(&f.name, STRING, pattern, |pattern, call| {
        call.each_text(|at: Moment, text| pattern.write(text, &at))
    });
    Ok(kernel.call(f.arguments))
}

/// `unix_timestamp(value, pattern)`: the seconds from 1970 to that value, or to `now()`.
fn unix_timestamp(mut f: Invocation) -> Result<Typed> {
    if f.arguments.is_empty() {
        f.arguments = vec![f.call("now", [])?];
    }
    let f = f.with_defaults(1, [Typed::text(DEFAULT_PATTERN)]);
    let instant = parse(&f, &f.timestamp())?;
    let micros = f.call("unix_micros", [instant])?;
    // Unlike a cast, this division rounds towards zero.
    IntegerDivide.apply(micros, int(MICROS_PER_SECOND), &f.setting.zone)
}

/// `from_utc_timestamp(instant, zone)`: what the zone's clocks show then, taken as a time in UTC.
fn from_utc_timestamp(f: Invocation) -> Result<Typed> {
    let result = f.timestamp();
    f.kernel(result, |call| {
        let mut zones = Latest::new();
        call.each(|(at, name): (Moment, &str)| {
            zones.get(name, Tz::from_str).clone().map(|zone| {
                let local = at.with_timezone(&zone).naive_local();
                local.and_utc().timestamp_micros()
            })
        })
    })
}

/// `to_utc_timestamp(instant, zone)`: when the zone's clocks show the instant's time in UTC.
fn to_utc_timestamp(f: Invocation) -> Result<Typed> {
    let result = f.timestamp();
    f.kernel(result, |call| {
        let mut zones = Latest::new();
        call.each(|(at, name): (Moment, &str)| {
            zones
                .get(name, Tz::from_str)
                .clone()
                .map(|zone| at_local(&zone, at.naive_utc()))
        })
    })
}

/// `convert_timezone(from, to, local)`: what the clocks of one zone show when those of another show
/// `local`. Without `from`, that is the query's zone.
fn convert_timezone(mut f: Invocation) -> Result<Typed> {
    if f.arguments.len() == 2 {
        f.arguments.insert(0, f.call("current_timezone", [])?);
    }
    let arguments = [f.arg(0), f.arg(1).cast(&STRING)?, f.arg(2).cast(&NTZ)?];
    f.with_arguments(arguments).kernel(NTZ, |call| {
        let (mut sources, mut targets) = (Latest::new(), Latest::new());
        call.each(|(from, to, local): (&str, &str, Moment)| {
            let from = sources.get(from, Tz::from_str).clone();
            let to = targets.get(to, Tz::from_str).clone();
            from.and_then(|from| {
                let at = at_local(&from, local.naive_utc());
                let to = to?;
                Ok(at.map(|at| {
                    at.with_timezone(&to)
                        .naive_local()
                        .and_utc()
                        .timestamp_micros()
                }))
            })
        })
    })
}

/// `extract(field, value)`: one part of a date, a timestamp or an interval.
fn extract(f: Invocation) -> Result<Typed> {
    let Some(field) = f.literal_text_or_null(0)?.map(|field| field.to_lowercase()) else {
        return Typed::null().cast(&Float64);
    };
    let Some(function) = function_for_field(&field) else {
        return f.refuse(&format!(
            "knows year, quarter, month, week, day, dow, doy, hour, minute and second, \
             and not {field}"
        ));
    };
    if function == "second" {
        return extract_seconds(f);
    }

    // For an interval: the length of the field's unit, and how many of those make the next unit.
    let value = f.arg(1);
    let (length, cycle) = match (&stored(&value.data_type), function) {
        (&MONTHS, "year") => (12, None),
        (&MONTHS, "month") => (1, Some(12)),
        (&DAYS | &MICROS, "day") => (MICROS_PER_DAY, None),
        (&MICROS, "hour") => (MICROS_PER_HOUR, Some(24)),
        (&MICROS, "minute") => (MICROS_PER_MINUTE, Some(60)),
        _ => return f.call(function, [value]),
    };
    let zone = &f.setting.zone;
    let units = IntegerDivide.apply(value.count()?, int(length), zone)?;
    let part = Remainder.apply(units, int(cycle.unwrap_or(i64::MAX)), zone)?;
    part.cast(if cycle.is_some() { &Int8 } else { &Int32 })
}

/// The name of the function that gives a field of `extract`. The field may be in the plural.
fn function_for_field(field: &str) -> Option<&'static str> {
    let singular = match field.strip_suffix('s') {
        Some("") | None => field,
        Some(singular) => singular,
    };
    Some(match singular {
        "year" | "y" | "yr" => "year",
        "quarter" | "qtr" => "quarter",
        "month" | "mon" => "month",
        "week" | "w" => "weekofyear",
        "day" | "d" => "day",
        "yearofweek" => "#yearofweek",
        "dayofweek" | "dow" => "dayofweek",
        "dayofweek_iso" | "dow_iso" => "#dow_iso",
        "doy" => "dayofyear",
        "hour" | "h" | "hr" => "hour",
        "minute" | "m" | "min" => "minute",
        "second" | "s" | "sec" => "second",
        _ => return None,
    })
}

/// `extract('second', value)`, which is a decimal that has the microseconds too.
fn extract_seconds(f: Invocation) -> Result<Typed> {
    let value = time_as_timestamp(f.arg(1));
    let micros = if stored(&value.data_type) == MICROS {
        Remainder.apply(value.count()?, int(MICROS_PER_MINUTE), &f.setting.zone)?
    } else {
        // A zone's offset may count seconds.
        let local = if value.data_type == NTZ {
            value
        } else {
            value.cast(&f.timestamp())?
        };
        let kernel = Kernel::new("micros_of_minute", Int64, |call| {
            call.each(|shown: WallClock| shown.micros_of_day() % MICROS_PER_MINUTE)
        });
        kernel.call([local])
    };
    f.with_arguments([micros]).kernel(Decimal128(8, 6), |call| {
        call.each(|micros: i64| i128::from(micros))
    })
}

/// `to_timestamp` and its kin: reads the first argument by the pattern in the second. It is a cast
/// if there is no pattern, or if the value is of a temporal type already.
fn parse(f: &Invocation, result: &DataType) -> Result<Typed> {
    if f.arguments.len() == 1 || f.type_of(0).is_temporal() {
        return if f.is_try() {
            f.arg(0).try_cast(result)
        } else {
            f.arg(0).cast(result)
        };
    }

    let timestamp_type = if let Timestamp(TimeUnit::Microsecond, _) = result {
        result.clone()
    } else {
        f.timestamp()
    };
    let constant = constant_pattern(f)?;
    let kernel = Kernel::with(&f.name, timestamp_type, constant, |constant, call| {
        let zone = call.zone();
        let mut patterns = Latest::new();
        call.each(|(text, pattern_text): (&str, &str)| {
            let pattern = match constant {
                Some(pattern) => pattern,
                None => patterns.get(pattern_text, pattern_of_row).as_ref()?,
            };
            pattern.parse(text, &zone).ok_or_else(|| {
                format!(
                    "'{text}' is no date of the pattern {pattern_text}; \
                 try_to_timestamp gives a null instead"
                )
            })
        })
    });
    kernel
        .call([f.arg(0).cast(&STRING)?, f.arg(1)])
        .cast(result)
}

/// The first date after `day` that is the weekday of this `name`, of which two letters are enough.
fn next_day(day: NaiveDate, name: &str) -> Result<Option<NaiveDate>, String> {
    let by_two_letters = || {
        (0..7)
            .filter_map(|number| Weekday::try_from(number).ok())
            .find(|weekday| weekday.to_string()[..2].eq_ignore_ascii_case(name))
    };
    let wanted = name
        .parse()
        .ok()
        .or_else(by_two_letters)
        .ok_or_else(|| format!("'{name}' is no day of the week"))?;
    let days_ahead = u64::from(wanted.days_since(day.weekday().succ())) + 1;
    Ok(day.checked_add_days(Days::new(days_ahead)))
}

/// A span of the calendar or of the clock, to whose start a value can be truncated.
#[derive(Clone, Copy)]
enum Period {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    /// A part of a day, with its length in microseconds.
    Shorter(i64),
}

impl Period {
    fn named(name: &str) -> Option<Self> {
        Some(match &*name.to_lowercase() {
            "year" | "yyyy" | "yy" => Self::Year,
            "quarter" => Self::Quarter,
            "month" | "mm" | "mon" => Self::Month,
            "week" => Self::Week,
            "day" | "dd" => Self::Day,
            "hour" => Self::Shorter(MICROS_PER_HOUR),
            "minute" => Self::Shorter(MICROS_PER_MINUTE),
            "second" => Self::Shorter(MICROS_PER_SECOND),
            "millisecond" => Self::Shorter(1000),
            "microsecond" => Self::Shorter(1),
            _ => return None,
        })
    }

    /// The first day of the period that holds `day`. `None` for a period that is shorter than a week.
    #[inline]
    fn first_day(self, day: NaiveDate) -> Option<NaiveDate> {
        match self {
            Self::Year => day.with_ordinal(1),
            Self::Quarter => NaiveDate::from_ymd_opt(day.year(), day.quarter() * 3 - 2, 1),
            Self::Month => day.with_day(1),
            Self::Week => day.week(Weekday::Mon).checked_first_day(),
            Self::Day | Self::Shorter(_) => None,
        }
    }
}

/// The kernel of `date_trunc(period, instant)`, which gives a null for an unknown period.
fn date_trunc(call: &Call) -> Computed<ArrayRef> {
    let zone = call.zone();
    let mut periods = Latest::new();
    call.with_repeated(1)
        .each(|(name, shown, instant): (&str, WallClock, i64)| {
            let midnight = match (*periods.get(name, Period::named))? {
                // This stays on its side of a change of the clocks.
                Period::Shorter(length) => return Some(instant - shown.micros_of_day() % length),
                Period::Day => shown.midnight_before(0),
                Period::Month => shown.midnight_before(Civil::of(shown.days()).day - 1),
                period => WallClock::midnight(period.first_day(shown.date())?),
            };
            midnight.instant_in(&zone)
        })
}

/// A number for the month of `day`, which grows by one from each month to the next.
fn month_number(day: NaiveDate) -> i64 {
    i64::from(day.year()) * 12 + i64::from(day.month())
}

/// The months from `b` to `a`. They are whole if both are on the same day of the month, or on its
/// last. Otherwise a month has 31 days.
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

/// The whole months from `start` to `end`. As in Java, the last day counts only once the start's
/// time of day has come.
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
    // A month counts as 32 days, so the division drops a month that is not whole.
    let place = |day: NaiveDate| month_number(day) * 32 + i64::from(day.day());
    Some((place(last) - place(first)) / 32)
}
