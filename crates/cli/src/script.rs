//! A script's text, by which a failure is traced to its statement and line.

use std::{borrow::Cow, ops::Range, path::Path};

use fatwood_core::formats::internal::without_passwords;
use fatwood_sql::{Error, Statement};
use unicode_width::UnicodeWidthStr;

use crate::{failure::Failure, mark::marked_by, text::printable};

/// How many characters of a line are shown on each side of the mark.
const REACH: usize = 60;

/// Statements as the user has written them, before any variable is replaced.
#[derive(Clone, Copy)]
pub struct Script<'a> {
    pub text: &'a str,
    pub file: Option<&'a Path>,
    /// Whether it runs with `--spark`.
    pub has_spark_habits: bool,
}

impl Script<'_> {
    /// The failure for an error in parsing the script.
    pub fn unparsed(&self, error: &Error) -> Failure {
        let mut message = self.in_file(error.to_string());
        if let Some(mark) = marked_by(&message, &self.body()) {
            message += &self.marked_line(mark);
        }
        Failure::Job(message)
    }

    /// The `failure` of the statement at `index` among `statements`, with where that is.
    pub fn traced(&self, failure: Failure, statements: &[Statement], index: usize) -> Failure {
        let Failure::Job(mut message) = failure else {
            return failure;
        };
        let mark = marked_by(&message, &self.body());
        if !self.has_spark_habits && message.contains("text goes in single quotes") {
            message += "\nIn Spark double quotes mark text, and --spark reads them so.";
        }

        let start = statements[index].line();
        if self.is_long() {
            let of_file = self
                .file
                .map(|file| format!(" of {}", file.display()))
                .unwrap_or_default();
            message += &format!(
                "\nin statement {}{of_file}, which starts at line {start}:",
                index + 1
            );
        }
        if let Some(mark) = mark {
            message += &self.marked_line(mark);
        } else if self.is_long() {
            message += &self.excerpt(start, 0);
        }
        Failure::Job(message)
    }

    /// The failure for an error in planning or running a statement.
    pub fn failure(&self, error: Error) -> Failure {
        match error {
            Error::Syntax(_) | Error::Plan(_) => Failure::Job(self.in_file(error.to_string())),
            _ => error.into(),
        }
    }

    /// Whether the failed statement is worth naming. It is not in the one line that has just been typed.
    fn is_long(&self) -> bool {
        self.file.is_some() || self.text.trim().contains('\n')
    }

    fn in_file(&self, message: String) -> String {
        match self.file {
            Some(file) => format!("{}: {message}", file.display()),
            None => message,
        }
    }

    /// The text without any byte order mark, which is what places count in, and with its passwords masked.
    fn body(&self) -> Cow<'_, str> {
        without_passwords(self.text.trim_start_matches('\u{feff}'))
    }

    /// The line on which `mark` starts, and beneath it carets under the marked bytes.
    fn marked_line(&self, mark: Range<usize>) -> String {
        let body = self.body();
        let before = &body[..mark.start];
        let number = before.matches('\n').count() + 1;
        let on_line = before.rsplit('\n').next().unwrap_or_default();
        let skipped = on_line.chars().count().saturating_sub(REACH);
        let indent = shown(on_line, skipped).width();

        let marked = body[mark].lines().next().unwrap_or_default();
        let length = shown(marked, 0).width().clamp(1, REACH);
        format!(
            "{}\n      | {}{}",
            self.excerpt(number, skipped),
            " ".repeat(indent),
            "^".repeat(length)
        )
    }

    /// The line with this number, which counts from 1, less its first characters.
    fn excerpt(&self, number: usize, skipped: usize) -> String {
        let body = self.body();
        let line = body.lines().nth(number - 1).unwrap_or_default();
        format!("\n{number:>5} | {}", shown(line, skipped))
    }
}

/// What an excerpt shows of `line`, after so many characters.
fn shown(line: &str, skipped: usize) -> String {
    let part: String = line.chars().skip(skipped).take(2 * REACH).collect();
    printable(&part.replace('\t', " "))
}
