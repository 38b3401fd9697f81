//! Where a filter must stay.
//!
//! Two rules give a filter a copy of each expression that it uses from the projections beneath it.
//! Through a chain of steps such as `x = if(x > 0, x, -x)` that grows exponentially, so they leave
//! a filter alone if it would grow large.
//!
//! A filter also stays above a step that draws random values, since those depend on each row's
//! place. A constant filter stays above an aggregate without keys.
//!
//! DataFusion moves a filter to one side of a join without regard to the outer columns that its
//! subqueries use. So a filter that has a correlated subquery, or would get a copy of one, stays until
//! that has become a join.

use datafusion_common::{
    Result,
    tree_node::{Transformed, TreeNode},
};
use datafusion_expr::{Expr, Filter, LogicalPlan, utils::split_conjunction};
use datafusion_optimizer::OptimizerConfig;
use fatwood_functions::library::has_draw;

use super::amended::Rule;

/// How many uses of columns a filter may gain, beyond four times those that it has.
const MAX_GROWTH: usize = 200;

/// Applies `rule`, unless `plan` is a filter that must stay where it is.
pub(super) fn unless_filter_must_stay(
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    match &plan {
        LogicalPlan::Filter(filter)
            if would_swell(filter)
                || is_above_draws(filter)
                || is_above_total(filter)
                || is_correlated(filter) =>
        {
            Ok(Transformed::no(plan))
        }
        _ => rule.rewrite(plan, config),
    }
}

fn is_above_draws(filter: &Filter) -> bool {
    match &*filter.input {
        LogicalPlan::Filter(below) => has_draw(&below.predicate) || is_above_draws(below),
        LogicalPlan::Projection(below) => below.expr.iter().any(has_draw),
        _ => false,
    }
}

/// Whether `filter`, or a projection that it would pass next, has a correlated scalar subquery.
fn is_correlated(filter: &Filter) -> bool {
    let has_one = |expr: &Expr| {
        let is_one = |part: &Expr| {
            Ok(matches!(part, Expr::ScalarSubquery(inner) if !inner.outer_ref_columns.is_empty()))
        };
        expr.exists(is_one).unwrap_or(true)
    };
    has_one(&filter.predicate)
        || match &*filter.input {
            LogicalPlan::Filter(below) => is_correlated(below),
            LogicalPlan::Projection(below) => below.expr.iter().any(has_one),
            _ => false,
        }
}

/// Whether `filter` has a constant condition above an aggregate that may have no keys. Such an
/// aggregate gives its one row even if a filter beneath it leaves none.
fn is_above_total(filter: &Filter) -> bool {
    let mut conditions = split_conjunction(&filter.predicate);
    let mut input = &*filter.input;
    while let LogicalPlan::Filter(below) = input {
        conditions.extend(split_conjunction(&below.predicate));
        input = &below.input;
    }
    let LogicalPlan::Aggregate(aggregate) = input else {
        return false;
    };
    let may_have_total = matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)]);
    may_have_total
        && conditions
            .iter()
            .any(|condition| !condition.any_column_refs())
}

/// Whether `filter` would grow too large if it were pushed through the projections beneath it.
fn would_swell(filter: &Filter) -> bool {
    let mut uses = filter.predicate.column_refs_counts();
    let mut below = &*filter.input;
    let max_uses = MAX_GROWTH + 4 * uses.values().sum::<usize>();
    while let [input] = below.inputs()[..] {
        if let LogicalPlan::Projection(projection) = below {
            for (column, times) in std::mem::take(&mut uses) {
                let Some(position) = projection.schema.maybe_index_of_column(column) else {
                    continue;
                };
                for (column, more) in projection.expr[position].column_refs_counts() {
                    *uses.entry(column).or_default() += times * more;
                }
            }
        }
        if uses.values().sum::<usize>() > max_uses {
            return true;
        }
        below = input;
    }
    false
}
