//! Cuts SQL into words, quoted texts, comments and symbols. The text may be unfinished, and its
//! tokens add up to the whole.

use std::sync::LazyLock;

use regex::Regex;

/// The pattern of a quoted text or a comment that has its end.
const CLOSED: &str = r#"'(?:[^'\\]|\\.|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|--[^\n]*|/\*.*?\*/"#;

/// The tokens of `text`, each with its byte offset. A quote or a comment that is left open runs to
/// the end.
pub fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        // Unicode's classes take milliseconds to compile.
        let word = r"[0-9A-Za-z_\x{80}-\x{10FFFF}]+";
        let unclosed = r#"(?:['"`]|/\*).*"#;
        let space = r"[ \t\r\n]+";
        let comparison = "[<>!=]=>?";
        let pattern = format!("(?s){CLOSED}|{unclosed}|{word}|{space}|{comparison}|.");
        Regex::new(&pattern).expect("it is valid")
    });
    TOKEN
        .find_iter(text)
        .map(|token| (token.start(), token.as_str()))
}

pub fn is_comment(token: &str) -> bool {
    token.starts_with("--") || token.starts_with("/*")
}
