//! Computes aggregates of one value's distinct values by grouping twice. The values are then spread over
//! tasks and can spill, where a set for each group would have to meet in one task's memory.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use fatwood_execution::plan::{Aggregate, AggregateCall, Operator};
use fatwood_functions::expr::Expr;

use crate::planner::node::{Kind, Node};

/// An input and an aggregate without `DISTINCT` that give the same results as these. They are unchanged
/// unless every call takes the distinct values of the same expression.
pub(super) fn without_distinct(input: Node, aggregate: Aggregate) -> (Node, Aggregate) {
    let Some(value) = shared_value(&aggregate) else {
        return (input, aggregate);
    };

    let mut keys = aggregate.keys.clone();
    keys.push(value.clone());
    let field_of =
        |key: &Expr| Field::new(key.text(&input.schema), key.data_type(&input.schema), true);
    let schema = Schema::new(keys.iter().map(field_of).collect::<Vec<_>>());
    let distinct = Operator::Aggregate(Aggregate {
        keys,
        calls: Vec::new(),
        ..aggregate.clone()
    });

    let key_count = aggregate.keys.len();
    let plain = |call: AggregateCall| AggregateCall {
        arguments: vec![Expr::Column(key_count)],
        is_distinct: false,
        ..call
    };
    let outer = Aggregate {
        keys: (0..key_count).map(Expr::Column).collect(),
        calls: aggregate.calls.into_iter().map(plain).collect(),
        ..aggregate
    };
    (
        Kind::Operator(distinct).over(vec![input], Arc::new(schema)),
        outer,
    )
}

/// The only argument of all calls, if each counts, adds or averages its distinct values.
fn shared_value(aggregate: &Aggregate) -> Option<&Expr> {
    let first = aggregate.calls.first()?;
    let ([value], [data_type]) = (&first.arguments[..], &first.input_types[..]) else {
        return None;
    };
    let takes_value = |call: &AggregateCall| {
        call.is_distinct
            && call.arguments == first.arguments
            && call.filter.is_none()
            && ["count", "sum", "avg"].contains(&call.function.name())
    };
    // Which zeros and NaNs are distinct is left to the function.
    let is_exact = !data_type.is_floating() && !data_type.is_nested();
    let is_shared = aggregate.calls.iter().all(takes_value) && !value.is_volatile();
    (aggregate.sets.is_empty() && is_exact && is_shared).then_some(value)
}
