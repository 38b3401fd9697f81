//! Arithmetic on dates, timestamps and intervals. Days and months are added on the zone's clock,
//! and the rest in real time.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::{
        DataType::{self, *},
        Int64Type, TimeUnit,
    },
};
use chrono::{DateTime, Months, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion_common::{Result as Computed, exec_err};

use super::{
    Arithmetic::{self, *},
    Call, Kernel, Typed, Tz, WallClock, common_type, intervals, retyped,
    rows::CALENDAR,
    unify,
};
use crate::{
    Result,
    types::{
        CALENDAR_INTERVAL, DAYS, IntervalRange, MICROS, MONTHS, STRING, TIME, Zone, stored,
        timestamp,
    },
};

/// An instant, with the zone whose clock it is read on.
pub type Moment = DateTime<Tz>;

/// A second, in microseconds.
pub(super) const SECOND: i64 = 1_000_000;
/// A day, in microseconds.
pub(super) const DAY: i64 = 86_400 * SECOND;
pub const OUT_OF_RANGE: &str = "overflow: a date or an interval is out of range";

/// The instant at which the clocks of `zone` show `local`.
///
/// A time that the clocks show twice is the earlier one, and one that they skip is moved on by the
/// length of the gap.
pub fn at_local(zone: &Tz, local: NaiveDateTime) -> Option<Moment> {
    if zone.fixed_micros() == Some(0) {
        return Some(zone.from_utc_datetime(&local));
    }
    if let Some(moment) = zone.from_local_datetime(&local).earliest() {
        return Some(moment);
    }
    let day_before = local.checked_sub_signed(TimeDelta::days(1))?;
    let offset_before_gap = zone.offset_from_utc_datetime(&day_before).fix();
    Some(zone.from_utc_datetime(&local.checked_sub_offset(offset_before_gap)?))
}

/// Moves `day` by a number of months, to the month's last day if the month is too short.
pub fn add_months(day: NaiveDate, months: i64) -> Result<NaiveDate, &'static str> {
    let count = u32::try_from(months.unsigned_abs()).or(Err(OUT_OF_RANGE))?;
    let moved = if months < 0 {
        day.checked_sub_months(Months::new(count))
    } else {
        day.checked_add_months(Months::new(count))
    };
    moved.ok_or(OUT_OF_RANGE)
}

impl Arithmetic {
    /// Applies the operator where an operand is a date, a timestamp or an interval. `name` is the
    /// kernel's. Gives `None` if the operator is not defined for the operands' types.
    pub(super) fn on_times(
        self,
        name: &str,
        left: Typed,
        right: Typed,
        zone: &Zone,
    ) -> Result<Option<Typed>> {
        let types = [&left.data_type, &right.data_type];
        if types.contains(&&TIME) {
            return self.on_times_of_day(name, left, right);
        }
        if types.contains(&&CALENDAR_INTERVAL) && !types.contains(&&Null) {
            return self.on_calendar_intervals(name, left, right, zone);
        }

        let has_null = left.data_type == Null || right.data_type == Null;
        let is_try = name.starts_with("try_");

        Ok(Some(match self {
            Add if is_point(&right) && !is_point(&left) => {
                return self.on_times(name, right, left, zone);
            }
            Multiply if is_span(&right) && is_number(&left) => {
                return self.on_times(name, right, left, zone);
            }
            // Spark takes the null for an interval of hours.
            Add if has_null && left.data_type == Date32 => Typed::null().cast(&timestamp(zone))?,
            Add if has_null => {
                Typed::null().cast(&common_type(&left.data_type, &right.data_type)?)?
            }
            Subtract if has_null => {
                let (operands, _) = unify(vec![left, right])?;
                return self.on_times(name, operands[0].clone(), operands[1].clone(), zone);
            }
            Add | Subtract if left.data_type == STRING && is_span(&right) => self
                .shift(name, left.cast(&timestamp(zone))?, right, zone)?
                .cast(&STRING)?,
            Add | Subtract if left.data_type == Date32 && right.data_type.is_integer() => {
                self.shift(name, left, right, zone)?
            }
            Add | Subtract if is_point(&left) && is_span(&right) => {
                self.shift(name, left, right, zone)?
            }
            Subtract if is_point(&left) && is_point(&right) => difference(name, left, right)?,
            Add | Subtract | Divide | IntegerDivide if is_span(&left) && is_span(&right) => {
                let shared = common_type(&left.data_type, &right.data_type)?;
                let result = self.plan(left.count()?, right.count()?, zone, is_try)?;
                if matches!(self, Divide | IntegerDivide) {
                    result
                } else {
                    result.counted(&shared, is_try)
                }
            }
            Multiply | Divide
                if is_number(&right)
                    && let Some(range) = IntervalRange::of(&left.data_type) =>
            {
                let count = self.scaled_count(name, left, right, zone)?;
                count.counted(&range.widest(), is_try)
            }
            _ => return Ok(None),
        }))
    }

    /// Multiplies or divides the months or microseconds of an interval, and rounds to a `BIGINT`.
    fn scaled_count(self, name: &str, span: Typed, factor: Typed, zone: &Zone) -> Result<Typed> {
        let is_try = name.starts_with("try_");
        let count = span.count()?.cast(&Decimal128(20, 0))?;
        let factor = if matches!(factor.data_type, Null | STRING) {
            factor.cast(&Float64)?
        } else {
            factor
        };

        let rounded = if factor.data_type.is_floating() {
            let scaled = self.plan(count, factor, zone, is_try)?;
            Kernel::new("round", Float64, |call| call.each(f64::round)).call([scaled])
        } else {
            // Exact numbers are multiplied and divided exactly, and then rounded.
            let exact = common_type(&Decimal128(1, 0), &factor.data_type)?;
            self.exactly(name, count, factor.cast(&exact)?, Decimal128(38, 0))
        };
        if is_try {
            rounded.try_cast(&Int64)
        } else {
            rounded.cast(&Int64)
        }
    }

    /// Moves a date or a timestamp forward or back by `span`: an interval, or a number of days.
    fn shift(self, name: &str, point: Typed, span: Typed, zone: &Zone) -> Result<Typed> {
        let span_type = stored(&span.data_type);
        let point = if point.data_type == Date32 && span_type == MICROS {
            point.cast(&timestamp(zone))?
        } else {
            point.in_micros()?
        };
        let mut count = if span_type.is_integer() {
            span.cast(&Int64)?
        } else {
            span.count()?
        };
        if self == Subtract {
            count = count.negative(zone)?;
        }

        let prefix = if name.starts_with("try_") { "try_" } else { "" };
        let result = &point.data_type;
        let kernel = |unit, run| Kernel::new(&format!("{prefix}plus_{unit}"), result.clone(), run);
        let kernel = match (result, span_type) {
            (Date32, MONTHS) => kernel("months", date_plus_months),
            (Date32, DAYS) => kernel("interval", date_plus_micros),
            (Date32, _) => kernel("days", date_plus_days),
            (_, MONTHS) => kernel("months", timestamp_plus_months),
            _ => kernel("interval", timestamp_plus_micros),
        };
        Ok(kernel.call([point, count]))
    }
}

/// Whether `value` is an interval of months or of microseconds.
fn is_span(value: &Typed) -> bool {
    IntervalRange::of(&value.data_type).is_some()
}

/// Whether `value` can stand for a number.
fn is_number(value: &Typed) -> bool {
    value.data_type.is_numeric() || matches!(value.data_type, Null | STRING)
}

/// Whether `value` can stand for a point in time.
fn is_point(value: &Typed) -> bool {
    matches!(value.data_type, Date32 | Timestamp(..) | STRING)
}

/// The interval from `right` to `left`, which are dates or timestamps.
fn difference(name: &str, left: Typed, right: Typed) -> Result<Typed> {
    let (operands, shared) = unify(vec![left, right])?;
    if shared == Date32 {
        Kernel::new(name, MICROS, date_minus_date)
            .call(operands)
            .cast(&DAYS)
    } else {
        Ok(Kernel::new(name, MICROS, timestamp_minus_timestamp).call(operands))
    }
}

fn date_minus_date(call: &Call) -> Computed<ArrayRef> {
    call.each(|(a, b): (i32, i32)| {
        let days = i64::from(a) - i64::from(b);
        days.checked_mul(DAY).ok_or(OUT_OF_RANGE)
    })
}

fn timestamp_minus_timestamp(call: &Call) -> Computed<ArrayRef> {
    call.each(|(a, b): (WallClock, WallClock)| a.0.checked_sub(b.0).ok_or(OUT_OF_RANGE))
}

fn date_plus_months(call: &Call) -> Computed<ArrayRef> {
    call.each(|(day, months): (NaiveDate, i64)| add_months(day, months))
}

fn date_plus_micros(call: &Call) -> Computed<ArrayRef> {
    call.each(|(day, micros): (i32, i64)| {
        i32::try_from(i64::from(day) + micros / DAY).or(Err(OUT_OF_RANGE))
    })
}

fn date_plus_days(call: &Call) -> Computed<ArrayRef> {
    call.each(|(day, days): (i32, i64)| {
        i32::try_from(days.saturating_add(day.into())).or(Err(OUT_OF_RANGE))
    })
}

fn timestamp_plus_months(call: &Call) -> Computed<ArrayRef> {
    let zone = call.zone();
    call.each(|(shown, months): (WallClock, i64)| {
        let midnight = WallClock::midnight(add_months(shown.date(), months)?);
        WallClock(midnight.0 + shown.micros_of_day())
            .instant_in(&zone)
            .ok_or(OUT_OF_RANGE)
    })
}

fn timestamp_plus_micros(call: &Call) -> Computed<ArrayRef> {
    if call.zone().fixed_micros().is_some() {
        return call.each(|(at, micros): (i64, i64)| {
            at.checked_add(micros)
                .filter(|sum| CALENDAR.contains(sum))
                .ok_or(OUT_OF_RANGE)
        });
    }
    call.each(|(at, micros): (Moment, i64)| add_micros(at, micros).ok_or(OUT_OF_RANGE))
}

/// Adds the whole days among `micros` on the zone's clock, and the rest in real time.
fn add_micros(at: Moment, micros: i64) -> Option<Moment> {
    let days = micros / DAY;
    let on_day = if days == 0 {
        at
    } else {
        let local = at.naive_local().checked_add_signed(TimeDelta::days(days))?;
        at_local(&at.timezone(), local)?
    };
    on_day.checked_add_signed(TimeDelta::microseconds(micros % DAY))
}

impl Typed {
    /// An interval's months, or its microseconds.
    pub fn count(self) -> Result<Self> {
        if IntervalRange::of(&self.data_type).is_none() {
            return self.cast(&MICROS)?.count();
        }
        let kernel = Kernel::new("count_of", Int64, |call| {
            let spans = call.array(0)?;
            if *spans.data_type() == MICROS {
                return retyped(&spans, &Int64);
            }
            call.rows(|row| {
                spans
                    .is_valid(row)
                    .then(|| intervals::count_at(&spans, row).ok_or(OUT_OF_RANGE))
            })
        });
        Ok(kernel.call([self]))
    }

    /// The interval of this many months or microseconds, which are a `BIGINT`.
    pub fn counted(self, interval: &DataType, is_try: bool) -> Self {
        let name = if is_try {
            "try_interval_of"
        } else {
            "interval_of"
        };
        let kernel = Kernel::new(name, interval.clone(), |call| {
            let counts = call.array(0)?;
            let range = IntervalRange::of(&call.result).expect("it gives intervals");
            let spans = intervals::from_counts(counts.as_primitive::<Int64Type>().iter(), range);
            if spans.null_count() > counts.null_count() {
                exec_err!("{OUT_OF_RANGE}")
            } else {
                Ok(spans)
            }
        });
        kernel.call([self])
    }

    /// A timestamp without a file's nanoseconds. Anything else is unchanged.
    pub fn in_micros(self) -> Result<Self> {
        let Timestamp(_, zone) = self.data_type.clone() else {
            return Ok(self);
        };
        self.cast(&Timestamp(TimeUnit::Microsecond, zone))
    }
}
