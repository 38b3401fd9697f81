//! The paths of `get_json_object`: `$`, and then steps such as `.a`, `['b c']`, `[0]` and `[*]`.

use super::value::Json;

/// One step of a path: `.a` or `['a']`, `[0]`, or `[*]`.
#[derive(PartialEq)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
    EachItem,
}

/// What `path` leads to in `value`, as text. `None` if it leads nowhere, or is no valid path.
pub(super) fn find(value: &Json, path: &str) -> Option<String> {
    follow(value, &parse_path(path)?, false)
}

fn parse_path(path: &str) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    let mut rest = path.strip_prefix('$')?;
    while !rest.is_empty() {
        let (step, after) = parse_step(rest)?;
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// The step at the start of `text`, and the text after it.
fn parse_step(text: &str) -> Option<(Step<'_>, &str)> {
    if let Some(quoted) = text.strip_prefix("['") {
        let (key, rest) = quoted.split_once("']")?;
        return Some((Step::Key(key), rest));
    }
    if let Some(bracketed) = text.strip_prefix('[') {
        let (index, rest) = bracketed.split_once(']')?;
        let step = match index {
            "*" => Step::EachItem,
            _ => Step::Index(index.parse().ok()?),
        };
        return Some((step, rest));
    }
    let dotted = text.strip_prefix('.')?;
    let (key, rest) = dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()));
    Some((Step::Key(key), rest))
}

/// What `steps` lead to from `value`, as text. `in_array` says whether the result goes into an
/// array that the path makes, where text keeps its quotes.
fn follow(value: &Json, steps: &[Step], in_array: bool) -> Option<String> {
    match steps {
        [] => match value {
            Json::Text(text) if !in_array => Some(text.to_string()),
            _ => Some(value.to_string()),
        },
        [Step::Key(name), rest @ ..] => value
            .fields()?
            .iter()
            .filter(|(key, field)| key == name && !matches!(field, Json::Null))
            .find_map(|(_, field)| follow(field, rest, in_array)),
        [Step::Index(index), rest @ ..] => {
            let item = value.items()?.get(*index)?;
            let in_array = in_array || rest.first() == Some(&Step::EachItem);
            follow(item, rest, in_array)
        }
        [Step::EachItem, Step::EachItem, rest @ ..] => {
            let mut leaves = Vec::new();
            flatten(value.items()?, &mut leaves);
            let matches: Vec<String> = leaves
                .into_iter()
                .filter_map(|leaf| follow(leaf, rest, true))
                .collect();
            (!matches.is_empty()).then(|| format!("[{}]", matches.join(",")))
        }
        [Step::EachItem, rest @ ..] => {
            let mut matches: Vec<String> = value
                .items()?
                .iter()
                .filter_map(|item| follow(item, rest, true))
                .collect();
            match matches.len() {
                0 => None,
                // One match alone is not put in an array.
                1 if !in_array => matches.pop(),
                _ => Some(format!("[{}]", matches.join(","))),
            }
        }
    }
}

/// Adds to `leaves` the items that are no arrays, at any depth of arrays within arrays.
fn flatten<'a>(items: &'a [Json<'a>], leaves: &mut Vec<&'a Json<'a>>) {
    for item in items {
        match item.items() {
            Some(inner) => flatten(inner, leaves),
            None => leaves.push(item),
        }
    }
}
