//! The verbs that choose and order rows.

use fatwood_sql::{
    Column, DataFrame, Window,
    functions::{call, col, lit, min, rand, row_number},
};
use regex::Regex;

use super::{
    ROW_NUMBER, Rows, SCRATCH,
    lists::{self, named, names_in},
    numbered, refuse, with_scratch,
};
use crate::arguments::verbs::{Grep, SampleSize, Top};

/// Sorts by `keys`. `is_descending` is for the keys that name no direction.
pub fn sort(rows: &DataFrame, keys: &[String], is_descending: bool) -> Rows {
    let keys = lists::sort_keys(keys, &rows.columns()?, is_descending);
    stable_sort(rows, keys)
}

/// Sorts by `keys`. Rows that tie keep their order.
fn stable_sort(rows: &DataFrame, mut keys: Vec<Column>) -> Rows {
    keys.push(col(ROW_NUMBER));
    numbered(rows, ROW_NUMBER)?.sort(keys)?.drop([ROW_NUMBER])
}

/// Keeps the rows with the greatest keys, overall or in each group.
pub fn top(rows: &DataFrame, arguments: &Top) -> Rows {
    let known = rows.columns()?;
    let mut words = arguments.words.clone();
    let count = take_count(&mut words).unwrap_or(10);
    if let [word] = &words[..]
        && word.parse::<usize>().is_ok()
        && !known.contains(word)
    {
        return refuse(format!("name what to compare, as in `top {word} COLUMN`"));
    }

    let mut keys: Vec<Column> = lists::sort_keys(&words, &known, !arguments.reverse)
        .into_iter()
        .map(Column::nulls_last)
        .collect();
    let Some(per) = &arguments.per else {
        return stable_sort(rows, keys)?.limit(count);
    };

    let groups = lists::columns(&[per], &known);
    keys.push(col(ROW_NUMBER));
    let rank = row_number().over(&Window::partition_by(groups.clone()).order_by(keys));
    with_scratch(&numbered(rows, ROW_NUMBER)?, rank)?
        .filter(col(SCRATCH).le(count))?
        .sort(groups.into_iter().chain([col(SCRATCH)]))?
        .drop([ROW_NUMBER, SCRATCH])
}

/// Removes the first whole number from the words of `top`, unless it is the only word.
fn take_count(words: &mut Vec<String>) -> Option<usize> {
    if words.len() <= 1 {
        return None;
    }
    let position = words
        .iter()
        .position(|word| word.parse::<usize>().is_ok())?;
    words.remove(position).parse().ok()
}

/// Keeps the first of the rows that agree on `keys`, or on every column if there are no keys.
pub fn distinct(rows: &DataFrame, keys: &[String]) -> Rows {
    let keys = lists::columns(keys, &rows.columns()?);
    let numbered = numbered(rows, ROW_NUMBER)?;
    let firsts = if keys.is_empty() {
        // Group by every column, and keep each group's least row number.
        numbered.agg_by_schema(|schema| {
            let keys: Vec<Column> = names_in(schema)
                .iter()
                .filter(|name| *name != ROW_NUMBER)
                .map(|name| named(name))
                .collect();
            Ok((keys, vec![min(ROW_NUMBER).alias(ROW_NUMBER)]))
        })?
    } else {
        let rank = row_number().over(&Window::partition_by(keys).order_by([ROW_NUMBER]));
        let ranked = with_scratch(&numbered, rank)?;
        ranked.filter(col(SCRATCH).eq(1))?.drop([SCRATCH])?
    };
    firsts.sort([ROW_NUMBER])?.drop([ROW_NUMBER])
}

/// Keeps rows at random, in their order.
pub fn sample(rows: &DataFrame, size: SampleSize, seed: u64) -> Rows {
    match size {
        SampleSize::Share(share) => rows.sample(share, seed),
        SampleSize::Rows(count) => {
            let numbered = numbered(rows, ROW_NUMBER)?;
            let shuffled = with_scratch(&numbered, rand(seed.cast_signed()))?.sort([SCRATCH])?;
            let drawn = shuffled.limit(count)?;
            drawn.sort([ROW_NUMBER])?.drop([ROW_NUMBER, SCRATCH])
        }
    }
}

/// Keeps the rows in which any of the chosen values matches a pattern.
pub fn grep(rows: &DataFrame, arguments: &Grep) -> Rows {
    let mut pattern = arguments.pattern.clone();
    if arguments.fixed_strings {
        pattern = regex::escape(&pattern);
    }
    if let Err(cause) = Regex::new(&pattern) {
        return refuse(format!("{cause}\n-F takes the pattern as plain text"));
    }
    if arguments.ignore_case {
        pattern.insert_str(0, "(?i)");
    }

    let chosen = arguments.columns.clone();
    let tested = rows.select_by_schema(move |schema| {
        let known = names_in(schema);
        let columns = if chosen.is_empty() {
            known.iter().map(|name| named(name)).collect()
        } else {
            lists::columns(&chosen, &known)
        };
        let matches = columns
            .into_iter()
            .map(|column| call("#matches", [column.cast("STRING"), lit(&pattern)]));
        // `greatest` skips nulls, and needs at least two arguments.
        let any_matches = call("greatest", matches.chain([lit(false), lit(false)]));
        Ok(vec![col("*"), any_matches.alias(SCRATCH)])
    })?;
    tested
        .filter(col(SCRATCH).ne(arguments.invert))?
        .drop([SCRATCH])
}
