//! The paths of `get_json_object`: `$`, and then steps such as `.a`, `['b c']`, `[0]` and `[*]`.

use super::value::Json;

#[derive(PartialEq)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
    EachItem,
}

pub(super) fn find(value: &Json, path: &str) -> Option<String> {
    follow(value, &steps(path)?, false)
}

fn steps(path: &str) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    let mut rest = path.strip_prefix('$')?;
    while !rest.is_empty() {
        let inside;
        if let Some(key) = rest.strip_prefix("['") {
            (inside, rest) = key.split_once("']")?;
            steps.push(Step::Key(inside));
        } else if let Some(index) = rest.strip_prefix('[') {
            (inside, rest) = index.split_once(']')?;
            steps.push(if inside == "*" {
                Step::EachItem
            } else {
                Step::Index(inside.parse().ok()?)
            });
        } else {
            let key = rest.strip_prefix('.')?;
            (inside, rest) = key.split_at(key.find(['.', '[']).unwrap_or(key.len()));
            steps.push(Step::Key(inside));
        }
    }
    Some(steps)
}

/// What is found inside an array that the path makes `is_listed`, so text there keeps its quotes.
fn follow(value: &Json, steps: &[Step], is_listed: bool) -> Option<String> {
    match steps {
        [] if let (Json::Text(text), false) = (value, is_listed) => Some(text.to_string()),
        [] => Some(value.to_string()),
        [Step::Key(name), rest @ ..] => {
            let mut named = value
                .fields()?
                .iter()
                .filter(|(key, own)| key == name && !matches!(own, Json::Null));
            named.find_map(|(_, own)| follow(own, rest, is_listed))
        }
        [Step::Index(index), rest @ ..] => follow(
            value.items()?.get(*index)?,
            rest,
            is_listed || rest.first() == Some(&Step::EachItem),
        ),
        [Step::EachItem, Step::EachItem, rest @ ..] => {
            let mut leaves = Vec::new();
            flatten(value.items()?, &mut leaves);
            let found = Vec::from_iter(
                leaves
                    .into_iter()
                    .filter_map(|leaf| follow(leaf, rest, true)),
            );
            (!found.is_empty()).then(|| format!("[{}]", found.join(",")))
        }
        [Step::EachItem, rest @ ..] => {
            let mut found = Vec::from_iter(
                value
                    .items()?
                    .iter()
                    .filter_map(|item| follow(item, rest, true)),
            );
            // One match alone is not put in an array.
            if found.len() > usize::from(!is_listed) {
                Some(format!("[{}]", found.join(",")))
            } else {
                found.pop()
            }
        }
    }
}

fn flatten<'a>(items: &'a [Json<'a>], leaves: &mut Vec<&'a Json<'a>>) {
    for item in items {
        match item.items() {
            Some(inner) => flatten(inner, leaves),
            None => leaves.push(item),
        }
    }
}
