//! Functions of JSON text. What is not JSON, or does not fit, gives a null.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, MapArray, StringViewArray},
        buffer::NullBuffer,
        datatypes::DataType::{self, *},
    },
    common::Result as Computed,
};
use fatwood_formats::schema::{parse, parse_type};
use serde_json::Value;

use super::Entry;
use crate::{
    semantics::{convert, list, render, structs},
    types::canonical::{self, STRING, array_of},
};

pub(super) const ALL: &[Entry] = &[
    ("get_json_object", "string, string", |f| {
        f.kernel(STRING, |call| {
            call.each(|(json, path): (&str, &str)| {
                find(&read(json)?, path.strip_prefix('$')?).map(|found| text(&found))
            })
        })
    }),
    ("json_array_length", "string", |f| {
        f.kernel(Int32, |call| call.each(|json: &str| Some(read(json)?.as_array()?.len() as i32)))
    }),
    ("json_object_keys", "string", |f| {
        f.kernel(array_of(STRING), |call| {
            call.each(|json: &str| Some(read(json)?.as_object()?.keys().cloned().collect::<Vec<_>>()))
        })
    }),
    ("from_json", "string, string", |f| {
        let schema = f.literal_text(1)?;
        let result = parse_type(&schema).or_else(|_| parse(&schema).map(|fields| Struct(fields.into())))?;
        f.clone().kernel(canonical::of(&result, &f.setting.zone), |call| {
            let texts = call.array(0)?;
            // A damaged object is a struct of nulls.
            let damaged = || matches!(call.result, Struct(_)).then(|| Value::Object(Default::default()));
            let values: Vec<_> = texts
                .as_string_view()
                .iter()
                .map(|json| read(json.filter(|json| !json.trim().is_empty())?).or_else(damaged))
                .collect();
            typed(&values.iter().map(Option::as_ref).collect::<Vec<_>>(), &call.result)
        })
    }),
    ("to_json", "any", |f| match f.type_of(0).is_nested() {
        true => f.kernel(STRING, |call| {
            let values = call.array(0)?;
            call.rows(|row| values.is_valid(row).then(|| write(&values, row)))
        }),
        false => f.refuse("takes a struct, an array or a map"),
    }),
];

fn read(json: &str) -> Option<Value> {
    serde_json::from_str(json).ok()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Follows steps such as `.a`, `['b c']`, `[0]` and `[*]`.
fn find(value: &Value, path: &str) -> Option<Value> {
    if let Some(rest) = path.strip_prefix("[*]") {
        let mut found: Vec<Value> = value.as_array()?.iter().filter_map(|item| find(item, rest)).collect();
        return if found.len() > 1 { Some(found.into()) } else { found.pop() };
    }
    let (inner, rest) = match (path.strip_prefix('.'), path.strip_prefix("['"), path.strip_prefix('[')) {
        _ if path.is_empty() => return Some(value.clone()).filter(|value| !value.is_null()),
        (Some(rest), ..) => Some(rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())))
            .map(|(key, rest)| (value.get(key), rest))?,
        (_, Some(rest), _) => rest.split_once("']").map(|(key, rest)| (value.get(key), rest))?,
        (.., rest) => rest?
            .split_once(']')
            .map(|(index, rest)| (index.parse::<usize>().ok().and_then(|index| value.get(index)), rest))?,
    };
    find(inner?, rest)
}

fn typed(values: &[Option<&Value>], to: &DataType) -> Computed<ArrayRef> {
    let objects = || values.iter().map(|value| value.and_then(Value::as_object));
    Ok(match to {
        Struct(fields) => {
            let child = |field: &Arc<datafusion::arrow::datatypes::Field>| {
                typed(&objects().map(|object| object?.get(field.name())).collect::<Vec<_>>(), field.data_type())
            };
            let nulls = NullBuffer::from_iter(objects().map(|object| object.is_some()));
            structs(to, fields.iter().map(child).collect::<Computed<_>>()?, Some(nulls), values.len())?
        }
        List(item) => {
            let lists = values.iter().map(|value| value.and_then(Value::as_array));
            let items = typed(&lists.clone().flatten().flatten().map(Some).collect::<Vec<_>>(), item.data_type())?;
            Arc::new(list(to, items, lists.map(|items| items.map(Vec::len))))
        }
        Map(entries, _) if let Some((keys, own)) = canonical::map_parts(to) => {
            let names: ArrayRef =
                Arc::new(StringViewArray::from_iter_values(objects().flatten().flat_map(|object| object.keys())));
            let own =
                typed(&objects().flatten().flat_map(|object| object.values()).map(Some).collect::<Vec<_>>(), own)?;
            let pairs = structs(entries.data_type(), vec![convert(&names, keys, false)?, own], None, names.len())?;
            let (_, offsets, _, nulls) =
                list(&array_of(STRING), names, objects().map(|object| object.map(|object| object.len()))).into_parts();
            Arc::new(MapArray::try_new(entries.clone(), offsets, pairs.as_struct().clone(), nulls, false)?)
        }
        _ => {
            let fits = |value: &&Value| match value {
                Value::Null => false,
                _ if to.is_numeric() && !to.is_decimal() => value.is_number(),
                _ => *to != Boolean || value.is_boolean(),
            };
            convert(
                &(Arc::new(StringViewArray::from_iter(values.iter().map(|value| value.filter(fits).map(text))))
                    as ArrayRef),
                to,
                true,
            )?
        }
    })
}

/// A struct leaves out its nulls.
fn write(values: &dyn Array, row: usize) -> String {
    let (quoted, joined) = (
        |text: &str| Value::from(text).to_string(),
        |parts: &mut dyn Iterator<Item = String>| parts.collect::<Vec<_>>().join(","),
    );
    let is_null = |values: &dyn Array, row| values.data_type().is_null() || values.is_null(row);
    match values.data_type() {
        _ if is_null(values, row) => "null".into(),
        List(_) => {
            let items = values.as_list::<i32>().value(row);
            format!("[{}]", joined(&mut (0..items.len()).map(|item| write(&items, item))))
        }
        Struct(fields) => {
            let present = fields.iter().zip(values.as_struct().columns()).filter(|(_, child)| !is_null(child, row));
            format!(
                "{{{}}}",
                joined(&mut present.map(|(field, child)| format!("{}:{}", quoted(field.name()), write(child, row))))
            )
        }
        Map(..) => {
            let entries = values.as_map().value(row);
            let entry = |entry| {
                format!(
                    "{}:{}",
                    quoted(&render(entries.column(0), entry).unwrap_or_default()),
                    write(entries.column(1), entry)
                )
            };
            format!("{{{}}}", joined(&mut (0..entries.len()).map(entry)))
        }
        Timestamp(_, zone) => {
            let at = crate::semantics::clock(values.data_type())(values.to_data().buffer::<i64>(0)[row]);
            let text = at.to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
            quoted(if zone.is_some() { &text } else { text.trim_end_matches('Z') })
        }
        plain => {
            let text = render(values, row).unwrap_or_default();
            if *plain == Boolean || (plain.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit())) {
                text
            } else {
                quoted(&text)
            }
        }
    }
}
