//! The paths into a variant: `$`, and then steps such as `.a`, `['b c']` and `[0]`.

use parquet_variant::Variant;

/// A parsed path.
pub(super) struct Path(pub Vec<Step>);

pub(super) enum Step {
    Key(String),
    Index(usize),
}

impl Path {
    pub fn new(text: &str) -> Result<Self, String> {
        let invalid = || format!("'{text:.60}' is no path such as $.name[0] or $['a name']");
        let mut steps = Vec::new();
        let mut rest = text.strip_prefix('$').ok_or_else(invalid)?;
        while !rest.is_empty() {
            let (step, after) = parse_step(rest).ok_or_else(invalid)?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }

    /// The part of `value` that the path leads to, if there is one.
    pub fn follow<'a>(&self, value: Variant<'a, 'a>) -> Option<Variant<'a, 'a>> {
        self.0.iter().try_fold(value, |value, step| match step {
            Step::Key(name) => value.get_object_field(name),
            Step::Index(index) => value.get_list_element(*index),
        })
    }
}

/// The step at the start of `text`, and the text after it.
fn parse_step(text: &str) -> Option<(Step, &str)> {
    for (open, close) in [("['", "']"), ("[\"", "\"]")] {
        if let Some(quoted) = text.strip_prefix(open) {
            let (key, rest) = quoted.split_once(close)?;
            return Some((Step::Key(key.to_owned()), rest));
        }
    }
    if let Some(bracketed) = text.strip_prefix('[') {
        let (digits, rest) = bracketed.split_once(']')?;
        let index = digits.parse().ok()?;
        return (!digits.starts_with('+')).then_some((Step::Index(index), rest));
    }
    let dotted = text.strip_prefix('.')?;
    let (key, rest) = dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()));
    (!key.is_empty()).then(|| (Step::Key(key.to_owned()), rest))
}
