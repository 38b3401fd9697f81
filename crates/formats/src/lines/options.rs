//! The options that every format of text has.

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::notes::Decoding;

/// How to read text. A format takes these options in with `#[serde(flatten)]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TextOptions {
    /// Such as windows-1252. Without it: what a byte order mark says, else UTF-8
    pub(super) encoding: Option<String>,
    /// fail, or replace them with U+FFFD
    pub(super) invalid_bytes: InvalidBytes,
    /// Skip malformed records, and list them in this file, as JSON Lines
    pub(super) rejects: Option<String>,
    /// Refuse a longer record. At most 1GiB
    pub(super) max_record_size: RecordSize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum InvalidBytes {
    #[default]
    Fail,
    Replace,
}

impl TextOptions {
    /// Options that decode a file as `decoding` says, and are otherwise the defaults.
    pub(crate) fn from_decoding(decoding: &Decoding) -> Self {
        let invalid_bytes = if decoding.replaces_invalid_bytes {
            InvalidBytes::Replace
        } else {
            InvalidBytes::Fail
        };
        Self {
            encoding: decoding.encoding.clone(),
            invalid_bytes,
            ..Self::default()
        }
    }

    /// How these options decode a file.
    pub(super) fn decoding(&self) -> Decoding {
        Decoding {
            encoding: self.encoding.clone(),
            replaces_invalid_bytes: self.invalid_bytes == InvalidBytes::Replace,
        }
    }
}

/// The type of an option that bounds the memory that one record can take. Users write it as `64MB`
/// or `1GiB`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct RecordSize(usize);

impl RecordSize {
    /// The size in bytes. It is at most 1 GiB, since positions inside a block of records are 32
    /// bits wide.
    pub fn bytes(self) -> usize {
        self.0
    }
}

/// The default is 128 MiB.
impl Default for RecordSize {
    fn default() -> Self {
        Self(128 << 20)
    }
}

impl TryFrom<String> for RecordSize {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let size: ByteSize = text
            .trim()
            .parse()
            .map_err(|_| "give a size, such as 256MB")?;
        Ok(Self(size.as_u64().min(1 << 30) as usize))
    }
}

impl From<RecordSize> for String {
    fn from(RecordSize(bytes): RecordSize) -> Self {
        if bytes % (1 << 20) == 0 {
            format!("{}MiB", bytes >> 20)
        } else {
            bytes.to_string()
        }
    }
}
