//! Which characters of a script an error's message points at.

use std::ops::Range;

use crate::tokens::{is_comment, tokens};

/// The bytes of `script` that `message` is about, if it names a place.
pub fn marked_by(message: &str, script: &str) -> Option<Range<usize>> {
    // The places in a stored view or in a function count in its own text.
    if message.contains("in the view ") || message.contains("in the function ") {
        return None;
    }

    // A bad value's expression has a line of its own. It may be that of a view from another script, so
    // its text must be found at its place.
    let of_bad_value = message.lines().skip(1).find_map(|line| {
        let (expression, place) = line.strip_prefix("in ")?.rsplit_once(" at line ")?;
        Some((expression, offset_of(place, script)))
    });
    if let Some((expression, offset)) = of_bad_value {
        return expression_around(offset?, expression, script);
    }

    let (_, place) = message.split_once(" at line ")?;
    let start = offset_of(place, script)?;
    Some(start..start + term_length(&script[start..]))
}

/// The offset in `script` of a `place` that starts like `3, column 8`.
fn offset_of(place: &str, script: &str) -> Option<usize> {
    let (line, rest) = place.split_once(", column ")?;
    let column = rest.split(|next: char| !next.is_ascii_digit()).next()?;
    let lines_before = line.parse::<usize>().ok()?.checked_sub(1)?;
    let characters_before = column.parse::<usize>().ok()?.checked_sub(1)?;

    let mut lines = script.split_inclusive('\n');
    let line_start: usize = lines.by_ref().take(lines_before).map(str::len).sum();
    let line = lines.next()?;
    let before: String = line.chars().take(characters_before).collect();
    // The column counts in the text with its variables replaced.
    if before.contains("${") {
        return Some(line_start + before.find("${")?);
    }
    Some(line_start + before.len())
}

/// The length of the word, the dotted name or the call that `text` starts with.
fn term_length(text: &str) -> usize {
    let mut tokens = tokens(text).map(|(_, token)| token).peekable();
    let mut length = tokens.next().map_or(0, str::len);
    if !text.starts_with(|first: char| first.is_alphanumeric() || "_`\"".contains(first)) {
        return length;
    }
    while tokens.next_if_eq(&".").is_some() {
        length += 1 + tokens.next().map_or(0, str::len);
    }
    if tokens.peek() == Some(&"(") {
        let mut depth = 0;
        for token in tokens {
            length += token.len();
            match token {
                "(" => depth += 1,
                ")" if depth == 1 => break,
                ")" => depth -= 1,
                _ => {}
            }
        }
    }
    length
}

/// Where `script` has `expression` around `offset`, whatever its case, its spaces and its quotes. An
/// expression that ends in `…` has been cut short.
fn expression_around(offset: usize, expression: &str, script: &str) -> Option<Range<usize>> {
    let is_cut = expression.ends_with('…');
    let mut wanted = significant_tokens(expression);
    if is_cut {
        wanted.pop();
    }
    let written = significant_tokens(script);
    let at_offset = written.partition_point(|(start, _)| *start <= offset);

    let is_same = |(_, a): &(usize, &str), (_, b): &(usize, &str)| {
        let quotes = ['\'', '"', '`'];
        a.trim_matches(quotes)
            .eq_ignore_ascii_case(b.trim_matches(quotes))
    };
    (at_offset.saturating_sub(wanted.len())..at_offset)
        .rev()
        .find_map(|first| {
            let run = written.get(first..first + wanted.len())?;
            let (last_start, last) = run.last()?;
            let is_match = run.iter().zip(&wanted).all(|(a, b)| is_same(a, b));
            is_match.then(|| run[0].0..last_start + last.len())
        })
}

fn significant_tokens(text: &str) -> Vec<(usize, &str)> {
    tokens(text)
        .filter(|(_, token)| !token.trim().is_empty() && !is_comment(token))
        .collect()
}
