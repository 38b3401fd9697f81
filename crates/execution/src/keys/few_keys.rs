//! The numbers of a table's keys while it has few, in a cache that is quicker than its slots.

/// A table with more keys than this would have too many that share a place.
pub(super) const MAX_KEYS: usize = 1024;

/// The cache has two to the power of this many places.
const PLACE_BITS: u32 = 14;

/// Remembers the numbers that a hash table has given to keys. Each key has one place, which a quick hash
/// chooses. If two keys share a place, one of them is left to the table each time.
pub(super) struct FewKeys {
    /// The number of the latest key that had each place.
    ids: Box<[u16; 1 << PLACE_BITS]>,
}

impl FewKeys {
    pub fn new() -> Self {
        Self {
            ids: Box::new([0; _]),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.ids)
    }

    /// Puts the number of each of `rows` in `ids`, and gives those rows whose number it could not tell.
    /// `keys` are the table's, of which there must be some.
    pub fn find<const WIDTH: usize>(
        &self,
        keys: &[u64],
        rows: &[u64],
        ids: &mut Vec<usize>,
    ) -> Vec<usize> {
        let (keys, _) = keys.as_chunks::<WIDTH>();
        let (rows, _) = rows.as_chunks::<WIDTH>();
        let mut unknown = Vec::new();
        ids.resize(rows.len(), 0);
        for (row, (key, id)) in rows.iter().zip(ids).enumerate() {
            *id = usize::from(self.ids[place(key)]);
            if keys[*id] != *key {
                unknown.push(row);
            }
        }
        unknown
    }

    /// Gives the place of `key` to its number `id`.
    pub fn remember(&mut self, key: &[u64], id: usize) {
        if let Ok(id) = u16::try_from(id) {
            self.ids[place(key)] = id;
        }
    }
}

#[inline(always)]
fn place(key: &[u64]) -> usize {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let hash = key.iter().fold(0, |hash: u64, word| {
        (hash.rotate_left(29) ^ word).wrapping_mul(ODD)
    });
    (hash >> (64 - PLACE_BITS)) as usize
}
