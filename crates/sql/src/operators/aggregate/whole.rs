//! An aggregate of all rows. It is ours so that its arguments can be compiled.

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

pub(super) fn is_supported(stock: &AggregateExec) -> bool {
    stock.group_expr().is_true_no_grouping()
        && matches!(stock.mode().input_mode(), AggregateInputMode::Raw)
        && stock.filter_expr().iter().all(Option::is_none)
        && stock
            .aggr_expr()
            .iter()
            .all(|function| function.order_bys().is_empty())
}

pub(super) fn over(
    stock: &AggregateExec,
    input: Batches,
    arguments: &Arguments,
    context: &Arc<TaskContext>,
) -> Result<Batches> {
    let mut accumulators = create_accumulators(stock.aggr_expr())?;
    let memory = MemoryConsumer::new("an aggregate").register(context.memory_pool());
    for rows in input {
        for (accumulator, (values, _)) in accumulators.iter_mut().zip(arguments.of(&rows?)?) {
            accumulator.update_batch(&values)?;
        }
        memory.try_resize(
            accumulators
                .iter()
                .map(|accumulator| accumulator.size())
                .sum(),
        )?;
    }
    let columns = finalize_aggregation(&mut accumulators, stock.mode())?;
    Ok(Box::new(iter::once(batch(&stock.schema(), columns, 1))))
}
