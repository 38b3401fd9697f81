//! Computes the arguments and the filters of an aggregate's functions.

use std::sync::Arc;

use datafusion::{
    arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch},
    common::Result,
    physical_expr::PhysicalExpr,
    physical_plan::aggregates::{AggregateExec, AggregateInputMode, aggregate_expressions},
};

use crate::{
    operators::{Chain, Codegen, Step, shared::Slot},
    run::evaluate,
};

type Expression = Arc<dyn PhysicalExpr>;

/// The expressions that feed the functions of an aggregate.
pub(super) struct Arguments {
    calls: Vec<Call>,
    /// Computes the arguments of all calls at once. `None` if some call has a filter.
    chain: Option<Arc<Chain>>,
}

/// The expressions of one call of an aggregate function.
struct Call {
    arguments: Vec<Expression>,
    filter: Option<Expression>,
}

/// What one function's accumulator takes from a batch.
pub(super) struct Input {
    /// A column for each argument.
    pub values: Vec<ArrayRef>,
    /// Which rows count, if the call has a filter.
    pub filter: Option<BooleanArray>,
}

impl Arguments {
    pub fn new(stock: &AggregateExec, slot: &Slot, codegen: Codegen) -> Result<Self> {
        let key_count = stock.group_expr().num_group_exprs();
        let arguments = aggregate_expressions(stock.aggr_expr(), stock.mode(), key_count)?;

        // Filters apply to raw rows, and not to states.
        let is_raw = matches!(stock.mode().input_mode(), AggregateInputMode::Raw);
        let filters = if is_raw {
            stock.filter_expr().to_vec()
        } else {
            vec![None; stock.filter_expr().len()]
        };

        let chain = if filters.iter().all(Option::is_none) {
            let step = Step::values(arguments.concat(), stock.input().schema())?;
            Some(slot.chain(Chain::new(vec![step], codegen)))
        } else {
            None
        };
        let calls = arguments
            .into_iter()
            .zip(filters)
            .map(|(arguments, filter)| Call { arguments, filter })
            .collect();
        Ok(Self { calls, chain })
    }

    /// The input of each function, for a batch of rows.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<Vec<Input>> {
        let Some(chain) = &self.chain else {
            return self.calls.iter().map(|call| call.evaluate(rows)).collect();
        };
        let (_, columns, _) = chain.apply(rows.clone())?.into_parts();
        let mut columns = columns.into_iter();
        let mut inputs = Vec::with_capacity(self.calls.len());
        for call in &self.calls {
            let values = columns.by_ref().take(call.arguments.len()).collect();
            inputs.push(Input {
                values,
                filter: None,
            });
        }
        Ok(inputs)
    }
}

impl Call {
    /// Computes the arguments, for only the rows that pass the filter if there is one.
    fn evaluate(&self, rows: &RecordBatch) -> Result<Input> {
        let Some(passes) = evaluate(&self.filter, rows)?.pop() else {
            let values = evaluate(&self.arguments, rows)?;
            return Ok(Input {
                values,
                filter: None,
            });
        };
        let passes = passes.as_boolean();
        let mut values = Vec::with_capacity(self.arguments.len());
        for argument in &self.arguments {
            let value = argument.evaluate_selection(rows, passes)?;
            values.push(value.into_array(passes.len())?);
        }
        Ok(Input {
            values,
            filter: Some(passes.clone()),
        })
    }
}
