//! An aggregate without GROUP BY. It replaces DataFusion's so that its arguments can be compiled.

use std::{iter, sync::Arc};

use datafusion::{
    common::Result,
    execution::{TaskContext, memory_pool::MemoryConsumer},
    physical_plan::{
        ExecutionPlan,
        aggregates::{
            AggregateExec, AggregateInputMode, create_accumulators, finalize_aggregation,
        },
    },
};

use super::Arguments;
use crate::{operators::Batches, run::batch};

/// Whether `stock` aggregates all raw rows as one group, with no filtered or ordered function.
pub(super) fn is_supported(stock: &AggregateExec) -> bool {
    stock.group_expr().is_true_no_grouping()
        && matches!(stock.mode().input_mode(), AggregateInputMode::Raw)
        && stock.filter_expr().iter().all(Option::is_none)
        && stock
            .aggr_expr()
            .iter()
            .all(|function| function.order_bys().is_empty())
}

/// Aggregates all of `input` into one row.
pub(super) fn over(
    stock: &AggregateExec,
    input: Batches,
    arguments: &Arguments,
    context: &Arc<TaskContext>,
) -> Result<Batches> {
    let mut accumulators = create_accumulators(stock.aggr_expr())?;
    let memory = MemoryConsumer::new("an aggregate").register(context.memory_pool());
    for rows in input {
        let inputs = arguments.evaluate(&rows?)?;
        for (accumulator, input) in accumulators.iter_mut().zip(inputs) {
            accumulator.update_batch(&input.values)?;
        }
        let bytes = accumulators
            .iter()
            .map(|accumulator| accumulator.size())
            .sum();
        memory.try_resize(bytes)?;
    }
    let columns = finalize_aggregation(&mut accumulators, stock.mode())?;
    Ok(Box::new(iter::once(batch(&stock.schema(), columns, 1))))
}
