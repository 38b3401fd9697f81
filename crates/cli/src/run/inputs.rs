//! Opening inputs, and the verbs that bring in others.

use std::{path::Path, slice};

use fatwood_core::Files;
use fatwood_sql::{Column, DataFrame, Join as JoinType, Session, functions::expr};

use super::{
    ROW_NUMBER, Rows, SCRATCH,
    lists::{self, has_name, named, unquoted},
    numbered, refuse,
};
use crate::arguments::verbs::{Join, JoinKind};

/// The rows of all `inputs`, one after another. Neighbouring files of one format are one input, as
/// a glob's are.
pub fn open_all(session: &Session, inputs: &[String]) -> Rows {
    let formats = session.context().formats();
    let tables = session.table_names()?;
    // As in SQL, a table hides a file of its name, which `./NAME` still reaches.
    let is_table = |name: &str| has_name(&tables, name);
    let is_file = |path: &str| !is_table(path) && Path::new(path).is_file();
    let format_of = |path: &str| {
        formats
            .input_for(path)
            .map(|format| format.about().name.clone())
    };
    let open_group = |group: &[String]| match group {
        [name] if is_table(name) => session.table(name),
        _ => {
            let mut files = Files::new(&group[0]);
            for path in &group[1..] {
                files = files.and(path);
            }
            session.load_one(files)
        }
    };

    let mut groups =
        inputs.chunk_by(|a, b| is_file(a) && is_file(b) && format_of(a) == format_of(b));
    let mut rows = open_group(groups.next().expect("there is an input"))?;
    for group in groups {
        rows = rows.followed_by(&open_group(group)?)?;
    }
    Ok(rows)
}

/// Joins `rows` with another input. The result is in the order of `rows`, and then of the other
/// input, whose columns get `_2` if their names are taken.
pub fn join(rows: &DataFrame, arguments: &Join) -> Rows {
    let other = open_all(rows.session(), slice::from_ref(&arguments.input))?;
    let condition = join_condition(arguments, &rows.columns()?, &other.columns()?)?;
    let join_type = match arguments.kind {
        JoinKind::Inner | JoinKind::Cross => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::Semi,
        JoinKind::Anti => JoinType::Anti,
    };
    let keeps_only_left = matches!(join_type, JoinType::Semi | JoinType::Anti);

    let left = numbered(rows, ROW_NUMBER)?.alias("l")?;
    let right = numbered(&other, SCRATCH)?.alias("r")?;
    let joined = match condition {
        Condition::Always => left.cross_join(&right)?,
        Condition::Expression(text) => left.join_on(&right, expr(text), join_type)?,
        Condition::EqualKeys(keys) => {
            let are_plain_names = keys.iter().all(|key| lists::pair(key).is_none());
            if are_plain_names && !keeps_only_left {
                left.join(&right, lists::names(&keys), join_type)?
            } else {
                left.join_on(&right, all_equal(&keys, &left, &right), join_type)?
            }
        }
    };

    let row_numbers: &[&str] = if keeps_only_left {
        &[ROW_NUMBER]
    } else {
        &[ROW_NUMBER, SCRATCH]
    };
    let order = row_numbers.iter().map(|name| named(name).nulls_last());
    joined.sort(order)?.drop(row_numbers)
}

/// When a join matches two rows.
enum Condition<'a> {
    Always,
    /// A condition in SQL, in which the two sides are `l` and `r`.
    Expression(&'a str),
    /// At least one key, each of which is `NAME` or `OURS=THEIRS`.
    EqualKeys(Vec<String>),
}

/// Reads a join's keys or its `--on`, given the column names of the two sides.
fn join_condition<'a>(
    arguments: &'a Join,
    left: &[String],
    right: &[String],
) -> fatwood_sql::Result<Condition<'a>> {
    let is_shared = |name: &str| has_name(left, name) && has_name(right, name);
    let mut keys = lists::items(&arguments.keys);
    let mut expression = None;
    if let Some(on) = &arguments.on {
        // `--on city` names keys too, if both sides have such columns.
        if lists::names(&[on]).iter().all(|name| is_shared(name)) {
            keys = lists::items(&[on]);
        } else {
            expression = Some(on.as_str());
        }
    }

    if arguments.kind == JoinKind::Cross {
        if expression.is_some() || !keys.is_empty() {
            return refuse("a cross join takes no keys");
        }
        return Ok(Condition::Always);
    }
    if let Some(text) = expression {
        return Ok(Condition::Expression(text));
    }
    if !keys.is_empty() {
        return Ok(Condition::EqualKeys(keys));
    }

    let shared: Vec<&str> = left
        .iter()
        .map(String::as_str)
        .filter(|name| is_shared(name))
        .collect();
    let advice = if shared.is_empty() {
        "as OURS=THEIRS".into()
    } else {
        format!("such as {}", shared.join(","))
    };
    refuse(format!(
        "after the input, name the columns that must be equal, {advice}"
    ))
}

/// The condition that the two sides agree on every key.
fn all_equal(keys: &[String], left: &DataFrame, right: &DataFrame) -> Column {
    let equal = |left_name: &str, right_name: &str| {
        let left_column = left.col(&unquoted(left_name));
        left_column.eq(right.col(&unquoted(right_name)))
    };
    let conditions = keys.iter().map(|key| match lists::pair(key) {
        Some(pair) => equal(pair.left, pair.right),
        None => equal(key, key),
    });
    conditions.reduce(|a, b| a & b).expect("there is a key")
}

/// Runs one query, in which `rows` are the table `input`.
pub fn query(rows: &DataFrame, text: &str) -> Rows {
    rows.create_or_replace_temp_view("input")?;
    match &rows.session().script(text)?[..] {
        [only] if only.has_rows() => only.run(),
        _ => refuse("it takes one query, such as SELECT * FROM input"),
    }
}
