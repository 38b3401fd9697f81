//! Decompresses a page in Snappy's block format, which is the costliest step of a usual scan.
//!
//! A block is its decompressed length and then *elements*, each of which starts with a *tag* byte. A
//! *literal* holds its own bytes, and a *copy* repeats bytes from some *offset* back in the output.
//!
//! The `snap` crate needs its output filled with zeros first, and branches on the kind of each element,
//! which in text is hard to predict. This decoder does neither. It gives `None` for a damaged block.

use std::{hint::select_unpredictable, mem::MaybeUninit, ptr};

use super::hybrid::varint;

/// The kinds of element, as the two lowest bits of a tag. The fourth is a copy whose offset has four bytes.
const LITERAL: usize = 0;
const COPY_WITH_ONE_BYTE: usize = 1;
const COPY_WITH_TWO_BYTES: usize = 2;

/// A literal of up to so many bytes has its length in its tag.
const MAX_LENGTH_IN_TAG: usize = 60;

const MAX_COPY_LENGTH: usize = 64;

/// At most, three bytes of a block give the longest copy.
const MAX_EXPANSION: usize = 22;

/// Short elements are moved 16 bytes at a time at first. The width doubles, up to 64, once the elements that
/// are too long for it outnumber `MIN_LONG_ELEMENTS` plus one for every `BYTES_PER_LONG_ELEMENT` of output.
const MIN_LONG_ELEMENTS: usize = 16;
const BYTES_PER_LONG_ELEMENT: usize = 128;

/// Decompresses `block` to the end of `page`.
pub(super) fn append(mut block: &[u8], page: &mut Vec<u8>) -> Option<()> {
    let length = varint(&mut block)?;
    if length / MAX_EXPANSION > block.len() {
        return None;
    }
    page.reserve_exact(length);
    let mut decoder = Decoder {
        input: block,
        output: &mut page.spare_capacity_mut()[..length],
        written: 0,
    };

    let mut width = 16;
    let mut long_elements = 0;
    while !decoder.input.is_empty() {
        let element_length = decoder.any_element()?;
        long_elements += usize::from(width < element_length && element_length <= MAX_COPY_LENGTH);
        if long_elements > MIN_LONG_ELEMENTS + decoder.written / BYTES_PER_LONG_ELEMENT {
            width *= 2;
            long_elements = 0;
        }
        match width {
            16 => decoder.short_elements::<16>(),
            32 => decoder.short_elements::<32>(),
            _ => decoder.short_elements::<64>(),
        }
    }
    if decoder.written != length {
        return None;
    }
    // SAFETY: the decoder has written the first `length` bytes of the spare capacity.
    unsafe { page.set_len(page.len() + length) };
    Some(())
}

struct Decoder<'a> {
    /// The elements that are left.
    input: &'a [u8],
    output: &'a mut [MaybeUninit<u8>],
    /// So many bytes at the start of the output are initialised, and final.
    written: usize,
}

/// What a tag says of a short element. A literal's offset comes out as zero.
#[derive(Clone, Copy)]
struct ShortElement {
    length: u16,
    /// The bits of the offset that the tag holds.
    offset_in_tag: u16,
    /// Which bits of the two bytes after the tag belong to the offset.
    offset_mask: u16,
    /// With a smaller offset, a copy would read bytes that it has yet to write.
    min_offset: u16,
}

impl ShortElement {
    /// Stands for an element that is not short. Its offset is always too small.
    const NONE: Self = Self {
        length: 0,
        offset_in_tag: 0,
        offset_mask: 0,
        min_offset: 1,
    };

    /// The element of each tag, where a short one has at most `max_length` bytes.
    const fn by_tag(max_length: u16) -> [Self; 256] {
        let mut all = [Self::NONE; 256];
        let mut tag = 0;
        while tag < all.len() {
            let upper_bits = (tag >> 2) as u16;
            all[tag] = match tag & 3 {
                LITERAL if upper_bits < max_length && tag >> 2 < MAX_LENGTH_IN_TAG => Self {
                    length: upper_bits + 1,
                    min_offset: 0,
                    ..Self::NONE
                },
                COPY_WITH_ONE_BYTE => {
                    Self::copy(4 + (upper_bits & 7), (upper_bits >> 3) << 8, 0xff)
                }
                COPY_WITH_TWO_BYTES if upper_bits < max_length => {
                    Self::copy(upper_bits + 1, 0, 0xffff)
                }
                _ => Self::NONE,
            };
            tag += 1;
        }
        all
    }

    const fn copy(length: u16, offset_in_tag: u16, offset_mask: u16) -> Self {
        Self {
            length,
            offset_in_tag,
            offset_mask,
            min_offset: length,
        }
    }
}

impl Decoder<'_> {
    /// Decodes elements by moving `WIDTH` bytes for each, whatever its length. It stops at one that is
    /// longer, overlaps itself or is invalid, and near the end of the input or the output.
    #[inline]
    fn short_elements<const WIDTH: usize>(&mut self) {
        /// From a tag, this reaches past the next one, even if the tag is misread as that of a literal.
        const LOOKAHEAD: usize = 66;
        let elements = const {
            assert!(11 <= WIDTH && WIDTH <= MAX_COPY_LENGTH);
            &ShortElement::by_tag(WIDTH as u16)
        };
        let Some(&(mut tag)) = self.input.first() else {
            return;
        };
        let input_limit = self.input[self.input.len().saturating_sub(LOOKAHEAD)..].as_ptr();
        let output_limit = self.output.len().saturating_sub(WIDTH);
        let start = self.input.as_ptr();
        let output = self.output.as_mut_ptr().cast::<u8>();

        let mut position = start;
        let mut written = self.written;
        while position < input_limit && written < output_limit {
            let element = &elements[usize::from(tag)];
            let kind = usize::from(tag & 3);
            let is_literal = kind == LITERAL;
            // SAFETY: the input has over `LOOKAHEAD` bytes from `position`, and the output over `WIDTH`
            // from `written`, which `earlier` does not exceed. Of the bytes that are moved, the first
            // `element.length` are initialised, since a copy's offset is at least its length.
            unsafe {
                let after_tag = position.add(1);
                let next_two = u16::from_le_bytes(after_tag.cast::<[u8; 2]>().read());
                let offset = next_two & element.offset_mask | element.offset_in_tag;
                if offset < element.min_offset {
                    break;
                }
                let Some(earlier) = written.checked_sub(offset.into()) else {
                    break;
                };
                let source = select_unpredictable(is_literal, after_tag, output.add(earlier));

                // The next tag is read from both places, so that it need not wait for the choice.
                let after_literal = after_tag.add(usize::from(tag >> 2) + 1);
                let after_copy = after_tag.add(kind);
                let tags = (after_literal.read_volatile(), after_copy.read_volatile());
                tag = select_unpredictable(is_literal, tags.0, tags.1);
                position = select_unpredictable(is_literal, after_literal, after_copy);

                ptr::copy(source, output.add(written), WIDTH);
            }
            written += usize::from(element.length);
        }
        self.input = &self.input[position.addr() - start.addr()..];
        self.written = written;
    }

    /// Decodes one element of any kind, and gives its length.
    #[inline]
    fn any_element(&mut self) -> Option<usize> {
        let tag = self.number(1)?;
        let upper_bits = tag >> 2;
        match tag & 3 {
            LITERAL if upper_bits < MAX_LENGTH_IN_TAG => self.literal(upper_bits + 1),
            LITERAL => {
                let length = self.number(upper_bits + 1 - MAX_LENGTH_IN_TAG)?;
                self.literal(length.checked_add(1)?)
            }
            COPY_WITH_ONE_BYTE => {
                let offset = (upper_bits >> 3) << 8 | self.number(1)?;
                self.copy(4 + (upper_bits & 7), offset)
            }
            COPY_WITH_TWO_BYTES => {
                let offset = self.number(2)?;
                self.copy(upper_bits + 1, offset)
            }
            _ => {
                let offset = self.number(4)?;
                self.copy(upper_bits + 1, offset)
            }
        }
    }

    /// Takes a number of so many `bytes` from the input, the least significant first.
    #[inline]
    fn number(&mut self, bytes: usize) -> Option<usize> {
        let digits = self.input.split_off(..bytes)?.iter();
        Some(digits.rfold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    #[inline]
    fn literal(&mut self, length: usize) -> Option<usize> {
        let bytes = self.input.split_off(..length)?;
        let place = self.output[self.written..].get_mut(..length)?;
        place.write_copy_of_slice(bytes);
        self.written += length;
        Some(length)
    }

    #[inline]
    fn copy(&mut self, length: usize, offset: usize) -> Option<usize> {
        let source = self.written.checked_sub(offset)?;
        let end = self.written + length;
        if offset == 0 || end > self.output.len() {
            return None;
        }
        // A copy that overlaps itself repeats a pattern, which each round doubles.
        while self.written < end {
            let count = (self.written - source).min(end - self.written);
            // A move of a fixed size needs no call. Later elements overwrite the surplus.
            if self.written + 16 <= self.output.len() && count <= 16 {
                self.output.copy_within(source..source + 16, self.written);
            } else {
                self.output
                    .copy_within(source..source + count, self.written);
            }
            self.written += count;
        }
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decompressed(block: &[u8]) -> Option<Vec<u8>> {
        let mut page = Vec::new();
        append(block, &mut page).map(|()| page)
    }

    /// Noise, runs and repeats of earlier bytes, in pieces of up to `max_piece` bytes.
    fn sample(random: &mut fastrand::Rng, length: usize, max_piece: usize) -> Vec<u8> {
        let mut bytes = vec![0];
        while bytes.len() < length {
            let count = random.usize(1..=max_piece);
            let max_offset = random.choice([0, 1, 12, 3000, 70_000]).unwrap();
            if max_offset == 0 {
                bytes.extend((0..count).map(|_| random.u8(..)));
                continue;
            }
            let offset = random.usize(1..=max_offset.min(bytes.len()));
            for _ in 0..count {
                bytes.push(bytes[bytes.len() - offset]);
            }
        }
        bytes.truncate(length);
        bytes
    }

    #[test]
    fn what_the_snap_crate_compresses_comes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for max_piece in [6, 16, 34, 70, 400, 100_000] {
            for length in (0..200).chain([5000, 200_000]) {
                let bytes = sample(&mut random, length, max_piece);
                let block = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
                let mut page = b"levels".to_vec();
                append(&block, &mut page).unwrap();
                assert!(page == [b"levels", &bytes[..]].concat());
            }
        }
    }

    #[test]
    fn a_damaged_block_fares_as_in_the_snap_crate() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut refused = 0;
        for max_piece in [6, 34, 70] {
            let bytes = sample(&mut random, 3000, max_piece);
            let whole = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            for position in 0..whole.len() {
                assert_eq!(decompressed(&whole[..position]), None);
                let mut block = whole.clone();
                block[position] = random.u8(..);
                let expected = snap::raw::Decoder::new().decompress_vec(&block).ok();
                refused += usize::from(expected.is_none());
                assert!(decompressed(&block) == expected, "byte {position}");
            }
        }
        assert!(refused > 100);
    }

    #[test]
    fn a_length_or_an_offset_may_take_four_bytes() {
        let literal = [63 << 2, 1, 0, 0, 0, b'a', b'b'];
        let copy = [4 << 2 | 3, 2, 0, 0, 0];
        let block = [&[7], &literal[..], &copy].concat();
        assert_eq!(decompressed(&block).unwrap(), b"abababa");
    }

    #[test]
    fn a_length_that_the_block_cannot_give_takes_no_memory() {
        let mut page = Vec::new();
        assert_eq!(
            append(&[0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0], &mut page),
            None
        );
        assert_eq!(page.capacity(), 0);
    }
}
