//! The build side of a hash join, with the rows of each key next to each other.

use std::ops::Range;

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch, UInt32Array},
        buffer::NullBuffer,
        compute::take,
    },
    common::Result,
    execution::memory_pool::MemoryReservation,
};

use crate::{
    operators::{
        BATCH_ROWS,
        keys::{ABSENT, Bitmap, KeyTable, Scratch, integers, is_integer},
    },
    run::batch,
};

pub(crate) struct Table {
    /// In the order of their keys' numbers. Those that nothing can match come last.
    pub(super) rows: RecordBatch,
    index: Index,
    /// The first row of each key, and the end of the last. It is empty if no key has two rows.
    starts: Vec<u32>,
    _memory: MemoryReservation,
}

enum Index {
    /// A key's number is its rank.
    Dense(Bitmap, Vec<u32>),
    Hashed(KeyTable),
}

/// The rows of a batch whose keys are in the table, and the numbers of those keys.
#[derive(Default)]
pub(super) struct Found {
    pub rows: Vec<u32>,
    pub ids: Vec<u32>,
    scratch: Scratch,
    all: Vec<usize>,
}

impl Table {
    pub(super) fn new(
        rows: RecordBatch,
        keys: &[ArrayRef],
        nulls_match: bool,
        memory: MemoryReservation,
    ) -> Result<Self> {
        let nulls = keys.iter().fold(None, |all, key| {
            NullBuffer::union(all.as_ref(), key.nulls())
        });
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let is_plain =
            keys.len() == 1 && is_integer(keys[0].data_type()) && !(nulls_match && nulls.is_some());
        let dense = is_plain
            .then(|| integers(&keys[0], |values| dense(values, nulls.as_ref())))
            .flatten();
        let (index, mut ids, count) = dense.unwrap_or_else(|| hashed(keys));
        if let Some(nulls) = nulls.filter(|_| !nulls_match) {
            (!nulls.inner())
                .set_indices()
                .for_each(|row| ids[row] = count as u32);
        }

        // A counting sort. The rows of a key are counted two places on, and placing them moves its
        // start one back.
        let mut starts = vec![0_u32; count + 3];
        ids.iter().for_each(|&id| starts[id as usize + 2] += 1);
        let is_unique = starts[2..count + 2].iter().all(|&rows| rows == 1);
        (1..starts.len()).for_each(|id| starts[id] += starts[id - 1]);
        let mut order = vec![0; ids.len()];
        for (row, &id) in ids.iter().enumerate() {
            let next = &mut starts[id as usize + 1];
            order[*next as usize] = row as u32;
            *next += 1;
        }
        let starts = if is_unique { Vec::new() } else { starts };
        let rows = if order.is_sorted() {
            rows
        } else {
            let (schema, columns, count) = rows.into_parts();
            let order = UInt32Array::from(order);
            batch(
                &schema,
                columns
                    .into_iter()
                    .map(|column| take(&column, &order, None))
                    .collect::<Result<_, _>>()?,
                count,
            )?
        };
        memory.try_grow(4 * starts.len() + index.bytes())?;
        Ok(Self {
            rows,
            index,
            starts,
            _memory: memory,
        })
    }

    pub(super) fn is_unique(&self) -> bool {
        self.starts.is_empty()
    }

    /// A key that holds a null may have a number and no rows.
    pub(super) fn rows_of(&self, id: u32) -> Range<u32> {
        if self.is_unique() {
            id..id + 1
        } else {
            self.starts[id as usize]..self.starts[id as usize + 1]
        }
    }

    pub(super) fn find(&self, keys: &[ArrayRef], found: &mut Found) {
        let Found {
            rows,
            ids,
            scratch,
            all,
        } = found;
        ids.clear();
        match &self.index {
            Index::Dense(set, ranks) => integers(&keys[0], |values| {
                positions(values.iter().map(|&value| set.contains(value)), rows);
                if let Some(nulls) = keys[0].nulls() {
                    rows.retain(|&row| nulls.is_valid(row as usize));
                }
                ids.extend(
                    rows.iter()
                        .map(|&row| set.rank(ranks, values[row as usize])),
                );
            }),
            Index::Hashed(table) => {
                table.find(keys, scratch, all);
                positions(all.iter().map(|&id| id != ABSENT), rows);
                ids.extend(rows.iter().map(|&row| all[row as usize] as u32));
            }
        }
    }
}

impl Index {
    fn bytes(&self) -> usize {
        match self {
            Self::Dense(set, ranks) => set.bytes() + 4 * ranks.len(),
            Self::Hashed(table) => table.bytes(),
        }
    }
}

/// Those that are true, found without a branch.
fn positions(flags: impl ExactSizeIterator<Item = bool>, positions: &mut Vec<u32>) {
    positions.resize(flags.len(), 0);
    let mut count = 0;
    for (position, flag) in flags.enumerate() {
        positions[count] = position as u32;
        count += usize::from(flag);
    }
    positions.truncate(count);
}

/// An index, the number of each row's key, and how many keys there are.
type Numbered = (Index, Vec<u32>, usize);

fn dense(values: &[i64], nulls: Option<&NullBuffer>) -> Option<Numbered> {
    let valid = nulls.map(|nulls| Vec::from_iter(nulls.valid_indices().map(|row| values[row])));
    let set = Bitmap::of(valid.as_deref().unwrap_or(values))?;
    let ranks = set.ranks();
    let ids = values
        .iter()
        .map(|&value| set.rank(&ranks, value))
        .collect();
    let count = set.len();
    Some((Index::Dense(set, ranks), ids, count))
}

fn hashed(keys: &[ArrayRef]) -> Numbered {
    let types = Vec::from_iter(keys.iter().map(|key| key.data_type().clone()));
    let rows = keys[0].len();
    let mut table = KeyTable::new(&types, rows);
    let mut ids = Vec::with_capacity(rows);
    let (mut scratch, mut some) = Default::default();
    for start in (0..rows).step_by(BATCH_ROWS) {
        let slices = Vec::from_iter(
            keys.iter()
                .map(|key| key.slice(start, BATCH_ROWS.min(rows - start))),
        );
        table.insert(&slices, &mut scratch, &mut some);
        ids.extend(some.iter().map(|&id| id as u32));
    }
    let count = table.len();
    (Index::Hashed(table), ids, count)
}
