//! The well-formed records of one byte range, a block at a time.

use std::{ops::Range, sync::Arc};

use super::{
    boundary::Boundaries,
    doubts::{self, Choice},
    foot,
    layout::{Layout, Padding},
    tokens::Tokens,
};
use crate::{
    Error, Result,
    cells::{Cell, Cells},
    lines::{TextFile, Window},
};

/// The message for a quote that only makes sense as an escaped one.
pub(super) const BACKSLASH_CONFLICT: &str =
    "a backslash seems to escape a quote here; set the option escape=backslash or escape=quote";
const QUOTE_IN_COMMENT: &str =
    "a quote opens in this comment and is not closed there, so it would hide the next records";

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
    /// The number of fields that each of those records has. It is empty unless rows are padded.
    widths: Vec<usize>,
    /// The number of bytes that the current block covers.
    block_length: usize,
}

/// Records that have the layout's number of fields or are padded to it, and are valid UTF-8.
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
            widths: Vec::new(),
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
                let error = backslash_conflict(&self.layout, window.bytes())
                    .unwrap_or_else(|| Error::malformed("a quote opens here and is never closed"));
                return Err(self.error_at(error, offset));
            }
        }

        self.find_records()?;
        self.settle_totals()?;
        self.check_remarks()?;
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

    /// Lists the scanned rows that are records of this range. It skips blank rows, comments and
    /// repeated headers, and rejects malformed rows.
    fn find_records(&mut self) -> Result<()> {
        let mut first_fields = std::mem::take(&mut self.first_fields);
        let mut widths = std::mem::take(&mut self.widths);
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
        widths.clear();
        let is_padded = layout.padding != Padding::None;
        for row in tokens.rows() {
            let start = tokens.start(row.start);
            let end = tokens.start(row.end);
            if start >= range_end {
                break;
            }
            length = end;

            let exceeds_reach = end > range_end && (end - start) as u64 > self.reach;
            let record_offset = offset + start as u64;
            if exceeds_reach && layout.dialect.has_long_records() {
                return Err(self.error_at(long_record(), record_offset));
            }
            file.check_size(end - 1 - start, record_offset)?;

            let line = &bytes[start..end - 1];
            if layout
                .comment_mark
                .is_some_and(|mark| line.starts_with(&[mark]))
            {
                if memchr::memchr2(b'\n', b'\r', line).is_some() {
                    return Err(self.error_at(Error::refused(QUOTE_IN_COMMENT), record_offset));
                }
                continue;
            }
            let is_blank = row.clone().all(|field| tokens.is_blank(bytes, field))
                || (line == b"\"\"" && layout.names.len() > 1);
            let is_comment = line.starts_with(b"#") && layout.is_comment(line, row.len());
            let is_blank = is_blank && !(layout.dialect.is_verbatim && row.len() > 1);
            if is_blank || is_comment || layout.is_header_again(line) {
                continue;
            }
            match self.fault_in(bytes, &row, start..end, is_all_text) {
                None => {
                    first_fields.push(row.start);
                    if is_padded {
                        widths.push(row.len().min(layout.names.len()));
                    }
                }
                Some(Fault { error, position }) => {
                    self.reject(error, offset + position as u64, record_offset, line)?;
                }
            }
        }
        self.first_fields = first_fields;
        self.widths = widths;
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
        if tokens.has_stray_quotes
            && let Some(fault) = self.fault_in_quotes(bytes, fields)
        {
            return Some(fault);
        }

        let width = layout.names.len();
        let count = fields.len();
        let ends_in_delimiter = || {
            // A bank may end only its row of totals so.
            let cell = |field| layout.dialect.cell(tokens.raw(bytes, field)).text;
            let is_totals = || {
                layout
                    .habits
                    .is_totals(&Vec::from_iter(fields.clone().map(cell)))
            };
            count == width + 1
                && (tokens.is_blank(bytes, fields.end - 1)
                    || tokens.raw(bytes, fields.end - 1) == br"\N")
                && (layout.has_trailing_delimiter || is_totals())
        };
        if count != width && !ends_in_delimiter() && !self.may_pad(count, &span) {
            return Some(Fault {
                error: self.wrong_width(count, span.start),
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

    /// The fault of the first of these `fields` whose quotes cannot be right.
    fn fault_in_quotes(&self, bytes: &[u8], fields: &Range<usize>) -> Option<Fault> {
        let dialect = self.layout.dialect;
        for field in fields.clone() {
            let raw = self.tokens.raw(bytes, field);
            if !dialect.is_badly_quoted(raw) {
                continue;
            }
            let error = if let Some(conflict) = backslash_conflict(&self.layout, raw) {
                conflict
            } else if dialect.has_runaway_quote(raw) {
                Error::malformed(
                    "a quote opens here and is not closed at the end of a field; \
                     if quotes are ordinary text in this file, set the option quote=none",
                )
            } else {
                continue;
            };
            let position = self.tokens.start(field);
            return Some(Fault { error, position });
        }
        None
    }

    /// Whether a row with `count` fields, which covers `span` of the block, gets nulls for the rest.
    fn may_pad(&self, count: usize, span: &Range<usize>) -> bool {
        let lacks_ending = |window: &Window| window.is_padded() && span.end == window.bytes().len();
        let is_allowed = match self.layout.padding {
            Padding::None => false,
            Padding::Usual { least } => {
                count >= least || (count > 1 && !self.window.as_ref().is_some_and(lacks_ending))
            }
            Padding::All => true,
        };
        is_allowed && count < self.layout.names.len()
    }

    /// The error for a row at `position` in the block that has `count` fields.
    #[cold]
    fn wrong_width(&self, count: usize, position: usize) -> Error {
        let Self { layout, file, .. } = self;
        let width = layout.names.len();
        let delimiter = layout.dialect.delimiter;
        let why = format!(
            "expected {width} fields separated by {:?}, and found {count}",
            char::from(delimiter)
        );
        if file.skips(&Error::malformed(&why)) {
            return Error::malformed(why);
        }

        let start = self.window.as_ref().map_or(0, Window::offset) + position as u64;
        // The `\n` of a `\r\n` may lie between the header and the first record.
        let is_first = layout.has_header && start <= layout.data_start + 1;
        let advice = match foot::remarks(file, delimiter, start, layout.data_end) {
            Ok(Some(lines)) => format!(
                "if this and the rest are remarks, set the option skip_last_lines={}",
                lines + layout.skipped_last_lines
            ),
            _ if count < width => {
                "if the missing ones are null, set the option short_rows=pad".into()
            }
            _ if is_first && count == width + 1 && width > 1 => {
                "if the header has no name for the first, set the option row_names=true".into()
            }
            _ if is_first => {
                let line = file.locate(Error::malformed(&why), start).line();
                format!(
                    "if the table starts here, set the option skip_lines={}",
                    line.unwrap_or(1) - 1
                )
            }
            _ if !layout.has_header => {
                "if rows differ in length, set the option short_rows=pad".into()
            }
            _ => return Error::malformed(why),
        };
        Error::malformed(format!("{why}; {advice}"))
    }

    /// The fields that one record of the current block has in the file.
    fn fields_of(&self, record: usize) -> Range<usize> {
        let first = self.first_fields[record];
        let width = self.widths.get(record).copied();
        first..first + width.unwrap_or(self.layout.names.len())
    }

    /// The bytes of one record of the current block, without its line ending.
    fn line_of<'a>(&self, bytes: &'a [u8], record: usize) -> &'a [u8] {
        let fields = self.fields_of(record);
        &bytes[self.tokens.start(fields.start)..self.tokens.start(fields.end) - 1]
    }

    /// The first of the records at the end of the current block that have only one field with text.
    fn first_of_lone_cells(&self, bytes: &[u8]) -> usize {
        let delimiter = self.layout.dialect.delimiter;
        let is_lone =
            |&record: &usize| foot::filled_fields(self.line_of(bytes, record), delimiter) <= 1;
        let records = (0..self.first_fields.len()).rev().take(foot::MAX_REMARKS);
        self.first_fields.len() - records.take_while(is_lone).count()
    }

    /// Fails if the file ends in remarks that have as many fields as a record, as a spreadsheet saves them.
    fn check_remarks(&self) -> Result<()> {
        let Self {
            window: Some(window),
            tokens,
            layout,
            file,
            ..
        } = self
        else {
            return Ok(());
        };
        if layout.totals == Choice::Keep || layout.names.len() < 2 {
            return Ok(());
        }
        let bytes = window.bytes();
        for record in self.first_of_lone_cells(bytes)..self.first_fields.len() {
            let field = self.first_fields[record];
            let cell = layout.dialect.cell(tokens.raw(bytes, field));
            let start = window.offset() + tokens.start(field) as u64;
            if layout.habits.is_remark(&cell.text)
                && let Some(lines) =
                    foot::remarks(file, layout.dialect.delimiter, start, layout.data_end)?
            {
                let why = format!(
                    "this looks like a remark, and not like data; set the option \
                     skip_last_lines={} to drop it and what follows, or totals_row=keep",
                    lines + layout.skipped_last_lines
                );
                return Err(file.locate(Error::refused(why), start));
            }
        }
        Ok(())
    }

    /// Applies the option `totals_row`, if this block has a row of totals after which the file has
    /// nothing but remarks.
    fn settle_totals(&mut self) -> Result<()> {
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
        if layout.totals == Choice::Keep {
            return Ok(());
        }
        let bytes = window.bytes();
        let delimiter = layout.dialect.delimiter;

        // Only the last record that is not a remark can hold totals.
        let Some(record) = self.first_of_lone_cells(bytes).checked_sub(1) else {
            return Ok(());
        };
        let fields = self.fields_of(record);
        let start = window.offset() + tokens.start(fields.start) as u64;
        let end = window.offset() + tokens.start(fields.end) as u64;
        let cells = fields.map(|field| layout.dialect.cell(tokens.raw(bytes, field)).text);
        if !layout.habits.is_totals(&cells.collect::<Vec<_>>()) {
            return Ok(());
        }

        let advice = match foot::remarks(file, delimiter, end, layout.data_end)? {
            None => return Ok(()),
            Some(0) => String::new(),
            Some(count) => format!(
                ", or skip_last_lines={} to drop what follows too",
                count + 1 + layout.skipped_last_lines
            ),
        };
        if layout.totals == Choice::Fail {
            return Err(file.locate(doubts::question("totals", &advice), start));
        }
        self.first_fields.remove(record);
        if !self.widths.is_empty() {
            self.widths.remove(record);
        }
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

/// The error for a badly quoted `field`, if a backslash in it may escape a quote. Inference then tries
/// that dialect.
fn backslash_conflict(layout: &Layout, field: &[u8]) -> Option<Error> {
    let escaped_quote = [b'\\', layout.dialect.quote?];
    let is_likely =
        layout.may_have_backslashes && memchr::memmem::find(field, &escaped_quote).is_some();
    is_likely.then(|| Error::schema_conflict(BACKSLASH_CONFLICT))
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
        let tokens = &self.records.tokens;
        let fields = self.records.fields_of(record);
        let start = tokens.start(fields.start);
        let place = tokens.start((fields.start + column).min(fields.end - 1));
        self.records.reject(
            error,
            self.offset + place as u64,
            self.offset + start as u64,
            self.records.line_of(self.bytes, record),
        )
    }
}

// SAFETY: `find_records` lists a record only if its bytes are valid UTF-8, and a cell in bounds is
// empty or lies inside such a record. From there on only ASCII bytes are cut at, removed or replaced,
// and none of those is part of a longer character: `Tokens` cuts at delimiters and line endings, and
// `Dialect::cell` removes ASCII white space and quotes, and resolves escapes to ASCII.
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
        if self
            .records
            .widths
            .get(record)
            .is_some_and(|&width| column >= width)
        {
            return &[];
        }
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
