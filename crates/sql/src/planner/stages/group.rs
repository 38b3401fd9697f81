//! Aggregates and windows, which need all the rows of a group in one task.

use arrow::datatypes::SchemaRef;
use fatwood_core::internal::Determinism;
use fatwood_execution::{
    exchange::Route,
    plan::{Aggregate, Operator, SortKey, Window},
};
use fatwood_functions::error::Translate;

use super::{Compiler, Fragment, Node, Size};
use crate::Result;

/// A window's input of one task is spread over several if it has more than this.
const MAX_UNSHUFFLED_BYTES: f64 = 1e6;

impl Compiler<'_> {
    /// Compiles `aggregate`, which is `node`. Unless the rows of each group are together already, it
    /// runs as two halves with a shuffle between them.
    pub(super) fn aggregate(&mut self, node: &Node, aggregate: &Aggregate) -> Result<Fragment> {
        if let Some(in_two_levels) = self.with_groups_beneath_join(node, aggregate)? {
            return self.compile(&in_two_levels);
        }
        let input = self.compile(&node.inputs[0])?;
        if aggregate.sets.is_empty() && input.is_clustered_by(&aggregate.keys) {
            return Ok(aggregated(input, aggregate.clone(), node.schema.clone()));
        }

        let state_schema = aggregate.state_schema(&node.schema).planned()?;
        let mut states = aggregated(input, aggregate.partial_half(), state_schema);
        let merge = aggregate.final_half();
        if states.partitions > 1 && merge.keys.is_empty() {
            states = self
                .exchange_reduced(&states, node, Route::Gather)?
                .whole()?;
        } else if states.partitions > 1 {
            let route = Route::Hash(merge.keys.clone(), self.reducers_for(states.at_most));
            let hashed = self.exchange_reduced(&states, node, route)?;
            states = hashed.laid_out(self.tasks_for(&[&hashed]), merge.keys.clone())?;
        }
        Ok(aggregated(states, merge, node.schema.clone()))
    }

    /// Compiles `window`, which is `node`. Its input is sorted already only if it has no partitions.
    pub(super) fn window(&mut self, node: &Node, window: &Window) -> Result<Fragment> {
        let origin = &node.inputs[0];
        let keys = &window.partition_by;
        let mut input = self.compile(origin)?;
        if keys.is_empty() {
            input = self.gather(input, origin)?;
        } else {
            let is_large = input.partitions == 1 && input.at_most.bytes > MAX_UNSHUFFLED_BYTES;
            let order = sort_order(window);
            let is_ready = input.is_clustered_by(keys) && input.order().starts_with(&order);
            if !is_ready && (is_large || !input.is_clustered_by(keys)) {
                let route = Route::Hash(keys.clone(), self.reducers_for(input.at_most));
                let hashed = self.exchange(&input, origin, route)?;
                input = hashed.laid_out(self.tasks_for(&[&hashed]), keys.clone())?;
            }
            if !is_ready {
                input = input.then_keeping_columns(Operator::Sort {
                    keys: order,
                    limit: None,
                });
            }
        }
        // Rows that tie may be numbered otherwise on another attempt.
        Ok(input
            .then(Operator::Window(window.clone()), node.schema.clone())
            .limit_determinism(Determinism::Indeterminate))
    }
}

/// `input` followed by `aggregate`, which gives the columns of `schema`.
fn aggregated(input: Fragment, aggregate: Aggregate, schema: SchemaRef) -> Fragment {
    let depends_on_order = aggregate
        .calls
        .iter()
        .any(|call| call.function.depends_on_order());
    let determinism = if depends_on_order {
        Determinism::Indeterminate
    } else {
        Determinism::Unordered
    };
    let is_total = aggregate.is_total();

    let mut output = input
        .then(Operator::Aggregate(aggregate), schema)
        .limit_determinism(determinism);
    if is_total {
        output.at_most = Size::of_rows(output.partitions as f64, &output.plan.schema);
    }
    output
}

/// The order that has the rows of each of a window's partitions together, and in the window's own order.
fn sort_order(window: &Window) -> Vec<SortKey> {
    let mut keys: Vec<SortKey> = Vec::new();
    let by_partition = window.partition_by.iter().cloned().map(SortKey::ascending);
    for key in by_partition.chain(window.order_by.clone()) {
        if keys.iter().all(|earlier| earlier.value != key.value) {
            keys.push(key);
        }
    }
    keys
}
