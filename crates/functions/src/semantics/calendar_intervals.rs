//! The `INTERVAL` without fields, which `make_interval` gives. It keeps months, days and time apart,
//! since neither of the first two has a fixed length.

use arrow::{
    array::ArrayRef,
    datatypes::{DataType, IntervalMonthDayNano},
};
use chrono::{NaiveDate, TimeDelta};
use datafusion_common::Result as Computed;

use super::{
    Arithmetic, Call, Kernel, Moment, OUT_OF_RANGE, Typed, add_months, at_local,
    calendar::{DAY, SECOND},
    intervals,
};
use crate::{
    IntervalField, Result,
    types::{CALENDAR_INTERVAL, STRING, Zone, timestamp},
};

/// Reads numbers and their units in turn, such as `1 month -2 hours`.
pub(super) fn parse(text: &str) -> Option<IntervalMonthDayNano> {
    let spaced = Vec::from_iter(text.split_whitespace()).join(" ");
    let lower = spaced.to_lowercase().replace("- ", "-").replace("+ ", "+");
    let words: Vec<&str> = lower.split_whitespace().collect();
    let words = words.strip_prefix(&["interval"]).unwrap_or(&words);
    let (pairs @ [_, ..], []) = words.as_chunks::<2>() else {
        return None;
    };

    let [mut months, mut days, mut micros] = [0_i128; 3];
    for [number, unit] in pairs {
        let (field, length) = intervals::unit(unit)?;
        let amount = i128::from(i64::try_from(intervals::amount(number, length)?).ok()?);
        match field {
            IntervalField::Year | IntervalField::Month => months += amount,
            IntervalField::Day => days += amount / i128::from(DAY),
            _ => micros += amount,
        }
    }
    Some(IntervalMonthDayNano::new(
        months.try_into().ok()?,
        days.try_into().ok()?,
        (micros * 1000).try_into().ok()?,
    ))
}

/// Spells an interval as `1 years 2 days 3.5 seconds`.
pub(super) fn spell(span: IntervalMonthDayNano) -> String {
    const MINUTE: i64 = 60 * SECOND;
    let micros = span.nanoseconds / 1000;
    let counts = [
        (i64::from(span.months / 12), "years"),
        (i64::from(span.months % 12), "months"),
        (i64::from(span.days), "days"),
        (micros / (60 * MINUTE), "hours"),
        (micros / MINUTE % 60, "minutes"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count != 0);
    let mut parts: Vec<String> = counts
        .map(|(count, unit)| format!("{count} {unit}"))
        .collect();
    if micros % MINUTE != 0 || parts.is_empty() {
        parts.push(format!(
            "{} seconds",
            (micros % MINUTE) as f64 / SECOND as f64
        ));
    }
    parts.join(" ")
}

impl Arithmetic {
    /// Applies the operator where an operand is such an interval. `name` is the kernel's. Gives `None`
    /// if the operator is not defined for the operands' types.
    pub(super) fn on_calendar_intervals(
        self,
        name: &str,
        left: Typed,
        right: Typed,
        zone: &Zone,
    ) -> Result<Option<Typed>> {
        let sign = match self {
            Self::Add if right.data_type != CALENDAR_INTERVAL => {
                return self.on_calendar_intervals(name, right, left, zone);
            }
            Self::Add => 1_i64,
            Self::Subtract if right.data_type == CALENDAR_INTERVAL => -1,
            _ => return Ok(None),
        };
        let kernel = match left.data_type {
            STRING => {
                let instant = left.cast(&timestamp(zone))?;
                let moved = self.on_calendar_intervals(name, instant, right, zone)?;
                return moved.map(|moved| moved.cast(&STRING)).transpose();
            }
            DataType::Date32 => Kernel::new(name, DataType::Date32, move_dates),
            DataType::Timestamp(..) => {
                Kernel::new(name, left.clone().in_micros()?.data_type, move_timestamps)
            }
            _ => return Ok(None),
        };
        Ok(Some(kernel.call([
            left.in_micros()?,
            right,
            Typed::literal(sign),
        ])))
    }
}

/// Moves `day` by the months and then the days of `span`, forward or back as `sign` says.
fn moved(day: NaiveDate, span: IntervalMonthDayNano, sign: i64) -> Result<NaiveDate, &'static str> {
    add_months(day, sign * i64::from(span.months))?
        .checked_add_signed(TimeDelta::days(sign * i64::from(span.days)))
        .ok_or(OUT_OF_RANGE)
}

fn move_dates(call: &Call) -> Computed<ArrayRef> {
    call.each(
        |(day, span, sign): (NaiveDate, IntervalMonthDayNano, i64)| {
            if span.nanoseconds != 0 {
                return Err(
                    "a date cannot be moved by hours, minutes or seconds; cast it to TIMESTAMP",
                );
            }
            moved(day, span, sign)
        },
    )
}

fn move_timestamps(call: &Call) -> Computed<ArrayRef> {
    call.each(
        |(mut at, span, sign): (Moment, IntervalMonthDayNano, i64)| {
            if span.months != 0 || span.days != 0 {
                let local = moved(at.date_naive(), span, sign)?.and_time(at.time());
                at = at_local(&at.timezone(), local).ok_or(OUT_OF_RANGE)?;
            }
            at.checked_add_signed(TimeDelta::microseconds(sign * (span.nanoseconds / 1000)))
                .ok_or(OUT_OF_RANGE)
        },
    )
}
