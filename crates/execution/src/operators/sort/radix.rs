//! Sorts keys that compare as bytes, by a few of those bytes at a time, read as an integer.

use std::ops::Range;

use arrow::{array::UInt32Array, row::Rows};

/// The bytes of a key that one pass sorts by. They fill a `u128` with a row's 32-bit position.
const DIGIT_BYTES: usize = 12;

/// The positions of the rows, in the order of their `keys`. Rows that tie keep their order.
///
/// No key is the start of another, so keys that agree up to the end of one are equal.
pub(super) fn sorted_positions(keys: &Rows) -> UInt32Array {
    // An entry holds a digit of a row's key, and the row's position in its low 32 bits.
    let mut entries = Vec::from_iter(0..keys.num_rows() as u128);
    let key = |entry: u128| keys.row(entry as u32 as usize).data();

    let mut unsorted = vec![Tie {
        range: 0..entries.len(),
        offset: 0,
    }];
    while let Some(Tie { range, offset }) = unsorted.pop() {
        let mut start = range.start;
        let part = &mut entries[range];
        for entry in part.iter_mut() {
            *entry = digit(&key(*entry)[offset..]) << 32 | u128::from(*entry as u32);
        }
        part.sort_unstable();

        // Rows with equal digits are sorted by their next digit, if their keys have one.
        for run in part.chunk_by(|a, b| a >> 32 == b >> 32) {
            if run.len() > 1 && key(run[0]).len() > offset + DIGIT_BYTES {
                unsorted.push(Tie {
                    range: start..start + run.len(),
                    offset: offset + DIGIT_BYTES,
                });
            }
            start += run.len();
        }
    }
    UInt32Array::from_iter_values(entries.into_iter().map(|entry| entry as u32))
}

/// A range of entries whose keys agree in their first `offset` bytes.
struct Tie {
    range: Range<usize>,
    offset: usize,
}

/// The first [`DIGIT_BYTES`] of `rest` as a big-endian number. Missing bytes count as zeros.
#[inline]
fn digit(rest: &[u8]) -> u128 {
    match rest.first_chunk::<DIGIT_BYTES>() {
        Some(bytes) => {
            // Four zeros in front make sixteen bytes.
            let padded = std::array::from_fn(|at| at.checked_sub(4).map_or(0, |at| bytes[at]));
            u128::from_be_bytes(padded)
        }
        None => {
            let number = rest
                .iter()
                .fold(0, |number, &byte| number << 8 | u128::from(byte));
            number << (8 * (DIGIT_BYTES - rest.len()))
        }
    }
}
