//! Our own filters, projections, sorts, windows, hash joins and hash aggregates.
//!
//! Plans are made and sent with DataFusion's operators. A task puts ours in their place after it
//! has decoded its copy, wherever ours can do the job. Ours are plain iterators.
//! Throughout, `stock` names the DataFusion operator that one of ours replaces.

mod aggregate;
mod chain;
mod coalesce;
mod join;
mod keys;
mod meter;
mod pulled;
mod shared;
mod sort;
mod window;

use std::sync::Arc;

pub(crate) use chain::{Chain, Codegen, Step};
use datafusion::{
    arrow::array::RecordBatch,
    common::Result,
    execution::TaskContext,
    physical_plan::{
        ChildrenPropertiesMode, ExecutionPlan, ReplaceChildrenOptions, aggregates::AggregateExec,
        joins::HashJoinExec,
    },
};
use fatwood_core::internal::Task;
pub(crate) use join::output_columns;
pub(crate) use keys::{Bitmap, integers, is_integer};
pub(crate) use meter::Meters;
use pulled::{Pulled, pull};
pub(crate) use shared::Shared;
use shared::Slot;

use crate::run::FeedExec;

/// An operator of a physical plan, with all that feeds it.
type Node = Arc<dyn ExecutionPlan>;
/// The input or the output of one of our operators.
type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The most rows in a batch that an operator makes.
const BATCH_ROWS: usize = 8192;

/// Turns one attempt's decoded plan into the one that it runs.
pub(crate) struct Installer<'a> {
    pub shared: &'a Shared,
    pub task: &'a Task,
    pub context: Arc<TaskContext>,
    pub meters: Meters,
}

impl Installer<'_> {
    /// The plan to run for `node`: with our operators wherever they apply, and a meter on each
    /// operator. `parent` is the position of the operator that `node` feeds.
    pub fn install(&mut self, node: &Node, parent: Option<usize>) -> Result<Node> {
        let position = self.meters.add(parent);
        let slot = self.shared.slot(position);
        let running = if let Some((steps, input)) = Step::chain(node) {
            let chain = slot.chain(Chain::new(steps, self.shared.codegen));
            let input = self.install(input, Some(position))?;
            let context = self.context.clone();
            Pulled::batches(node, move || {
                Ok(chain.clone().over(pull(&input, &context)?))
            })
        } else {
            let mut children = Vec::new();
            for child in node.children() {
                children.push(self.install(child, Some(position))?);
            }
            self.replace(node, children, &slot)?
        };
        let context = self.context.clone();
        Ok(self.meters.attach(position, slot, node, running, context))
    }

    /// The operator to run for `node` over its installed `children`: our join, aggregate, sort or
    /// window if one can do the job, and otherwise DataFusion's.
    fn replace(&self, node: &Node, children: Vec<Node>, slot: &Arc<Slot>) -> Result<Node> {
        let context = self.context.clone();

        if let Some(stock) = node.downcast_ref::<HashJoinExec>()
            && let Some(join) = join::Join::new(stock, self.task)?
        {
            let is_broadcast = stock
                .left()
                .downcast_ref::<FeedExec>()
                .is_some_and(|feed| feed.is_broadcast);
            let join = Arc::new(join);
            let slot = slot.clone();
            let epoch = self.task.epoch();
            return Ok(Pulled::batches(node, move || {
                let build = || join.build(pull(&children[0], &context)?, &context);
                let table = if is_broadcast {
                    slot.table(epoch, build)?
                } else {
                    Arc::new(build()?)
                };
                join.clone().over(table, || pull(&children[1], &context))
            }));
        }

        if node
            .downcast_ref::<AggregateExec>()
            .is_some_and(aggregate::is_supported)
        {
            let stock = node.clone();
            let slot = slot.clone();
            let codegen = self.shared.codegen;
            return Ok(Pulled::batches(node, move || {
                let input = pull(&children[0], &context)?;
                aggregate::over(&stock, input, &context, &slot, codegen)
            }));
        }

        if let Some(keys) = node.downcast_ref().and_then(sort::keys_if_supported) {
            let stock = node.clone();
            return Ok(Pulled::batches(node, move || {
                sort::over(&stock, &keys, pull(&children[0], &context)?, &context)
            }));
        }

        if let Some(window) = node.downcast_ref().and_then(window::Window::new) {
            return Ok(Pulled::batches(node, move || {
                Ok(window.clone().over(pull(&children[0], &context)?))
            }));
        }

        if children.is_empty() {
            return Ok(node.clone());
        }
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
        node.clone().replace_children(children, options)
    }
}
