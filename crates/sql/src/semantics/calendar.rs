//! Arithmetic on dates, timestamps and intervals. Days and months are added on the zone's clock, and the rest in real time.

use chrono::{DateTime, Months, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::{
    arrow::{
        array::timezone::Tz,
        datatypes::{DataType::*, IntervalDayTime},
    },
    common::ScalarValue,
};

use super::{
    Arithmetic::{self, *},
    Kernel, Typed, decimal, unify,
};
use crate::{
    Error, Result,
    types::canonical::{DAYS, MICROS, MONTHS, STRING, Zone, timestamp},
};

pub(crate) type Moment = DateTime<Tz>;

pub(super) const SECOND: i64 = 1_000_000;
pub(super) const DAY: i64 = 86_400 * SECOND;
const OUT_OF_RANGE: &str = "overflow: a date or an interval is out of range";

/// A time that the clocks show twice is the earlier one, and one that they skip is moved on by the length of the gap.
pub(crate) fn at_local(zone: &Tz, local: NaiveDateTime) -> Option<Moment> {
    zone.from_local_datetime(&local).earliest().or_else(|| {
        let before = zone.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?).fix();
        Some(zone.from_utc_datetime(&local.checked_sub_offset(before)?))
    })
}

pub(crate) fn add_months(day: NaiveDate, months: i64) -> Result<NaiveDate, &'static str> {
    let count = u32::try_from(months.unsigned_abs()).ok().map(Months::new);
    count
        .and_then(|count| if months < 0 { day.checked_sub_months(count) } else { day.checked_add_months(count) })
        .ok_or(OUT_OF_RANGE)
}

impl Arithmetic {
    /// `None` if it is not defined for these.
    pub(super) fn on_times(self, name: &str, left: Typed, right: Typed, zone: &Zone) -> Result<Option<Typed>> {
        let is_span = |value: &Typed| matches!(value.data_type, MONTHS | DAYS | MICROS);
        let is_number = |value: &Typed| value.data_type.is_numeric();
        let is_point = |value: &Typed| matches!(value.data_type, Date32 | Timestamp(..) | STRING);
        Ok(Some(match self {
            Add if is_point(&right) && !is_point(&left) => return self.on_times(name, right, left, zone),
            Multiply if is_span(&right) && is_number(&left) => return self.on_times(name, right, left, zone),
            Add | Subtract if left.data_type == Null || right.data_type == Null => {
                unify(vec![Typed::null(), if left.data_type == Null { right } else { left }])?.0.swap_remove(0)
            }
            Add | Subtract if left.data_type == STRING && is_span(&right) => {
                self.shift(name, left.cast(&timestamp(zone))?, right, zone)?.cast(&STRING)?
            }
            Add | Subtract if left.data_type == Date32 && right.data_type.is_integer() => {
                self.shift(name, left, right, zone)?
            }
            Add | Subtract if is_point(&left) && is_span(&right) => self.shift(name, left, right, zone)?,
            Subtract if is_point(&left) && is_point(&right) => match unify(vec![left, right])? {
                (days, Date32) => Kernel::new(name, MICROS, |call| {
                    call.each(|(a, b): (i32, i32)| (i64::from(a) - i64::from(b)).checked_mul(DAY).ok_or(OUT_OF_RANGE))
                })
                .call(days)
                .cast(&DAYS)?,
                (moments, _) => Kernel::new(name, MICROS, |call| {
                    call.each(|(a, b): (Moment, Moment)| {
                        (a.naive_local() - b.naive_local()).num_microseconds().ok_or(OUT_OF_RANGE)
                    })
                })
                .call(moments),
            },
            Add | Subtract | Divide if is_span(&left) && is_span(&right) => {
                let (spans, shared) = unify(vec![left, right])?;
                let [left, right] = [&spans[0], &spans[1]].map(|span| span.clone().count());
                let result = self.apply(left?, right?, zone)?;
                if self == Divide { result } else { result.counting(&shared)? }
            }
            Multiply | Divide if is_span(&left) && is_number(&right) => {
                let kind = if left.data_type == MONTHS { MONTHS } else { MICROS };
                let scaled = self.apply(left.count()?, right.cast(&Float64)?, zone)?;
                Kernel::new("round", Float64, |call| call.each(f64::round))
                    .call([scaled])
                    .cast(&Int64)?
                    .counting(&kind)?
            }
            _ => return Ok(None),
        }))
    }

    fn shift(self, name: &str, point: Typed, span: Typed, zone: &Zone) -> Result<Typed> {
        let point = match &point.data_type {
            Date32 if span.data_type == MICROS => point.cast(&timestamp(zone))?,
            _ => point.in_micros()?,
        };
        let (kind, result) = (span.data_type.clone(), point.data_type.clone());
        let count = if kind.is_integer() { span.cast(&Int64)? } else { span.count()? };
        let arguments = [point, if self == Subtract { count.negative(zone)? } else { count }];
        let kernel = |unit, run| {
            Kernel::new(
                &format!("{}plus_{unit}", if name.starts_with("try_") { "try_" } else { "" }),
                result.clone(),
                run,
            )
        };
        let kernel = match (&result, kind) {
            (Date32, MONTHS) => {
                kernel("months", |call| call.each(|(day, months): (NaiveDate, i64)| add_months(day, months)))
            }
            (Date32, DAYS) => kernel("interval", |call| {
                call.each(|(day, micros): (i32, i64)| {
                    i32::try_from(i64::from(day) + micros / DAY).or(Err(OUT_OF_RANGE))
                })
            }),
            (Date32, _) => kernel("days", |call| {
                call.each(|(day, days): (i32, i64)| {
                    i32::try_from(days.saturating_add(day.into())).or(Err(OUT_OF_RANGE))
                })
            }),
            (_, MONTHS) => kernel("months", |call| {
                call.each(|(at, months): (Moment, i64)| {
                    at_local(&at.timezone(), add_months(at.date_naive(), months)?.and_time(at.time()))
                        .ok_or(OUT_OF_RANGE)
                })
            }),
            _ => kernel("interval", |call| {
                call.each(|(at, micros): (Moment, i64)| {
                    let on_day = || {
                        at_local(&at.timezone(), at.naive_local().checked_add_signed(TimeDelta::days(micros / DAY))?)
                    };
                    let on_day = if micros / DAY == 0 { Some(at) } else { on_day() };
                    on_day
                        .and_then(|at| at.checked_add_signed(TimeDelta::microseconds(micros % DAY)))
                        .ok_or(OUT_OF_RANGE)
                })
            }),
        };
        Ok(kernel.call(arguments))
    }
}

impl Typed {
    /// An interval's months, or its microseconds.
    pub fn count(self) -> Result<Self> {
        Ok(match self.data_type {
            MONTHS => Kernel::new("months_of", Int64, |call| call.each(|months: i32| i64::from(months))).call([self]),
            _ => Kernel::new("micros_of", Int64, |call| call.each(|micros: i64| micros)).call([self.cast(&MICROS)?]),
        })
    }

    /// The interval of that many.
    pub fn counting(self, kind: &datafusion::arrow::datatypes::DataType) -> Result<Self> {
        match *kind {
            MONTHS => {
                Ok(Kernel::new("months", MONTHS, |call| call.each(|months: i32| months)).call([self.cast(&Int32)?]))
            }
            _ => Kernel::new("micros", MICROS, |call| call.each(|micros: i64| micros))
                .call([self.cast(&Int64)?])
                .cast(kind),
        }
    }

    /// A timestamp without a file's nanoseconds. Anything else is unchanged.
    pub fn in_micros(self) -> Result<Self> {
        let Timestamp(_, zone) = self.data_type.clone() else { return Ok(self) };
        self.cast(&Timestamp(datafusion::arrow::datatypes::TimeUnit::Microsecond, zone))
    }
}

/// Reads `1 day 2 hours`, `1-6 year to month` or `2 10:30:00 day to second`.
pub(crate) fn interval(text: &str) -> Result<Typed> {
    const UNITS: [(&str, i64); 9] = [
        ("year", 12),
        ("month", 1),
        ("week", 7 * DAY),
        ("day", DAY),
        ("hour", 3600 * SECOND),
        ("minute", 60 * SECOND),
        ("second", SECOND),
        ("millisecond", 1000),
        ("microsecond", 1),
    ];
    let unit = |word: &str| UNITS.iter().position(|(name, _)| *name == word.strip_suffix('s').unwrap_or(word));
    let lower = text.to_lowercase();
    let read = || {
        let words: Vec<&str> = lower.split_whitespace().collect();
        let parts: Vec<(String, usize)> = match &words[..] {
            [values @ .., first, "to", last] => {
                let (values, units) =
                    (values.join(" "), (unit(first)?..=unit(last)?).filter(|&unit| UNITS[unit].0 != "week"));
                let (sign, values) = values.strip_prefix('-').map_or(("", &*values), |rest| ("-", rest));
                let values: Vec<String> = values.split(['-', ' ', ':']).map(|value| format!("{sign}{value}")).collect();
                (values.len() == units.clone().count()).then(|| values.into_iter().zip(units).collect())?
            }
            _ => words.chunks(2).map(|pair| Some((pair[0].to_owned(), unit(pair.get(1)?)?))).collect::<Option<_>>()?,
        };
        let total = parts.iter().try_fold(0_i64, |total, (value, unit)| {
            let (digits, scale) =
                decimal::parse(value).filter(|(_, scale)| *scale == 0 || UNITS[*unit].0 == "second")?;
            total.checked_add(
                decimal::rescale(digits.checked_mul(UNITS[*unit].1.into())?, scale, 0)?.to_i128()?.try_into().ok()?,
            )
        })?;
        let units = || parts.iter().map(|(_, unit)| *unit);
        Some(match (units().min()?, units().max()?) {
            (_, ..2) => ScalarValue::IntervalYearMonth(Some(total.try_into().ok()?)),
            (2.., ..4) => ScalarValue::IntervalDayTime(Some(IntervalDayTime::new((total / DAY) as i32, 0))),
            (2.., _) => ScalarValue::DurationMicrosecond(Some(total)),
            _ => return None,
        })
    };
    let invalid = || {
        Error::Plan(format!(
            "'{text}' is not an interval, such as '1 year 2 months' or '3 days 4 hours'; months and days do not mix"
        ))
    };
    read().map(Typed::literal).ok_or_else(invalid)
}
