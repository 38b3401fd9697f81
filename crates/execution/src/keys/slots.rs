//! A hash table of rows of words, with open addressing.
//!
//! A slot holds the upper half of a key's hash, and the key's number plus one. The upper bits of
//! the hash also choose the slot, so growing moves slots in order and reads no key.

use std::{
    hash::{BuildHasher, Hasher},
    sync::atomic::Ordering::Relaxed,
};

use foldhash::quality::RandomState;

use super::{
    dense_ids::DenseIds,
    few_keys::{self, FewKeys},
};
use crate::team::{Team, shared_words};

/// Stands for the number of a key that is not in the table.
pub(crate) const ABSENT: usize = usize::MAX;

/// The bits of a slot that hold the upper half of a hash.
const TAG: u64 = !0 << 32;
/// With few keys, a nearly empty table still fits the cache, and spares the branches that
/// collisions would miss.
const MIN_SLOTS: usize = 4096;
/// Past this many slots, a table no longer fits the processor's own cache.
const CACHED_SLOTS: usize = 1 << 15;
/// How many rows are hashed, and have their slots prefetched, before any is searched for.
const PREFETCH_ROWS: usize = 256;

/// A hash table that numbers keys of `width` words, in the order in which they arrive.
pub(super) struct Slots {
    /// The slots, whose count is a power of two. A free slot is zero.
    slots: Vec<u64>,
    /// The words of all keys, in the order of their numbers.
    keys: Vec<u64>,
    width: usize,
    hasher: RandomState,
    /// Whether every key so far is one word, and was greater than those before it. Such keys have
    /// no slots.
    is_ascending: bool,
    /// How many keys have been [appended](Self::append).
    appended: usize,
    /// A shortcut to the numbers of keys of one word, if the first batch had them close together.
    dense_ids: Option<DenseIds>,
    /// A shortcut to the numbers of any keys, while they are few.
    few_keys: Option<FewKeys>,
}

/// Calls a method with the table's width as a constant, or with 0 if it is unusual.
macro_rules! by_width {
    ($table:ident.$method:ident $arguments:tt) => {
        match $table.width {
            1 => $table.$method::<1> $arguments,
            2 => $table.$method::<2> $arguments,
            3 => $table.$method::<3> $arguments,
            4 => $table.$method::<4> $arguments,
            _ => $table.$method::<0> $arguments,
        }
    };
}

impl Slots {
    pub fn new(width: usize, expected: usize) -> Self {
        let slots = vec![0; (2 * expected).next_power_of_two().max(MIN_SLOTS)];
        Self {
            slots,
            keys: Vec::with_capacity(expected * width),
            width,
            hasher: RandomState::default(),
            is_ascending: false,
            appended: 0,
            dense_ids: None,
            few_keys: None,
        }
    }

    /// A table of all `rows`, and the number of each. A key's number is the position of one of its rows,
    /// so that threads need not agree on the next.
    pub fn of_rows(rows: Vec<u64>, width: usize, team: &Team) -> (Self, Vec<u32>) {
        let count = rows.len() / width;
        let mut table = Self {
            keys: rows,
            ..Self::new(width, count)
        };
        let mut slots = std::mem::take(&mut table.slots);
        let length = slots.len();
        let shared = shared_words(&mut slots);
        let key_of = |row: usize| &table.keys[row * width..][..width];

        let insert = |row: usize, hash: u64| {
            let mut position = home(hash, length);
            let own = hash & TAG | (row as u64 + 1);
            while let Err(slot) = shared[position].compare_exchange(0, own, Relaxed, Relaxed) {
                let id = slot as u32 - 1;
                if (slot ^ hash) & TAG == 0 && key_of(id as usize) == key_of(row) {
                    return id;
                }
                position = (position + 1) & (length - 1);
            }
            row as u32
        };
        let mut ids = vec![0; count];
        team.fill(&mut ids, |range, ids| {
            let mut hashes = Vec::new();
            for (start, ids) in range
                .step_by(PREFETCH_ROWS)
                .zip(ids.chunks_mut(PREFETCH_ROWS))
            {
                table.hash(
                    &table.keys[start * width..][..ids.len() * width],
                    width,
                    &mut hashes,
                );
                // Reading the slots first lets their cache misses overlap.
                let slot_of = |&hash: &u64| shared[home(hash, length)].load(Relaxed);
                std::hint::black_box(hashes.iter().map(slot_of).fold(0, |all, slot| all ^ slot));
                for ((row, &hash), id) in (start..).zip(&hashes).zip(ids) {
                    *id = insert(row, hash);
                }
            }
        });
        table.slots = slots;
        (table, ids)
    }

    pub fn len(&self) -> usize {
        self.keys.len() / self.width
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn keys(&self) -> &[u64] {
        &self.keys
    }

    pub fn bytes(&self) -> usize {
        8 * (self.slots.len() + self.keys.capacity())
            + self.dense_ids.as_ref().map_or(0, DenseIds::bytes)
            + self.few_keys.as_ref().map_or(0, FewKeys::bytes)
    }

    pub fn clear(&mut self) {
        if !self.is_ascending {
            self.slots.fill(0);
        }
        self.keys.clear();
        self.appended = 0;
        self.dense_ids = None;
        self.few_keys = None;
    }

    /// Does what [`Self::insert`] does, and is faster while keys come in order. It must not be
    /// mixed with [`Self::find`].
    pub fn group(&mut self, rows: &[u64], hashes: &mut Vec<u64>, ids: &mut Vec<usize>) {
        let Some(&first) = rows.first() else {
            ids.clear();
            return;
        };
        let continues_ascent = self
            .keys
            .last()
            .is_none_or(|&last| self.is_ascending && last <= first);
        if self.keys.is_empty() {
            self.is_ascending = false;
        }
        if self.width == 1 && continues_ascent && rows.is_sorted() {
            self.is_ascending = true;
            if self.keys.is_empty() {
                self.keys.push(first);
            }
            self.group_ascending(rows, ids);
            return;
        }

        if self.is_ascending {
            // The ascent has ended, so the keys so far need slots.
            self.is_ascending = false;
            let earlier = std::mem::take(&mut self.keys);
            self.insert(&earlier, hashes, ids);
        }

        if self.width == 1 && self.keys.is_empty() {
            self.dense_ids = DenseIds::around(rows);
        }
        match self.dense_ids.take() {
            Some(mut dense_ids) if dense_ids.covers(rows) => {
                dense_ids.group(rows, ids, |unknown, their_ids| {
                    self.insert(unknown, hashes, their_ids)
                });
                self.dense_ids = Some(dense_ids);
            }
            _ => by_width!(self.group_with_width(rows, hashes, ids)),
        }
    }

    /// Does what [`Self::insert`] does, and is faster while the table has few keys of `WIDTH` words.
    fn group_with_width<const WIDTH: usize>(
        &mut self,
        rows: &[u64],
        hashes: &mut Vec<u64>,
        ids: &mut Vec<usize>,
    ) {
        if WIDTH == 0 || !(1..=few_keys::MAX_KEYS).contains(&self.len()) {
            return self.insert(rows, hashes, ids);
        }
        let mut few_keys = self.few_keys.take().unwrap_or_else(FewKeys::new);
        let unknown = few_keys.find::<WIDTH>(&self.keys, rows, ids);

        let key_of = |row: usize| &rows[row * WIDTH..][..WIDTH];
        let unknown_keys: Vec<u64> = unknown
            .iter()
            .flat_map(|&row| key_of(row))
            .copied()
            .collect();
        let mut their_ids = Vec::new();
        self.insert(&unknown_keys, hashes, &mut their_ids);
        for (row, id) in unknown.into_iter().zip(their_ids) {
            ids[row] = id;
            few_keys.remember(key_of(row), id);
        }
        self.few_keys = Some(few_keys);
    }

    /// Numbers sorted keys of one word, without hashing or branching. The table has a key already,
    /// and none of `rows` is less than its last.
    #[inline]
    fn group_ascending(&mut self, rows: &[u64], ids: &mut Vec<usize>) {
        let mut id = self.keys.len() - 1;
        let mut last = self.keys[id];
        self.keys.resize(id + 1 + rows.len(), 0);
        ids.resize(rows.len(), 0);
        for (&key, row_id) in rows.iter().zip(ids) {
            id += usize::from(key != last);
            self.keys[id] = key;
            *row_id = id;
            last = key;
        }
        self.keys.truncate(id + 1);
    }

    /// Gives a new `key` the next number, and no slot. The caller must never search for it.
    #[inline]
    pub fn append(&mut self, key: &[u64]) -> usize {
        self.keys.extend_from_slice(key);
        self.appended += 1;
        self.len() - 1
    }

    /// A copy of the table in which each key keeps its number, and ends in one more word, of zero.
    pub fn widened(&self) -> Self {
        let rows: Vec<u64> = self
            .keys
            .chunks_exact(self.width)
            .flat_map(|key| key.iter().copied().chain([0]))
            .collect();
        let mut wider = Self::new(self.width + 1, self.len());
        wider.insert(&rows, &mut Vec::new(), &mut Vec::new());
        wider
    }

    /// Adds the keys that are new, and puts each row's number in `ids`. `hashes` is scratch space.
    pub fn insert(&mut self, rows: &[u64], hashes: &mut Vec<u64>, ids: &mut Vec<usize>) {
        by_width!(self.insert_with_width(rows, hashes, ids));
    }

    /// Puts each row's number in `ids`, or [`ABSENT`]. `hashes` is scratch space.
    pub fn find(&self, rows: &[u64], hashes: &mut Vec<u64>, ids: &mut Vec<usize>) {
        by_width!(self.find_with_width(rows, hashes, ids));
    }

    /// The body of [`Self::insert`], compiled for keys of `WIDTH` words, or of any width if that is
    /// 0.
    fn insert_with_width<const WIDTH: usize>(
        &mut self,
        rows: &[u64],
        hashes: &mut Vec<u64>,
        ids: &mut Vec<usize>,
    ) {
        let width = if WIDTH == 0 { self.width } else { WIDTH };
        ids.resize(rows.len() / width, 0);
        for (rows, ids) in rows
            .chunks(PREFETCH_ROWS * width)
            .zip(ids.chunks_mut(PREFETCH_ROWS))
        {
            let mut count = self.keys.len() / width;
            if 2 * (count - self.appended) > self.slots.len() {
                self.grow();
            }
            self.hash(rows, width, hashes);
            for ((key, &hash), id) in rows.chunks_exact(width).zip(&*hashes).zip(ids) {
                *id = match self.search(key, hash) {
                    Ok(id) => id,
                    Err(free_slot) => {
                        self.keys.extend_from_slice(key);
                        count += 1;
                        self.slots[free_slot] = hash & TAG | count as u64;
                        count - 1
                    }
                };
            }
        }
    }

    /// The body of [`Self::find`], compiled for keys of `WIDTH` words, or of any width if that is
    /// 0.
    fn find_with_width<const WIDTH: usize>(
        &self,
        rows: &[u64],
        hashes: &mut Vec<u64>,
        ids: &mut Vec<usize>,
    ) {
        let width = if WIDTH == 0 { self.width } else { WIDTH };
        ids.clear();
        for rows in rows.chunks(PREFETCH_ROWS * width) {
            self.hash(rows, width, hashes);
            ids.extend(
                rows.chunks_exact(width)
                    .zip(&*hashes)
                    .map(|(key, &hash)| self.search(key, hash).unwrap_or(ABSENT)),
            );
        }
    }

    /// Puts the hash of each row in `hashes`.
    ///
    /// For a large table this also reads what the searches will read, in loops without branches, so
    /// that the cache misses overlap.
    #[inline(always)]
    fn hash(&self, rows: &[u64], width: usize, hashes: &mut Vec<u64>) {
        hashes.resize(rows.len() / width, 0);
        for (key, hash) in rows.chunks_exact(width).zip(hashes.iter_mut()) {
            let mut hasher = self.hasher.build_hasher();
            for &word in key {
                hasher.write_u64(word);
            }
            *hash = hasher.finish();
        }

        if self.slots.len() > CACHED_SLOTS && !self.keys.is_empty() {
            let read_key = |&hash: &u64| {
                let slot = self.slots[home(hash, self.slots.len())];
                let id = std::hint::select_unpredictable((slot ^ hash) & TAG == 0, slot as u32, 0);
                self.keys[id.saturating_sub(1) as usize * width]
            };
            // Using the words keeps the compiler from removing the reads.
            let combined = hashes.iter().map(read_key).fold(0, |all, word| all ^ word);
            std::hint::black_box(combined);
        }
    }

    /// The key's number, or the free slot where it belongs.
    #[inline(always)]
    fn search(&self, key: &[u64], hash: u64) -> Result<usize, usize> {
        let mut position = home(hash, self.slots.len());
        loop {
            let slot = self.slots[position];
            if slot == 0 {
                return Err(position);
            }
            let id = slot as u32 as usize - 1;
            if (slot ^ hash) & TAG == 0 {
                let stored = &self.keys[id * key.len()..][..key.len()];
                let differing_bits = stored
                    .iter()
                    .zip(key)
                    .fold(0, |bits, (a, b)| bits | (a ^ b));
                if differing_bits == 0 {
                    return Ok(id);
                }
            }
            position = (position + 1) & (self.slots.len() - 1);
        }
    }

    #[cold]
    fn grow(&mut self) {
        let factor = if self.slots.len() < 1 << 18 { 4 } else { 2 };
        let larger = vec![0; self.slots.len() * factor];
        let old_slots = std::mem::replace(&mut self.slots, larger);
        for slot in old_slots.into_iter().filter(|&slot| slot != 0) {
            let mut position = home(slot, self.slots.len());
            while self.slots[position] != 0 {
                position = (position + 1) & (self.slots.len() - 1);
            }
            self.slots[position] = slot;
        }
    }
}

/// The one of so many `slots` at which the search for `hash` starts.
#[inline(always)]
fn home(hash: u64, slots: usize) -> usize {
    ((hash & TAG) >> (64 - slots.trailing_zeros())) as usize
}
