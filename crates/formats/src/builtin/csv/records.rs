//! The well-formed records of one byte range, a block at a time.

use std::{ops::Range, sync::Arc};

use super::{
    boundary::Boundaries,
    doubts::{self, Choice},
    foot,
    layout::Layout,
    tokens::Tokens,
};
use crate::{
    Error, Result,
    cells::{Cell, Cells},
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
        // `Block` relies on this for its cells to be valid UTF-8. The options and the detection
        // of a dialect allow nothing else.
        assert!(layout.dialect.is_ascii());

        let range = range.start..range.end.min(layout.data_end);
        let first_start = boundaries(&file, &layout).first_in(&range, reach)?;
        let window = (first_start < range.end)
            .then(|| file.window(first_start, range.end))
            .transpose()?;
        let (tokens, firsts) = Default::default();
        Ok(Self {
            file,
            layout,
            range,
            reach,
            first_start,
            window,
            tokens,
            firsts,
            length: 0,
        })
    }

    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let Some(window) = &mut self.window else {
            return Ok(None);
        };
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
                return Err(self.error_at(
                    Error::malformed("a quote opens here and is never closed"),
                    offset,
                ));
            }
        }
        self.find_records()?;
        self.settle_totals()?;
        let bytes = self
            .window
            .as_ref()
            .map_or(&[][..], |window| &window.bytes()[..self.length]);
        Ok(Some(Block {
            records: self,
            bytes,
            offset,
        }))
    }

    fn find_records(&mut self) -> Result<()> {
        let mut firsts = std::mem::take(&mut self.firsts);
        let Self {
            window: Some(window),
            tokens,
            layout,
            file,
            ..
        } = &*self
        else {
            return Ok(());
        };
        let bytes = window.bytes();
        let offset = window.offset();
        let width = layout.names.len();
        let mut length = 0;
        let room = usize::try_from(self.range.end - offset).unwrap_or(usize::MAX);
        let is_all_text = simdutf8::basic::from_utf8(&bytes[..tokens.length()]).is_ok();
        firsts.clear();
        for row in tokens.rows() {
            let start = tokens.start(row.start);
            let end = tokens.start(row.end);
            if start >= room {
                break;
            }
            length = end;
            if end > room && (end - start) as u64 > self.reach && layout.dialect.quote.is_some() {
                return Err(self.error_at(long_record(), offset + start as u64));
            }
            file.check_size(end - 1 - start, offset + start as u64)?;
            let is_blank = |field| tokens.raw(bytes, field).trim_ascii().is_empty();
            if row.clone().all(is_blank) || layout.is_header_again(&bytes[start..end - 1]) {
                continue;
            }
            let is_runaway =
                |field: &usize| layout.dialect.has_runaway_quote(tokens.raw(bytes, *field));
            let has_trailing_delimiter =
                || layout.has_trailing_delimiter && row.len() == width + 1 && is_blank(row.end - 1);
            let (error, position) = if let Some(field) = tokens
                .is_irregular
                .then(|| row.clone().find(is_runaway))
                .flatten()
            {
                let why = "a quote opens here and is not closed at the end of a field; \
                           if quotes are ordinary text in this file, set the option quote=none";
                (Error::malformed(why), tokens.start(field))
            } else if row.len() != width && !has_trailing_delimiter() {
                let found = row.len();
                let delimiter = char::from(layout.dialect.delimiter);
                let why = format!(
                    "expected {width} fields separated by {delimiter:?}, and found {found}"
                );
                (Error::malformed(why), start)
            } else if let Some(invalid) = (!is_all_text)
                .then(|| str::from_utf8(&bytes[start..end]).err())
                .flatten()
            {
                (TextFile::not_text(), start + invalid.valid_up_to())
            } else {
                firsts.push(row.start);
                continue;
            };
            self.reject(
                error,
                offset + position as u64,
                offset + start as u64,
                &bytes[start..end - 1],
            )?;
        }
        (self.firsts, self.length) = (firsts, length);
        Ok(())
    }

    /// Deals with a row of totals, if this block has one after which the file has no more than
    /// remarks.
    fn settle_totals(&mut self) -> Result<()> {
        let Self {
            window: Some(window),
            tokens,
            layout,
            file,
            firsts,
            ..
        } = &*self
        else {
            return Ok(());
        };
        let bytes = window.bytes();
        let width = layout.names.len();
        let delimiter = layout.dialect.delimiter;
        let is_no_remark = |&first: &usize| {
            foot::filled_fields(
                &bytes[tokens.start(first)..tokens.start(first + width)],
                delimiter,
            ) > 1
        };
        let last = firsts
            .iter()
            .rev()
            .take(foot::MOST_REMARKS + 1)
            .position(is_no_remark);
        let Some(record) = last
            .filter(|_| layout.totals != Choice::Keep)
            .map(|back| firsts.len() - 1 - back)
        else {
            return Ok(());
        };
        let fields = firsts[record]..firsts[record] + width;
        let [start, end] =
            [fields.start, fields.end].map(|field| window.offset() + tokens.start(field) as u64);
        if !doubts::is_totals(
            fields.map(|field| layout.dialect.cell(tokens.raw(bytes, field)).text),
        ) {
            return Ok(());
        }
        let advice = match foot::remarks(file, delimiter, end, layout.data_end)? {
            None => return Ok(()),
            Some(0) => String::new(),
            Some(count) => format!(
                ", or skip_last_lines={} to drop what follows too",
                count + 1
            ),
        };
        if layout.totals == Choice::Fail {
            return Err(file.locate(doubts::question("totals", &advice), start));
        }
        self.firsts.remove(record);
        Ok(())
    }

    /// Skips the `record` at `start`, or gives the error at `place`.
    fn reject(&self, error: Error, place: u64, start: u64, record: &[u8]) -> Result<()> {
        match self.file.skips(&error) {
            true => self.file.reject(error, start, record),
            false => Err(self.error_at(error.skippable(), place)),
        }
    }

    /// Adds the line to `error`, unless its real cause is that this range started inside a record.
    fn error_at(&self, error: Error, offset: u64) -> Error {
        match boundaries(&self.file, &self.layout).certain_first_in(&self.range) {
            Ok(start) if start != self.first_start => {
                self.file.locate(long_record(), self.range.start)
            }
            _ => self.file.locate(error, offset),
        }
    }
}

fn boundaries<'a>(file: &'a TextFile, layout: &Layout) -> Boundaries<'a> {
    Boundaries {
        file,
        dialect: layout.dialect,
        data_start: layout.data_start,
    }
}

fn long_record() -> Error {
    Error::schema_conflict(
        "a very long record crosses into the next split; use a split size larger than the file",
    )
}

impl Block<'_> {
    pub fn byte_length(&self) -> usize {
        self.bytes.len()
    }

    /// Skips a record for a fault in one column, or gives the error with its place.
    pub fn reject(&self, error: Error, record: usize, column: usize) -> Result<()> {
        let Records {
            tokens,
            firsts,
            layout,
            ..
        } = self.records;
        let [start, place, end] =
            [0, column, layout.names.len()].map(|field| tokens.start(firsts[record] + field));
        self.records.reject(
            error,
            self.offset + place as u64,
            self.offset + start as u64,
            &self.bytes[start..end - 1],
        )
    }
}

// SAFETY: `find_records` lists a record only if its bytes are valid UTF-8 and it has at least
// `width` fields, so a cell in bounds lies inside a valid record. From there on only ASCII bytes
// are cut at or removed, and none of those is part of a longer character: `Tokens` cuts at
// delimiters and line endings, and `Dialect::cell` removes ASCII white space and quotes.
// `Records::new` asserts that the delimiter and the quote are ASCII.
unsafe impl Cells for Block<'_> {
    fn len(&self) -> usize {
        self.records.firsts.len()
    }

    fn width(&self) -> usize {
        self.records.layout.names.len()
    }

    #[inline]
    fn raw(&self, record: usize, column: usize) -> &[u8] {
        self.records
            .tokens
            .raw(self.bytes, self.records.firsts[record] + column)
    }

    #[inline(always)]
    fn cell(&self, record: usize, column: usize) -> Cell<'_> {
        self.records.layout.dialect.cell(self.raw(record, column))
    }

    /// That is how a row of nulls is written, since a bare one would be a blank line.
    fn is_all_empty(&self, record: usize) -> bool {
        (0..self.records.layout.names.len()).all(|column| self.cell(record, column).text.is_empty())
    }
}
