//! A hash table of rows of words, with open addressing.
//!
//! A slot holds the upper half of a key's hash, and the key's number plus one. The upper bits of
//! the hash also choose the slot, so growing moves slots in order and reads no key.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::RandomState;

pub(crate) const ABSENT: usize = usize::MAX;

const TAG: u64 = !0 << 32;
/// With few keys, a nearly empty table still fits the cache, and spares the branches that
/// collisions would miss.
const FEWEST_SLOTS: usize = 4096;
/// Past this many slots, a table no longer fits the processor's own cache.
const CACHED_SLOTS: usize = 1 << 15;
const TOUCHED_AT_ONCE: usize = 256;

pub(super) struct Slots {
    slots: Vec<u64>,
    keys: Vec<u64>,
    width: usize,
    hasher: RandomState,
    /// Whether every key so far is one word, and was greater than those before it. Such keys have
    /// no slots.
    is_ascending: bool,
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
        let slots = vec![0; (2 * expected).next_power_of_two().max(FEWEST_SLOTS)];
        Self {
            slots,
            keys: Vec::with_capacity(expected * width),
            width,
            hasher: RandomState::default(),
            is_ascending: false,
        }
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
    }

    pub fn clear(&mut self) {
        if !self.is_ascending {
            self.slots.fill(0);
        }
        self.keys.clear();
    }

    /// The same as [`insert`](Self::insert), and faster while keys come in order. It must not be
    /// mixed with `find`.
    pub fn group(&mut self, rows: &[u64], hashes: &mut Vec<u64>, ids: &mut Vec<usize>) {
        let Some(&first) = rows.first() else {
            return ids.clear();
        };
        let goes_on = self
            .keys
            .last()
            .is_none_or(|&last| self.is_ascending && last <= first);
        self.is_ascending &= !self.keys.is_empty();
        if self.width == 1 && goes_on && rows.is_sorted() {
            self.is_ascending = true;
            if self.keys.is_empty() {
                self.keys.push(first);
            }
            let mut id = self.keys.len() - 1;
            let mut last = self.keys[id];
            self.keys.resize(id + 1 + rows.len(), 0);
            ids.resize(rows.len(), 0);
            for (&key, own) in rows.iter().zip(ids) {
                id += usize::from(key != last);
                (self.keys[id], *own, last) = (key, id, key);
            }
            return self.keys.truncate(id + 1);
        }
        if std::mem::take(&mut self.is_ascending) {
            let earlier = std::mem::take(&mut self.keys);
            self.insert(&earlier, hashes, ids);
        }
        self.insert(rows, hashes, ids);
    }

    /// With the same numbers for the same keys, each of which ends in one more word, of zero.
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

    pub fn insert(&mut self, rows: &[u64], hashes: &mut Vec<u64>, ids: &mut Vec<usize>) {
        by_width!(self.insert_of(rows, hashes, ids));
    }

    pub fn find(&self, rows: &[u64], hashes: &mut Vec<u64>, ids: &mut Vec<usize>) {
        by_width!(self.find_of(rows, hashes, ids));
    }

    fn insert_of<const WIDTH: usize>(
        &mut self,
        rows: &[u64],
        hashes: &mut Vec<u64>,
        ids: &mut Vec<usize>,
    ) {
        let width = if WIDTH == 0 { self.width } else { WIDTH };
        ids.resize(rows.len() / width, 0);
        for (rows, ids) in rows
            .chunks(TOUCHED_AT_ONCE * width)
            .zip(ids.chunks_mut(TOUCHED_AT_ONCE))
        {
            let mut count = self.keys.len() / width;
            if 2 * count > self.slots.len() {
                self.grow();
            }
            self.hash(rows, width, hashes);
            for ((key, &hash), id) in rows.chunks_exact(width).zip(&*hashes).zip(ids) {
                *id = self.search(key, hash).unwrap_or_else(|free| {
                    self.keys.extend_from_slice(key);
                    count += 1;
                    self.slots[free] = hash & TAG | count as u64;
                    count - 1
                });
            }
        }
    }

    fn find_of<const WIDTH: usize>(
        &self,
        rows: &[u64],
        hashes: &mut Vec<u64>,
        ids: &mut Vec<usize>,
    ) {
        let width = if WIDTH == 0 { self.width } else { WIDTH };
        ids.clear();
        for rows in rows.chunks(TOUCHED_AT_ONCE * width) {
            self.hash(rows, width, hashes);
            ids.extend(
                rows.chunks_exact(width)
                    .zip(&*hashes)
                    .map(|(key, &hash)| self.search(key, hash).unwrap_or(ABSENT)),
            );
        }
    }

    /// It also reads what the searches will, in loops without branches, so that the misses of the
    /// cache overlap.
    #[inline(always)]
    fn hash(&self, rows: &[u64], width: usize, hashes: &mut Vec<u64>) {
        hashes.clear();
        hashes.extend(rows.chunks_exact(width).map(|key| {
            let mut hasher = self.hasher.build_hasher();
            key.iter().for_each(|&word| hasher.write_u64(word));
            hasher.finish()
        }));
        if self.slots.len() > CACHED_SLOTS && !self.keys.is_empty() {
            let key = |&hash: &u64| {
                let slot = self.slots[self.home(hash)];
                let id = std::hint::select_unpredictable((slot ^ hash) & TAG == 0, slot as u32, 0);
                self.keys[id.saturating_sub(1) as usize * width]
            };
            std::hint::black_box(hashes.iter().map(key).fold(0, |all, word| all ^ word));
        }
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        ((hash & TAG) >> (64 - self.slots.len().trailing_zeros())) as usize
    }

    /// The key's number, or the free slot where it belongs.
    #[inline(always)]
    fn search(&self, key: &[u64], hash: u64) -> Result<usize, usize> {
        let mut position = self.home(hash);
        loop {
            let slot = self.slots[position];
            if slot == 0 {
                return Err(position);
            }
            let id = slot as u32 as usize - 1;
            if (slot ^ hash) & TAG == 0
                && self.keys[id * key.len()..][..key.len()]
                    .iter()
                    .zip(key)
                    .fold(0, |all, (a, b)| all | a ^ b)
                    == 0
            {
                return Ok(id);
            }
            position = (position + 1) & (self.slots.len() - 1);
        }
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![0; self.slots.len() * if self.slots.len() < 1 << 18 { 4 } else { 2 }];
        for slot in std::mem::replace(&mut self.slots, larger)
            .into_iter()
            .filter(|&slot| slot != 0)
        {
            let mut position = self.home(slot);
            while self.slots[position] != 0 {
                position = (position + 1) & (self.slots.len() - 1);
            }
            self.slots[position] = slot;
        }
    }
}
