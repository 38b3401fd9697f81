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

use super::{
    completion::{Completion, is_keyword},
    history::WithoutPasswords,
};
use crate::{
    notices::tell,
    text::may_colour,
    tokens::{is_comment, tokens},
};

const HISTORY_LINES: usize = 10_000;

/// The shell's prompt.
pub struct Prompt;

/// Colours SQL, and tells whether a statement is finished.
struct SqlSyntax;

/// An editor that completes names from `session`, and keeps its history in the user's state folder.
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
    let mut editor = Reedline::create()
        .with_edit_mode(Box::new(Emacs::new(keys)))
        .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
        .with_completer(Box::new(Completion(session)))
        .with_quick_completions(true)
        .with_partial_completions(true)
        .with_highlighter(Box::new(SqlSyntax))
        .with_validator(Box::new(SqlSyntax))
        .with_ansi_colors(may_colour())
        .use_bracketed_paste(true);
    let state_folder = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".local/state")));
    if let Some(state_folder) = state_folder {
        let folder = state_folder.join("fatwood");
        match open_history(&folder) {
            Ok(history) => editor = editor.with_history(Box::new(WithoutPasswords(history))),
            Err(cause) => tell(&format!(
                "warning: no history is kept in {}: {cause}",
                folder.display()
            )),
        }
    }
    editor
}

/// Opens the history in `folder`. Queries may hold secrets, so a new folder is private.
fn open_history(folder: &Path) -> Result<FileBackedHistory, Box<dyn std::error::Error>> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let path = folder.join("history");
    Ok(FileBackedHistory::with_file(HISTORY_LINES, path)?)
}

/// The name and the argument of a line that is for the shell itself.
pub fn command(line: &str) -> Option<(&str, &str)> {
    let line = line.trim().trim_end_matches(';');
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_command = name.starts_with('.') || ["exit", "help", "quit", r"\q"].contains(&line);
    is_command.then_some((name, argument.trim()))
}

/// Whether `line` has nothing but spaces, comments and semicolons.
pub fn is_blank(line: &str) -> bool {
    significant_tokens(line).all(|token| token == ";")
}

/// The tokens of `line` without spaces and comments. A comment that is left open stays, so that the
/// statement goes on.
fn significant_tokens(line: &str) -> impl Iterator<Item = &str> {
    let is_closed_comment =
        |token: &str| is_comment(token) && (token.starts_with("--") || token.ends_with("*/"));
    tokens(line)
        .map(|(_, token)| token)
        .filter(move |token| !token.trim().is_empty() && !is_closed_comment(token))
}

impl Validator for SqlSyntax {
    fn validate(&self, line: &str) -> ValidationResult {
        let is_ended = significant_tokens(line)
            .last()
            .is_none_or(|last| last == ";");
        if is_ended || command(line).is_some() {
            ValidationResult::Complete
        } else {
            ValidationResult::Incomplete
        }
    }
}

impl Highlighter for SqlSyntax {
    fn highlight(&self, line: &str, _: usize) -> StyledText {
        let styled = tokens(line).map(|(start, token)| {
            let rest = &line[start + token.len()..];
            (token_style(token, rest), token.to_owned())
        });
        StyledText {
            buffer: styled.collect(),
        }
    }
}

/// The colour of `token`, which `rest` follows in its line.
fn token_style(token: &str, rest: &str) -> Style {
    if is_comment(token) {
        Style::new().dimmed()
    } else if token.starts_with('\'') {
        Color::Green.normal()
    } else if token.starts_with(|first: char| first.is_ascii_digit()) {
        Color::Yellow.normal()
    } else if is_keyword(token) {
        Color::Blue.bold()
    } else if token.starts_with(char::is_alphabetic) && rest.starts_with('(') {
        Color::Cyan.normal()
    } else {
        Style::new()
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
