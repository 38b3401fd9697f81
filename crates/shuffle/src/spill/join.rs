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
    BUCKETS, CHUNK, DEEPEST_LEVEL, Spill, SpillWriter,
    meter::Meter,
    table::{table_bytes, table_hash},
};
use crate::{Error, budget::Reservation, codec::heap_size, resources::Resources};

type Input<T, E> = Box<dyn Iterator<Item = Result<Vec<T>, E>> + Send>;

/// A bucket, and the part of its right side that is still to be loaded.
type Further<K, R, E> = (Bucket, Input<(K, R), E>);

/// The end of a key's chain of values.
const END: usize = usize::MAX;

/// Chunks of joined records, in no fixed order.
pub struct HashJoin<K, L, R, E, F> {
    resources: Arc<Resources>,
    /// Given each match, each left value without one, and, if `keeps_right`, each right value
    /// without one.
    emit: F,
    keeps_right: bool,
    buckets: Vec<Bucket>,
    pass: Option<Pass<K, L, R, E>>,
}

#[derive(Clone)]
struct Bucket {
    left: Spill,
    right: Spill,
    number: usize,
    level: u32,
}

/// One piece of the right side, with the left side on its way past.
struct Pass<K, L, R, E> {
    piece: Piece<K, R>,
    left: Input<(K, L), E>,
    chunk: vec::IntoIter<(K, L)>,
    /// The record that is going out once for each value in a chain, with its place there. It has no
    /// left value if the chain had no match.
    current: Option<(K, Option<L>, usize)>,
    /// The keys still to check for having had no match, once the left side has ended.
    unmatched: Option<hashbrown::hash_table::IntoIter<Key<K>>>,
    further: Option<Further<K, R, E>>,
    /// If there are several pieces: which left records have had a match, and how many this pass has
    /// seen.
    matched: Vec<bool>,
    seen: usize,
}

struct Piece<K, R> {
    keys: HashTable<Key<K>>,
    /// Each value, with the position of its key's previous one.
    values: Vec<(R, usize)>,
    _reservation: Reservation,
}

struct Key<K> {
    key: K,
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
    /// Reads all of `right`. A record for which `emit` gives `None` is left out.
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
        match Piece::load(resources, &mut right)? {
            (piece, true) => {
                drop(right);
                join.pass = Some(Pass::new(piece, left()?, None, Vec::new()));
            }
            (piece, false) => join.spill(piece, right, left, 0)?,
        }
        Ok(join)
    }

    /// The next chunk, or `None` at the end.
    pub fn next_chunk(&mut self) -> Result<Option<Vec<(K, O)>>, E> {
        loop {
            if let Some(chunk) = self
                .pass
                .as_mut()
                .map(|pass| pass.advance(&self.emit, self.keeps_right))
                && let Some(chunk) = chunk?
            {
                return Ok(Some(chunk));
            }
            let (further, matched) = self
                .pass
                .take()
                .map(|pass| (pass.further, pass.matched))
                .unwrap_or_default();
            let next_bucket = || {
                self.buckets
                    .pop()
                    .map(|bucket| (bucket.clone(), read(&bucket.right, bucket.number)))
            };
            let matched = if further.is_some() {
                matched
            } else {
                Vec::new()
            };
            let Some((bucket, mut right)) = further.or_else(next_bucket) else {
                return Ok(None);
            };
            let (piece, is_last) = Piece::load(&self.resources, &mut right)?;
            let left = read(&bucket.left, bucket.number);
            let has_shrunk = bucket.right.records_in(bucket.number) * 2 <= bucket.right.0.records();
            if !is_last && has_shrunk && bucket.level < DEEPEST_LEVEL {
                self.spill(piece, right, || Ok(left), bucket.level)?;
            } else {
                self.pass = Some(Pass::new(
                    piece,
                    left,
                    (!is_last).then_some((bucket, right)),
                    matched,
                ));
            }
        }
    }

    fn spill(
        &mut self,
        piece: Piece<K, R>,
        rest: Input<(K, R), E>,
        left: impl FnOnce() -> Result<Input<(K, L), E>, E>,
        level: u32,
    ) -> Result<(), E> {
        let mut right = SpillWriter::new(&self.resources, BUCKETS);
        for Key { key, last, .. } in &piece.keys {
            let mut position = *last;
            while let Some((value, previous)) = piece.values.get(position) {
                right.push_by_key(level, key, value)?;
                position = *previous;
            }
        }
        drop(piece);
        let right = write(right, rest, level)?;
        let left = write(SpillWriter::new(&self.resources, BUCKETS), left()?, level)?;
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

fn write<K: Hash + Serialize, V: Serialize, E: From<Error>>(
    mut spill: SpillWriter,
    pairs: Input<(K, V), E>,
    level: u32,
) -> Result<Spill, E> {
    for chunk in pairs {
        chunk?
            .iter()
            .try_for_each(|(key, value)| spill.push_by_key(level, key, value))?;
    }
    Ok(spill.finish()?)
}

fn read<T: DeserializeOwned + 'static, E: From<Error> + 'static>(
    spill: &Spill,
    bucket: usize,
) -> Input<T, E> {
    Box::new(spill.read(bucket).map(|chunk| Ok(chunk?)))
}

impl<K: Hash + Eq + Serialize, R: Serialize> Piece<K, R> {
    /// As much of `pairs` as fits, and whether that was all.
    fn load<E>(resources: &Resources, pairs: &mut Input<(K, R), E>) -> Result<(Self, bool), E> {
        let mut keys = HashTable::<Key<K>>::new();
        let mut values = Vec::new();
        let mut heap = Meter::default();
        let mut reservation = resources.budget.working();
        let mut fits = true;
        while fits && let Some(chunk) = pairs.next() {
            let chunk = chunk?;
            let incoming = chunk.len();
            for pair in chunk {
                if mem::needs_drop::<(K, R)>() {
                    heap.add(|| heap_size(&pair));
                }
                let key = pair.0;
                let last = values.len();
                let previous = match keys.entry(
                    table_hash(&key),
                    |known| known.key == key,
                    |known| table_hash(&known.key),
                ) {
                    Entry::Occupied(known) => mem::replace(&mut known.into_mut().last, last),
                    Entry::Vacant(absent) => {
                        absent.insert(Key {
                            key,
                            last,
                            is_matched: false,
                        });
                        END
                    }
                };
                values.push((pair.1, previous));
            }
            let may_double = keys.len() + incoming > keys.capacity();
            let table = table_bytes(&keys).max(if may_double {
                3 * keys.allocation_size()
            } else {
                0
            });
            fits = reservation.try_resize(table + size_of_val(&*values) + heap.bytes);
        }
        Ok((
            Self {
                keys,
                values,
                _reservation: reservation,
            },
            fits,
        ))
    }
}

impl<K: Hash + Eq + Clone, L: Clone, R: Clone, E> Pass<K, L, R, E> {
    fn new(
        piece: Piece<K, R>,
        left: Input<(K, L), E>,
        further: Option<Further<K, R, E>>,
        matched: Vec<bool>,
    ) -> Self {
        Self {
            piece,
            left,
            chunk: Vec::new().into_iter(),
            current: None,
            unmatched: None,
            further,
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
            let (key, left, position) = if let Some(current) = self.current.take() {
                current
            } else if let Some((key, left)) = self.chunk.next() {
                let (position, is_done) = self.find(&key);
                if position == END && is_done {
                    continue;
                }
                (key, Some(left), position)
            } else if let Some(keys) = &mut self.unmatched {
                match keys.find(|key| !key.is_matched) {
                    Some(Key { key, last, .. }) => (key, None, last),
                    None => return Ok(Some(output).filter(|output| !output.is_empty())),
                }
            } else {
                match self.left.next() {
                    Some(chunk) => self.chunk = chunk?.into_iter(),
                    None if keeps_right => {
                        self.unmatched = Some(mem::take(&mut self.piece.keys).into_iter())
                    }
                    None => self.unmatched = Some(HashTable::new().into_iter()),
                }
                continue;
            };
            let right = self.piece.values.get(position);
            if let Some((_, previous)) = right.filter(|(_, previous)| *previous != END) {
                self.current = Some((key.clone(), left.clone(), *previous));
            }
            output.extend(
                emit(left, right.map(|(value, _)| value.clone())).map(|joined| (key, joined)),
            );
        }
        Ok(Some(output))
    }

    /// The start of the chain for the next left record, and whether another piece answers for it if
    /// there is none.
    #[inline]
    fn find(&mut self, key: &K) -> (usize, bool) {
        let found = self
            .piece
            .keys
            .find_mut(table_hash(key), |known| known.key == *key);
        let position = found.map_or(END, |known| {
            known.is_matched = true;
            known.last
        });
        self.seen += 1;
        if self.further.is_some() {
            self.matched
                .resize(self.matched.len().max(self.seen), false);
            self.matched[self.seen - 1] |= position != END;
        }
        (
            position,
            self.further.is_some() || self.matched.get(self.seen - 1) == Some(&true),
        )
    }
}
