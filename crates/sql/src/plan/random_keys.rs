//! The keys of a sort or a window are computed several times: to sample, to shuffle, to sort, and to find where a
//! partition ends. So a key that gives another value each time becomes a column first.

use std::{borrow::Cow, sync::Arc};

use datafusion::{
    common::{
        Column, Result,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder as Builder, Sort, Window},
};
use indexmap::IndexMap;

use super::columns;

pub(super) fn drawn_once(plan: &LogicalPlan) -> Result<Cow<'_, LogicalPlan>> {
    let stop_if_found = |node: &LogicalPlan| {
        Ok(if may_have_some(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    if plan.apply_with_subqueries(stop_if_found)? != TreeNodeRecursion::Stop {
        return Ok(Cow::Borrowed(plan));
    }
    let mut keys = Keys::default();
    Ok(Cow::Owned(plan.clone().transform_up_with_subqueries(|node| keys.rewrite(node))?.data))
}

fn may_have_some(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Sort(_) | LogicalPlan::Window(_)) && node.expressions().iter().any(Expr::is_volatile)
}

#[derive(Default)]
struct Keys {
    /// Those of the node that is being rewritten.
    pending: IndexMap<Expr, Column>,
    /// How many columns have been made.
    count: usize,
}

impl Keys {
    fn rewrite(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        if !may_have_some(&node) {
            return Ok(Transformed::no(node));
        }
        let shown = columns(&node);
        let node = match node {
            LogicalPlan::Sort(Sort { mut expr, input, fetch }) => {
                expr.iter_mut().for_each(|key| self.replace(&mut key.expr));
                LogicalPlan::Sort(Sort { expr, input: self.added_to(input)?, fetch })
            }
            LogicalPlan::Window(Window { window_expr, input, .. }) => {
                let calls = window_expr.into_iter().map(|call| self.replace_in(call)).collect::<Result<_>>()?;
                LogicalPlan::Window(Window::try_new(calls, self.added_to(input)?)?)
            }
            other => other,
        };
        Builder::from(node).project(shown)?.build().map(Transformed::yes)
    }

    fn replace(&mut self, key: &mut Expr) {
        if key.is_volatile() {
            self.count += 1;
            let new = Column::new_unqualified(format!("#drawn{}", self.count));
            *key = self.pending.entry(key.clone()).or_insert(new).clone().into();
        }
    }

    fn replace_in(&mut self, window_call: Expr) -> Result<Expr> {
        let replaced = window_call.transform_up(|expr| {
            let Expr::WindowFunction(mut call) = expr else { return Ok(Transformed::no(expr)) };
            call.params.partition_by.iter_mut().for_each(|key| self.replace(key));
            call.params.order_by.iter_mut().for_each(|key| self.replace(&mut key.expr));
            Ok(Transformed::yes(Expr::WindowFunction(call)))
        });
        Ok(replaced?.data)
    }

    /// `input` with a column for each pending key.
    fn added_to(&mut self, input: Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
        let all = columns(&input).into_iter().chain(self.pending.drain(..).map(|(key, column)| key.alias(column.name)));
        Builder::from(input).project(all)?.build().map(Arc::new)
    }
}
