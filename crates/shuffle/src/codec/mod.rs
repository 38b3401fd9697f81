//! How serde records become bytes.
//!
//! The compact codec is our own, since no library both keeps numbers at their fixed width, which
//! makes coding them a plain copy, and refuses a skipped field instead of misreading all that
//! follows it.
//!
//! Checkpoints store these bytes, so a change to them, or a new codec, needs a new version of
//! checkpoints.

mod read;
mod write;

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Result};

/// How records are encoded in shuffles, spills, the cache and checkpoints, and on their way between
/// processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Codec {
    /// The fastest codec. It stores no names or types, so it refuses `flatten`, `untagged`, `tag`,
    /// `skip_serializing_if` and `serde_json::Value`.
    #[default]
    Compact = 0,
    /// MessagePack, which also takes the serde attributes and types that [`Compact`](Self::Compact)
    /// refuses. As in JSON, `Some(None)` and `Some(())` read back as `None`.
    SelfDescribing = 1,
}

/// A length or a variant's index that is below this is written as one byte. Any other is written as
/// this byte and eight more.
const LONG_MARKER: u8 = u8::MAX;

impl Codec {
    pub(crate) fn from_byte(byte: u8) -> Option<Self> {
        [Self::Compact, Self::SelfDescribing]
            .into_iter()
            .find(|codec| *codec as u8 == byte)
    }

    /// Appends one record to `bytes`.
    #[inline]
    pub(crate) fn encode<T: Serialize>(self, record: &T, bytes: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Compact => record
                .serialize(&mut write::Writer(bytes))
                .map_err(encoding_error),
            Self::SelfDescribing => {
                rmp_serde::encode::write_named(bytes, record).map_err(encoding_error)
            }
        }
    }

    /// Reads `count` records, which must take up all of `bytes`.
    pub(crate) fn decode<T: DeserializeOwned>(
        self,
        mut bytes: &[u8],
        count: usize,
    ) -> Result<Vec<T>> {
        let mut records = Vec::with_capacity(count);
        match self {
            Self::Compact => {
                let mut reader = read::Reader(bytes);
                for _ in 0..count {
                    records.push(T::deserialize(&mut reader).map_err(encoding_error)?);
                }
                bytes = reader.0;
            }
            Self::SelfDescribing => {
                for _ in 0..count {
                    records.push(rmp_serde::from_read(&mut bytes).map_err(encoding_error)?);
                }
            }
        }
        if bytes.is_empty() {
            Ok(records)
        } else {
            Err(encoding_error("it reads back shorter than it was written"))
        }
    }
}

/// The bytes of one value.
pub fn encode_value<T: Serialize + ?Sized>(value: &T, codec: Codec) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    codec.encode(&value, &mut bytes)?;
    Ok(bytes)
}

/// Reads what [`encode_value`] wrote.
pub fn decode_value<T: DeserializeOwned>(bytes: &[u8], codec: Codec) -> Result<T> {
    codec.decode(bytes, 1).map(|mut values| values.remove(0))
}

/// An estimate of the memory that `value` owns outside itself.
pub(crate) fn heap_size<T: Serialize + ?Sized>(value: &T) -> usize {
    let mut counter = write::Writer(write::ByteCounter(0));
    // A value that cannot be encoded is reported later, when it is encoded.
    let _ = value.serialize(&mut counter);
    let write::Writer(write::ByteCounter(bytes)) = counter;
    bytes
}

#[cold]
pub(crate) fn encoding_error(cause: impl ToString) -> Error {
    Error::Encoding(cause.to_string())
}

/// Why the compact codec cannot write or read a value. It is boxed twice to be one word wide, so
/// that results stay in registers.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(Box<Box<str>>);

impl Refusal {
    #[cold]
    fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(message.to_string().into()))
    }

    /// The refusal of a serde feature that only the self-describing codec supports.
    #[cold]
    fn needs_self_describing(what: &str) -> Self {
        Self::new(format_args!(
            "{what} needs Context::builder().codec(Codec::SelfDescribing)"
        ))
    }
}

impl serde::ser::Error for Refusal {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Refusal {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}
