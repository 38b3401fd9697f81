//! The bytes of one stream, which are decompressed a chunk at a time as they are needed.

use bytes::{Buf, Bytes};
use prost::Message;

use super::{corrupt, messages::PostScript};
use crate::{Error, Result};

/// A chunk's header has 23 bits for its length, so no writer makes larger ones than this.
const MAX_BLOCK_BYTES: u64 = 1 << 23;
/// A file that does not state the size of its chunks has this one. A stream that is not compressed is
/// taken in such pieces too.
const DEFAULT_BLOCK_BYTES: usize = 256 << 10;
/// No footer is larger than this, once it is decompressed.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// How all the streams of a file are compressed.
#[derive(Clone, Copy, Default)]
pub(super) struct Compression {
    codec: Option<Codec>,
    /// The most that a chunk holds.
    block_size: usize,
}

#[derive(Clone, Copy)]
enum Codec {
    Deflate,
    Snappy,
    Lz4,
    Zstd,
}

impl Compression {
    pub fn of(script: &PostScript) -> Result<Self> {
        let codec = match script.compression {
            0 => None,
            1 => Some(Codec::Deflate),
            2 => Some(Codec::Snappy),
            4 => Some(Codec::Lz4),
            5 => Some(Codec::Zstd),
            3 => {
                return Err(Error::refused(
                    "ORC that is compressed with LZO is not supported",
                ));
            }
            6 => {
                return Err(Error::refused(
                    "ORC that is compressed with Brotli is not supported",
                ));
            }
            _ => return Err(corrupt("its compression is unknown")),
        };
        let block_size = match script.block_size {
            0 => DEFAULT_BLOCK_BYTES,
            size => size.min(MAX_BLOCK_BYTES) as usize,
        };
        Ok(Self { codec, block_size })
    }
}

impl Codec {
    /// Decompresses `chunk` into the start of `content`, and gives its length there.
    fn decompress(self, chunk: &[u8], content: &mut [u8]) -> Option<usize> {
        match self {
            Self::Deflate => {
                let mut inflater = flate2::Decompress::new(false);
                let status = inflater.decompress(chunk, content, flate2::FlushDecompress::Finish);
                (status.ok()? == flate2::Status::StreamEnd).then(|| inflater.total_out() as usize)
            }
            Self::Snappy => snap::raw::Decoder::new().decompress(chunk, content).ok(),
            Self::Lz4 => lz4_flex::block::decompress_into(chunk, content).ok(),
            Self::Zstd => zstd::bulk::decompress_to_buffer(chunk, content).ok(),
        }
    }
}

pub(super) struct Stream {
    /// The chunks that are still to be decompressed.
    stored: Bytes,
    compression: Compression,
    /// The bytes that are decompressed and not yet consumed are `buffer[start..end]`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Stream {
    pub fn new(stored: Bytes, compression: Compression) -> Self {
        Self {
            stored,
            compression,
            buffer: Vec::new(),
            start: 0,
            end: 0,
        }
    }

    /// The next bytes: at least `length` of them, unless the stream ends first.
    #[inline]
    pub fn peek(&mut self, length: usize) -> Result<&[u8]> {
        while self.end - self.start < length && !self.stored.is_empty() {
            self.add_chunk()?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// Drops `length` of the bytes that have been [peeked](Self::peek) at.
    #[inline]
    pub fn consume(&mut self, length: usize) {
        self.start += length;
    }

    /// Consumes exactly `length` bytes.
    pub fn take(&mut self, length: usize) -> Result<&[u8]> {
        if self.peek(length)?.len() < length {
            return Err(ends_early());
        }
        self.start += length;
        Ok(&self.buffer[self.start - length..self.start])
    }

    /// Decodes all of the stream as one message.
    pub fn into_message<M: Message + Default>(mut self) -> Result<M> {
        let bytes = self.peek(MAX_MESSAGE_BYTES)?;
        if bytes.len() >= MAX_MESSAGE_BYTES {
            return Err(Error::refused("a footer of over 256 MiB is not read"));
        }
        M::decode(bytes).map_err(corrupt)
    }

    fn add_chunk(&mut self) -> Result<()> {
        // The header of a chunk is its length, and then a bit that is set if it is stored as it is.
        let (length, codec) = match self.compression.codec {
            None => (self.stored.len().min(DEFAULT_BLOCK_BYTES), None),
            Some(codec) => {
                let header = self.stored.try_get_uint_le(3).map_err(|_| ends_early())?;
                (header as usize >> 1, (header & 1 == 0).then_some(codec))
            }
        };
        if length > self.stored.len() {
            return Err(ends_early());
        }
        let chunk = self.stored.split_to(length);

        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= self.start;
        self.start = 0;
        let room = codec.map_or(length, |_| self.compression.block_size);
        if self.buffer.len() < self.end + room {
            self.buffer.resize(self.end + room, 0);
        }
        let content = &mut self.buffer[self.end..self.end + room];
        self.end += match codec {
            Some(codec) => codec
                .decompress(&chunk, content)
                .ok_or_else(|| corrupt("a chunk cannot be decompressed"))?,
            None => {
                content.copy_from_slice(&chunk);
                length
            }
        };
        Ok(())
    }
}

pub(super) fn ends_early() -> Error {
    corrupt("a stream ends early")
}
