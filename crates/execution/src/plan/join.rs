//! A join in a plan.

use fatwood_functions::expr::Expr;
use serde::{Deserialize, Serialize};

/// Pairs the rows of two inputs whose keys are equal. The left input becomes a table, and the right
/// one streams past it. Without keys, every left row meets every right row.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    /// The keys of the left input, and those of the right. Partners have the same type.
    pub keys: [Vec<Expr>; 2],
    /// Whether a null key equals another null key.
    pub nulls_match: bool,
    /// The condition that a pair must meet beside having equal keys. It sees the columns of the left
    /// input, and then those of the right.
    pub filter: Option<Expr>,
    /// Where each column of the output comes from.
    pub columns: Vec<Source>,
}

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum JoinKind {
    /// Every pair.
    Inner,
    /// Every pair, and each left row that has no partner, beside nulls.
    Left,
    /// Every pair, and each right row that has no partner, beside nulls.
    Right,
    /// Every pair, and each row of either side that has no partner, beside nulls.
    Full,
    /// Each left row that has a partner.
    LeftSemi,
    /// Each right row that has a partner.
    RightSemi,
    /// Each left row that has no partner.
    LeftAnti,
    /// Each right row that has no partner.
    RightAnti,
    /// Every left row, with a mark.
    LeftMark,
    /// Every right row, with a mark.
    RightMark,
}

/// Where a column of a join's output comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    Left(usize),
    Right(usize),
    /// Whether the row has a partner.
    Mark,
}

impl Join {
    /// The join that gives the same rows once its inputs have changed places. `widths` are the
    /// numbers of columns of the inputs as they stand now.
    pub fn swapped(&self, [left_width, right_width]: [usize; 2]) -> Self {
        let [left_keys, right_keys] = self.keys.clone();
        let moved = |column: usize| match column.checked_sub(left_width) {
            Some(on_right) => on_right,
            None => right_width + column,
        };
        let columns = self.columns.iter().map(|source| match *source {
            Source::Left(column) => Source::Right(column),
            Source::Right(column) => Source::Left(column),
            Source::Mark => Source::Mark,
        });
        Self {
            kind: self.kind.swapped(),
            keys: [right_keys, left_keys],
            nulls_match: self.nulls_match,
            filter: self.filter.as_ref().map(|filter| filter.renumbered(moved)),
            columns: columns.collect(),
        }
    }

    pub fn has_keys(&self) -> bool {
        !self.keys[0].is_empty()
    }

    /// Each left key, with the right key that it must equal.
    pub fn key_pairs(&self) -> impl Iterator<Item = (&Expr, &Expr)> {
        let [left, right] = &self.keys;
        left.iter().zip(right)
    }

    pub(super) fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let keys = self.keys.iter_mut().flatten();
        keys.chain(&mut self.filter).collect()
    }
}

impl JoinKind {
    /// The kind that gives the same rows once the inputs have changed places.
    pub fn swapped(self) -> Self {
        use JoinKind::*;
        match self {
            Inner | Full => self,
            Left => Right,
            Right => Left,
            LeftSemi => RightSemi,
            RightSemi => LeftSemi,
            LeftAnti => RightAnti,
            RightAnti => LeftAnti,
            LeftMark => RightMark,
            RightMark => LeftMark,
        }
    }

    /// Whether the output depends on which left rows have found a partner.
    pub fn tracks_left(self) -> bool {
        use JoinKind::*;
        matches!(self, Left | Full | LeftSemi | LeftAnti | LeftMark)
    }

    /// Whether the output depends on which right rows have found a partner.
    pub fn tracks_right(self) -> bool {
        self.swapped().tracks_left()
    }

    /// Whether a right row is in the output even if it has no partner.
    pub fn keeps_unmatched_right(self) -> bool {
        use JoinKind::*;
        matches!(self, Right | Full | RightAnti | RightMark)
    }
}
