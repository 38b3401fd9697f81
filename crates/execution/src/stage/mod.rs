//! A stage's plan, and how each task builds its operators from it.

mod meter;
mod shared;

use std::sync::Arc;

use datafusion_common::{Result, internal_datafusion_err};
use fatwood_functions::stack::with_room;
pub use meter::{Meters, OperatorReport};
use serde::{Deserialize, Serialize};
use shared::{Shared, Slot};

use crate::{
    batches::{Batches, lazy},
    codegen::Codegen,
    context::TaskContext,
    operators::{self, Chain, HashJoin, coalesced},
    plan::{Operator, Plan},
    select::Step,
    team::Team,
};

/// A plan, with what the tasks that run it in one process share.
#[derive(Serialize, Deserialize)]
pub struct Stage {
    plan: Arc<Plan>,
    codegen: Codegen,
    shared: Shared,
}

impl Stage {
    pub fn new(plan: Arc<Plan>, tasks: usize, codegen: Codegen) -> Self {
        Self {
            plan,
            codegen,
            shared: Shared::new(tasks),
        }
    }

    /// Builds the operators for one attempt. `feeds` has the rows of each of the plan's feeds, from
    /// left to right. Nothing is read or computed until the first batch is asked for, and a feed
    /// that proves needless is never read.
    pub fn start(&self, feeds: Vec<Batches>, context: &TaskContext) -> Result<(Batches, Meters)> {
        let mut builder = Builder {
            stage: self,
            context,
            feeds: feeds.into_iter(),
            meters: Meters::default(),
        };
        let output = builder.build(&self.plan, None, Demand::All)?;
        Ok((output, builder.meters))
    }
}

/// Builds one attempt's operators.
struct Builder<'a> {
    stage: &'a Stage,
    context: &'a TaskContext,
    /// The feeds that no leaf has taken yet.
    feeds: std::vec::IntoIter<Batches>,
    meters: Meters,
}

/// How much of an operator's output is likely to be read.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    All,
    /// A limit may stop after the first rows, so none are held back to make larger batches.
    FirstRows,
}

impl Builder<'_> {
    /// The operator for `plan`, with a meter on it. `parent` is the position of the operator that it
    /// feeds.
    fn build(&mut self, plan: &Plan, parent: Option<usize>, demand: Demand) -> Result<Batches> {
        let position = self.meters.len();
        let slot = self.stage.shared.slot(position, plan);
        self.meters.add(parent, slot.clone());

        let output = with_room(|| self.operator(plan, position, slot, demand))?;
        Ok(self.meters.measure(position, output))
    }

    fn operator(
        &mut self,
        plan: &Plan,
        position: usize,
        slot: Arc<Slot>,
        demand: Demand,
    ) -> Result<Batches> {
        let context = self.context;
        let codegen = self.stage.codegen;
        let in_large_batches = |output: Batches| match demand {
            Demand::All => coalesced(output),
            Demand::FirstRows => output,
        };
        let here = Some(position);

        match &plan.operator {
            Operator::Feed { .. } => self
                .feeds
                .next()
                .ok_or_else(|| internal_datafusion_err!("a plan has more feeds than its task")),
            Operator::Select(_) => {
                let (_, first_step) = plan.chain()[0];
                let input = self.build(&first_step.inputs[0], here, demand)?;
                let chain = Chain {
                    steps: Step::chain(plan, context.partition)?,
                    segments: slot.segments(codegen),
                };
                if chain.has_filter() {
                    Ok(in_large_batches(chain.over(input, context)))
                } else {
                    Ok(chain.over(input, context))
                }
            }
            Operator::Aggregate(aggregate) => {
                let input = self.build(&plan.inputs[0], here, Demand::All)?;
                operators::aggregate(aggregate, plan, input, slot.segments(codegen), context)
            }
            Operator::Join(join) => {
                let left = self.build(&plan.inputs[0], here, Demand::All)?;
                let right = self.build(&plan.inputs[1], here, demand)?;
                let join = HashJoin::new(join, plan, context)?;

                let Operator::Feed {
                    is_broadcast: true, ..
                } = plan.inputs[0].operator
                else {
                    return Ok(in_large_batches(lazy(move || join.over(left, right))));
                };
                let context = context.clone();
                Ok(in_large_batches(lazy(move || {
                    let build = || Team::build(&context, |team| join.build(left, team));
                    let build = slot.table(context.epoch, build)?;
                    join.finish(build, right)
                })))
            }
            Operator::Sort { keys, limit } => {
                let input = self.build(&plan.inputs[0], here, Demand::All)?;
                operators::sort(keys, *limit, &plan.schema, input, context)
            }
            Operator::Window(window) => {
                let input = self.build(&plan.inputs[0], here, demand)?;
                operators::window(window, plan, input, context)
            }
            Operator::GroupLimit(group_limit) => {
                let input = self.build(&plan.inputs[0], here, demand)?;
                Ok(in_large_batches(operators::group_limit(
                    group_limit,
                    &plan.schema,
                    input,
                    context,
                )?))
            }
            Operator::Limit { skip, fetch } => {
                let input = self.build(&plan.inputs[0], here, Demand::FirstRows)?;
                Ok(operators::limit(*skip, *fetch, input))
            }
            Operator::Explode { column, is_outer } => {
                let input = self.build(&plan.inputs[0], here, demand)?;
                Ok(operators::explode(*column, *is_outer, &plan.schema, input))
            }
        }
    }
}
