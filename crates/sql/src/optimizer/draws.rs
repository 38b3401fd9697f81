//! A value that is drawn for each row, such as `rand()`, is drawn once.
//!
//! The keys of a sort or a window are computed several times: to sample, to shuffle, to sort, and
//! to find where a partition ends. A function may name its argument twice, and so may the select
//! list through an alias. So each such draw becomes a column first.

use std::{borrow::Cow, collections::HashSet};

use datafusion_common::{
    Column, Result,
    tree_node::{Transformed, TreeNode},
};
use datafusion_expr::{Expr, LogicalPlan, LogicalPlanBuilder as Builder};
use datafusion_optimizer::OptimizerConfig;
use fatwood_functions::library::{has_draw, is_draw};
use indexmap::IndexMap;

use super::{
    amended::Rule,
    tree::{columns, has_node, over_wider_input},
};

/// `plan`, with a column for each draw that might otherwise be computed more than once.
pub(super) fn drawn_once(plan: &LogicalPlan) -> Result<Cow<'_, LogicalPlan>> {
    if !has_node(plan, may_draw_twice) {
        return Ok(Cow::Borrowed(plan));
    }
    let mut count = 0;
    let rewritten = plan
        .clone()
        .transform_up_with_subqueries(|node| with_draws_beneath(node, &mut count))?;
    Ok(Cow::Owned(rewritten.data))
}

/// Whether any node of `plan`, or of a subquery in it, has a draw whose value is used.
pub(crate) fn has_draws(plan: &LogicalPlan) -> crate::Result<bool> {
    let draws = |node: &LogicalPlan| node.expressions().iter().any(has_draw);
    Ok(has_node(plan, draws) && has_node(&super::optimize(plan)?, draws))
}

/// Pushes a limit down, but not below a value that depends on a row's partition and its place there. A
/// limit gathers its rows in one partition, so the first rows would not be those of the whole result.
pub(super) fn unless_rows_must_stay(
    push_down: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    // The name of a user's own function ends in `#` and a number.
    let is_by_place = |part: &Expr| {
        Ok(part.is_volatile_node()
            && matches!(part, Expr::ScalarFunction(call) if !call.name().contains('#')))
    };
    if let LogicalPlan::Limit(limit) = &plan
        && let LogicalPlan::Projection(projection) = &*limit.input
        && projection
            .expr
            .iter()
            .any(|expr| expr.exists(is_by_place).unwrap_or(true))
    {
        return Ok(Transformed::no(plan));
    }
    push_down.rewrite(plan, config)
}

fn may_draw_twice(node: &LogicalPlan) -> bool {
    let mut seen = HashSet::new();
    let mut is_drawn_again = |part: &Expr| {
        if is_draw(part) {
            return Ok(!seen.insert(part.clone()));
        }
        Ok(repeats_operands(part) && has_draw(part))
    };
    match node {
        LogicalPlan::Sort(_) | LogicalPlan::Window(_) => node.expressions().iter().any(has_draw),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Aggregate(_) => node
            .expressions()
            .iter()
            .any(|expr| expr.exists(&mut is_drawn_again).unwrap_or(true)),
        _ => false,
    }
}

/// Whether the optimiser or a guard writes `expr` out with its operands repeated.
fn repeats_operands(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarFunction(call) => call.name() == "coalesce",
        Expr::InList(_) | Expr::InSubquery(_) | Expr::SetComparison(_) | Expr::Case(_) => true,
        _ => false,
    }
}

/// `node` over an input that has a column for each of its draws. `count` is how many such columns
/// have been made.
fn with_draws_beneath(node: LogicalPlan, count: &mut usize) -> Result<Transformed<LogicalPlan>> {
    if !may_draw_twice(&node) {
        return Ok(Transformed::no(node));
    }
    let mut draws: IndexMap<Expr, Column> = IndexMap::new();
    let mut to_column = |part: Expr| {
        if !is_draw(&part) {
            return Ok(Transformed::no(part));
        }
        *count += 1;
        let column = draws
            .entry(part)
            .or_insert(Column::new_unqualified(format!("#drawn{count}")));
        Ok(Transformed::yes(column.clone().into()))
    };
    let replaced = node
        .expressions()
        .into_iter()
        .map(|expr| expr.transform_up(&mut to_column));
    let replaced = replaced.collect::<Result<Vec<_>>>()?;

    let input = node.inputs()[0];
    let mut all = columns(input);
    all.extend(
        draws
            .into_iter()
            .map(|(draw, column)| draw.alias(column.name)),
    );
    let input = Builder::from(input.clone()).project(all)?.build()?;
    over_wider_input(node, &input, replaced).map(Transformed::yes)
}
