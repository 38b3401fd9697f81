//! Aggregates and windows, which need all the rows of a group in one task.

use std::sync::Arc;

use datafusion::{
    physical_expr::{PhysicalExpr, PhysicalSortExpr},
    physical_plan::{
        ExecutionPlanProperties,
        aggregates::{AggregateExec, AggregateMode},
        sorts::sort::SortExec,
    },
};
use fatwood_core::internal::Determinism;

use super::{Compiler, Fragment, Node, Size};
use crate::{
    Result,
    run::{Route, row_width},
};

impl Compiler {
    /// Compiles an aggregate. Unless it is a partial one, the rows of each group are first brought
    /// together.
    pub(super) fn aggregate(&mut self, node: &Node, aggregate: &AggregateExec) -> Result<Fragment> {
        let origin = aggregate.input();
        let mut input = self.compile(origin)?;
        if *aggregate.mode() != AggregateMode::Partial {
            let keys = aggregate.group_expr().input_exprs();
            // A rollup blanks keys, so what held for them before it holds no longer.
            let has_rolled_up = origin
                .downcast_ref::<AggregateExec>()
                .is_some_and(|partial| partial.group_expr().has_grouping_set());
            if input.partitions > 1 && (has_rolled_up || !input.is_clustered_by(&keys)) {
                input = self.cluster(input, origin, keys)?;
            }
        }
        let depends_on_order = aggregate
            .aggr_expr()
            .iter()
            .any(|function| !function.order_sensitivity().is_insensitive());
        let determinism = if depends_on_order {
            Determinism::Indeterminate
        } else {
            Determinism::Unordered
        };
        let mut output = input.under(node)?.limit_determinism(determinism);
        if aggregate.group_expr().is_true_no_grouping() {
            let rows = output.partitions as f64;
            output.at_most = Size {
                rows,
                bytes: rows * row_width(&node.schema()) as f64,
            };
        }
        Ok(output)
    }

    /// Compiles a window that is partitioned by `keys`.
    pub(super) fn window(
        &mut self,
        node: &Node,
        keys: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Fragment> {
        let origin = node.children()[0];
        let mut input = match origin.downcast_ref::<SortExec>() {
            // One shuffle serves both the sort and the window.
            Some(sort) if sort.fetch().is_none() && !leading(sort.expr(), &keys).is_empty() => {
                self.sort(sort, leading(sort.expr(), &keys))?
            }
            _ => self.compile(origin)?,
        };
        if !input.is_clustered_by(&keys) {
            input = self.cluster(input, origin, keys)?;
        }
        // Rows that tie may be numbered otherwise on another attempt.
        Ok(input
            .under(node)?
            .limit_determinism(Determinism::Indeterminate))
    }

    /// Brings rows with equal `keys` together, and keeps any order that `origin` claims.
    fn cluster(
        &mut self,
        input: Fragment,
        origin: &Node,
        keys: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Fragment> {
        match origin.output_ordering().map(|order| leading(order, &keys)) {
            Some([]) => self.gather(input, origin),
            Some(order) => self.by_range(input, origin, order),
            None if keys.is_empty() => self.gather(input, origin),
            None => {
                let hashed = self.exchange(
                    &input,
                    origin,
                    Route::Hash(keys.clone(), self.reducers_for(input.at_most)),
                )?;
                hashed.laid_out(self.tasks_for(&[&hashed]), keys)
            }
        }
    }
}

/// The start of `order` that consists of `keys`.
fn leading<'a>(
    order: &'a [PhysicalSortExpr],
    keys: &[Arc<dyn PhysicalExpr>],
) -> &'a [PhysicalSortExpr] {
    let length = order
        .iter()
        .take_while(|sorted| keys.contains(&sorted.expr))
        .count();
    &order[..length]
}
