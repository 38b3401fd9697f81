//! The end of a file, where exports put totals and remarks.

use std::collections::VecDeque;

use crate::{Cuts, Result, lines::TextFile};

/// How much of a file's end is searched for its last lines, before the whole file is.
const TAIL_BYTES: u64 = 1 << 20;
/// How many lines of remarks may follow a row of totals.
pub(super) const MAX_REMARKS: usize = 30;

/// Where the last `count` lines start. A line with nothing but spaces and delimiters does not
/// count.
pub(super) fn start_of_last_lines(file: &TextFile, delimiter: u8, count: usize) -> Result<u64> {
    // The starts of the last `count` lines from an offset on, and of the line before them.
    let last_starts = |from: u64| -> Result<VecDeque<u64>> {
        let mut starts = VecDeque::new();
        each_line(file, from, |start, line| {
            if filled_fields(line, delimiter) > 0 {
                starts.push_back(start);
            }
            if starts.len() > count.saturating_add(1) {
                starts.pop_front();
            }
            true
        })?;
        Ok(starts)
    };

    let tail = if file.cuts() == Cuts::Anywhere {
        file.source().info().size.saturating_sub(TAIL_BYTES)
    } else {
        0
    };
    let mut starts = last_starts(tail.max(file.start()))?;
    // The first line of a tail may be a part of one.
    if starts.len() <= count && tail > 0 {
        starts = last_starts(file.start())?;
    }
    let first_dropped = starts.len().saturating_sub(count);
    Ok(starts.get(first_dropped).copied().unwrap_or(0))
}

/// The number of remarks, which are lines with one field, between `start` and `end`. `None` if some
/// line there has more fields, or if there are over [`MAX_REMARKS`].
pub(super) fn remarks(
    file: &TextFile,
    delimiter: u8,
    start: u64,
    end: u64,
) -> Result<Option<usize>> {
    let mut count = 0;
    let mut are_remarks = true;
    each_line(file, start, |offset, line| {
        if offset >= end {
            return false;
        }
        let fields = filled_fields(line, delimiter);
        count += fields;
        are_remarks = fields <= 1 && count <= MAX_REMARKS;
        are_remarks
    })?;
    Ok(are_remarks.then_some(count))
}

/// The number of lines from `start` on that have more than spaces and delimiters.
pub(super) fn lines_from(file: &TextFile, delimiter: u8, start: u64) -> Result<usize> {
    let mut count = 0;
    each_line(file, start, |_, line| {
        count += usize::from(filled_fields(line, delimiter) > 0);
        true
    })?;
    Ok(count)
}

/// The number of fields in `line` that are not blank. A delimiter between two quotes is text.
pub(super) fn filled_fields(line: &[u8], delimiter: u8) -> usize {
    let mut is_quoted = false;
    let ends_field = |&byte: &u8| {
        is_quoted ^= byte == b'"';
        byte == delimiter && !is_quoted
    };
    line.split(ends_field)
        .filter(|field| !matches!(field.trim_ascii(), b"" | b"\"\""))
        .count()
}

/// Calls `visit` with the offset and the bytes of each line from `start` on, until it returns
/// false.
fn each_line(file: &TextFile, start: u64, mut visit: impl FnMut(u64, &[u8]) -> bool) -> Result<()> {
    let mut window = file.window(start, start + TAIL_BYTES)?;
    while window.fill()? {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', window.bytes()) {
            if !visit(window.offset(), &window.bytes()[..end]) {
                return Ok(());
            }
            window.consume(end + 1);
        }
    }
    Ok(())
}
