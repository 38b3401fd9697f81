//! A quick walk over an object's members. Strings are crossed 64 bytes at a time, and what is rare
//! is left to `serde_json`.

use serde::de::IgnoredAny;

use super::members::text;
use crate::{
    Result,
    cells::lanes::{Lanes, Scanner},
};

/// An object, and what to call for each member. The outcome is `None` if it is not valid JSON.
pub(super) struct Walk<'a, F>(pub &'a str, pub F);

impl<'a, F: FnMut(&str, &'a str) -> Result<()>> Scanner for Walk<'a, F> {
    type Output = Option<Result<()>>;

    #[inline(always)]
    fn scan(self, lanes: impl Lanes) -> Self::Output {
        let Self(object, mut each) = self;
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
                let (key, is_plain) = cursor.string()?;
                cursor.take(b':')?;
                let value = match cursor.take(b'"') {
                    Some(()) => cursor.string()?.0,
                    None => cursor.unquoted()?,
                };
                let taken = if is_plain {
                    each(&key[1..key.len() - 1], value)
                } else {
                    each(&text(key).ok()?, value)
                };
                if taken.is_err() {
                    return Some(taken);
                } else if cursor.take(b',').is_none() {
                    break cursor.take(b'}')?;
                }
            }
        }
        cursor.peek().is_none().then_some(Ok(()))
    }
}

struct Cursor<'a, L> {
    object: &'a str,
    at: usize,
    lanes: L,
    chunk_start: usize,
    chunk_end: usize,
    /// The quotes, backslashes and control characters of that chunk.
    stops: u64,
}

impl<'a, L: Lanes> Cursor<'a, L> {
    /// The next byte that is not blank.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.object.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> Option<()> {
        let is_next = self.object.as_bytes().get(self.at) == Some(&byte) || self.peek()? == byte;
        is_next.then(|| self.at += 1)
    }

    /// The string whose first quote has just been taken, with its quotes, and whether it has no
    /// escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<(&'a str, bool)> {
        let bytes = self.object.as_bytes();
        let start = self.at - 1;
        loop {
            if self.at >= self.chunk_end {
                self.load()?;
            }
            match self.stops >> (self.at - self.chunk_start) {
                0 => self.at = self.chunk_end,
                ahead => break self.at += ahead.trailing_zeros() as usize + 1,
            }
        }
        match bytes.get(self.at - 1)? {
            b'"' => Some((self.object.get(start..self.at)?, true)),
            _ => Some((self.any(start)?, false)),
        }
    }

    #[inline(always)]
    fn load(&mut self) -> Option<()> {
        let bytes = self.object.as_bytes();
        let mut padded = [0; 64];
        // The last chunk overlaps the one before it.
        self.chunk_start =
            (self.at < bytes.len()).then(|| self.at.min(bytes.len().saturating_sub(64)))?;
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
                let whole = sign + if rest[sign] == b'0' { 1 } else { digits(sign) };
                let end = if let [b'.', b'0'..=b'9', ..] = rest[whole..] {
                    whole + 1 + digits(whole + 1)
                } else {
                    whole
                };
                if matches!(rest.get(end), Some(b'e' | b'E')) {
                    return self.any(start);
                }
                end
            }
            _ => return self.any(start),
        };
        self.at += length;
        self.object.get(start..self.at)
    }

    #[inline]
    fn any(&mut self, start: usize) -> Option<&'a str> {
        self.at = start + length_of_value(self.object.get(start..)?)?;
        self.object.get(start..self.at)
    }
}

fn length_of_value(text: &str) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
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
                let [space, escape] =
                    [["", " "], ["", r"\n"]].map(|either| either[random.usize(..2)]);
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
            let mut found = BTreeMap::new();
            let outcome = for_each_member(&object, |key, value| {
                found.insert(key.to_owned(), value);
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
            assert_eq!(outcome.ok().map(|()| found), expected, "{object}");
        }
        assert!((2_500..4_500).contains(&valid), "{valid}");
    }
}
