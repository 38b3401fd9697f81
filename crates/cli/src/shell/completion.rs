//! What Tab offers: paths inside single quotes, and otherwise columns, tables, keywords and
//! functions.

use std::{fs, path::Path};

use fatwood_core::Files;
use fatwood_sql::{DataFrame, Session};
use reedline::{Completer, CompletionResult, Span, Suggestion};

use crate::{display::printable, tokens::tokens};

pub const KEYWORDS: &str = "ALL ANALYZE AND ANTI AS ASC BETWEEN BY CACHE CASE CAST CREATE CROSS CUBE DESC DESCRIBE DISTINCT \
    DIV DROP ELSE END EXCEPT EXISTS EXPLAIN FALSE FROM FULL GROUP HAVING ILIKE IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN \
    LATERAL LEFT LIKE LIMIT LOCATION NOT NULL NULLS OFFSET ON OR ORDER OUTER OVER OVERWRITE PARTITION PARTITIONED PIVOT QUALIFY \
    RECURSIVE REPLACE RIGHT RLIKE ROLLUP SELECT SEMI SET SHOW TABLE TABLES TEMPORARY THEN TRUE UNION UNPIVOT USING VALUES VIEW \
    WHEN WHERE WITH";

pub struct Completion(pub Session);

/// A table of that name, or else a path.
pub fn open(session: &Session, name: &str) -> fatwood_sql::Result<DataFrame> {
    match session.table_names()?.contains(&name.to_lowercase()) {
        true => session.table(name),
        false => session.load_one(Files::new(name)),
    }
}

impl Completer for Completion {
    fn complete(&mut self, line: &str, cursor: usize) -> CompletionResult {
        let (start, typed) = tokens(&line[..cursor]).last().unwrap_or_default();
        let (start, values) = match typed.chars().next() {
            _ if line.starts_with('.') && !line[..cursor].contains(' ') => (
                0,
                super::COMMANDS
                    .iter()
                    .map(|(name, _)| name.to_string())
                    .filter(|name| name.starts_with(&line[..cursor]))
                    .collect(),
            ),
            Some('\'') => (
                start + 1,
                paths(&typed[1..], line[cursor..].starts_with('\'')),
            ),
            Some(first) if first.is_alphanumeric() || "_`".contains(first) => {
                (start, self.names(line, typed))
            }
            _ => (cursor, self.names(line, "")),
        };
        // A name with control characters would drive the terminal.
        let values = values
            .into_iter()
            .filter(|value: &String| printable(value) == *value);
        let suggestion = |value| Suggestion {
            value,
            span: Span::new(start, cursor),
            ..Suggestion::default()
        };
        CompletionResult::fresh(values.map(suggestion).collect::<Vec<_>>())
    }
}

impl Completion {
    fn names(&self, line: &str, typed: &str) -> Vec<String> {
        let Self(session) = self;
        let start = typed.trim_matches('`').to_lowercase();
        let tables = session.table_names().unwrap_or_default();
        // Listing a store or reading a pipe could keep the prompt waiting.
        let is_local =
            |path: &&str| !path.contains("://") && *path != "-" && !path.starts_with("/dev/");
        let words: Vec<&str> = tokens(line)
            .map(|(_, token)| token)
            .filter(|token| !token.trim().is_empty())
            .collect();
        let used = words
            .windows(2)
            .filter(|pair| ["from", "join"].contains(&&*pair[0].to_lowercase()));
        let mut used: Vec<&str> = used
            .map(|pair| pair[1].trim_matches(['\'', '`']))
            .filter(is_local)
            .collect();
        if used.is_empty() {
            used.extend(tables.iter().take(20).map(String::as_str));
        }
        let columns = used.into_iter().flat_map(|name| {
            open(session, name)
                .and_then(|rows| rows.columns())
                .unwrap_or_default()
        });
        let keywords = KEYWORDS.split(' ').map(|word| {
            if start == typed {
                word.to_lowercase()
            } else {
                word.to_owned()
            }
        });
        let others = keywords
            .chain(session.function_names().into_iter().map(|name| name + "("))
            .filter(|_| !typed.is_empty());
        let fits = |name: &String| name.to_lowercase().starts_with(&start);
        let mut names: Vec<String> = columns
            .chain(tables.iter().cloned())
            .filter(fits)
            .map(quoted)
            .collect();
        names.extend(others.filter(fits));
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.to_lowercase()));
        names
    }
}

fn quoted(name: String) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|letter| letter.is_alphanumeric() || letter == '_')
        && !KEYWORDS
            .split(' ')
            .any(|word| word.eq_ignore_ascii_case(&name));
    if is_plain {
        name
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}

/// A folder ends in a slash, and a file in the closing quote unless that is there.
fn paths(typed: &str, is_closed: bool) -> Vec<String> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries = fs::read_dir(Path::new(".").join(folder))
        .into_iter()
        .flatten()
        .flatten();
    let path = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let end = if entry.path().is_dir() {
            "/"
        } else {
            &"'"[usize::from(is_closed)..]
        };
        let is_offered =
            name.starts_with(start) && (!name.starts_with('.') || start.starts_with('.'));
        is_offered.then(|| {
            format!(
                "{folder}{}{end}",
                name.replace('\\', r"\\").replace('\'', r"\'")
            )
        })
    };
    let mut paths: Vec<String> = entries.filter_map(path).collect();
    paths.sort();
    paths
}
