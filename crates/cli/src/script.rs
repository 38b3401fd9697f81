//! A script's text, by which a failure is traced to its statement and line.

use std::path::Path;

use fatwood_sql::{Error, Statement};

use crate::failure::Failure;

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
        if let Some(place) = place_in(&message).filter(|_| self.is_long()) {
            message += &self.excerpt(place.0, Some(place.1));
        }
        Failure::Job(message)
    }

    /// The `failure` of the statement at `index` among `statements`, with where that is.
    pub fn traced(&self, failure: Failure, statements: &[Statement], index: usize) -> Failure {
        let Failure::Job(mut message) = failure else {
            return failure;
        };
        let place = place_in(&message);
        if !self.has_spark_habits && message.contains("text goes in single quotes") {
            message += "\nIn Spark double quotes mark text, and --spark reads them so.";
        }
        if self.is_long() {
            let start = statements[index].line();
            let of_file = self
                .file
                .map(|file| format!(" of {}", file.display()))
                .unwrap_or_default();
            message += &format!(
                "\nin statement {}{of_file}, which starts at line {start}:",
                index + 1
            );
            message += &match place {
                Some((line, column)) => self.excerpt(line, Some(column)),
                None => self.excerpt(start, None),
            };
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

    /// Whether the place of an error is worth showing. It is not in the one line that has just been typed.
    fn is_long(&self) -> bool {
        self.file.is_some() || self.text.trim().contains('\n')
    }

    fn in_file(&self, message: String) -> String {
        match self.file {
            Some(file) => format!("{}: {message}", file.display()),
            None => message,
        }
    }

    /// A line of the script, with a mark under `column`. Both count from 1.
    fn excerpt(&self, number: usize, column: Option<usize>) -> String {
        let Some(line) = self
            .text
            .trim_start_matches('\u{feff}')
            .lines()
            .nth(number - 1)
        else {
            return String::new();
        };
        // The column counts in the text with its variables replaced.
        let before = column
            .filter(|_| !line.contains("${"))
            .map(|column| column - 1);
        let skipped = before.unwrap_or(0).saturating_sub(REACH);
        let shown: String = line
            .replace('\t', " ")
            .chars()
            .skip(skipped)
            .take(2 * REACH)
            .collect();
        let mut excerpt = format!("\n{number:>5} | {shown}");
        if let Some(before) = before {
            excerpt += &format!("\n      | {}^", " ".repeat(before - skipped));
        }
        excerpt
    }
}

/// The line and the column of the script that a message names. Those of a stored view or a function count
/// in its own text.
fn place_in(message: &str) -> Option<(usize, usize)> {
    if message.contains("in the view ") || message.contains("in the function ") {
        return None;
    }
    let (_, rest) = message.split_once(" at line ")?;
    let (line, rest) = rest.split_once(", column ")?;
    let column = rest.split(|next: char| !next.is_ascii_digit()).next()?;
    let place = (line.parse().ok()?, column.parse().ok()?);
    (place.0 > 0 && place.1 > 0).then_some(place)
}
