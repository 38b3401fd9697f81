//! `first`, `last`, `collect_list` and `drop_duplicates` over a sorted subquery take its rows in that order.
//!
//! An aggregate's input is shuffled, and the optimiser drops a sort that nothing asks for. So the
//! keys of the sort are carried up to the aggregate as columns, and become the order of each such
//! call.

use std::sync::Arc;

use datafusion_common::Result as Planned;
use datafusion_expr::{Expr, LogicalPlan, Projection, Sort, SortExpr};
use fatwood_functions::error::Translate;

use super::{Analyzer, Relation, relation::column_exprs};
use crate::Result;

/// DataFusion's names for the aggregates whose result depends on the order of their rows.
const ORDER_MATTERS: [&str; 3] = ["first_value", "last_value", "array_agg"];

/// A plan, and its order by columns that it gives.
struct Ordered {
    plan: LogicalPlan,
    order: Vec<SortExpr>,
}

impl Analyzer {
    /// Gives the order of `rows`, if they are sorted, to each of `calls` that depends on an order
    /// and has none of its own.
    pub(super) fn keep_input_order(
        &mut self,
        rows: &mut Relation,
        calls: &mut [Expr],
    ) -> Result<()> {
        let mut orders = Vec::new();
        for call in calls {
            if let Expr::AggregateFunction(call) = call
                && ORDER_MATTERS.contains(&call.func.name())
                && !call.params.distinct
                && call.params.order_by.is_empty()
            {
                orders.push(&mut call.params.order_by);
            }
        }
        if !orders.is_empty() {
            let input_order = self.order_of(rows)?;
            for order in orders {
                order.clone_from(&input_order);
            }
        }
        Ok(())
    }

    /// The keys by which `rows` are sorted, for which their plan gets columns. Empty if they are in no order.
    pub fn order_of(&mut self, rows: &mut Relation) -> Result<Vec<SortExpr>> {
        let Some(ordered) = self.with_sort_keys(&rows.plan).planned()? else {
            return Ok(Vec::new());
        };
        rows.plan = Arc::new(ordered.plan);
        Ok(ordered.order)
    }

    /// `plan` with a column for each key of the sort that its rows are in. `None` if they are in no
    /// order.
    fn with_sort_keys(&mut self, plan: &LogicalPlan) -> Planned<Option<Ordered>> {
        let input = match plan {
            LogicalPlan::Sort(sort) => return self.sort_by_columns(sort).map(Some),
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Limit(_) => {
                plan.inputs()[0]
            }
            _ => return Ok(None),
        };
        let Some(Ordered { plan: input, order }) = self.with_sort_keys(input)? else {
            return Ok(None);
        };
        let plan = if let LogicalPlan::Projection(projection) = plan {
            let all = projection
                .expr
                .iter()
                .chain(order.iter().map(|key| &key.expr))
                .cloned();
            LogicalPlan::Projection(Projection::try_new(all.collect(), Arc::new(input))?)
        } else {
            plan.with_new_exprs(plan.expressions(), vec![input])?
        };
        Ok(Some(Ordered { plan, order }))
    }

    /// Rebuilds `sort` so that each of its keys is a new column, which it passes on.
    fn sort_by_columns(&mut self, sort: &Sort) -> Planned<Ordered> {
        let mut exprs = column_exprs(&sort.input);
        let mut order = Vec::new();
        for key in &sort.expr {
            let column = self.fresh("order");
            exprs.push(key.expr.clone().alias(&column.name));
            order.push(key.with_expr(column.into()));
        }
        let projection = Projection::try_new(exprs, sort.input.clone())?;
        let input = Arc::new(LogicalPlan::Projection(projection));
        Ok(Ordered {
            plan: LogicalPlan::Sort(Sort {
                expr: order.clone(),
                input,
                fetch: sort.fetch,
            }),
            order,
        })
    }
}
