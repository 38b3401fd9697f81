//! Parquet's mix of repeats and packed bits, in which dictionary keys and definition levels are
//! stored.

use bytes::Bytes;

/// Numbers that can be decoded all together, or a few by their positions.
pub(super) struct Hybrid {
    bytes: Bytes,
    width: usize,
    /// Each with the position of its first number and of the one after its last.
    runs: Vec<(u32, u32, Run)>,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// From this byte on.
    Packed(usize),
}

/// Visits the runs of the first `count` numbers of `width` bits, each with its length. `None` if
/// `bytes` has fewer.
#[inline(always)]
fn for_each_run(
    all: &[u8],
    width: usize,
    mut count: usize,
    mut visit: impl FnMut(usize, Run),
) -> Option<()> {
    let mut bytes = all;
    while count > 0 {
        let header = varint(&mut bytes)?;
        let length = count.min(if header & 1 == 0 {
            header >> 1
        } else {
            (header >> 1) * 8
        });
        if header & 1 == 0 {
            let number = bytes.split_off(..width.div_ceil(8))?;
            visit(
                length,
                Run::Repeated(
                    number
                        .iter()
                        .rfold(0, |sum, &byte| sum << 8 | u32::from(byte)),
                ),
            );
        } else {
            // Some writers leave the padding out of the last group of eight. A run that lacks more
            // is damaged.
            let claimed = (header >> 1) * 8;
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
    /// `width` is at most 32.
    pub fn new(bytes: Bytes, width: usize, count: usize) -> Option<Self> {
        let mut runs = Vec::new();
        let mut end = 0;
        for_each_run(&bytes, width, count, |length, run| {
            runs.push((end, end + length as u32, run));
            end += length as u32;
        })?;
        Some(Self { bytes, width, runs })
    }

    /// Bits with no header before them.
    pub fn bits(bytes: Bytes, count: usize) -> Option<Self> {
        (count <= bytes.len() * 8).then(|| Self {
            bytes,
            width: 1,
            runs: vec![(0, count as u32, Run::Packed(0))],
        })
    }

    pub fn all(&self) -> Vec<u32> {
        let count = self.runs.last().map_or(0, |run| run.1 as usize);
        let mut numbers = vec![0; count + 8];
        for &(start, end, run) in &self.runs {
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

    /// Puts its number in the place of each of these positions, which ascend.
    pub fn pick(&self, positions: &mut [u32]) {
        let mut current = self
            .runs
            .partition_point(|run| positions.first().is_some_and(|&first| run.1 <= first));
        for position in positions {
            while self.runs[current].1 <= *position {
                current += 1;
            }
            *position = match self.runs[current] {
                (_, _, Run::Repeated(number)) => number,
                (start, _, Run::Packed(at)) => {
                    let bit = (*position - start) as usize * self.width;
                    (word(&self.bytes[at + bit / 8..]) >> (bit % 8) & ((1 << self.width) - 1))
                        as u32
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
        for done in (0..length).step_by(64) {
            let bits = match run {
                Run::Repeated(level) => u64::from(level).wrapping_neg(),
                Run::Packed(at) => word(&bytes[at + done / 8..]),
            };
            let bits = u128::from(bits & u64::MAX >> 64_usize.saturating_sub(length - done))
                << (position % 64);
            words[(position + done) / 64] |= bits as u64;
            words[(position + done) / 64 + 1] = (bits >> 64) as u64;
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

#[inline]
fn varint(bytes: &mut &[u8]) -> Option<usize> {
    if let Some((&short @ ..0x80, rest)) = bytes.split_first() {
        *bytes = rest;
        return Some(short.into());
    }
    let length = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
    Some(
        bytes
            .split_off(..length)?
            .iter()
            .rfold(0, |sum, &byte| sum << 7 | usize::from(byte & 0x7f)),
    )
}

/// The first eight bytes, with zeros for any that are missing.
#[inline]
fn word(bytes: &[u8]) -> u64 {
    let short = || {
        bytes
            .iter()
            .rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    bytes
        .first_chunk()
        .map_or_else(short, |eight| u64::from_le_bytes(*eight))
}

fn unpack(bytes: &[u8], width: usize, groups: &mut [[u32; 8]]) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_groups::<$width>(bytes, groups),)*
                _ => groups.fill([0; 8]),
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
}

fn unpack_groups<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; 8]]) {
    // Eight numbers take `WIDTH` bytes, and each is read as a word of eight.
    let eight = |window: &[u8; 40]| {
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
            Some(window) => eight(window),
            None => eight(&std::array::from_fn(|at| {
                rest.get(at).copied().unwrap_or(0)
            })),
        };
    }
}
