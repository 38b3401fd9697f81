//! A buffer that slides over a text file, and grows to hold the longest record.

use std::{fmt, io::Read};

use super::TextFile;
use crate::{Result, source::Fact};

/// Small enough to stay in the processor's cache between scanning and decoding.
const BLOCK: u64 = 512 << 10;
const OVERSHOOT: u64 = 4 << 10;

/// The bytes that have been read and not yet consumed.
///
/// It never ends between `\r` and `\n`, and the last line of the file always has an ending.
pub struct Window {
    file: TextFile,
    stream: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// The buffer's unconsumed part is `start..end`. A final `\r` may be held back in
    /// `end..filled`.
    start: usize,
    end: usize,
    filled: usize,
    offset: u64,
    expected_end: u64,
    is_last: bool,
    /// Whether the last byte is an ending that the file lacks.
    is_padded: bool,
    is_of_lines: bool,
}

impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window")
            .field("file", self.file.source())
            .field("offset", &self.offset)
            .finish_non_exhaustive()
    }
}

impl Window {
    pub(super) fn new(
        file: TextFile,
        stream: Box<dyn Read + Send>,
        offset: u64,
        expected_end: u64,
    ) -> Self {
        Self {
            file,
            stream,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            filled: 0,
            offset,
            expected_end,
            is_last: false,
            is_padded: false,
            is_of_lines: true,
        }
    }

    /// For records that are not lines: it then has the file's bytes, and nothing else.
    #[must_use]
    pub fn unpadded(self) -> Self {
        Self {
            is_of_lines: false,
            ..self
        }
    }

    /// The unconsumed bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Where they start in the file.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether they reach the end of the file.
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// Whether they end in a line ending that the file lacks.
    pub(super) fn is_padded(&self) -> bool {
        self.is_padded
    }

    /// Drops the first `length` bytes.
    pub fn consume(&mut self, length: usize) {
        self.start += length;
        self.offset += length as u64;
    }

    /// Appends more of the file, if there is more. False when nothing is left to consume.
    pub fn fill(&mut self) -> Result<bool> {
        if self.is_last {
            return Ok(self.start < self.end);
        }
        let kept = self.filled - self.start;
        let limit = self.file.max_record_size();
        if kept > limit.max((BLOCK + OVERSHOOT) as usize) {
            self.file.check_size(kept, self.offset)?;
        }
        self.buffer.copy_within(self.start..self.filled, 0);
        let expected = self
            .expected_end
            .saturating_sub(self.offset + kept as u64)
            .min(BLOCK)
            + OVERSHOOT;
        // Doubling keeps the rescanning of a long record linear.
        let capacity = kept + (expected as usize).max(kept.min(limit.saturating_sub(kept) + 1));
        if self.buffer.len() <= capacity {
            self.buffer.resize(capacity + 1, 0);
        }
        (self.start, self.filled) = (0, kept);
        while self.filled < capacity && !self.is_last {
            let read = self.stream.read(&mut self.buffer[self.filled..capacity])?;
            self.filled += read;
            self.is_last = read == 0;
        }
        self.end = self.filled;
        match self.buffer[..self.filled].last() {
            _ if !self.is_of_lines => {}
            Some(b'\r') if !self.is_last => self.end -= 1,
            None | Some(b'\n' | b'\r') => {}
            Some(_) if self.is_last && self.file.leaves_last_line(Fact::Grown) => {
                self.end = memchr::memrchr2(b'\n', b'\r', &self.buffer[..self.filled])
                    .map_or(0, |ending| ending + 1);
            }
            Some(_) if self.is_last => {
                self.is_padded = true;
                self.buffer[self.filled] = b'\n';
                self.end += 1;
            }
            Some(_) => {}
        }
        Ok(self.end > 0)
    }
}
