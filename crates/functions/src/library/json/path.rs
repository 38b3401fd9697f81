//! The paths of `get_json_object`: `$`, and then steps such as `.a`, `['b c']`, `[0]` and `[*]`.

use std::borrow::Cow;

use super::{
    parser::{MAX_NESTING, Wanted, parse},
    value::Json,
};

/// A parsed path.
pub(super) struct Path {
    steps: Vec<Step>,
    /// The parts of a value that the path can lead to.
    wanted: Wanted,
}

/// One step of a path: `.a` or `['a']`, `[0]`, or `[*]`.
#[derive(PartialEq)]
enum Step {
    Key(String),
    Index(usize),
    EachItem,
}

impl Path {
    /// `None` if `text` is no valid path.
    pub fn new(text: &str) -> Option<Self> {
        let mut steps = Vec::new();
        let mut rest = text.strip_prefix('$')?;
        while !rest.is_empty() {
            let (step, after) = parse_step(rest)?;
            steps.push(step);
            rest = after;
        }

        let keys = steps.iter().take(MAX_NESTING).map_while(|step| match step {
            Step::Key(name) => Some(name.clone()),
            _ => None,
        });
        let wanted = Vec::from_iter(keys)
            .into_iter()
            .rfold(Wanted::All, |inner, name| {
                Wanted::Fields(vec![(name, inner)])
            });
        Some(Self { steps, wanted })
    }

    /// Appends what the path leads to in `json` to `text`. `None` if it leads nowhere.
    pub fn find(&self, json: &str, text: &mut String) -> Option<()> {
        text.push_str(&follow(&parse(json, &self.wanted)?, &self.steps, false)?);
        Some(())
    }
}

/// The step at the start of `text`, and the text after it.
fn parse_step(text: &str) -> Option<(Step, &str)> {
    if let Some(quoted) = text.strip_prefix("['") {
        let (key, rest) = quoted.split_once("']")?;
        return Some((Step::Key(key.to_owned()), rest));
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
    Some((Step::Key(key.to_owned()), rest))
}

/// What `steps` lead to from `value`, as text. `in_array` says whether the result goes into an
/// array that the path makes, where text keeps its quotes.
fn follow<'a>(value: &'a Json, steps: &[Step], in_array: bool) -> Option<Cow<'a, str>> {
    match steps {
        [] => match value {
            Json::Text(text) if !in_array => Some(Cow::Borrowed(text)),
            Json::Number(digits) if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                Some(Cow::Borrowed(digits))
            }
            _ => Some(value.to_string().into()),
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
            let matches: Vec<Cow<str>> = leaves
                .into_iter()
                .filter_map(|leaf| follow(leaf, rest, true))
                .collect();
            (!matches.is_empty()).then(|| format!("[{}]", matches.join(",")).into())
        }
        [Step::EachItem, rest @ ..] => {
            let mut matches: Vec<Cow<str>> = value
                .items()?
                .iter()
                .filter_map(|item| follow(item, rest, true))
                .collect();
            match matches.len() {
                0 => None,
                // One match alone is not put in an array.
                1 if !in_array => matches.pop(),
                _ => Some(format!("[{}]", matches.join(",")).into()),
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
