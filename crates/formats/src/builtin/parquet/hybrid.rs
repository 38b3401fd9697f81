//! Parquet's hybrid of run-length encoding and bit packing, in which dictionary keys and definition
//! levels are stored.

use bytes::Bytes;

/// Numbers that can be decoded all together, or a few by their positions.
pub(super) struct Hybrid {
    bytes: Bytes,
    /// The bits that each number takes.
    width: usize,
    runs: Vec<PlacedRun>,
}

/// A run, with the positions of its numbers among all.
#[derive(Clone, Copy)]
struct PlacedRun {
    start: u32,
    end: u32,
    run: Run,
}

/// A stretch of numbers that are stored in one way.
#[derive(Clone, Copy)]
enum Run {
    /// One number, many times.
    Repeated(u32),
    /// Bit-packed numbers, which start at this byte.
    Packed(usize),
}

/// Visits the runs of the first `count` numbers of `width` bits, each with its length. `None` if
/// `all` has fewer.
#[inline(always)]
fn for_each_run(
    all: &[u8],
    width: usize,
    mut count: usize,
    mut visit: impl FnMut(usize, Run),
) -> Option<()> {
    let mut bytes = all;
    while count > 0 {
        // The header's lowest bit tells the kind of run. The rest counts its repeats, or its groups
        // of eight packed numbers.
        let header = varint(&mut bytes)?;
        let is_repeated = header & 1 == 0;
        let claimed = if is_repeated {
            header >> 1
        } else {
            (header >> 1) * 8
        };
        let length = count.min(claimed);

        if is_repeated {
            let number = bytes
                .split_off(..width.div_ceil(8))?
                .iter()
                .rfold(0, |sum, &byte| sum << 8 | u32::from(byte));
            visit(length, Run::Repeated(number));
        } else {
            // Some writers leave the padding out of the last group of eight. A run that lacks more
            // is damaged.
            let needed = if claimed < length + 8 {
                length
            } else {
                claimed
            };
            if needed * width > bytes.len() * 8 {
                return None;
            }
            visit(length, Run::Packed(all.len() - bytes.len()));
            bytes = bytes.get((header >> 1) * width..).unwrap_or_default();
        }
        count -= length;
    }
    Some(())
}

impl Hybrid {
    /// Finds the runs of `count` numbers of `width` bits, which is at most 32. `None` if `bytes`
    /// has fewer.
    pub fn new(bytes: Bytes, width: usize, count: usize) -> Option<Self> {
        let mut runs = Vec::new();
        let mut end = 0;
        for_each_run(&bytes, width, count, |length, run| {
            let start = end;
            end += length as u32;
            runs.push(PlacedRun { start, end, run });
        })?;
        Some(Self { bytes, width, runs })
    }

    /// `count` packed numbers of one bit, with no header before them. `None` if `bytes` has fewer.
    pub fn bits(bytes: Bytes, count: usize) -> Option<Self> {
        (count <= bytes.len() * 8).then(|| Self {
            bytes,
            width: 1,
            runs: vec![PlacedRun {
                start: 0,
                end: count as u32,
                run: Run::Packed(0),
            }],
        })
    }

    /// Decodes all the numbers.
    pub fn all(&self) -> Vec<u32> {
        let count = self.runs.last().map_or(0, |run| run.end as usize);
        // Runs are written in whole groups of eight, so the last may overshoot.
        let mut numbers = vec![0; count + 8];
        for &PlacedRun { start, end, run } in &self.runs {
            let rest = &mut numbers[start as usize..];
            let length = (end - start) as usize;
            let groups = &mut rest.as_chunks_mut().0[..length.div_ceil(8)];
            match run {
                Run::Repeated(number) => groups.fill([number; 8]),
                Run::Packed(at) => unpack(&self.bytes[at..], self.width, groups),
            }
        }
        numbers.truncate(count);
        numbers
    }

    /// Replaces each of `positions`, which ascend, by the number at that position.
    pub fn pick(&self, positions: &mut [u32]) {
        let Some(&first) = positions.first() else {
            return;
        };
        let mut current = self.runs.partition_point(|run| run.end <= first);
        for position in positions {
            while self.runs[current].end <= *position {
                current += 1;
            }
            let PlacedRun { start, run, .. } = self.runs[current];
            *position = match run {
                Run::Repeated(number) => number,
                Run::Packed(at) => {
                    let bit = (*position - start) as usize * self.width;
                    let mask = (1 << self.width) - 1;
                    (word(&self.bytes[at + bit / 8..]) >> (bit % 8) & mask) as u32
                }
            };
        }
    }
}

/// The first `count` numbers of one bit, as words.
pub(super) fn bitmap(bytes: &[u8], count: usize) -> Option<Vec<u64>> {
    let mut words = vec![0_u64; count / 64 + 2];
    let mut position = 0;
    let mut is_valid = true;
    for_each_run(bytes, 1, count, |length, run| {
        is_valid &= !matches!(run, Run::Repeated(2..));
        for offset in (0..length).step_by(64) {
            let bits = match run {
                Run::Repeated(level) => u64::from(level).wrapping_neg(),
                Run::Packed(at) => word(&bytes[at + offset / 8..]),
            };
            let mask = u64::MAX >> 64_usize.saturating_sub(length - offset);
            // A run may start inside a word, so 64 of its bits may fall into two words.
            let bits = u128::from(bits & mask) << (position % 64);
            words[(position + offset) / 64] |= bits as u64;
            words[(position + offset) / 64 + 1] = (bits >> 64) as u64;
        }
        position += length;
    })?;
    is_valid.then_some(words)
}

/// Whether levels of one bit start with a repeat of at least `count` ones.
pub(super) fn are_all_ones(mut bytes: &[u8], count: usize) -> bool {
    varint(&mut bytes).is_some_and(|header| header & 1 == 0 && header >> 1 >= count)
        && bytes.first() == Some(&1)
}

/// Takes a number of up to five bytes in LEB128 from the start of `bytes`.
#[inline]
pub(super) fn varint(bytes: &mut &[u8]) -> Option<usize> {
    if let Some((&short @ ..0x80, rest)) = bytes.split_first() {
        *bytes = rest;
        return Some(short.into());
    }
    let length = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?;
    Some(
        digits
            .iter()
            .rfold(0, |sum, &byte| sum << 7 | usize::from(byte & 0x7f)),
    )
}

/// The first eight bytes, with zeros for any that are missing.
#[inline]
fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(eight) => u64::from_le_bytes(*eight),
        None => bytes
            .iter()
            .rfold(0, |sum, &byte| sum << 8 | u64::from(byte)),
    }
}

/// Fills `groups` with packed numbers of `width` bits, by code that is compiled for that width.
fn unpack(bytes: &[u8], width: usize, groups: &mut [[u32; 8]]) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_groups::<$width>(bytes, groups),)*
                _ => groups.fill([0; 8]),
            }
        };
    }
    by_width!(
        1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
    );
}

fn unpack_groups<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; 8]]) {
    // Eight numbers take `WIDTH` bytes, and each is read as a word of eight.
    let unpack_eight = |window: &[u8; 40]| {
        std::array::from_fn(|index| {
            let word = u64::from_le_bytes(
                *window[index * WIDTH / 8..]
                    .first_chunk()
                    .expect("the window is wide enough"),
            );
            (word >> (index * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32
        })
    };
    for (index, group) in groups.iter_mut().enumerate() {
        let rest = &bytes[index * WIDTH..];
        *group = match rest.first_chunk() {
            Some(window) => unpack_eight(window),
            None => {
                let padded = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
                unpack_eight(&padded)
            }
        };
    }
}
