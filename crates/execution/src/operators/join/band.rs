//! Narrows a join on inequalities, such as `x BETWEEN low AND high`, to the pairs that may pass them.
//!
//! The table has the rows of each key in the order of one of their values. Those whose *low* value is at
//! most a right row's are then a run at the start. The greatest *high* value so far never falls, so those
//! from which on it may reach a right row's are a run at the end. The join's filter still tests each pair
//! where the two runs overlap, so values are compared only by their [prefixes](Prefixes).

use std::ops::Range;

use arrow::{
    array::{Array, RecordBatch},
    datatypes::Schema,
};
use datafusion_common::Result;
use datafusion_expr::Operator;
use fatwood_functions::{
    expr::{BoundExpr, Expr},
    semantics::{Prefixes, normalised},
};

/// The inequalities of a join's filter that narrow it. There is at least one.
#[derive(Clone)]
pub(super) struct Band {
    /// The left value is at most the right one.
    low: Option<Inequality>,
    /// The left value is at least the right one.
    high: Option<Inequality>,
}

#[derive(Clone)]
struct Inequality {
    left: BoundExpr,
    right: BoundExpr,
}

/// The words of the low and of the high value, for each row of one side.
pub(super) struct Words {
    pub low: Vec<u64>,
    pub high: Vec<u64>,
}

impl Band {
    /// The band of `filter`, which sees the columns of `left` and then those of `right`, if it has one.
    pub fn of(
        filter: &Expr,
        left: &Schema,
        right: &Schema,
        partition: usize,
    ) -> Result<Option<Self>> {
        if filter.is_volatile() {
            return Ok(None);
        }
        let width = left.fields().len();
        let is_left = |value: &Expr| value.columns().iter().all(|&column| column < width);
        let is_right = |value: &Expr| {
            value
                .columns()
                .first()
                .is_some_and(|&column| column >= width)
        };
        let mut band = Self {
            low: None,
            high: None,
        };
        for condition in filter.conjuncts() {
            let (lesser, greater) = match condition.as_binary() {
                Some(
                    (a, Operator::Lt | Operator::LtEq, b) | (b, Operator::Gt | Operator::GtEq, a),
                ) => (a, b),
                _ => continue,
            };
            let (end, on_left, on_right) = if is_right(greater) {
                (&mut band.low, lesser, greater)
            } else {
                (&mut band.high, greater, lesser)
            };
            let spans_sides =
                is_left(on_left) && !on_left.columns().is_empty() && is_right(on_right);
            if end.is_none() && spans_sides {
                let on_right = on_right.renumbered(|column| column - width);
                let data_type = on_left.data_type(left);
                if data_type == on_right.data_type(right) && !data_type.is_nested() {
                    *end = Some(Inequality {
                        left: on_left.bind(left, partition)?,
                        right: on_right.bind(right, partition)?,
                    });
                }
            }
        }
        Ok((band.low.is_some() || band.high.is_some()).then_some(band))
    }

    /// The words of the table's `rows`. A missing inequality holds for every row.
    pub fn left_words(&self, rows: &RecordBatch) -> Words {
        Words {
            low: words(self.low.as_ref().map(|low| &low.left), rows, 0),
            high: words(self.high.as_ref().map(|high| &high.left), rows, u64::MAX),
        }
    }

    /// The words of a right batch.
    pub fn right_words(&self, rows: &RecordBatch) -> Words {
        Words {
            low: words(self.low.as_ref().map(|low| &low.right), rows, u64::MAX),
            high: words(self.high.as_ref().map(|high| &high.right), rows, 0),
        }
    }
}

impl Words {
    /// Sorts the table's rows of each key, which are the `runs` of `order`. Afterwards the words are
    /// those of the rows in that order, with the greatest high word of the key so far for each.
    pub fn arrange(&mut self, order: &mut [u32], runs: impl Iterator<Item = Range<usize>>) {
        let mut low = vec![0; order.len()];
        let mut high = vec![0; order.len()];
        for run in runs {
            order[run.clone()]
                .sort_by_key(|&row| (self.low[row as usize], self.high[row as usize]));
            let mut greatest = 0;
            for place in run {
                let row = order[place] as usize;
                greatest = greatest.max(self.high[row]);
                low[place] = self.low[row];
                high[place] = greatest;
            }
        }
        *self = Self { low, high };
    }

    /// Those of the [arranged](Self::arrange) rows of one key that may pass with `row` of the `right` side.
    #[inline]
    pub fn narrow(&self, of_key: Range<u32>, right: &Self, row: usize) -> Range<u32> {
        let run = of_key.start as usize..of_key.end as usize;
        let end = self.low[run.clone()].partition_point(|&low| low <= right.low[row]);
        let start = self.high[run].partition_point(|&high| high < right.high[row]);
        of_key.start + start.min(end) as u32..of_key.start + end as u32
    }
}

/// The word of `value` in each of `rows`. All get the `neutral` one, which rules out no pair, if there is no
/// such value or if it cannot be computed. The filter then meets that failure, unless it skips the row.
fn words(value: Option<&BoundExpr>, rows: &RecordBatch, neutral: u64) -> Vec<u64> {
    let compute = |value: &BoundExpr| value.evaluate(rows)?.into_array(rows.num_rows());
    let Some(Ok(values)) = value.map(compute) else {
        return vec![neutral; rows.num_rows()];
    };
    let mut words = Prefixes::of(&normalised(&values)).words;
    // A null passes no inequality, so it gets the word that is in the fewest pairs.
    if let Some(nulls) = values.logical_nulls() {
        for row in (!nulls.inner()).set_indices() {
            words[row] = !neutral;
        }
    }
    words
}
