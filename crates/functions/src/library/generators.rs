//! Functions that make rows. Each gives an array of structs, which the resolver unnests.

use arrow::datatypes::DataType::Map;

use super::{
    Entry, Invocation,
    arrays::{as_array, item_placeholder, positions, zip},
};
use crate::{Result, semantics::Typed};

const MAX_STACKED_ROWS: usize = 10_000;

pub(super) const ALL: &[Entry] = &[
    ("explode explode_outer unnest", "any", explode),
    ("posexplode posexplode_outer", "any", posexplode),
    ("inline inline_outer", "array", inline),
    ("stack", "int, any, any...", stack),
    ("json_tuple", "string, string, string...", json_tuple),
];

/// `explode`: a row for each item of an array, or for each entry of a map.
fn explode(f: Invocation) -> Result<Typed> {
    match f.type_of(0) {
        Map(..) => f.call("map_entries", [f.arg(0)]),
        _ => zip(vec![("col".into(), as_array(f.arg(0))?)]),
    }
}

/// `posexplode`: the columns of `explode`, after one that has each row's position.
fn posexplode(f: Invocation) -> Result<Typed> {
    let rows = f.call("explode", [f.arg(0)])?;
    let fields = item_placeholder(&rows).fields()?;
    let mut columns = vec![("pos".to_owned(), positions(rows.clone()))];
    for (name, _) in fields {
        let column = rows.clone().field(&name)?;
        columns.push((name, column));
    }
    zip(columns)
}

/// `inline`, whose argument is an array of structs already.
fn inline(f: Invocation) -> Result<Typed> {
    let rows = f.arg(0);
    // This fails unless the items are structs.
    item_placeholder(&rows).fields()?;
    Ok(rows)
}

/// `stack(rows, value, ...)`: the values, laid out row by row. Nulls fill the cells that are left.
fn stack(f: Invocation) -> Result<Typed> {
    let Ok(rows @ 1..=MAX_STACKED_ROWS) = usize::try_from(f.literal_integer(0)?) else {
        return f.refuse(&format!("makes from 1 to {MAX_STACKED_ROWS} rows"));
    };
    let values = &f.arguments[1..];
    let width = values.len().div_ceil(rows);
    let cell = |row: usize, column: usize| {
        let value = values.get(row * width + column).cloned();
        (format!("col{column}"), value.unwrap_or_else(Typed::null))
    };
    let row_struct = |row| Typed::structure((0..width).map(|column| cell(row, column)).collect());
    f.call("array", (0..rows).map(row_struct))
}

/// `json_tuple(json, name, ...)`: one row, with a column for each field that is named.
fn json_tuple(f: Invocation) -> Result<Typed> {
    let mut columns = Vec::new();
    for (position, name) in f.arguments[1..].iter().enumerate() {
        let value = f.call("#json_field", [f.arg(0), name.clone()])?;
        columns.push((format!("c{position}"), value));
    }
    f.call("array", [Typed::structure(columns)])
}
