//! Our own filters, projections, sorts, windows, hash joins and hash aggregates.
//!
//! Plans are made and sent with DataFusion's operators. A task puts ours in their place after it
//! has decoded its copy, wherever ours can do the job. Ours are plain iterators.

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

use crate::run::FeedExec;

type Node = Arc<dyn ExecutionPlan>;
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
    pub fn install(&mut self, node: &Node, parent: Option<usize>) -> Result<Node> {
        let position = self.meters.add(parent);
        let context = self.context.clone();
        let slot = self.shared.slot(position);
        let own = if let Some((steps, input)) = Step::chain(node) {
            let chain = slot.chain(Chain::new(steps, self.shared.codegen));
            let input = self.install(input, Some(position))?;
            Pulled::batches(node, move || {
                Ok(chain.clone().over(pull(&input, &context)?))
            })
        } else {
            let children = node
                .children()
                .into_iter()
                .map(|child| self.install(child, Some(position)));
            let children = children.collect::<Result<Vec<_>>>()?;
            if let Some(stock) = node.downcast_ref::<HashJoinExec>()
                && let Some(join) = join::Join::new(stock, self.task)?
            {
                let is_shared = stock
                    .left()
                    .downcast_ref::<FeedExec>()
                    .is_some_and(|feed| feed.is_broadcast);
                let join = Arc::new(join);
                let slot = slot.clone();
                let epoch = self.task.epoch();
                Pulled::batches(node, move || {
                    let build = || join.build(pull(&children[0], &context)?, &context);
                    let table = if is_shared {
                        slot.table(epoch, build)?
                    } else {
                        Arc::new(build()?)
                    };
                    join.clone().over(table, || pull(&children[1], &context))
                })
            } else if node
                .downcast_ref::<AggregateExec>()
                .is_some_and(aggregate::is_supported)
            {
                let stock = node.clone();
                let slot = slot.clone();
                let codegen = self.shared.codegen;
                Pulled::batches(node, move || {
                    aggregate::over(
                        &stock,
                        pull(&children[0], &context)?,
                        &context,
                        &slot,
                        codegen,
                    )
                })
            } else if let Some(keys) = node.downcast_ref().and_then(sort::keys_if_supported) {
                let stock = node.clone();
                Pulled::batches(node, move || {
                    sort::over(&stock, &keys, pull(&children[0], &context)?, &context)
                })
            } else if let Some(window) = node.downcast_ref().and_then(window::Window::new) {
                Pulled::batches(node, move || {
                    Ok(window.clone().over(pull(&children[0], &context)?))
                })
            } else if children.is_empty() {
                node.clone()
            } else {
                node.clone().replace_children(
                    children,
                    ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep),
                )?
            }
        };
        Ok(self
            .meters
            .attach(position, slot, node, own, self.context.clone()))
    }
}
