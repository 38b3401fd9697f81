//! Arithmetic on dates, timestamps and intervals. Days and months are added on the zone's clock,
//! and the rest in real time.

use chrono::{DateTime, Months, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::{
    arrow::{
        array::{Array, AsArray},
        datatypes::{
            DataType::{self, *},
            Int64Type, TimeUnit,
        },
    },
    common::exec_err,
};

use super::{
    Arithmetic::{self, *},
    Kernel, Typed, Tz, common_type, intervals, unify,
};
use crate::{
    Result,
    types::{
        IntervalRange,
        canonical::{DAYS, MICROS, MONTHS, STRING, Zone, stored, timestamp},
    },
};

pub(crate) type Moment = DateTime<Tz>;

pub(super) const SECOND: i64 = 1_000_000;
pub(super) const DAY: i64 = 86_400 * SECOND;
pub(crate) const OUT_OF_RANGE: &str = "overflow: a date or an interval is out of range";

/// A time that the clocks show twice is the earlier one, and one that they skip is moved on by the
/// length of the gap.
pub(crate) fn at_local(zone: &Tz, local: NaiveDateTime) -> Option<Moment> {
    zone.from_local_datetime(&local).earliest().or_else(|| {
        let before = zone
            .offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?)
            .fix();
        Some(zone.from_utc_datetime(&local.checked_sub_offset(before)?))
    })
}

pub(crate) fn add_months(day: NaiveDate, months: i64) -> Result<NaiveDate, &'static str> {
    let count = u32::try_from(months.unsigned_abs()).ok().map(Months::new);
    count
        .and_then(|count| {
            if months < 0 {
                day.checked_sub_months(count)
            } else {
                day.checked_add_months(count)
            }
        })
        .ok_or(OUT_OF_RANGE)
}

impl Arithmetic {
    /// `None` if it is not defined for these.
    pub(super) fn on_times(
        self,
        name: &str,
        left: Typed,
        right: Typed,
        zone: &Zone,
    ) -> Result<Option<Typed>> {
        let is_span = |value: &Typed| IntervalRange::of(&value.data_type).is_some();
        let is_number = |value: &Typed| {
            value.data_type.is_numeric() || matches!(value.data_type, Null | STRING)
        };
        let is_point = |value: &Typed| matches!(value.data_type, Date32 | Timestamp(..) | STRING);
        let has_null = left.data_type == Null || right.data_type == Null;
        let is_try = name.starts_with("try_");
        let compute = |left, right| {
            if is_try {
                self.tried(left, right, zone)
            } else {
                self.apply(left, right, zone)
            }
        };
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
            Subtract if is_point(&left) && is_point(&right) => match unify(vec![left, right])? {
                (days, Date32) => Kernel::new(name, MICROS, |call| {
                    call.each(|(a, b): (i32, i32)| {
                        (i64::from(a) - i64::from(b))
                            .checked_mul(DAY)
                            .ok_or(OUT_OF_RANGE)
                    })
                })
                .call(days)
                .cast(&DAYS)?,
                (moments, _) => Kernel::new(name, MICROS, |call| {
                    call.each(|(a, b): (Moment, Moment)| {
                        (a.naive_local() - b.naive_local())
                            .num_microseconds()
                            .ok_or(OUT_OF_RANGE)
                    })
                })
                .call(moments),
            },
            Add | Subtract | Divide if is_span(&left) && is_span(&right) => {
                let shared = common_type(&left.data_type, &right.data_type)?;
                let result = compute(left.count()?, right.count()?)?;
                if self == Divide {
                    result
                } else {
                    result.counted(&shared, is_try)
                }
            }
            Multiply | Divide
                if let Some(range) =
                    IntervalRange::of(&left.data_type).filter(|_| is_number(&right)) =>
            {
                // Exact numbers are multiplied and divided exactly, and then rounded.
                let count = left.count()?.cast(&Decimal128(20, 0))?;
                let factor = if matches!(right.data_type, Null | STRING) {
                    right.cast(&Float64)?
                } else {
                    right
                };
                let rounded = if factor.data_type.is_floating() {
                    Kernel::new("round", Float64, |call| call.each(f64::round))
                        .call([compute(count, factor)?])
                } else {
                    let exact = common_type(&Decimal128(1, 0), &factor.data_type)?;
                    self.exactly(name, count, factor.cast(&exact)?, Decimal128(38, 0))
                };
                let count = if is_try {
                    rounded.try_cast(&Int64)?
                } else {
                    rounded.cast(&Int64)?
                };
                count.counted(&range.widest(), is_try)
            }
            _ => return Ok(None),
        }))
    }

    fn shift(self, name: &str, point: Typed, span: Typed, zone: &Zone) -> Result<Typed> {
        let point = match &point.data_type {
            Date32 if stored(&span.data_type) == MICROS => point.cast(&timestamp(zone))?,
            _ => point.in_micros()?,
        };
        let kind = stored(&span.data_type);
        let result = point.data_type.clone();
        let count = if kind.is_integer() {
            span.cast(&Int64)?
        } else {
            span.count()?
        };
        let arguments = [
            point,
            if self == Subtract {
                count.negative(zone)?
            } else {
                count
            },
        ];
        let kernel = |unit, run| {
            Kernel::new(
                &format!(
                    "{}plus_{unit}",
                    if name.starts_with("try_") { "try_" } else { "" }
                ),
                result.clone(),
                run,
            )
        };
        let kernel = match (&result, kind) {
            (Date32, MONTHS) => kernel("months", |call| {
                call.each(|(day, months): (NaiveDate, i64)| add_months(day, months))
            }),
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
                    at_local(
                        &at.timezone(),
                        add_months(at.date_naive(), months)?.and_time(at.time()),
                    )
                    .ok_or(OUT_OF_RANGE)
                })
            }),
            _ => kernel("interval", |call| {
                call.each(|(at, micros): (Moment, i64)| {
                    let on_day = || {
                        at_local(
                            &at.timezone(),
                            at.naive_local()
                                .checked_add_signed(TimeDelta::days(micros / DAY))?,
                        )
                    };
                    let on_day = if micros / DAY == 0 {
                        Some(at)
                    } else {
                        on_day()
                    };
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
        if IntervalRange::of(&self.data_type).is_none() {
            return self.cast(&MICROS)?.count();
        }
        let kernel = Kernel::new("count_of", Int64, |call| {
            let spans = call.array(0)?;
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
