//! How many rows a plan gives, and how many distinct values each column has.
//!
//! It starts from the inputs' row counts and key ranges, and takes real counts wherever a part has
//! already run.

use std::{collections::HashMap, sync::Arc};

use datafusion::{
    common::{JoinSide, JoinType, ScalarValue, Statistics},
    physical_expr::expressions::{CastExpr, Column},
    physical_plan::{
        StatisticsArgs, StatisticsContext,
        aggregates::AggregateExec,
        joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec},
        materialized_cte::MaterializedCteExec,
        scalar_subquery::ScalarSubqueryExec,
    },
};

use super::{Expr, Node, selectivity::narrow};
use crate::{
    operators::{Step, integers, is_integer, output_columns},
    plan::{ConcatExec, ScanExec},
};

/// The rows of an input, if nothing is known of it.
pub(super) const GUESSED_ROWS: f64 = 1e6;
/// The share of rows that a condition keeps, if nothing is known of it.
pub(super) const GUESSED_SHARE: f64 = 0.5;

/// The estimated output of one plan node.
#[derive(Clone)]
pub(super) struct Estimate {
    pub rows: f64,
    pub columns: Vec<Values>,
}

/// The estimated values of one column.
#[derive(Clone, Copy)]
pub(crate) struct Values {
    pub distinct: f64,
    /// From how many values the column's were drawn, before any filter. If that is unknown, the
    /// column is taken for a key.
    pub domain: f64,
    /// The least and the greatest value, if they are known.
    pub range: Option<(f64, f64)>,
    /// The rows of the table that the column comes from.
    pub table_rows: f64,
}

/// The estimates made so far, by each node's address.
#[derive(Default)]
pub(super) struct Estimates(HashMap<usize, CachedEstimate>);

struct CachedEstimate {
    /// Keeps the node alive, so that no other takes its address.
    _node: Node,
    estimate: Arc<Estimate>,
}

impl Estimates {
    /// The estimate for `node`, which is computed on first use.
    pub fn of(&mut self, node: &Node) -> Arc<Estimate> {
        if let Some(cached) = self.0.get(&address(node)) {
            return cached.estimate.clone();
        }
        let estimate = self.compute(node);
        let rows = estimate
            .rows
            .min(node.fetch().map_or(f64::MAX, |fetch| fetch as f64));
        self.note(node, estimate.with_rows(rows))
    }

    /// Records `estimate` for `node`, in place of any earlier one.
    pub fn note(&mut self, node: &Node, estimate: Estimate) -> Arc<Estimate> {
        let estimate = Arc::new(estimate);
        let cached = CachedEstimate {
            _node: node.clone(),
            estimate: estimate.clone(),
        };
        self.0.insert(address(node), cached);
        estimate
    }

    /// Forgets the estimate for `node`, so that the next is made from what is known of its children
    /// by then.
    pub fn renew(&mut self, node: &Node) {
        self.0.remove(&address(node));
    }

    fn compute(&mut self, node: &Node) -> Estimate {
        let width = node.schema().fields().len();
        let inputs: Vec<Arc<Estimate>> = node
            .children()
            .into_iter()
            .map(|child| self.of(child))
            .collect();
        if let Some(scan) = node.downcast_ref::<ScanExec>() {
            let mut estimate = Estimate::of_table(&scan.statistics);
            for planned in &scan.runtime_filters {
                estimate = estimate.with_runtime_filter(planned.filter.column, &planned.key_values);
            }
            estimate
        } else if let Some(step) = Step::of(node) {
            let mut input = (*inputs[0]).clone();
            let share = step
                .filter
                .map_or(1.0, |filter| narrow(&filter, &mut input.columns));
            let columns = step
                .values
                .iter()
                .map(|value| input.values_of(value))
                .collect();
            Estimate {
                rows: input.rows * share,
                columns,
            }
        } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            hash_join(join, &inputs[0], &inputs[1])
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            let keys = aggregate.group_expr().input_exprs();
            let mut columns: Vec<Values> =
                keys.iter().map(|key| inputs[0].values_of(key)).collect();
            let rows = columns
                .iter()
                .map(|key| key.distinct)
                .product::<f64>()
                .min(inputs[0].rows);
            columns.resize(width, Values::unknown(rows));
            Estimate { rows, columns }
        } else if node.is::<ConcatExec>() {
            Estimate {
                rows: inputs.iter().map(|input| input.rows).sum(),
                columns: inputs[0].columns.clone(),
            }
        } else if node.is::<CrossJoinExec>() {
            Estimate {
                rows: inputs[0].rows * inputs[1].rows,
                columns: [&inputs[0].columns[..], &inputs[1].columns].concat(),
            }
        } else if node.is::<NestedLoopJoinExec>() {
            Estimate::unknown(inputs[0].rows.max(inputs[1].rows), width)
        } else if node.is::<MaterializedCteExec>() {
            (*inputs[1]).clone()
        } else if let Some(input) = inputs.first()
            && (inputs.len() == 1 || node.is::<ScalarSubqueryExec>())
        {
            let mut output = (**input).clone();
            output.columns.resize(width, Values::unknown(input.rows));
            output
        } else {
            Estimate::unknown(estimated_rows(node).unwrap_or(GUESSED_ROWS), width)
        }
    }
}

/// The rows of `node`, by DataFusion's statistics alone.
pub(crate) fn estimated_rows(node: &Node) -> Option<f64> {
    let statistics = StatisticsContext::new()
        .compute(&**node, &StatisticsArgs::new())
        .ok()?;
    statistics.num_rows.get_value().map(|&rows| rows as f64)
}

fn address(node: &Node) -> usize {
    Arc::as_ptr(node).addr()
}

impl Estimate {
    fn unknown(rows: f64, width: usize) -> Self {
        Self {
            rows,
            columns: vec![Values::unknown(rows); width],
        }
    }

    fn of_table(statistics: &Statistics) -> Self {
        let rows = statistics
            .num_rows
            .get_value()
            .map_or(GUESSED_ROWS, |&rows| rows as f64);
        let columns = statistics.column_statistics.iter().map(|column| {
            let [min, max] = [&column.min_value, &column.max_value]
                .map(|bound| bound.get_value().and_then(number));
            let domain = min
                .zip(max)
                .map_or(rows, |(min, max)| (max - min + 1.0).min(rows))
                .max(1.0);
            Values {
                distinct: domain,
                domain,
                range: min.zip(max),
                table_rows: rows,
            }
        });
        Self {
            rows,
            columns: columns.collect(),
        }
    }

    /// Sets the row count, which is at least one and caps each column's distinct values.
    pub fn with_rows(mut self, rows: f64) -> Self {
        self.rows = rows.max(1.0);
        for column in &mut self.columns {
            column.distinct = column.distinct.min(self.rows);
        }
        self
    }

    /// Narrows the estimate to the rows whose value in `column` is among `keys`.
    fn with_runtime_filter(mut self, column: usize, keys: &Values) -> Self {
        let values = &mut self.columns[column];
        let share = keys.distinct / values.divisor(keys);
        values.distinct = values.distinct.min(keys.distinct);
        values.domain = values.domain.min(keys.distinct);
        Self {
            rows: self.rows * share.min(1.0),
            ..self
        }
    }

    pub fn values_of(&self, expr: &Expr) -> Values {
        if let Some(column) = expr.downcast_ref::<Column>() {
            self.columns[column.index()]
        } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            Values {
                range: None,
                ..self.values_of(cast.expr())
            }
        } else {
            Values::unknown(self.rows)
        }
    }

    /// How many pairs of a row from `self` and a row from `other` have equal `keys`.
    pub fn pairs(&self, other: &Self, keys: &[(Expr, Expr)]) -> f64 {
        // Several keys between two tables are parts of one key, which has no more values than
        // either table has rows.
        let mut by_tables: HashMap<[u64; 2], f64> = HashMap::new();
        for (left_key, right_key) in keys {
            let left = self.values_of(left_key);
            let right = other.values_of(right_key);
            let divisor = by_tables
                .entry([left.table_rows.to_bits(), right.table_rows.to_bits()])
                .or_insert(1.0);
            *divisor = (*divisor * left.divisor(&right))
                .min(left.table_rows.min(right.table_rows))
                .max(1.0);
        }
        let mut divisors: Vec<f64> = by_tables.into_values().collect();
        divisors.sort_by(f64::total_cmp);
        self.rows * other.rows / divisors.iter().product::<f64>()
    }
}

impl Values {
    fn unknown(rows: f64) -> Self {
        Self {
            distinct: rows,
            domain: rows,
            range: None,
            table_rows: rows,
        }
    }

    /// One in how many pairs of a value from `self` and a value from `other` is equal. The larger
    /// table is taken to refer to keys of the smaller.
    fn divisor(&self, other: &Self) -> f64 {
        let smaller = if self.table_rows < other.table_rows {
            self
        } else {
            other
        };
        self.domain.min(other.domain).max(smaller.distinct).max(1.0)
    }
}

/// Estimates the output of `join` from the estimates of its sides.
fn hash_join(join: &HashJoinExec, left: &Estimate, right: &Estimate) -> Estimate {
    use JoinType::*;
    let filter_share = if join.filter().is_some() {
        GUESSED_SHARE
    } else {
        1.0
    };
    let pairs = left.pairs(right, join.on()) * filter_share;
    let rows = match join.join_type() {
        Inner => pairs,
        Left => pairs.max(left.rows),
        Right => pairs.max(right.rows),
        Full => pairs.max(left.rows).max(right.rows),
        LeftSemi => pairs.min(left.rows),
        RightSemi => pairs.min(right.rows),
        LeftAnti => left.rows * GUESSED_SHARE,
        RightAnti => right.rows * GUESSED_SHARE,
        LeftMark => left.rows,
        RightMark => right.rows,
    };
    let columns = output_columns(join)
        .into_iter()
        .map(|column| match column.side {
            JoinSide::Left => left.columns[column.index],
            JoinSide::Right => right.columns[column.index],
            JoinSide::None => Values::unknown(2.0),
        });
    Estimate {
        rows,
        columns: columns.collect(),
    }
}

/// An integer or a decimal as a float. A decimal counts in units of its last digit.
pub(super) fn number(value: &ScalarValue) -> Option<f64> {
    match value {
        ScalarValue::Decimal128(digits, ..) => digits.map(|digits| digits as f64),
        _ if value.is_null() || !is_integer(&value.data_type()) => None,
        _ => Some(integers(&value.to_array().ok()?, |values| values[0] as f64)),
    }
}
