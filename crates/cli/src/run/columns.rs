//! The verbs that make and change columns.

use fatwood_sql::{
    Column, DataFrame, DataType, Schema,
    functions::{call, coalesce, col, explode as each_item, explode_outer, expr, lit, split},
};
use regex::Regex;

use super::{
    Rows,
    lists::{self, is_same, named, names_in, unquoted},
    refuse,
    rows::{MARK, PLACE, marked},
    verbs::{Explode, Parse},
};

pub fn select(rows: &DataFrame, columns: &[String]) -> Rows {
    let items = lists::columns(columns, &rows.columns()?);
    if !lists::mentions(columns, &["over"]) {
        return rows.select(items);
    }
    let placed = rows
        .numbered(PLACE)?
        .select(items.into_iter().chain([col(PLACE).alias(MARK)]))?
        .sort([MARK])?;
    placed.select_for(|schema| {
        let own = names_in(schema)
            .into_iter()
            .filter(|name| ![PLACE, MARK].contains(&&**name));
        Ok((Vec::new(), own.map(|name| named(&name)).collect()))
    })
}

/// All at once, so that two columns can trade names.
pub fn rename(rows: &DataFrame, words: &[String]) -> Rows {
    let items = lists::items(words);
    let pair =
        |item: &String| lists::pair(item).map(|(old, new, _)| (unquoted(old), unquoted(new)));
    let pairs: Vec<_> = match (items.iter().map(pair).collect(), &items[..]) {
        (Some(pairs), _) => pairs,
        (None, [old, new]) if pair(old).or(pair(new)).is_none() => {
            vec![(unquoted(old), unquoted(new))]
        }
        _ => return refuse("write each as OLD=NEW"),
    };
    let old: Vec<String> = pairs.iter().map(|(old, _)| old.clone()).collect();
    require(rows, &old)?.select_for(move |schema| {
        let old = names_in(schema);
        let new: Vec<&String> = old
            .iter()
            .map(|name| {
                pairs
                    .iter()
                    .find(|pair| is_same(&pair.0, name))
                    .map_or(name, |pair| &pair.1)
            })
            .collect();
        if let Some((_, taken)) = pairs
            .iter()
            .find(|pair| new.iter().filter(|name| is_same(name, &pair.1)).count() > 1)
        {
            return refuse(format!(
                "two columns would be named {taken}; drop one first"
            ));
        }
        Ok((
            Vec::new(),
            old.iter()
                .zip(new)
                .map(|(old, new)| named(old).alias(new))
                .collect(),
        ))
    })
}

/// A window function sorts the rows, so their order is restored.
pub fn with(rows: &DataFrame, words: &[String]) -> Rows {
    match lists::mentions(words, &["over"]) {
        true => add(&rows.numbered(PLACE)?, words)?
            .sort([PLACE])?
            .drop([PLACE]),
        false => add(rows, words),
    }
}

fn add(rows: &DataFrame, words: &[String]) -> Rows {
    lists::items(words)
        .iter()
        .try_fold(rows.clone(), |rows, item| match lists::pair(item) {
            Some((value, name, true) | (name, value, false)) => {
                rows.with_column(&unquoted(name), lists::value(value, &rows.columns()?))
            }
            None => refuse(format!(
                "{item} has no name; write NAME = EXPRESSION, in quotes"
            )),
        })
}

pub fn explode(
    rows: &DataFrame,
    Explode {
        column,
        separator,
        outer,
    }: &Explode,
) -> Rows {
    let name = unquoted(column);
    let items = separator.iter().fold(named(&name), |text, separator| {
        split(text, regex::escape(separator))
    });
    rows.in_order()?.with_column(
        &name,
        if *outer {
            explode_outer(items)
        } else {
            each_item(items)
        },
    )
}

pub fn flatten(rows: &DataFrame, columns: &[String], separator: &str) -> Rows {
    fn leaves(value: Column, name: String, data_type: &DataType, separator: &str) -> Vec<Column> {
        let DataType::Struct(inner) = data_type else {
            return vec![value.alias(&name)];
        };
        let field = |field: &fatwood_sql::Field| {
            leaves(
                value.clone().field(field.name()),
                [&name, separator, field.name()].concat(),
                field.data_type(),
                separator,
            )
        };
        inner.fields().iter().flat_map(field).collect()
    }
    let separator = separator.to_owned();
    change_each(rows, lists::names(columns), move |name, data_type, _| {
        leaves(named(name), name.to_owned(), data_type, &separator)
    })
}

pub fn fill_null(rows: &DataFrame, value: &str, columns: &[String]) -> Rows {
    let value = if value.starts_with(" -") {
        &value[1..]
    } else {
        value
    };
    let quoted = value
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''));
    let is_number = value.parse::<f64>().is_ok() && value.bytes().any(|byte| byte.is_ascii_digit());
    let is_truth = value.to_lowercase().parse::<bool>().is_ok();
    let text = quoted.unwrap_or(value).to_owned();
    change_each(
        rows,
        lists::names(columns),
        move |name, data_type, is_named| {
            let filler = match data_type {
                // A fraction widens a column of whole numbers.
                own if is_number && (is_numeric(own) || *own == DataType::Null) => expr(&text),
                DataType::Boolean if is_truth => expr(&text),
                DataType::String | DataType::Null if is_named || !(is_number || is_truth) => {
                    lit(&text)
                }
                own if is_named => lit(&text).cast(own),
                _ => return vec![named(name)],
            };
            vec![coalesce([named(name), filler]).alias(name)]
        },
    )
}

pub fn parse(
    rows: &DataFrame,
    Parse {
        column,
        pattern,
        types,
    }: &Parse,
) -> Rows {
    let regex = Regex::new(pattern).or_else(|cause| refuse(cause.to_string()))?;
    let known = rows.columns()?;
    let text = match (column, &known[..]) {
        (Some(column), _) => lists::column(column, &known),
        (None, [only]) => named(only),
        (None, _) => {
            return refuse(format!(
                "name the column before the pattern; they are {}",
                known.join(", ")
            ));
        }
    };
    let groups: Vec<(usize, &str)> = regex
        .capture_names()
        .enumerate()
        .filter_map(|(at, name)| Some((at, name?)))
        .collect();
    let types: Schema = types.as_deref().map_or(Ok(Schema::new()), str::parse)?;
    if groups.is_empty() {
        return refuse(r"the pattern has no named group, such as (?<level>\w+)");
    } else if let Some(stray) = names_in(&types)
        .iter()
        .find(|name| !groups.iter().any(|group| is_same(group.1, name)))
    {
        return refuse(format!(
            "--types names {stray}, and the pattern has no such group"
        ));
    }
    let add = |rows: DataFrame, &(position, name): &(usize, &str)| {
        let given = types
            .fields()
            .iter()
            .filter(|field| is_same(field.name(), name));
        rows.with_column(
            name,
            given.fold(col(MARK).get(position), |text, field| {
                text.cast(field.data_type())
            }),
        )
    };
    groups
        .iter()
        .try_fold(marked(rows, call("#captures", [text, lit(pattern)]))?, add)?
        .drop([MARK])
}

pub fn is_numeric(data_type: &DataType) -> bool {
    data_type.to_arrow().is_numeric()
}

/// Puts what `change` gives in place of each `chosen` column, or of all if none is. It is told
/// which is the case.
fn change_each(
    rows: &DataFrame,
    chosen: Vec<String>,
    change: impl Fn(&str, &DataType, bool) -> Vec<Column> + Send + Sync + 'static,
) -> Rows {
    require(rows, &chosen)?.select_for(move |schema| {
        let changed = schema.fields().iter().flat_map(|field| {
            match chosen.iter().any(|name| is_same(name, field.name())) {
                false if !chosen.is_empty() => vec![named(field.name())],
                is_named => change(field.name(), field.data_type(), is_named),
            }
        });
        Ok((Vec::new(), changed.collect()))
    })
}

/// Fails with the nearest names if one is unknown. A name that only late records have widens the
/// schema.
fn require(rows: &DataFrame, names: &[String]) -> Rows {
    names.iter().try_fold(rows.clone(), |rows, name| {
        marked(&rows, named(name))?.drop([MARK])
    })
}
