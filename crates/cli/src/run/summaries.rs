//! The verbs that sum up groups of rows.

use fatwood_sql::{
    Column, DataFrame,
    functions::{col, count},
};

use super::{
    Rows, SCRATCH,
    lists::{self, named},
    with_unique_names,
};

/// Aggregates whose results depend on the order of their rows.
const ORDER_DEPENDENT: [&str; 8] = [
    "array_agg",
    "collect_list",
    "first",
    "first_value",
    "last",
    "last_value",
    "listagg",
    "string_agg",
];

/// Counts the rows with each value of `keys`, the commonest first.
pub fn count_by(rows: &DataFrame, keys: &[String]) -> Rows {
    let keys = lists::columns(keys, &rows.columns()?);
    let counted = rows
        .group_by(keys.clone())
        .agg([count("*").alias(SCRATCH)])?;
    sorted_by_keys(&counted, [col(SCRATCH).desc()], keys.len())?.rename(SCRATCH, "count")
}

/// Aggregates each group, in the order of the keys.
pub fn group_by(rows: &DataFrame, keys: &str, aggregates: &[String]) -> Rows {
    let keys = lists::columns(&[keys], &rows.columns()?);
    let summed = ordered_if_needed(rows, aggregates)?
        .group_by(keys.clone())
        .agg(lists::columns(aggregates, &[]))?;
    sorted_by_keys(&summed, [], keys.len())
}

/// Makes a row for each group, and a column for each value of `column`.
pub fn pivot(rows: &DataFrame, keys: &str, column: &str, aggregates: &[String]) -> Rows {
    let known = rows.columns()?;
    let keys = lists::columns(&[keys], &known);
    let groups = ordered_if_needed(rows, aggregates)?
        .group_by(keys.clone())
        .pivot(lists::column(column, &known))?;
    let summed = groups.agg(lists::columns(aggregates, &[]))?;
    sorted_by_keys(&summed, [], keys.len())
}

/// Makes a row of each of `columns`, with its name under `names_to` and its value under `values_to`.
pub fn unpivot(rows: &DataFrame, columns: &[String], names_to: &str, values_to: &str) -> Rows {
    let turned = lists::names(columns);
    let mut kept = rows.columns()?;
    kept.retain(|name| !lists::has_name(&turned, name));
    let named = |names: &[String]| Vec::from_iter(names.iter().map(|name| lists::named(name)));
    rows.unpivot(named(&kept), named(&turned), names_to, values_to)
}

/// Pins the order of `rows`, if any of the aggregates depends on it.
fn ordered_if_needed(rows: &DataFrame, aggregates: &[String]) -> Rows {
    if lists::mentions(aggregates, &ORDER_DEPENDENT) {
        rows.in_order()
    } else {
        Ok(rows.clone())
    }
}

/// Sorts a summary by `first`, and then by its keys, which are its first `key_count` columns.
pub fn sorted_by_keys(
    rows: &DataFrame,
    first: impl IntoIterator<Item = Column>,
    key_count: usize,
) -> Rows {
    let rows = with_unique_names(rows.clone())?;
    let names = rows.columns()?;
    let keys = names[..key_count].iter().map(|name| named(name));
    rows.sort(first.into_iter().chain(keys))
}
