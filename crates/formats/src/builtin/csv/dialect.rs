//! How a file separates, quotes and escapes its fields.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cells::Cell;

/// The characters that separate and quote a file's fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escaping: Escaping,
    /// Whether a quote opens a field even after spaces, as in `1, "a, b"`.
    pub skips_spaces: bool,
    /// Whether the spaces around an unquoted field, and a row of bare separators, are data.
    pub is_verbatim: bool,
}

/// How a field holds a character that would end it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Escaping {
    /// A quote inside quotes is doubled.
    #[serde(alias = "\"")]
    Quote,
    /// Inside quotes, a backslash goes before a quote or a backslash, as Spark writes it.
    #[serde(alias = "\\")]
    Backslash,
    /// A backslash starts an escape such as `\n` anywhere, as MySQL and PostgreSQL write it.
    Dump,
}

/// Where the parser stands after a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    FieldStart,
    Unquoted,
    Quoted,
    /// After a quote inside quotes, which either closes the field or is doubled.
    Closing,
    /// After a backslash that escapes the next byte, outside quotes.
    UnquotedEscape,
    /// After a backslash that escapes the next byte, inside quotes.
    QuotedEscape,
}

impl Dialect {
    /// The dialect of RFC 4180, with these characters.
    pub fn plain(delimiter: u8, quote: Option<u8>) -> Self {
        Self {
            delimiter,
            quote,
            escaping: Escaping::Quote,
            skips_spaces: false,
            is_verbatim: false,
        }
    }

    /// Whether the delimiter and the quote are ASCII, so that neither can be part of a character.
    pub fn is_ascii(self) -> bool {
        self.delimiter.is_ascii() && self.quote.is_none_or(|quote| quote.is_ascii())
    }

    /// Whether a line ending may lie inside a record.
    pub fn has_long_records(self) -> bool {
        self.quote.is_some() || self.escaping == Escaping::Dump
    }

    /// Every state that the parser can be in.
    pub fn states(self) -> Vec<State> {
        let mut states = vec![State::FieldStart, State::Unquoted];
        if self.escaping == Escaping::Dump {
            states.push(State::UnquotedEscape);
        }
        if self.quote.is_some() {
            states.extend([State::Quoted, State::Closing]);
            if self.escaping != Escaping::Quote {
                states.push(State::QuotedEscape);
            }
        }
        states
    }

    /// The state that `byte` leads to from `state`.
    #[inline]
    pub fn step(self, state: State, byte: u8) -> State {
        let is_quote = Some(byte) == self.quote;
        match state {
            State::UnquotedEscape => State::Unquoted,
            State::QuotedEscape => State::Quoted,
            State::Quoted if is_quote => State::Closing,
            State::Quoted if byte == b'\\' && self.escaping != Escaping::Quote => {
                State::QuotedEscape
            }
            State::Quoted => State::Quoted,
            State::FieldStart | State::Closing if is_quote => State::Quoted,
            _ if self.ends_field(byte) => State::FieldStart,
            _ if byte == b'\\' && self.escaping == Escaping::Dump => State::UnquotedEscape,
            State::FieldStart if byte == b' ' && self.skips_spaces => State::FieldStart,
            _ => State::Unquoted,
        }
    }

    /// Whether `byte` ends a field, unless it is quoted or escaped.
    #[inline]
    pub fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// The position of the first quote or escape character in `bytes`.
    pub fn find_special(self, bytes: &[u8]) -> Option<usize> {
        match (self.quote, self.escaping) {
            (Some(quote), Escaping::Quote) => memchr::memchr(quote, bytes),
            (Some(quote), _) => memchr::memchr2(quote, b'\\', bytes),
            (None, _) => memchr::memchr(b'\\', bytes),
        }
    }

    /// The text of a `raw` field, without the white space and the quotes around it. A field that is
    /// not properly quoted keeps its quotes. A bare `\N` is the null of databases and of Hive.
    #[inline(always)]
    pub fn cell(self, raw: &[u8]) -> Cell<'_> {
        let text = raw.trim_ascii();
        if let Some(quote) = self.quote
            && let [first, inner @ .., last] = text
            && *first == quote
            && *last == quote
            && let Some(text) = self.unescape(inner, Some(quote))
        {
            return Cell {
                text,
                is_quoted: true,
            };
        }
        let text = match text {
            b"\\N" if !self.is_verbatim || self.escaping == Escaping::Dump => Cow::default(),
            _ if self.escaping == Escaping::Dump && text.contains(&b'\\') => {
                self.unescape(raw, None).unwrap_or(text.into())
            }
            _ if self.is_verbatim => raw.into(),
            _ => text.into(),
        };
        Cell {
            text,
            is_quoted: false,
        }
    }

    /// Whether a quote opens `raw`, runs over a separator, and closes before the end: the mark of a
    /// missing quote.
    pub fn has_runaway_quote(self, raw: &[u8]) -> bool {
        self.is_badly_quoted(raw) && memchr::memchr3(self.delimiter, b'\n', b'\r', raw).is_some()
    }

    /// Whether a quote opens `raw`, and does not enclose all of it.
    pub fn is_badly_quoted(self, raw: &[u8]) -> bool {
        let start = if self.skips_spaces {
            raw.trim_ascii_start()
        } else {
            raw
        };
        self.quote.is_some() && start.first().copied() == self.quote && !self.cell(raw).is_quoted
    }

    /// Resolves the escapes in `inner`, which stood between `quote`s or none. `None` if a quote
    /// stands alone, or a backslash last.
    fn unescape(self, inner: &[u8], quote: Option<u8>) -> Option<Cow<'_, [u8]>> {
        let finder = Self { quote, ..self };
        let mut text = Vec::new();
        let mut rest = inner;
        while let Some(position) = finder.find_special(rest) {
            text.extend_from_slice(&rest[..position]);
            let (special, next) = (rest[position], *rest.get(position + 1)?);
            let meaning = if Some(special) == quote {
                Some((next == special).then_some(next)?)
            } else {
                self.escaped(next)
            };
            text.push(meaning.unwrap_or(special));
            rest = &rest[position + 1 + usize::from(meaning.is_some())..];
        }
        if text.is_empty() {
            return Some(inner.into());
        }
        text.extend_from_slice(rest);
        Some(text.into())
    }

    /// What a backslash and then `byte` stand for. `None` if they stand for themselves.
    pub fn escaped(self, byte: u8) -> Option<u8> {
        match byte {
            _ if byte == b'\\' || Some(byte) == self.quote => Some(byte),
            _ if self.escaping != Escaping::Dump => None,
            _ if self.ends_field(byte) => Some(byte),
            b'n' => Some(b'\n'),
            b'r' => Some(b'\r'),
            b't' => Some(b'\t'),
            b'b' => Some(0x08),
            b'v' => Some(0x0b),
            b'f' => Some(0x0c),
            b'0' => Some(0),
            _ => None,
        }
    }
}
