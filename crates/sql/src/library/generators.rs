//! Functions that make rows. Each gives an array of structs, which the resolver unnests.

use datafusion::arrow::datatypes::DataType::Map;

use super::{
    Entry,
    arrays::{as_array, item_type, positions, zip},
};
use crate::{Result, semantics::Typed};

const MOST_STACKED_ROWS: usize = 10_000;

pub(super) const ALL: &[Entry] = &[
    ("explode explode_outer unnest", "any", |f| {
        match f.type_of(0) {
            Map(..) => f.call("map_entries", [f.at(0)]),
            _ => zip(vec![("col".into(), as_array(f.at(0))?)]),
        }
    }),
    ("posexplode posexplode_outer", "any", |f| {
        let rows = f.call("explode", [f.at(0)])?;
        let names = Typed::new(Default::default(), item_type(&rows))
            .fields()?
            .into_iter()
            .map(|(name, _)| name);
        let columns = names.map(|name| Ok((name.clone(), rows.clone().field(&name)?)));
        zip([Ok(("pos".to_owned(), positions(rows.clone())))]
            .into_iter()
            .chain(columns)
            .collect::<Result<_>>()?)
    }),
    ("inline inline_outer", "array", |f| {
        Typed::new(Default::default(), item_type(&f.at(0)))
            .fields()
            .map(|_| f.at(0))
    }),
    ("stack", "int, any, any...", |f| {
        let Ok(rows @ 1..=MOST_STACKED_ROWS) = usize::try_from(f.literal_integer(0)?) else {
            return f.refuse(&format!("makes from 1 to {MOST_STACKED_ROWS} rows"));
        };
        let values = &f.arguments[1..];
        let width = values.len().div_ceil(rows);
        let cell = |row, column| {
            (
                format!("col{column}"),
                values
                    .get(row * width + column)
                    .cloned()
                    .unwrap_or_else(Typed::null),
            )
        };
        f.call(
            "array",
            (0..rows)
                .map(|row| Typed::structure((0..width).map(|column| cell(row, column)).collect())),
        )
    }),
    ("json_tuple", "string, string, string...", |f| {
        let value = |position: usize| {
            Ok((
                format!("c{}", position - 1),
                f.call("#json_field", [f.at(0), f.at(position)])?,
            ))
        };
        f.call(
            "array",
            [Typed::structure(
                (1..f.arguments.len()).map(value).collect::<Result<_>>()?,
            )],
        )
    }),
];
