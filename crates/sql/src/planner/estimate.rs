//! How many rows a plan gives, and how many distinct values each column has.
//!
//! It starts from the inputs' row counts and key ranges, and takes real counts wherever a part has
//! already run.

use std::{collections::HashMap, iter, sync::Arc};

use fatwood_execution::plan::{Aggregate, Join, JoinKind, Operator, Source};
use fatwood_functions::expr::{Expr, Operation};

use super::{
    node::{FileScan, Kind, Node, Values},
    selectivity::{GUESSED_SHARE, narrow},
};

/// The rows of an input, if nothing is known of it.
const GUESSED_ROWS: f64 = 1e6;
/// The estimated output of one plan node.
#[derive(Clone)]
pub(super) struct Estimate {
    pub rows: f64,
    pub columns: Vec<Values>,
}

/// The estimates made so far, by each node's address.
#[derive(Default)]
pub(super) struct Estimates {
    own: HashMap<usize, CachedEstimate>,
    /// Those that were made before the query was split into branches, of which this is one.
    outer: Option<Arc<Self>>,
}

struct CachedEstimate {
    /// Keeps the node alive, so that no other takes its address.
    _node: Node,
    /// `None` if the estimate has been forgotten.
    estimate: Option<Arc<Estimate>>,
}

impl Estimates {
    /// The estimates of a branch, which starts from those that are `outer`.
    pub fn inside(outer: Arc<Self>) -> Self {
        Self {
            own: HashMap::new(),
            outer: Some(outer),
        }
    }

    /// What a branch has learned by itself.
    pub fn without_outer(self) -> Self {
        Self {
            outer: None,
            ..self
        }
    }

    /// Takes over what a `branch` has learned.
    pub fn absorb(&mut self, branch: Self) {
        self.own.extend(branch.own);
    }

    /// The estimate for `node`, which is computed on first use.
    pub fn of(&mut self, node: &Node) -> Arc<Estimate> {
        let mut layers = iter::successors(Some(&*self), |layer| layer.outer.as_deref());
        let cached = layers.find_map(|layer| layer.own.get(&address(node)));
        if let Some(estimate) = cached.and_then(|cached| cached.estimate.clone()) {
            return estimate;
        }
        let estimate = self.compute(node);
        let rows = estimate.rows;
        self.note(node, estimate.with_rows(rows))
    }

    /// Records `estimate` for `node`, in place of any earlier one.
    pub fn note(&mut self, node: &Node, estimate: Estimate) -> Arc<Estimate> {
        let estimate = Arc::new(estimate);
        self.set(node, Some(estimate.clone()));
        estimate
    }

    /// Forgets the estimate for `node`, so that the next is made from what is known of its children
    /// by then.
    pub fn renew(&mut self, node: &Node) {
        if self.outer.is_some() {
            self.set(node, None);
        } else {
            self.own.remove(&address(node));
        }
    }

    fn set(&mut self, node: &Node, estimate: Option<Arc<Estimate>>) {
        let cached = CachedEstimate {
            _node: node.clone(),
            estimate,
        };
        self.own.insert(address(node), cached);
    }

    fn compute(&mut self, node: &Node) -> Estimate {
        let width = node.width();
        let inputs: Vec<Arc<Estimate>> = node.inputs.iter().map(|input| self.of(input)).collect();
        match &node.kind {
            Kind::Operator(operator) => of_operator(operator, &inputs, width),
            Kind::Scan(scan) => Estimate::of_scan(scan),
            Kind::Computed(table, _) => Estimate::unknown(table.rows.count(), width),
            Kind::Values(rows) => Estimate::unknown(rows.num_rows() as f64, width),
            Kind::Union => Estimate {
                rows: inputs.iter().map(|input| input.rows).sum(),
                columns: inputs[0].columns.clone(),
            },
            Kind::Hint(_) | Kind::Repartition(..) | Kind::SortPartitions(_) | Kind::Coalesce(_) => {
                (*inputs[0]).clone()
            }
            Kind::Typed(_) => Estimate::unknown(inputs[0].rows, width),
            Kind::Materialized(subplan) => (*self.of(&subplan.root)).clone(),
            Kind::Recursive { .. } | Kind::WorkTable(_) => Estimate::unknown(GUESSED_ROWS, width),
        }
    }
}

/// Estimates the output of `operator`, which has `width` columns, from the estimates of its inputs.
fn of_operator(operator: &Operator, inputs: &[Arc<Estimate>], width: usize) -> Estimate {
    let mut input = (*inputs[0]).clone();
    match operator {
        Operator::Select(select) => {
            if let Some(filter) = &select.filter {
                input.rows *= narrow(filter, &mut input.columns);
            }
            Estimate {
                rows: input.rows,
                columns: select
                    .values
                    .iter()
                    .map(|value| input.values_of(value))
                    .collect(),
            }
        }
        Operator::Join(join) => of_join(join, &input, &inputs[1]),
        Operator::Aggregate(aggregate) => of_aggregate(aggregate, &input, width),
        Operator::Sort {
            limit: Some(limit), ..
        }
        | Operator::Limit {
            fetch: Some(limit), ..
        } => Estimate {
            rows: input.rows.min(*limit as f64),
            ..input
        },
        _ => {
            input.columns.resize(width, Values::unknown(input.rows));
            input
        }
    }
}

fn of_aggregate(aggregate: &Aggregate, input: &Estimate, width: usize) -> Estimate {
    let mut columns: Vec<Values> = aggregate
        .keys
        .iter()
        .map(|key| input.values_of(key))
        .collect();
    let combinations: f64 = columns.iter().map(|key| key.distinct).product();
    let rows = combinations.min(input.rows);
    columns.resize(width, Values::unknown(rows));
    Estimate { rows, columns }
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

    fn of_scan(scan: &FileScan) -> Self {
        let rows = scan.rows;
        let values = |&range: &Option<(f64, f64)>| {
            let domain = range.map_or(rows, |(min, max)| (max - min + 1.0).min(rows));
            let domain = domain.max(1.0);
            Values {
                distinct: domain,
                domain,
                range,
                table_rows: rows,
            }
        };
        let mut estimate = Self {
            rows,
            columns: scan.ranges.iter().map(values).collect(),
        };
        for planned in &scan.runtime_filters {
            estimate = estimate.with_runtime_filter(planned.filter.column, &planned.key_values);
        }
        estimate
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
        if let Some(column) = expr.as_column() {
            return self.columns[column];
        }
        match expr.as_application() {
            Some((Operation::Cast { .. }, [value])) => Values {
                range: None,
                ..self.values_of(value)
            },
            _ => Values::unknown(self.rows),
        }
    }

    /// How many pairs of a row from `self` and a row from `other` have equal keys.
    pub fn pairs(&self, other: &Self, [left_keys, right_keys]: &[Vec<Expr>; 2]) -> f64 {
        // Several keys between two tables are parts of one key, which has no more values than
        // either table has rows.
        let mut by_tables: HashMap<[u64; 2], f64> = HashMap::new();
        for (left_key, right_key) in left_keys.iter().zip(right_keys) {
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
fn of_join(join: &Join, left: &Estimate, right: &Estimate) -> Estimate {
    use JoinKind::*;
    let pairs = match (&join.filter, join.has_keys()) {
        (None, _) => left.pairs(right, &join.keys),
        (Some(_), true) => left.pairs(right, &join.keys) * GUESSED_SHARE,
        (Some(_), false) => left.rows.max(right.rows),
    };
    let rows = match join.kind {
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
    let columns = join.columns.iter().map(|source| match *source {
        Source::Left(column) => left.columns[column],
        Source::Right(column) => right.columns[column],
        Source::Mark => Values::unknown(2.0),
    });
    Estimate {
        rows,
        columns: columns.collect(),
    }
}
