//! Any correlated subquery as joins, for the shapes that DataFusion's own rules cannot take.
//!
//! The subquery is computed once for all the different values that it uses from outside, its *domain*. Those become key
//! columns that pass through each of its operators, and the outer rows are then joined on them.

mod domain;

use datafusion::{
    arrow::{array::AsArray, datatypes::Int64Type},
    common::{
        Column, JoinType, Result, ScalarValue, exec_err, not_impl_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    functions_aggregate::expr_fn::{count, first_value, max},
    logical_expr::{
        Expr, Join, LogicalPlan, LogicalPlanBuilder as Builder, Operator, Subquery, binary_expr,
        expr::{Exists, InSubquery, SetComparison, SetQuantifier},
        lit, when,
    },
};
use domain::{Domain, Keyed};

use super::columns;
use crate::semantics::{Kernel, Typed};

/// Whether it has a subquery that no physical operator can run.
pub(super) fn is_needed(plan: &LogicalPlan) -> bool {
    let mut is_needed = false;
    let _ = plan.apply_with_subqueries(|node| {
        is_needed |= node.inputs().iter().any(|input| matches!(input, LogicalPlan::Subquery(_)));
        node.apply_expressions(|expr| {
            is_needed |= expr.exists(|expr| Ok(is_subquery(expr)))?;
            Ok(TreeNodeRecursion::Continue)
        })
    });
    is_needed
}

pub(super) fn decorrelate(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut names = Names(0);
    let rewritten = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Join(join) if matches!(*join.right, LogicalPlan::Subquery(_)) => {
            names.lateral(join).map(Transformed::yes)
        }
        node if node.inputs().len() == 1 => names.hoist(node),
        other => Ok(Transformed::no(other)),
    });
    Ok(rewritten?.data)
}

/// A scalar one that uses nothing from outside is simply run first.
fn is_subquery(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarSubquery(inner) => !inner.subquery.all_out_ref_exprs().is_empty(),
        other => matches!(other, Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)),
    }
}

/// How many columns have been made.
struct Names(usize);

impl Names {
    fn next(&mut self) -> Column {
        self.0 += 1;
        Column::new_unqualified(format!("#subquery{}", self.0))
    }

    /// Makes each subquery in the expressions of `node` a column of its input.
    fn hoist(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let (mut input, shown) = (node.inputs()[0].clone(), columns(&node));
        let mut replace = |expr: Expr| match is_subquery(&expr) {
            true => {
                let (name, (joined, value)) = (self.next(), self.value(&input, expr)?);
                input = joined.project(columns(&input).into_iter().chain([value.alias(&name.name)]))?.build()?;
                Ok(Transformed::yes(name.into()))
            }
            false => Ok(Transformed::no(expr)),
        };
        let new =
            node.expressions().into_iter().map(|expr| expr.transform_up(&mut replace)).collect::<Result<Vec<_>>>()?;
        if new.iter().all(|expr| !expr.transformed) {
            return Ok(Transformed::no(node));
        }
        let (node, mut new) = (node.map_children(|_| Ok(Transformed::yes(input.clone())))?.data, new.into_iter());
        let node =
            node.map_expressions(|old| Ok(new.next().unwrap_or(Transformed::no(old))))?.data.recompute_schema()?;
        Builder::from(node).project(shown)?.build().map(Transformed::yes)
    }

    /// The outer rows with more columns, and the subquery's value from those.
    fn value(&mut self, outer: &LogicalPlan, expr: Expr) -> Result<(Builder, Expr)> {
        let test = |inner: &Subquery, value: &Expr, operator| {
            binary_expr(value.clone(), operator, columns(&inner.subquery).remove(0))
        };
        let (inner, test, is_negated) = match &expr {
            Expr::ScalarSubquery(inner) => (inner, None, false),
            Expr::Exists(Exists { subquery, negated }) => (subquery, Some(lit(true)), *negated),
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                (subquery, Some(test(subquery, expr, Operator::Eq)), *negated)
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                let (test, is_all) = (test(subquery, expr, *op), *quantifier == SetQuantifier::All);
                (subquery, Some(if is_all { !test } else { test }), is_all)
            }
            _ => unreachable!("it is a subquery"),
        };
        if inner.subquery.all_out_ref_exprs().is_empty() {
            // DataFusion takes these in a projection.
            return Ok((outer.clone().into(), expr));
        }
        let ([first, second], of_test) = ([self.next(), self.next()], test.iter().flat_map(Expr::column_refs).cloned());
        let mut domain = Domain::new(self, outer, &inner.subquery, of_test.collect())?;
        let Keyed { plan, keys, .. } = domain.push(&inner.subquery)?;
        let (aggregates, value) = match test.map(|test| domain.keyed(test, &keys)).transpose()? {
            None => {
                let only = Kernel::new("only_row", inner.subquery.schema().field(0).data_type().clone(), |call| {
                    match call.array(1)?.as_primitive::<Int64Type>().iter().any(|rows| rows > Some(1)) {
                        true => exec_err!("a subquery that is used as a value gave more than one row"),
                        false => call.array(0),
                    }
                });
                let arguments = [&first, &second].map(|name| Typed { expr: name.clone().into(), ..Typed::null() });
                (
                    [first_value(columns(&inner.subquery).remove(0), Vec::new()), count(lit(1_i64))],
                    only.call(arguments).expr,
                )
            }
            Some(test) => {
                let unknown =
                    when(Expr::from(second.clone()), lit(ScalarValue::Boolean(None))).otherwise(lit(false))?;
                let any = when(Expr::from(first.clone()), lit(true)).otherwise(unknown)?;
                ([max(test.clone()), max(test.is_null())], if is_negated { !any } else { any })
            }
        };
        let aggregates = aggregates.into_iter().zip([first, second]).map(|(call, name)| call.alias(name.name));
        let summed = plan.aggregate(keys.clone(), aggregates)?.build()?;
        Ok((join(outer.clone().into(), JoinType::Left, summed, same(&domain.outer_keys(), &keys))?, value))
    }

    fn lateral(&mut self, Join { left, right, filter, join_type, schema, .. }: Join) -> Result<LogicalPlan> {
        let LogicalPlan::Subquery(inner) = &*right else { unreachable!("it is lateral") };
        if matches!(join_type, JoinType::Right | JoinType::Full | JoinType::RightSemi | JoinType::RightAnti) {
            return not_impl_err!("a {join_type} join with a LATERAL subquery");
        }
        let mut domain = Domain::new(self, &left, &inner.subquery, Vec::new())?;
        let Keyed { plan, keys, .. } = domain.push(&inner.subquery)?;
        let conditions = same(&domain.outer_keys(), &keys).into_iter().chain(filter).collect();
        join(left.clone().into(), join_type, plan.build()?, conditions)?
            .project(schema.columns().into_iter().map(Expr::from))?
            .build()
    }
}

fn same(keys: &[Expr], others: &[Expr]) -> Vec<Expr> {
    keys.iter().zip(others).map(|(a, b)| binary_expr(a.clone(), Operator::IsNotDistinctFrom, b.clone())).collect()
}

fn join(left: Builder, kind: JoinType, right: LogicalPlan, conditions: Vec<Expr>) -> Result<Builder> {
    left.join_on(right, kind, conditions.into_iter().chain([lit(true)]))
}
