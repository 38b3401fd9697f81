//! Values of any type as JSON text, for `to_json`.

use arrow::{
    array::{Array, AsArray},
    datatypes::DataType::{self, *},
};
use base64::{Engine, engine::general_purpose::STANDARD};

use super::value::quoted;
use crate::{
    semantics::{clock, render_as},
    types::map_parts,
};

/// The value in one row as JSON text. A struct leaves out its nulls.
pub(super) fn write(values: &dyn Array, declared: &DataType, row: usize) -> String {
    if is_null(values, row) {
        return "null".into();
    }
    match declared {
        List(item) => {
            let items = values.as_list::<i32>().value(row);
            let texts: Vec<String> = (0..items.len())
                .map(|position| write(&items, item.data_type(), position))
                .collect();
            format!("[{}]", texts.join(","))
        }
        Struct(fields) => {
            let mut members = Vec::new();
            for (field, child) in fields.iter().zip(values.as_struct().columns()) {
                if !is_null(child, row) {
                    let value = write(child, field.data_type(), row);
                    members.push(format!("{}:{value}", quoted(field.name())));
                }
            }
            format!("{{{}}}", members.join(","))
        }
        _ if let Some((key_type, value_type)) = map_parts(declared) => {
            let entries = values.as_map().value(row);
            let mut members = Vec::with_capacity(entries.len());
            for entry in 0..entries.len() {
                let name = key(entries.column(0), key_type, entry);
                let value = write(entries.column(1), value_type, entry);
                members.push(format!("{}:{value}", quoted(&name)));
            }
            format!("{{{}}}", members.join(","))
        }
        Timestamp(_, zone) => {
            let count = values.to_data().buffer::<i64>(0)[row];
            let moment = clock(values.data_type())(count);
            let text = moment.to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
            if zone.is_some() {
                quoted(&text)
            } else {
                quoted(text.trim_end_matches('Z'))
            }
        }
        Binary => quoted(&STANDARD.encode(values.as_binary::<i32>().value(row))),
        _ => {
            let text = render_as(values, declared, row).unwrap_or_default();
            // A NaN or an infinity does not end in a digit, and needs quotes.
            let is_number =
                declared.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit());
            if is_number || *declared == Boolean {
                text
            } else {
                quoted(&text)
            }
        }
    }
}

/// Whether a value is null. A column of the null type has no bitmap to say so.
fn is_null(values: &dyn Array, row: usize) -> bool {
    values.data_type().is_null() || values.is_null(row)
}

/// A map's key as text. The parts of a nested one stand in brackets.
fn key(keys: &dyn Array, declared: &DataType, row: usize) -> String {
    let parts: Vec<String> = match declared {
        Struct(fields) if keys.is_valid(row) => keys
            .as_struct()
            .columns()
            .iter()
            .zip(fields)
            .map(|(part, field)| key(part, field.data_type(), row))
            .collect(),
        List(item) if keys.is_valid(row) => {
            let items = keys.as_list::<i32>().value(row);
            (0..items.len())
                .map(|position| key(&items, item.data_type(), position))
                .collect()
        }
        _ => return render_as(keys, declared, row).unwrap_or_else(|| "null".into()),
    };
    format!("[{}]", parts.join(","))
}
