//! Two common uses of a window that need no sort of all the rows: a total beside each row, and the first
//! few rows of each group.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::Operator::{Eq, Lt, LtEq};
use fatwood_execution::plan::{
    Aggregate, AggregateCall, Bound, GroupLimit, JoinKind, Mode, Operator, Ranking, Select, Window,
    WindowCall,
};
use fatwood_functions::expr::{Expr, Operation};

use super::{
    join::{Condition, joined},
    select::projected,
};
use crate::planner::node::{Kind, Node};

/// The greatest number of each group's first rows for which the others are dropped early.
const MAX_LEADERS: i64 = 100;

/// The calls of `window` as plain aggregates, if each gives one result for a whole partition, whatever the
/// order of its rows.
pub(super) fn partition_totals(window: &Window) -> Option<Vec<AggregateCall>> {
    if Operator::Window(window.clone()).is_volatile() {
        return None;
    }
    let total = |call: &WindowCall| {
        let WindowCall::Aggregate(call, frame) = call else {
            return None;
        };
        // Without an order, all the rows of a partition are peers.
        let reaches_end = |bound: &Bound| {
            *bound == Bound::Unbounded || (*bound == Bound::Groups(0) && window.order_by.is_empty())
        };
        let is_total = reaches_end(&frame.start)
            && reaches_end(&frame.end)
            && !call.function.depends_on_order();
        is_total.then(|| call.clone())
    };
    window.calls.iter().map(total).collect()
}

/// Each of `rows`, which can be read twice, with the `totals` of its partition. The result has the columns
/// of `schema`.
pub(super) fn beside_totals(
    rows: Node,
    partition_by: Vec<Expr>,
    totals: Vec<AggregateCall>,
    schema: SchemaRef,
) -> Result<Node> {
    let width = rows.width();
    let key_count = partition_by.len();
    let keys = partition_by
        .iter()
        .map(|key| Arc::new(key.field(&rows.schema)));
    let fields: Vec<_> = keys
        .chain(schema.fields()[width..].iter().cloned())
        .collect();
    let aggregate = Operator::Aggregate(Aggregate {
        mode: Mode::Complete,
        keys: partition_by.clone(),
        sets: Vec::new(),
        calls: totals,
    });
    let groups = Kind::Operator(aggregate).over(vec![rows.clone()], Arc::new(Schema::new(fields)));

    let condition = Condition {
        keys: [(0..key_count).map(Expr::Column).collect(), partition_by],
        nulls_match: true,
        filter: None,
    };
    let group_width = groups.width();
    let pairs = joined(JoinKind::Inner, groups, rows, condition);
    let columns = (group_width..group_width + width).chain(key_count..group_width);
    projected(pairs, columns.map(Expr::Column).collect(), schema)
}

/// `input`, with a step beneath it that drops most rows early, if it gives the ranks of a window and
/// `condition` keeps only the first few.
pub(super) fn with_group_limit(input: Node, condition: &Expr) -> Node {
    if condition.is_volatile() {
        return input;
    }
    let caps: Vec<Cap> = condition
        .conjuncts()
        .into_iter()
        .filter_map(Cap::of)
        .collect();
    capped(input, caps)
}

/// The greatest value of a column of integers that a filter keeps.
struct Cap {
    column: usize,
    greatest: i64,
}

/// Does what [`with_group_limit`] does, for a filter that has these `caps` on the columns of `input`.
fn capped(input: Node, caps: Vec<Cap>) -> Node {
    if !caps.is_empty()
        && let Some(Select {
            filter: None,
            values,
        }) = input.as_select()
        && !values.iter().any(Expr::is_volatile)
    {
        let beneath = |cap: Cap| {
            Some(Cap {
                column: cast_column(&values[cap.column])?,
                ..cap
            })
        };
        let caps = caps.into_iter().filter_map(beneath).collect();
        return input.with_inputs(vec![capped(input.inputs[0].clone(), caps)]);
    }

    let Kind::Operator(operator @ Operator::Window(window)) = &input.kind else {
        return input;
    };
    // The other functions would miss the dropped rows. `dense_rank` may be small after any number of rows.
    let counts_earlier_rows = |call: &WindowCall| {
        matches!(
            call,
            WindowCall::Ranking(Ranking::RowNumber | Ranking::Rank)
        )
    };
    if !window.calls.iter().all(counts_earlier_rows)
        || window.order_by.is_empty()
        || operator.is_volatile()
    {
        return input;
    }
    let first_call = input.width() - window.calls.len();
    let on_ranks = caps.iter().filter(|cap| cap.column >= first_call);
    let Some(count @ 1..=MAX_LEADERS) = on_ranks.map(|cap| cap.greatest).min() else {
        return input;
    };

    let group_limit = Kind::Operator(Operator::GroupLimit(GroupLimit {
        groups: window.partition_by.clone(),
        first_key: window.order_by[0].clone(),
        count: count as usize,
    }));
    let below = &input.inputs[0];
    let fewer = match below.kind {
        Kind::Operator(Operator::Sort { limit: None, .. }) => below.with_inputs(vec![
            group_limit.keeping_columns_of(below.inputs[0].clone()),
        ]),
        _ => group_limit.keeping_columns_of(below.clone()),
    };
    input.with_inputs(vec![fewer])
}

impl Cap {
    /// The cap that `condition` is, if it is one.
    fn of(condition: &Expr) -> Option<Self> {
        let (value, operator, bound) = condition.as_binary()?;
        let bound = bound
            .as_literal()
            .filter(|bound| bound.data_type().is_integer())?;
        let ScalarValue::Int64(Some(bound)) = bound.cast_to(&DataType::Int64).ok()? else {
            return None;
        };
        let greatest = match operator {
            Eq | LtEq => bound,
            Lt => bound.checked_sub(1)?,
            _ => return None,
        };
        Some(Self {
            column: cast_column(value)?,
            greatest,
        })
    }
}

/// The column that `value` is, after any casts that never fail.
fn cast_column(mut value: &Expr) -> Option<usize> {
    while let Some((Operation::Cast { .. }, [narrower])) = value.as_application() {
        value = narrower;
    }
    value.as_column()
}
