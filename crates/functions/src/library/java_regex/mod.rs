//! Java's regular expressions.
//!
//! A pattern is [translated](translate) for the `regex` crate, which takes linear time. Only a
//! pattern that needs more, such as a look-around, a backreference or a possessive quantifier, goes
//! to `fancy-regex`, which backtracks up to a limit.

mod translate;

use std::{cell::RefCell, collections::HashMap, ops::Range, rc::Rc};

use memchr::memmem::Finder;
use smallvec::{SmallVec, smallvec};
use translate::{Anchors, LINE_ENDS, translate};

/// How often `fancy-regex` may backtrack on one text.
const MAX_BACKTRACKS: usize = 1_000_000;

/// How many compiled patterns a thread keeps.
const KEPT_PATTERNS: usize = 32;

thread_local! {
    /// The patterns that this thread has compiled. An engine gets quicker as it sees more text, and
    /// would have to take turns if threads shared it.
    static COMPILED: RefCell<HashMap<String, Rc<JavaRegex>>> = RefCell::default();
}

/// A compiled pattern in Java's syntax.
pub(super) struct JavaRegex {
    pattern: String,
    /// The engine for a text of one line, and for any text if `for_lines` is `None`.
    for_text: Engine,
    /// The engine for a text in which `$` or `^` may match beside a line's end, which takes a
    /// look-around. `None` if the pattern has no such anchor.
    for_lines: Option<Engine>,
    /// Searches for the one text that the pattern matches, if it is as plain as that.
    literal: Option<Finder<'static>>,
}

/// A translation, compiled by one of the two libraries.
enum Engine {
    /// The `regex` crate's engine, with room for the groups of one match.
    Linear(regex::Regex, RefCell<regex::CaptureLocations>),
    Backtracking(fancy_regex::Regex),
}

/// Where each group has matched. The first is the whole match.
pub(super) type Groups = SmallVec<[Option<Range<usize>>; 4]>;

impl JavaRegex {
    /// The compiled `pattern`, from this thread's earlier ones if it is among them.
    pub fn compiled(pattern: &str) -> Result<Rc<Self>, String> {
        COMPILED.with_borrow_mut(|compiled| {
            if let Some(regex) = compiled.get(pattern) {
                return Ok(regex.clone());
            }
            if compiled.len() == KEPT_PATTERNS {
                compiled.clear();
            }
            let regex = Rc::new(Self::new(pattern)?);
            compiled.insert(pattern.to_owned(), regex.clone());
            Ok(regex)
        })
    }

    fn new(pattern: &str) -> Result<Self, String> {
        let invalid = |why: String| format!("the regular expression '{pattern}' is invalid: {why}");
        let for_text = translate(pattern, Anchors::OfText).map_err(invalid)?;
        let for_lines = translate(pattern, Anchors::OfLines).map_err(invalid)?;
        let for_lines = if for_lines == for_text {
            None
        } else {
            Some(Engine::new(&for_lines).map_err(invalid)?)
        };
        Ok(Self {
            pattern: pattern.to_owned(),
            for_text: Engine::new(&for_text).map_err(invalid)?,
            for_lines,
            literal: literal_of(pattern).map(|text| Finder::new(&text).into_owned()),
        })
    }

    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// What searches for the one text that the pattern matches, if it has no operators.
    pub fn literal(&self) -> Option<&Finder<'static>> {
        self.literal.as_ref()
    }

    pub fn is_match(&self, text: &str) -> Result<bool, String> {
        match self.engine(text) {
            Engine::Linear(regex, _) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => {
                regex.is_match(text).map_err(|cause| self.failure(cause))
            }
        }
    }

    /// Each match in `text` in turn. A match has all its groups only if `with_groups`, which is
    /// slower.
    pub fn matches(
        &self,
        text: &str,
        with_groups: bool,
    ) -> impl Iterator<Item = Result<Groups, String>> {
        let engine = self.engine(text);
        // `None` after the last match, or after a failure.
        let mut next_start = Some(0);
        std::iter::from_fn(move || {
            let start = next_start.take()?;
            let groups = match engine.find(text, start, with_groups) {
                Ok(groups) => groups?,
                Err(cause) => return Some(Err(self.failure(cause))),
            };
            if let Some(Some(whole)) = groups.first() {
                // Unlike Rust, Java allows a match of nothing straight after another match.
                next_start = if whole.is_empty() {
                    let skipped = text[whole.end..].chars().next();
                    skipped.map(|character| whole.end + character.len_utf8())
                } else {
                    Some(whole.end)
                };
            }
            Some(Ok(groups))
        })
    }

    /// The index of the group that has this `name`.
    pub fn group_named(&self, name: &str) -> Option<usize> {
        match &self.for_text {
            Engine::Linear(regex, _) => regex.capture_names().position(|group| group == Some(name)),
            Engine::Backtracking(regex) => {
                regex.capture_names().position(|group| group == Some(name))
            }
        }
    }

    /// The engine that `text` needs.
    fn engine(&self, text: &str) -> &Engine {
        match &self.for_lines {
            Some(engine) if text.is_empty() || has_line_end(text) => engine,
            _ => &self.for_text,
        }
    }

    fn failure(&self, cause: fancy_regex::Error) -> String {
        format!(
            "the regular expression '{}' backtracks too much on a text ({cause}); simplify it",
            self.pattern
        )
    }
}

/// The text that `pattern` stands for, if it is not empty and has only plain or escaped characters.
fn literal_of(pattern: &str) -> Option<String> {
    let mut literal = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        literal.push(match character {
            '\\' => characters.next().filter(char::is_ascii_punctuation)?,
            '.' | '$' | '^' | '|' | '?' | '*' | '+' | '(' | ')' | '[' | ']' | '{' | '}' => {
                return None;
            }
            plain => plain,
        });
    }
    (!literal.is_empty()).then_some(literal)
}

fn has_line_end(text: &str) -> bool {
    if text.is_ascii() {
        return memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some();
    }
    text.contains(LINE_ENDS)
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
                .backtrack_limit(MAX_BACKTRACKS)
                .build();
            regex
                .map(Self::Backtracking)
                .map_err(|cause| last_line(cause.to_string()))
        } else {
            regex::Regex::new(&translation.text)
                .map(|regex| {
                    let locations = regex.capture_locations();
                    Self::Linear(regex, locations.into())
                })
                .map_err(|cause| last_line(cause.to_string()))
        }
    }

    /// The first match at or after the byte `start`.
    fn find(
        &self,
        text: &str,
        start: usize,
        with_groups: bool,
    ) -> Result<Option<Groups>, fancy_regex::Error> {
        Ok(match self {
            Self::Linear(regex, locations) if with_groups => {
                let locations = &mut *locations.borrow_mut();
                let matched = regex.captures_read_at(locations, text, start);
                let group = |index| locations.get(index).map(|(start, end)| start..end);
                matched.map(|_| (0..locations.len()).map(group).collect())
            }
            Self::Linear(regex, _) => regex
                .find_at(text, start)
                .map(|matched| smallvec![Some(matched.range())]),
            Self::Backtracking(regex) => {
                let matched = regex.captures_from_pos(text, start)?;
                matched.map(|matched| matched.iter().map(|group| Some(group?.range())).collect())
            }
        })
    }
}
