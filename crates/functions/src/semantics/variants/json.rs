//! A variant as JSON text, spelled as Spark spells it.

use std::fmt::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::{DateTime, NaiveDateTime, Utc};
use parquet_variant::Variant;

use super::decode::digits_and_scale;
use crate::semantics::{
    Tz, decimal,
    render::{write_date, write_time},
    spell_double,
};

/// Appends `value` to `json`. Its instants are shown in `zone`.
pub fn write_json(json: &mut String, value: &Variant, zone: &Tz) {
    match value {
        Variant::Null => json.push_str("null"),
        Variant::BooleanTrue => json.push_str("true"),
        Variant::BooleanFalse => json.push_str("false"),
        Variant::String(text) => push_quoted(json, text),
        Variant::ShortString(text) => push_quoted(json, text.as_str()),
        Variant::Float(number) if number.is_finite() => json.push_str(&spell_double(*number)),
        Variant::Double(number) if number.is_finite() => json.push_str(&spell_double(*number)),
        Variant::List(items) => {
            json.push('[');
            for (position, item) in items.iter().enumerate() {
                if position > 0 {
                    json.push(',');
                }
                write_json(json, &item, zone);
            }
            json.push(']');
        }
        Variant::Object(fields) => {
            json.push('{');
            for (position, (name, field)) in fields.iter().enumerate() {
                if position > 0 {
                    json.push(',');
                }
                push_quoted(json, name);
                json.push(':');
                write_json(json, &field, zone);
            }
            json.push('}');
        }
        _ if let Some((digits, scale)) = digits_and_scale(value) => {
            decimal::write(json, digits, scale.into());
        }
        _ => {
            json.push('"');
            write_unquoted(json, value, zone);
            json.push('"');
        }
    }
}

/// Appends a value that JSON has no type for. Its text needs no escapes.
fn write_unquoted(text: &mut String, value: &Variant, zone: &Tz) {
    match value {
        Variant::Float(number) => text.push_str(&spell_double(*number)),
        Variant::Double(number) => text.push_str(&spell_double(*number)),
        Variant::Binary(bytes) => STANDARD.encode_string(bytes, text),
        Variant::Uuid(id) => text.push_str(&id.to_string()),
        Variant::Date(day) => write_date(text, day.to_epoch_days()),
        Variant::Time(time) => write_time(text, *time),
        Variant::TimestampNtzMicros(at) | Variant::TimestampNtzNanos(at) => write_local(text, at),
        Variant::TimestampMicros(at) | Variant::TimestampNanos(at) => write_instant(text, at, zone),
        _ => unreachable!("JSON has the other types"),
    }
}

fn write_instant(text: &mut String, at: &DateTime<Utc>, zone: &Tz) {
    let shown = at.with_timezone(zone).fixed_offset();
    let local = at.naive_utc().checked_add_offset(*shown.offset());
    write_local(text, &local.unwrap_or(at.naive_utc()));
    // A `String` takes whatever is written to it.
    let _ = write!(text, "{}", shown.offset());
}

fn write_local(text: &mut String, at: &NaiveDateTime) {
    write_date(text, at.date().to_epoch_days());
    text.push(' ');
    write_time(text, at.time());
}

fn push_quoted(json: &mut String, text: &str) {
    json.push_str(&serde_json::Value::from(text).to_string());
}
