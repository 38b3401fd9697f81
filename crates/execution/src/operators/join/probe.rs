//! The streaming half of a hash join, a bounded number of pairs at a time.

use std::{mem, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array},
    compute::take,
};
use datafusion_common::Result;
use fatwood_functions::expr::evaluate;

use super::{
    Columns, Filter, HashJoin,
    band::Words,
    table::{Matches, Table},
};
use crate::{
    batches::{BATCH_ROWS, Batches, batch, logical_size, rows_per_batch},
    keys::Keys,
    plan::{JoinKind::*, Source},
};

/// Streams the right side of a join past the table of its left side.
pub(super) struct Probe {
    join: Arc<HashJoin>,
    table: Arc<Table>,
    input: Batches,
    /// The right batch that still has pairs to give, if there is one.
    current: Option<RecordBatch>,
    /// The rows of the latest right batch whose keys are in the table.
    matches: Matches,
    /// The words of the latest right batch, if the table has words too.
    words: Option<Words>,
    cursor: Cursor,
    /// How many pairs of the latest right batch make a batch of the output.
    max_pairs: usize,
    /// Which rows of the table have a partner. Empty unless the kind of join needs to know.
    left_matched: Vec<bool>,
    /// Which rows of the right batch have a partner. Empty unless the kind of join needs to know.
    right_matched: Vec<bool>,
    /// How many rows of the table have been checked for output after the right side ended.
    left_checked: usize,
    /// How many rows of the right batch have been checked for having no partner.
    right_checked: usize,
}

/// How far the pairing of a right batch has come.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// The position in [`Matches`] of the next row to pair.
    position: usize,
    /// How many of its partners that row has been paired with.
    paired: u32,
}

/// Pairs of a row of the table and a row of the right batch, in the order of the right rows.
#[derive(Default)]
struct Pairs {
    lefts: Vec<u32>,
    rights: Vec<u32>,
}

/// Which rows of one side go into a batch.
enum Picked<'a> {
    /// Every row, in order.
    All(&'a RecordBatch),
    /// The rows at these positions. A null position gives a row of nulls.
    Some(&'a RecordBatch, UInt32Array),
    /// Only nulls.
    Nulls,
}

impl Probe {
    pub fn new(join: Arc<HashJoin>, table: Arc<Table>, input: Batches) -> Self {
        let tracked_rows = if join.kind.tracks_left() {
            table.rows.num_rows()
        } else {
            0
        };
        Self {
            join,
            table,
            input,
            current: None,
            matches: Matches::default(),
            words: None,
            cursor: Cursor::default(),
            max_pairs: BATCH_ROWS,
            left_matched: vec![false; tracked_rows],
            right_matched: Vec::new(),
            left_checked: 0,
            right_checked: 0,
        }
    }

    /// The next batch of the join's output, or `None` at the end.
    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            self.join.context.check_cancelled()?;
            let right = match self.current.take() {
                Some(right) => right,
                None => {
                    let Some(right) = self.input.next().transpose()? else {
                        return self.rest_of_left();
                    };
                    self.start_batch(&right)?;
                    right
                }
            };

            let output = self.step(&right)?;
            if self.cursor.position < self.matches.rows.len() {
                self.current = Some(right);
            }
            if output.is_some() {
                return Ok(output);
            }
        }
    }

    /// Looks up the keys of a new right batch, and forgets the batch before.
    fn start_batch(&mut self, right: &RecordBatch) -> Result<()> {
        let keys = Keys {
            columns: &evaluate(&self.join.right_keys, right)?,
            rows: right.num_rows(),
        };
        self.table.find(keys, &mut self.matches)?;
        if self.table.words.is_some() {
            self.words = self.join.band.as_ref().map(|band| band.right_words(right));
        }

        let tracked_rows = if self.join.kind.tracks_right() {
            right.num_rows()
        } else {
            0
        };
        self.right_matched.clear();
        self.right_matched.resize(tracked_rows, false);
        self.cursor = Cursor::default();
        // A right row is repeated only if a key has several rows in the table.
        let mut pair_bytes = self.table.row_bytes;
        if !self.table.is_unique() {
            pair_bytes += logical_size(right) / right.num_rows().max(1);
        }
        self.max_pairs = rows_per_batch(pair_bytes);
        self.right_checked = 0;
        Ok(())
    }

    /// Takes the next pairs of the `right` batch, and returns the output that they give, if any.
    fn step(&mut self, right: &RecordBatch) -> Result<Option<RecordBatch>> {
        let mut pairs = self.next_pairs();
        let Self { join, table, .. } = self;
        if let Some(filter) = &join.filter
            && !pairs.lefts.is_empty()
        {
            pairs = pairs.passing(filter, &table.rows, right)?;
        }
        mark_matched(&mut self.left_matched, &pairs.lefts);
        mark_matched(&mut self.right_matched, &pairs.rights);

        // The right rows before this one have met all their partners.
        let settled = match self.matches.rows.get(self.cursor.position) {
            Some(&row) => row as usize,
            None => right.num_rows(),
        };
        let (left, rights) = match join.kind {
            LeftSemi | LeftAnti | LeftMark => return Ok(None),
            RightSemi | RightAnti | RightMark if settled < right.num_rows() => return Ok(None),
            RightSemi | RightAnti | RightMark => {
                return right_rows_alone(join, right, &self.right_matched).map(Some);
            }
            Right | Full => {
                let start = self.right_checked;
                self.right_checked = settled;
                let unmatched = rows_where(&self.right_matched[start..settled], false, start);
                let (lefts, rights) = pairs.with_unmatched(&unmatched);
                (Picked::Some(&table.rows, lefts), rights)
            }
            Inner | Left => (Picked::Some(&table.rows, pairs.lefts.into()), pairs.rights),
        };

        let count = rights.len();
        if count == 0 {
            return Ok(None);
        }
        let sides = [left, Picked::of(right, rights)];
        assemble(&join.output, sides, &[], count).map(Some)
    }

    /// The next rows of the table and of the right batch whose keys are equal.
    ///
    /// A semi, anti or mark join without a filter needs no pairs, but only to know which rows have
    /// a partner. So for such a join the result may lack one side, or both.
    fn next_pairs(&mut self) -> Pairs {
        let Matches { rows, ids, .. } = &mut self.matches;
        let is_one_batch = self.max_pairs == BATCH_ROWS || rows.len() <= self.max_pairs;
        if self.table.is_unique() && is_one_batch {
            // The number of a key is also the position of its only row.
            return Pairs {
                lefts: mem::take(ids),
                rights: mem::take(rows),
            };
        }

        let is_unfiltered = self.join.filter.is_none();
        if is_unfiltered && matches!(self.join.kind, RightSemi | RightAnti | RightMark) {
            let rights = rows
                .drain(..)
                .zip(&*ids)
                .filter(|&(_, &id)| !self.table.rows_of(id).is_empty())
                .map(|(row, _)| row)
                .collect();
            return Pairs {
                lefts: Vec::new(),
                rights,
            };
        }
        if is_unfiltered && matches!(self.join.kind, LeftSemi | LeftAnti | LeftMark) {
            for &id in ids.iter() {
                let partners = self.table.rows_of(id);
                // The rows of a key are marked together, so the first tells for all.
                if !partners.is_empty() && !self.left_matched[partners.start as usize] {
                    self.left_matched[partners.start as usize..partners.end as usize].fill(true);
                }
            }
            rows.clear();
            return Pairs::default();
        }

        let mut lefts = Vec::new();
        let mut rights = Vec::new();
        while self.cursor.position < rows.len() && lefts.len() < self.max_pairs {
            let Cursor { position, paired } = self.cursor;
            let mut partners = self.table.rows_of(ids[position]);
            if let (Some(left), Some(right)) = (&self.table.words, &self.words) {
                partners = left.narrow(partners, right, rows[position] as usize);
            }
            let start = partners.start + paired;
            let end = partners
                .end
                .min(start + (self.max_pairs - lefts.len()) as u32);
            lefts.extend(start..end);
            rights.resize(lefts.len(), rows[position]);
            self.cursor = if end == partners.end {
                Cursor {
                    position: position + 1,
                    paired: 0,
                }
            } else {
                Cursor {
                    position,
                    paired: end - partners.start,
                }
            };
        }
        Pairs { lefts, rights }
    }

    /// The next rows of the table that are output without a partner, once the right side has ended.
    fn rest_of_left(&mut self) -> Result<Option<RecordBatch>> {
        let start = self.left_checked;
        let end = self.left_matched.len().min(start + BATCH_ROWS);
        let matched = &self.left_matched[start..end];
        if matched.is_empty() {
            return Ok(None);
        }
        self.left_checked = end;

        let lefts = match self.join.kind {
            LeftMark => (start as u32..end as u32).collect(),
            kind => rows_where(matched, kind == LeftSemi, start),
        };
        let count = lefts.len();
        let sides = [Picked::of(&self.table.rows, lefts), Picked::Nulls];
        assemble(&self.join.output, sides, matched, count).map(Some)
    }
}

impl Pairs {
    /// The pairs for which `filter` is true.
    fn passing(&self, filter: &Filter, left: &RecordBatch, right: &RecordBatch) -> Result<Self> {
        let count = self.lefts.len();
        let sides = [
            Picked::of(left, self.lefts.clone()),
            Picked::of(right, self.rights.clone()),
        ];
        let rows = assemble(&filter.input, sides, &[], count)?;

        let results = filter.condition.evaluate(&rows)?.into_array(count)?;
        let results = results.as_boolean();
        let passes = match results.nulls() {
            Some(nulls) => results.values() & nulls.inner(),
            None => results.values().clone(),
        };
        let (lefts, rights) = passes
            .set_indices()
            .map(|pair| (self.lefts[pair], self.rights[pair]))
            .unzip();
        Ok(Self { lefts, rights })
    }

    /// The left and the right rows of the pairs, with the `unmatched` right rows merged in among
    /// them in order. The left row of an unmatched row is null.
    fn with_unmatched(self, unmatched: &[u32]) -> (UInt32Array, Vec<u32>) {
        let Self { lefts, rights } = self;
        if unmatched.is_empty() {
            return (lefts.into(), rights);
        }

        let count = rights.len() + unmatched.len();
        let mut all_lefts = vec![0; count];
        let mut all_rights = vec![0; count];
        let mut valid = vec![false; count];
        let mut next_pair = 0;
        let mut next_unmatched = 0;
        for row in 0..count {
            if let Some(&right) = unmatched.get(next_unmatched)
                && rights.get(next_pair).is_none_or(|&paired| right < paired)
            {
                all_rights[row] = right;
                next_unmatched += 1;
            } else {
                all_lefts[row] = lefts[next_pair];
                all_rights[row] = rights[next_pair];
                valid[row] = true;
                next_pair += 1;
            }
        }
        let all_lefts = UInt32Array::new(all_lefts.into(), Some(valid.into()));
        (all_lefts, all_rights)
    }
}

impl<'a> Picked<'a> {
    /// Picks `rows` of `side`, and notices if those are all its rows in order.
    fn of(side: &'a RecordBatch, rows: Vec<u32>) -> Self {
        // Unlike `all`, a fold takes no branch for each row.
        let is_all = rows.len() == side.num_rows()
            && rows
                .iter()
                .zip(0..)
                .fold(true, |all, (&row, position)| all & (row == position));
        if is_all {
            Self::All(side)
        } else {
            Self::Some(side, rows.into())
        }
    }
}

/// The rows of a `right` batch that the join gives without a left row beside them, once it is known
/// of each whether it `is_matched`.
pub(super) fn right_rows_alone(
    join: &HashJoin,
    right: &RecordBatch,
    is_matched: &[bool],
) -> Result<RecordBatch> {
    let rows = match join.kind {
        RightMark => (0..right.num_rows() as u32).collect(),
        kind => rows_where(is_matched, kind == RightSemi, 0),
    };
    let count = rows.len();
    assemble(
        &join.output,
        [Picked::Nulls, Picked::of(right, rows)],
        is_matched,
        count,
    )
}

/// Notes that `rows` have a partner, unless `matched` is empty because the join need not know.
fn mark_matched(matched: &mut [bool], rows: &[u32]) {
    if matched.is_empty() {
        return;
    }
    for &row in rows {
        matched[row as usize] = true;
    }
}

/// The rows whose flag in `matched` equals `wanted`. The first flag belongs to the row `first`.
fn rows_where(matched: &[bool], wanted: bool, first: usize) -> Vec<u32> {
    (first as u32..)
        .zip(matched)
        .filter(|(_, is_matched)| **is_matched == wanted)
        .map(|(row, _)| row)
        .collect()
}

/// Builds a batch of `count` rows from the picked rows of both sides. `marks` fills the column of a
/// mark join.
fn assemble(
    columns: &Columns,
    [left, right]: [Picked; 2],
    marks: &[bool],
    count: usize,
) -> Result<RecordBatch> {
    let mut arrays: Vec<ArrayRef> = Vec::with_capacity(columns.sources.len());
    for (source, field) in columns.sources.iter().zip(columns.schema.fields()) {
        let (picked, column) = match *source {
            Source::Left(column) => (&left, column),
            Source::Right(column) => (&right, column),
            Source::Mark => {
                arrays.push(Arc::new(BooleanArray::from(marks.to_vec())));
                continue;
            }
        };
        arrays.push(match picked {
            Picked::All(side) => side.column(column).clone(),
            Picked::Some(side, rows) if rows.null_count() < count => {
                take(side.column(column), rows, None)?
            }
            _ => new_null_array(field.data_type(), count),
        });
    }
    batch(&columns.schema, arrays, count)
}
