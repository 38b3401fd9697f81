//! Any correlated subquery as joins, for the shapes that DataFusion's own rules cannot take.
//!
//! The subquery is computed once for all the different values that it uses from outside, its *domain*. Those become key
//! columns that pass through each of its operators, and the outer rows are then joined on them.

use std::sync::Arc;

use datafusion::{
    arrow::{array::AsArray, datatypes::Int64Type},
    common::{
        Column, JoinType, Result, exec_err, not_impl_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    functions::core::expr_fn::coalesce,
    functions_aggregate::expr_fn::{count, first_value, max},
    functions_window::expr_fn::row_number,
    logical_expr::{
        Distinct, Expr, ExprFunctionExt, FetchType, Join, LogicalPlan, LogicalPlanBuilder as Builder, Operator,
        SkipType, SortExpr, Subquery, Union, binary_expr,
        expr::{Exists, InSubquery, SetComparison, SetQuantifier},
        lit, when,
    },
};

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

struct Domain<'a> {
    names: &'a mut Names,
    outer: &'a LogicalPlan,
    used: Vec<Column>,
}

/// A part of the subquery, for every value of the domain.
struct Keyed {
    plan: Builder,
    keys: Vec<Expr>,
    /// The order of each key's rows, by columns that it carries. It matters only to a limit.
    order: Vec<SortExpr>,
}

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
                let unknown = when(Expr::from(second.clone()), lit(datafusion::common::ScalarValue::Boolean(None)))
                    .otherwise(lit(false))?;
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

impl<'a> Domain<'a> {
    fn new(names: &'a mut Names, outer: &'a LogicalPlan, inner: &LogicalPlan, mut used: Vec<Column>) -> Result<Self> {
        if outer.exists(|node| Ok(node.expressions().iter().any(Expr::is_volatile)))? {
            return not_impl_err!(
                "this correlated subquery over rows with random values; put those in WITH … AS MATERIALIZED"
            );
        }
        used.extend(outer_columns(inner));
        used.retain(|column| outer.schema().has_column(column));
        used.sort();
        used.dedup();
        Ok(Self { names, outer, used })
    }

    fn outer_keys(&self) -> Vec<Expr> {
        self.used.iter().cloned().map(Expr::from).collect()
    }

    /// The domain itself, under new names.
    fn rows(&mut self) -> Result<Keyed> {
        let keys: Vec<Column> = self.used.iter().map(|_| self.names.next()).collect();
        let renamed = self.outer_keys().into_iter().zip(&keys).map(|(old, new)| old.alias(&new.name));
        let plan = match keys.is_empty() {
            true => Builder::empty(true),
            false => Builder::from(self.outer.clone()).project(renamed)?.distinct()?,
        };
        Ok(Keyed { plan, keys: keys.into_iter().map(Expr::from).collect(), order: Vec::new() })
    }

    /// With `keys` in place of the outer columns.
    fn keyed(&self, expr: Expr, keys: &[Expr]) -> Result<Expr> {
        let replace = |expr: Expr| match &expr {
            Expr::OuterReferenceColumn(_, column) | Expr::Column(column)
                if let Some(position) = self.used.iter().position(|used| used == column) =>
            {
                Ok(Transformed::yes(keys[position].clone()))
            }
            _ => Ok(Transformed::no(expr)),
        };
        Ok(expr.transform_up(replace)?.data)
    }

    fn is_used_in(&self, plan: &LogicalPlan) -> bool {
        outer_columns(plan).any(|column| self.used.contains(&column))
    }

    fn push(&mut self, node: &LogicalPlan) -> Result<Keyed> {
        match node {
            _ if !self.is_used_in(node) => {
                let Keyed { plan, keys, order } = self.rows()?;
                Ok(Keyed { plan: plan.cross_join(node.clone())?, keys, order })
            }
            LogicalPlan::Join(both) => self.push_join(both),
            LogicalPlan::Union(all) => {
                let keys: Vec<Column> = self.used.iter().map(|_| self.names.next()).collect();
                let mut part = |input: &Arc<LogicalPlan>| {
                    let own = self.push(input)?;
                    let renamed = own.keys.into_iter().zip(&keys).map(|(old, new)| old.alias(&new.name));
                    own.plan.project(columns(input).into_iter().chain(renamed))?.build().map(Arc::new)
                };
                let plan = LogicalPlan::Union(Union::try_new_with_loose_types(
                    all.inputs.iter().map(&mut part).collect::<Result<_>>()?,
                )?);
                Ok(Keyed { plan: plan.into(), keys: keys.into_iter().map(Expr::from).collect(), order: Vec::new() })
            }
            _ if let [input] = node.inputs()[..] => self.push(input).and_then(|input| self.over(input, node)),
            _ => unsupported(node),
        }
    }

    fn push_join(&mut self, both: &Join) -> Result<Keyed> {
        let (left, kind) = (self.push(&both.left)?, both.join_type);
        if !matches!(kind, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti) {
            return not_impl_err!("a {kind} join that uses the outer query's columns");
        }
        let (right, mut conditions) = match self.is_used_in(&both.right) {
            true => {
                self.push(&both.right).and_then(|right| Ok((right.plan.build()?, same(&left.keys, &right.keys))))?
            }
            false => ((*both.right).clone(), Vec::new()),
        };
        let equal = match both.null_equality {
            datafusion::common::NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
            _ => Operator::Eq,
        };
        for own in both.on.iter().map(|(a, b)| binary_expr(a.clone(), equal, b.clone())).chain(both.filter.clone()) {
            conditions.push(self.keyed(own, &left.keys)?);
        }
        Ok(Keyed { plan: join(left.plan, kind, right, conditions)?, keys: left.keys, order: Vec::new() })
    }

    /// `node`, for each key apart.
    fn over(&mut self, Keyed { plan, mut keys, mut order }: Keyed, node: &LogicalPlan) -> Result<Keyed> {
        let all = |exprs: &[Expr]| exprs.iter().map(|expr| self.keyed(expr.clone(), &keys)).collect::<Result<Vec<_>>>();
        let plan = match node {
            LogicalPlan::Filter(filter) => plan.filter(self.keyed(filter.predicate.clone(), &keys)?)?,
            LogicalPlan::Projection(projection) => plan.project(
                [all(&projection.expr)?, keys.clone(), order.iter().map(|key| key.expr.clone()).collect()].concat(),
            )?,
            LogicalPlan::Unnest(unnest) => {
                plan.unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                order.clear();
                plan.project([columns(input), keys.clone()].concat())?.distinct()?
            }
            LogicalPlan::Window(window) => {
                let within = |call: Expr| match call {
                    Expr::WindowFunction(mut call) => {
                        call.params.partition_by.extend(keys.clone());
                        Ok(Transformed::yes(Expr::WindowFunction(call)))
                    }
                    other => Ok(Transformed::no(other)),
                };
                let calls = all(&window.window_expr)?.into_iter().map(|call| Ok(call.transform_up(within)?.data));
                plan.window(calls.collect::<Result<Vec<_>>>()?)?
            }
            LogicalPlan::Sort(sort) => {
                let values = all(&Vec::from_iter(sort.expr.iter().map(|key| key.expr.clone())))?;
                order = sort.expr.iter().map(|key| key.with_expr(self.names.next().into())).collect();
                let carried = values
                    .into_iter()
                    .zip(&order)
                    .map(|(value, key)| value.alias(&key.expr.try_as_col().expect("it is one").name));
                let present = plan.schema().columns().into_iter().map(Expr::from);
                plan.project(present.chain(carried))?
            }
            LogicalPlan::Limit(limit) => {
                let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
                    (limit.get_skip_type()?, limit.get_fetch_type()?)
                else {
                    return unsupported(node);
                };
                let (place, last) = (self.names.next(), fetch.map_or(u64::MAX, |fetch| (skip + fetch) as u64));
                let number =
                    row_number().partition_by(keys.clone()).order_by(order.clone()).build()?.alias(&place.name);
                plan.window([number])?.filter(Expr::from(place).between(lit(skip as u64 + 1), lit(last)))?
            }
            LogicalPlan::Aggregate(summary)
                if !summary.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) =>
            {
                order.clear();
                let summed =
                    plan.aggregate([all(&summary.group_expr)?, keys.clone()].concat(), all(&summary.aggr_expr)?)?;
                if summary.group_expr.is_empty() {
                    // A key with no rows still gets one.
                    let every = self.rows()?;
                    let value = |(call, column): (&Expr, Column)| match call.clone().unalias() {
                        Expr::AggregateFunction(call) => {
                            let own = datafusion::logical_expr::ExprSchemable::get_type(
                                &Expr::from(column.clone()),
                                node.schema(),
                            )?;
                            Ok(coalesce(vec![column.clone().into(), lit(call.func.default_value(&own)?)])
                                .alias(column.name))
                        }
                        _ => unsupported(node),
                    };
                    let values =
                        summary.aggr_expr.iter().zip(node.schema().columns()).map(value).collect::<Result<Vec<_>>>()?;
                    let joined = join(every.plan, JoinType::Left, summed.build()?, same(&every.keys, &keys))?;
                    keys = every.keys;
                    joined.project([values, keys.clone()].concat())?
                } else {
                    summed
                }
            }
            _ => return unsupported(node),
        };
        Ok(Keyed { plan, keys, order })
    }
}

fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::from).collect()
}

fn outer_columns(plan: &LogicalPlan) -> impl Iterator<Item = Column> + use<> {
    plan.all_out_ref_exprs().into_iter().filter_map(|expr| match expr {
        Expr::OuterReferenceColumn(_, column) => Some(column),
        _ => None,
    })
}

fn same(keys: &[Expr], others: &[Expr]) -> Vec<Expr> {
    keys.iter().zip(others).map(|(a, b)| binary_expr(a.clone(), Operator::IsNotDistinctFrom, b.clone())).collect()
}

fn join(left: Builder, kind: JoinType, right: LogicalPlan, conditions: Vec<Expr>) -> Result<Builder> {
    left.join_on(right, kind, conditions.into_iter().chain([lit(true)]))
}

fn unsupported<T>(node: &LogicalPlan) -> Result<T> {
    not_impl_err!("the outer query's columns in or beneath this step of a subquery: {}", node.display())
}
