//! Any correlated subquery as joins, for the shapes that DataFusion's own rules cannot take.
//!
//! The subquery is computed once for all the different values that it uses from outside, its
//! *domain*. Those become key columns that pass through each of its operators, and the outer rows
//! are then joined on them.

mod domain;
mod shapes;

use datafusion::{
    arrow::{array::AsArray, datatypes::Int64Type},
    common::{
        Column, JoinType, Result, ScalarValue, exec_err, not_impl_err,
        tree_node::{Transformed, TreeNode},
    },
    functions_aggregate::expr_fn::{count, first_value, max},
    logical_expr::{
        Expr, Join, LogicalPlan, LogicalPlanBuilder as Builder, Operator, Subquery, binary_expr,
        expr::{Exists, InSubquery, SetComparison, SetQuantifier},
        lit,
        utils::{conjunction, split_conjunction_owned},
        when,
    },
};
use domain::{Domain, Keyed};
pub(super) use shapes::has_unusual_subquery;

use super::tree::{columns, has_node, over_wider_input};
use crate::semantics::{Kernel, Typed};

/// Whether `plan` has a subquery that no physical operator can run.
pub(super) fn is_needed(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| {
        let has_lateral_input = node
            .inputs()
            .iter()
            .any(|input| matches!(input, LogicalPlan::Subquery(_)));
        has_lateral_input || node.expressions().iter().any(has_subquery)
    })
}

pub(super) fn decorrelate(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut names = Names(0);
    let rewritten = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Join(join) if matches!(*join.right, LogicalPlan::Subquery(_)) => {
            names.lateral(join).map(Transformed::yes)
        }
        LogicalPlan::Join(join) if join.filter.as_ref().is_some_and(has_subquery) => {
            names.hoist_from_join(join).map(Transformed::yes)
        }
        node if node.inputs().len() == 1 => names.hoist(node),
        other => Ok(Transformed::no(other)),
    });
    Ok(rewritten?.data)
}

fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(is_subquery(part))).unwrap_or(true)
}

/// A scalar one that uses nothing from outside is simply run first.
fn is_subquery(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarSubquery(inner) => !inner.subquery.all_out_ref_exprs().is_empty(),
        other => matches!(
            other,
            Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)
        ),
    }
}

/// The rows outside some subqueries, which gain a column for each.
struct Outer {
    /// Domains are drawn from these. If each were drawn from `rows`, the plan would double with
    /// every subquery.
    original: LogicalPlan,
    rows: LogicalPlan,
    added: Vec<(Expr, Column)>,
}

impl Outer {
    fn new(rows: &LogicalPlan) -> Self {
        Self {
            original: rows.clone(),
            rows: rows.clone(),
            added: Vec::new(),
        }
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
        let mut input = Outer::new(node.inputs()[0]);
        let mut replace = |expr: Expr| match is_subquery(&expr) {
            true => self.add_column(&mut input, expr).map(Transformed::yes),
            false => Ok(Transformed::no(expr)),
        };
        let new = node
            .expressions()
            .into_iter()
            .map(|expr| expr.transform_up(&mut replace))
            .collect::<Result<Vec<_>>>()?;
        if new.iter().all(|expr| !expr.transformed) {
            return Ok(Transformed::no(node));
        }
        over_wider_input(node, &input.rows, new).map(Transformed::yes)
    }

    /// Makes each subquery in a join's condition a column of the side that it uses.
    fn hoist_from_join(&mut self, both: Join) -> Result<LogicalPlan> {
        let shown: Vec<Expr> = both.schema.columns().into_iter().map(Expr::from).collect();
        let mut sides = [Outer::new(&both.left), Outer::new(&both.right)];
        let replace = |expr: Expr| {
            if !is_subquery(&expr) {
                return Ok(Transformed::no(expr));
            }
            let used = shapes::columns_used_by(&expr);
            let is_used = |side: &Outer| {
                used.iter()
                    .any(|column| side.rows.schema().has_column(column))
            };
            match sides.each_ref().map(is_used) {
                [true, true] => Ok(Transformed::no(expr)),
                [_, uses_right] => self
                    .add_column(&mut sides[usize::from(uses_right)], expr)
                    .map(Transformed::yes),
            }
        };
        let condition = both.filter.unwrap_or(lit(true)).transform_up(replace)?.data;
        let [left, right] = sides.map(|side| side.rows);
        let (open, settled): (Vec<_>, Vec<_>) = split_conjunction_owned(condition)
            .into_iter()
            .partition(has_subquery);
        let joined = join(left.into(), both.join_type, right, settled)?;
        let joined = match conjunction(open) {
            None => joined,
            Some(open) if both.join_type == JoinType::Inner => {
                self.hoist(joined.filter(open)?.build()?)?.data.into()
            }
            Some(_) => {
                return not_impl_err!(
                    "a subquery that uses both sides in the ON of a {} join",
                    both.join_type
                );
            }
        };
        joined.project(shown)?.build()
    }

    /// Gives the outer rows a column with the value of a `subquery`, and gives that column.
    fn add_column(&mut self, outer: &mut Outer, subquery: Expr) -> Result<Expr> {
        if let Some((_, column)) = outer.added.iter().find(|(known, _)| *known == subquery) {
            return Ok(column.clone().into());
        }
        let name = self.next();
        let (joined, value) = self.value(outer, subquery.clone())?;
        outer.rows = joined
            .project(
                columns(&outer.rows)
                    .into_iter()
                    .chain([value.alias(&name.name)]),
            )?
            .build()?;
        outer.added.push((subquery, name.clone()));
        Ok(name.into())
    }

    /// The outer rows with more columns, and the subquery's value from those.
    fn value(&mut self, outer: &Outer, expr: Expr) -> Result<(Builder, Expr)> {
        let test = |inner: &Subquery, value: &Expr, operator| {
            binary_expr(value.clone(), operator, columns(&inner.subquery).remove(0))
        };
        let (inner, test, is_negated) = match &expr {
            Expr::ScalarSubquery(inner) => (inner, None, false),
            Expr::Exists(Exists { subquery, negated }) => (subquery, Some(lit(true)), *negated),
            Expr::InSubquery(InSubquery {
                expr,
                subquery,
                negated,
            }) => (subquery, Some(test(subquery, expr, Operator::Eq)), *negated),
            Expr::SetComparison(SetComparison {
                expr,
                subquery,
                op,
                quantifier,
            }) => {
                let test = test(subquery, expr, *op);
                let is_all = *quantifier == SetQuantifier::All;
                (subquery, Some(if is_all { !test } else { test }), is_all)
            }
            _ => unreachable!("it is a subquery"),
        };
        if inner.subquery.all_out_ref_exprs().is_empty() {
            // DataFusion takes these in a projection.
            return Ok((outer.rows.clone().into(), expr));
        }
        let [first, second] = [self.next(), self.next()];
        let of_test: Vec<Column> = test.iter().flat_map(Expr::column_refs).cloned().collect();
        let tests_a_subquery = outer
            .added
            .iter()
            .any(|(_, column)| of_test.contains(column));
        let source = if tests_a_subquery {
            &outer.rows
        } else {
            &outer.original
        };
        let mut domain = Domain::new(self, source, &inner.subquery, of_test)?;
        let Keyed { plan, keys, .. } = domain.push(&inner.subquery)?;
        let (aggregates, value) = match test.map(|test| domain.keyed(test, &keys)).transpose()? {
            None => {
                let only = Kernel::new(
                    "only_row",
                    inner.subquery.schema().field(0).data_type().clone(),
                    |call| match call
                        .array(1)?
                        .as_primitive::<Int64Type>()
                        .iter()
                        .any(|rows| rows > Some(1))
                    {
                        true => {
                            exec_err!("a subquery that is used as a value gave more than one row")
                        }
                        false => call.array(0),
                    },
                );
                let arguments = [&first, &second].map(|name| Typed {
                    expr: name.clone().into(),
                    ..Typed::null()
                });
                (
                    [
                        first_value(columns(&inner.subquery).remove(0), Vec::new()),
                        count(lit(1_i64)),
                    ],
                    only.call(arguments).expr,
                )
            }
            Some(test) => {
                let unknown = when(Expr::from(second.clone()), lit(ScalarValue::Boolean(None)))
                    .otherwise(lit(false))?;
                let any = when(Expr::from(first.clone()), lit(true)).otherwise(unknown)?;
                (
                    [max(test.clone()), max(test.is_null())],
                    if is_negated { !any } else { any },
                )
            }
        };
        let aggregates = aggregates
            .into_iter()
            .zip([first, second])
            .map(|(call, name)| call.alias(name.name));
        let summed = plan.aggregate(keys.clone(), aggregates)?.build()?;
        Ok((
            join(
                outer.rows.clone().into(),
                JoinType::Left,
                summed,
                same(&domain.outer_keys(), &keys),
            )?,
            value,
        ))
    }

    fn lateral(
        &mut self,
        Join {
            left,
            right,
            filter,
            join_type,
            schema,
            ..
        }: Join,
    ) -> Result<LogicalPlan> {
        let LogicalPlan::Subquery(inner) = &*right else {
            unreachable!("it is lateral")
        };
        if matches!(
            join_type,
            JoinType::Right | JoinType::Full | JoinType::RightSemi | JoinType::RightAnti
        ) {
            return not_impl_err!("a {join_type} join with a LATERAL subquery");
        }
        let mut domain = Domain::new(self, &left, &inner.subquery, Vec::new())?;
        let Keyed { plan, keys, .. } = domain.push(&inner.subquery)?;
        let conditions = same(&domain.outer_keys(), &keys)
            .into_iter()
            .chain(filter)
            .collect();
        join(left.clone().into(), join_type, plan.build()?, conditions)?
            .project(schema.columns().into_iter().map(Expr::from))?
            .build()
    }
}

fn same(keys: &[Expr], others: &[Expr]) -> Vec<Expr> {
    keys.iter()
        .zip(others)
        .map(|(a, b)| binary_expr(a.clone(), Operator::IsNotDistinctFrom, b.clone()))
        .collect()
}

fn join(
    left: Builder,
    kind: JoinType,
    right: LogicalPlan,
    conditions: Vec<Expr>,
) -> Result<Builder> {
    left.join_on(right, kind, conditions.into_iter().chain([lit(true)]))
}
