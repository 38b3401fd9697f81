//! Reads JSON as Spark's functions do, which no library for the standard does.
//!
//! Text may stand in single quotes, `NaN` and `Infinity` are numbers, a number keeps all its
//! digits, a key may be repeated, and whatever follows the first value is ignored.

use std::borrow::Cow;

use super::value::Json;

pub(super) const MAX_NESTING: usize = 500;

/// The numbers that are written as words.
pub(super) const SPECIAL_NUMBERS: [&str; 6] =
    ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"];

/// The parts of a value that its reader will look at. The others are checked, and then left out. A
/// value of another kind than is expected is kept whole.
pub(super) enum Wanted {
    All,
    /// An array or an object is left empty.
    Nothing,
    /// Some fields of an object, and the wanted parts of each.
    Fields(Vec<(String, Wanted)>),
    /// The same parts of each item of an array.
    Items(Box<Wanted>),
}

/// The `wanted` parts of the value at the start of `text`, if there is one.
pub(super) fn parse<'a>(text: &'a str, wanted: &Wanted) -> Option<Json<'a>> {
    parse_with(text, wanted, false)
}

/// Does what [`parse`] does, and takes numbers such as `007` too if it `allows_leading_zeros`.
pub(super) fn parse_with<'a>(
    text: &'a str,
    wanted: &Wanted,
    allows_leading_zeros: bool,
) -> Option<Json<'a>> {
    Parser::<false> {
        text,
        position: 0,
        allows_leading_zeros,
    }
    .value(wanted, 0)
}

/// The value at the start of `text`, if it is JSON by the standard.
pub(super) fn parse_strictly(text: &str) -> Option<Json<'_>> {
    Parser::<true> {
        text,
        position: 0,
        allows_leading_zeros: false,
    }
    .value(&Wanted::All, 0)
}

/// A recursive-descent parser. Its methods give `None` where the text is not JSON.
struct Parser<'a, const IS_STRICT: bool> {
    text: &'a str,
    /// The next byte to read.
    position: usize,
    allows_leading_zeros: bool,
}

impl<'a, const IS_STRICT: bool> Parser<'a, IS_STRICT> {
    fn value(&mut self, wanted: &Wanted, depth: usize) -> Option<Json<'a>> {
        if depth > MAX_NESTING {
            return None;
        }
        match self.peek()? {
            b'[' => self.array(wanted, depth + 1),
            b'{' => self.object(wanted, depth + 1),
            b'"' | b'\'' => self.string().map(Json::Text),
            _ => self.word(),
        }
    }

    /// Checks a value that is not wanted. A string needs no call.
    #[inline(always)]
    fn skip(&mut self, depth: usize) -> Option<()> {
        match self.peek()? {
            b'"' | b'\'' if depth <= MAX_NESTING => self.string().map(drop),
            _ => self.value(&Wanted::Nothing, depth).map(drop),
        }
    }

    #[inline(never)]
    fn array(&mut self, wanted: &Wanted, depth: usize) -> Option<Json<'a>> {
        let mut items = Vec::new();
        self.list(b']', |parser| {
            match wanted {
                Wanted::Nothing => parser.skip(depth)?,
                Wanted::Items(each) => items.push(parser.value(each, depth)?),
                _ => items.push(parser.value(&Wanted::All, depth)?),
            }
            Some(())
        })?;
        Some(Json::Array(items))
    }

    #[inline(never)]
    fn object(&mut self, wanted: &Wanted, depth: usize) -> Option<Json<'a>> {
        let mut fields = Vec::new();
        self.list(b'}', |parser| {
            let key = parser.string()?;
            parser.expect(b':')?;
            let of_field = match wanted {
                Wanted::Nothing => None,
                Wanted::Fields(fields) => fields
                    .iter()
                    .find(|(name, _)| *name == key)
                    .map(|(_, parts)| parts),
                _ => Some(&Wanted::All),
            };
            match of_field {
                Some(parts) => fields.push((key, parser.value(parts, depth)?)),
                None => parser.skip(depth)?,
            }
            Some(())
        })?;
        Some(Json::Object(fields))
    }

    /// Reads an opening bracket, items that commas separate, and the `end` after them.
    #[inline]
    fn list(&mut self, end: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.position += 1;
        if self.peek()? != end {
            item(self)?;
            while self.peek()? == b',' {
                self.position += 1;
                item(self)?;
            }
        }
        self.expect(end)
    }

    /// Reads `null`, a boolean or a number.
    fn word(&mut self) -> Option<Json<'a>> {
        let is_in_word =
            |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
        let length = self.rest().iter().take_while(is_in_word).count();
        let word = self.take_bytes(length)?;
        Some(match word {
            _ if is_number(word.as_bytes()) => Json::Number(word),
            "null" => Json::Null,
            "true" | "false" => Json::Boolean(word == "true"),
            _ if !IS_STRICT && SPECIAL_NUMBERS.contains(&word) => Json::Number(word),
            _ if self.allows_leading_zeros && is_padded_number(word) => Json::Number(word),
            _ => return None,
        })
    }

    /// Reads a string in double or single quotes.
    #[inline(always)]
    fn string(&mut self) -> Option<Cow<'a, str>> {
        let is_quote = |byte: &u8| *byte == b'"' || (!IS_STRICT && *byte == b'\'');
        let quote = self.peek().filter(is_quote)?;
        self.position += 1;
        let start = self.plain_characters(quote)?;
        if self.rest()[0] != quote {
            return self.unescaped(start, quote).map(Cow::Owned);
        }
        self.position += 1;
        Some(Cow::Borrowed(start))
    }

    /// Reads the rest of a string whose `start` has ended at a backslash.
    #[cold]
    fn unescaped(&mut self, start: &str, quote: u8) -> Option<String> {
        let mut string = start.to_owned();
        while self.rest()[0] != quote {
            self.position += 1;
            string.push(self.escape()?);
            string.push_str(self.plain_characters(quote)?);
        }
        self.position += 1;
        Some(string)
    }

    /// Reads up to the next `quote` or backslash, of which there must be one.
    #[inline(always)]
    fn plain_characters(&mut self, quote: u8) -> Option<&'a str> {
        let characters = self.take_bytes(find_quote_or_backslash(self.rest(), quote)?)?;
        let is_refused = IS_STRICT && characters.bytes().any(|byte| byte < b' ');
        (!is_refused).then_some(characters)
    }

    /// Reads what follows a backslash.
    #[cold]
    fn escape(&mut self) -> Option<char> {
        let letter = self.take_bytes(1)?;
        Some(match letter {
            "b" => '\u{8}',
            "f" => '\u{c}',
            "n" => '\n',
            "r" => '\r',
            "t" => '\t',
            "'" if IS_STRICT => return None,
            "\"" | "'" | "\\" | "/" => letter.chars().next()?,
            "u" => {
                let mut units = vec![self.code_unit()?];
                // A high surrogate takes the next escape as its other half.
                if (0xd800..0xdc00).contains(&units[0]) && self.rest().starts_with(b"\\u") {
                    self.position += 2;
                    units.push(self.code_unit()?);
                }
                char::decode_utf16(units).next()?.unwrap_or('?')
            }
            _ => return None,
        })
    }

    /// Reads a UTF-16 code unit, in four hexadecimal digits.
    fn code_unit(&mut self) -> Option<u16> {
        u16::from_str_radix(self.take_bytes(4)?, 16).ok()
    }

    /// Skips white space, and gives the next byte without reading it.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.position)?;
            if !byte.is_ascii_whitespace() {
                return Some(byte);
            }
            self.position += 1;
        }
    }

    /// Skips white space, and reads `token`.
    #[inline]
    fn expect(&mut self, token: u8) -> Option<()> {
        if self.peek()? != token {
            return None;
        }
        self.position += 1;
        Some(())
    }

    /// Reads the next `length` bytes, if there are so many and they end with a whole character.
    #[inline]
    fn take_bytes(&mut self, length: usize) -> Option<&'a str> {
        let taken = self.text.get(self.position..self.position + length)?;
        self.position += length;
        Some(taken)
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }
}

/// The position of the first `quote` or backslash. It looks at eight bytes at once, and for short strings is
/// quicker than a call of `memchr`.
#[inline(always)]
fn find_quote_or_backslash(bytes: &[u8], quote: u8) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that this sets is the high one of the first byte that is `wanted`.
    let marks = |word: u64, wanted: u8| {
        let differences = word ^ (ONES * u64::from(wanted));
        differences.wrapping_sub(ONES) & !differences & (ONES << 7)
    };
    let (words, rest) = bytes.as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let found = marks(word, quote) | marks(word, b'\\');
        if found != 0 {
            return Some(8 * index + found.trailing_zeros() as usize / 8);
        }
    }
    let in_rest = rest
        .iter()
        .position(|&byte| byte == quote || byte == b'\\')?;
    Some(8 * words.len() + in_rest)
}

/// Whether `word` is a number by the JSON standard, which allows no leading zero and no bare point.
#[inline]
fn is_number(word: &[u8]) -> bool {
    let mut rest = word.strip_prefix(b"-").unwrap_or(word);
    if matches!(rest, [b'0', b'0'..=b'9', ..]) || !skip_digits(&mut rest) {
        return false;
    }
    if let [b'.', fraction @ ..] = rest {
        rest = fraction;
        if !skip_digits(&mut rest) {
            return false;
        }
    }
    if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
        rest = exponent;
        if !skip_digits(&mut rest) {
            return false;
        }
    }
    rest.is_empty()
}

/// Whether `word` is a number once the zeros at its start are dropped.
fn is_padded_number(word: &str) -> bool {
    let mut digits = word.strip_prefix('-').unwrap_or(word).as_bytes();
    while let [b'0', b'0'..=b'9', ..] = digits {
        digits = &digits[1..];
    }
    !digits.starts_with(b"-") && is_number(digits)
}

/// Removes the digits from the start of `bytes`, and tells whether there were any.
#[inline]
fn skip_digits(bytes: &mut &[u8]) -> bool {
    let count = bytes
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    *bytes = &bytes[count..];
    count > 0
}
