//! Searches and edits of a logical plan that several rewrites share.

use datafusion_common::{
    Result,
    tree_node::{Transformed, TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

/// An expression for each column that `plan` gives.
pub(super) fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema()
        .columns()
        .into_iter()
        .map(Expr::from)
        .collect()
}

/// Whether any node of `plan`, or of a subquery in it, passes `test`.
pub(super) fn has_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let stop_if_found = |node: &LogicalPlan| {
        Ok(if test(node) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    matches!(
        plan.apply_with_subqueries(stop_if_found),
        Ok(TreeNodeRecursion::Stop)
    )
}

/// `node` with new `expressions`, over an `input` that has more columns than its own. It gives the
/// same columns as before.
pub(super) fn over_wider_input(
    node: LogicalPlan,
    input: &LogicalPlan,
    expressions: Vec<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    let shown = columns(&node);
    // The input comes first, since a projection checks new expressions against it.
    let node = node
        .map_children(|_| Ok(Transformed::yes(input.clone())))?
        .data;
    let mut expressions = expressions.into_iter();
    let node = node
        .map_expressions(|old| Ok(expressions.next().unwrap_or(Transformed::no(old))))?
        .data;
    LogicalPlanBuilder::from(node.recompute_schema()?)
        .project(shown)?
        .build()
}
