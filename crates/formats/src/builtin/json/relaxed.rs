//! What Python and JavaScript write though JSON does not allow it: the numbers `NaN`, `Infinity` and
//! `-Infinity`, and half of a surrogate pair in a string.
//!
//! `serde_json` still judges such a text, in a *masked* copy that has digits in place of those words.

use serde::de::IgnoredAny;

const WORDS: [&[u8]; 2] = [b"NaN", b"Infinity"];

/// Each byte of `text` that is no part of a string, with its position.
fn outside_strings(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut is_in_string = false;
    let mut is_escaped = false;
    text.iter().copied().enumerate().filter(move |&(_, byte)| {
        let was_in_string = is_in_string;
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = is_in_string && byte == b'\\' && !is_escaped;
        !was_in_string && !is_in_string
    })
}

/// The masked copy of `text`, which has the same length. `None` if there is nothing to mask.
pub(super) fn masked(text: &[u8]) -> Option<Vec<u8>> {
    let mut copy = None;
    for (at, _) in outside_strings(text).filter(|(_, byte)| matches!(byte, b'N' | b'I')) {
        let rest = &text[at..];
        // The text may end inside the word.
        let is_next = |word: &&&[u8]| rest.starts_with(word) || word.starts_with(rest);
        let starts_value = at == 0 || b":,[- \t\r\n".contains(&text[at - 1]);
        if let Some(word) = WORDS.iter().find(is_next).filter(|_| starts_value) {
            let copy = copy.get_or_insert_with(|| text.to_vec());
            copy[at..at + word.len().min(rest.len())].fill(b'1');
        }
    }
    copy
}

/// The length of the object or array at the start of `text`, judged by its brackets alone. `None` if
/// it does not end in `text`.
pub(super) fn extent(text: &[u8]) -> Option<usize> {
    let mut depth = 0_usize;
    for (at, byte) in outside_strings(text) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

/// The length of the value at the start of `text`, if it is valid once it is masked.
#[cold]
pub(super) fn length_of_value(text: &[u8]) -> Option<usize> {
    if !matches!(text.first()?, b'{' | b'[') {
        let words: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
        return Some(words.iter().find(|word| text.starts_with(word))?.len());
    }
    let length = extent(text)?;
    let is_valid = serde_json::from_slice::<IgnoredAny>(&masked(&text[..length])?).is_ok();
    is_valid.then_some(length)
}

/// A JSON `string`, with the escape of U+FFFD in place of each half of a surrogate pair that stands
/// alone.
pub(super) fn without_lone_surrogates(string: &str) -> String {
    let unit_at = |at: usize| {
        let digits = string.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended = string.to_owned();
    let mut at = 0;
    while let Some(distance) = string
        .as_bytes()
        .get(at..)
        .and_then(|rest| memchr::memchr(b'\\', rest))
    {
        at += distance;
        at += match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                mended.replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}
