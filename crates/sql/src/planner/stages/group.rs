//! Aggregates and windows, which need all the rows of a group in one task.

use arrow::datatypes::SchemaRef;
use fatwood_core::internal::Determinism;
use fatwood_execution::{
    exchange::Route,
    plan::{Aggregate, Operator, SortKey, Window},
};
use fatwood_functions::{error::Translate, expr::Expr};

use super::{Compiler, Fragment, Kind, Node, Size};
use crate::Result;

impl Compiler<'_> {
    /// Compiles `aggregate`, which is `node`. Unless the rows of each group are together already, it
    /// runs as two halves with a shuffle between them.
    pub(super) fn aggregate(&mut self, node: &Node, aggregate: &Aggregate) -> Result<Fragment> {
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

    /// Compiles `window`, which is `node`. Its input is sorted, by the keys of its partitions first.
    pub(super) fn window(&mut self, node: &Node, window: &Window) -> Result<Fragment> {
        let origin = &node.inputs[0];
        let keys = &window.partition_by;
        let ranged = leading(&origin.order, keys);

        let mut input = match &origin.kind {
            // One shuffle serves both the sort and the window.
            Kind::Operator(Operator::Sort { limit: None, .. }) if !ranged.is_empty() => {
                let unsorted = self.compile(&origin.inputs[0])?;
                self.sort_rows(unsorted, &origin.inputs[0], &origin.order, ranged)?
            }
            _ => self.compile(origin)?,
        };
        if ranged.is_empty() {
            input = self.gather(input, origin)?;
        } else if !input.is_clustered_by(keys) {
            // Each reducer reads its rows in the order of the map tasks, so they stay sorted.
            input = self.range_shuffle(input, origin, ranged)?;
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

/// The start of `order` that consists of `keys`.
fn leading<'a>(order: &'a [SortKey], keys: &[Expr]) -> &'a [SortKey] {
    let length = order
        .iter()
        .take_while(|sorted| keys.contains(&sorted.value))
        .count();
    &order[..length]
}
