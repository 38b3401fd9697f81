//! The shapes of subquery that DataFusion's own rules are trusted with.
//!
//! Those rules pull a subquery's conditions up through its other steps. That changes the answer
//! where a step, such as a limit, a window or an outer join, depends on which rows reach it.

use std::collections::HashSet;

use datafusion_common::{Column, JoinType, tree_node::TreeNode};
use datafusion_expr::{
    Expr, LogicalPlan, Subquery,
    expr::{Exists, InSubquery, SetComparison},
    utils::split_conjunction,
};

use super::{domain::outer_columns, has_subquery};
use crate::optimizer::tree::has_node;

/// Whether `plan` has a subquery that DataFusion's rules are not trusted with.
pub(in crate::optimizer) fn has_unusual_subquery(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| match node {
        LogicalPlan::Join(join) if let LogicalPlan::Subquery(lateral) = &*join.right => {
            !is_usual(&lateral.subquery, false) || has_total(&lateral.subquery)
        }
        LogicalPlan::Join(join) => join.filter.as_ref().is_some_and(has_subquery),
        _ => node.expressions().iter().any(|expr| {
            expr.exists(|part| Ok(is_unusual(part, node)))
                .unwrap_or(true)
        }),
    })
}

/// Whether `expr`, which is in `node`, is a subquery that DataFusion's rules are not trusted with.
fn is_unusual(expr: &Expr, node: &LogicalPlan) -> bool {
    let Some(inner) = subquery_of(expr) else {
        return false;
    };
    let gives_a_value = matches!(expr, Expr::ScalarSubquery(_));
    !is_usual(&inner.subquery, gives_a_value) || skips_a_level(inner, node)
}

/// Whether `plan` holds an aggregate without keys.
///
/// DataFusion turns a `LATERAL` subquery with one into a left join, which keeps the outer rows that
/// should be dropped. It gives up on an `IN` subquery in which another aggregate stands above one.
pub(super) fn has_total(plan: &LogicalPlan) -> bool {
    has_node(
        plan,
        |node| matches!(node, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty()),
    )
}

/// The outer query's columns that a subquery uses, with those of the value that an `IN` tests.
pub(super) fn columns_used_by(expr: &Expr) -> HashSet<Column> {
    let inside = subquery_of(expr)
        .into_iter()
        .flat_map(|inner| outer_columns(&inner.subquery));
    inside
        .chain(expr.column_refs().into_iter().cloned())
        .collect()
}

fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

/// Whether only filters use the outer columns, beneath steps that treat each row by itself. A
/// subquery that gives a value may end in one aggregate of all its rows.
fn is_usual(plan: &LogicalPlan, may_aggregate: bool) -> bool {
    if plan.all_out_ref_exprs().is_empty() {
        return true;
    }
    let inputs_are_usual = |may_aggregate| {
        plan.inputs()
            .into_iter()
            .all(|input| is_usual(input, may_aggregate))
    };
    match plan {
        LogicalPlan::Filter(filter) => {
            !compares_outer_with_subquery(&filter.predicate) && inputs_are_usual(false)
        }
        _ if plan.contains_outer_reference() => false,
        LogicalPlan::Projection(_) => inputs_are_usual(may_aggregate),
        LogicalPlan::Aggregate(aggregate) => {
            may_aggregate && aggregate.group_expr.is_empty() && inputs_are_usual(false)
        }
        LogicalPlan::Join(join) => join.join_type == JoinType::Inner && inputs_are_usual(false),
        _ => false,
    }
}

/// Whether one condition of `predicate` has both an outer column and a subquery. DataFusion would pull
/// that subquery up with it, away from the rows that it uses.
fn compares_outer_with_subquery(predicate: &Expr) -> bool {
    split_conjunction(predicate)
        .into_iter()
        .any(|condition| condition.contains_outer() && has_subquery(condition))
}

/// Whether `inner`, a subquery in `node`, uses the columns of a query that is further out.
fn skips_a_level(inner: &Subquery, node: &LogicalPlan) -> bool {
    let inputs = node.inputs();
    let is_at_hand = |column: Column| {
        inputs
            .iter()
            .any(|input| input.schema().has_column(&column))
    };
    !outer_columns(&inner.subquery).all(is_at_hand)
}
