//! Text as bytes in a character set, and back.

use arrow::datatypes::DataType::{Binary, Boolean};

use super::{Entry, Invocation, conditions::decode_by_cases, latest::Latest};
use crate::{Result, semantics::Typed, types::STRING};

pub(super) const ALL: &[Entry] = &[
    ("encode", "string, string", encode),
    ("decode", "any, any, any...", |f| match f.arguments.len() {
        2 => f.call("#decode", f.arguments.clone()),
        _ => decode_by_cases(f),
    }),
    ("#decode", "binary, string", decode),
    ("is_valid_utf8", "binary", |f| {
        f.kernel(Boolean, |call| {
            call.each(|bytes: &[u8]| str::from_utf8(bytes).is_ok())
        })
    }),
    ("make_valid_utf8", "binary", |f| {
        f.kernel(STRING, |call| {
            call.each_text(|bytes: &[u8], text| text.push_str(&String::from_utf8_lossy(bytes)))
        })
    }),
    ("validate_utf8 try_validate_utf8", "binary", |f| {
        f.kernel(STRING, |call| {
            call.each_text(|bytes: &[u8], text| {
                str::from_utf8(bytes).map(|valid| text.push_str(valid))
            })
        })
    }),
];

/// `encode(text, charset)`, which fails on a character that the set lacks.
fn encode(f: Invocation) -> Result<Typed> {
    f.kernel(Binary, |call| {
        let mut charsets = Latest::new();
        call.each(|(text, name): (&str, &str)| {
            let bytes = charsets.get(name, Charset::named).clone()?.encode(text);
            bytes.ok_or_else(|| format!("'{text:.60}' cannot be written in {name}"))
        })
    })
}

/// `decode(bytes, charset)`, which fails on bytes that are no text in that set.
fn decode(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        let mut charsets = Latest::new();
        call.each(|(bytes, name): (&[u8], &str)| {
            let text = charsets.get(name, Charset::named).clone()?.decode(bytes);
            text.ok_or_else(|| format!("the bytes X'{:.60}' are not {name}", hex::encode(bytes)))
        })
    })
}

/// The character sets that Spark allows.
#[derive(Clone, Copy, PartialEq)]
enum Charset {
    Ascii,
    Latin1,
    Utf8,
    /// A byte order mark is written. Bytes without one are big-endian.
    Utf16,
    Utf16BigEndian,
    Utf16LittleEndian,
    /// No byte order mark is written. Bytes without one are big-endian.
    Utf32,
}

impl Charset {
    fn named(name: &str) -> Result<Self, String> {
        Ok(match &*name.to_uppercase() {
            "US-ASCII" => Self::Ascii,
            "ISO-8859-1" => Self::Latin1,
            "UTF-8" => Self::Utf8,
            "UTF-16" => Self::Utf16,
            "UTF-16BE" => Self::Utf16BigEndian,
            "UTF-16LE" => Self::Utf16LittleEndian,
            "UTF-32" => Self::Utf32,
            _ => {
                return Err(format!(
                    "unknown character set '{name}'; they are US-ASCII, ISO-8859-1, UTF-8, UTF-16, \
                     UTF-16BE, UTF-16LE and UTF-32"
                ));
            }
        })
    }

    fn encode(self, text: &str) -> Option<Vec<u8>> {
        let units = text.encode_utf16();
        match self {
            Self::Ascii if !text.is_ascii() => None,
            Self::Ascii | Self::Utf8 => Some(text.into()),
            Self::Latin1 => text.chars().map(|letter| letter.try_into().ok()).collect(),
            Self::Utf16 if !text.is_empty() => {
                Self::Utf16BigEndian.encode(&format!("\u{feff}{text}"))
            }
            Self::Utf16 | Self::Utf16BigEndian => Some(units.flat_map(u16::to_be_bytes).collect()),
            Self::Utf16LittleEndian => Some(units.flat_map(u16::to_le_bytes).collect()),
            Self::Utf32 => {
                let codes = text.chars().map(u32::from);
                Some(codes.flat_map(u32::to_be_bytes).collect())
            }
        }
    }

    fn decode(self, bytes: &[u8]) -> Option<String> {
        match (self, bytes) {
            (Self::Ascii, _) if !bytes.is_ascii() => None,
            (Self::Ascii | Self::Utf8, _) => String::from_utf8(bytes.into()).ok(),
            (Self::Latin1, _) => Some(bytes.iter().copied().map(char::from).collect()),
            (Self::Utf16, [0xff, 0xfe, rest @ ..]) | (Self::Utf16LittleEndian, rest) => {
                String::from_utf16(&units_of(rest, u16::from_le_bytes)?).ok()
            }
            (Self::Utf16, [0xfe, 0xff, rest @ ..]) | (Self::Utf16 | Self::Utf16BigEndian, rest) => {
                String::from_utf16(&units_of(rest, u16::from_be_bytes)?).ok()
            }
            (Self::Utf32, [0xff, 0xfe, 0, 0, rest @ ..]) => {
                let codes = units_of(rest, u32::from_le_bytes)?;
                codes.into_iter().map(char::from_u32).collect()
            }
            (Self::Utf32, [0, 0, 0xfe, 0xff, rest @ ..] | rest) => {
                let codes = units_of(rest, u32::from_be_bytes)?;
                codes.into_iter().map(char::from_u32).collect()
            }
        }
    }
}

/// The code units that `read` makes of each `N` bytes, or `None` if some bytes are left over.
fn units_of<const N: usize, T>(bytes: &[u8], read: fn([u8; N]) -> T) -> Option<Vec<T>> {
    let (units, rest) = bytes.as_chunks();
    rest.is_empty()
        .then(|| units.iter().copied().map(read).collect())
}
