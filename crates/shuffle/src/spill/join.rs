//! A hash join of any size and skew. The right side fills a table, and the left streams past it.
//!
//! If the right side outgrows the table, both are spilled into buckets by hash, and each bucket is
//! joined alone. A bucket that hashing does not shrink holds a hot key. Its right side is loaded a
//! piece at a time, and its left side is read again for each piece. So no key's values ever need to
//! fit in memory.

use std::{hash::Hash, mem, sync::Arc, vec};

use hashbrown::{HashTable, hash_table::Entry};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    BUCKETS, CHUNK, MAX_LEVEL, Spill, SpillWriter,
    meter::Meter,
    table::{table_bytes, table_hash},
};
use crate::{Error, budget::Reservation, codec::heap_size, resources::Resources};

/// One side of a join, in chunks.
type Input<T, E> = Box<dyn Iterator<Item = Result<Vec<T>, E>> + Send>;

/// The end of a key's chain of values.
const END: usize = usize::MAX;

/// A join in progress, which gives chunks of joined records in no fixed order.
pub struct HashJoin<K, L, R, E, F> {
    resources: Arc<Resources>,
    /// Makes a joined value of each match, of each left value without one, and, if `keeps_right`,
    /// of each right value without one.
    emit: F,
    keeps_right: bool,
    /// The spilled buckets that are still to be joined.
    buckets: Vec<Bucket>,
    pass: Option<Pass<K, L, R, E>>,
}

/// The records of both sides whose keys were spilled to the bucket `number`.
#[derive(Clone)]
struct Bucket {
    left: Spill,
    right: Spill,
    number: usize,
    /// How often these records have been spilled.
    level: u32,
}

/// A bucket, and the part of its right side that is still to be loaded.
struct Remainder<K, R, E> {
    bucket: Bucket,
    right: Input<(K, R), E>,
}

/// One piece of the right side, with the left side on its way past.
struct Pass<K, L, R, E> {
    piece: Piece<K, R>,
    left: Input<(K, L), E>,
    /// What is left of the current chunk of the left side.
    chunk: vec::IntoIter<(K, L)>,
    /// The record whose chain has been joined only in part.
    current: Option<Cursor<K, L>>,
    /// The keys still to check for having had no match, once the left side has ended.
    unmatched: Option<hashbrown::hash_table::IntoIter<Chain<K>>>,
    /// What follows this piece, unless it is the last of its bucket.
    remainder: Option<Remainder<K, R, E>>,
    /// Which left records have had a match, by their position. It is filled only if the bucket has
    /// several pieces.
    matched: Vec<bool>,
    /// How many left records this pass has seen.
    seen: usize,
}

/// A record that goes out once for each value in a chain, and its place in that chain.
struct Cursor<K, L> {
    key: K,
    /// `None` if the chain has had no match.
    left: Option<L>,
    /// The position of the next right value, or [`END`] if the left value has no match.
    position: usize,
}

/// As much of the right side as fits in memory. Each key's values form a chain, from the last back
/// to the first.
struct Piece<K, R> {
    keys: HashTable<Chain<K>>,
    values: Vec<Link<R>>,
    /// Whether the right side is known to end with this piece.
    is_last: bool,
    _reservation: Reservation,
}

/// One value in a key's chain.
struct Link<R> {
    value: R,
    /// The position of the key's previous value, or [`END`].
    previous: usize,
}

/// A key of the right side, and where its chain of values starts.
struct Chain<K> {
    key: K,
    /// The position of the key's last value.
    last: usize,
    is_matched: bool,
}

impl<K, L, R, E, F, O> HashJoin<K, L, R, E, F>
where
    K: Hash + Eq + Clone + Serialize + DeserializeOwned + 'static,
    L: Clone + Serialize + DeserializeOwned + 'static,
    R: Clone + Serialize + DeserializeOwned + 'static,
    E: From<Error> + 'static,
    F: Fn(Option<L>, Option<R>) -> Option<O>,
{
    /// Starts a join, and reads all of `right`. A record for which `emit` gives `None` is left out.
    pub fn new(
        resources: &Arc<Resources>,
        left: impl FnOnce() -> Result<Input<(K, L), E>, E>,
        mut right: Input<(K, R), E>,
        keeps_right: bool,
        emit: F,
    ) -> Result<Self, E> {
        let mut join = Self {
            resources: resources.clone(),
            emit,
            keeps_right,
            buckets: Vec::new(),
            pass: None,
        };
        let piece = Piece::load(resources, &mut right)?;
        if piece.is_last {
            drop(right);
            join.pass = Some(Pass::new(piece, left()?, None, Vec::new()));
        } else {
            join.spill(piece, right, left, 0)?;
        }
        Ok(join)
    }

    /// The next chunk, or `None` at the end.
    pub fn next_chunk(&mut self) -> Result<Option<Vec<(K, O)>>, E> {
        loop {
            if let Some(pass) = &mut self.pass
                && let Some(chunk) = pass.advance(&self.emit, self.keeps_right)?
            {
                return Ok(Some(chunk));
            }

            // The finished pass is dropped here, so that the next piece can have its memory.
            let mut remainder = None;
            let mut matched = Vec::new();
            if let Some(finished) = self.pass.take()
                && finished.remainder.is_some()
            {
                remainder = finished.remainder;
                matched = finished.matched;
            }

            let Some(remainder) = remainder.or_else(|| self.open_next_bucket()) else {
                return Ok(None);
            };
            self.load_next_piece(remainder, matched)?;
        }
    }

    fn open_next_bucket(&mut self) -> Option<Remainder<K, R, E>> {
        let bucket = self.buckets.pop()?;
        let right = read_bucket(&bucket.right, bucket.number);
        Some(Remainder { bucket, right })
    }

    /// Starts a pass over the next piece of a bucket. If the bucket does not fit, and hashing may
    /// still shrink it, it is spilled again instead.
    fn load_next_piece(
        &mut self,
        remainder: Remainder<K, R, E>,
        matched: Vec<bool>,
    ) -> Result<(), E> {
        let Remainder { bucket, mut right } = remainder;
        let piece = Piece::load(&self.resources, &mut right)?;
        let left = read_bucket(&bucket.left, bucket.number);

        let has_shrunk = bucket.right.records_in(bucket.number) * 2 <= bucket.right.records();
        if !piece.is_last && has_shrunk && bucket.level < MAX_LEVEL {
            return self.spill(piece, right, || Ok(left), bucket.level);
        }

        let remainder = (!piece.is_last).then_some(Remainder { bucket, right });
        self.pass = Some(Pass::new(piece, left, remainder, matched));
        Ok(())
    }

    /// Spills both sides into new buckets. The right side is `piece`, and then `rest`.
    fn spill(
        &mut self,
        piece: Piece<K, R>,
        rest: Input<(K, R), E>,
        left: impl FnOnce() -> Result<Input<(K, L), E>, E>,
        level: u32,
    ) -> Result<(), E> {
        let mut right = SpillWriter::new(&self.resources, BUCKETS);
        for Chain { key, last, .. } in &piece.keys {
            let mut position = *last;
            while let Some(Link { value, previous }) = piece.values.get(position) {
                right.push_by_key(level, key, value)?;
                position = *previous;
            }
        }
        drop(piece);
        let right = write_buckets(right, rest, level)?;
        let left = write_buckets(SpillWriter::new(&self.resources, BUCKETS), left()?, level)?;
        let bucket = |number| Bucket {
            left: left.clone(),
            right: right.clone(),
            number,
            level: level + 1,
        };
        self.buckets.extend((0..BUCKETS).map(bucket));
        Ok(())
    }
}

/// Adds each pair to the bucket of its key, and finishes the spill.
fn write_buckets<K: Hash + Serialize, V: Serialize, E: From<Error>>(
    mut spill: SpillWriter,
    pairs: Input<(K, V), E>,
    level: u32,
) -> Result<Spill, E> {
    for chunk in pairs {
        for (key, value) in &chunk? {
            spill.push_by_key(level, key, value)?;
        }
    }
    Ok(spill.finish()?)
}

fn read_bucket<T: DeserializeOwned + 'static, E: From<Error> + 'static>(
    spill: &Spill,
    bucket: usize,
) -> Input<T, E> {
    Box::new(spill.read(bucket).map(|chunk| Ok(chunk?)))
}

impl<K: Hash + Eq + Serialize, R: Serialize> Piece<K, R> {
    /// Reads chunks of `pairs` until they end, or the budget refuses more.
    fn load<E>(resources: &Resources, pairs: &mut Input<(K, R), E>) -> Result<Self, E> {
        let mut keys = HashTable::new();
        let mut values = Vec::new();
        let mut heap = Meter::default();
        let mut reservation = resources.budget.working();
        let mut fits = true;
        while fits && let Some(chunk) = pairs.next() {
            let chunk = chunk?;
            let chunk_length = chunk.len();
            for pair in chunk {
                if mem::needs_drop::<(K, R)>() {
                    heap.add(|| heap_size(&pair));
                }
                let (key, value) = pair;
                let previous = extend_chain(&mut keys, key, values.len());
                values.push(Link { value, previous });
            }

            // If another such chunk may double the table, the old and the new one must both fit.
            let may_double = keys.len() + chunk_length > keys.capacity();
            let key_bytes = if may_double {
                3 * keys.allocation_size()
            } else {
                table_bytes(&keys)
            };
            fits = reservation.try_resize(key_bytes + size_of_val(&*values) + heap.bytes);
        }
        Ok(Self {
            keys,
            values,
            is_last: fits,
            _reservation: reservation,
        })
    }
}

/// Makes `position` the last in the chain of `key`. Returns the one that was last before, or
/// [`END`] for a new key.
#[inline]
fn extend_chain<K: Hash + Eq>(keys: &mut HashTable<Chain<K>>, key: K, position: usize) -> usize {
    let entry = keys.entry(
        table_hash(&key),
        |chain| chain.key == key,
        |chain| table_hash(&chain.key),
    );
    match entry {
        Entry::Occupied(entry) => mem::replace(&mut entry.into_mut().last, position),
        Entry::Vacant(entry) => {
            entry.insert(Chain {
                key,
                last: position,
                is_matched: false,
            });
            END
        }
    }
}

impl<K: Hash + Eq + Clone, L: Clone, R: Clone, E> Pass<K, L, R, E> {
    fn new(
        piece: Piece<K, R>,
        left: Input<(K, L), E>,
        remainder: Option<Remainder<K, R, E>>,
        matched: Vec<bool>,
    ) -> Self {
        Self {
            piece,
            left,
            chunk: Vec::new().into_iter(),
            current: None,
            unmatched: None,
            remainder,
            matched,
            seen: 0,
        }
    }

    /// The next chunk, which may be empty, or `None` once this piece is done.
    fn advance<O>(
        &mut self,
        emit: &impl Fn(Option<L>, Option<R>) -> Option<O>,
        keeps_right: bool,
    ) -> Result<Option<Vec<(K, O)>>, E> {
        let mut output = Vec::with_capacity(CHUNK);
        for _ in 0..CHUNK {
            let cursor = if let Some(cursor) = self.current.take() {
                cursor
            } else if let Some((key, left)) = self.chunk.next() {
                let Some(position) = self.probe(&key) else {
                    continue;
                };
                Cursor {
                    key,
                    left: Some(left),
                    position,
                }
            } else if let Some(chains) = &mut self.unmatched {
                let Some(chain) = chains.find(|chain| !chain.is_matched) else {
                    return Ok(Some(output).filter(|output| !output.is_empty()));
                };
                Cursor {
                    key: chain.key,
                    left: None,
                    position: chain.last,
                }
            } else {
                self.read_left(keeps_right)?;
                continue;
            };

            let Cursor {
                key,
                left,
                position,
            } = cursor;
            let link = self.piece.values.get(position);
            if let Some(link) = link
                && link.previous != END
            {
                self.current = Some(Cursor {
                    key: key.clone(),
                    left: left.clone(),
                    position: link.previous,
                });
            }
            let right = link.map(|link| link.value.clone());
            if let Some(joined) = emit(left, right) {
                output.push((key, joined));
            }
        }
        Ok(Some(output))
    }

    /// Reads the next chunk of the left side. After the last, the pass turns to the right side's
    /// keys, if `keeps_right`.
    fn read_left(&mut self, keeps_right: bool) -> Result<(), E> {
        match self.left.next() {
            Some(chunk) => self.chunk = chunk?.into_iter(),
            None if keeps_right => {
                self.unmatched = Some(mem::take(&mut self.piece.keys).into_iter())
            }
            None => self.unmatched = Some(HashTable::new().into_iter()),
        }
        Ok(())
    }

    /// Looks up the key of the next left record, and returns the start of its chain.
    ///
    /// Without a chain it returns [`END`] if the record goes out as unmatched, and `None` if
    /// another piece answers for it: an earlier one has matched it, or a later one still may.
    #[inline]
    fn probe(&mut self, key: &K) -> Option<usize> {
        let keys = &mut self.piece.keys;
        let position = match keys.find_mut(table_hash(key), |chain| chain.key == *key) {
            Some(chain) => {
                chain.is_matched = true;
                chain.last
            }
            None => END,
        };

        let record = self.seen;
        self.seen += 1;
        let has_later_piece = self.remainder.is_some();
        if has_later_piece {
            self.matched
                .resize(self.matched.len().max(self.seen), false);
            self.matched[record] |= position != END;
        }

        if position == END && (has_later_piece || self.matched.get(record) == Some(&true)) {
            return None;
        }
        Some(position)
    }
}
