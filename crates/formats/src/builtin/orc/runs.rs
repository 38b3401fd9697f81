//! ORC's run-length encodings of bytes, booleans and integers.

use std::mem;

use arrow_buffer::BooleanBuffer;

use super::stream::{Stream, ends_early};
use crate::Result;

/// No run takes more bytes than this: 512 values of 8 bytes, with a header and 31 patches.
const MAX_RUN_BYTES: usize = 4_400;

/// The first `count` of `values`, which keeps the rest.
fn take_first<T>(values: &mut Vec<T>, count: usize) -> Vec<T> {
    let rest = values.split_off(count);
    mem::replace(values, rest)
}

/// Calls `decode` for one run after another, until there are `count` values.
fn fill<T>(
    stream: &mut Stream,
    values: &mut Vec<T>,
    count: usize,
    decode: impl Fn(&mut Cursor, &mut Vec<T>) -> Option<()>,
) -> Result<()> {
    // A damaged file may ask for any count.
    values.reserve(count.min(1 << 20) + 512);
    while values.len() < count {
        let bytes = stream.peek(MAX_RUN_BYTES)?;
        let mut cursor = Cursor(bytes);
        decode(&mut cursor, values).ok_or_else(ends_early)?;
        let length = bytes.len() - cursor.0.len();
        stream.consume(length);
    }
    Ok(())
}

pub(super) struct ByteRuns {
    stream: Stream,
    /// What has been decoded and not yet read.
    values: Vec<u8>,
}

impl ByteRuns {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            values: Vec::new(),
        }
    }

    pub fn read(&mut self, count: usize) -> Result<Vec<u8>> {
        fill(
            &mut self.stream,
            &mut self.values,
            count,
            |cursor, values| {
                match cursor.byte()? {
                    repeats @ ..128 => {
                        values.resize(values.len() + usize::from(repeats) + 3, cursor.byte()?)
                    }
                    literals => {
                        values.extend_from_slice(cursor.0.split_off(..256 - usize::from(literals))?)
                    }
                }
                Some(())
            },
        )?;
        Ok(take_first(&mut self.values, count))
    }
}

/// Booleans are runs of bytes, with the first one in the highest bit.
pub(super) struct BooleanRuns {
    bytes: ByteRuns,
    /// The last byte that has been read, with the first boolean in its lowest bit.
    last_byte: u8,
    /// How many bits of that byte have been given out, from 1 to 8.
    used_bits: usize,
}

impl BooleanRuns {
    pub fn new(stream: Stream) -> Self {
        Self {
            bytes: ByteRuns::new(stream),
            last_byte: 0,
            used_bits: 8,
        }
    }

    pub fn read(&mut self, count: usize) -> Result<BooleanBuffer> {
        let start = self.used_bits;
        let more = self.bytes.read((start + count).div_ceil(8) - 1)?;
        let mut bytes = vec![self.last_byte];
        bytes.extend(more.into_iter().map(u8::reverse_bits));
        self.last_byte = bytes[bytes.len() - 1];
        self.used_bits = (start + count - 1) % 8 + 1;
        Ok(BooleanBuffer::new(bytes.into(), start, count))
    }
}

pub(super) struct IntegerRuns {
    stream: Stream,
    is_signed: bool,
    /// Whether the runs have the form that ORC has used since Hive 0.12.
    has_second_form: bool,
    /// What has been decoded and not yet read.
    values: Vec<i64>,
}

impl IntegerRuns {
    pub fn new(stream: Stream, is_signed: bool, has_second_form: bool) -> Self {
        Self {
            stream,
            is_signed,
            has_second_form,
            values: Vec::new(),
        }
    }

    pub fn read(&mut self, count: usize) -> Result<Vec<i64>> {
        let (is_signed, has_second_form) = (self.is_signed, self.has_second_form);
        fill(
            &mut self.stream,
            &mut self.values,
            count,
            |cursor, values| {
                if has_second_form {
                    cursor.second_form(is_signed, values)
                } else {
                    cursor.first_form(is_signed, values)
                }
            },
        )?;
        Ok(take_first(&mut self.values, count))
    }
}

/// Reads `count` signed integers of up to 128 bits, each in as many bytes as it needs.
pub(super) fn long_integers(stream: &mut Stream, count: usize) -> Result<Vec<i128>> {
    const MAX_BYTES: usize = 19;
    let mut values = Vec::with_capacity(count.min(1 << 20));
    for _ in 0..count {
        let bytes = stream.peek(MAX_BYTES)?;
        let last = bytes.iter().take(MAX_BYTES).position(|&byte| byte < 0x80);
        let length = last.ok_or_else(ends_early)? + 1;
        let digits = bytes[..length].iter().rev();
        let number = digits.fold(0_u128, |sum, byte| sum << 7 | u128::from(byte & 0x7f));
        values.push((number >> 1) as i128 ^ -((number & 1) as i128));
        stream.consume(length);
    }
    Ok(values)
}

/// A signed number has its sign in its lowest bit.
#[inline]
fn with_sign(number: i64, is_signed: bool) -> i64 {
    if is_signed {
        (number as u64 >> 1) as i64 ^ -(number & 1)
    } else {
        number
    }
}

/// The widths in bits that packed numbers can have, by the five bits that stand for each.
const WIDTHS: [usize; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];

/// The bytes of a run that are still to be decoded. Each method gives `None` if they end too early.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// A number of seven bits to a byte, with the least significant first.
    fn varint(&mut self, is_signed: bool) -> Option<i64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= i64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(with_sign(number, is_signed));
            }
        }
        None
    }

    /// A number of so many bytes, with the most significant first.
    fn big_endian(&mut self, length: usize) -> Option<i64> {
        let bytes = self.0.split_off(..length)?;
        Some(
            bytes
                .iter()
                .fold(0, |sum, &byte| sum << 8 | i64::from(byte)),
        )
    }

    /// Appends `count` numbers of `width` bits each, and returns them.
    fn unpack<'v>(
        &mut self,
        count: usize,
        width: usize,
        values: &'v mut Vec<i64>,
    ) -> Option<&'v mut [i64]> {
        let length = (count * width).div_ceil(8);
        // Each number is cut from the eight bytes at its start, so seven more must follow the last.
        let padded;
        let bytes = match self.0.get(..length + 7) {
            Some(bytes) => bytes,
            None => {
                padded = [self.0.get(..length)?, &[0; 7]].concat();
                &padded
            }
        };
        let start = values.len();
        values.extend((0..count).map(|index| {
            let bit = index * width;
            let word = u64::from_be_bytes(*bytes[bit / 8..].first_chunk().expect("it is padded"));
            (word << (bit % 8) >> (64 - width)) as i64
        }));
        self.0 = &self.0[length..];
        Some(&mut values[start..])
    }

    /// Numbers that rise by a fixed step, or else a list of any numbers.
    fn first_form(&mut self, is_signed: bool, values: &mut Vec<i64>) -> Option<()> {
        match self.byte()? {
            repeats @ ..128 => {
                let step = i64::from(self.byte()? as i8);
                let first = self.varint(is_signed)?;
                values.extend((0..i64::from(repeats) + 3).map(|n| first.wrapping_add(n * step)));
            }
            literals => {
                for _ in 0..256 - usize::from(literals) {
                    values.push(self.varint(is_signed)?);
                }
            }
        }
        Some(())
    }

    /// The two highest bits of the header say which of four kinds the run is.
    fn second_form(&mut self, is_signed: bool, values: &mut Vec<i64>) -> Option<()> {
        let header = usize::from(self.byte()?);
        if header >> 6 == 0 {
            let value = with_sign(self.big_endian((header >> 3) + 1)?, is_signed);
            values.resize(values.len() + (header & 7) + 3, value);
            return Some(());
        }

        let width_code = header >> 1 & 31;
        let count = ((header & 1) << 8 | usize::from(self.byte()?)) + 1;
        match header >> 6 {
            1 => {
                for value in self.unpack(count, WIDTHS[width_code], values)? {
                    *value = with_sign(*value, is_signed);
                }
                Some(())
            }
            2 => self.patched(count, WIDTHS[width_code], values),
            _ => self.deltas(count, width_code, is_signed, values),
        }
    }

    /// Distances from a base. The high bits of the few large ones follow as patches.
    fn patched(&mut self, count: usize, width: usize, values: &mut Vec<i64>) -> Option<()> {
        let [third, fourth] = [self.byte()?, self.byte()?].map(usize::from);
        let base_length = (third >> 5) + 1;
        let patch_width = WIDTHS[third & 31];
        let gap_width = (fourth >> 5) + 1;

        let sign_bit = 1 << (8 * base_length - 1);
        let base = self.big_endian(base_length)?;
        let base = if base & sign_bit == 0 {
            base
        } else {
            -(base & !sign_bit)
        };
        let distances = self.unpack(count, width, values)?;

        let entry_width = *WIDTHS
            .iter()
            .find(|&&fixed| fixed >= gap_width + patch_width)?;
        let mut entries = Vec::new();
        let mut position = 0;
        for &mut entry in self.unpack(fourth & 31, entry_width, &mut entries)? {
            position += (entry as u64 >> patch_width) as usize;
            let patch = entry & ((1 << patch_width) - 1);
            *distances.get_mut(position)? |= patch.checked_shl(width as u32)?;
        }
        for value in distances {
            *value = value.wrapping_add(base);
        }
        Some(())
    }

    /// A first value, a first step, and the sizes of the other steps, which go in the same direction.
    /// With a width code of 0, all steps are the same.
    fn deltas(
        &mut self,
        count: usize,
        width_code: usize,
        is_signed: bool,
        values: &mut Vec<i64>,
    ) -> Option<()> {
        let first = self.varint(is_signed)?;
        let step = self.varint(true)?;
        if width_code == 0 {
            values.extend((0..count as i64).map(|n| first.wrapping_add(n.wrapping_mul(step))));
            return Some(());
        }

        let mut last = first.wrapping_add(step);
        values.extend([first, last]);
        for value in self.unpack(count.checked_sub(2)?, WIDTHS[width_code], values)? {
            last = if step < 0 {
                last.wrapping_sub(*value)
            } else {
                last.wrapping_add(*value)
            };
            *value = last;
        }
        Some(())
    }
}
