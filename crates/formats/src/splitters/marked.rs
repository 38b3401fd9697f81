//! Splitting a file whose blocks each follow a sync marker.

use std::{
    io::{self, BufRead, BufReader, Read},
    ops::Range,
};

use crate::{Error, Result, Source};

/// Reads the blocks whose markers start in one range, in a file that has the same marker before
/// each block.
///
/// The marker must be long and random enough never to occur by chance. After
/// [`next_block`](Self::next_block), read that block to its end through [`Read`].
pub struct MarkedBlocks {
    stream: BufReader<Box<dyn Read + Send>>,
    marker: Vec<u8>,
    position: u64,
    /// The end of the range in which a marker must start.
    end: u64,
    /// Whether the stream is known to stand before a marker, so that none has to be searched for.
    is_in_step: bool,
    is_done: bool,
}

impl std::fmt::Debug for MarkedBlocks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MarkedBlocks")
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

impl MarkedBlocks {
    /// Opens `range` of a file whose first marker is at the offset `first`, after any header.
    pub fn new(file: &Source, marker: &[u8], first: u64, range: Range<u64>) -> Result<Self> {
        let position = range.start.max(first);
        let stream = BufReader::with_capacity(64 << 10, file.stream_until(position, range.end)?);
        Ok(Self {
            stream,
            marker: marker.to_vec(),
            position,
            end: range.end,
            is_in_step: position == first,
            is_done: false,
        })
    }

    /// Goes past the next marker, if that starts in the range and something follows it.
    ///
    /// Anything other than a marker or the file's end after a block is an error.
    pub fn next_block(&mut self) -> Result<bool> {
        if self.is_done || self.is_at_end()? {
            return Ok(false);
        }

        let mut start = self.position;
        let mut candidate = Vec::new();
        let length = self.marker.len() as u64;
        self.by_ref().take(length).read_to_end(&mut candidate)?;
        if self.is_in_step && candidate != self.marker {
            return Err(Error::malformed(format!(
                "the file is truncated or corrupt: byte {start} starts no marker"
            )));
        }

        // Slide forward a byte at a time, until the candidate is the marker.
        self.is_done = true;
        while candidate != self.marker {
            let Some(&byte) = self.stream.fill_buf()?.first() else {
                return Ok(false);
            };
            if start >= self.end {
                return Ok(false);
            }
            self.stream.consume(1);
            candidate.remove(0);
            candidate.push(byte);
            start += 1;
            self.position += 1;
        }

        self.is_done = start >= self.end || self.is_at_end()?;
        self.is_in_step = true;
        Ok(!self.is_done)
    }

    /// The offset of the next byte.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether the file has no more bytes.
    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.stream.fill_buf()?.is_empty())
    }
}

impl Read for MarkedBlocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}
