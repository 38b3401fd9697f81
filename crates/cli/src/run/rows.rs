//! The verbs that choose and order rows.

use fatwood_sql::{
    Column, DataFrame, Window,
    functions::{call, col, lit, min, rand, row_number},
    internal::Program,
};
use regex::Regex;

use super::{
    Rows,
    lists::{self, named, names_in},
    refuse,
    verbs::{Exec, Grep, Size, Top},
};

/// The names of working columns. An input that had one would be refused as ambiguous.
pub const PLACE: &str = "⟨place⟩";
pub const MARK: &str = "⟨mark⟩";

pub fn marked(rows: &DataFrame, value: Column) -> Rows {
    rows.select([col("*"), value.alias(MARK)])
}

pub fn sort(rows: &DataFrame, keys: &[String], is_descending: bool) -> Rows {
    stable_sort(rows, lists::order(keys, &rows.columns()?, is_descending))
}

fn stable_sort(rows: &DataFrame, keys: Vec<Column>) -> Rows {
    rows.numbered(PLACE)?
        .sort(keys.into_iter().chain([col(PLACE)]))?
        .drop([PLACE])
}

pub fn top(
    rows: &DataFrame,
    Top {
        words,
        per,
        reverse,
    }: &Top,
) -> Rows {
    let mut keys = words.clone();
    let known = rows.columns()?;
    let position = keys
        .iter()
        .position(|word| word.parse::<usize>().is_ok())
        .filter(|_| keys.len() > 1);
    let count = position
        .and_then(|position| keys.remove(position).parse().ok())
        .unwrap_or(10);
    if keys.len() == 1 && keys[0].parse::<usize>().is_ok() && !known.contains(&keys[0]) {
        return refuse(format!(
            "name what to compare, as in `top {} COLUMN`",
            keys[0]
        ));
    }
    let keys: Vec<Column> = lists::order(&keys, &known, !reverse)
        .into_iter()
        .map(Column::nulls_last)
        .collect();
    let Some(per) = per else {
        return stable_sort(rows, keys)?.limit(count);
    };
    let groups = lists::columns(&[per], &known);
    let window =
        Window::partition_by(groups.clone()).order_by(keys.into_iter().chain([col(PLACE)]));
    let ranked = marked(&rows.numbered(PLACE)?, row_number().over(&window))?;
    ranked
        .filter(col(MARK).le(count))?
        .sort(groups.into_iter().chain([col(MARK)]))?
        .drop([PLACE, MARK])
}

pub fn distinct(rows: &DataFrame, keys: &[String]) -> Rows {
    let keys = lists::columns(keys, &rows.columns()?);
    let numbered = rows.numbered(PLACE)?;
    let firsts = if keys.is_empty() {
        numbered.select_for(|schema| {
            let keys: Vec<Column> = names_in(schema)
                .iter()
                .filter(|name| *name != PLACE)
                .map(|name| named(name))
                .collect();
            Ok((
                keys.clone(),
                keys.into_iter().chain([min(PLACE).alias(PLACE)]).collect(),
            ))
        })?
    } else {
        let ranked = marked(
            &numbered,
            row_number().over(&Window::partition_by(keys).order_by([PLACE])),
        )?;
        ranked.filter(col(MARK).eq(1))?.drop([MARK])?
    };
    firsts.sort([PLACE])?.drop([PLACE])
}

pub fn sample(rows: &DataFrame, size: Size, seed: u64) -> Rows {
    match size {
        Size::Share(share) => rows.sample(share, seed),
        Size::Rows(count) => {
            let drawn = marked(&rows.numbered(PLACE)?, rand(seed.cast_signed()))?
                .sort([MARK])?
                .limit(count)?;
            drawn.sort([PLACE])?.drop([PLACE, MARK])
        }
    }
}

pub fn grep(
    rows: &DataFrame,
    Grep {
        pattern,
        columns,
        ignore_case,
        invert,
        fixed_strings,
    }: &Grep,
) -> Rows {
    let pattern = if *fixed_strings {
        regex::escape(pattern)
    } else {
        pattern.clone()
    };
    Regex::new(&pattern)
        .or_else(|cause| refuse(format!("{cause}\n-F takes the pattern as plain text")))?;
    let pattern = if *ignore_case {
        format!("(?i){pattern}")
    } else {
        pattern
    };
    let chosen = columns.to_vec();
    let marked = rows.select_for(move |schema| {
        let known = names_in(schema);
        let all = || known.iter().map(|name| named(name)).collect();
        let columns = if chosen.is_empty() {
            all()
        } else {
            lists::columns(&chosen, &known)
        };
        let matches = columns
            .into_iter()
            .map(|column| call("#matches", [column.cast("STRING"), lit(&pattern)]));
        Ok((
            Vec::new(),
            vec![
                col("*"),
                call("greatest", matches.chain([lit(false), lit(false)])).alias(MARK),
            ],
        ))
    })?;
    marked.filter(col(MARK).ne(*invert))?.drop([MARK])
}

pub fn exec(
    rows: &DataFrame,
    Exec {
        command,
        via,
        columns,
    }: &Exec,
) -> Rows {
    let command = match &command[..] {
        [line] if !std::path::Path::new(line).is_file() => shlex::split(line).unwrap_or_default(),
        words => words.to_vec(),
    };
    if command.is_empty() {
        return refuse("the command is empty, or leaves a quote open");
    }
    rows.through(Program {
        command,
        format: via.clone(),
        columns: columns.as_deref().map(str::parse).transpose()?,
    })
}
