//! Hints, repartitioning, and a dataset's closures.

use datafusion::physical_plan::ExecutionPlan;

use super::{Compiler, Fragment};
use crate::{
    Result,
    plan::{Step, StepExec},
    run::Route,
};

impl Compiler {
    pub(super) fn step(&mut self, node: &StepExec) -> Result<Fragment> {
        let input = self.compile(&node.input)?;
        let (rows, label) = match &node.step {
            Step::Hint(strategy) => {
                return Ok(Fragment {
                    hint: Some(*strategy),
                    ..input
                });
            }
            Step::Ordered => return Ok(input),
            // An input of several partitions is shuffled by the sort above, and a shuffle hides
            // what was inferred already.
            Step::Opaque if input.partitions > 1 => return Ok(input),
            Step::Opaque => (self.rdd(&input)?, "window"),
            Step::Repartition(count, _) => return self.repartition(node, &input, *count),
            Step::Coalesce(count) => (self.rdd(&input)?.coalesce(*count), "coalesce"),
            Step::Typed(pipeline, _) => (pipeline(&self.rdd(&input)?), "typed steps"),
        };
        // The feed's RDD has the plan beneath it in its own stage.
        self.explain_fragment(&format!("before the {label}"), &input);
        Fragment::feed(
            &format!("{} > {label}", input.name()),
            rows,
            node.properties().clone(),
            input.at_most.statistics(&node.schema()),
        )
    }

    /// Shuffles `input` into `count` partitions, or into as many as its size calls for.
    fn repartition(
        &mut self,
        node: &StepExec,
        input: &Fragment,
        count: Option<usize>,
    ) -> Result<Fragment> {
        let reducers = count.unwrap_or_else(|| self.reducers_for(input.at_most));
        let route = if node.keys.is_empty() {
            Route::RoundRobin(reducers)
        } else {
            Route::Hash(node.keys.clone(), reducers)
        };
        let exchange = self.exchange(input, &node.input, route)?;

        let tasks = match count {
            Some(count) => (0..count).map(|task| task..task + 1).collect(),
            None => self.tasks_for(&[&exchange]),
        };
        let output = if node.keys.is_empty() {
            exchange.by_reducers(&tasks, None, false)?
        } else {
            exchange.laid_out(tasks, node.keys.clone())?
        };
        Ok(Fragment {
            hint: input.hint,
            ..output
        })
    }
}
