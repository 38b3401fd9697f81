//! What Tab offers: paths inside single quotes, and otherwise columns, tables, keywords and
//! functions.

use std::{collections::HashSet, fs, path::Path};

use fatwood_core::Files;
use fatwood_sql::{DataFrame, Session};
use reedline::{Completer, CompletionResult, Span, Suggestion};

use super::COMMANDS;
use crate::{text::printable, tokens::tokens};

const KEYWORDS: &str = "\
    ALL ANALYZE AND ANTI AS ASC BETWEEN BY CACHE CASE CAST CREATE CROSS CUBE DESC DESCRIBE \
    DISTINCT DIV DROP ELSE END EXCEPT EXISTS EXPLAIN FALSE FROM FULL GROUP HAVING ILIKE IN INNER \
    INSERT INTERSECT INTERVAL INTO IS JOIN LATERAL LEFT LIKE LIMIT LOCATION NOT NULL NULLS OFFSET \
    ON OR ORDER OUTER OVER OVERWRITE PARTITION PARTITIONED PIVOT QUALIFY RECURSIVE REPLACE RIGHT \
    RLIKE ROLLUP SELECT SEMI SET SHOW TABLE TABLES TEMPORARY THEN TRUE UNION UNPIVOT USING VALUES \
    VIEW WHEN WHERE WITH";

/// How many of the session's tables offer their columns, while a statement names none.
const MAX_TABLES: usize = 20;

/// Completes a line from the tables and functions of a session.
pub struct Completion(pub Session);

impl Completer for Completion {
    fn complete(&mut self, line: &str, cursor: usize) -> CompletionResult {
        let (before, after) = line.split_at(cursor);
        let (token_start, token) = tokens(before).last().unwrap_or_default();
        let is_name =
            token.starts_with(|first: char| first.is_alphanumeric() || "_`".contains(first));

        // A candidate replaces the text from `start` to the cursor.
        let (start, candidates) = if line.starts_with('.') && !before.contains(' ') {
            (0, commands(before))
        } else if let Some(path) = token.strip_prefix('\'') {
            (token_start + 1, paths(path, after.starts_with('\'')))
        } else if is_name {
            (token_start, self.names(line, token))
        } else {
            (cursor, self.names(line, ""))
        };

        let suggestions: Vec<Suggestion> = candidates
            .into_iter()
            // A name with control characters would drive the terminal.
            .filter(|value| printable(value) == *value)
            .map(|value| Suggestion {
                value,
                span: Span::new(start, cursor),
                ..Suggestion::default()
            })
            .collect();
        CompletionResult::fresh(suggestions)
    }
}

impl Completion {
    /// The columns, tables, keywords and functions that start with `typed`, in that order.
    fn names(&self, line: &str, typed: &str) -> Vec<String> {
        let Self(session) = self;
        let prefix = typed.trim_matches('`').to_lowercase();
        let has_prefix = |name: &String| name.to_lowercase().starts_with(&prefix);

        let tables = session.table_names().unwrap_or_default();
        let mut sources = local_sources(line);
        if sources.is_empty() {
            sources.extend(tables.iter().take(MAX_TABLES).map(String::as_str));
        }
        let columns = sources.into_iter().flat_map(|name| {
            open(session, name)
                .and_then(|rows| rows.columns())
                .unwrap_or_default()
        });
        let mut names: Vec<String> = columns
            .chain(tables.iter().cloned())
            .filter(has_prefix)
            .map(quoted)
            .collect();

        if !typed.is_empty() {
            let is_lower_case = prefix == typed;
            let keywords = KEYWORDS.split(' ').map(|word| {
                if is_lower_case {
                    word.to_lowercase()
                } else {
                    word.to_owned()
                }
            });
            let functions = session.function_names().into_iter().map(|name| name + "(");
            names.extend(keywords.chain(functions).filter(has_prefix));
        }

        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.to_lowercase()));
        names
    }
}

/// Opens the table of this name, or else the path.
pub fn open(session: &Session, name: &str) -> fatwood_sql::Result<DataFrame> {
    if session.table_names()?.contains(&name.to_lowercase()) {
        session.table(name)
    } else {
        session.load_one(Files::new(name))
    }
}

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS
        .split(' ')
        .any(|keyword| keyword.eq_ignore_ascii_case(word))
}

/// The tables and local paths that follow `FROM` or `JOIN` in `line`.
fn local_sources(line: &str) -> Vec<&str> {
    let words: Vec<&str> = tokens(line)
        .map(|(_, token)| token)
        .filter(|token| !token.trim().is_empty())
        .collect();
    words
        .windows(2)
        .filter(|pair| matches!(pair[0].to_lowercase().as_str(), "from" | "join"))
        .map(|pair| pair[1].trim_matches(['\'', '`']))
        // Listing a store or reading a pipe could keep the prompt waiting.
        .filter(|path| !path.contains("://") && *path != "-" && !path.starts_with("/dev/"))
        .collect()
}

/// Puts a name in backticks, if SQL needs them.
fn quoted(name: String) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|letter| letter.is_alphanumeric() || letter == '_')
        && !is_keyword(&name);
    if is_plain {
        name
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}

/// The shell's commands that start with `typed`.
fn commands(typed: &str) -> Vec<String> {
    COMMANDS
        .iter()
        .map(|(name, _)| name.to_string())
        .filter(|name| name.starts_with(typed))
        .collect()
}

/// The paths that start with `typed`. A folder ends in a slash, and a file in the closing quote,
/// unless `is_closed` says that the line has it.
fn paths(typed: &str, is_closed: bool) -> Vec<String> {
    let name_start = typed.rfind('/').map_or(0, |slash| slash + 1);
    let (folder, prefix) = typed.split_at(name_start);
    let Ok(entries) = fs::read_dir(Path::new(".").join(folder)) else {
        return Vec::new();
    };

    let mut paths = Vec::new();
    for entry in entries.flatten() {
        let Ok(name) = entry.file_name().into_string() else {
            continue;
        };
        let is_hidden = name.starts_with('.') && !prefix.starts_with('.');
        if is_hidden || !name.starts_with(prefix) {
            continue;
        }
        let escaped = name.replace('\\', r"\\").replace('\'', r"\'");
        let ending = if entry.path().is_dir() {
            "/"
        } else if is_closed {
            ""
        } else {
            "'"
        };
        paths.push(format!("{folder}{escaped}{ending}"));
    }
    paths.sort();
    paths
}
