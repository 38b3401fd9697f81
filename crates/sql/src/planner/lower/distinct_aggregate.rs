//! Computes aggregates of one value's distinct values by grouping twice. The values are then spread over
//! tasks, where the sets of a large group would have to meet in one.
//!
//! The first aggregate has the value as one more key. It also starts any calls without `DISTINCT`, and
//! the second merges their states. The mode of a whole table is found in the same way, from a count of each value.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::Result;
use fatwood_execution::plan::{Aggregate, AggregateCall, Operator, SortKey};
use fatwood_functions::{
    expr::Expr,
    library::{AggregateFunction, Statistic},
};

use crate::planner::node::{Kind, Node};

/// An input and an aggregate without `DISTINCT` that give the same results as these. They are unchanged
/// unless all the calls that [need each value once](needs_each_value_once) take the same expression.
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
        if let Some(&Statistic::Mode { prefers_greatest }) = call.function.statistic() {
            let most_frequent = most_frequent(&call, key_count, fields.len(), prefers_greatest)?;
            upper.calls.push(most_frequent);
            fields.push(Field::new("count", DataType::Int64, true));
            lower.calls.push(AggregateCall {
                function: AggregateFunction::built_in("count")?,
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

/// The call that gives what `mode` does, from the columns that have each different value and its count.
/// Nulls are counted as none, so they come last.
fn most_frequent(
    mode: &AggregateCall,
    value_column: usize,
    count_column: usize,
    prefers_greatest: bool,
) -> Result<AggregateCall> {
    let key = |column, is_descending| SortKey {
        value: Expr::Column(column),
        is_descending,
        nulls_first: false,
    };
    let value_type = &mode.input_types[0];
    Ok(AggregateCall {
        function: AggregateFunction::built_in("first_value")?,
        arguments: vec![Expr::Column(value_column)],
        order: vec![key(count_column, true), key(value_column, prefers_greatest)],
        input_types: vec![value_type.clone(), DataType::Int64, value_type.clone()],
        ..mode.clone()
    })
}

/// Whether `call` has `DISTINCT`, or is a mode that is better found from counts. A mode with `GROUP BY`
/// is spread over tasks already, and grouping by a float would turn `-0.0` into `0.0`.
fn needs_each_value_once(call: &AggregateCall, aggregate: &Aggregate) -> bool {
    let is_mode = matches!(call.function.statistic(), Some(Statistic::Mode { .. }));
    let is_plain =
        |value: &DataType| !(value.is_floating() || value.is_nested() || value.is_null());
    call.is_distinct || (is_mode && aggregate.is_total() && is_plain(&call.input_types[0]))
}

/// The only argument of all calls that need each value once, if every call can be computed in two levels.
fn shared_value(aggregate: &Aggregate) -> Option<&Expr> {
    let needs_values = |call: &AggregateCall| needs_each_value_once(call, aggregate);
    let first = aggregate.calls.iter().find(|call| needs_values(call))?;
    let [value] = &first.arguments[..] else {
        return None;
    };
    let suits = |call: &AggregateCall| {
        let takes_value = call.arguments == first.arguments && call.filter.is_none();
        call.can_be_split() || (needs_values(call) && takes_value && call.order.is_empty())
    };
    let is_shared = aggregate.calls.iter().all(suits) && !value.is_volatile();
    (aggregate.sets.is_empty() && is_shared).then_some(value)
}
