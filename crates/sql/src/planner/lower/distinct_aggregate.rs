//! Computes aggregates of one value's distinct values by grouping twice. The values are then spread over
//! tasks and can spill, where a set for each group would have to meet in one task's memory.
//!
//! The first aggregate has the value as one more key. It also starts any calls without `DISTINCT`, and
//! the second merges their states.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion_common::Result;
use fatwood_execution::plan::{Aggregate, AggregateCall, Level, Operator};
use fatwood_functions::expr::Expr;

use crate::planner::node::{Kind, Node};

/// An input and an aggregate without `DISTINCT` that give the same results as these. They are unchanged
/// unless every call with `DISTINCT` takes the same expression.
pub(super) fn without_distinct(input: Node, aggregate: Aggregate) -> Result<(Node, Aggregate)> {
    let Some(value) = shared_value(&aggregate) else {
        return Ok((input, aggregate));
    };

    let mut fine = Aggregate {
        calls: Vec::new(),
        ..aggregate.clone()
    };
    fine.keys.push(value.clone());
    let field_of =
        |key: &Expr| Field::new(key.text(&input.schema), key.data_type(&input.schema), true);
    let mut fields: Vec<Field> = fine.keys.iter().map(field_of).collect();

    let key_count = aggregate.keys.len();
    let mut coarse = Aggregate {
        keys: (0..key_count).map(Expr::Column).collect(),
        calls: Vec::new(),
        ..aggregate.clone()
    };
    for call in aggregate.calls {
        if call.is_distinct {
            coarse.calls.push(AggregateCall {
                arguments: vec![Expr::Column(key_count)],
                is_distinct: false,
                ..call
            });
            continue;
        }
        coarse.calls.push(AggregateCall {
            arguments: vec![Expr::Column(fields.len())],
            filter: None,
            level: Level::Coarse,
            ..call.clone()
        });
        let started = AggregateCall {
            level: Level::Fine,
            ..call
        };
        fields.push(Field::new("state", started.result_type()?, true));
        fine.calls.push(started);
    }

    let schema = Arc::new(Schema::new(fields));
    let groups = Kind::Operator(Operator::Aggregate(fine)).over(vec![input], schema);
    Ok((groups, coarse))
}

/// The only argument of all calls with `DISTINCT`, if every call can be computed in two levels.
fn shared_value(aggregate: &Aggregate) -> Option<&Expr> {
    let first = aggregate.calls.iter().find(|call| call.is_distinct)?;
    let ([value], [data_type]) = (&first.arguments[..], &first.input_types[..]) else {
        return None;
    };
    let suits = |call: &AggregateCall| {
        // The states of these functions are laid out alike with groups and without.
        let is_simple = ["count", "sum", "avg", "min", "max"].contains(&call.function.name());
        let takes_value = call.arguments == first.arguments && call.filter.is_none();
        is_simple && (takes_value || !call.is_distinct)
    };
    // Which zeros and NaNs are distinct is left to the function.
    let is_exact = !data_type.is_floating() && !data_type.is_nested();
    let is_shared = aggregate.calls.iter().all(suits) && !value.is_volatile();
    (aggregate.sets.is_empty() && is_exact && is_shared).then_some(value)
}
