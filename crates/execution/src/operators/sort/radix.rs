//! Sorts keys that compare as bytes, by a few of those bytes at a time, read as an integer.

use std::ops::Range;

use arrow::row::Rows;

/// The bytes of a key that one pass sorts by. They fill a `u128` with a row's 32-bit position.
const DIGIT_BYTES: usize = 12;

/// Sorts each of the `ties` among `positions`. `keys` are those of the rows of all ties, one after
/// another. Rows whose keys are equal keep their order.
///
/// No key is the start of another, so keys that agree up to the end of one are equal.
pub(super) fn sort_ties(positions: &mut [u32], ties: &[Range<usize>], keys: &Rows) {
    // An entry holds a digit of a key, and the key's number in its low 32 bits.
    let mut entries = Vec::from_iter(0..keys.num_rows() as u128);
    let key = |entry: u128| keys.row(entry as u32 as usize).data();
    let mut unsorted = Vec::with_capacity(ties.len());
    let mut start = 0;
    for tie in ties {
        unsorted.push(Tie {
            range: start..start + tie.len(),
            offset: 0,
        });
        start += tie.len();
    }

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

    let places = || ties.iter().cloned().flatten();
    let tied: Vec<u32> = places().map(|place| positions[place]).collect();
    for (place, entry) in places().zip(entries) {
        positions[place] = tied[entry as u32 as usize];
    }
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
