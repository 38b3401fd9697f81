//! The end of a file, where exports put totals and remarks.

use std::collections::VecDeque;

use crate::{Cuts, Result, lines::TextFile};

const TAIL_BYTES: u64 = 1 << 20;
/// How many lines of remarks may follow a row of totals.
pub(super) const MOST_REMARKS: usize = 8;

/// Where the last `count` lines start. Those with nothing but spaces and delimiters do not count.
pub(super) fn start_of_last_lines(file: &TextFile, delimiter: u8, count: usize) -> Result<u64> {
    let last_starts = |from: u64| -> Result<VecDeque<u64>> {
        let mut starts = VecDeque::new();
        each_line(file, from, |start, line| {
            starts.extend((filled_fields(line, delimiter) > 0).then_some(start));
            starts.drain(..starts.len().saturating_sub(count.saturating_add(1)));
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
    Ok(starts
        .get(starts.len().saturating_sub(count))
        .copied()
        .unwrap_or(0))
}

/// The number of remarks, which are lines with one field, between `start` and `end`. `None` if
/// there is more than those.
pub(super) fn remarks(
    file: &TextFile,
    delimiter: u8,
    start: u64,
    end: u64,
) -> Result<Option<usize>> {
    let mut count = Some(0);
    each_line(file, start, |start, line| {
        let fields = if start < end {
            filled_fields(line, delimiter)
        } else {
            0
        };
        count = count
            .map(|count| count + fields)
            .filter(|&count| fields <= 1 && count <= MOST_REMARKS);
        count.is_some() && start < end
    })?;
    Ok(count)
}

pub(super) fn filled_fields(line: &[u8], delimiter: u8) -> usize {
    line.split(|&byte| byte == delimiter)
        .filter(|field| !field.trim_ascii().is_empty())
        .count()
}

/// Shows `look` each line from `start` on, with its offset, for as long as it says true.
fn each_line(file: &TextFile, start: u64, mut look: impl FnMut(u64, &[u8]) -> bool) -> Result<()> {
    let mut window = file.window(start, start + TAIL_BYTES)?;
    while window.fill()? {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', window.bytes()) {
            if !look(window.offset(), &window.bytes()[..end]) {
                return Ok(());
            }
            window.consume(end + 1);
        }
    }
    Ok(())
}
