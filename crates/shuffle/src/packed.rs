//! A block as it lies in a file or crosses the network: LZ4, with the CRC-32 of that.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A block's bytes and their checksum.
#[derive(Serialize, Deserialize)]
pub struct Packed {
    #[serde(with = "serde_bytes")]
    pub(crate) bytes: Vec<u8>,
    pub(crate) checksum: u32,
    pub(crate) is_compressed: bool,
}

impl Packed {
    pub(crate) fn new(block: Cow<'_, [u8]>, is_compressed: bool) -> Result<Self> {
        if block.len() > i32::MAX as usize {
            return Err(Error::Encoding("it is larger than 2 GiB".into()));
        }
        let bytes = if is_compressed {
            lz4_flex::compress_prepend_size(&block)
        } else {
            block.into_owned()
        };
        Ok(Self {
            checksum: crc32fast::hash(&bytes),
            bytes,
            is_compressed,
        })
    }

    /// Its size as it is.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The block, if it is undamaged.
    pub fn unpack(self) -> io::Result<Vec<u8>> {
        let invalid = |cause: String| io::Error::new(io::ErrorKind::InvalidData, cause);
        if crc32fast::hash(&self.bytes) != self.checksum {
            return Err(invalid("a checksum is wrong".into()));
        }
        match self.is_compressed {
            true => lz4_flex::decompress_size_prepended(&self.bytes)
                .map_err(|cause| invalid(cause.to_string())),
            false => Ok(self.bytes),
        }
    }
}

/// Writes a block into a stream that has no index: its length, its checksum, and its compressed
/// bytes.
///
/// Checkpoints store this layout.
pub fn write_frame(sink: &mut dyn Write, block: &[u8]) -> io::Result<()> {
    let Packed {
        bytes, checksum, ..
    } = Packed::new(block.into(), true).map_err(io::Error::other)?;
    sink.write_all(
        [bytes.len() as u32, checksum]
            .map(u32::to_le_bytes)
            .as_flattened(),
    )?;
    sink.write_all(&bytes)
}

/// Reads what [`write_frame`] wrote.
pub fn read_frame(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = [[0; 4]; 2];
    stream.read_exact(head.as_flattened_mut())?;
    let [length, checksum] = head.map(u32::from_le_bytes);
    let mut bytes = Vec::new();
    if stream.take(length.into()).read_to_end(&mut bytes)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Packed {
        bytes,
        checksum,
        is_compressed: true,
    }
    .unpack()
}
