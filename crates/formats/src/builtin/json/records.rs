//! Cutting JSON text into records.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::{
    Error, Result,
    lines::{self, Lines, TextFile, Window},
};

/// The text of each record, with its offset in the file.
pub(super) type Block<'a> = Vec<(u64, &'a str)>;

pub(super) enum Records {
    OnePerLine(Lines),
    Spread(Spread),
}

struct IsOnePerLine(bool);

/// True unless the file opens with `[`, or with an object that goes on over the next line.
pub(super) fn is_one_per_line(file: &TextFile) -> Result<bool> {
    let find = || {
        let mut window = file.window(file.start(), 0)?;
        while window.fill()? {
            window.consume(window.bytes().len() - window.bytes().trim_ascii_start().len());
            if window.bytes().starts_with(b"[") {
                return Ok(IsOnePerLine(false));
            }
            if let Some(length) = lines::first_line(window.bytes()) {
                // A first line that is damaged is not the start of an object that goes on.
                let parse = |text| {
                    serde_json::Deserializer::from_slice(text)
                        .into_iter::<IgnoredAny>()
                        .next()
                };
                let goes_on = parse(&window.bytes()[..length])
                    .is_some_and(|first| first.is_err_and(|error| error.is_eof()))
                    && parse(window.bytes())
                        .is_some_and(|first| first.err().is_none_or(|error| error.is_eof()));
                let has_several = serde_json::from_slice::<IgnoredAny>(&window.bytes()[..length])
                    .is_err()
                    && parse(&window.bytes()[..length]).is_some_and(|first| first.is_ok());
                return Ok(IsOnePerLine(
                    !(goes_on || has_several && window.bytes().starts_with(b"{")),
                ));
            }
        }
        Ok(IsOnePerLine(true))
    };
    Ok(file.source().memo(find)?.0)
}

/// The same, and true if the first line is a record of the reader's type, even if that line is an
/// array.
pub(super) fn has_one_per_line(file: &TextFile, is_record: fn(&[u8]) -> bool) -> Result<bool> {
    struct StartsWithRecord(bool);
    let find = || {
        let mut window = file.window(file.start(), u64::MAX)?;
        window.fill()?;
        let text = window.bytes().trim_ascii_start();
        let (line, rest) = text.split_at(lines::first_line(text).unwrap_or(0));
        // A file that is one array of objects holds those objects, though a type such as `Value`
        // would take the array.
        let is_one_array = rest.trim_ascii().is_empty()
            && serde_json::from_slice::<Vec<&RawValue>>(line).is_ok_and(|items| {
                items
                    .iter()
                    .all(|item| item.get().starts_with('{') && is_record(item.get().as_bytes()))
            });
        Ok(StartsWithRecord(is_record(line) && !is_one_array))
    };
    Ok(file.source().memo(find)?.0 || is_one_per_line(file)?)
}

impl Records {
    pub fn new(file: &TextFile, range: Range<u64>, is_one_per_line: bool) -> Result<Self> {
        Ok(match is_one_per_line {
            true => Self::OnePerLine(Lines::new(file.clone(), range)?),
            false => {
                let window = file.window(file.start(), u64::MAX)?;
                Self::Spread(Spread {
                    file: file.clone(),
                    window,
                    lent: 0,
                    is_in_array: false,
                })
            }
        })
    }

    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        match self {
            Self::OnePerLine(lines) => Ok(lines.next_block()?.map(|(block, offset)| {
                let records = lines::split(block).filter(|(_, line)| !line.trim_ascii().is_empty());
                records
                    .map(|(position, line)| (offset + position as u64, line))
                    .collect()
            })),
            Self::Spread(spread) => spread.next_block(),
        }
    }
}

/// Objects laid out freely, with commas between them if they are in an array.
pub(super) struct Spread {
    file: TextFile,
    window: Window,
    lent: usize,
    is_in_array: bool,
}

impl Spread {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        self.window.consume(std::mem::take(&mut self.lent));
        let has_more = self.window.fill()?;
        let bytes = self.window.bytes();
        let offset = self.window.offset();
        let error_at = |why: String, position: usize| {
            self.file
                .locate(Error::malformed(why), offset + position as u64)
        };
        if !has_more {
            return match self.is_in_array {
                true => Err(error_at(
                    "the file is truncated: its array is never closed".into(),
                    0,
                )),
                false => Ok(None),
            };
        }
        let mut block = Vec::new();
        while let Some(&byte) = bytes.get(self.lent) {
            let rest = &bytes[self.lent..];
            self.lent += match (byte, self.is_in_array) {
                (b' ' | b'\t' | b'\n' | b'\r', _) | (b',', true) => 1,
                (b'[', false) | (b']', true) => {
                    self.is_in_array = byte == b'[';
                    1
                }
                (b'{', _) => {
                    let mut values =
                        serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
                    if let Some(Err(error)) = values.next() {
                        let start_of_line: usize = rest
                            .split(|&byte| byte == b'\n')
                            .take(error.line() - 1)
                            .map(|line| line.len() + 1)
                            .sum();
                        // The window may end inside a number or a word.
                        let is_at_end =
                            error.is_eof() || start_of_line + error.column() >= rest.len();
                        if is_at_end && !self.window.is_last() {
                            break;
                        }
                        let position = if error.is_eof() { 0 } else { start_of_line };
                        return Err(error_at(
                            super::members::cause(&error),
                            self.lent + position,
                        ));
                    }
                    let start = offset + self.lent as u64;
                    self.file.check_size(values.byte_offset(), start)?;
                    block.push((start, self.file.text(&rest[..values.byte_offset()], start)?));
                    values.byte_offset()
                }
                _ => return Err(error_at("expected a JSON object".into(), self.lent)),
            };
        }
        Ok(Some(block))
    }
}
