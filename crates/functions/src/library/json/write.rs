//! Values of any type as JSON text, for `to_json`. The parts of nested values are written first, a whole
//! column at a time.

use arrow::{
    array::{Array, ArrayRef, AsArray, StringViewArray},
    datatypes::{
        DataType::{self, *},
        Fields,
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use datafusion_common::Result;

use super::value::{push_quoted, quoted};
use crate::{
    semantics::{Texts, clock, compacted, render_all, render_as},
    types::{map_parts, variant},
};

/// How objects are written.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Style {
    /// Whether a struct's null fields are written.
    pub keeps_nulls: bool,
    pub sorts_keys: bool,
}

/// Each of `values` as JSON text. A null stays a null.
pub(super) fn write(
    values: &ArrayRef,
    declared: &DataType,
    style: Style,
) -> Result<StringViewArray> {
    Ok(match declared {
        List(item) => arrays(values, item.data_type(), style)?,
        Struct(_) if variant::is(declared) => render_all(values, declared)?,
        Struct(fields) => structs(values, fields, style)?,
        _ if let Some((key_type, value_type)) = map_parts(declared) => {
            maps(values, key_type, value_type, style)?
        }
        Timestamp(_, zone) => {
            let data = values.to_data();
            let counts = data.buffer::<i64>(0);
            let to_moment = clock(values.data_type());
            each_text(values, |row, text| {
                let moment = to_moment(counts[row]);
                let spelled = moment.to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
                if zone.is_some() {
                    push_quoted(text, &spelled);
                } else {
                    push_quoted(text, spelled.trim_end_matches('Z'));
                }
            })
        }
        Binary => {
            let bytes = values.as_binary::<i32>();
            each_text(values, |row, text| {
                push_quoted(text, &STANDARD.encode(bytes.value(row)))
            })
        }
        Null | Boolean => render_all(values, declared)?,
        _ if declared.is_integer() || declared.is_decimal() => render_all(values, declared)?,
        _ => {
            let texts = render_all(values, declared)?;
            let is_float = declared.is_floating();
            each_text(values, |row, text| {
                let spelled = texts.value(row);
                // A NaN or an infinity does not end in a digit, and needs quotes.
                if is_float && spelled.ends_with(|last: char| last.is_ascii_digit()) {
                    text.push_str(spelled);
                } else {
                    push_quoted(text, spelled);
                }
            })
        }
    })
}

/// For each of `values` that is not null, what `write` appends to an empty text.
fn each_text(values: &ArrayRef, mut write: impl FnMut(usize, &mut String)) -> StringViewArray {
    let nulls = values.logical_nulls();
    let mut texts = Texts::with_capacity(values.len());
    for row in 0..values.len() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            texts.push_with(|text| write(row, text));
        } else {
            texts.push("");
        }
    }
    texts.finish(nulls)
}

fn arrays(values: &ArrayRef, item_type: &DataType, style: Style) -> Result<StringViewArray> {
    let lists = compacted(values)?;
    let offsets = lists.value_offsets();
    let items = write(lists.values(), item_type, style)?;
    Ok(each_text(values, |row, text| {
        text.push('[');
        for item in offsets[row]..offsets[row + 1] {
            if item > offsets[row] {
                text.push(',');
            }
            text.push_str(or_null(&items, item as usize));
        }
        text.push(']');
    }))
}

fn structs(values: &ArrayRef, fields: &Fields, style: Style) -> Result<StringViewArray> {
    let mut members = Vec::new();
    let mut children = Vec::from_iter(fields.iter().zip(values.as_struct().columns()));
    if style.sorts_keys {
        children.sort_by_key(|(field, _)| field.name());
    }
    for (field, child) in children {
        members.push((
            quoted(field.name()) + ":",
            write(child, field.data_type(), style)?,
        ));
    }
    Ok(each_text(values, |row, text| {
        text.push('{');
        let mut separator = "";
        for (label, texts) in &members {
            if style.keeps_nulls || texts.is_valid(row) {
                text.extend([separator, label, or_null(texts, row)]);
                separator = ",";
            }
        }
        text.push('}');
    }))
}

fn maps(
    values: &ArrayRef,
    key_type: &DataType,
    value_type: &DataType,
    style: Style,
) -> Result<StringViewArray> {
    let maps = values.as_map();
    let offsets = maps.value_offsets();
    let first = offsets[0] as usize;
    let used = maps
        .values()
        .slice(first, offsets[maps.len()] as usize - first);
    let texts = write(&used, value_type, style)?;
    Ok(each_text(values, |row, text| {
        text.push('{');
        let entries = offsets[row] as usize..offsets[row + 1] as usize;
        let mut keys =
            Vec::from_iter(entries.map(|entry| (key(maps.keys(), key_type, entry), entry)));
        if style.sorts_keys {
            keys.sort();
        }
        for (position, (key, entry)) in keys.iter().enumerate() {
            if position > 0 {
                text.push(',');
            }
            push_quoted(text, key);
            text.push(':');
            text.push_str(or_null(&texts, entry - first));
        }
        text.push('}');
    }))
}

fn or_null(texts: &StringViewArray, position: usize) -> &str {
    if texts.is_valid(position) {
        texts.value(position)
    } else {
        "null"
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
