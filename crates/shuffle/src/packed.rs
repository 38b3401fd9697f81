//! A block as it lies in a file or crosses the network: its bytes, which may be compressed with
//! LZ4, and their CRC-32.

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

    /// The number of bytes as they are stored or sent.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The block, if it is undamaged.
    pub fn unpack(self) -> io::Result<Vec<u8>> {
        let invalid = |cause: String| io::Error::new(io::ErrorKind::InvalidData, cause);
        if crc32fast::hash(&self.bytes) != self.checksum {
            return Err(invalid("a checksum is wrong".into()));
        }
        if self.is_compressed {
            lz4_flex::decompress_size_prepended(&self.bytes)
                .map_err(|cause| invalid(cause.to_string()))
        } else {
            Ok(self.bytes)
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
    let header = [bytes.len() as u32, checksum].map(u32::to_le_bytes);
    sink.write_all(header.as_flattened())?;
    sink.write_all(&bytes)
}

/// Reads what [`write_frame`] wrote.
pub fn read_frame(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut header = [[0; 4]; 2];
    stream.read_exact(header.as_flattened_mut())?;
    let [length, checksum] = header.map(u32::from_le_bytes);

    let mut bytes = Vec::new();
    let bytes_read = stream.take(length.into()).read_to_end(&mut bytes)?;
    if bytes_read < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let packed = Packed {
        bytes,
        checksum,
        is_compressed: true,
    };
    packed.unpack()
}
