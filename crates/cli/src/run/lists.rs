//! Lists of names and expressions, as people type them: in one word with commas, or in several.

use std::sync::LazyLock;

use fatwood_sql::{
    Column, Schema,
    functions::{col, expr},
};
use regex::Regex;

use crate::tokens::tokens;

/// The items of a list. Each word is cut at the commas that are outside quotes and brackets.
pub fn items(words: &[impl AsRef<str>]) -> Vec<String> {
    let mut items = Vec::new();
    for word in words {
        let word = word.as_ref();
        let mut depth = 0;
        let mut item_start = 0;
        for (offset, token) in tokens(word) {
            match token {
                "(" | "[" => depth += 1,
                ")" | "]" => depth -= 1,
                "," if depth <= 0 => {
                    items.push(&word[item_start..offset]);
                    item_start = offset + 1;
                }
                _ => {}
            }
        }
        items.push(&word[item_start..]);
    }
    items
        .into_iter()
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}

/// The items of a list that can only hold names, each without its quotes.
pub fn names(words: &[impl AsRef<str>]) -> Vec<String> {
    items(words).iter().map(|item| unquoted(item)).collect()
}

/// The items of a list, each read by [`column()`].
pub fn columns(words: &[impl AsRef<str>], known: &[String]) -> Vec<Column> {
    items(words)
        .iter()
        .map(|item| column(item, known))
        .collect()
}

/// Trims a name, and takes off any backticks or double quotes around it.
pub fn unquoted(name: &str) -> String {
    let name = name.trim();
    for quote in ["`", "\""] {
        if let Some(rest) = name.strip_prefix(quote)
            && let Some(inside) = rest.strip_suffix(quote)
        {
            return inside.replace(&quote.repeat(2), quote);
        }
    }
    name.to_owned()
}

/// The column with exactly this name, whatever characters the name holds.
pub fn named(name: &str) -> Column {
    col(&format!("`{}`", name.replace('`', "``")))
}

/// Reads an item as one of the `known` names, or else as SQL. So a name needs no quotes, even if it
/// is `Unit price` or `2020`.
pub fn value(item: &str, known: &[String]) -> Column {
    match known.iter().find(|name| is_same(name, item.trim())) {
        Some(name) => named(name),
        None => expr(item),
    }
}

/// Reads an item as [`value`] does, except that a whole number which is not a name is a column's
/// position, from 1.
pub fn column(item: &str, known: &[String]) -> Column {
    let trimmed = item.trim();
    let is_name = known.iter().any(|name| name == trimmed);
    match trimmed.parse::<usize>() {
        Ok(position) if !is_name => {
            if (1..=known.len()).contains(&position) {
                named(&known[position - 1])
            } else {
                // This fails later, as any unknown name does.
                named(trimmed)
            }
        }
        _ => value(item, known),
    }
}

/// Whether any of `words`, which are in lower case, is in the texts, outside quotes.
pub fn mentions(texts: &[String], words: &[&str]) -> bool {
    texts
        .iter()
        .flat_map(|text| tokens(text))
        .any(|(_, token)| words.contains(&&*token.to_lowercase()))
}

pub fn names_in(schema: &Schema) -> Vec<String> {
    schema
        .fields()
        .iter()
        .map(|field| field.name().to_owned())
        .collect()
}

/// Whether two names are equal, ignoring case.
pub fn is_same(name: &str, other: &str) -> bool {
    name.to_lowercase() == other.to_lowercase()
}

/// Whether `name` is among `names`, ignoring case.
pub fn has_name(names: &[String], name: &str) -> bool {
    names.iter().any(|other| is_same(other, name))
}

/// Reads a list of keys to sort by. `is_descending` is for the keys that name no direction.
pub fn sort_keys(words: &[impl AsRef<str>], known: &[String], is_descending: bool) -> Vec<Column> {
    // Without quotes, `km desc` arrives as two items, which are joined again here.
    let mut keys: Vec<String> = Vec::new();
    for item in items(words) {
        let is_modifier =
            ["asc", "desc", "nulls", "first", "last"].contains(&&*item.to_lowercase());
        match keys.last_mut() {
            Some(key) if is_modifier && !has_name(known, &item) => *key += &format!(" {item}"),
            _ => keys.push(item),
        }
    }
    keys.iter()
        .map(|key| sort_key(key, known, is_descending))
        .collect()
}

/// Reads one key, such as `km DESC NULLS LAST`.
fn sort_key(item: &str, known: &[String], mut is_descending: bool) -> Column {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let direction = r"(?:\s+(?<direction>asc|desc))?";
        let nulls = r"(?:\s+nulls\s+(?<nulls>first|last))?";
        Regex::new(&format!("(?is)^(?<key>.*?){direction}{nulls}$")).expect("it is valid")
    });

    // A column's own name may end in words such as `desc` or `nulls last`.
    if has_name(known, item) {
        let key = column(item, known);
        return if is_descending { key.desc() } else { key };
    }

    let parts = KEY.captures(item).expect("it matches any text");
    if let Some(direction) = parts.name("direction") {
        is_descending = direction.as_str().eq_ignore_ascii_case("desc");
    }
    let mut key = column(&parts["key"], known);
    if is_descending {
        key = key.desc();
    }
    match parts.name("nulls") {
        Some(nulls) if nulls.as_str().eq_ignore_ascii_case("first") => key.nulls_first(),
        Some(_) => key.nulls_last(),
        None => key,
    }
}

/// An item of the form `LEFT = RIGHT` or `LEFT AS RIGHT`.
#[derive(Debug, PartialEq)]
pub struct Pair<'a> {
    pub left: &'a str,
    pub right: &'a str,
    /// Whether the two sides are joined by `AS`.
    pub is_alias: bool,
}

/// Cuts an item at an `AS` just before its last token, or else at its first `=`.
pub fn pair(item: &str) -> Option<Pair<'_>> {
    let tokens: Vec<_> = tokens(item)
        .filter(|(_, token)| !token.trim().is_empty())
        .collect();
    if let [_, .., (word_start, word), (name_start, _)] = tokens[..]
        && word.eq_ignore_ascii_case("as")
    {
        return Some(Pair {
            left: &item[..word_start],
            right: &item[name_start..],
            is_alias: true,
        });
    }
    let &(equals, _) = tokens.iter().find(|(_, token)| *token == "=")?;
    Some(Pair {
        left: &item[..equals],
        right: &item[equals + 1..],
        is_alias: false,
    })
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
            Some(Pair {
                left: "big ",
                right: " cast(a AS INT) = 1",
                is_alias: false
            })
        );
        assert_eq!(
            pair("a = 1 as `is one`"),
            Some(Pair {
                left: "a = 1 ",
                right: "`is one`",
                is_alias: true
            })
        );
        assert_eq!(pair("a >= 1"), None);
    }
}
