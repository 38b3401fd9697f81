//! A kit for formats made of lines of text: encodings, line boundaries, and line numbers for errors.
//!
//! A line ends in `\n`, `\r\n` or `\r`, and belongs to the range that holds its first byte.

mod text_file;
mod window;

use std::ops::Range;

pub use text_file::{ENCODING, MAX_RECORD_SIZE, TextFile};
pub use window::Window;

use crate::Result;

/// Reads the lines of one byte range, a block of whole lines at a time.
pub struct Lines {
    file: TextFile,
    window: Window,
    end: u64,
    /// The length of the block that the caller has now.
    lent: usize,
}

impl Lines {
    /// The lines that start in `range`.
    pub fn new(file: TextFile, range: Range<u64>) -> Result<Self> {
        let starts_inside = range.start > file.start();
        let mut window = file.window(if starts_inside { range.start - 1 } else { file.start() }, range.end)?;
        // The line that holds the byte before the range belongs to an earlier one.
        while starts_inside && window.offset() < range.end && window.fill()? {
            if let Some(length) = first_line(window.bytes()) {
                window.consume(length);
                break;
            }
            window.consume(window.bytes().len());
        }
        Ok(Self { file, window, end: range.end, lent: 0 })
    }

    /// The next whole lines, each with its ending, and the offset of the first. A last line without one is given `\n`.
    pub fn next_block(&mut self) -> Result<Option<(&str, u64)>> {
        self.window.consume(std::mem::take(&mut self.lent));
        let offset = self.window.offset();
        while self.lent == 0 {
            if offset >= self.end || !self.window.fill()? {
                return Ok(None);
            }
            let bytes = self.window.bytes();
            let last_wanted = (self.end - offset - 1).min(bytes.len() as u64) as usize;
            self.lent = match first_line(&bytes[last_wanted..]) {
                Some(length) => last_wanted + length,
                None => memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |ending| ending + 1),
            };
        }
        Ok(Some((self.file.text(&self.window.bytes()[..self.lent], offset)?, offset)))
    }
}

/// The lines of a block without their endings, each with its position in the block.
pub fn split(block: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    memchr::memchr2_iter(b'\n', b'\r', block.as_bytes()).filter_map(move |end| {
        let line = (start, block.get(start..end)?);
        start = end + if block.as_bytes()[end..].starts_with(b"\r\n") { 2 } else { 1 };
        Some(line)
    })
}

/// The length of the first line with its ending.
pub(crate) fn first_line(bytes: &[u8]) -> Option<usize> {
    let end = memchr::memchr2(b'\n', b'\r', bytes)?;
    Some(end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 })
}
