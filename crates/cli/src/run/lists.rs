//! Lists of names and expressions, as people type them: in one word with commas, or in several.

use std::sync::LazyLock;

use fatwood_sql::{
    Column, Schema,
    functions::{col, expr},
};
use regex::Regex;

use crate::tokens::tokens;

/// The items, cut at each comma that is outside quotes and brackets.
pub fn items(words: &[impl AsRef<str>]) -> Vec<String> {
    let mut items = Vec::new();
    for word in words {
        let mut depth = 0;
        items.push(String::new());
        for (_, token) in tokens(word.as_ref()) {
            depth +=
                i32::from(token == "(" || token == "[") - i32::from(token == ")" || token == "]");
            match items.last_mut() {
                Some(last) if token != "," || depth > 0 => last.push_str(token),
                _ => items.push(String::new()),
            }
        }
    }
    items
        .iter()
        .map(|item| item.trim().to_owned())
        .filter(|item| !item.is_empty())
        .collect()
}

/// Items that can only be names, with or without quotes.
pub fn names(words: &[impl AsRef<str>]) -> Vec<String> {
    items(words).iter().map(|item| unquoted(item)).collect()
}

pub fn unquoted(name: &str) -> String {
    let inside = |quote: &str| {
        Some(
            name.trim()
                .strip_prefix(quote)?
                .strip_suffix(quote)?
                .replace(&quote.repeat(2), quote),
        )
    };
    inside("`")
        .or_else(|| inside("\""))
        .unwrap_or_else(|| name.trim().to_owned())
}

/// Exactly this name, whatever it holds.
pub fn named(name: &str) -> Column {
    col(&format!("`{}`", name.replace('`', "``")))
}

/// A `known` name needs no quotes, even if it is `Unit price` or `2020`. Anything else is SQL.
pub fn value(item: &str, known: &[String]) -> Column {
    known
        .iter()
        .find(|name| is_same(name, item.trim()))
        .map_or_else(|| expr(item), |name| named(name))
}

/// The same, but any other whole number is a column's position, from 1.
pub fn column(item: &str, known: &[String]) -> Column {
    match item.trim().parse::<usize>() {
        Ok(position) if !known.contains(&item.trim().to_owned()) => position
            .checked_sub(1)
            .and_then(|index| known.get(index))
            .map_or_else(|| named(item.trim()), |name| named(name)),
        _ => value(item, known),
    }
}

/// Whether any of these words is in the texts, outside quotes.
pub fn mentions(texts: &[String], words: &[&str]) -> bool {
    texts
        .iter()
        .flat_map(|text| tokens(text))
        .any(|(_, token)| words.contains(&&*token.to_lowercase()))
}

pub fn columns(words: &[impl AsRef<str>], known: &[String]) -> Vec<Column> {
    items(words)
        .iter()
        .map(|item| column(item, known))
        .collect()
}

pub fn names_in(schema: &Schema) -> Vec<String> {
    schema
        .fields()
        .iter()
        .map(|field| field.name().to_owned())
        .collect()
}

pub fn is_same(name: &str, other: &str) -> bool {
    name.to_lowercase() == other.to_lowercase()
}

/// Keys to sort by. `is_descending` is for those that name no direction.
pub fn order(words: &[impl AsRef<str>], known: &[String], is_descending: bool) -> Vec<Column> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?is)^(.*?)(?:\s+(asc|desc))?(?:\s+nulls\s+(first|last))?$")
            .expect("it is valid")
    });
    let mut keys: Vec<String> = Vec::new();
    for item in items(words) {
        let is_direction =
            ["asc", "desc", "nulls", "first", "last"].contains(&&*item.to_lowercase());
        match keys
            .last_mut()
            .filter(|_| is_direction && !known.iter().any(|name| is_same(name, &item)))
        {
            Some(key) => *key += &format!(" {item}"),
            None => keys.push(item),
        }
    }
    let key = |item: &String| {
        let parts = KEY.captures(item).expect("it matches any text");
        let is = |group, word: &str| {
            parts
                .get(group)
                .map(|found| found.as_str().eq_ignore_ascii_case(word))
        };
        let (key, is_descending) = match known.iter().any(|name| is_same(name, item)) {
            true => (column(item, known), is_descending),
            false => (
                column(&parts[1], known),
                is(2, "desc").unwrap_or(is_descending),
            ),
        };
        let key = if is_descending { key.desc() } else { key };
        is(3, "first").into_iter().fold(key, |key, is_first| {
            if is_first {
                key.nulls_first()
            } else {
                key.nulls_last()
            }
        })
    };
    keys.iter().map(key).collect()
}

/// The two sides of the first `=`, or else the two sides of a last `AS`, and whether it was that.
pub fn pair(item: &str) -> Option<(&str, &str, bool)> {
    let all: Vec<_> = tokens(item)
        .filter(|(_, token)| !token.trim().is_empty())
        .collect();
    match all[..] {
        [_, .., (at, word), (name, _)] if word.eq_ignore_ascii_case("as") => {
            Some((&item[..at], &item[name..], true))
        }
        _ => all
            .iter()
            .find(|(_, token)| *token == "=")
            .map(|(at, _)| (&item[..*at], &item[at + 1..], false)),
    }
}

pub fn without_place(message: &str) -> String {
    Regex::new(r" at line 1, column \d+")
        .expect("it is valid")
        .replace(message, "")
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_cut_only_at_the_top() {
        let words = ["a, f(b, [1, 2]) ,", "'x,\\',y' AS `p,q`", "\"r,s\""];
        assert_eq!(
            items(&words),
            ["a", "f(b, [1, 2])", "'x,\\',y' AS `p,q`", "\"r,s\""]
        );
        assert_eq!(
            pair("big = cast(a AS INT) = 1"),
            Some(("big ", " cast(a AS INT) = 1", false))
        );
        assert_eq!(
            pair("a = 1 as `is one`"),
            Some(("a = 1 ", "`is one`", true))
        );
        assert_eq!(pair("a >= 1"), None);
    }
}
