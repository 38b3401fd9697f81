//! A join key that is computed from several tables, as in `a JOIN (b JOIN c) ON a.x = b.x + c.x`.
//!
//! DataFusion's rule against cross joins takes a tree of inner joins apart, and drops any key that
//! fits none of the joins that it puts together. It keeps every filter, so such a key becomes a
//! filter first.

use datafusion_common::{JoinType, Result, tree_node::Transformed};
use datafusion_expr::{Expr, LogicalPlan, utils::conjunction};
use datafusion_optimizer::OptimizerConfig;

use super::amended::Rule;

/// Applies `rule` after each key that spans several tables has become a filter.
pub(super) fn keeping_all_keys(
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let plan = plan.transform_up_with_subqueries(|node| Ok(with_keys_as_filters(node)))?;
    plan.transform_data(|plan| rule.rewrite(plan, config))
}

fn with_keys_as_filters(node: LogicalPlan) -> Transformed<LogicalPlan> {
    let mut join = match node {
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => join,
        other => return Transformed::no(other),
    };
    let spanning = join.on.extract_if(.., |(left, right)| {
        spans(left, &join.left) || spans(right, &join.right)
    });
    let Some(conditions) = conjunction(spanning.map(|(left, right)| left.eq(right))) else {
        return Transformed::no(LogicalPlan::Join(join));
    };
    join.filter = conjunction(join.filter.into_iter().chain([conditions]));
    Transformed::yes(LogicalPlan::Join(join))
}

/// Whether `key` uses both sides of an inner join in the tree of them that is `input`.
fn spans(key: &Expr, input: &LogicalPlan) -> bool {
    let LogicalPlan::Join(join) = input else {
        return false;
    };
    let is_used = |side: &LogicalPlan| {
        key.column_refs()
            .iter()
            .any(|column| side.schema().has_column(column))
    };
    join.join_type == JoinType::Inner
        && ((is_used(&join.left) && is_used(&join.right))
            || spans(key, &join.left)
            || spans(key, &join.right))
}
