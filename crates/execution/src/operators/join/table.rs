//! The build side of a hash join, with the rows of each key next to each other.

use std::{ops::Range, sync::atomic::Ordering::Relaxed};

use arrow::{
    array::{Array, ArrayRef, RecordBatch, UInt32Array},
    buffer::NullBuffer,
    compute::take,
};
use datafusion_common::Result;

use super::band::{Band, Words};
use crate::{
    batches::{BATCH_ROWS, batch, logical_size},
    context::Memory,
    keys::{ABSENT, Bitmap, KeyTable, Keys, Scratch, integers, is_integer},
    team::{Team, shared_numbers},
};

/// The rows of the left side of a join, with an index of their keys.
pub(crate) struct Table {
    /// The rows, in the order of their keys' numbers. Rows that nothing can match come last.
    pub(super) rows: RecordBatch,
    index: Index,
    /// The first row of each key, and the end of the last. It is empty if no key has two rows.
    starts: Vec<u32>,
    /// The arranged words of the rows, if the join has a band and some key has several rows.
    pub(super) words: Option<Words>,
    /// The bytes of an average row.
    pub(super) row_bytes: usize,
    _memory: Memory,
}

/// Finds the number of a key.
enum Index {
    /// For one column of integers that lie close together. A key's number is its rank in the set.
    Dense { set: Bitmap, ranks: Vec<u32> },
    /// For any other keys.
    Hashed(Box<KeyTable>),
}

/// The rows of a batch whose keys are in the table, and the numbers of those keys.
#[derive(Default)]
pub(super) struct Matches {
    pub rows: Vec<u32>,
    pub ids: Vec<u32>,
    scratch: Scratch,
    /// Scratch space for the number of every row's key, or [`ABSENT`].
    all_ids: Vec<usize>,
}

impl Table {
    /// Indexes `rows` by their `keys`. `memory` is made to cover the rows and the index.
    pub(super) fn new(
        rows: RecordBatch,
        keys: &[ArrayRef],
        nulls_match: bool,
        band: Option<&Band>,
        mut memory: Memory,
        team: &Team,
    ) -> Result<Self> {
        let nulls = keys.iter().fold(None, |all, key| {
            NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref())
        });
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let has_matching_nulls = nulls_match && nulls.is_some();
        let is_one_integer = keys.len() == 1 && is_integer(keys[0].data_type());
        let dense = if is_one_integer && !has_matching_nulls {
            integers(&keys[0], |values| {
                NumberedKeys::dense(values, nulls.as_ref(), team)
            })
        } else {
            None
        };
        let NumberedKeys {
            index,
            mut ids,
            count,
            are_distinct,
        } = match dense {
            Some(numbered) => numbered,
            None => NumberedKeys::hashed(keys, rows.num_rows(), team)?,
        };

        let (mut order, starts) = if are_distinct && nulls.is_none() {
            (inverted(&ids, team), Vec::new())
        } else {
            // Rows that nothing can match get a number after that of every key.
            if !nulls_match && let Some(nulls) = nulls {
                for row in (!nulls.inner()).set_indices() {
                    ids[row] = count as u32;
                }
            }
            sorted_by_id(&ids, count)
        };

        let mut words = None;
        if !starts.is_empty()
            && let Some(band) = band
        {
            let runs = starts[..=count]
                .array_windows()
                .map(|&[start, end]| start as usize..end as usize);
            words
                .insert(band.left_words(&rows))
                .arrange(&mut order, runs);
        }
        let word_bytes = if words.is_some() { 16 * order.len() } else { 0 };

        let rows = reordered(rows, order, team)?;
        let bytes = logical_size(&rows);
        memory.hold(bytes + 4 * starts.len() + word_bytes + index.bytes());
        Ok(Self {
            row_bytes: bytes / rows.num_rows().max(1),
            rows,
            index,
            starts,
            words,
            _memory: memory,
        })
    }

    /// Whether each key has exactly one row.
    pub(super) fn is_unique(&self) -> bool {
        self.starts.is_empty()
    }

    /// The rows of the key with the number `id`. A key that holds a null may have no rows.
    pub(super) fn rows_of(&self, id: u32) -> Range<u32> {
        if self.is_unique() {
            id..id + 1
        } else {
            self.starts[id as usize]..self.starts[id as usize + 1]
        }
    }

    /// Looks up the `keys` of a batch, and puts the result in `matches`.
    pub(super) fn find(&self, keys: Keys, matches: &mut Matches) -> Result<()> {
        let Matches {
            rows,
            ids,
            scratch,
            all_ids,
        } = matches;
        ids.clear();
        match &self.index {
            Index::Dense { set, ranks } => integers(&keys.columns[0], |values| {
                true_positions(values.iter().map(|&value| set.contains(value)), rows);
                if let Some(nulls) = keys.columns[0].nulls() {
                    rows.retain(|&row| nulls.is_valid(row as usize));
                }
                ids.extend(
                    rows.iter()
                        .map(|&row| set.rank(ranks, values[row as usize])),
                );
            }),
            Index::Hashed(table) => {
                table.find(keys, scratch, all_ids)?;
                true_positions(all_ids.iter().map(|&id| id != ABSENT), rows);
                ids.extend(rows.iter().map(|&row| all_ids[row as usize] as u32));
            }
        }
        Ok(())
    }
}

impl Index {
    fn bytes(&self) -> usize {
        match self {
            Self::Dense { set, ranks } => set.bytes() + 4 * ranks.len(),
            Self::Hashed(table) => table.bytes(),
        }
    }
}

/// The row that has each id, where each has one.
fn inverted(ids: &[u32], team: &Team) -> Vec<u32> {
    let mut order = vec![0; ids.len()];
    let shared = shared_numbers(&mut order);
    team.over_ranges(ids.len(), |range| {
        for row in range {
            shared[ids[row] as usize].store(row as u32, Relaxed);
        }
    });
    order
}

/// The rows in the order of their `ids`, which go up to `count`, and the [starts](Table::starts) of the ids.
fn sorted_by_id(ids: &[u32], count: usize) -> (Vec<u32>, Vec<u32>) {
    // A counting sort. The rows of a key are counted two places on, and placing them moves its
    // start one back.
    let mut starts = vec![0_u32; count + 3];
    for &id in ids {
        starts[id as usize + 2] += 1;
    }
    let is_unique = starts[2..count + 2].iter().all(|&rows| rows == 1);
    for id in 1..starts.len() {
        starts[id] += starts[id - 1];
    }
    let mut order = vec![0; ids.len()];
    for (row, &id) in ids.iter().enumerate() {
        let next = &mut starts[id as usize + 1];
        order[*next as usize] = row as u32;
        *next += 1;
    }
    (order, if is_unique { Vec::new() } else { starts })
}

/// The `rows` at the positions in `order`, which is a permutation.
fn reordered(rows: RecordBatch, order: Vec<u32>, team: &Team) -> Result<RecordBatch> {
    if order.is_sorted() {
        return Ok(rows);
    }
    let (schema, columns, count) = rows.into_parts();
    let order = UInt32Array::from(order);
    let columns = team.map(count, columns, |column| take(&column, &order, None));
    batch(
        &schema,
        columns.into_iter().collect::<Result<_, _>>()?,
        count,
    )
}

/// Fills `positions` with the positions of the flags that are true, without branching on them.
fn true_positions(flags: impl ExactSizeIterator<Item = bool>, positions: &mut Vec<u32>) {
    positions.resize(flags.len(), 0);
    let mut count = 0;
    for (position, flag) in flags.enumerate() {
        positions[count] = position as u32;
        count += usize::from(flag);
    }
    positions.truncate(count);
}

/// The keys of a table's rows, with a number for each distinct key.
struct NumberedKeys {
    index: Index,
    /// The number of each row's key.
    ids: Vec<u32>,
    /// All numbers are less than this.
    count: usize,
    /// Whether each row has a key of its own.
    are_distinct: bool,
}

impl NumberedKeys {
    /// Numbers integers by their rank in a bitmap. `None` if they are too sparse or absent.
    fn dense(values: &[i64], nulls: Option<&NullBuffer>, team: &Team) -> Option<Self> {
        let valid = nulls.map(|nulls| Vec::from_iter(nulls.valid_indices().map(|row| values[row])));
        let set = Bitmap::of(valid.as_deref().unwrap_or(values), team)?;
        let ranks = set.ranks();
        let mut ids = vec![0; values.len()];
        team.fill(&mut ids, |range, ids| {
            for (id, &value) in ids.iter_mut().zip(&values[range]) {
                *id = set.rank(&ranks, value);
            }
        });
        let count = set.len();
        Some(Self {
            index: Index::Dense { set, ranks },
            are_distinct: count == ids.len(),
            ids,
            count,
        })
    }

    /// Numbers any keys with a hash table.
    fn hashed(keys: &[ArrayRef], rows: usize, team: &Team) -> Result<Self> {
        if team.threads_for(rows) > 1 && !keys.is_empty() {
            let (table, ids) = KeyTable::of_rows(
                Keys {
                    columns: keys,
                    rows,
                },
                team,
            )?;
            return Ok(Self {
                index: Index::Hashed(Box::new(table)),
                are_distinct: ids.iter().copied().eq(0..rows as u32),
                ids,
                count: rows,
            });
        }

        let types = Vec::from_iter(keys.iter().map(|key| key.data_type().clone()));
        let expected = if keys.is_empty() { 1 } else { rows };
        let mut table = KeyTable::new(&types, expected)?;
        let mut ids = Vec::with_capacity(rows);
        let mut scratch = Scratch::default();
        let mut batch_ids = Vec::new();
        for start in (0..rows).step_by(BATCH_ROWS) {
            let length = BATCH_ROWS.min(rows - start);
            let slices = Vec::from_iter(keys.iter().map(|key| key.slice(start, length)));
            let keys = Keys {
                columns: &slices,
                rows: length,
            };
            table.insert(keys, &mut scratch, &mut batch_ids)?;
            ids.extend(batch_ids.iter().map(|&id| id as u32));
        }
        let count = table.len();
        Ok(Self {
            index: Index::Hashed(Box::new(table)),
            ids,
            count,
            are_distinct: count == rows,
        })
    }
}
