//! A quick walk over an object's members. Strings are crossed 64 bytes at a time, and what is rare
//! is left to `serde_json`.

use serde::de::IgnoredAny;

use super::{members::text, relaxed};
use crate::{
    Result,
    cells::lanes::{Lanes, Scanner},
};

/// A walk over the members of `object`. Its output is `None` if that is not valid JSON.
pub(super) struct Walk<'a, F> {
    pub object: &'a str,
    /// What to call with the key and the value's text of each member.
    pub each: F,
}

impl<'a, F: FnMut(&str, &'a str) -> Result<()>> Scanner for Walk<'a, F> {
    type Output = Option<Result<()>>;

    #[inline(always)]
    fn scan(self, lanes: impl Lanes) -> Self::Output {
        let Self { object, mut each } = self;
        let mut cursor = Cursor {
            object,
            at: 0,
            lanes,
            chunk_start: 0,
            chunk_end: 0,
            stops: 0,
        };

        cursor.take(b'{')?;
        if cursor.take(b'}').is_none() {
            loop {
                cursor.take(b'"')?;
                let key = cursor.string()?;
                cursor.take(b':')?;
                let value = match cursor.take(b'"') {
                    Some(()) => cursor.string()?.text,
                    None => cursor.unquoted()?,
                };
                let outcome = if key.has_escapes {
                    each(&text(key.text).ok()?, value)
                } else {
                    each(&key.text[1..key.text.len() - 1], value)
                };
                if outcome.is_err() {
                    return Some(outcome);
                }
                if cursor.take(b',').is_none() {
                    cursor.take(b'}')?;
                    break;
                }
            }
        }
        cursor.peek().is_none().then_some(Ok(()))
    }
}

/// A place in an object's text. Its methods return `None` where the text is not what they expect.
struct Cursor<'a, L> {
    object: &'a str,
    /// The position of the next byte.
    at: usize,
    lanes: L,
    /// Where the 64 bytes that were loaded last start.
    chunk_start: usize,
    chunk_end: usize,
    /// A bit for each quote, backslash and control character in the loaded chunk.
    stops: u64,
}

/// A JSON string as it is written.
struct QuotedString<'a> {
    /// The string, with its quotes.
    text: &'a str,
    has_escapes: bool,
}

impl<'a, L: Lanes> Cursor<'a, L> {
    /// Skips white space, and returns the next byte without consuming it.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.object.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Consumes `byte`, if it comes next after any white space.
    #[inline(always)]
    fn take(&mut self, byte: u8) -> Option<()> {
        let is_next = self.object.as_bytes().get(self.at) == Some(&byte) || self.peek()? == byte;
        if !is_next {
            return None;
        }
        self.at += 1;
        Some(())
    }

    /// Consumes the string whose opening quote has just been taken.
    #[inline(always)]
    fn string(&mut self) -> Option<QuotedString<'a>> {
        let bytes = self.object.as_bytes();
        let start = self.at - 1;
        loop {
            if self.at >= self.chunk_end {
                self.load()?;
            }
            let stops_ahead = self.stops >> (self.at - self.chunk_start);
            if stops_ahead != 0 {
                self.at += stops_ahead.trailing_zeros() as usize + 1;
                break;
            }
            self.at = self.chunk_end;
        }

        // The first stop is the closing quote, unless the string has an escape or is invalid.
        Some(match bytes.get(self.at - 1)? {
            b'"' => QuotedString {
                text: self.object.get(start..self.at)?,
                has_escapes: false,
            },
            _ => QuotedString {
                text: self.any_value(start)?,
                has_escapes: true,
            },
        })
    }

    /// Finds the stops of a chunk that holds the next byte.
    #[inline(always)]
    fn load(&mut self) -> Option<()> {
        let bytes = self.object.as_bytes();
        if self.at >= bytes.len() {
            return None;
        }
        let mut padded = [0; 64];
        // The last chunk overlaps the one before it.
        self.chunk_start = self.at.min(bytes.len().saturating_sub(64));
        self.chunk_end = self.chunk_start + 64;
        let chunk = match bytes[self.chunk_start..].first_chunk() {
            Some(chunk) => chunk,
            None => {
                padded[..bytes.len()].copy_from_slice(bytes);
                &padded
            }
        };
        self.stops = self.lanes.equal(chunk, b'"')
            | self.lanes.equal(chunk, b'\\')
            | self.lanes.at_most(chunk, 0x1f);
        Some(())
    }

    /// Consumes a value that is not a string.
    #[inline(always)]
    fn unquoted(&mut self) -> Option<&'a str> {
        let start = self.at;
        let rest = self.object.as_bytes().get(self.at..)?;
        let digits = |from: usize| {
            rest[from..]
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count()
        };
        let length = match rest {
            [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => {
                let sign = usize::from(rest[0] == b'-');
                let whole_end = sign + if rest[sign] == b'0' { 1 } else { digits(sign) };
                let end = if let [b'.', b'0'..=b'9', ..] = rest[whole_end..] {
                    whole_end + 1 + digits(whole_end + 1)
                } else {
                    whole_end
                };
                if matches!(rest.get(end), Some(b'e' | b'E')) {
                    return self.any_value(start);
                }
                end
            }
            _ => return self.any_value(start),
        };
        self.at += length;
        self.object.get(start..self.at)
    }

    /// Consumes the value that begins at `start`, of any kind, by `serde_json`.
    #[inline]
    fn any_value(&mut self, start: usize) -> Option<&'a str> {
        self.at = start + length_of_value(self.object.get(start..)?)?;
        self.object.get(start..self.at)
    }
}

/// The length of the JSON value at the start of `text`.
fn length_of_value(text: &str) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    match values.next()? {
        Ok(_) => Some(values.byte_offset()),
        Err(_) => relaxed::length_of_value(text.as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::value::RawValue;

    use super::super::members::for_each_member;

    #[test]
    fn it_agrees_with_serde_json_on_valid_and_damaged_objects() {
        let long = format!("\"{}é\"", "x".repeat(70));
        let values = [
            "0",
            "-12.50",
            "1e-3",
            "true",
            "null",
            "false",
            r#""a""#,
            r#""\"\u00e9""#,
            &long,
            "[1, {}]",
            r#""""#,
        ];
        let mut random = fastrand::Rng::with_seed(3);
        let mut valid = 0;
        for _ in 0..5_000 {
            let members = (0..random.usize(..6)).map(|key| {
                let space = ["", " "][random.usize(..2)];
                let escape = ["", r"\n"][random.usize(..2)];
                format!(
                    "\"{key}{escape}\"{space}:{space}{}{space}",
                    values[random.usize(..values.len())]
                )
            });
            let mut object: Vec<char> = format!("{{{}}}", Vec::from_iter(members).join(","))
                .chars()
                .collect();
            match (random.u8(..4), random.usize(..object.len())) {
                (0, at) => drop(object.remove(at)),
                (1, at) => object.insert(at, random.choice(*b"\"\\,:.0-e}\t\0").unwrap().into()),
                _ => {}
            }
            let object = String::from_iter(object);
            let mut actual = BTreeMap::new();
            let outcome = for_each_member(&object, |key, value| {
                actual.insert(key.to_owned(), value);
                Ok(())
            });
            let expected = serde_json::from_str::<BTreeMap<String, &RawValue>>(&object).ok();
            let expected = expected.map(|members| {
                members
                    .into_iter()
                    .map(|(key, value)| (key, value.get()))
                    .collect()
            });
            valid += usize::from(expected.is_some());
            assert_eq!(outcome.ok().map(|()| actual), expected, "{object}");
        }
        assert!((2_500..4_500).contains(&valid), "{valid}");
    }
}
