//! A value as `show` prints it.

use arrow::{
    array::{Array, AsArray},
    datatypes::DataType,
};
use fatwood_functions::{
    semantics::render_as,
    types::{declared, variant},
};

/// The value in one `row` of a column that has the `declared` type.
pub fn pretty(values: &dyn Array, declared: &DataType, row: usize) -> String {
    let listed = |texts: Vec<String>| texts.join(", ");
    match declared {
        _ if values.data_type().is_null() || values.is_null(row) => "NULL".to_owned(),
        DataType::Binary => {
            let bytes = values.as_binary::<i32>().value(row).iter();
            format!(
                "[{}]",
                Vec::from_iter(bytes.map(|byte| format!("{byte:02X}"))).join(" ")
            )
        }
        DataType::List(item) => {
            let items = values.as_list::<i32>().value(row);
            let item = declared::type_of(item);
            format!(
                "[{}]",
                listed(
                    (0..items.len())
                        .map(|row| pretty(&items, &item, row))
                        .collect()
                )
            )
        }
        DataType::Struct(fields) if !variant::is(declared) => {
            let columns = values.as_struct().columns().iter().zip(fields);
            let texts =
                columns.map(|(values, field)| pretty(values, &declared::type_of(field), row));
            format!("{{{}}}", listed(texts.collect()))
        }
        DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
            let entries = values.as_map().value(row);
            let side = |side: usize, row| {
                pretty(entries.column(side), &declared::type_of(&pair[side]), row)
            };
            let texts =
                (0..entries.len()).map(|row| format!("{} -> {}", side(0, row), side(1, row)));
            format!("{{{}}}", listed(texts.collect()))
        }
        _ => render_as(values, declared, row).unwrap_or_else(|| "NULL".to_owned()),
    }
}

/// `text` with its control characters spelled out, and cut to `width` characters unless that is 0.
pub fn cell(text: &str, width: usize) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '\u{7}' => shown += "\\a",
            '\u{8}' => shown += "\\b",
            '\u{b}' => shown += "\\v",
            '\u{c}' => shown += "\\f",
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    match width {
        _ if width == 0 || shown.chars().count() <= width => shown,
        1..4 => shown.chars().take(width).collect(),
        _ => shown.chars().take(width - 3).chain("...".chars()).collect(),
    }
}
