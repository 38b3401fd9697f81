//! The numbers of integer keys that lie close together, in an array that the keys index.

/// The widest range of keys that gets an array. A larger one would not stay in the cache.
const MAX_SPAN: u64 = 1 << 16;

/// An array may have so many places for each row of the first batch.
const PLACES_PER_ROW: u64 = 8;

/// Stands for the number of a key that has not come yet.
const UNSEEN: u32 = u32::MAX;

/// Remembers the numbers that a hash table has given to the keys of one range.
pub(super) struct DenseIds {
    first_key: u64,
    /// The number of each key from the first on. The length is a power of two.
    ids: Vec<u32>,
}

impl DenseIds {
    /// An array for the range of `keys` and some room on both sides, unless that is too wide.
    pub fn around(keys: &[u64]) -> Option<Self> {
        let min = keys.iter().map(|&key| key as i64).min()?;
        let max = keys.iter().map(|&key| key as i64).max()?;
        let span = max.abs_diff(min);
        if span >= MAX_SPAN.min(PLACES_PER_ROW * keys.len() as u64) {
            return None;
        }
        let length = (span + span / 2 + 256).next_power_of_two();
        Some(Self {
            first_key: (min as u64).wrapping_sub((length - span) / 2),
            ids: vec![UNSEEN; length as usize],
        })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.ids)
    }

    /// Whether all `keys` lie in the range.
    pub fn covers(&self, keys: &[u64]) -> bool {
        let bits = keys
            .iter()
            .fold(0, |bits, key| bits | key.wrapping_sub(self.first_key));
        bits < self.ids.len() as u64
    }

    /// Puts the number of each of `keys`, which it covers, in `ids`. `insert` numbers those that it has not
    /// seen.
    pub fn group(
        &mut self,
        keys: &[u64],
        ids: &mut Vec<usize>,
        insert: impl FnOnce(&[u64], &mut Vec<usize>),
    ) {
        let first_key = self.first_key;
        let place = |key: &u64| key.wrapping_sub(first_key) as usize;
        ids.clear();
        ids.extend(keys.iter().map(|key| self.ids[place(key)] as usize));
        if !ids.contains(&(UNSEEN as usize)) {
            return;
        }

        let rows: Vec<usize> = (0..keys.len())
            .filter(|&row| ids[row] == UNSEEN as usize)
            .collect();
        let unseen: Vec<u64> = rows.iter().map(|&row| keys[row]).collect();
        let mut their_ids = Vec::new();
        insert(&unseen, &mut their_ids);
        for (row, id) in rows.into_iter().zip(their_ids) {
            ids[row] = id;
            self.ids[place(&keys[row])] = id as u32;
        }
    }
}
