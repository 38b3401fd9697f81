//! The streaming half of a hash join, a bounded number of pairs at a time.

use std::{mem, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array},
        compute::take,
        datatypes::SchemaRef,
    },
    common::{DataFusionError, JoinSide, JoinType::*, Result},
    physical_plan::joins::utils::ColumnIndex,
};

use super::{
    Join,
    table::{Found, Table},
};
use crate::{
    operators::{BATCH_ROWS, Batches},
    run::{batch, evaluate},
};

pub(super) struct Probe {
    join: Arc<Join>,
    table: Arc<Table>,
    input: Batches,
    current: Option<RecordBatch>,
    found: Found,
    /// The next of `found` to pair, and how many of its key's rows it has been paired with.
    next: (usize, u32),
    /// Which rows of each side have a partner, where the kind of join needs to know.
    left_matched: Vec<bool>,
    right_matched: Vec<bool>,
    /// How many rows of each side have been given out, if they had no partner.
    left_done: usize,
    right_done: usize,
}

/// Which rows of one side go into a batch.
enum Picked<'a> {
    All(&'a RecordBatch),
    Some(&'a RecordBatch, UInt32Array),
    Nulls,
}

impl Probe {
    pub fn new(join: Arc<Join>, table: Arc<Table>, input: Batches) -> Self {
        let keeps_left = matches!(join.kind, Left | Full | LeftSemi | LeftAnti | LeftMark);
        let left_matched = vec![false; if keeps_left { table.rows.num_rows() } else { 0 }];
        let (current, found, next, right_matched, left_done, right_done) = Default::default();
        Self {
            join,
            table,
            input,
            current,
            found,
            next,
            left_matched,
            right_matched,
            left_done,
            right_done,
        }
    }

    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            self.join
                .task
                .check_cancelled()
                .map_err(|error| DataFusionError::External(Box::new(error)))?;
            let right = match self.current.take() {
                Some(right) => right,
                None => {
                    let Some(right) = self.input.next().transpose()? else {
                        return self.rest_of_left();
                    };
                    self.table
                        .find(&evaluate(&self.join.keys[1], &right)?, &mut self.found);
                    let keeps_right = matches!(
                        self.join.kind,
                        Right | Full | RightSemi | RightAnti | RightMark
                    );
                    self.right_matched.clear();
                    self.right_matched
                        .resize(if keeps_right { right.num_rows() } else { 0 }, false);
                    (self.next, self.right_done) = ((0, 0), 0);
                    right
                }
            };
            let output = self.step(&right)?;
            self.current = (self.next.0 < self.found.rows.len()).then_some(right);
            if output.is_some() {
                return Ok(output);
            }
        }
    }

    fn step(&mut self, right: &RecordBatch) -> Result<Option<RecordBatch>> {
        let (mut lefts, mut rights) = self.pairs();
        let Self { join, table, .. } = self;
        if let Some(filter) = join.filter.as_ref().filter(|_| !lefts.is_empty()) {
            let sides = [
                Picked::of(&table.rows, lefts.clone()),
                Picked::of(right, rights.clone()),
            ];
            let pairs = assemble(
                filter.schema(),
                filter.column_indices(),
                sides,
                &[],
                lefts.len(),
            )?;
            let passes = filter
                .expression()
                .evaluate(&pairs)?
                .into_array(lefts.len())?;
            let passes = passes.as_boolean();
            let passes = passes.nulls().map_or_else(
                || passes.values().clone(),
                |nulls| passes.values() & nulls.inner(),
            );
            (lefts, rights) = passes
                .set_indices()
                .map(|pair| (lefts[pair], rights[pair]))
                .unzip();
        }
        for (matched, rows) in [
            (&mut self.left_matched, &lefts),
            (&mut self.right_matched, &rights),
        ] {
            if !matched.is_empty() {
                rows.iter().for_each(|&row| matched[row as usize] = true);
            }
        }
        // The rows before this one have met all their partners.
        let settled = self
            .found
            .rows
            .get(self.next.0)
            .map_or(right.num_rows(), |&row| row as usize);
        let (left, rights) = match join.kind {
            LeftSemi | LeftAnti | LeftMark => return Ok(None),
            RightSemi | RightAnti | RightMark if settled < right.num_rows() => return Ok(None),
            RightMark => (Picked::Nulls, (0..settled as u32).collect()),
            RightSemi | RightAnti => (
                Picked::Nulls,
                rows_where(&self.right_matched, join.kind == RightSemi, 0),
            ),
            Right | Full => {
                let unsettled = mem::replace(&mut self.right_done, settled)..settled;
                let lonely = rows_where(
                    &self.right_matched[unsettled.clone()],
                    false,
                    unsettled.start,
                );
                let (lefts, rights) = with_lonely(lefts, rights, &lonely);
                (Picked::Some(&table.rows, lefts), rights)
            }
            Inner | Left => (Picked::Some(&table.rows, lefts.into()), rights),
        };
        let count = rights.len();
        let output = || {
            assemble(
                &join.schema,
                &join.columns,
                [left, Picked::of(right, rights)],
                &self.right_matched,
                count,
            )
        };
        (count > 0).then(output).transpose()
    }

    /// The next rows of the table and of the batch whose keys are equal.
    fn pairs(&mut self) -> (Vec<u32>, Vec<u32>) {
        let Found { rows, ids, .. } = &mut self.found;
        let is_plain = self.join.filter.is_none();
        if self.table.is_unique() {
            return (mem::take(ids), mem::take(rows));
        }
        if is_plain && matches!(self.join.kind, RightSemi | RightAnti | RightMark) {
            let has_partner = |(_, id): &(u32, &u32)| !self.table.rows_of(**id).is_empty();
            return (
                Vec::new(),
                rows.drain(..)
                    .zip(&*ids)
                    .filter(has_partner)
                    .map(|(row, _)| row)
                    .collect(),
            );
        }
        if is_plain && matches!(self.join.kind, LeftSemi | LeftAnti | LeftMark) {
            for partners in ids
                .iter()
                .map(|&id| self.table.rows_of(id))
                .filter(|partners| !partners.is_empty())
            {
                if !self.left_matched[partners.start as usize] {
                    self.left_matched[partners.start as usize..partners.end as usize].fill(true);
                }
            }
            rows.clear();
        }
        let mut lefts = Vec::new();
        let mut rights = Vec::new();
        while let (position, used) = self.next
            && position < rows.len()
            && lefts.len() < BATCH_ROWS
        {
            let partners = self.table.rows_of(ids[position]);
            let start = partners.start + used;
            let end = partners.end.min(start + (BATCH_ROWS - lefts.len()) as u32);
            lefts.extend(start..end);
            rights.resize(lefts.len(), rows[position]);
            self.next = if end == partners.end {
                (position + 1, 0)
            } else {
                (position, end - partners.start)
            };
        }
        (lefts, rights)
    }

    /// The rows of the table that are given for their own sake.
    fn rest_of_left(&mut self) -> Result<Option<RecordBatch>> {
        let start = self.left_done;
        let matched = &self.left_matched[start..self.left_matched.len().min(start + BATCH_ROWS)];
        if matched.is_empty() {
            return Ok(None);
        }
        self.left_done += matched.len();
        let lefts = match self.join.kind {
            LeftMark => (start as u32..self.left_done as u32).collect(),
            kind => rows_where(matched, kind == LeftSemi, start),
        };
        let count = lefts.len();
        let sides = [Picked::of(&self.table.rows, lefts), Picked::Nulls];
        assemble(&self.join.schema, &self.join.columns, sides, matched, count).map(Some)
    }
}

impl<'a> Picked<'a> {
    fn of(side: &'a RecordBatch, rows: Vec<u32>) -> Self {
        let is_all = rows.len() == side.num_rows()
            && rows
                .iter()
                .zip(0..)
                .fold(true, |all, (&row, own)| all & (row == own));
        if is_all {
            Self::All(side)
        } else {
            Self::Some(side, rows.into())
        }
    }
}

fn rows_where(matched: &[bool], wanted: bool, first: usize) -> Vec<u32> {
    (first as u32..)
        .zip(matched)
        .filter(|(_, is_matched)| **is_matched == wanted)
        .map(|(row, _)| row)
        .collect()
}

/// The pairs, and among them in order the `lonely` rows of the right side, each with a null.
fn with_lonely(lefts: Vec<u32>, rights: Vec<u32>, lonely: &[u32]) -> (UInt32Array, Vec<u32>) {
    if lonely.is_empty() {
        return (lefts.into(), rights);
    }
    let count = rights.len() + lonely.len();
    let mut all_lefts = vec![0; count];
    let mut all_rights = vec![0; count];
    let mut valid = vec![false; count];
    let mut pair = 0;
    let mut alone = 0;
    for row in 0..count {
        if lonely
            .get(alone)
            .is_some_and(|lonely| rights.get(pair).is_none_or(|right| lonely < right))
        {
            (all_rights[row], alone) = (lonely[alone], alone + 1);
        } else {
            (all_lefts[row], all_rights[row], valid[row], pair) =
                (lefts[pair], rights[pair], true, pair + 1);
        }
    }
    (
        UInt32Array::new(all_lefts.into(), Some(valid.into())),
        all_rights,
    )
}

fn assemble(
    schema: &SchemaRef,
    columns: &[ColumnIndex],
    sides: [Picked; 2],
    marks: &[bool],
    rows: usize,
) -> Result<RecordBatch> {
    let column =
        |(position, ColumnIndex { index, side }): (usize, &ColumnIndex)| -> Result<ArrayRef> {
            Ok(match &sides[usize::from(*side == JoinSide::Right)] {
                _ if *side == JoinSide::None => Arc::new(BooleanArray::from(marks.to_vec())),
                Picked::All(side) => side.column(*index).clone(),
                Picked::Some(side, picked) if picked.null_count() < rows => {
                    take(side.column(*index), picked, None)?
                }
                _ => new_null_array(schema.field(position).data_type(), rows),
            })
        };
    batch(
        schema,
        columns
            .iter()
            .enumerate()
            .map(column)
            .collect::<Result<_>>()?,
        rows,
    )
}
