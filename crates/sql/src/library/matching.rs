//! Matching text: `LIKE`, and regular expressions.

use datafusion::{
    arrow::datatypes::DataType::*,
    common::exec_datafusion_err,
    logical_expr::{Expr, Like},
};
use regex::Regex;

use super::{
    Entry, int,
    java_regex::{Groups, JavaRegex},
};
use crate::{
    semantics::{Kernel, Typed},
    types::canonical::{STRING, array_of},
};

/// The last pattern that was compiled. It is nearly always the same in every row.
#[derive(Default)]
struct Patterns(Option<JavaRegex>);

pub(super) const ALL: &[Entry] = &[
    ("like ilike", "string, string, string?", |f| {
        let f = f.or(2, [Typed::text("\\")]);
        let kernel = Kernel::new("escape", STRING, |call| {
            call.each(|(pattern, escape): (&str, &str)| with_backslashes(pattern, escape))
        });
        let pattern = kernel.call([f.at(1), f.at(2)]);
        Ok(Typed::new(
            Expr::Like(Like::new(
                false,
                f.at(0).expr.into(),
                pattern.expr.into(),
                None,
                f.name == "ilike",
            )),
            Boolean,
        ))
    }),
    ("rlike regexp regexp_like", "string, string", |f| {
        f.kernel(Boolean, |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern): (&str, &str)| patterns.get(pattern)?.is_match(text))
        })
    }),
    ("regexp_count", "string, string", |f| {
        f.call(
            "size",
            [f.call("regexp_extract_all", [f.at(0), f.at(1), int(0)])?],
        )
    }),
    ("regexp_substr", "string, string", |f| {
        f.call(
            "nullif",
            [
                f.call("regexp_extract", [f.at(0), f.at(1), int(0)])?,
                Typed::text(""),
            ],
        )
    }),
    ("regexp_extract", "string, string, int?", |f| {
        f.or(2, [int(1)]).kernel(STRING, |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern, index): (&str, &str, i64)| {
                let first = patterns
                    .get(pattern)?
                    .matches(text, index != 0)
                    .next()
                    .transpose()?;
                first.map_or(Ok(String::new()), |found| {
                    group(text, &found, index).map(str::to_owned)
                })
            })
        })
    }),
    ("regexp_extract_all", "string, string, int?", |f| {
        f.or(2, [int(1)]).kernel(array_of(STRING), |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern, index): (&str, &str, i64)| {
                let all = patterns.get(pattern)?.matches(text, index != 0);
                all.map(|found| group(text, &found?, index).map(str::to_owned))
                    .collect::<Result<Vec<_>, _>>()
            })
        })
    }),
    ("regexp_replace", "string, string, string, int?", |f| {
        f.or(3, [int(1)]).kernel(STRING, |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern, new, position): (&str, &str, &str, i64)| {
                let skipped = usize::try_from(position.saturating_sub(1))
                    .or(Err("regexp_replace counts from 1"))?;
                match text
                    .char_indices()
                    .nth(skipped)
                    .map(|(start, _)| start)
                    .or((skipped == 0).then_some(0))
                {
                    Some(start) => Ok(text[..start].to_owned()
                        + &replace(&text[start..], patterns.get(pattern)?, new)?),
                    None => Ok::<_, String>(text.to_owned()),
                }
            })
        })
    }),
    ("split", "string, string, int?", |f| {
        f.or(2, [int(-1)]).kernel(array_of(STRING), |call| {
            let mut patterns = Patterns::default();
            call.each(|(text, pattern, most): (&str, &str, i64)| {
                split(text, patterns.get(pattern)?, most)
            })
        })
    }),
    // The command line's verbs take Rust's patterns, in which `\w` and the ignoring of case are
    // about all of Unicode.
    ("#matches", "string, string", |f| {
        let kernel = Kernel::with(&f.name, Boolean, f.literal_text(1)?, |pattern, call| {
            let regex = Regex::new(pattern).map_err(|cause| exec_datafusion_err!("{cause}"))?;
            call.each(|text: &str| regex.is_match(text))
        });
        Ok(kernel.call(f.arguments))
    }),
    // Every group of the first match, or null if there is none.
    ("#captures", "string, string", |f| {
        let kernel = Kernel::with(
            &f.name,
            array_of(STRING),
            f.literal_text(1)?,
            |pattern, call| {
                let regex = Regex::new(pattern).map_err(|cause| exec_datafusion_err!("{cause}"))?;
                call.each(|text: &str| {
                    let found = regex.captures(text)?;
                    Some(Vec::from_iter(
                        found.iter().map(|group| Some(group?.as_str().to_owned())),
                    ))
                })
            },
        );
        Ok(kernel.call(f.arguments))
    }),
];

impl Patterns {
    fn get(&mut self, pattern: &str) -> Result<&JavaRegex, String> {
        let known = self.0.take().filter(|regex| regex.pattern() == pattern);
        Ok(self
            .0
            .insert(known.map_or_else(|| JavaRegex::new(pattern), Ok)?))
    }
}

/// A group that has not matched is empty.
fn group<'a>(text: &'a str, found: &Groups, index: i64) -> Result<&'a str, String> {
    let group = usize::try_from(index)
        .ok()
        .and_then(|index| found.get(index));
    let group = group.ok_or_else(|| {
        format!(
            "the pattern has {} groups, and 0 is the whole match",
            found.len() - 1
        )
    })?;
    Ok(&text[group.clone().unwrap_or_default()])
}

/// A match of no characters does not cut at the start, and an empty pattern not at the end either.
fn split(text: &str, regex: &JavaRegex, most: i64) -> Result<Vec<String>, String> {
    let mut parts = Vec::new();
    let mut start = 0;
    for found in regex.matches(text, false) {
        let cut = found?.swap_remove(0).unwrap_or_default();
        if parts.len() as i64 + 1 == most || (regex.pattern().is_empty() && cut.start == text.len())
        {
            break;
        } else if cut.end > 0 {
            parts.push(text[start..cut.start].to_owned());
            start = cut.end;
        }
    }
    parts.push(text[start..].to_owned());
    Ok(parts)
}

fn replace(text: &str, regex: &JavaRegex, new: &str) -> Result<String, String> {
    let mut replaced = String::new();
    let mut copied = 0;
    for found in regex.matches(text, new.contains('$')) {
        let found = found?;
        let whole = found[0].clone().unwrap_or_default();
        replaced += &text[copied..whole.start];
        copied = whole.end;

        // `$1` and `${name}` are groups, and a backslash makes the next character plain.
        let mut rest = new;
        while let Some(at) = rest.find(['$', '\\']) {
            replaced += &rest[..at];
            let mut after = rest[at + 1..].chars();
            if rest[at..].starts_with('\\') {
                replaced.push(
                    after
                        .next()
                        .ok_or("a replacement must not end in a backslash")?,
                );
                rest = after.as_str();
            } else {
                let index;
                (index, rest) = group_reference(after.as_str(), regex, found.len())
                    .ok_or(r"a $ in a replacement names no group; \$ is the character itself")?;
                replaced += group(text, &found, index as i64)?;
            }
        }
        replaced += rest;
    }
    Ok(replaced + &text[copied..])
}

/// The group that `text` names after a `$`, and the rest of it. It takes more digits for as long as
/// they name a group.
fn group_reference<'a>(
    text: &'a str,
    regex: &JavaRegex,
    groups: usize,
) -> Option<(usize, &'a str)> {
    if let Some(named) = text.strip_prefix('{') {
        let (name, rest) = named.split_once('}')?;
        return Some((regex.group_named(name)?, rest));
    }
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let mut readings = (1..=digits)
        .rev()
        .filter_map(|length| Some((text[..length].parse().ok()?, &text[length..])));
    readings.find(|(index, _)| *index < groups)
}

/// The same `LIKE` pattern with the usual escape.
fn with_backslashes(pattern: &str, escape: &str) -> Result<String, &'static str> {
    let escape = escape
        .parse::<char>()
        .or(Err("ESCAPE takes one character"))?;
    let mut characters = pattern.chars();
    let mut ours = String::new();
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape => match characters.next() {
                Some(next @ ('%' | '_' | '\\')) if next != '\\' || escape == next => {
                    ours.extend(['\\', next])
                }
                Some(next) if next == escape => ours.push(next),
                _ => return Err("in a LIKE pattern, the escape must come before %, _ or itself"),
            },
            '\\' => ours.push_str("\\\\"),
            _ => ours.push(character),
        }
    }
    Ok(ours)
}
