//! Values as `CAST(… AS STRING)` spells them.

use std::fmt::{LowerExp, Write};

use arrow::{
    array::{Array, ArrayRef, AsArray, StringViewArray},
    compute::cast,
    datatypes::*,
    util::display::array_value_to_string,
};
use chrono::{NaiveTime, Timelike};
use datafusion_common::Result;

use super::{
    Call,
    calendar::DAY,
    civil::{CYCLE_DAYS, Civil},
    decimal, intervals, push_padded,
    rows::{CALENDAR, clock, raw_values},
    variants,
};
use crate::types::{CALENDAR_INTERVAL, IntervalRange, STRING, map_parts, variant};

/// Spells each value of the only argument of `call`, which is of a `declared` type.
pub(super) fn render_each(call: &Call, declared: &DataType) -> Result<ArrayRef> {
    let values = &call.arguments[0];
    match declared {
        DataType::Boolean => {
            call.each_text(|flag: bool, text| text.push_str(if flag { "true" } else { "false" }))
        }
        DataType::Float64 => call.each_text(|value: f64, text| write_double(text, value)),
        DataType::Date32 => call.each_text(|days: i32, text| write_date(text, days)),
        DataType::Decimal128(_, scale) => {
            call.each_text(|digits: i128, text| decimal::write(text, digits, (*scale).into()))
        }
        DataType::Timestamp(..) => {
            let write = timestamp_writer(declared);
            call.each_text(|count: i64, text| write(text, count))
        }
        _ if declared.is_signed_integer() => {
            let integers = raw_values::<i64>(&cast(values, &DataType::Int64)?);
            call.text_rows(|row, text| {
                values
                    .is_valid(row)
                    .then(|| text.push_str(itoa::Buffer::new().format(integers[row])))
            })
        }
        _ => call.rows(|row| render_as(values, declared, row)),
    }
}

/// Spells all `values`, which are of a `declared` type.
pub fn render_all(values: &ArrayRef, declared: &DataType) -> Result<StringViewArray> {
    if let Some(texts) = values.as_string_view_opt() {
        return Ok(texts.clone());
    }
    let call = Call::unary(values.clone(), STRING);
    Ok(render_each(&call, declared)?.as_string_view().clone())
}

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
            let time = times.value_as_time(row)?;
            spelled(|text| write_time(text, time))
        }
        DataType::Date32 => {
            spelled(|text| write_date(text, values.as_primitive::<Date32Type>().value(row)))
        }
        DataType::Timestamp(..) => {
            let count = values.to_data().buffer::<i64>(0)[row];
            spelled(|text| timestamp_writer(declared)(text, count))
        }
        _ if let Some(range) = IntervalRange::of(declared)
            && let Some(count) = intervals::count_at(values, row) =>
        {
            intervals::spell(count, range)
        }
        &CALENDAR_INTERVAL => {
            let spans = values.as_primitive::<arrow::datatypes::IntervalMonthDayNanoType>();
            super::calendar_intervals::spell(spans.value(row))
        }
        DataType::List(item) => {
            let items = values.as_list::<i32>().value(row);
            let texts =
                (0..items.len()).map(|position| render_nested(&items, item.data_type(), position));
            format!("[{}]", comma_separated(texts))
        }
        DataType::Struct(_) if variant::is(declared) => {
            let value = variants::at(values.as_struct(), row)?;
            spelled(|text| variants::write_json(text, &value, &variants::zone_of(declared)))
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

pub(super) fn write_date(text: &mut String, days: i32) {
    let Civil { year, month, day } = Civil::of(days);
    match year {
        ..0 => text.push('-'),
        10_000.. => text.push('+'),
        _ => {}
    }
    push_padded(text, year.unsigned_abs().into(), 4);
    text.push('-');
    push_padded(text, month.into(), 2);
    text.push('-');
    push_padded(text, day.into(), 2);
}

/// A function that appends a timestamp of this type to a text, given its number.
fn timestamp_writer(timestamps: &DataType) -> impl Fn(&mut String, i64) + use<> {
    let is_in_micros = matches!(timestamps, DataType::Timestamp(TimeUnit::Microsecond, _));
    let to_moment = clock(timestamps);
    move |text, count| {
        // An instant that `chrono` lacks is moved by whole cycles of the calendar, and its date moved back.
        let is_far = is_in_micros && !CALENDAR.contains(&count);
        let cycles = if is_far { 100 * count.signum() } else { 0 };
        let local = to_moment(count - cycles * CYCLE_DAYS * DAY).naive_local();
        write_date(
            text,
            local.date().to_epoch_days() + (cycles * CYCLE_DAYS) as i32,
        );
        text.push(' ');
        write_time(text, local.time());
    }
}

/// Appends a time of day, with as many digits of its fraction of a second as it needs.
pub(super) fn write_time(text: &mut String, time: NaiveTime) {
    push_padded(text, time.hour().into(), 2);
    text.push(':');
    push_padded(text, time.minute().into(), 2);
    text.push(':');
    push_padded(text, time.second().into(), 2);
    if time.nanosecond() > 0 {
        text.push('.');
        push_padded(text, time.nanosecond().into(), 9);
        text.truncate(text.trim_end_matches('0').len());
    }
}

/// Spells a float as Java does: `1.0`, `1.0E7`, `Infinity`.
pub fn spell_double<F: Copy + Into<f64> + LowerExp + zmij::Float>(value: F) -> String {
    spelled(|text| write_double(text, value))
}

fn write_double<F: Copy + Into<f64> + LowerExp + zmij::Float>(text: &mut String, value: F) {
    let wide: f64 = value.into();
    if wide.is_nan() {
        text.push_str("NaN");
    } else if wide.is_infinite() {
        text.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        text.push_str(zmij::Buffer::new().format_finite(value));
    } else {
        let scientific = format!("{value:e}");
        let (digits, exponent) = scientific.split_once('e').expect("it has an exponent");
        let point = if digits.contains('.') { "" } else { ".0" };
        // A `String` takes whatever is written to it.
        let _ = write!(text, "{digits}{point}E{exponent}");
    }
}

/// What `write` appends to an empty text.
fn spelled(write: impl FnOnce(&mut String)) -> String {
    let mut text = String::new();
    write(&mut text);
    text
}
