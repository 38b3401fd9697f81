//! The well-formed records of one byte range, a block at a time.

use std::{ops::Range, sync::Arc};

use super::{
    boundary::Boundaries,
    layout::Layout,
    tokens::{Cell, Tokens},
};
use crate::{
    Error, Result,
    lines::{TextFile, Window},
};

pub(super) struct Records {
    file: TextFile,
    layout: Arc<Layout>,
    range: Range<u64>,
    reach: u64,
    first_start: u64,
    window: Option<Window>,
    tokens: Tokens,
    /// The first field of each record in the current block.
    firsts: Vec<usize>,
    length: usize,
}

/// Records that have the layout's number of fields, and are valid UTF-8.
pub(super) struct Block<'a> {
    records: &'a Records,
    bytes: &'a [u8],
    offset: u64,
}

impl Records {
    pub fn new(file: TextFile, layout: Arc<Layout>, range: Range<u64>, reach: u64) -> Result<Self> {
        let first_start = boundaries(&file, &layout).first_in(&range, reach)?;
        let window = (first_start < range.end).then(|| file.window(first_start, range.end)).transpose()?;
        let (tokens, firsts) = Default::default();
        Ok(Self { file, layout, range, reach, first_start, window, tokens, firsts, length: 0 })
    }

    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let Some(window) = &mut self.window else { return Ok(None) };
        window.consume(std::mem::take(&mut self.length));
        let offset = window.offset();
        loop {
            if offset >= self.range.end || !window.fill()? {
                return Ok(None);
            }
            self.tokens.scan(window.bytes(), self.layout.dialect);
            if self.tokens.length() > 0 {
                break;
            }
            if window.is_last() {
                return Err(self.error_at(Error::malformed("a quote opens here and is never closed"), offset));
            }
        }
        if let Err((error, position)) = self.find_records() {
            return Err(self.error_at(error, offset + position as u64));
        }
        let bytes = self.window.as_ref().map_or(&[][..], |window| &window.bytes()[..self.length]);
        self.file.text(bytes, offset)?;
        Ok(Some(Block { records: self, bytes, offset }))
    }

    fn find_records(&mut self) -> Result<(), (Error, usize)> {
        let Self { window: Some(window), tokens, layout, firsts, .. } = self else { return Ok(()) };
        let (bytes, width) = (window.bytes(), layout.names.len());
        let room = usize::try_from(self.range.end - window.offset()).unwrap_or(usize::MAX);
        firsts.clear();
        for row in tokens.rows() {
            let (start, end) = (tokens.start(row.start), tokens.start(row.end));
            if start >= room {
                break;
            }
            self.length = end;
            if end > room && (end - start) as u64 > self.reach && layout.dialect.quote.is_some() {
                return Err((long_record(), start));
            }
            let is_blank = |field| tokens.raw(bytes, field).trim_ascii().is_empty();
            if row.clone().all(is_blank) {
                continue;
            }
            let is_runaway = |field: &usize| layout.dialect.has_runaway_quote(tokens.raw(bytes, *field));
            if let Some(field) = tokens.is_irregular.then(|| row.clone().find(is_runaway)).flatten() {
                let why = "a quote opens here and is not closed at the end of a field; \
                           if quotes are ordinary text in this file, set --option quote=none";
                return Err((Error::malformed(why), tokens.start(field)));
            }
            if row.len() != width && !(layout.has_trailing_delimiter && row.len() == width + 1 && is_blank(row.end - 1))
            {
                let (found, delimiter) = (row.len(), char::from(layout.dialect.delimiter));
                let why = format!("expected {width} fields separated by {delimiter:?}, and found {found}");
                return Err((Error::malformed(why), start));
            }
            firsts.push(row.start);
        }
        Ok(())
    }

    /// Adds the line to `error`, unless its real cause is that this range started inside a record.
    fn error_at(&self, error: Error, offset: u64) -> Error {
        match boundaries(&self.file, &self.layout).certain_first_in(&self.range) {
            Ok(start) if start != self.first_start => self.file.locate(long_record(), self.range.start),
            _ => self.file.locate(error, offset),
        }
    }
}

fn boundaries<'a>(file: &'a TextFile, layout: &Layout) -> Boundaries<'a> {
    Boundaries { file, dialect: layout.dialect, data_start: layout.data_start }
}

fn long_record() -> Error {
    Error::conflict("a very long record crosses into the next split; use a split size larger than the file")
}

impl<'a> Block<'a> {
    pub fn len(&self) -> usize {
        self.records.firsts.len()
    }

    pub fn byte_length(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn raw(&self, record: usize, column: usize) -> &'a [u8] {
        self.records.tokens.raw(self.bytes, self.records.firsts[record] + column)
    }

    #[inline]
    pub fn cell(&self, record: usize, column: usize) -> Cell<'a> {
        self.records.layout.dialect.cell(self.raw(record, column))
    }

    /// Whether every field is empty. That is how a row of nulls is written, since a bare one would be a blank line.
    pub fn is_all_empty(&self, record: usize) -> bool {
        (0..self.records.layout.names.len()).all(|column| self.cell(record, column).text.is_empty())
    }

    pub fn error_at(&self, error: Error, record: usize, column: usize) -> Error {
        let position = self.records.tokens.start(self.records.firsts[record] + column);
        self.records.error_at(error, self.offset + position as u64)
    }
}
