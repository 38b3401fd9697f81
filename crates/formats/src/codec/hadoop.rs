//! The files that Hadoop's codecs write: `.deflate`, and `.snappy` and `.lz4` in Hadoop's own blocks.
//!
//! A block is the length of its content, and then chunks until that much is there. A chunk is a length
//! and so many compressed bytes. Lengths have four bytes, the most significant first.

#![allow(dead_code, reason = "every codec is optional")]

use std::io::{self, BufRead, Cursor, Read};

#[cfg(feature = "gzip")]
use flate2::bufread::ZlibDecoder;

/// Hadoop's blocks have 256 KiB unless a setting says otherwise.
const MAX_BLOCK_BYTES: usize = 256 << 20;

/// Decompresses a chunk into the start of a buffer, and gives the length of its content.
pub(super) type Decompress = fn(&[u8], &mut [u8]) -> Option<usize>;

/// A reader of the content of all the blocks of a file.
pub(super) struct Blocks<R> {
    compressed: R,
    decompress: Decompress,
    block: Cursor<Vec<u8>>,
}

impl<R: BufRead> Blocks<R> {
    pub fn new(compressed: R, decompress: Decompress) -> Self {
        Self {
            compressed,
            decompress,
            block: Cursor::default(),
        }
    }

    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.compressed.read_exact(&mut bytes)?;
        match u32::from_be_bytes(bytes) as usize {
            length @ ..=MAX_BLOCK_BYTES => Ok(length),
            _ => Err(damaged()),
        }
    }

    fn next_block(&mut self) -> io::Result<Vec<u8>> {
        let mut content = vec![0; self.length()?];
        let mut filled = 0;
        while filled < content.len() {
            let mut chunk = vec![0; self.length()?];
            self.compressed.read_exact(&mut chunk)?;
            filled += (self.decompress)(&chunk, &mut content[filled..]).ok_or_else(damaged)?;
        }
        Ok(content)
    }
}

fn damaged() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "this is not a block of Hadoop's",
    )
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.compressed.fill_buf()?.is_empty() {
            self.block = Cursor::new(self.next_block()?);
        }
        self.block.read(buffer)
    }
}

/// A reader of the content of all the zlib streams of a file.
#[cfg(feature = "gzip")]
pub(super) struct ZlibStreams<R> {
    /// The decoder of the current stream. `None` after the last.
    decoder: Option<ZlibDecoder<R>>,
}

#[cfg(feature = "gzip")]
impl<R: BufRead> ZlibStreams<R> {
    pub fn new(compressed: R) -> Self {
        Self {
            decoder: Some(ZlibDecoder::new(compressed)),
        }
    }
}

#[cfg(feature = "gzip")]
impl<R: BufRead> Read for ZlibStreams<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let length = decoder.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let has_more = !decoder.get_mut().fill_buf()?.is_empty();
            let ended = self.decoder.take();
            if has_more {
                self.decoder = ended.map(|ended| ZlibDecoder::new(ended.into_inner()));
            }
        }
        Ok(0)
    }
}
