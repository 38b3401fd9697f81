//! A string as a table's key. Most are short, and are packed into integers, so that comparing two
//! follows no pointer.

use serde::{Deserialize, Serialize};

/// A string that is packed into integers if it has at most 16 bytes. `S` is `&str` for a lookup,
/// and `Box<str>` in the table. The two hash alike.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Word<S> {
    /// The length, and the first and the last bytes, which may overlap.
    Short(u8, u64, u64),
    Long(S),
}

impl<'a> Word<&'a str> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        let bytes = text.as_bytes();
        if bytes.len() > 16 {
            return Self::Long(text);
        }

        // Take the widest two ends that the text has: eight bytes each, or four. Below four bytes,
        // the first, the middle and the last byte are all that there is.
        let (first, last) = if let (Some(first), Some(last)) =
            (bytes.first_chunk::<8>(), bytes.last_chunk::<8>())
        {
            (u64::from_le_bytes(*first), u64::from_le_bytes(*last))
        } else if let (Some(first), Some(last)) =
            (bytes.first_chunk::<4>(), bytes.last_chunk::<4>())
        {
            (
                u32::from_le_bytes(*first).into(),
                u32::from_le_bytes(*last).into(),
            )
        } else if let (Some(first), Some(last)) = (bytes.first(), bytes.last()) {
            (
                u16::from_le_bytes([*first, bytes[bytes.len() / 2]]).into(),
                (*last).into(),
            )
        } else {
            (0, 0)
        };
        Self::Short(bytes.len() as u8, first, last)
    }

    #[inline]
    pub fn equals(&self, owned: &Word<Box<str>>) -> bool {
        let borrowed = match owned {
            Word::Short(length, first, last) => Word::Short(*length, *first, *last),
            Word::Long(text) => Word::Long(&**text),
        };
        *self == borrowed
    }

    pub fn into_owned(self) -> Word<Box<str>> {
        match self {
            Self::Short(length, first, last) => Word::Short(length, first, last),
            Self::Long(text) => Word::Long(text.into()),
        }
    }
}

impl From<Word<Box<str>>> for String {
    fn from(word: Word<Box<str>>) -> Self {
        match word {
            Word::Long(text) => text.into(),
            Word::Short(length, first, last) => {
                let length = usize::from(length);
                let mut bytes = [0; 16];
                // How many bytes `Word::new` has put into `last`.
                let last_width = [8, 4, 1]
                    .into_iter()
                    .find(|width| *width <= length)
                    .unwrap_or(0);
                bytes[..8].copy_from_slice(&first.to_le_bytes());
                bytes[length - last_width..length]
                    .copy_from_slice(&last.to_le_bytes()[..last_width]);
                Self::from_utf8_lossy(&bytes[..length]).into_owned()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_comes_back_and_equals_only_itself() {
        let text = "ab\0défghijklmnopqrstu";
        let words: Vec<&str> = (0..=text.len())
            .flat_map(|end| [text.get(..end), text.get(end..)])
            .flatten()
            .collect();
        for word in &words {
            let owned = Word::new(word).into_owned();
            assert!(
                words
                    .iter()
                    .all(|other| Word::new(other).equals(&owned) == (other == word))
            );
            assert_eq!(String::from(owned), *word);
        }
    }
}
