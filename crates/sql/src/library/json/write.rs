//! Values of any type as JSON text, for `to_json`.

use base64::{Engine, engine::general_purpose::STANDARD};
use datafusion::arrow::{
    array::{Array, AsArray},
    datatypes::DataType::{self, *},
};

use super::value::quoted;
use crate::{
    semantics::{clock, render_as},
    types::canonical::map_parts,
};

/// A struct leaves out its nulls.
pub(super) fn write(values: &dyn Array, declared: &DataType, row: usize) -> String {
    let joined = |parts: &mut dyn Iterator<Item = String>| parts.collect::<Vec<_>>().join(",");
    let is_null = |values: &dyn Array, row| values.data_type().is_null() || values.is_null(row);
    match declared {
        _ if is_null(values, row) => "null".into(),
        List(item) => {
            let items = values.as_list::<i32>().value(row);
            format!(
                "[{}]",
                joined(&mut (0..items.len()).map(|position| write(
                    &items,
                    item.data_type(),
                    position
                )))
            )
        }
        Struct(fields) => {
            let present = fields
                .iter()
                .zip(values.as_struct().columns())
                .filter(|(_, child)| !is_null(child, row));
            format!(
                "{{{}}}",
                joined(&mut present.map(|(field, child)| format!(
                    "{}:{}",
                    quoted(field.name()),
                    write(child, field.data_type(), row)
                )))
            )
        }
        _ if let Some((keys, own)) = map_parts(declared) => {
            let entries = values.as_map().value(row);
            let entry = |entry| {
                format!(
                    "{}:{}",
                    quoted(&key(entries.column(0), keys, entry)),
                    write(entries.column(1), own, entry)
                )
            };
            format!("{{{}}}", joined(&mut (0..entries.len()).map(entry)))
        }
        Timestamp(_, zone) => {
            let at = clock(values.data_type())(values.to_data().buffer::<i64>(0)[row]);
            let text = at.to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
            quoted(if zone.is_some() {
                &text
            } else {
                text.trim_end_matches('Z')
            })
        }
        Binary => quoted(&STANDARD.encode(values.as_binary::<i32>().value(row))),
        plain => {
            let text = render_as(values, declared, row).unwrap_or_default();
            if *plain == Boolean
                || (plain.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit()))
            {
                text
            } else {
                quoted(&text)
            }
        }
    }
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
