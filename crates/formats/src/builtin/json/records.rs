//! Cutting JSON text into records.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{members, relaxed};
use crate::{
    Cuts, Error, Result,
    lines::{self, Lines, TextFile, Window},
};

/// Reads the records of one byte range, a block at a time.
pub(super) enum Records {
    OnePerLine(Lines),
    Spread(Spread),
}

/// Records that follow each other in a file.
pub(super) type Block<'a> = Vec<Record<'a>>;

/// The JSON text of one record.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// Where the text starts in the file.
    pub offset: u64,
    pub text: &'a str,
}

impl Records {
    /// A file that does not have one record on each line is read whole, whatever the `range`.
    pub fn new(file: &TextFile, range: Range<u64>, is_one_per_line: bool) -> Result<Self> {
        if is_one_per_line {
            return Ok(Self::OnePerLine(Lines::new(file.clone(), range)?));
        }
        Ok(Self::Spread(Spread {
            file: file.clone(),
            window: file.window(file.start(), u64::MAX)?,
            scanned: 0,
            is_in_array: false,
        }))
    }

    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        match self {
            Self::OnePerLine(lines) => {
                let Some((text, offset)) = lines.next_block()? else {
                    return Ok(None);
                };
                let records = lines::split(text)
                    .filter(|(_, line)| !line.trim_ascii().is_empty())
                    .map(|(position, line)| Record {
                        offset: offset + position as u64,
                        text: line,
                    });
                Ok(Some(records.collect()))
            }
            Self::Spread(spread) => spread.next_block(),
        }
    }
}

/// Whether `file` has one record on each line. It has, unless it opens with `[`, with an object
/// that goes on over the next line, or with an object that has more behind it on its line.
pub(super) fn is_one_per_line(file: &TextFile) -> Result<bool> {
    /// The answer, under a type of its own by which the file remembers it.
    struct IsOnePerLine(bool);

    let memo = file
        .source()
        .memo(|| detect_one_per_line(file).map(IsOnePerLine))?;
    Ok(memo.0)
}

/// Where `file` can be cut so that no record is cut.
pub(super) fn cuts(file: &TextFile) -> Result<Cuts> {
    if is_one_per_line(file)? {
        Ok(file.cuts())
    } else {
        Ok(Cuts::Nowhere)
    }
}

fn detect_one_per_line(file: &TextFile) -> Result<bool> {
    let mut window = file.window(file.start(), 0)?;
    while window.fill()? {
        let blanks = window.bytes().len() - window.bytes().trim_ascii_start().len();
        window.consume(blanks);
        let text = window.bytes();
        if text.starts_with(b"[") {
            return Ok(false);
        }
        let Some(length) = lines::first_line(text) else {
            continue;
        };

        let line = &text[..length];
        let is_spread = match FirstValue::of(line) {
            // A first line that is damaged is not the start of an object that goes on.
            FirstValue::Truncated => {
                matches!(
                    FirstValue::of(text),
                    FirstValue::Complete | FirstValue::Truncated
                )
            }
            FirstValue::Complete => {
                let has_more = |length: usize| !line[length..].trim_ascii().is_empty();
                line.starts_with(b"{") && relaxed::extent(line).is_some_and(has_more)
            }
            FirstValue::Missing | FirstValue::Invalid => false,
        };
        return Ok(!is_spread);
    }
    Ok(true)
}

/// Whether `file` has one record on each line, for a reader of serde records. Unlike
/// [`is_one_per_line`], it is also true if the first line is an array that `is_record` accepts.
pub(super) fn has_one_per_line(file: &TextFile, is_record: fn(&[u8]) -> bool) -> Result<bool> {
    /// The answer, under a type of its own by which the file remembers it.
    struct StartsWithRecord(bool);

    let memo = file
        .source()
        .memo(|| starts_with_record(file, is_record).map(StartsWithRecord))?;
    Ok(memo.0 || is_one_per_line(file)?)
}

/// Whether the first line of `file` is one record.
fn starts_with_record(file: &TextFile, is_record: fn(&[u8]) -> bool) -> Result<bool> {
    let mut window = file.window(file.start(), u64::MAX)?;
    window.fill()?;
    let text = window.bytes().trim_ascii_start();
    let (line, rest) = text.split_at(lines::first_line(text).unwrap_or(0));

    // A file that is one array of objects holds those objects, though a type such as `Value` would
    // take the array.
    let is_object_record =
        |item: &&RawValue| item.get().starts_with('{') && is_record(item.get().as_bytes());
    let is_one_array = rest.trim_ascii().is_empty()
        && serde_json::from_slice::<Vec<&RawValue>>(line)
            .is_ok_and(|items| items.iter().all(is_object_record));
    Ok(is_record(line) && !is_one_array)
}

/// The state of the first JSON value in a text.
pub(super) enum FirstValue {
    /// The text is blank.
    Missing,
    Complete,
    /// The value is valid as far as the text goes.
    Truncated,
    Invalid,
}

impl FirstValue {
    pub fn of(text: &[u8]) -> Self {
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
        match values.next() {
            None => Self::Missing,
            Some(Ok(_)) => Self::Complete,
            Some(Err(error)) if is_at_end(&error, text) => Self::Truncated,
            Some(Err(_)) => relaxed::masked(text).map_or(Self::Invalid, |masked| Self::of(&masked)),
        }
    }
}

/// The position in `text` of the line that `error` names.
fn start_of_line(error: &serde_json::Error, text: &[u8]) -> usize {
    let lines = text.split(|&byte| byte == b'\n');
    lines
        .take(error.line() - 1)
        .map(|line| line.len() + 1)
        .sum()
}

/// Whether `error` may only say that `text` ends too early. It may end inside a number, after its
/// sign, its point or its `e`.
fn is_at_end(error: &serde_json::Error, text: &[u8]) -> bool {
    let ends_in_number = text.last().is_some_and(|byte| b"-+.eE".contains(byte));
    error.is_eof() || (ends_in_number && start_of_line(error, text) + error.column() >= text.len())
}

/// Reads objects that are laid out freely, with commas between them if they are in an array.
pub(super) struct Spread {
    file: TextFile,
    window: Window,
    /// How many bytes of the window the current block covers.
    scanned: usize,
    is_in_array: bool,
}

impl Spread {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        self.window.consume(std::mem::take(&mut self.scanned));
        if !self.window.fill()? {
            if self.is_in_array {
                return Err(self.error_at("the file is truncated: its array is never closed", 0));
            }
            return Ok(None);
        }

        let bytes = self.window.bytes();
        let mut block = Vec::new();
        while let Some(&byte) = bytes.get(self.scanned) {
            let length = match (byte, self.is_in_array) {
                (b' ' | b'\t' | b'\n' | b'\r', _) | (b',', true) => 1,
                (b'[', false) | (b']', true) => {
                    self.is_in_array = byte == b'[';
                    1
                }
                (b'{', _) => {
                    let rest = &bytes[self.scanned..];
                    let Some(length) = self.object_length(rest)? else {
                        break;
                    };
                    let offset = self.window.offset() + self.scanned as u64;
                    self.file.check_size(length, offset)?;
                    let text = self.file.text(&rest[..length], offset)?;
                    block.push(Record { offset, text });
                    length
                }
                _ => return Err(self.error_at("expected a JSON object", self.scanned)),
            };
            self.scanned += length;
        }
        Ok(Some(block))
    }

    /// The length of the object at the start of `rest`, which is the part of the window that has
    /// not been scanned. `None` if the object may go on beyond the window.
    fn object_length(&self, rest: &[u8]) -> Result<Option<usize>> {
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        let Some(Err(error)) = values.next() else {
            return Ok(Some(values.byte_offset()));
        };

        if let Some(length) = relaxed::length_of_value(rest) {
            return Ok(Some(length));
        }
        if matches!(FirstValue::of(rest), FirstValue::Truncated) && !self.window.is_last() {
            return Ok(None);
        }
        let position = if error.is_eof() {
            0
        } else {
            start_of_line(&error, rest)
        };
        Err(self.error_at(&members::cause(&error), self.scanned + position))
    }

    /// The error for a fault at `position` in the window.
    fn error_at(&self, why: &str, position: usize) -> Error {
        let offset = self.window.offset() + position as u64;
        self.file.locate(Error::malformed(why), offset)
    }
}
