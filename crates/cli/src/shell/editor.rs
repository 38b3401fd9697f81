//! The line editor: its prompt, keys, history and colours, and when a statement is finished.

use std::{
    borrow::Cow,
    env,
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use fatwood_sql::Session;
use nu_ansi_term::{Color, Style};
use reedline::{
    ColumnarMenu, Emacs, FileBackedHistory, Highlighter, InputMode, KeyCode, KeyModifiers,
    MenuBuilder, PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent, ReedlineMenu,
    StyledText, ValidationResult, Validator,
};

use super::completion::{Completion, KEYWORDS};
use crate::{
    display::may_colour,
    notices::tell,
    tokens::{is_comment, tokens},
};

const HISTORY_LINES: usize = 10_000;

pub struct Prompt;
struct Sql;

pub fn new(session: Session) -> Reedline {
    let mut keys = reedline::default_emacs_keybindings();
    let complete = ReedlineEvent::UntilFound(vec![
        ReedlineEvent::Menu("names".into()),
        ReedlineEvent::MenuNext,
    ]);
    keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, complete);
    let menu = ColumnarMenu::default()
        .with_name("names")
        .with_marker("> ")
        .with_input_mode(InputMode::FullBuffer);
    let editor = Reedline::create()
        .with_edit_mode(Box::new(Emacs::new(keys)))
        .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
        .with_completer(Box::new(Completion(session)))
        .with_quick_completions(true)
        .with_partial_completions(true)
        .with_highlighter(Box::new(Sql))
        .with_validator(Box::new(Sql))
        .with_ansi_colors(may_colour())
        .use_bracketed_paste(true);
    let state = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".local/state")));
    state
        .and_then(|state| history(&state.join("fatwood")))
        .into_iter()
        .fold(editor, |editor, history| editor.with_history(history))
}

/// Queries may hold secrets, so the folder is private.
fn history(folder: &Path) -> Option<Box<FileBackedHistory>> {
    let open = || -> Result<_, Box<dyn std::error::Error>> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        Ok(Box::new(FileBackedHistory::with_file(
            HISTORY_LINES,
            folder.join("history"),
        )?))
    };
    open()
        .inspect_err(|cause| {
            tell(&format!(
                "warning: no history is kept in {}: {cause}",
                folder.display()
            ))
        })
        .ok()
}

/// The name and the argument of a line that is for the shell itself.
pub fn command(line: &str) -> Option<(&str, &str)> {
    let line = line.trim().trim_end_matches(';');
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (name.starts_with('.') || ["exit", "help", "quit", r"\q"].contains(&line))
        .then_some((name, argument.trim()))
}

pub fn is_blank(line: &str) -> bool {
    meaningful(line).all(|token| token == ";")
}

/// A comment that is left open counts, so that the statement goes on.
fn meaningful(line: &str) -> impl Iterator<Item = &str> {
    let is_closed_comment =
        |token: &str| is_comment(token) && (token.starts_with("--") || token.ends_with("*/"));
    tokens(line)
        .map(|(_, token)| token)
        .filter(move |token| !token.trim().is_empty() && !is_closed_comment(token))
}

impl Validator for Sql {
    fn validate(&self, line: &str) -> ValidationResult {
        match command(line).is_some() || meaningful(line).last().is_none_or(|last| last == ";") {
            true => ValidationResult::Complete,
            false => ValidationResult::Incomplete,
        }
    }
}

impl Highlighter for Sql {
    fn highlight(&self, line: &str, _: usize) -> StyledText {
        let style = |end: usize, token: &str| match token {
            _ if is_comment(token) => Style::new().dimmed(),
            _ if token.starts_with('\'') => Color::Green.normal(),
            _ if token.starts_with(|first: char| first.is_ascii_digit()) => Color::Yellow.normal(),
            _ if KEYWORDS
                .split(' ')
                .any(|word| word.eq_ignore_ascii_case(token)) =>
            {
                Color::Blue.bold()
            }
            _ if token.starts_with(char::is_alphabetic) && line[end..].starts_with('(') => {
                Color::Cyan.normal()
            }
            _ => Style::new(),
        };
        StyledText {
            buffer: tokens(line)
                .map(|(at, token)| (style(at + token.len(), token), token.to_owned()))
                .collect(),
        }
    }
}

impl reedline::Prompt for Prompt {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        "fatwood".into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "> ".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "       · ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!(" (search: {})> ", search.term).into()
    }
}
