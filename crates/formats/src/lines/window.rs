//! A buffer that slides over a text file, and grows to hold the longest record.

use std::{fmt, io::Read};

use super::TextFile;
use crate::{Result, source::Fact};

/// How much is read at once: little enough to stay in the processor's cache between scanning and
/// decoding.
const BLOCK: u64 = 512 << 10;
/// How much more is read than is expected to be needed.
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
    /// Where the byte at `start` lies in the file.
    offset: u64,
    /// The offset at which the caller will probably stop.
    expected_end: u64,
    /// Whether the end of the file has been read.
    is_last: bool,
    /// Whether the last byte is an ending that the file lacks.
    is_padded: bool,
    /// False for a window that is [unpadded](Self::unpadded).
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

    /// This window for records that are not lines: it then has the file's bytes, and nothing else.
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

    /// Where the unconsumed bytes start in the file.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether the unconsumed bytes reach the end of the file.
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// Whether the unconsumed bytes end in a line ending that the file lacks.
    pub fn is_padded(&self) -> bool {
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
        let expected = self.expected_end.saturating_sub(self.offset + kept as u64);
        let usual_growth = (expected.min(BLOCK) + OVERSHOOT) as usize;
        // Doubling keeps the rescanning of a long record linear.
        let doubling_growth = kept.min(limit.saturating_sub(kept) + 1);
        let capacity = kept + usual_growth.max(doubling_growth);
        // One more byte leaves room for a line ending that the file lacks.
        if self.buffer.len() <= capacity {
            self.buffer.resize(capacity + 1, 0);
        }
        self.start = 0;
        self.filled = kept;

        while self.filled < capacity && !self.is_last {
            let read = self.stream.read(&mut self.buffer[self.filled..capacity])?;
            self.filled += read;
            self.is_last = read == 0;
        }
        self.end = self.filled;
        if self.is_of_lines {
            self.adjust_end();
        }
        Ok(self.end > 0)
    }

    /// Holds back a final `\r` that a `\n` may follow. At the end of the file, gives the last line
    /// the ending that it lacks, or leaves that line out if it is still being written.
    fn adjust_end(&mut self) {
        let bytes = &self.buffer[..self.filled];
        let Some(&last_byte) = bytes.last() else {
            return;
        };
        if !self.is_last {
            if last_byte == b'\r' {
                self.end -= 1;
            }
            return;
        }
        if matches!(last_byte, b'\n' | b'\r') {
            return;
        }

        if self.file.leaves_last_line(Fact::Grown) {
            self.end = memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |ending| ending + 1);
        } else {
            self.is_padded = true;
            self.buffer[self.filled] = b'\n';
            self.end += 1;
        }
    }
}
