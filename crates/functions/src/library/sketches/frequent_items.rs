//! The sketch of frequent items, after Misra and Gries, in the binary form of Apache DataSketches with
//! Spark's count of nulls after it.
//!
//! It counts items in a hash table. When the table is full, the median count is taken off every count,
//! and the items that have none left are dropped. The table is laid out as Java's is, so that items with
//! equal counts tend to come in Spark's order. The `datasketches` crate has another hash.

use std::{cmp::Reverse, mem};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{damaged, take};
use crate::library::fold::Checked;

const FAMILY: u8 = 10;
const IS_EMPTY: u8 = 0b101;
const MIN_LG_SLOTS: u8 = 3;
const MAX_LG_SLOTS: u8 = 21;
/// The median is that of so many counts.
const SAMPLE_SIZE: usize = 1024;

/// How the items of one type are stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Layout {
    /// A bit for each item.
    Boolean,
    /// A byte that tells the type, and then so many bytes.
    Tagged { tag: u8, width: usize },
    /// Eight bytes.
    Word,
    /// A length, and then so many bytes.
    Counted,
}

/// An item's bytes, without a tag or a length.
pub(super) type Item = SmallVec<[u8; 16]>;

#[derive(Clone, Default)]
struct Slot {
    item: Item,
    /// This is 0 in a free slot.
    count: u64,
}

pub(super) struct FrequentItems {
    layout: Layout,
    max_lg_slots: u8,
    slots: Vec<Slot>,
    used: usize,
    /// The bytes of the items that are too long to lie in their slots.
    long_bytes: usize,
    /// The number of values in the input, without the nulls.
    total: u64,
    /// What has been taken off every count, and so the most by which one may be too low.
    offset: u64,
    pub nulls: u64,
}

impl FrequentItems {
    /// A sketch that counts exactly until it has met more than `tracked` different items.
    pub fn new(layout: Layout, tracked: usize) -> Self {
        let slots = (tracked * 4).div_ceil(3).next_power_of_two();
        Self {
            layout,
            max_lg_slots: (slots.ilog2() as u8).max(MIN_LG_SLOTS),
            slots: vec![Slot::default(); 1 << MIN_LG_SLOTS],
            used: 0,
            long_bytes: 0,
            total: 0,
            offset: 0,
            nulls: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.slots.len() * size_of::<Slot>() + self.long_bytes
    }

    pub fn add(&mut self, item: &[u8], count: u64) {
        self.total += count;
        self.put(item, count);
        if self.used <= self.slots.len() * 3 / 4 {
            return;
        }
        if self.slots.len() < 1 << self.max_lg_slots {
            return self.rebuild(self.slots.len() * 2, 0);
        }
        let sample_size = SAMPLE_SIZE.min(self.used - 1);
        let counts = self.used_slots().map(|slot| slot.count);
        let mut sample: Vec<u64> = counts.take(sample_size).collect();
        let median = *sample.select_nth_unstable(sample_size / 2).1;
        self.offset += median;
        self.rebuild(self.slots.len(), median);
    }

    pub fn merge(&mut self, other: &Self) -> Checked {
        let sum = |own: u64, others: u64| {
            let sum = own.checked_add(others).filter(|sum| *sum < 1 << 62);
            sum.ok_or("overflow: the sketches stand for too many values")
        };
        let total = sum(self.total, other.total)?;
        self.nulls = sum(self.nulls, other.nulls)?;
        self.offset = sum(self.offset, other.offset)?;
        for slot in other.scattered_slots() {
            self.add(&slot.item, slot.count);
        }
        self.total = total;
        Ok(())
    }

    /// The `k` most frequent items with their estimated counts, where `None` is the null. An item is left
    /// out if a dropped one may have been more frequent.
    pub fn top(&self, k: usize) -> Vec<(Option<&[u8]>, u64)> {
        let mut found = Vec::new();
        for slot in self.scattered_slots() {
            if slot.count >= self.offset {
                found.push((Some(&slot.item[..]), slot.count + self.offset));
            }
        }
        if self.nulls > 0 {
            found.push((None, self.nulls));
        }
        found.sort_by_key(|&(_, count)| Reverse(count));
        found.truncate(k);
        found
    }

    fn used_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| slot.count > 0)
    }

    /// The used slots in long strides, so that they do not pile up in another table.
    fn scattered_slots(&self) -> impl Iterator<Item = &Slot> {
        const INVERSE_GOLDEN_RATIO: f64 = 0.618_033_988_749_894_9;
        let length = self.slots.len();
        let stride = (length as f64 * INVERSE_GOLDEN_RATIO) as usize | 1;
        let slots = (0..length).map(move |step| &self.slots[step * stride % length]);
        slots.filter(|slot| slot.count > 0)
    }

    fn put(&mut self, item: &[u8], count: u64) {
        let mask = self.slots.len() - 1;
        let mut position = scrambled(self.hash_code(item)) & mask;
        while self.slots[position].count > 0 && self.slots[position].item[..] != *item {
            position = (position + 1) & mask;
        }
        let slot = &mut self.slots[position];
        if slot.count == 0 {
            slot.item = Item::from_slice(item);
            self.used += 1;
            if slot.item.spilled() {
                self.long_bytes += item.len();
            }
        }
        slot.count += count;
    }

    /// Moves the items to a table of `length` slots, with `loss` taken off each count.
    fn rebuild(&mut self, length: usize, loss: u64) {
        self.used = 0;
        self.long_bytes = 0;
        for slot in mem::replace(&mut self.slots, vec![Slot::default(); length]) {
            if slot.count > loss {
                self.put(&slot.item, slot.count - loss);
            }
        }
    }

    /// Java's `hashCode` of an item. For text that holds only if it is ASCII.
    fn hash_code(&self, item: &[u8]) -> i32 {
        match self.layout {
            Layout::Boolean if item == [1] => 1231,
            Layout::Boolean => 1237,
            Layout::Tagged { .. } => signed(item) as i32,
            Layout::Word => {
                let word = signed(item);
                (word ^ (word >> 32)) as i32
            }
            Layout::Counted => item.iter().fold(0, |hash: i32, &byte| {
                hash.wrapping_mul(31).wrapping_add(byte.into())
            }),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let is_empty = self.total == 0;
        let (header_words, flags) = if is_empty { (1, IS_EMPTY) } else { (4, 0) };
        let lg_slots = self.slots.len().ilog2() as u8;
        let mut bytes = vec![
            header_words,
            1,
            FAMILY,
            self.max_lg_slots,
            lg_slots,
            flags,
            0,
            0,
        ];
        if !is_empty {
            let counts = self.used_slots().map(|slot| slot.count);
            for word in [self.used as u64, self.total, self.offset]
                .into_iter()
                .chain(counts)
            {
                bytes.extend(word.to_le_bytes());
            }
        }
        for (position, Slot { item, .. }) in self.used_slots().enumerate() {
            match self.layout {
                Layout::Boolean if position > 0 => {
                    // There are only two booleans, so they share one byte.
                    let last = bytes.len() - 1;
                    bytes[last] |= item[0] << position;
                    continue;
                }
                Layout::Tagged { tag, .. } => bytes.push(tag),
                Layout::Counted => bytes.extend((item.len() as u32).to_le_bytes()),
                Layout::Boolean | Layout::Word => {}
            }
            bytes.extend_from_slice(item);
        }
        bytes.extend(self.nulls.to_be_bytes());
        bytes
    }

    pub fn decode(mut bytes: &[u8], layout: Layout) -> Checked<Self> {
        Self::take(&mut bytes, layout).map_err(|why| damaged("approx_top_k", why))
    }

    fn take(rest: &mut &[u8], layout: Layout) -> Checked<Self> {
        let take_word = |rest: &mut &[u8]| take(rest).map(u64::from_le_bytes);
        let [_, version, family, max_lg_slots, lg_slots, flags, _, _] = take(rest)?;
        let has_sizes = [MIN_LG_SLOTS, lg_slots, max_lg_slots, MAX_LG_SLOTS].is_sorted();
        if version != 1 || family != FAMILY || !has_sizes {
            return Err("their header is of another kind".into());
        }
        let mut sketch = Self::new(layout, 0);
        sketch.max_lg_slots = max_lg_slots;
        if flags & IS_EMPTY == 0 {
            let used = take_word(rest)?;
            sketch.total = take_word(rest)?;
            sketch.offset = take_word(rest)?;
            let mut counts = Vec::new();
            for _ in 0..used {
                counts.push(take_word(rest)?);
            }
            let counted: u128 = counts.iter().map(|&count| u128::from(count)).sum();
            let fits_total = counted + u128::from(sketch.offset) <= u128::from(sketch.total);
            let fits_table = used <= (1 << lg_slots) * 3 / 4;
            if !fits_total || !fits_table || counts.contains(&0) || sketch.total >= 1 << 62 {
                return Err("their counts do not add up".into());
            }
            sketch.rebuild(1 << lg_slots, 0);
            sketch.take_items(rest, &counts)?;
        }
        sketch.nulls = u64::from_be_bytes(take(rest)?);
        if !rest.is_empty() {
            return Err("their items have another type".into());
        }
        Ok(sketch)
    }

    /// Takes an item for each of the `counts`.
    fn take_items(&mut self, rest: &mut &[u8], counts: &[u64]) -> Checked {
        let mut bits = 0;
        for (position, &count) in counts.iter().enumerate() {
            let width = match self.layout {
                Layout::Boolean => {
                    if position % 8 == 0 {
                        [bits] = take(rest)?;
                    }
                    self.put(&[bits >> (position % 8) & 1], count);
                    continue;
                }
                Layout::Tagged { tag, width } if take(rest)? == [tag] => width,
                Layout::Tagged { .. } => return Err("their items have another type".into()),
                Layout::Word => 8,
                Layout::Counted => u32::from_le_bytes(take(rest)?) as usize,
            };
            self.put(rest.split_off(..width).ok_or("they end too soon")?, count);
        }
        Ok(())
    }
}

/// The signed integer that from one to eight bytes store, with the lowest first.
pub(super) fn signed(bytes: &[u8]) -> i64 {
    let mut word = [0; 8];
    word[8 - bytes.len()..].copy_from_slice(bytes);
    i64::from_le_bytes(word) >> (64 - 8 * bytes.len())
}

/// The last step of MurmurHash3, which spreads the bits of a hash code.
fn scrambled(hash_code: i32) -> usize {
    let mut bits = i64::from(hash_code) as u64;
    for factor in [0xff51_afd7_ed55_8ccd, 0xc4ce_b9fe_1a85_ec53] {
        bits = (bits ^ (bits >> 33)).wrapping_mul(factor);
    }
    (bits ^ (bits >> 33)) as usize
}
