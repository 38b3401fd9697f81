//! One data page of a flat column: its nulls, and where each row's value is.

use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::{basic::Encoding::*, column::page::Page};

use super::{
    hybrid::{self, Hybrid},
    plain::{Layout, Plain},
};

pub(super) struct DataPage {
    pub nulls: Option<NullBuffer>,
    pub values: Values,
    rows: usize,
    /// The same bits as `nulls`, and once they are needed, how many are set before each word.
    words: ScalarBuffer<u64>,
    ranks: Vec<u32>,
    all_keys: Option<ScalarBuffer<u32>>,
}

pub(super) enum Values {
    /// Every row is null.
    None,
    Plain(Plain),
    /// Positions in the dictionary.
    Keys(Hybrid),
}

impl DataPage {
    /// `None` if it is unusual or invalid.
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
        let values = match (page.encoding(), &layout.data_type) {
            _ if count == 0 => Values::None,
            (PLAIN, DataType::Boolean) => Values::Keys(Hybrid::bits(bytes, count)?),
            (PLAIN, _) => Values::Plain(Plain::new(layout, bytes, count)?),
            (RLE, DataType::Boolean) if bytes.len() >= 4 => {
                Values::Keys(Hybrid::new(bytes.slice(4..), 1, count)?)
            }
            (PLAIN_DICTIONARY | RLE_DICTIONARY, _) => {
                let width = usize::from(*bytes.first().filter(|width| **width <= 32)?);
                Values::Keys(Hybrid::new(bytes.slice(1..), width, count)?)
            }
            _ => return None,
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

    /// The position of each row's value, among the page's or the dictionary's. A null has that of
    /// any value. `None` unless all are below `limit`.
    pub fn all_keys(&mut self, limit: usize) -> Option<&ScalarBuffer<u32>> {
        if self.all_keys.is_none() {
            let mut keys = match &self.values {
                Values::Keys(keys) => Some(keys.all()).filter(|keys| are_below(keys, limit))?,
                _ => (0..self.count() as u32).collect(),
            };
            if self.nulls.is_some() {
                keys.push(0);
                let mut spread = vec![0; self.rows];
                let mut next = 0;
                for (rows, word) in spread.chunks_mut(64).zip(self.words.iter()) {
                    for (bit, row) in rows.iter_mut().enumerate() {
                        *row = keys[next];
                        next += (word >> bit & 1) as usize;
                    }
                }
                keys = spread;
            }
            self.all_keys = Some(keys.into());
        }
        self.all_keys.as_ref()
    }

    /// The same for a few rows, each after `first`, without decoding the others.
    pub fn some_keys(&mut self, first: usize, rows: &[u32], limit: usize) -> Option<Vec<u32>> {
        let mut keys = Vec::from_iter(rows.iter().map(|&row| first as u32 + row));
        if self.nulls.is_some() {
            if self.ranks.is_empty() {
                let before = |sum: &mut u32, word: &u64| {
                    Some(std::mem::replace(sum, *sum + word.count_ones()))
                };
                self.ranks = self.words.iter().scan(0, before).collect();
            }
            let last = self.count() as u32 - 1;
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

    /// Of its values.
    pub fn count(&self) -> usize {
        self.rows - self.nulls.as_ref().map_or(0, NullBuffer::null_count)
    }
}

fn are_below(keys: &[u32], limit: usize) -> bool {
    let limit = u32::try_from(limit).unwrap_or(u32::MAX);
    keys.iter()
        .fold(0, |count, &key| count + u32::from(key >= limit))
        == 0
}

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
