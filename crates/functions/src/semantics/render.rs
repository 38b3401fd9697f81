//! Values as `CAST(… AS STRING)` spells them.

use std::fmt::LowerExp;

use arrow::{
    array::{Array, AsArray},
    datatypes::*,
    util::display::array_value_to_string,
};
use chrono::{Datelike, NaiveDate, NaiveTime};

use super::{
    calendar::DAY,
    intervals,
    rows::{CALENDAR, clock},
};
use crate::types::{IntervalRange, map_parts};

/// Spells the value at `row`. `None` for a null.
pub fn render(values: &dyn Array, row: usize) -> Option<String> {
    render_as(values, values.data_type(), row)
}

/// Spells the value at `row` as one of a `declared` type. `None` for a null.
pub fn render_as(values: &dyn Array, declared: &DataType, row: usize) -> Option<String> {
    if values.data_type().is_null() || values.is_null(row) {
        return None;
    }
    Some(match declared {
        DataType::Float32 => spell_double(values.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => spell_double(values.as_primitive::<Float64Type>().value(row)),
        DataType::Binary => String::from_utf8_lossy(values.as_binary::<i32>().value(row)).into(),
        DataType::Time64(TimeUnit::Nanosecond) => {
            let times = values.as_primitive::<Time64NanosecondType>();
            spell_time(times.value_as_time(row)?)
        }
        DataType::Date32 => spell_date(values.as_primitive::<Date32Type>().value(row)),
        DataType::Timestamp(..) => {
            spell_timestamp(values.to_data().buffer::<i64>(0)[row], declared)
        }
        _ if let Some(range) = IntervalRange::of(declared)
            && let Some(count) = intervals::count_at(values, row) =>
        {
            intervals::spell(count, range)
        }
        DataType::List(item) => {
            let items = values.as_list::<i32>().value(row);
            let texts =
                (0..items.len()).map(|position| render_nested(&items, item.data_type(), position));
            format!("[{}]", comma_separated(texts))
        }
        DataType::Struct(fields) => {
            let children = values.as_struct().columns().iter().zip(fields);
            let texts = children.map(|(child, field)| render_nested(child, field.data_type(), row));
            format!("{{{}}}", comma_separated(texts))
        }
        _ if let Some((key_type, value_type)) = map_parts(declared) => {
            let entries = values.as_map().value(row);
            let texts = (0..entries.len()).map(|entry| {
                let key = render_nested(entries.column(0), key_type, entry);
                let value = render_nested(entries.column(1), value_type, entry);
                format!("{key} -> {value}")
            });
            format!("{{{}}}", comma_separated(texts))
        }
        _ => array_value_to_string(values, row).unwrap_or_else(|error| error.to_string()),
    })
}

/// Spells a value inside an array, a struct or a map, where a null is `null`.
fn render_nested(values: &dyn Array, declared: &DataType, row: usize) -> String {
    render_as(values, declared, row).unwrap_or_else(|| "null".into())
}

fn comma_separated(texts: impl Iterator<Item = String>) -> String {
    texts.collect::<Vec<_>>().join(", ")
}

/// The calendar repeats itself after 400 years, which have this many days. That gives the dates
/// that `chrono` lacks.
const CYCLE_DAYS: i64 = 146_097;

fn spell_date(days: i32) -> String {
    let cycles = i64::from(days) / CYCLE_DAYS;
    let day = NaiveDate::from_epoch_days(days % CYCLE_DAYS as i32)
        .expect("it is within 400 years of 1970");
    spell_day(day, cycles)
}

fn spell_timestamp(count: i64, timestamps: &DataType) -> String {
    let is_far = matches!(timestamps, DataType::Timestamp(TimeUnit::Microsecond, _))
        && !CALENDAR.contains(&count);
    let cycles = if is_far { 100 * count.signum() } else { 0 };
    let moment = clock(timestamps)(count - cycles * CYCLE_DAYS * DAY);
    format!(
        "{} {}",
        spell_day(moment.date_naive(), cycles),
        spell_time(moment.time())
    )
}

fn spell_time(time: NaiveTime) -> String {
    time.format("%H:%M:%S%.9f")
        .to_string()
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}

/// Spells the day that lies so many `cycles` of 400 years after `day`.
fn spell_day(day: NaiveDate, cycles: i64) -> String {
    match i64::from(day.year()) + 400 * cycles {
        year @ 0..=9999 => format!("{year:04}-{:02}-{:02}", day.month(), day.day()),
        year => format!("{year:+05}-{:02}-{:02}", day.month(), day.day()),
    }
}

/// Spells a float as Java does: `1.0`, `1.0E7`, `Infinity`.
pub fn spell_double<F: Copy + Into<f64> + LowerExp + ToString>(value: F) -> String {
    let wide = value.into();
    let with_point = |digits: &str| {
        if digits.contains('.') {
            digits.to_owned()
        } else {
            format!("{digits}.0")
        }
    };
    match format!("{value:e}").split_once('e') {
        None if wide.is_nan() => "NaN".into(),
        None => format!("{}Infinity", if wide < 0.0 { "-" } else { "" }),
        Some(_) if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) => {
            with_point(&value.to_string())
        }
        Some((digits, exponent)) => format!("{}E{exponent}", with_point(digits)),
    }
}
