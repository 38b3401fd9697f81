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

/// Reads the records that start in one byte range of a file.
pub(super) struct Records {
    file: TextFile,
    layout: Arc<Layout>,
    range: Range<u64>,
    /// The length that no record is thought to exceed. See [`boundary`](super::boundary).
    reach: u64,
    /// The offset at which the range's first record was found to start.
    first_start: u64,
    /// `None` if no record starts in the range.
    window: Option<Window>,
    tokens: Tokens,
    /// The first field of each record in the current block.
    first_fields: Vec<usize>,
    /// The number of bytes that the current block covers.
    block_length: usize,
}

/// Records that have the layout's number of fields, and are valid UTF-8.
pub(super) struct Block<'a> {
    records: &'a Records,
    bytes: &'a [u8],
    /// Where `bytes` start in the file.
    offset: u64,
}

/// What is wrong with a row.
struct Fault {
    error: Error,
    /// The fault's position in the block.
    position: usize,
}

impl Records {
    pub fn new(file: TextFile, layout: Arc<Layout>, range: Range<u64>, reach: u64) -> Result<Self> {
        // `Block` relies on this for its cells to be valid UTF-8. The options and the detection
        // of a dialect allow nothing else.
        assert!(layout.dialect.is_ascii());

        let range = range.start..range.end.min(layout.data_end);
        let first_start = boundaries(&file, &layout).first_in(&range, reach)?;
        let window = if first_start < range.end {
            Some(file.window(first_start, range.end)?)
        } else {
            None
        };
        Ok(Self {
            file,
            layout,
            range,
            reach,
            first_start,
            window,
            tokens: Tokens::default(),
            first_fields: Vec::new(),
            block_length: 0,
        })
    }

    /// The next block of records. `None` at the end of the range.
    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let Some(window) = &mut self.window else {
            return Ok(None);
        };
        window.consume(std::mem::take(&mut self.block_length));
        let offset = window.offset();

        // Read until there is a complete row.
        loop {
            if offset >= self.range.end || !window.fill()? {
                return Ok(None);
            }
            self.tokens.scan(window.bytes(), self.layout.dialect);
            if self.tokens.length() > 0 {
                break;
            }
            if window.is_last() {
                let error = Error::malformed("a quote opens here and is never closed");
                return Err(self.error_at(error, offset));
            }
        }

        self.find_records()?;
        self.settle_totals()?;
        let bytes = self
            .window
            .as_ref()
            .map_or(&[][..], |window| &window.bytes()[..self.block_length]);
        Ok(Some(Block {
            records: self,
            bytes,
            offset,
        }))
    }

    /// Lists the scanned rows that are records of this range. It skips blank rows and repeated
    /// headers, and rejects malformed rows.
    fn find_records(&mut self) -> Result<()> {
        let mut first_fields = std::mem::take(&mut self.first_fields);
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
        let mut length = 0;
        let range_end = usize::try_from(self.range.end - offset).unwrap_or(usize::MAX);
        let is_all_text = simdutf8::basic::from_utf8(&bytes[..tokens.length()]).is_ok();

        first_fields.clear();
        for row in tokens.rows() {
            let start = tokens.start(row.start);
            let end = tokens.start(row.end);
            if start >= range_end {
                break;
            }
            length = end;

            let exceeds_reach = end > range_end && (end - start) as u64 > self.reach;
            let record_offset = offset + start as u64;
            if exceeds_reach && layout.dialect.quote.is_some() {
                return Err(self.error_at(long_record(), record_offset));
            }
            file.check_size(end - 1 - start, record_offset)?;

            let line = &bytes[start..end - 1];
            let is_blank = row.clone().all(|field| tokens.is_blank(bytes, field));
            if is_blank || layout.is_header_again(line) {
                continue;
            }
            match self.fault_in(bytes, &row, start..end, is_all_text) {
                None => first_fields.push(row.start),
                Some(Fault { error, position }) => {
                    self.reject(error, offset + position as u64, record_offset, line)?;
                }
            }
        }
        self.first_fields = first_fields;
        self.block_length = length;
        Ok(())
    }

    /// What keeps the row with these `fields`, which covers `span` of `bytes`, from being a record.
    /// `is_all_text` says that the whole block is known to be valid UTF-8.
    #[inline(always)]
    fn fault_in(
        &self,
        bytes: &[u8],
        fields: &Range<usize>,
        span: Range<usize>,
        is_all_text: bool,
    ) -> Option<Fault> {
        let Self { tokens, layout, .. } = self;
        let is_runaway =
            |field: &usize| layout.dialect.has_runaway_quote(tokens.raw(bytes, *field));
        if tokens.is_irregular
            && let Some(field) = fields.clone().find(is_runaway)
        {
            let why = "a quote opens here and is not closed at the end of a field; \
                       if quotes are ordinary text in this file, set the option quote=none";
            return Some(Fault {
                error: Error::malformed(why),
                position: tokens.start(field),
            });
        }

        let width = layout.names.len();
        let count = fields.len();
        let ends_in_delimiter = || {
            layout.has_trailing_delimiter
                && count == width + 1
                && tokens.is_blank(bytes, fields.end - 1)
        };
        if count != width && !ends_in_delimiter() {
            let delimiter = char::from(layout.dialect.delimiter);
            let why =
                format!("expected {width} fields separated by {delimiter:?}, and found {count}");
            return Some(Fault {
                error: Error::malformed(why),
                position: span.start,
            });
        }

        if !is_all_text && let Err(invalid) = str::from_utf8(&bytes[span.clone()]) {
            return Some(Fault {
                error: TextFile::not_text(),
                position: span.start + invalid.valid_up_to(),
            });
        }
        None
    }

    /// Applies the option `totals_row`, if this block has a row of totals after which the file has
    /// nothing but remarks.
    fn settle_totals(&mut self) -> Result<()> {
        let Self {
            window: Some(window),
            tokens,
            layout,
            file,
            first_fields,
            ..
        } = &*self
        else {
            return Ok(());
        };
        if layout.totals == Choice::Keep {
            return Ok(());
        }
        let bytes = window.bytes();
        let width = layout.names.len();
        let delimiter = layout.dialect.delimiter;

        // Only the last record that is not a remark can hold totals.
        let is_no_remark = |&first: &usize| {
            let line = &bytes[tokens.start(first)..tokens.start(first + width)];
            foot::filled_fields(line, delimiter) > 1
        };
        let Some(from_end) = first_fields
            .iter()
            .rev()
            .take(foot::MAX_REMARKS + 1)
            .position(is_no_remark)
        else {
            return Ok(());
        };
        let record = first_fields.len() - 1 - from_end;
        let fields = first_fields[record]..first_fields[record] + width;
        let start = window.offset() + tokens.start(fields.start) as u64;
        let end = window.offset() + tokens.start(fields.end) as u64;
        let cells = fields.map(|field| layout.dialect.cell(tokens.raw(bytes, field)).text);
        if !doubts::is_totals(cells) {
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
        self.first_fields.remove(record);
        Ok(())
    }

    /// Skips the `record` at `start`, or gives the error at `place`.
    fn reject(&self, error: Error, place: u64, start: u64, record: &[u8]) -> Result<()> {
        if self.file.skips(&error) {
            self.file.reject(error, start, record)
        } else {
            Err(self.error_at(error.skippable(), place))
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

/// The error for a record that is too long for the next range to find its end.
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
            first_fields,
            layout,
            ..
        } = self.records;
        let first_field = first_fields[record];
        let start = tokens.start(first_field);
        let place = tokens.start(first_field + column);
        let end = tokens.start(first_field + layout.names.len());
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
        self.records.first_fields.len()
    }

    fn width(&self) -> usize {
        self.records.layout.names.len()
    }

    #[inline]
    fn raw(&self, record: usize, column: usize) -> &[u8] {
        self.records
            .tokens
            .raw(self.bytes, self.records.first_fields[record] + column)
    }

    #[inline(always)]
    fn cell(&self, record: usize, column: usize) -> Cell<'_> {
        self.records.layout.dialect.cell(self.raw(record, column))
    }

    /// A row of nulls is written as empty quoted fields, since bare ones would be a blank line.
    fn is_all_empty(&self, record: usize) -> bool {
        (0..self.records.layout.names.len()).all(|column| self.cell(record, column).text.is_empty())
    }
}
