//! Matching text: `LIKE`, and regular expressions.

use datafusion::{
    arrow::datatypes::DataType::*,
    logical_expr::{Expr, Like},
};
use regex::{Captures, Regex};

use super::{Entry, int};
use crate::{
    semantics::{Kernel, Typed},
    types::canonical::{STRING, array_of},
};

/// The last pattern that was compiled. It is nearly always the same in every row.
#[derive(Default)]
struct Patterns(Option<Regex>);

pub(super) const ALL: &[Entry] = &[
    ("like ilike", "string, string, string?", |f| {
        let pattern = match f.arguments.len() {
            2 => f.at(1),
            _ => Kernel::new("escape", STRING, |call| {
                call.each(|(pattern, escape): (&str, &str)| with_backslashes(pattern, escape))
            })
            .call([f.at(1), f.at(2)]),
        };
        Ok(Typed::new(
            Expr::Like(Like::new(false, f.at(0).expr.into(), pattern.expr.into(), None, f.name == "ilike")),
            Boolean,
        ))
    }),
    ("rlike regexp regexp_like", "string, string", |f| {
        f.kernel(Boolean, |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern): (&str, &str)| patterns.get(pattern).map(|regex| regex.is_match(text)))
        })
    }),
    ("regexp_count", "string, string", |f| f.call("size", [f.call("regexp_extract_all", [f.at(0), f.at(1), int(0)])?])),
    ("regexp_substr", "string, string", |f| {
        f.call("nullif", [f.call("regexp_extract", [f.at(0), f.at(1), int(0)])?, Typed::text("")])
    }),
    ("regexp_extract", "string, string, int?", |f| {
        f.or(2, [int(1)]).kernel(STRING, |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern, index): (&str, &str, i64)| {
                patterns.get(pattern)?.captures(text).map_or(Ok(String::new()), |found| group(&found, index))
            })
        })
    }),
    ("regexp_extract_all", "string, string, int?", |f| {
        f.or(2, [int(1)]).kernel(array_of(STRING), |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern, index): (&str, &str, i64)| {
                patterns
                    .get(pattern)?
                    .captures_iter(text)
                    .map(|found| group(&found, index))
                    .collect::<Result<Vec<_>, _>>()
            })
        })
    }),
    // Every group of the first match, or null if there is none.
    ("#captures", "string, string", |f| {
        f.kernel(array_of(STRING), |call| {
            let mut patterns = Patterns::default();
            let texts = |found: Captures| Vec::from_iter(found.iter().map(|group| Some(group?.as_str().to_owned())));
            call.each(|(text, pattern): (&str, &str)| {
                patterns.get(pattern).map(|regex| regex.captures(text).map(texts))
            })
        })
    }),
    ("regexp_replace", "string, string, string", |f| {
        f.kernel(STRING, |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern, new): (&str, &str, &str)| {
                patterns.get(pattern).map(|regex| regex.replace_all(text, replacement(new)).into_owned())
            })
        })
    }),
    ("split", "string, string, int?", |f| {
        f.or(2, [int(-1)]).kernel(array_of(STRING), |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern, most): (&str, &str, i64)| {
                patterns.get(pattern).map(|regex| split(text, regex, most))
            })
        })
    }),
];

impl Patterns {
    fn get(&mut self, pattern: &str) -> Result<&Regex, String> {
        let known = self.0.take().filter(|regex| regex.as_str() == pattern);
        Ok(self.0.insert(known.map_or_else(|| Regex::new(pattern), Ok).map_err(|cause| cause.to_string())?))
    }
}

fn group(found: &Captures, index: i64) -> Result<String, String> {
    let index = usize::try_from(index).ok().filter(|index| *index < found.len());
    let index = index.ok_or_else(|| format!("the pattern has {} groups, and 0 is the whole match", found.len() - 1))?;
    Ok(found.get(index).map_or("", |group| group.as_str()).to_owned())
}

/// A match of no characters cuts only between two.
fn split(text: &str, regex: &Regex, most: i64) -> Vec<String> {
    let cuts = regex.find_iter(text).filter(|cut| !cut.is_empty() || (1..text.len()).contains(&cut.start()));
    let (mut parts, mut start) = (Vec::new(), 0);
    for cut in cuts.take(if most > 0 { most as usize - 1 } else { usize::MAX }) {
        parts.push(text[start..cut.start()].to_owned());
        start = cut.end();
    }
    parts.push(text[start..].to_owned());
    parts
}

/// From Java's spelling, in which `$1a` is a group and a letter, and `\$` a dollar.
fn replacement(java: &str) -> String {
    let (mut ours, mut characters) = (String::new(), java.chars().peekable());
    while let Some(character) = characters.next() {
        match character {
            '\\' => ours.extend(characters.next().map(|next| if next == '$' { "$$".into() } else { next.to_string() })),
            '$' if let Some(digit) = characters.next_if(char::is_ascii_digit) => ours.extend(['$', '{', digit, '}']),
            _ => ours.push(character),
        }
    }
    ours
}

/// The same `LIKE` pattern with the usual escape.
fn with_backslashes(pattern: &str, escape: &str) -> Result<String, &'static str> {
    let (escape, mut characters, mut ours) =
        (escape.parse::<char>().or(Err("ESCAPE takes one character"))?, pattern.chars(), String::new());
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape => {
                ours.extend(['\\', characters.next().ok_or("a pattern must not end in its escape")?])
            }
            '\\' => ours.push_str("\\\\"),
            _ => ours.push(character),
        }
    }
    Ok(ours)
}
