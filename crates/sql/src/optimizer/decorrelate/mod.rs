//! Any correlated subquery as joins, for the shapes that DataFusion's own rules cannot take.
//!
//! The subquery is computed once for all the different values that it uses from outside, its
//! *domain*. Those become key columns that pass through each of its operators, and the outer rows
//! are then joined on them.

mod domain;
mod shapes;

use arrow::{array::AsArray, datatypes::Int64Type};
use datafusion_common::{
    Column, JoinType, Result, ScalarValue, exec_err, not_impl_err,
    tree_node::{Transformed, TreeNode},
};
use datafusion_expr::{
    Expr, Join, LogicalPlan, LogicalPlanBuilder as Builder, Operator, Subquery, binary_expr,
    expr::{Exists, InSubquery, SetComparison, SetQuantifier},
    lit,
    utils::{conjunction, split_conjunction_owned},
    when,
};
use datafusion_functions_aggregate::expr_fn::{count, first_value, max};
use domain::{Domain, Keyed};
use fatwood_functions::semantics::{Kernel, Typed};
pub(super) use shapes::has_unusual_subquery;

use super::tree::{columns, has_node, over_wider_input};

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

/// Rewrites the subqueries of `plan` as joins, from the innermost outwards.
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

/// Whether `expr` is a subquery that needs a join. A scalar one that uses nothing from outside is
/// simply run first.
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
    /// The rows before they gained any column. Domains are drawn from these: if each were drawn
    /// from `rows`, the plan would double with every subquery.
    original: LogicalPlan,
    rows: LogicalPlan,
    /// Each subquery that has been joined, with the column that holds its value.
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

/// The rewriter, which counts the columns that it makes so that each has a new name.
struct Names(usize);

impl Names {
    fn next(&mut self) -> Column {
        self.0 += 1;
        Column::new_unqualified(format!("#subquery{}", self.0))
    }

    /// Makes each subquery in the expressions of `node` a column of its input.
    fn hoist(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let mut input = Outer::new(node.inputs()[0]);
        let mut replace = |expr: Expr| {
            if !is_subquery(&expr) {
                return Ok(Transformed::no(expr));
            }
            self.add_column(&mut input, expr).map(Transformed::yes)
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
    fn hoist_from_join(&mut self, original: Join) -> Result<LogicalPlan> {
        let shown: Vec<Expr> = original
            .schema
            .columns()
            .into_iter()
            .map(Expr::from)
            .collect();
        let mut sides = [Outer::new(&original.left), Outer::new(&original.right)];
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
        let condition = original
            .filter
            .unwrap_or(lit(true))
            .transform_up(replace)?
            .data;
        let [left, right] = sides.map(|side| side.rows);
        let (with_subqueries, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(condition)
            .into_iter()
            .partition(has_subquery);
        let joined = join(left.into(), original.join_type, right, plain)?;
        let joined = match conjunction(with_subqueries) {
            None => joined,
            Some(with_subqueries) if original.join_type == JoinType::Inner => self
                .hoist(joined.filter(with_subqueries)?.build()?)?
                .data
                .into(),
            Some(_) => {
                return not_impl_err!(
                    "a subquery that uses both sides in the ON of a {} join",
                    original.join_type
                );
            }
        };
        joined.project(shown)?.build()
    }

    /// Adds a column with the value of `subquery` to the outer rows, and returns that column.
    fn add_column(&mut self, outer: &mut Outer, subquery: Expr) -> Result<Expr> {
        if let Some((_, column)) = outer.added.iter().find(|(known, _)| *known == subquery) {
            return Ok(column.clone().into());
        }
        let name = self.next();
        let (joined, value) = self.value(outer, subquery.clone())?;
        let mut kept = columns(&outer.rows);
        kept.push(value.alias(&name.name));
        outer.rows = joined.project(kept)?.build()?;
        outer.added.push((subquery, name.clone()));
        Ok(name.into())
    }

    /// Joins the subquery `expr` to the outer rows. Returns the joined rows, and an expression for
    /// the subquery's value over them.
    fn value(&mut self, outer: &Outer, expr: Expr) -> Result<(Builder, Expr)> {
        let Question {
            inner,
            test,
            is_negated,
        } = Question::of(&expr);
        if inner.subquery.all_out_ref_exprs().is_empty() {
            return match &expr {
                Expr::InSubquery(test) if shapes::has_total(&inner.subquery) => {
                    self.uncorrelated_in(outer, test)
                }
                // DataFusion takes any other in a projection.
                _ => Ok((outer.rows.clone().into(), expr)),
            };
        }

        let result_columns = [self.next(), self.next()];
        let tested_columns: Vec<Column> =
            test.iter().flat_map(Expr::column_refs).cloned().collect();
        let tests_a_subquery = outer
            .added
            .iter()
            .any(|(_, column)| tested_columns.contains(column));
        let source = if tests_a_subquery {
            &outer.rows
        } else {
            &outer.original
        };
        let mut domain = Domain::new(self, source, &inner.subquery, tested_columns)?;
        let Keyed { plan, keys, .. } = domain.push(&inner.subquery)?;

        let summary = match test {
            None => Summary::only_row(inner, &result_columns),
            Some(test) => {
                Summary::any_row(domain.keyed(test, &keys)?, is_negated, &result_columns)?
            }
        };
        let aggregates = summary
            .aggregates
            .into_iter()
            .zip(result_columns)
            .map(|(call, name)| call.alias(name.name));
        let aggregated = plan.aggregate(keys.clone(), aggregates)?.build()?;
        let conditions = null_safe_equalities(&domain.outer_keys(), &keys);
        let joined = join(
            outer.rows.clone().into(),
            JoinType::Left,
            aggregated,
            conditions,
        )?;
        Ok((joined, summary.value))
    }

    /// Joins the outer rows to the values of an `IN` subquery that uses nothing from outside.
    /// Returns the joined rows, and an expression for the test's result over them.
    fn uncorrelated_in(&mut self, outer: &Outer, test: &InSubquery) -> Result<(Builder, Expr)> {
        let member = self.next();
        let rows = self.next();
        let non_nulls = self.next();

        let inner = &test.subquery.subquery;
        let members =
            Builder::from(inner.clone()).project([columns(inner).remove(0).alias(&member.name)])?;
        let member = Expr::from(member);
        let counts = [
            count(lit(1_i64)).alias(&rows.name),
            count(member.clone()).alias(&non_nulls.name),
        ];
        let counts = members.clone().aggregate(Vec::<Expr>::new(), counts)?;

        let value = *test.expr.clone();
        let joined = join(
            outer.rows.clone().into(),
            JoinType::Left,
            members.distinct()?.build()?,
            vec![value.clone().eq(member.clone())],
        )?;
        let joined = joined.cross_join(counts.build()?)?;

        let rows = Expr::from(rows);
        let is_unknown = value.is_null().or(Expr::from(non_nulls).lt(rows.clone()));
        let is_in = when(member.is_not_null(), lit(true))
            .when(rows.eq(lit(0_i64)), lit(false))
            .when(is_unknown, lit(ScalarValue::Boolean(None)))
            .otherwise(lit(false))?;
        Ok((joined, if test.negated { !is_in } else { is_in }))
    }

    /// Rewrites a join whose right side is a `LATERAL` subquery as a join on the domain's keys.
    fn lateral(&mut self, original: Join) -> Result<LogicalPlan> {
        let Join {
            left,
            right,
            filter,
            join_type,
            schema,
            ..
        } = original;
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
        let conditions = null_safe_equalities(&domain.outer_keys(), &keys)
            .into_iter()
            .chain(filter)
            .collect();
        join(left.clone().into(), join_type, plan.build()?, conditions)?
            .project(schema.columns().into_iter().map(Expr::from))?
            .build()
    }
}

/// What a subquery expression asks of the subquery's rows.
struct Question<'a> {
    inner: &'a Subquery,
    /// The expression asks whether any row passes this. `None` if it asks for the only row's value.
    test: Option<Expr>,
    is_negated: bool,
}

impl<'a> Question<'a> {
    fn of(expr: &'a Expr) -> Self {
        let compare = |inner: &Subquery, value: &Expr, operator| {
            binary_expr(value.clone(), operator, columns(&inner.subquery).remove(0))
        };
        match expr {
            Expr::ScalarSubquery(inner) => Self {
                inner,
                test: None,
                is_negated: false,
            },
            Expr::Exists(Exists { subquery, negated }) => Self {
                inner: subquery,
                test: Some(lit(true)),
                is_negated: *negated,
            },
            Expr::InSubquery(InSubquery {
                expr,
                subquery,
                negated,
            }) => Self {
                inner: subquery,
                test: Some(compare(subquery, expr, Operator::Eq)),
                is_negated: *negated,
            },
            Expr::SetComparison(SetComparison {
                expr,
                subquery,
                op,
                quantifier,
            }) => {
                let test = compare(subquery, expr, *op);
                // All rows pass if none fails.
                let is_all = *quantifier == SetQuantifier::All;
                Self {
                    inner: subquery,
                    test: Some(if is_all { !test } else { test }),
                    is_negated: is_all,
                }
            }
            _ => unreachable!("it is a subquery"),
        }
    }
}

/// How a subquery's rows for one key become its value.
struct Summary {
    aggregates: [Expr; 2],
    /// The subquery's value, from the two columns that hold the results of `aggregates`.
    value: Expr,
}

impl Summary {
    /// The value in the only row of `inner`. It fails at run time if there are more rows.
    fn only_row(inner: &Subquery, result_columns: &[Column; 2]) -> Self {
        let data_type = inner.subquery.schema().field(0).data_type().clone();
        let only_row = Kernel::new("only_row", data_type, |call| {
            let counts = call.array(1)?;
            if counts
                .as_primitive::<Int64Type>()
                .iter()
                .any(|rows| rows > Some(1))
            {
                return exec_err!("a subquery that is used as a value gave more than one row");
            }
            call.array(0)
        });
        let arguments = result_columns.each_ref().map(|name| Typed {
            expr: name.clone().into(),
            ..Typed::null()
        });
        Self {
            aggregates: [
                first_value(columns(&inner.subquery).remove(0), Vec::new()),
                count(lit(1_i64)),
            ],
            value: only_row.call(arguments).expr,
        }
    }

    /// Whether any row passes `test`. It is null if none does and the test is null for some row.
    fn any_row(test: Expr, is_negated: bool, result_columns: &[Column; 2]) -> Result<Self> {
        let [has_match, has_null] = result_columns.clone().map(Expr::from);
        let without_match =
            when(has_null, lit(ScalarValue::Boolean(None))).otherwise(lit(false))?;
        let any = when(has_match, lit(true)).otherwise(without_match)?;
        Ok(Self {
            aggregates: [max(test.clone()), max(test.is_null())],
            value: if is_negated { !any } else { any },
        })
    }
}

/// The conditions that each of `keys` equals its partner in `others`, where null equals null.
fn null_safe_equalities(keys: &[Expr], others: &[Expr]) -> Vec<Expr> {
    keys.iter()
        .zip(others)
        .map(|(a, b)| binary_expr(a.clone(), Operator::IsNotDistinctFrom, b.clone()))
        .collect()
}

/// Joins on all of `conditions`, of which there may be none.
fn join(
    left: Builder,
    kind: JoinType,
    right: LogicalPlan,
    conditions: Vec<Expr>,
) -> Result<Builder> {
    left.join_on(right, kind, conditions.into_iter().chain([lit(true)]))
}
