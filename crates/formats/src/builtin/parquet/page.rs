//! One data page of a flat column: its nulls, and where each row's value is.

use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::{
    basic::Encoding::{self, *},
    column::page::Page,
};

use super::{
    hybrid::{self, Hybrid},
    plain::{Layout, Plain},
};

/// `RANKS_IN_BYTE[byte][n]` is the number of set bits among the lowest `n` of `byte`.
static RANKS_IN_BYTE: [[u8; 9]; 256] = {
    let mut ranks = [[0; 9]; 256];
    let mut byte = 0;
    while byte < 256 {
        let mut bit = 0;
        while bit < 8 {
            ranks[byte][bit + 1] = ranks[byte][bit] + (byte >> bit & 1) as u8;
            bit += 1;
        }
        byte += 1;
    }
    ranks
};

/// A decompressed data page, whose values are decoded on demand.
pub(super) struct DataPage {
    pub nulls: Option<NullBuffer>,
    pub values: Values,
    rows: usize,
    /// The bits of `nulls`, in which a row that has a value is set.
    words: ScalarBuffer<u64>,
    /// For each of `words`, how many bits are set before it. Empty until it is needed.
    ranks: Vec<u32>,
    /// The result of [`all_keys`](Self::all_keys), once it has been asked for.
    all_keys: Option<ScalarBuffer<u32>>,
}

/// How a page stores the values of its rows that are not null.
pub(super) enum Values {
    /// Every row is null.
    None,
    Plain(Plain),
    /// Positions in the dictionary.
    Keys(Hybrid),
}

impl DataPage {
    /// Reads a page's levels, and finds its values. `None` if it is unusual or invalid.
    pub fn new(page: &Page, layout: &Layout, has_levels: bool) -> Option<Self> {
        let rows = page.num_values() as usize;
        let (levels, bytes) = levels_and_values(page, has_levels)?;
        let has_nulls = has_levels && !hybrid::are_all_ones(&levels, rows);
        let words = ScalarBuffer::from(if has_nulls {
            hybrid::bitmap(&levels, rows)?
        } else {
            Vec::new()
        });
        let nulls =
            has_nulls.then(|| NullBuffer::new(BooleanBuffer::new(words.inner().clone(), 0, rows)));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        if matches!(page, Page::DataPageV2 { num_nulls, .. } if *num_nulls as usize != rows - count)
        {
            return None;
        }

        let values = if count == 0 {
            Values::None
        } else {
            Values::new(page.encoding(), layout, bytes, count)?
        };
        Some(Self {
            nulls,
            values,
            rows,
            words,
            ranks: Vec::new(),
            all_keys: None,
        })
    }

    pub fn has_all_keys(&self) -> bool {
        self.all_keys.is_some()
    }

    /// The position of each row's value, among the page's or the dictionary's. A null row has an
    /// arbitrary position. `None` unless all are below `limit`.
    pub fn all_keys(&mut self, limit: usize) -> Option<&ScalarBuffer<u32>> {
        if self.all_keys.is_none() {
            let mut keys = match &self.values {
                Values::Keys(keys) => Some(keys.all()).filter(|keys| are_below(keys, limit))?,
                _ => (0..self.value_count() as u32).collect(),
            };
            if self.nulls.is_some() {
                keys = self.spread_over_rows(keys);
            }
            self.all_keys = Some(keys.into());
        }
        self.all_keys.as_ref()
    }

    /// Turns a key for each value into a key for each row. A null row gets the next value's key.
    fn spread_over_rows(&self, mut keys: Vec<u32>) -> Vec<u32> {
        // These keys are for the nulls after the last value.
        keys.extend([0; 8]);
        let mut rest = &keys[..];
        let groups = self.words.inner()[..self.rows.div_ceil(8)]
            .iter()
            .map(|&bits| {
                let next: &[u32; 8] = rest.first_chunk().expect("the keys are padded");
                let ranks = &RANKS_IN_BYTE[usize::from(bits)];
                rest = &rest[usize::from(ranks[8])..];
                std::array::from_fn(|row| next[usize::from(ranks[row]) % 8])
            });
        let mut spread = Vec::<[u32; 8]>::from_iter(groups).into_flattened();
        spread.truncate(self.rows);
        spread
    }

    /// What [`all_keys`](Self::all_keys) gives for a few `rows`, which count from `first`, without
    /// decoding the others.
    pub fn some_keys(&mut self, first: usize, rows: &[u32], limit: usize) -> Option<Vec<u32>> {
        let mut keys = Vec::from_iter(rows.iter().map(|&row| first as u32 + row));
        if self.nulls.is_some() {
            if self.ranks.is_empty() {
                self.ranks = ranks(&self.words);
            }
            // A row's value is preceded by one value for each earlier row that is not null.
            let last = self.value_count() as u32 - 1;
            for key in &mut keys {
                let word = *key as usize / 64;
                let below = !(u64::MAX << (*key % 64));
                *key = last.min(self.ranks[word] + (self.words[word] & below).count_ones());
            }
        }
        if let Values::Keys(all) = &self.values {
            all.pick(&mut keys);
        }
        are_below(&keys, limit).then_some(keys)
    }

    /// The number of rows that are not null.
    pub fn value_count(&self) -> usize {
        self.rows - self.nulls.as_ref().map_or(0, NullBuffer::null_count)
    }
}

impl Values {
    /// Finds `count` values in `bytes`. `None` if they are unusual or invalid.
    fn new(encoding: Encoding, layout: &Layout, bytes: Bytes, count: usize) -> Option<Self> {
        Some(match (encoding, &layout.data_type) {
            (PLAIN, DataType::Boolean) => Self::Keys(Hybrid::bits(bytes, count)?),
            (PLAIN, _) => Self::Plain(Plain::new(layout, bytes, count)?),
            // The runs follow their length, which takes four bytes.
            (RLE, DataType::Boolean) if bytes.len() >= 4 => {
                Self::Keys(Hybrid::new(bytes.slice(4..), 1, count)?)
            }
            (PLAIN_DICTIONARY | RLE_DICTIONARY, _) => {
                let width = usize::from(*bytes.first().filter(|width| **width <= 32)?);
                Self::Keys(Hybrid::new(bytes.slice(1..), width, count)?)
            }
            _ => return None,
        })
    }
}

/// For each of `words`, how many bits are set in those before it.
fn ranks(words: &[u64]) -> Vec<u32> {
    let mut ranks = Vec::with_capacity(words.len());
    let mut ones = 0;
    for word in words {
        ranks.push(ones);
        ones += word.count_ones();
    }
    ranks
}

/// Whether all `keys` are below `limit`. The loop has no early exit, so that it can be vectorised.
fn are_below(keys: &[u32], limit: usize) -> bool {
    let limit = u32::try_from(limit).unwrap_or(u32::MAX);
    let too_large = keys
        .iter()
        .fold(0, |count, &key| count + u32::from(key >= limit));
    too_large == 0
}

/// Splits a page's bytes into its definition levels and its values.
fn levels_and_values(page: &Page, has_levels: bool) -> Option<(Bytes, Bytes)> {
    let bytes = page.buffer();
    let levels = match *page {
        Page::DataPage { .. } if !has_levels => 0..0,
        Page::DataPage {
            def_level_encoding: RLE,
            ..
        } => 4..4 + u32::from_le_bytes(*bytes.first_chunk()?) as usize,
        Page::DataPageV2 {
            def_levels_byte_len: length,
            rep_levels_byte_len: 0,
            ..
        } => 0..length as usize,
        _ => return None,
    };
    (levels.end <= bytes.len()).then(|| (bytes.slice(levels.clone()), bytes.slice(levels.end..)))
}
