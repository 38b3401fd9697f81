//! A script cut into code, quoted text, quoted names, comments and semicolons, by the rules of the
//! tokenizer.

use super::Quotes;

/// What a piece of a script is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// SQL outside quotes and comments.
    Code,
    /// A string with this quote, in which a backslash escapes.
    Text(char),
    /// A string such as `r'\d'`, in which nothing escapes.
    RawText(char),
    /// A name in this quote.
    Name(char),
    Comment,
    /// A comment that starts with `/*+`.
    Hint,
    Semicolon,
    /// A quote or a comment that is still open at the end.
    Unclosed,
}

/// A stretch of a script that is all of one kind.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub kind: Kind,
    /// The piece as it is written, with any quotes.
    pub text: &'a str,
}

/// Cuts `script` into pieces, which add up to the whole of it.
pub(super) fn pieces(script: &str, quotes: Quotes) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut code_start = 0;
    let mut offset = 0;
    // The script from the statement's first word on, once that has been met.
    let mut statement = None;
    while let Some(first) = script[offset..].chars().next() {
        let rest = &script[offset..];
        // The value in `SET path=data/*.csv` is no SQL.
        if matches!(first, '/' | '-')
            && statement.is_some_and(is_set)
            && !script[..offset].ends_with(char::is_whitespace)
        {
            offset += 1;
            continue;
        }

        let code = &script[code_start..offset];
        let Some(piece) = piece_at(rest, code, quotes) else {
            if statement.is_none() && !first.is_whitespace() {
                statement = Some(rest);
            }
            offset += first.len_utf8();
            continue;
        };

        if piece.kind == Kind::Semicolon {
            statement = None;
        }
        if code_start < offset {
            pieces.push(Piece {
                kind: Kind::Code,
                text: code,
            });
        }
        pieces.push(piece);
        offset += piece.text.len();
        code_start = offset;
    }
    if code_start < offset {
        pieces.push(Piece {
            kind: Kind::Code,
            text: &script[code_start..],
        });
    }
    pieces
}

/// One statement as it stands in its script.
#[derive(Clone)]
pub(crate) struct Source {
    /// The text from the statement's first word on, without its semicolon.
    pub text: String,
    /// Where that word is. Both count from 1.
    pub line: usize,
    pub column: usize,
}

impl Source {
    /// The text after enough white space to give each of its words its place in the script.
    pub fn in_place(&self) -> String {
        "\n".repeat(self.line - 1) + &" ".repeat(self.column - 1) + &self.text
    }
}

/// The statements of `script` that are more than white space and comments.
pub(crate) fn statements(script: &str, quotes: Quotes) -> Vec<Source> {
    let mut found = Vec::new();
    let mut current: Option<Source> = None;
    let (mut line, mut column) = (1, 1);
    for piece in pieces(script, quotes) {
        if piece.kind == Kind::Semicolon {
            found.extend(current.take());
        }
        let may_start = !matches!(piece.kind, Kind::Comment | Kind::Semicolon);
        for character in piece.text.chars() {
            if current.is_none() && may_start && !character.is_whitespace() {
                let text = String::new();
                current = Some(Source { text, line, column });
            }
            if let Some(source) = &mut current {
                source.text.push(character);
            }
            (line, column) = if character == '\n' {
                (line + 1, 1)
            } else {
                (line, column + 1)
            };
        }
    }
    found.extend(current);
    found
}

/// The piece at the start of `rest`, or `None` if that is code. `code` is the code just before it.
fn piece_at<'a>(rest: &'a str, code: &str, quotes: Quotes) -> Option<Piece<'a>> {
    let first = rest.chars().next()?;
    let (kind, length) = match first {
        ';' => (Kind::Semicolon, Some(1)),
        '\'' | '"' if ends_with_raw_prefix(code) => {
            (Kind::RawText(first), quoted_length(rest, first, false))
        }
        '"' if quotes == Quotes::Names => (Kind::Name(first), quoted_length(rest, first, false)),
        '`' => (Kind::Name(first), quoted_length(rest, first, false)),
        '\'' | '"' => (Kind::Text(first), quoted_length(rest, first, true)),
        '-' if rest.starts_with("--") => {
            (Kind::Comment, Some(rest.find('\n').unwrap_or(rest.len())))
        }
        '/' if rest.starts_with("/*+") => (Kind::Hint, comment_length(rest)),
        '/' if rest.starts_with("/*") => (Kind::Comment, comment_length(rest)),
        _ => return None,
    };
    Some(match length {
        Some(length) => Piece {
            kind,
            text: &rest[..length],
        },
        None => Piece {
            kind: Kind::Unclosed,
            text: rest,
        },
    })
}

/// Whether `statement` starts with the word `SET`.
fn is_set(statement: &str) -> bool {
    statement.split_at_checked(3).is_some_and(|(word, rest)| {
        word.eq_ignore_ascii_case("set") && rest.starts_with(char::is_whitespace)
    })
}

/// Whether `code` ends in the `r` that makes a string after it raw.
fn ends_with_raw_prefix(code: &str) -> bool {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    code.strip_suffix(['r', 'R'])
        .is_some_and(|before| !before.ends_with(is_in_word))
}

/// The length of `text` up to and with the closing quote, if there is one. Two quotes in a row
/// stand for one.
fn quoted_length(text: &str, quote: char, has_escapes: bool) -> Option<usize> {
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((offset, character)) = characters.next() {
        if character == '\\' && has_escapes {
            characters.next();
        } else if character == quote && characters.next_if(|(_, next)| *next == quote).is_none() {
            return Some(offset + 1);
        }
    }
    None
}

/// The length of the block comment at the start of `text`, if it is closed. Comments nest.
fn comment_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    let mut offset = 0;
    loop {
        match text.as_bytes().get(offset..offset + 2)? {
            b"/*" => depth += 1,
            b"*/" => depth -= 1,
            _ => {
                offset += 1;
                continue;
            }
        }
        offset += 2;
        if depth == 0 {
            return Some(offset);
        }
    }
}
