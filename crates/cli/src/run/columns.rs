//! The verbs that make and change columns.

use fatwood_sql::{
    Column, DataFrame, DataType, Schema,
    functions::{self, call, coalesce, col, expr, lit, split},
};
use regex::Regex;

use super::{
    ROW_NUMBER, Rows, SCRATCH,
    lists::{self, has_name, is_same, named, names_in, unquoted},
    numbered, refuse, with_scratch,
};
use crate::arguments::verbs::{Explode, Parse};

/// Keeps or computes `columns`, with the rows in their order.
pub fn select(rows: &DataFrame, columns: &[String]) -> Rows {
    let mut items = lists::columns(columns, &rows.columns()?);
    if !lists::mentions(columns, &["over"]) {
        return rows.select(items);
    }

    // A window function sorts the rows, so their order is restored. The row number gets a second
    // name, since a `*` among the items selects it too.
    items.push(col(ROW_NUMBER).alias(SCRATCH));
    let in_order = numbered(rows, ROW_NUMBER)?.select(items)?.sort([SCRATCH])?;
    in_order.select_by_schema(|schema| {
        let mut names = names_in(schema);
        names.retain(|name| name != ROW_NUMBER && name != SCRATCH);
        Ok(names.iter().map(|name| named(name)).collect())
    })
}

/// A column's name before and after `rename`.
struct Renaming {
    old: String,
    new: String,
}

/// Renames columns all at once, so that two can trade names.
pub fn rename(rows: &DataFrame, words: &[String]) -> Rows {
    let renamings = parse_renamings(words)?;
    let old_names: Vec<String> = renamings.iter().map(|each| each.old.clone()).collect();
    require(rows, &old_names)?.select_by_schema(move |schema| {
        let names = names_in(schema);
        let mut new_names = Vec::new();
        for name in &names {
            let renaming = renamings.iter().find(|each| is_same(&each.old, name));
            new_names.push(renaming.map_or(name, |renaming| &renaming.new));
        }

        for Renaming { new, .. } in &renamings {
            if new_names.iter().filter(|name| is_same(name, new)).count() > 1 {
                return refuse(format!("two columns would be named {new}; drop one first"));
            }
        }

        let columns = names
            .iter()
            .zip(new_names)
            .map(|(old, new)| named(old).alias(new));
        Ok(columns.collect())
    })
}

/// Reads a list of `OLD=NEW` or `OLD AS NEW`, or else the two items `OLD NEW`.
fn parse_renamings(words: &[String]) -> fatwood_sql::Result<Vec<Renaming>> {
    let renaming = |old: &str, new: &str| Renaming {
        old: unquoted(old),
        new: unquoted(new),
    };
    let items = lists::items(words);
    if let [old, new] = &items[..]
        && lists::pair(old).is_none()
        && lists::pair(new).is_none()
    {
        return Ok(vec![renaming(old, new)]);
    }
    items
        .iter()
        .map(|item| match lists::pair(item) {
            Some(pair) => Ok(renaming(pair.left, pair.right)),
            None => refuse("write each as OLD=NEW"),
        })
        .collect()
}

/// Adds or replaces computed columns, with the rows in their order.
pub fn with(rows: &DataFrame, words: &[String]) -> Rows {
    if !lists::mentions(words, &["over"]) {
        return add_columns(rows, words);
    }
    // A window function sorts the rows, so their order is restored.
    let extended = add_columns(&numbered(rows, ROW_NUMBER)?, words)?;
    extended.sort([ROW_NUMBER])?.drop([ROW_NUMBER])
}

/// Adds each `NAME = EXPRESSION` or `EXPRESSION AS NAME` in turn, so that it can use the earlier
/// ones.
fn add_columns(rows: &DataFrame, words: &[String]) -> Rows {
    let mut rows = rows.clone();
    for item in lists::items(words) {
        let Some(pair) = lists::pair(&item) else {
            return refuse(format!(
                "{item} has no name; write NAME = EXPRESSION, in quotes"
            ));
        };
        let (name, expression) = if pair.is_alias {
            (pair.right, pair.left)
        } else {
            (pair.left, pair.right)
        };
        let value = lists::value(expression, &rows.columns()?);
        rows = rows.with_column(&unquoted(name), value)?;
    }
    Ok(rows)
}

/// Repeats each row for each item of an array, or for each piece of a text.
pub fn explode(rows: &DataFrame, arguments: &Explode) -> Rows {
    let name = unquoted(&arguments.column);
    let array = match &arguments.separator {
        Some(separator) => split(named(&name), regex::escape(separator)),
        None => named(&name),
    };
    let item = if arguments.outer {
        functions::explode_outer(array)
    } else {
        functions::explode(array)
    };
    rows.in_order()?.with_column(&name, item)
}

/// Replaces structs by their fields, at any depth.
pub fn flatten(rows: &DataFrame, columns: &[String], separator: &str) -> Rows {
    let separator = separator.to_owned();
    replace_each(rows, lists::names(columns), move |name, data_type| {
        leaves(named(name), name, data_type, &separator)
    })
}

/// A column for each part of `value` that is not a struct, named by the path to it.
fn leaves(value: Column, name: &str, data_type: &DataType, separator: &str) -> Vec<Column> {
    let DataType::Struct(schema) = data_type else {
        return vec![value.alias(name)];
    };
    let mut columns = Vec::new();
    for field in schema.fields() {
        let inner = value.clone().field(field.name());
        let inner_name = [name, separator, field.name()].concat();
        columns.extend(leaves(inner, &inner_name, field.data_type(), separator));
    }
    columns
}

/// Puts `value` in place of the nulls of `columns`, or else of every column of the value's kind.
pub fn fill_null(rows: &DataFrame, value: &str, columns: &[String]) -> Rows {
    // A word that starts with a dash arrives after a space, which hid it from clap.
    let value = if value.starts_with(" -") {
        &value[1..]
    } else {
        value
    };
    let is_number = value.parse::<f64>().is_ok() && value.bytes().any(|byte| byte.is_ascii_digit());
    let is_boolean = value.to_lowercase().parse::<bool>().is_ok();
    let is_text = !is_number && !is_boolean;
    let inside_quotes = value
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''));
    let text = inside_quotes.unwrap_or(value).to_owned();

    let chosen = lists::names(columns);
    let is_chosen = !chosen.is_empty();
    replace_each(rows, chosen, move |name, data_type| {
        let takes_number = is_numeric(data_type) || *data_type == DataType::Null;
        let takes_text = matches!(data_type, DataType::String | DataType::Null);
        let filler =
            if (is_number && takes_number) || (is_boolean && *data_type == DataType::Boolean) {
                // A fraction widens a column of whole numbers.
                expr(&text)
            } else if takes_text && (is_chosen || is_text) {
                lit(&text)
            } else if is_chosen {
                lit(&text).cast(data_type)
            } else {
                return vec![named(name)];
            };
        vec![coalesce([named(name), filler]).alias(name)]
    })
}

/// Adds a column for each named group of a regular expression.
pub fn parse(rows: &DataFrame, arguments: &Parse) -> Rows {
    let Parse {
        column,
        pattern,
        types,
    } = arguments;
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

    let types: Schema = match types {
        Some(types) => types.parse()?,
        None => Schema::new(),
    };
    let group_names: Vec<String> = regex.capture_names().flatten().map(str::to_owned).collect();
    if group_names.is_empty() {
        return refuse(r"the pattern has no named group, such as (?<level>\w+)");
    }
    for name in names_in(&types) {
        if !has_name(&group_names, &name) {
            return refuse(format!(
                "--types names {name}, and the pattern has no such group"
            ));
        }
    }

    let mut rows = with_scratch(rows, call("#captures", [text, lit(pattern)]))?;
    for (index, name) in regex.capture_names().enumerate() {
        let Some(name) = name else { continue };
        let mut value = col(SCRATCH).get(index);
        for field in types.fields() {
            if is_same(field.name(), name) {
                value = value.cast(field.data_type());
            }
        }
        rows = rows.with_column(name, value)?;
    }
    rows.drop([SCRATCH])
}

pub fn is_numeric(data_type: &DataType) -> bool {
    data_type.to_arrow().is_numeric()
}

/// Replaces each `chosen` column, or every column if none is chosen, by the columns that
/// `replacement` makes from its name and type.
fn replace_each(
    rows: &DataFrame,
    chosen: Vec<String>,
    replacement: impl Fn(&str, &DataType) -> Vec<Column> + Send + Sync + 'static,
) -> Rows {
    require(rows, &chosen)?.select_by_schema(move |schema| {
        let mut columns = Vec::new();
        for field in schema.fields() {
            if chosen.is_empty() || has_name(&chosen, field.name()) {
                columns.extend(replacement(field.name(), field.data_type()));
            } else {
                columns.push(named(field.name()));
            }
        }
        Ok(columns)
    })
}

/// Makes the plan refer to each of `names`, and leaves the rows as they are. So an unknown name
/// fails with the nearest ones, and a name that only late records have widens the schema.
fn require(rows: &DataFrame, names: &[String]) -> Rows {
    let mut rows = rows.clone();
    for name in names {
        rows = with_scratch(&rows, named(name))?.drop([SCRATCH])?;
    }
    Ok(rows)
}
