//! Repartitioning, and the steps that an RDD does: coalescing, and a dataset's closures.

use arrow::array::RecordBatch;
use fatwood_core::Rdd;
use fatwood_execution::exchange::Route;
use fatwood_functions::expr::Expr;

use super::{Compiler, Fragment, Node};
use crate::Result;

impl Compiler<'_> {
    /// Compiles `node`, whose rows are what `step` makes of the RDD of its input.
    pub(super) fn through_rdd(
        &mut self,
        node: &Node,
        label: &str,
        step: impl FnOnce(&Rdd<RecordBatch>) -> Rdd<RecordBatch>,
    ) -> Result<Fragment> {
        let input = self.compile(&node.inputs[0])?;
        let rows = step(&self.rdd(&input));
        // The feed's RDD has the plan beneath it in its own stage.
        self.explain_fragment(&format!("before the {label}"), &input);
        let label = format!("{} > {label}", input.name());
        Fragment::feed(&label, rows, &node.schema, input.at_most)
    }

    /// Shuffles the input of `node` into `count` partitions, or into as many as its size calls for.
    pub(super) fn repartition(
        &mut self,
        node: &Node,
        count: Option<usize>,
        keys: &[Expr],
    ) -> Result<Fragment> {
        let origin = &node.inputs[0];
        let input = self.compile(origin)?;
        let reducers = count.unwrap_or_else(|| self.reducers_for(input.at_most));
        let route = if keys.is_empty() {
            Route::RoundRobin(reducers)
        } else {
            Route::Hash(keys.to_vec(), reducers)
        };
        let exchange = self.exchange(&input, origin, route)?;

        let tasks = match count {
            Some(count) => (0..count).map(|task| task..task + 1).collect(),
            None => self.tasks_for(&[&exchange]),
        };
        let output = if keys.is_empty() {
            exchange.by_reducers(&tasks)?
        } else {
            exchange.laid_out(tasks, keys.to_vec())?
        };
        Ok(Fragment {
            hint: input.hint,
            ..output
        })
    }
}
