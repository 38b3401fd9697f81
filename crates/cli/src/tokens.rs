//! SQL cut into words, quoted texts, comments and symbols. It takes unfinished text, and its pieces
//! add up to the whole.

use std::sync::LazyLock;

use regex::Regex;

const CLOSED: &str = r#"'(?:[^'\\]|\\.|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|--[^\n]*|/\*.*?\*/"#;

/// Each with its offset. A quote or a comment that is left open runs to the end.
pub fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        // Unicode's classes take milliseconds to compile.
        let word = r"[0-9A-Za-z_\x{80}-\x{10FFFF}]+";
        Regex::new(&format!(
            r#"(?s){CLOSED}|(?:['"`]|/\*).*|{word}|[ \t\r\n]+|[<>!=]=>?|."#
        ))
        .expect("it is valid")
    });
    TOKEN
        .find_iter(text)
        .map(|found| (found.start(), found.as_str()))
}

pub fn is_comment(token: &str) -> bool {
    token.starts_with("--") || token.starts_with("/*")
}
