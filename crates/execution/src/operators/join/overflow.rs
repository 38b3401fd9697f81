//! A join whose left side does not fit in memory.
//!
//! Both sides are spilled into parts by the hash of their keys, and each pair of parts is joined by
//! itself. Hashing cannot divide the rows of one key. So a part that has most of the rows, and a
//! join without keys, are joined in pieces: the whole right side streams past each piece of the left.

use std::{
    iter::{self, Peekable},
    sync::Arc,
};

use arrow::{
    array::AsArray,
    datatypes::{DataType, Field, Schema},
};
use datafusion_common::Result;
use fatwood_functions::expr::BoundExpr;
use parking_lot::Mutex;

use super::{Build, Columns, HashJoin, Piece, Table, probe::right_rows_alone};
use crate::{
    batches::{Batches, concatenated, lazy},
    plan::{JoinKind, Source},
    spill::{HashedSpill, Page, Spiller, read_pages},
    team::Team,
};

fn row_count(pages: &[Page]) -> usize {
    pages.iter().map(|page| page.rows).sum()
}

impl HashJoin {
    /// Joins `right` to a left side that consists of `first` and the `rest`. `depth` is how often
    /// these rows have been divided before.
    pub(super) fn overflow(
        self: Arc<Self>,
        first: Piece,
        rest: Peekable<Batches>,
        right: Batches,
        depth: u32,
    ) -> Result<Batches> {
        if self.left_keys.is_empty() {
            return self.in_pieces(first, rest, right);
        }

        let left = first.batches.into_iter().map(Ok).chain(rest);
        let left_parts = self.divide(Box::new(left), &self.left_keys, depth)?;
        drop(first.memory);
        let right_parts = self.divide(right, &self.right_keys, depth)?;

        let all_rows: usize = left_parts.iter().map(|pages| row_count(pages)).sum();
        let pairs = left_parts.into_iter().zip(right_parts);
        Ok(concatenated(pairs.map(move |(left, right)| {
            let is_skewed = 2 * row_count(&left) > all_rows;
            let right = read_pages(right, &self.context);
            let join = self.clone();
            match join.build(read_pages(left, &self.context), &Team::alone())? {
                Build::Whole(table) => Ok(join.probe(table, right)),
                Build::TooLarge(first, rest) if is_skewed => join.in_pieces(first, rest, right),
                Build::TooLarge(first, rest) => join.overflow(first, rest, right, depth + 1),
            }
        })))
    }

    /// Spills `side` into parts by the hash of `keys`.
    fn divide(&self, side: Batches, keys: &[BoundExpr], depth: u32) -> Result<Vec<Vec<Page>>> {
        let mut spill = HashedSpill::new(keys.to_vec(), depth, Spiller::new(&self.context));
        for rows in side {
            spill.push(rows?)?;
        }
        spill.finish()
    }

    /// Streams all of `right` past each piece of the left side.
    ///
    /// A left row meets all its partners in the round of its own piece. Whether a right row has a
    /// partner is known only after the last round, so what depends on that comes at the end.
    fn in_pieces(
        self: Arc<Self>,
        first: Piece,
        mut rest: Peekable<Batches>,
        right: Batches,
    ) -> Result<Batches> {
        let mut spiller = Spiller::new(&self.context);
        let right: Vec<Page> = right
            .map(|rows| spiller.write(&rows?))
            .collect::<Result<_>>()?;
        let tracked_rows = if self.kind.tracks_right() {
            row_count(&right)
        } else {
            0
        };
        let rounds = Arc::new(Rounds {
            join: self.clone(),
            right,
            is_matched: Mutex::new(vec![false; tracked_rows]),
        });

        let later_pieces = iter::from_fn(move || {
            rest.peek()?;
            Some(self.read_piece(&mut rest))
        });
        let each_round = rounds.clone();
        let pieces = iter::once(Ok(first)).chain(later_pieces);
        let joined = concatenated(pieces.map(move |piece| each_round.join_piece(piece?)));
        Ok(Box::new(
            joined.chain(lazy(move || Ok(rounds.right_rows()))),
        ))
    }
}

/// What the rounds of a join in pieces share.
struct Rounds {
    join: Arc<HashJoin>,
    right: Vec<Page>,
    /// Whether each right row has found a partner so far. Empty if the join need not know.
    is_matched: Mutex<Vec<bool>>,
}

impl Rounds {
    /// The pairs of one piece of the left side, and those of its rows that stand alone.
    fn join_piece(&self, piece: Piece) -> Result<Batches> {
        use JoinKind::*;

        let table = self.join.table_of(piece, &Team::alone())?;
        if self.join.kind.tracks_right() {
            self.note_partners(table.clone())?;
        }

        let kind = match self.join.kind {
            Inner | Right => Inner,
            Left | Full => Left,
            kind @ (LeftSemi | LeftAnti | LeftMark) => kind,
            RightSemi | RightAnti | RightMark => return Ok(Box::new(iter::empty())),
        };
        let join = HashJoin {
            kind,
            ..(*self.join).clone()
        };
        Ok(Arc::new(join).probe(table, self.read_right()))
    }

    /// Notes which right rows have a partner in `table`.
    fn note_partners(&self, table: Arc<Table>) -> Result<()> {
        let marking = HashJoin {
            kind: JoinKind::RightMark,
            output: Columns {
                schema: Arc::new(Schema::new(vec![Field::new("", DataType::Boolean, true)])),
                sources: vec![Source::Mark],
            },
            ..(*self.join).clone()
        };

        let mut is_matched = self.is_matched.lock();
        let mut flags = is_matched.iter_mut();
        for marks in Arc::new(marking).probe(table, self.read_right()) {
            let marks = marks?;
            for (mark, flag) in marks.column(0).as_boolean().values().iter().zip(&mut flags) {
                *flag |= mark;
            }
        }
        Ok(())
    }

    /// The right rows that stand alone in the output, once all rounds have run.
    fn right_rows(&self) -> Batches {
        if !self.join.kind.tracks_right() {
            return Box::new(iter::empty());
        }
        let is_matched = std::mem::take(&mut *self.is_matched.lock());
        let join = self.join.clone();
        let mut start = 0;
        Box::new(self.read_right().map(move |rows| {
            let rows = rows?;
            let flags = &is_matched[start..start + rows.num_rows()];
            start += rows.num_rows();
            right_rows_alone(&join, &rows, flags)
        }))
    }

    fn read_right(&self) -> Batches {
        read_pages(self.right.clone(), &self.join.context)
    }
}
