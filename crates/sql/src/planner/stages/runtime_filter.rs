//! Runtime filters: the keys of a join's finished side, carried down the other side's plan to its
//! scans.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use fatwood_execution::{
    KeySet,
    plan::{Aggregate, Join, JoinKind, Operator, Source},
};
use fatwood_functions::expr::Expr;

use super::{
    Compiler, Rule,
    exchange::Exchange,
    graph::Link,
    join::{LEFT, RIGHT, kind_from},
    side::Side,
};
use crate::{
    Result,
    planner::node::{FileScan, Kind, Node, PlannedFilter, Values},
    tasks::{RuntimeFilter, key_set},
};

/// The most rows whose keys make a filter.
const MAX_KEYS: f64 = 8e6;
/// So many keys may make a filter however small the budget is.
const FEW_KEYS: f64 = 1e5;
/// A filter cannot spill, so the budget must have this much for each key.
const BUDGET_PER_KEY: f64 = 256.0;
/// A filter is worth having only if it seems to pass less than this share of a column's values.
const MAX_PASSED_SHARE: f64 = 0.75;

/// A runtime filter on its way down a plan.
#[derive(Clone)]
struct Pushdown {
    filter: RuntimeFilter,
    key_values: Values,
    /// The rows of the side that the keys come from.
    source_rows: f64,
}

/// A column of one of a node's children.
struct ChildColumn {
    child: usize,
    column: usize,
}

impl Compiler<'_> {
    /// Whether the values of the link's key in `source` seem likely to spare many rows to some scan
    /// beneath the link's column of `target`.
    pub(super) fn is_worth_filtering(&mut self, source: &Node, target: &Node, link: &Link) -> bool {
        let key = &link.key;
        let column = link.column;
        let estimate = self.estimates.of(source);
        let data_type = target.schema.field(column).data_type().clone();
        let max_keys = (self.capacity().memory as f64 / BUDGET_PER_KEY).clamp(FEW_KEYS, MAX_KEYS);
        if !self.is_enabled(Rule::RuntimeFilters)
            || !KeySet::supports(&data_type)
            || estimate.rows > max_keys
            || key.is_volatile()
        {
            return false;
        }

        // Try the pushdown with a filter that has no keys yet.
        let trial = Pushdown {
            filter: RuntimeFilter {
                column,
                keys: Arc::new(KeySet::empty(&data_type)),
                is_strict: false,
            },
            key_values: estimate.values_of(key),
            source_rows: estimate.rows,
        };
        self.push_down(target, trial).is_some()
    }

    /// `target`, with scans that may drop the rows in which the link's column is no value of the
    /// link's key in `source`. It is unchanged if `source` has not run, or if a filter would not
    /// help.
    pub(super) fn with_runtime_filter(
        &mut self,
        source: &Side,
        target: &Node,
        link: &Link,
    ) -> Result<Node> {
        let key = &link.key;
        let column = link.column;
        // Keys that another attempt might not repeat would drop rows that then have a partner.
        let Some(exchange) = source
            .exchange
            .as_ref()
            .filter(|exchange| exchange.is_repeatable())
        else {
            return Ok(target.clone());
        };
        if !self.is_worth_filtering(&source.origin, target, link) {
            return Ok(target.clone());
        }

        let cache_key = (exchange.stage(), key.clone());
        let key_sets = self.key_sets.clone();
        let keys = key_sets.get(cache_key, || self.keys_of(exchange, key))?;

        let mut estimate = (*self.estimates.of(&source.origin)).clone();
        let mut values = estimate.values_of(key);
        if self.explanation.is_none()
            && let Some(count) = keys.exact_count()
        {
            values.distinct = count as f64;
            if let Some(key_column) = key.as_column() {
                estimate.columns[key_column] = values;
            }
        }
        let pushdown = Pushdown {
            filter: RuntimeFilter {
                column,
                keys,
                is_strict: false,
            },
            key_values: values,
            source_rows: estimate.rows,
        };
        self.estimates.note(&source.origin, estimate);

        let Some(filtered) = self.push_down(target, pushdown) else {
            return Ok(target.clone());
        };
        let name = target.schema.field(column).name().clone();
        let decision = format!(
            "scans keep {name} only among the {:.0} keys of stage {}",
            values.distinct,
            exchange.stage()
        );
        self.record_decision(Rule::RuntimeFilters, decision);
        Ok(filtered)
    }

    /// The rows of the largest scan beneath `target` that a filter on the link's column would reach, if any.
    pub(super) fn largest_filtered_scan(&self, target: &Node, link: &Link) -> Option<f64> {
        let is_supported = KeySet::supports(target.schema.field(link.column).data_type());
        if !self.is_enabled(Rule::RuntimeFilters) || !is_supported {
            return None;
        }
        largest_scan(target, link.column)
    }

    /// The set of the values of `key` in the rows of `source`.
    fn keys_of(&mut self, source: &Exchange, key: &Expr) -> Result<Arc<KeySet>> {
        let rows = source.whole()?;
        let data_type = key.data_type(&rows.plan.schema);
        let schema = Arc::new(Schema::new(vec![Field::new(
            "key",
            data_type.clone(),
            true,
        )]));
        let keys = rows.then(Operator::projection(vec![key.clone()]), schema);

        self.explain_fragment("keys for a run-time filter", &keys);
        if self.explanation.is_some() {
            return Ok(Arc::new(KeySet::empty(&data_type)));
        }
        key_set(&self.rdd(&keys), data_type)
    }

    /// `node`, with the filter on the scans beneath it. `None` if the filter reaches no scan that
    /// it would help.
    fn push_down(&mut self, node: &Node, pushdown: Pushdown) -> Option<Node> {
        if let Kind::Scan(scan) = &node.kind {
            let scanned = self.estimates.of(node).columns[pushdown.filter.column];
            let filtered = filtered_scan(scan, scanned, pushdown)?;
            return Some(Kind::Scan(Box::new(filtered)).over(Vec::new(), node.schema.clone()));
        }
        let sources = sources(node, pushdown.filter.column)?;

        let mut children = node.inputs.clone();
        let mut reached = 0;
        for ChildColumn { child, column } in sources {
            let mut below = pushdown.clone();
            below.filter.column = column;
            below.filter.is_strict |= node.as_aggregate().is_some();
            if let Some(filtered) = self.push_down(&children[child], below) {
                children[child] = filtered;
                reached += 1;
            }
        }

        // The rows of one group may come from any part of a union.
        let needed = if pushdown.filter.is_strict && matches!(node.kind, Kind::Union) {
            children.len()
        } else {
            1
        };
        if reached < needed {
            return None;
        }
        Some(node.with_inputs(children))
    }
}

/// The rows of the largest scan from which the `column` of `node` takes its values.
fn largest_scan(node: &Node, column: usize) -> Option<f64> {
    if let Kind::Scan(scan) = &node.kind {
        return Some(scan.rows);
    }
    sources(node, column)?
        .into_iter()
        .filter_map(|source| largest_scan(&node.inputs[source.child], source.column))
        .max_by(f64::total_cmp)
}

/// `scan` with the filter, if that seems to help. `scanned` are the values of the filtered column.
fn filtered_scan(scan: &FileScan, scanned: Values, pushdown: Pushdown) -> Option<FileScan> {
    let Pushdown {
        filter,
        key_values,
        source_rows,
    } = pushdown;
    // A side that is not much smaller, and has lost no keys to a filter, probably has them all.
    let domain = if source_rows * 16.0 < scanned.table_rows {
        scanned.domain
    } else {
        scanned.domain.min(key_values.domain)
    };
    let helps = scanned.table_rows >= 2.0 * source_rows
        && key_values.distinct < MAX_PASSED_SHARE * domain
        && scan.scan.limit.is_none();
    if !helps {
        return None;
    }
    let mut filtered = scan.clone();
    filtered
        .runtime_filters
        .push(PlannedFilter { filter, key_values });
    Some(filtered)
}

/// The children and their columns in which dropping a value drops only rows that have this value in
/// `column` of `node`.
fn sources(node: &Node, column: usize) -> Option<Vec<ChildColumn>> {
    let of_only_child = |column| Some(vec![ChildColumn { child: 0, column }]);
    match &node.kind {
        // Random numbers and row numbers depend on the rows before.
        Kind::Operator(operator) if operator.is_volatile() => None,
        Kind::Operator(Operator::Select(select)) => {
            of_only_child(select.values[column].as_column()?)
        }
        Kind::Operator(Operator::Aggregate(aggregate)) => {
            of_only_child(aggregate_source(aggregate, column)?)
        }
        Kind::Operator(Operator::Join(join)) => join_sources(join, column),
        Kind::Hint(_) => of_only_child(column),
        Kind::Union => {
            let data_type = node.schema.field(column).data_type();
            let mut sources = Vec::new();
            for (child, input) in node.inputs.iter().enumerate() {
                if input.schema.field(column).data_type() == data_type {
                    sources.push(ChildColumn { child, column });
                }
            }
            Some(sources)
        }
        _ => None,
    }
}

/// The input column that `aggregate` groups by in its output `column`, if a filter may go there.
fn aggregate_source(aggregate: &Aggregate, column: usize) -> Option<usize> {
    if !aggregate.sets.is_empty() {
        return None;
    }
    aggregate.keys.get(column)?.as_column()
}

/// The input column behind the output `column` of `join`, and the columns of the other side that
/// must equal it. `None` if the join may fill that column with nulls.
fn join_sources(join: &Join, column: usize) -> Option<Vec<ChildColumn>> {
    let (side, origin) = match join.columns[column] {
        Source::Left(origin) => (LEFT, origin),
        Source::Right(origin) => (RIGHT, origin),
        Source::Mark => return None,
    };
    let kind = kind_from(join.kind, side);
    if matches!(kind, JoinKind::Right | JoinKind::Full) {
        return None;
    }

    let mut sources = Vec::new();
    if matches!(kind, JoinKind::Inner | JoinKind::LeftSemi) && !join.nulls_match {
        for (key, partner) in join.keys[side].iter().zip(&join.keys[1 - side]) {
            if key.as_column() == Some(origin)
                && let Some(column) = partner.as_column()
            {
                sources.push(ChildColumn {
                    child: 1 - side,
                    column,
                });
            }
        }
    }
    sources.push(ChildColumn {
        child: side,
        column: origin,
    });
    Some(sources)
}
