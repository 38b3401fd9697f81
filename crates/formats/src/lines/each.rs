//! A line at a time: the simple ways to read a [`TextFile`].

use std::{
    fmt, iter,
    ops::{Deref, Range},
    sync::Arc,
};

use serde::{Serialize, Serializer};

use super::{Lines, TextFile, split};
use crate::Result;

/// A line without its ending, or a part of one. It derefs and serialises as text, and shares its
/// block's memory.
#[derive(Clone)]
pub struct Line {
    block: Arc<str>,
    range_in_block: Range<usize>,
    block_offset: u64,
}

impl Line {
    /// Where the line starts in the file.
    pub fn offset(&self) -> u64 {
        self.block_offset + self.range_in_block.start as u64
    }

    /// The bytes of the line in `range`, if it has them and they are whole characters.
    pub fn part(&self, range: Range<usize>) -> Option<Self> {
        // Only a range of whole characters inside the line passes this.
        self.get(range.clone())?;
        let start = self.range_in_block.start;
        Some(Self {
            range_in_block: start + range.start..start + range.end,
            ..self.clone()
        })
    }
}

impl Deref for Line {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.block[self.range_in_block.clone()]
    }
}

impl fmt::Debug for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl PartialEq<&str> for Line {
    fn eq(&self, other: &&str) -> bool {
        **self == **other
    }
}

impl Serialize for Line {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl TextFile {
    /// What `parse` makes of each line that starts in `range`. It gives `None` for one that holds
    /// no record.
    ///
    /// An error gets its line's number. If it is [malformed](crate::Error::malformed), the user can
    /// have the line skipped.
    pub fn parse_lines<T: Send, F: FnMut(&str) -> Result<Option<T>> + Send>(
        &self,
        range: Range<u64>,
        mut parse: F,
    ) -> Result<impl Iterator<Item = Result<T>> + Send + use<T, F>> {
        let file = self.clone();
        let mut parse_or_reject = move |line: Line| match parse(&line) {
            Ok(record) => Ok(record),
            Err(error) => {
                file.reject(error, line.offset(), line.as_bytes())?;
                Ok(None)
            }
        };
        let lines = iterate(Lines::new(self.clone(), range)?);
        Ok(lines.filter_map(move |line| line.and_then(&mut parse_or_reject).transpose()))
    }

    /// The lines from the first that starts in `range` to the end of the file, for records of
    /// several lines.
    ///
    /// Stop at the first record that starts at or after the range's end. No line is ever skipped,
    /// even with the option `rejects`, since that would shift the rest.
    pub fn lines_from(
        &self,
        range: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<Line>> + Send + use<>> {
        let lines = Lines::expecting(self.strict(), range.start..u64::MAX, range.end)?;
        Ok(iterate(lines))
    }
}

/// The lines of all blocks, one at a time.
fn iterate(mut lines: Lines) -> impl Iterator<Item = Result<Line>> {
    let mut block = Arc::<str>::default();
    let mut block_offset = 0;
    let mut line_ranges = Vec::<Range<usize>>::new().into_iter();
    let mut next = move || {
        while line_ranges.len() == 0 {
            let Some((text, offset)) = lines.next_block()? else {
                return Ok(None);
            };
            line_ranges = split(text)
                .map(|(start, line)| start..start + line.len())
                .collect::<Vec<_>>()
                .into_iter();
            block = text.into();
            block_offset = offset;
        }
        Ok(line_ranges.next().map(|range_in_block| Line {
            block: block.clone(),
            range_in_block,
            block_offset,
        }))
    };
    iter::from_fn(move || next().transpose())
}
