//! Splitting a file whose records all have the same length.

use std::{
    io::{BufReader, Read},
    iter,
    ops::Range,
};

use crate::{Error, Result, Source};

/// What `parse` makes of each record that starts in `range`, where records of `length` bytes follow
/// `header` bytes.
///
/// An error gets the record's offset. A file that ends inside a record is malformed.
pub fn fixed_length<T, F: FnMut(&[u8]) -> Result<T> + Send>(
    file: &Source,
    header: u64,
    length: usize,
    range: Range<u64>,
    mut parse: F,
) -> Result<impl Iterator<Item = Result<T>> + Send + use<T, F>> {
    if length == 0 {
        return Err(Error::refused("a record must be at least one byte long"));
    }

    let step = length as u64;
    let records_before = range.start.saturating_sub(header).div_ceil(step);
    let mut offset = header.saturating_add(records_before.saturating_mul(step));
    let mut stream = BufReader::with_capacity(64 << 10, file.stream_until(offset, range.end)?);
    let mut record = Vec::new();

    let mut next = move || {
        record.clear();
        if offset >= range.end {
            return Ok(None);
        }
        stream.by_ref().take(step).read_to_end(&mut record)?;
        if record.is_empty() {
            return Ok(None);
        }

        let start = offset;
        offset += step;
        let parsed = if record.len() == length {
            parse(&record)
        } else {
            Err(Error::malformed("the file is truncated"))
        };
        parsed
            .map(Some)
            .map_err(|error| error.followed_by(format_args!(", in the record at byte {start}")))
    };
    Ok(iter::from_fn(move || next().transpose()))
}
