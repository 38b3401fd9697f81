//! Functions that match text: `LIKE`, and regular expressions.

use std::{rc::Rc, sync::Arc};

use arrow::{array::StringViewArray, datatypes::DataType::*};
use datafusion_common::{Result as Computed, exec_datafusion_err};
use datafusion_expr::{Expr, Like};
use regex::{Captures, Regex};

use super::{
    Entry, Invocation, int,
    java_regex::{Groups, JavaRegex},
    latest::Latest,
    text::parts,
};
use crate::{
    Result,
    semantics::{Kernel, Texts, Typed, list},
    types::{STRING, array_of},
};

pub(super) const ALL: &[Entry] = &[
    ("like ilike", "string, string, string?", like),
    ("rlike regexp regexp_like", "string, string", |f| {
        f.kernel(Boolean, |call| {
            let mut patterns = Patterns::new();
            call.each(|(text, pattern): (&str, &str)| patterns.get(pattern)?.is_match(text))
        })
    }),
    ("regexp_count", "string, string", |f| {
        let matches = f.call("regexp_extract_all", [f.arg(0), f.arg(1), int(0)])?;
        f.call("size", [matches])
    }),
    ("regexp_substr", "string, string", |f| {
        let first_match = f.call("regexp_extract", [f.arg(0), f.arg(1), int(0)])?;
        f.call("nullif", [first_match, Typed::text("")])
    }),
    ("regexp_instr", "string, string, int?", regexp_instr),
    ("regexp_extract", "string, string, int?", regexp_extract),
    (
        "regexp_extract_all",
        "string, string, int?",
        regexp_extract_all,
    ),
    (
        "regexp_replace",
        "string, string, string, int?",
        regexp_replace,
    ),
    ("split", "string, string, int?", |f| {
        f.with_defaults(2, [int(-1)])
            .kernel(array_of(STRING), |call| {
                let mut patterns = Patterns::new();
                call.each_list_of_texts(|(text, pattern, limit): (&str, &str, i64), items| {
                    split(text, patterns.get(pattern)?, limit, items)
                })
            })
    }),
    // The command line's verbs take Rust's patterns, in which `\w` and the ignoring of case are
    // about all of Unicode.
    ("#matches", "string, string", rust_matches),
    ("#captures", "string, string", rust_captures),
];

/// `like(text, pattern, escape)` and `ilike`, which ignores case.
fn like(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(2, [Typed::text("\\")]);
    let kernel = Kernel::new("escape", STRING, |call| {
        call.each(|(pattern, escape): (&str, &str)| with_backslashes(pattern, escape))
    });
    let pattern = kernel.call([f.arg(1), f.arg(2)]);
    let ignores_case = f.name == "ilike";
    let like = Like::new(
        false,
        f.arg(0).expr.into(),
        pattern.expr.into(),
        None,
        ignores_case,
    );
    Ok(Typed::new(Expr::Like(like), Boolean))
}

/// `regexp_extract(text, pattern, index)`: a group of the first match. Empty if nothing matches.
fn regexp_extract(f: Invocation) -> Result<Typed> {
    f.with_defaults(2, [int(1)]).kernel(STRING, |call| {
        let mut patterns = Patterns::new();
        call.each_text(|(text, pattern, index): (&str, &str, i64), result| {
            if let Some(groups) = patterns.get(pattern)?.matches(text, index != 0).next() {
                result.push_str(group(text, &groups?, index)?);
            }
            Ok::<_, String>(())
        })
    })
}

/// `regexp_instr(text, pattern)`: where the first match starts, or 0. As in Spark, a third argument
/// changes nothing.
fn regexp_instr(f: Invocation) -> Result<Typed> {
    f.kernel(arrow::datatypes::DataType::Int32, |call| {
        let mut patterns = Patterns::new();
        call.each(|(text, pattern): (&str, &str)| {
            let first = patterns.get(pattern)?.matches(text, false).next();
            let start = first.transpose()?.and_then(|groups| groups[0].clone());
            Ok::<_, String>(start.map_or(0, |whole| text[..whole.start].chars().count() as i32 + 1))
        })
    })
}

/// `regexp_extract_all(text, pattern, index)`: an array with a group of each match.
fn regexp_extract_all(f: Invocation) -> Result<Typed> {
    f.with_defaults(2, [int(1)])
        .kernel(array_of(STRING), |call| {
            let mut patterns = Patterns::new();
            call.each_list_of_texts(|(text, pattern, index): (&str, &str, i64), items| {
                for groups in patterns.get(pattern)?.matches(text, index != 0) {
                    items.push(group(text, &groups?, index)?);
                }
                Ok::<_, String>(())
            })
        })
}

/// `regexp_replace(text, pattern, replacement, position)`, which leaves the text before `position`
/// as it is.
fn regexp_replace(f: Invocation) -> Result<Typed> {
    f.with_defaults(3, [int(1)]).kernel(STRING, |call| {
        let mut patterns = Patterns::new();
        call.each_text(
            |(text, pattern, new, position): (&str, &str, &str, i64), result| {
                let skipped = usize::try_from(position.saturating_sub(1))
                    .or(Err("regexp_replace counts from 1"))?;
                let start = match text.char_indices().nth(skipped) {
                    Some((start, _)) => start,
                    // A pattern may match an empty text.
                    None if skipped == 0 => 0,
                    None => {
                        result.push_str(text);
                        return Ok(());
                    }
                };
                result.push_str(&text[..start]);
                replace(&text[start..], patterns.get(pattern)?, new, result)
            },
        )
    })
}

/// Whether a constant pattern in Rust's syntax matches anywhere in a text.
fn rust_matches(f: Invocation) -> Result<Typed> {
    let kernel = Kernel::with(&f.name, Boolean, f.literal_text(1)?, |pattern, call| {
        let regex = rust_regex(pattern)?;
        call.each(|text: &str| regex.is_match(text))
    });
    Ok(kernel.call(f.arguments))
}

/// Every group of the first match of a constant pattern in Rust's syntax, or null if there is none.
fn rust_captures(f: Invocation) -> Result<Typed> {
    let pattern = f.literal_text(1)?;
    let kernel = Kernel::with(&f.name, array_of(STRING), pattern, |pattern, call| {
        let regex = rust_regex(pattern)?;
        let text_in = call.texts(0);
        let matches: Vec<_> = (0..call.rows)
            .map(|row| regex.captures(text_in(row)?))
            .collect();
        let groups = matches.iter().flatten().flat_map(|groups| groups.iter());
        let items: StringViewArray = groups.map(|group| Some(group?.as_str())).collect();
        let lengths = matches
            .iter()
            .map(|groups| groups.as_ref().map(Captures::len));
        Ok(Arc::new(list(&call.result, Arc::new(items), lengths)))
    });
    Ok(kernel.call(f.arguments))
}

fn rust_regex(pattern: &str) -> Computed<Regex> {
    Regex::new(pattern).map_err(|cause| exec_datafusion_err!("{cause}"))
}

/// The compiled pattern of each row of one call.
struct Patterns(Latest<Result<Rc<JavaRegex>, String>>);

impl Patterns {
    fn new() -> Self {
        Self(Latest::new())
    }

    #[inline]
    fn get(&mut self, pattern: &str) -> Result<&JavaRegex, String> {
        self.0
            .get(pattern, JavaRegex::compiled)
            .as_deref()
            .map_err(String::clone)
    }
}

/// The text of one group of a match. A group that has not matched is empty.
fn group<'a>(text: &'a str, groups: &Groups, index: i64) -> Result<&'a str, String> {
    let group = usize::try_from(index)
        .ok()
        .and_then(|index| groups.get(index));
    let group = group.ok_or_else(|| {
        format!(
            "the pattern has {} groups, and 0 is the whole match",
            groups.len() - 1
        )
    })?;
    Ok(&text[group.clone().unwrap_or_default()])
}

/// Cuts `text` at each match into `items`, of which there are at most `limit` if that is positive. A
/// match of no characters does not cut at the start, and an empty pattern not at the end either.
fn split(text: &str, regex: &JavaRegex, limit: i64, items: &mut Texts) -> Result<(), String> {
    if let Some(delimiter) = regex.literal()
        && limit <= 0
    {
        for part in parts(text, delimiter) {
            items.push(part);
        }
        return Ok(());
    }

    let mut count = 0;
    let mut start = 0;
    for groups in regex.matches(text, false) {
        let cut = groups?.swap_remove(0).unwrap_or_default();
        let is_last_part = count + 1 == limit;
        if is_last_part || (regex.pattern().is_empty() && cut.start == text.len()) {
            break;
        }
        if cut.end > 0 {
            items.push(&text[start..cut.start]);
            count += 1;
            start = cut.end;
        }
    }
    items.push(&text[start..]);
    Ok(())
}

/// Appends `text` to `replaced`, with `new` in the place of each match. It may refer to the match's groups.
fn replace(text: &str, regex: &JavaRegex, new: &str, replaced: &mut String) -> Result<(), String> {
    let mut copied = 0;
    for groups in regex.matches(text, new.contains('$')) {
        let groups = groups?;
        let whole = groups[0].clone().unwrap_or_default();
        replaced.push_str(&text[copied..whole.start]);
        copied = whole.end;

        // `$1` and `${name}` are groups, and a backslash makes the next character plain.
        let mut rest = new;
        while let Some(at) = rest.find(['$', '\\']) {
            replaced.push_str(&rest[..at]);
            let mut after = rest[at + 1..].chars();
            if rest[at..].starts_with('\\') {
                let escaped = after
                    .next()
                    .ok_or("a replacement must not end in a backslash")?;
                replaced.push(escaped);
                rest = after.as_str();
            } else {
                let (index, after_reference) = group_reference(after.as_str(), regex, groups.len())
                    .ok_or(r"a $ in a replacement names no group; \$ is the character itself")?;
                replaced.push_str(group(text, &groups, index as i64)?);
                rest = after_reference;
            }
        }
        replaced.push_str(rest);
    }
    replaced.push_str(&text[copied..]);
    Ok(())
}

/// The index of the group that `text` names after a `$`, and the rest of `text`. A number takes
/// more digits for as long as they name one of the `groups`.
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

/// Rewrites a `LIKE` pattern so that its escape character is the backslash.
fn with_backslashes(pattern: &str, escape: &str) -> Result<String, &'static str> {
    let escape = escape
        .parse::<char>()
        .or(Err("ESCAPE takes one character"))?;
    let mut characters = pattern.chars();
    let mut rewritten = String::new();
    while let Some(character) = characters.next() {
        if character == escape {
            match characters.next() {
                Some(wildcard @ ('%' | '_')) => rewritten.extend(['\\', wildcard]),
                Some('\\') if escape == '\\' => rewritten.push_str("\\\\"),
                Some(next) if next == escape => rewritten.push(next),
                _ => return Err("in a LIKE pattern, the escape must come before %, _ or itself"),
            }
        } else if character == '\\' {
            rewritten.push_str("\\\\");
        } else {
            rewritten.push(character);
        }
    }
    Ok(rewritten)
}
