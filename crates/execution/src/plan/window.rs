//! A window in a plan.

use fatwood_functions::expr::{Expr, Literal};
use serde::{Deserialize, Serialize};

use super::{AggregateCall, SortKey};

/// Adds a column for each call. The input must have the rows of each partition together, and in the
/// window's order. Rows of one partition that tie in that order are *peers*.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
}

/// Keeps the rows that are among the first `count` of their group, and perhaps others.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GroupLimit {
    pub groups: Vec<Expr>,
    /// The first key of the order within a group.
    pub first_key: SortKey,
    /// This is at least 1.
    pub count: usize,
}

/// One function over a window.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WindowCall {
    Ranking(Ranking),
    /// The value that another row has.
    Value {
        value: Expr,
        pick: Pick,
        /// Only the rows for which this holds count.
        filter: Option<Expr>,
        /// Whether only the rows in which the value is not null count.
        ignores_nulls: bool,
        /// The result where there is no such row.
        default: Literal,
    },
    Aggregate(AggregateCall, Frame),
}

/// A function of a row's place in its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// The row's bucket, where the partition is cut into this many.
    Ntile(usize),
}

/// Which row a value is taken from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pick {
    /// The row that lies this many rows on in the partition, or back if the number is negative.
    Offset(i64),
    /// The row at this position in the frame, counting from 0.
    Nth(usize, Frame),
    /// The last row of the frame.
    Last(Frame),
}

/// The rows around a row that a function sees. Both ends are included.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub start: Bound,
    pub end: Bound,
}

/// One end of a frame. A negative number counts backwards from the row.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bound {
    /// The end of the partition.
    Unbounded,
    Rows(i64),
    /// So many groups of peers away. With 0, the frame reaches to the end of the row's own peers.
    Groups(i64),
    /// As far as the window's one key stays within `distance` of the row's own.
    Value {
        distance: Literal,
        is_following: bool,
    },
}

impl Window {
    pub(super) fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let mut exprs: Vec<&mut Expr> = self.partition_by.iter_mut().collect();
        exprs.extend(self.order_by.iter_mut().map(|key| &mut key.value));
        for call in &mut self.calls {
            match call {
                WindowCall::Ranking(_) => {}
                WindowCall::Value { value, filter, .. } => {
                    exprs.push(value);
                    exprs.extend(filter);
                }
                WindowCall::Aggregate(call, _) => exprs.extend(call.exprs_mut()),
            }
        }
        exprs
    }
}
