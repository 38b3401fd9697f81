//! Building an array of texts, and writing numbers into a text, without an allocation for each.

use std::mem;

use arrow::{
    array::StringViewArray,
    buffer::{Buffer, NullBuffer},
};

/// A text of up to this many bytes is held in its view.
const MAX_INLINE_BYTES: usize = arrow::array::MAX_INLINE_VIEW_LEN as usize;

/// Whether two columns of texts point into the very same buffers, so that equal views mean equal texts.
pub fn are_same_buffers(first: &[Buffer], second: &[Buffer]) -> bool {
    first.len() == second.len() && first.iter().zip(second).all(|(a, b)| a.ptr_eq(b))
}

/// A new buffer is started once the last has more bytes than this, since views have 32-bit offsets.
const BUFFER_BYTES: usize = 1 << 30;

/// An array of texts that is being built.
pub struct Texts {
    views: Vec<u128>,
    full_buffers: Vec<Buffer>,
    buffer: String,
    /// The text that is being written.
    next: String,
}

impl Texts {
    pub fn with_capacity(count: usize) -> Self {
        Self {
            views: Vec::with_capacity(count),
            full_buffers: Vec::new(),
            buffer: String::new(),
            next: String::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.views.len()
    }

    /// Drops the texts after the first `count`.
    pub(super) fn truncate(&mut self, count: usize) {
        self.views.truncate(count);
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        let length = u32::try_from(text.len()).expect("a text is shorter than 4 GiB");
        let bytes = text.as_bytes();
        if bytes.len() <= MAX_INLINE_BYTES {
            self.views
                .push(u128::from(length) | inline_bytes(bytes) << 32);
            return;
        }
        if self.buffer.len() > BUFFER_BYTES {
            let full = mem::take(&mut self.buffer);
            self.full_buffers.push(Buffer::from_vec(full.into_bytes()));
        }
        let place = self.full_buffers.len() as u128 | (self.buffer.len() as u128) << 32;
        self.views
            .push(u128::from(length) | word_at(bytes, 0) << 32 | place << 64);
        self.buffer.push_str(text);
    }

    /// Adds the text that `write` makes of an empty one, and gives what `write` returns.
    #[inline]
    pub fn push_with<R>(&mut self, write: impl FnOnce(&mut String) -> R) -> R {
        let mut text = mem::take(&mut self.next);
        text.clear();
        let outcome = write(&mut text);
        self.push(&text);
        self.next = text;
        outcome
    }

    pub fn finish(mut self, nulls: Option<NullBuffer>) -> StringViewArray {
        assert!(
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.len() == self.views.len())
        );
        if !self.buffer.is_empty() {
            self.full_buffers
                .push(Buffer::from_vec(self.buffer.into_bytes()));
        }
        // SAFETY: `push` has made each view from a `str`, and has copied each long one to the place
        // that its view names.
        unsafe {
            StringViewArray::new_unchecked(self.views.into(), self.full_buffers.into(), nulls)
        }
    }
}

/// Up to 12 bytes as a little-endian number. The reads overlap, so that few branches depend on the
/// length.
#[inline]
fn inline_bytes(bytes: &[u8]) -> u128 {
    let Some(last) = bytes.len().checked_sub(4) else {
        return bytes
            .iter()
            .rfold(0, |number, &byte| number << 8 | u128::from(byte));
    };
    let middle = last / 2;
    word_at(bytes, 0) | word_at(bytes, middle) << (8 * middle) | word_at(bytes, last) << (8 * last)
}

/// The four bytes from `start` on, as a little-endian number.
#[inline]
fn word_at(bytes: &[u8], start: usize) -> u128 {
    let word = bytes[start..].first_chunk().expect("there are four more");
    u32::from_le_bytes(*word).into()
}

/// Appends `number` to `text`, with zeros in front up to `width` digits.
#[inline]
pub fn push_padded(text: &mut String, number: u64, width: usize) {
    let digit = |value: u64| char::from(b'0' + (value % 10) as u8);
    if width == 2 && number < 100 {
        text.push(digit(number / 10));
        text.push(digit(number));
        return;
    }
    if width == 4 && number < 10_000 {
        text.extend([number / 1000, number / 100, number / 10, number].map(digit));
        return;
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    for _ in digits.len()..width {
        text.push('0');
    }
    text.push_str(digits);
}

#[cfg(test)]
mod tests {
    use arrow::array::Array;

    use super::*;

    #[test]
    fn texts_of_every_length_equal_those_that_arrow_builds() {
        let all = "aé€0123456789ABCDEFGHIJ";
        let expected: Vec<&str> = (0..=all.len()).filter_map(|end| all.get(..end)).collect();
        let mut texts = Texts::with_capacity(0);
        for text in &expected {
            texts.push(text);
        }
        let built = texts.finish(None);
        built.to_data().validate_full().unwrap();
        assert_eq!(built, StringViewArray::from(expected));
    }
}
