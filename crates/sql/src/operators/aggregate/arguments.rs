//! What the functions of an aggregate are given.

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

pub(super) struct Arguments {
    /// Each function's, with its filter.
    each: Vec<(Vec<Expression>, Option<Expression>)>,
    /// Computes all of those, unless some function has a filter.
    together: Option<Arc<Chain>>,
}

impl Arguments {
    pub fn new(stock: &AggregateExec, slot: &Slot, codegen: Codegen) -> Result<Self> {
        let all = aggregate_expressions(
            stock.aggr_expr(),
            stock.mode(),
            stock.group_expr().num_group_exprs(),
        )?;
        let is_raw = matches!(stock.mode().input_mode(), AggregateInputMode::Raw);
        let filters = stock
            .filter_expr()
            .iter()
            .map(|filter| filter.clone().filter(|_| is_raw));
        let together = match filters.clone().all(|filter| filter.is_none()) {
            true => Some(slot.chain(Chain::new(
                vec![Step::values(all.concat(), stock.input().schema())?],
                codegen,
            ))),
            false => None,
        };
        Ok(Self {
            each: all.into_iter().zip(filters).collect(),
            together,
        })
    }

    /// Each function's values and filter.
    pub fn of(&self, rows: &RecordBatch) -> Result<Vec<(Vec<ArrayRef>, Option<BooleanArray>)>> {
        if let Some(together) = &self.together {
            let mut values = together.apply(rows.clone())?.into_parts().1.into_iter();
            return Ok(self
                .each
                .iter()
                .map(|(own, _)| (values.by_ref().take(own.len()).collect(), None))
                .collect());
        }
        let one = |(own, filter): &(Vec<Expression>, Option<Expression>)| {
            let Some(passes) = evaluate(filter, rows)?.pop() else {
                return Ok((evaluate(own, rows)?, None));
            };
            let value = |value: &Expression| {
                value
                    .evaluate_selection(rows, passes.as_boolean())?
                    .into_array(passes.len())
            };
            Ok((
                own.iter().map(value).collect::<Result<_>>()?,
                Some(passes.as_boolean().clone()),
            ))
        };
        self.each.iter().map(one).collect()
    }
}
