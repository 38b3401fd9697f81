//! Java's regular expressions.
//!
//! A pattern is [translated](translate) for the `regex` crate, which takes linear time. Only one
//! that looks around, refers back or gives up no match goes to `fancy-regex`, which backtracks up
//! to a limit.

mod translate;

use std::ops::Range;

use translate::{Anchors, LINE_ENDS, translate};

/// For one text.
const MOST_BACKTRACKS: usize = 1_000_000;

pub(super) struct JavaRegex {
    pattern: String,
    /// It is enough for a text of one line, and for any if the pattern has no `$`.
    usual: Engine,
    /// For text in which `$` or `^` may match beside a line's end, which takes a look around.
    for_lines: Option<Engine>,
}

enum Engine {
    Linear(regex::Regex),
    Backtracking(fancy_regex::Regex),
}

/// Where each group has matched. The first is the whole match.
pub(super) type Groups = Vec<Option<Range<usize>>>;

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let invalid = |why: String| format!("the regular expression '{pattern}' is invalid: {why}");
        let usual = translate(pattern, Anchors::OfText).map_err(invalid)?;
        let for_lines = translate(pattern, Anchors::OfLines).map_err(invalid)?;
        let for_lines = if for_lines == usual {
            None
        } else {
            Some(Engine::new(&for_lines).map_err(invalid)?)
        };
        Ok(Self {
            pattern: pattern.to_owned(),
            usual: Engine::new(&usual).map_err(invalid)?,
            for_lines,
        })
    }

    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    pub fn is_match(&self, text: &str) -> Result<bool, String> {
        match self.engine(text) {
            Engine::Linear(regex) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => {
                regex.is_match(text).map_err(|cause| self.failure(cause))
            }
        }
    }

    /// Each match in turn. It has all its groups only if `with_groups`, which is slower.
    pub fn matches(
        &self,
        text: &str,
        with_groups: bool,
    ) -> impl Iterator<Item = Result<Groups, String>> {
        let engine = self.engine(text);
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let found = engine
                .find(text, next.take()?, with_groups)
                .map_err(|cause| self.failure(cause))
                .transpose()?;
            if let Ok([Some(whole), ..]) = found.as_deref() {
                // Unlike Rust, Java allows a match of nothing straight after another match.
                let step = if whole.is_empty() {
                    text[whole.end..].chars().next().map(char::len_utf8)
                } else {
                    Some(0)
                };
                next = step.map(|step| whole.end + step);
            }
            Some(found)
        })
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        match &self.usual {
            Engine::Linear(regex) => regex.capture_names().position(|known| known == Some(name)),
            Engine::Backtracking(regex) => {
                regex.capture_names().position(|known| known == Some(name))
            }
        }
    }

    fn engine(&self, text: &str) -> &Engine {
        match &self.for_lines {
            Some(engine) if text.is_empty() || text.contains(LINE_ENDS) => engine,
            _ => &self.usual,
        }
    }

    fn failure(&self, cause: fancy_regex::Error) -> String {
        format!(
            "the regular expression '{}' backtracks too much on a text ({cause}); simplify it",
            self.pattern
        )
    }
}

impl Engine {
    fn new(translation: &translate::Translation) -> Result<Self, String> {
        // The libraries would quote the translation, which the user has not written.
        let last_line = |cause: String| {
            cause
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ")
                .to_owned()
        };
        if translation.backtracks {
            let regex = fancy_regex::RegexBuilder::new(&translation.text)
                .backtrack_limit(MOST_BACKTRACKS)
                .build();
            regex
                .map(Self::Backtracking)
                .map_err(|cause| last_line(cause.to_string()))
        } else {
            regex::Regex::new(&translation.text)
                .map(Self::Linear)
                .map_err(|cause| last_line(cause.to_string()))
        }
    }

    fn find(
        &self,
        text: &str,
        start: usize,
        with_groups: bool,
    ) -> Result<Option<Groups>, fancy_regex::Error> {
        Ok(match self {
            Self::Linear(regex) if with_groups => regex
                .captures_at(text, start)
                .map(|found| found.iter().map(|group| Some(group?.range())).collect()),
            Self::Linear(regex) => regex
                .find_at(text, start)
                .map(|found| vec![Some(found.range())]),
            Self::Backtracking(regex) => {
                let found = regex.captures_from_pos(text, start)?;
                found.map(|found| found.iter().map(|group| Some(group?.range())).collect())
            }
        })
    }
}
