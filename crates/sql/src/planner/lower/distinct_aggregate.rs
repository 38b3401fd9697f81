//! Computes aggregates of one value's distinct values by grouping twice. The values are then spread over
//! tasks, where the sets of a large group would have to meet in one.
//!
//! The first aggregate has the value as one more key. It also starts any calls without `DISTINCT`, and
//! the second merges their states.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion_common::Result;
use fatwood_execution::plan::{Aggregate, AggregateCall, Operator};
use fatwood_functions::expr::Expr;

use crate::planner::node::{Kind, Node};

/// An input and an aggregate without `DISTINCT` that give the same results as these. They are unchanged
/// unless every call with `DISTINCT` takes the same expression.
pub(super) fn without_distinct(input: Node, aggregate: Aggregate) -> Result<(Node, Aggregate)> {
    let Some(value) = shared_value(&aggregate) else {
        return Ok((input, aggregate));
    };

    let mut lower = Aggregate {
        calls: Vec::new(),
        ..aggregate.clone()
    };
    lower.keys.push(value.clone());
    let field_of = |key: &Expr| key.field(&input.schema);
    let mut fields: Vec<Field> = lower.keys.iter().map(field_of).collect();

    let key_count = aggregate.keys.len();
    let mut upper = Aggregate {
        keys: (0..key_count).map(Expr::Column).collect(),
        calls: Vec::new(),
        ..aggregate.clone()
    };
    for call in aggregate.calls {
        if call.is_distinct {
            upper.calls.push(AggregateCall {
                arguments: vec![Expr::Column(key_count)],
                is_distinct: false,
                ..call
            });
            continue;
        }
        upper.calls.push(call.upper_level(fields.len()));
        let started = call.lower_level();
        fields.push(Field::new("state", started.result_type()?, true));
        lower.calls.push(started);
    }

    let schema = Arc::new(Schema::new(fields));
    let groups = Kind::Operator(Operator::Aggregate(lower)).over(vec![input], schema);
    Ok((groups, upper))
}

/// The only argument of all calls with `DISTINCT`, if every call can be computed in two levels.
fn shared_value(aggregate: &Aggregate) -> Option<&Expr> {
    let first = aggregate.calls.iter().find(|call| call.is_distinct)?;
    let [value] = &first.arguments[..] else {
        return None;
    };
    let suits = |call: &AggregateCall| {
        let takes_value = call.arguments == first.arguments && call.filter.is_none();
        call.can_be_split() || (call.is_distinct && takes_value && call.order.is_empty())
    };
    let is_shared = aggregate.calls.iter().all(suits) && !value.is_volatile();
    (aggregate.sets.is_empty() && is_shared).then_some(value)
}
