//! Pushing the outer values through each operator of a subquery.

use std::sync::Arc;

use datafusion_common::{
    Column, JoinType, NullEquality, Result, not_impl_err,
    tree_node::{Transformed, TreeNode},
};
use datafusion_expr::{
    Aggregate, Distinct, Expr, ExprFunctionExt, ExprSchemable, FetchType, Join, LogicalPlan,
    LogicalPlanBuilder as Builder, Operator, SkipType, SortExpr, Union, binary_expr, lit,
};
use datafusion_functions::core::expr_fn::coalesce;
use fatwood_functions::library::WindowFunction;

use super::{Names, join, null_safe_equalities};
use crate::{logical::Step, optimizer::tree::columns};

/// The different values that a subquery uses from the rows outside it.
pub(super) struct Domain<'a> {
    names: &'a mut Names,
    outer: &'a LogicalPlan,
    /// The columns of `outer` that the subquery uses.
    used: Vec<Column>,
}

/// A part of the subquery, for every value of the domain.
pub(super) struct Keyed {
    pub plan: Builder,
    /// The columns of `plan` that hold the domain's value.
    pub keys: Vec<Expr>,
    /// The order of each key's rows, by columns that it carries. It matters only to a limit.
    order: Vec<SortExpr>,
}

impl<'a> Domain<'a> {
    /// The domain of the subquery `inner` over the rows `outer`. `used` are further outer columns
    /// that it is to have.
    pub fn new(
        names: &'a mut Names,
        outer: &'a LogicalPlan,
        inner: &LogicalPlan,
        mut used: Vec<Column>,
    ) -> Result<Self> {
        if outer.exists(|node| Ok(node.expressions().iter().any(Expr::is_volatile)))? {
            return not_impl_err!(
                "this correlated subquery over rows with random values; \
                 put those in WITH … AS MATERIALIZED"
            );
        }
        used.extend(outer_columns(inner));
        used.retain(|column| outer.schema().has_column(column));
        used.sort();
        used.dedup();
        Ok(Self { names, outer, used })
    }

    /// The domain's columns, as the outer rows name them.
    pub fn outer_keys(&self) -> Vec<Expr> {
        self.used.iter().cloned().map(Expr::from).collect()
    }

    /// The domain itself, under new names.
    fn rows(&mut self) -> Result<Keyed> {
        let keys: Vec<Column> = self.used.iter().map(|_| self.names.next()).collect();
        let renamed = self
            .outer_keys()
            .into_iter()
            .zip(&keys)
            .map(|(old, new)| old.alias(&new.name));
        let plan = if keys.is_empty() {
            Builder::empty(true)
        } else {
            Builder::from(self.outer.clone())
                .project(renamed)?
                .distinct()?
        };
        Ok(Keyed {
            plan,
            keys: keys.into_iter().map(Expr::from).collect(),
            order: Vec::new(),
        })
    }

    /// `expr`, with `keys` in place of the outer columns.
    pub fn keyed(&self, expr: Expr, keys: &[Expr]) -> Result<Expr> {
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

    /// `node`, computed for every value of the domain.
    pub fn push(&mut self, node: &LogicalPlan) -> Result<Keyed> {
        if !self.is_used_in(node) {
            let domain = self.rows()?;
            return Ok(Keyed {
                plan: domain.plan.cross_join(node.clone())?,
                ..domain
            });
        }
        match node {
            LogicalPlan::Join(original) => self.push_join(original),
            LogicalPlan::Union(union) => self.push_union(union),
            _ => {
                let [input] = node.inputs()[..] else {
                    return unsupported(node);
                };
                let input = self.push(input)?;
                self.over(input, node)
            }
        }
    }

    /// Pushes the domain into each input of `union`, with the keys under the same names in all.
    fn push_union(&mut self, union: &Union) -> Result<Keyed> {
        let keys: Vec<Column> = self.used.iter().map(|_| self.names.next()).collect();
        let mut inputs = Vec::new();
        for input in &union.inputs {
            let pushed = self.push(input)?;
            let renamed = pushed
                .keys
                .into_iter()
                .zip(&keys)
                .map(|(old, new)| old.alias(&new.name));
            let projected = pushed
                .plan
                .project(columns(input).into_iter().chain(renamed))?;
            inputs.push(Arc::new(projected.build()?));
        }
        Ok(Keyed {
            plan: LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?).into(),
            keys: keys.into_iter().map(Expr::from).collect(),
            order: Vec::new(),
        })
    }

    /// Pushes the domain into the left side of a join, and into the right side if that uses it.
    fn push_join(&mut self, original: &Join) -> Result<Keyed> {
        let left = self.push(&original.left)?;
        let kind = original.join_type;
        if !matches!(
            kind,
            JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
        ) {
            return not_impl_err!("a {kind} join that uses the outer query's columns");
        }

        let mut conditions = Vec::new();
        let right = if self.is_used_in(&original.right) {
            let right = self.push(&original.right)?;
            conditions = null_safe_equalities(&left.keys, &right.keys);
            right.plan.build()?
        } else {
            (*original.right).clone()
        };
        let equal = match original.null_equality {
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
            _ => Operator::Eq,
        };
        let equalities = original
            .on
            .iter()
            .map(|(a, b)| binary_expr(a.clone(), equal, b.clone()));
        for condition in equalities.chain(original.filter.clone()) {
            conditions.push(self.keyed(condition, &left.keys)?);
        }
        Ok(Keyed {
            plan: join(left.plan, kind, right, conditions)?,
            keys: left.keys,
            order: Vec::new(),
        })
    }

    /// Applies `node` to `input`, for the rows of each key apart.
    fn over(&mut self, input: Keyed, node: &LogicalPlan) -> Result<Keyed> {
        let Keyed {
            plan,
            keys,
            mut order,
        } = input;
        let with_keys = |exprs: &[Expr]| {
            exprs
                .iter()
                .map(|expr| self.keyed(expr.clone(), &keys))
                .collect::<Result<Vec<_>>>()
        };
        let plan = match node {
            LogicalPlan::Filter(filter) => {
                plan.filter(self.keyed(filter.predicate.clone(), &keys)?)?
            }
            LogicalPlan::Projection(projection) => {
                let sort_columns = order.iter().map(|key| key.expr.clone()).collect();
                plan.project([with_keys(&projection.expr)?, keys.clone(), sort_columns].concat())?
            }
            LogicalPlan::Unnest(unnest) => plan
                .unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?,
            LogicalPlan::Distinct(Distinct::All(input)) => {
                order.clear();
                plan.project([columns(input), keys.clone()].concat())?
                    .distinct()?
            }
            LogicalPlan::Window(window) => {
                let within = |call: Expr| match call {
                    Expr::WindowFunction(mut call) => {
                        call.params.partition_by.extend(keys.clone());
                        Ok(Transformed::yes(Expr::WindowFunction(call)))
                    }
                    other => Ok(Transformed::no(other)),
                };
                let calls = with_keys(&window.window_expr)?
                    .into_iter()
                    .map(|call| Ok(call.transform_up(within)?.data));
                plan.window(calls.collect::<Result<Vec<_>>>()?)?
            }
            LogicalPlan::Sort(sort) => {
                // Nothing is sorted. The sort's keys become columns, for a limit above.
                let values = with_keys(&Vec::from_iter(
                    sort.expr.iter().map(|key| key.expr.clone()),
                ))?;
                order = sort
                    .expr
                    .iter()
                    .map(|key| key.with_expr(self.names.next().into()))
                    .collect();
                let carried = values.into_iter().zip(&order).map(|(value, key)| {
                    value.alias(&key.expr.try_as_col().expect("it is one").name)
                });
                let present = plan.schema().columns().into_iter().map(Expr::from);
                plan.project(present.chain(carried))?
            }
            LogicalPlan::Limit(limit) => {
                let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
                    (limit.get_skip_type()?, limit.get_fetch_type()?)
                else {
                    return unsupported(node);
                };
                // Number the rows of each key, and keep those within the limit.
                let place = self.names.next();
                let last = fetch.map_or(u64::MAX, |fetch| (skip + fetch) as u64);
                let row_number = WindowFunction::RowNumber.definition().call(Vec::new());
                let mut number = row_number.partition_by(keys.clone());
                if !order.is_empty() {
                    number = number.order_by(order.clone());
                }
                let number = number.build()?.alias(&place.name);
                plan.window([number])?
                    .filter(Expr::from(place).between(lit(skip as u64 + 1), lit(last)))?
            }
            LogicalPlan::Aggregate(aggregate)
                if !aggregate
                    .group_expr
                    .iter()
                    .any(|key| matches!(key, Expr::GroupingSet(_))) =>
            {
                order.clear();
                let aggregated = plan.aggregate(
                    [with_keys(&aggregate.group_expr)?, keys.clone()].concat(),
                    with_keys(&aggregate.aggr_expr)?,
                )?;
                if aggregate.group_expr.is_empty() {
                    return self.for_every_key(aggregated, &keys, aggregate, node);
                }
                aggregated
            }
            _ if let Some(Step::Hint(_)) = Step::of(node) => plan,
            _ => return unsupported(node),
        };
        Ok(Keyed { plan, keys, order })
    }

    /// `aggregated` with a row for each key that had none, since an aggregate without groups gives
    /// one even of no rows.
    fn for_every_key(
        &mut self,
        aggregated: Builder,
        keys: &[Expr],
        aggregate: &Aggregate,
        node: &LogicalPlan,
    ) -> Result<Keyed> {
        let every = self.rows()?;
        let value = |(call, column): (&Expr, Column)| {
            let Expr::AggregateFunction(call) = call.clone().unalias() else {
                return unsupported(node);
            };
            let result = Expr::from(column.clone());
            let default = call.func.default_value(&result.get_type(node.schema())?)?;
            Ok(coalesce(vec![result, lit(default)]).alias(column.name))
        };
        let values = aggregate
            .aggr_expr
            .iter()
            .zip(node.schema().columns())
            .map(value)
            .collect::<Result<Vec<_>>>()?;
        let joined = join(
            every.plan,
            JoinType::Left,
            aggregated.build()?,
            null_safe_equalities(&every.keys, keys),
        )?;
        Ok(Keyed {
            plan: joined.project([values, every.keys.clone()].concat())?,
            ..every
        })
    }
}

/// The columns of outer queries that `plan` uses.
pub(super) fn outer_columns(plan: &LogicalPlan) -> impl Iterator<Item = Column> + use<> {
    plan.all_out_ref_exprs()
        .into_iter()
        .filter_map(|expr| match expr {
            Expr::OuterReferenceColumn(_, column) => Some(column),
            _ => None,
        })
}

fn unsupported<T>(node: &LogicalPlan) -> Result<T> {
    not_impl_err!(
        "the outer query's columns in or beneath this step of a subquery: {}",
        node.display()
    )
}
