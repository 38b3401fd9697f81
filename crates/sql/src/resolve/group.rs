//! `GROUP BY` and aggregates. Each aggregate is computed beneath the expressions that use it, which
//! then refer to its column.

use std::{collections::HashMap, sync::Arc};

use datafusion::{
    arrow::datatypes::DataType::{Boolean, Int64},
    common::{
        Column,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, Operator, cast, lit},
};
use indexmap::{IndexMap, IndexSet};

use super::{Relation, Resolver, Scope, items::ordinal, unsupported};
use crate::{
    Error, Result,
    error::Translate,
    semantics::{Kernel, ONE_NAN, Typed},
    syntax::ast::{self, Expr as Sql},
};

const GROUPING: &str = "grouping";
const MAX_SETS: usize = 4096;

#[derive(Default)]
pub(super) struct Grouping {
    keys: Vec<Typed>,
    /// Positions among the keys. With none, rows are grouped once, by all of them.
    sets: Option<Vec<Vec<usize>>>,
}

impl Grouping {
    pub fn by(all: Vec<Typed>) -> Self {
        let mut keys = Vec::new();
        all.into_iter().for_each(|key| _ = add(&mut keys, key));
        Self { keys, sets: None }
    }

    fn position(&self, expr: &Expr) -> Option<usize> {
        self.keys
            .iter()
            .position(|key| is_equivalent(&key.expr, expr))
    }
}

/// Which of `keys` are rolled up, as bits. It is replaced when the aggregate is planned.
pub(super) fn grouping(keys: Vec<Typed>) -> Typed {
    Kernel::new(GROUPING, Int64, |_| {
        datafusion::common::exec_err!("grouping needs GROUP BY")
    })
    .volatile()
    .call(keys)
}

/// Whether `expr` is one of the `keys`, or a call of `grouping`.
pub(super) fn is_grouped(expr: &Expr, keys: &[Typed]) -> bool {
    match expr {
        Expr::Literal(..) => false,
        Expr::ScalarFunction(call) if call.name() == GROUPING => true,
        _ => keys.iter().any(|key| is_equivalent(&key.expr, expr)),
    }
}

pub(super) fn has_aggregate(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(matches!(expr, Expr::AggregateFunction(_))))
        .unwrap_or(true)
}

pub(super) fn refuse_aggregates(value: Typed, clause: &str) -> Result<Typed> {
    match value
        .expr
        .exists(|expr| {
            Ok(matches!(
                expr,
                Expr::AggregateFunction(_) | Expr::WindowFunction(_)
            ))
        })
        .planned()?
    {
        true => Err(Error::Plan(format!(
            "{clause} cannot use an aggregate or a window function; HAVING and QUALIFY can"
        ))),
        false => Ok(value),
    }
}

/// Puts the second of each pair wherever its first is. Literals stay.
pub(super) fn replace(expr: &mut Expr, pairs: &[(Expr, Expr)]) -> Result<()> {
    rewrite(expr, |expr| {
        Ok(pairs
            .iter()
            .find(|(old, _)| old == expr && old.as_literal().is_none())
            .map(|(_, new)| new.clone()))
    })
}

/// From the top down, and no further into what has been replaced.
pub(super) fn rewrite(
    expr: &mut Expr,
    mut new: impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<()> {
    let mut failure = None;
    let rewritten = std::mem::take(expr).transform_down(|expr| {
        Ok(match new(&expr).map_err(|error| failure = Some(error)) {
            Ok(Some(new)) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            Ok(None) => Transformed::no(expr),
            Err(()) => Transformed::new(expr, false, TreeNodeRecursion::Stop),
        })
    });
    *expr = rewritten.planned()?.data;
    failure.map_or(Ok(()), Err)
}

impl Resolver {
    /// The keys of a `GROUP BY`, unless they need the select list.
    pub(super) fn plain_keys(
        &mut self,
        group: &ast::GroupByExpr,
        scope: &Scope,
    ) -> Option<Vec<Typed>> {
        self.grouping(group, scope)
            .ok()
            .map(|grouping| grouping.keys)
    }

    pub(super) fn grouping(&mut self, group: &ast::GroupByExpr, scope: &Scope) -> Result<Grouping> {
        let alone = |keys: &[Sql]| keys.iter().map(|key| vec![key.clone()]).collect();
        let written = match group {
            ast::GroupByExpr::All(_)
                if scope.columns.iter().any(|column| column.is_named("all")) =>
            {
                vec![Sql::Identifier("all".into())]
            }
            ast::GroupByExpr::All(more) if more.is_empty() => {
                let keys = scope
                    .items
                    .iter()
                    .map(|(_, value)| value.clone())
                    .filter(|value| {
                        refuse_aggregates(value.clone(), "").is_ok() && value.expr.any_column_refs()
                    });
                return Ok(Grouping::by(keys.collect()));
            }
            ast::GroupByExpr::Expressions(keys, more) => match &more[..] {
                [] => keys.clone(),
                [ast::GroupByWithModifier::Rollup] => vec![Sql::Rollup(alone(keys))],
                [ast::GroupByWithModifier::Cube] => vec![Sql::Cube(alone(keys))],
                [ast::GroupByWithModifier::GroupingSets(sets)] => vec![sets.clone()],
                _ => return unsupported(group),
            },
            _ => return unsupported(group),
        };
        let mut keys = Vec::new();
        let mut sets = vec![Vec::new()];
        let mut has_sets = false;
        for entry in &written {
            let mut positions = |parts: &[Vec<Sql>]| {
                let mut key = |key: &Sql| {
                    let value = ordinal(key, scope)?.map_or_else(|| self.expr(key, scope), Ok)?;
                    Ok(add(
                        &mut keys,
                        Typed::comparable_each([refuse_aggregates(value, "GROUP BY")?])
                            .map(|mut keys| keys.remove(0))?,
                    ))
                };
                parts
                    .iter()
                    .map(|part| part.iter().map(&mut key).collect())
                    .collect::<Result<Vec<Vec<usize>>>>()
            };
            let choices: Vec<Vec<usize>> = match entry {
                Sql::GroupingSets(parts) => positions(parts)?,
                Sql::Rollup(parts) => positions(parts).map(|parts| {
                    (0..=parts.len())
                        .rev()
                        .map(|kept| parts[..kept].concat())
                        .collect()
                })?,
                Sql::Cube(parts) => positions(parts).map(|parts| {
                    let kept = |mask: usize| {
                        parts
                            .iter()
                            .enumerate()
                            .filter(|(part, _)| mask >> part.min(&63) & 1 == 0)
                            .flat_map(|(_, keys)| keys.clone())
                            .collect()
                    };
                    (0..1 << parts.len().min(13)).map(kept).collect()
                })?,
                Sql::Tuple(none) if none.is_empty() => vec![Vec::new()],
                key => positions(&[vec![key.clone()]])?,
            };
            has_sets |= matches!(entry, Sql::Rollup(_) | Sql::Cube(_) | Sql::GroupingSets(_));
            if sets.len() * choices.len() > MAX_SETS {
                return Err(Error::Plan(format!(
                    "GROUP BY makes over {MAX_SETS} grouping sets"
                )));
            }
            sets = sets
                .iter()
                .flat_map(|set| choices.iter().map(move |more| [&set[..], more].concat()))
                .collect();
        }
        if has_sets && keys.is_empty() {
            // Each empty set gives its own row, and only where there are rows, as a constant key
            // does.
            return Ok(Grouping {
                keys: vec![Typed::literal(true)],
                sets: Some(vec![vec![0]; sets.len()]),
            });
        }
        Ok(Grouping {
            sets: has_sets.then_some(sets),
            keys,
        })
    }

    /// For `HAVING`, `QUALIFY` and `ORDER BY`, in which a name may be a column or an item. The
    /// reading that is valid wins.
    pub(super) fn after_grouping(
        &mut self,
        expr: &Sql,
        scope: &Scope,
        grouping: Option<&Grouping>,
        prefers_items: bool,
    ) -> Result<Typed> {
        let is_valid = |value: &Typed| {
            let mut is_valid = true;
            let _ = value.expr.apply(|expr| {
                is_valid &= match expr {
                    _ if grouping.is_some_and(|grouping| grouping.position(expr).is_some()) => {
                        return Ok(TreeNodeRecursion::Jump);
                    }
                    Expr::AggregateFunction(call)
                        if !call.params.args.iter().any(has_aggregate) =>
                    {
                        return Ok(TreeNodeRecursion::Jump);
                    }
                    Expr::AggregateFunction(_) => false,
                    Expr::Column(_) => grouping.is_none(),
                    _ => true,
                };
                Ok(TreeNodeRecursion::Continue)
            });
            is_valid
        };
        let first = self.expr(
            expr,
            &Scope {
                prefers_items,
                ..*scope
            },
        );
        match first.as_ref().is_ok_and(is_valid) {
            true => first,
            false => self
                .expr(
                    expr,
                    &Scope {
                        prefers_items: !prefers_items,
                        ..*scope
                    },
                )
                .ok()
                .filter(is_valid)
                .map_or(first, Ok),
        }
    }

    pub(super) fn aggregate(
        &mut self,
        mut rows: Relation,
        grouping: Grouping,
        users: Vec<&mut Expr>,
    ) -> Result<Relation> {
        let names: HashMap<Column, String> = rows
            .columns
            .iter()
            .map(|column| (column.column.clone(), column.name.clone()))
            .collect();
        // A rollup blanks its keys, which aggregates must still see whole. So each gets a column of
        // its own.
        let own = |key: &Typed| {
            if grouping.sets.is_some() {
                Typed::new(key.expr.clone().alias("key"), key.data_type.clone())
            } else {
                key.clone()
            }
        };
        let label = |key: &Typed| {
            key.expr
                .try_as_col()
                .and_then(|column| names.get(column))
                .cloned()
                .unwrap_or_else(|| "key".into())
        };
        let mut keys = self.compute(
            &mut rows,
            grouping
                .keys
                .iter()
                .map(|key| (label(key), own(key)))
                .collect(),
        )?;
        let mut order: IndexSet<usize> =
            grouping.sets.iter().flatten().flatten().copied().collect();
        order.extend(0..keys.len());
        let position = |expr: &Expr| grouping.position(expr);
        let mut aggregates: IndexMap<Expr, Column> = IndexMap::new();
        for user in users {
            // A literal is a key only as a whole item, which a rollup then blanks.
            if let Some(key) = position(user).filter(|_| grouping.sets.is_some()) {
                *user = keys[key].value().expr;
                continue;
            }
            rewrite(user, |expr| match expr {
                Expr::Literal(..) => Ok(None),
                _ if let Some(key) = position(expr) => Ok(Some(keys[key].value().expr)),
                Expr::AggregateFunction(call) if call.params.args.iter().any(has_aggregate) => Err(
                    Error::Plan("an aggregate cannot use another; use a subquery".into()),
                ),
                Expr::AggregateFunction(call) => Ok(Some(
                    aggregates
                        .entry(expr.clone())
                        .or_insert_with(|| self.fresh(call.func.name()))
                        .clone()
                        .into(),
                )),
                Expr::ScalarFunction(call) if call.name() == GROUPING => {
                    let bit = |key| {
                        position(key)
                            .filter(|_| grouping.sets.is_some())
                            .and_then(|key| order.get_index_of(&key))
                            .map(|key| order.len() - 1 - key)
                    };
                    let bits = call
                        .args
                        .iter()
                        .map(bit)
                        .collect::<Option<Vec<_>>>()
                        .filter(|bits| !bits.is_empty());
                    Ok(Some(grouping_bits(bits.ok_or_else(|| {
                        Error::Plan(
                            "grouping takes keys of a ROLLUP, a CUBE or GROUPING SETS".into(),
                        )
                    })?)))
                }
                Expr::Column(column) => Err(Error::Plan(format!(
                    "the column '{}' is neither grouped nor aggregated; add it to GROUP BY, or use any_value",
                    names.get(column).unwrap_or(&column.name)
                ))),
                _ => Ok(None),
            })?;
        }
        let column = |key: &usize| keys[*key].value().expr;
        let groups = match &grouping.sets {
            Some(sets) => vec![Expr::GroupingSet(GroupingSet::GroupingSets(
                sets.iter()
                    .map(|set| {
                        set.iter()
                            .collect::<IndexSet<_>>()
                            .into_iter()
                            .map(column)
                            .collect()
                    })
                    .collect(),
            ))],
            None => order.iter().map(column).collect(),
        };
        let all = self.setting().call("count", [Typed::literal(1_i64)])?.expr;
        if groups.is_empty() && aggregates.is_empty() {
            aggregates.insert(all.clone(), self.fresh("count"));
        }
        // Unlike DataFusion, Spark gives no grand total of no rows.
        let size = grouping.sets.is_some().then(|| {
            aggregates
                .entry(all)
                .or_insert_with(|| self.fresh("count"))
                .clone()
        });
        let (mut calls, columns): (Vec<Expr>, Vec<Column>) = aggregates.into_iter().unzip();
        self.keep_input_order(&mut rows, &mut calls)?;
        let aggregates = calls
            .into_iter()
            .zip(columns)
            .map(|(call, column)| call.alias(column.name))
            .collect();
        let plan = Arc::new(LogicalPlan::Aggregate(
            Aggregate::try_new(rows.plan, groups, aggregates).planned()?,
        ));
        keys.iter_mut().for_each(|key| {
            key.qualifiers = rows
                .columns
                .iter()
                .find(|known| known.column == key.column)
                .map_or(Vec::new(), |known| known.qualifiers.clone())
        });
        let has_rows = size.map(|size| Typed::new(Expr::from(size).gt(lit(0_i64)), Boolean));
        has_rows.into_iter().try_fold(
            Relation {
                plan,
                columns: keys,
            },
            Relation::filter,
        )
    }
}

/// Gives its position, whether it is new or not.
fn add(keys: &mut Vec<Typed>, key: Typed) -> usize {
    keys.iter()
        .position(|known| is_equivalent(&known.expr, &key.expr))
        .unwrap_or_else(|| {
            keys.push(key);
            keys.len() - 1
        })
}

/// Whether two expressions are the same but for the order of operands that may be swapped, as in
/// `a + b` and `b + a`.
fn is_equivalent(one: &Expr, other: &Expr) -> bool {
    let are_swappable = |[a, b]: [&Expr; 2], [c, d]: [&Expr; 2]| {
        (is_equivalent(a, c) && is_equivalent(b, d)) || (is_equivalent(a, d) && is_equivalent(b, c))
    };
    match (one, other) {
        _ if one == other => true,
        // Arithmetic leaves this step out of its operands.
        (Expr::ScalarFunction(call), _) if call.name() == ONE_NAN => {
            is_equivalent(&call.args[0], other)
        }
        (_, Expr::ScalarFunction(call)) if call.name() == ONE_NAN => {
            is_equivalent(one, &call.args[0])
        }
        (Expr::BinaryExpr(one), Expr::BinaryExpr(other)) if one.op == other.op => {
            use Operator::*;
            matches!(
                one.op,
                Plus | Multiply | And | Or | Eq | NotEq | BitwiseAnd | BitwiseOr | BitwiseXor
            ) && are_swappable([&one.left, &one.right], [&other.left, &other.right])
        }
        (Expr::ScalarFunction(one), Expr::ScalarFunction(other)) if one.func == other.func => {
            match (one.name(), &one.args[..], &other.args[..]) {
                ("add" | "multiply", [a, b], [c, d]) => are_swappable([a, b], [c, d]),
                (_, ours, theirs) => {
                    ours.len() == theirs.len()
                        && ours.iter().zip(theirs).all(|(a, b)| is_equivalent(a, b))
                }
            }
        }
        _ => false,
    }
}

/// Picks `bits` from the number that DataFusion gives each grouping set.
fn grouping_bits(bits: Vec<usize>) -> Expr {
    let set = Typed::new(
        cast(
            Expr::Column(Column::new_unqualified(Aggregate::INTERNAL_GROUPING_ID)),
            Int64,
        ),
        Int64,
    );
    let kernel = Kernel::with(&format!("bits{bits:?}"), Int64, bits, |bits, call| {
        call.each(|set: i64| {
            bits.iter()
                .fold(0, |picked, bit| picked << 1 | (set >> bit & 1))
        })
    });
    kernel.call([set]).expr
}
