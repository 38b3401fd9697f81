//! A kit for formats made of lines of text: encodings, line boundaries, and line numbers for
//! errors.
//!
//! [`TextFile::parse_lines`] suits most. [`Lines`] hands out whole blocks, and a [`Window`]
//! unchecked bytes.
//!
//! A line ends in `\n`, `\r\n` or `\r`, and belongs to the range that holds its first byte.

mod decode;
mod each;
mod options;
mod text_file;
mod window;

use std::ops::Range;

pub use each::Line;
pub use options::{RecordSize, TextOptions};
pub use text_file::TextFile;
pub use window::Window;

pub use crate::codec::is_text;
use crate::{Result, source::Fact};

/// Reads the lines of one byte range, a block of whole lines at a time.
#[derive(Debug)]
pub struct Lines {
    file: TextFile,
    window: Window,
    /// Lines that start here or later belong to another range.
    end: u64,
    /// The length of the block that the caller has now.
    block_length: usize,
}

impl Lines {
    /// The lines that start in `range`.
    pub fn new(file: TextFile, range: Range<u64>) -> Result<Self> {
        let end = range.end;
        Self::expecting(file, range, end)
    }

    /// The lines that start in `range`, for a caller that will probably stop at `expected_end`.
    fn expecting(file: TextFile, range: Range<u64>, expected_end: u64) -> Result<Self> {
        let starts_inside = range.start > file.start();
        let window_start = if starts_inside {
            range.start - 1
        } else {
            file.start()
        };
        let mut window = file.window(window_start, expected_end)?;
        // The line that holds the byte before the range belongs to an earlier one.
        while starts_inside && window.offset() < range.end && window.fill()? {
            if let Some(length) = first_line(window.bytes()) {
                window.consume(length);
                break;
            }
            window.consume(window.bytes().len());
        }
        Ok(Self {
            file,
            window,
            end: range.end,
            block_length: 0,
        })
    }

    /// The next whole lines, each with its ending, and the offset of the first. A last line without
    /// one is given `\n`.
    pub fn next_block(&mut self) -> Result<Option<(&str, u64)>> {
        let mut length = self.next_lines()?;
        // A line that is not UTF-8 is skipped, or is an error, once those before it have gone out.
        while length > 0 {
            let bytes = &self.window.bytes()[..length];
            let offset = self.window.offset();
            let Err(invalid) = simdutf8::compat::from_utf8(bytes) else {
                break;
            };
            if let Some(ending) = memchr::memrchr2(b'\n', b'\r', &bytes[..invalid.valid_up_to()]) {
                length = ending + 1;
                self.block_length = length;
                break;
            }
            self.block_length = first_line(bytes).unwrap_or(length);
            self.file.reject(
                TextFile::not_text(),
                offset,
                bytes[..self.block_length].trim_ascii_end(),
            )?;
            length = self.next_lines()?;
        }

        // SAFETY: these bytes have just been checked, or end at a line's ending before the first
        // invalid one.
        let text = unsafe { str::from_utf8_unchecked(&self.window.bytes()[..length]) };
        if length > self.file.max_record_size() {
            for (start, line) in split(text) {
                self.file
                    .check_size(line.len(), self.window.offset() + start as u64)?;
            }
        }
        Ok((length > 0).then_some((text, self.window.offset())))
    }

    /// Whether the line that ends at `end`, and does not parse, is the half-written last line of a
    /// log that is in use.
    ///
    /// If so, the user has been told that it is left out.
    pub fn excuses(&self, end: u64) -> bool {
        let is_last = self.window.is_padded()
            && end + 1 == self.window.offset() + self.window.bytes().len() as u64;
        is_last && self.file.leaves_last_line(Fact::Fresh)
    }

    /// Drops the current block, and finds the next whole lines. Returns their length, or 0 at the
    /// end.
    fn next_lines(&mut self) -> Result<usize> {
        self.window.consume(std::mem::take(&mut self.block_length));
        let offset = self.window.offset();
        if offset >= self.end {
            return Ok(0);
        }

        // What is in the window already is searched before more is read.
        let mut needs_more = self.window.bytes().is_empty();
        while self.block_length == 0 {
            if needs_more && !self.window.fill()? {
                break;
            }
            needs_more = true;

            // The block ends with the line that holds the range's last byte, or else with the last
            // whole line in the window.
            let bytes = self.window.bytes();
            let last_wanted = (self.end - offset - 1).min(bytes.len() as u64) as usize;
            self.block_length = match first_line(&bytes[last_wanted..]) {
                Some(length) => last_wanted + length,
                None => memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |ending| ending + 1),
            };
        }
        Ok(self.block_length)
    }
}

/// The lines of a block without their endings, each with its position in the block.
pub fn split(block: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    memchr::memchr2_iter(b'\n', b'\r', block.as_bytes()).filter_map(move |end| {
        // The `\n` of a `\r\n` lies before `start`, and so gives no line.
        let line = (start, block.get(start..end)?);
        start = end + ending_length(&block.as_bytes()[end..]);
        Some(line)
    })
}

/// The length of the first line with its ending.
pub fn first_line(bytes: &[u8]) -> Option<usize> {
    let end = memchr::memchr2(b'\n', b'\r', bytes)?;
    Some(end + ending_length(&bytes[end..]))
}

/// The length of the line ending with which `bytes` start.
#[inline]
fn ending_length(bytes: &[u8]) -> usize {
    if bytes.starts_with(b"\r\n") { 2 } else { 1 }
}
