//! Naming statements in the event log, so that a report can say which of them took the time.

use std::path::Path;

use fatwood_core::{Files, formats::internal::without_passwords};
use fatwood_sql::{Session, Statement};
use regex::{Captures, Regex};

/// How much of a statement's text is logged.
const MAX_TEXT_CHARS: usize = 4000;

/// Does `work` as the `statement` at `index` in a script, which may come from a `file`.
///
/// A statement that can run no task is left out, since a `SET` may hold a secret.
pub fn logged<R>(
    session: &Session,
    statement: &Statement,
    index: usize,
    file: Option<&Path>,
    work: impl FnOnce() -> R,
) -> R {
    let context = session.context();
    let runs_no_task = statement.is_harmless() && !statement.is_query();
    if runs_no_task || !context.has_event_log() {
        return work();
    }

    let line = statement.line();
    let place = match file {
        Some(file) => format!("{}:{line}", file.display()),
        None => format!("line {line}"),
    };
    let name = format!("Statement {}, {place}", index + 1);
    context.in_statement(name, shown(statement.text()), work)
}

/// The start of `text`, without the credentials in any web address, or a database's password.
fn shown(text: &str) -> String {
    let address = Regex::new(r#"(?i)https?://[^\s'"`]+"#).expect("it is valid");
    let without_credentials = |found: &Captures| Files::new(&found[0]).shown_path().into_owned();
    let mut text = address
        .replace_all(&without_passwords(text.trim()), without_credentials)
        .into_owned();
    if let Some((end, _)) = text.char_indices().nth(MAX_TEXT_CHARS) {
        text.replace_range(end.., "…");
    }
    text
}
