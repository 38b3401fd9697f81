//! Hides deep nests of calls from DataFusion's rules, such as that of a sum with hundreds of terms. The rules
//! take time by the cube of such a depth. They would also make such nests, by merging a long chain of projections.

use std::{cell::LazyCell, iter, sync::Arc};

use datafusion_common::{
    DFSchema, Result,
    tree_node::{Transformed, TreeNode},
};
use datafusion_expr::{Expr, LogicalPlan, Volatility};
use fatwood_functions::{error::external, library::as_one_call};

use crate::logical::Step;

/// Calls that nest this deep become one.
const MAX_DEPTH: usize = 24;
/// The most projections with calls that may be merged into one.
const MAX_MERGED: usize = 16;

/// `plan` with one call in the place of each deep nest.
pub(super) fn flattened(plan: LogicalPlan) -> Result<LogicalPlan> {
    let flatten_node = |node: LogicalPlan| {
        use LogicalPlan::*;
        // The expressions of these steps have no names, or have aliases.
        if !matches!(
            node,
            Projection(_) | Filter(_) | Aggregate(_) | Join(_) | Sort(_)
        ) {
            return Ok(Transformed::no(node));
        }
        let inputs = Vec::from_iter(node.inputs().iter().map(|input| input.schema().clone()));
        let schema = LazyCell::new(|| {
            let mut all = DFSchema::empty();
            inputs.iter().for_each(|input| all.merge(input));
            all
        });
        let flat =
            node.map_expressions(|expr| Ok(Transformed::yes(flatten(expr, &|| &schema)?.0)))?;
        flat.map_data(|node| Ok(bounded(node)))
    };
    Ok(plan.transform_up_with_subqueries(flatten_node)?.data)
}

/// `node` beneath a boundary, if it is the last projection that may be merged with those before it.
fn bounded(node: LogicalPlan) -> LogicalPlan {
    let has_call = |node: &LogicalPlan| {
        let is_call = |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(_)));
        matches!(node, LogicalPlan::Projection(step) if step.expr.iter().any(|expr| expr.exists(is_call).unwrap_or(false)))
    };
    let chain = iter::successors(Some(&node), |step| match step {
        LogicalPlan::Projection(projection) => Some(&*projection.input),
        LogicalPlan::Filter(filter) => Some(&*filter.input),
        _ => None,
    });
    let is_full = has_call(&node) && chain.filter(|step| has_call(step)).count() >= MAX_MERGED;
    // A correlated subquery could not be made a join across the boundary.
    if is_full && node.all_out_ref_exprs().is_empty() {
        Step::Boundary.over(Arc::new(node))
    } else {
        node
    }
}

/// `expr` without deep nests, and how deep its calls still nest. That is `None` if it has a part that must stay
/// in sight.
fn flatten<'a>(expr: Expr, schema: &dyn Fn() -> &'a DFSchema) -> Result<(Expr, Option<usize>)> {
    use Expr::*;

    let mut depth = match &expr {
        ScalarFunction(call) if call.func.signature().volatility == Volatility::Volatile => None,
        Column(_) | Literal(..) | ScalarFunction(_) | BinaryExpr(_) | Cast(_) | TryCast(_)
        | Case(_) | Not(_) | Negative(_) | IsNull(_) | IsNotNull(_) | InList(_) => Some(0),
        _ => None,
    };
    let expr = expr
        .map_children(|child| {
            let (child, child_depth) = flatten(child, schema)?;
            depth = depth.zip(child_depth).map(|(a, b)| a.max(b));
            Ok(Transformed::yes(child))
        })?
        .data;

    let own_depth = usize::from(matches!(expr, ScalarFunction(_)));
    match depth.map(|below| below + own_depth) {
        // A constant is folded in one step.
        Some(MAX_DEPTH..) if expr.any_column_refs() => {
            Ok((as_one_call(expr, schema()).map_err(external)?, Some(1)))
        }
        depth => Ok((expr, depth)),
    }
}
