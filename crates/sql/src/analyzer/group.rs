//! `GROUP BY`: its keys and grouping sets, and which expressions are valid once rows are grouped.

use std::{collections::HashMap, ops::ControlFlow};

use arrow::datatypes::DataType::Int64;
use datafusion_common::{
    Column,
    tree_node::{TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{Expr, Operator};
use fatwood_functions::semantics::{Kernel, ONE_NAN, Typed};
use indexmap::IndexMap;

use super::{Analyzer, Relation, Scope, items::ordinal, unsupported};
use crate::{
    Error, Result,
    parser::{
        MAX_SETS,
        ast::{self, Expr as Sql, SelectItem},
        cube_sets, rollup_sets,
    },
};

/// The name of the placeholder that [`grouping`] makes.
pub(super) const GROUPING: &str = "grouping";

/// A resolved `GROUP BY`.
#[derive(Default)]
pub(super) struct Grouping {
    /// The keys, no two of which are equivalent.
    pub keys: Vec<Typed>,
    /// The grouping sets, as positions in `keys`. With `None`, rows are grouped once, by all keys.
    pub sets: Option<Vec<Vec<usize>>>,
    /// The aggregates that subqueries in `HAVING` use, each with the column that is to hold it.
    pub for_subqueries: IndexMap<Expr, Column>,
}

impl Grouping {
    /// A plain `GROUP BY` of these keys, without their repeats.
    pub fn by(written: Vec<Typed>) -> Self {
        let mut keys = Vec::new();
        for key in written {
            add_key(&mut keys, key);
        }
        Self {
            keys,
            ..Self::default()
        }
    }

    /// The position of the key that `expr` is equivalent to.
    pub fn position(&self, expr: &Expr) -> Option<usize> {
        self.keys
            .iter()
            .position(|key| is_equivalent(&key.expr, expr))
    }
}

/// Whether a `GROUP BY` has a `ROLLUP`, a `CUBE` or `GROUPING SETS`.
pub(super) fn has_grouping_sets(group: &ast::GroupByExpr) -> bool {
    match group {
        ast::GroupByExpr::Expressions(keys, modifiers) => {
            !modifiers.is_empty() || keys.iter().any(makes_sets)
        }
        ast::GroupByExpr::All(_) => false,
    }
}

fn makes_sets(entry: &Sql) -> bool {
    only_sets(entry).is_some()
        || matches!(entry, Sql::Rollup(_) | Sql::Cube(_) | Sql::GroupingSets(_))
}

/// The sets of `GROUP BY keys GROUPING SETS (sets)`, if `entry` is those. The parser marks them with a sign.
fn only_sets(entry: &Sql) -> Option<&[Vec<Sql>]> {
    match entry {
        Sql::UnaryOp { expr, .. } if let Sql::GroupingSets(sets) = &**expr => Some(sets),
        _ => None,
    }
}

impl Analyzer {
    /// Gives a column of the plan to each name of `rows` that shares one with another name, as `b`
    /// does in `SELECT a, a AS b`. Grouping sets blank each key by itself.
    pub(super) fn copy_aliased_columns(&mut self, rows: &mut Relation) -> Result<()> {
        let mut first_names = HashMap::new();
        let mut positions = Vec::new();
        let mut copies = Vec::new();
        for (position, attribute) in rows.columns.iter().enumerate() {
            let first_name = first_names
                .entry(&attribute.column)
                .or_insert(&attribute.folded);
            if **first_name != attribute.folded {
                // An alias makes the value more than a bare column, so that it is computed.
                let mut copy = attribute.value();
                copy.expr = copy.expr.alias(&attribute.name);
                positions.push(position);
                copies.push((attribute.name.clone(), copy));
            }
        }
        for (position, copy) in positions.into_iter().zip(self.compute(rows, copies)?) {
            rows.columns[position].column = copy.column;
        }
        Ok(())
    }

    /// The keys of a `GROUP BY`, or `None` if they cannot be resolved without the select list.
    pub(super) fn plain_keys(
        &mut self,
        group: &ast::GroupByExpr,
        scope: &Scope,
    ) -> Option<Vec<Typed>> {
        self.grouping(group, scope)
            .ok()
            .map(|grouping| grouping.keys)
    }

    /// `group`, with the number of an item for each key that repeats that item and has a subquery. A subquery
    /// that is planned twice gives two plans that are not equal.
    pub(super) fn with_items_numbered(
        &self,
        group: &ast::GroupByExpr,
        items: &[SelectItem],
    ) -> ast::GroupByExpr {
        // After a wildcard or a generator, an item's number is not its position in the list.
        let values = items.iter().map_while(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                self.generator_call(expr).is_none().then_some(expr)
            }
            _ => None,
        });
        let mut group = group.clone();
        if let ast::GroupByExpr::Expressions(keys, _) = &mut group {
            for key in keys.iter_mut().filter(|key| has_subquery(key)) {
                if let Some(position) = values.clone().position(|value| value == key) {
                    *key = Sql::value(ast::Value::Number((position + 1).to_string(), false));
                }
            }
        }
        group
    }

    /// Resolves a `GROUP BY` clause.
    pub(super) fn grouping(&mut self, group: &ast::GroupByExpr, scope: &Scope) -> Result<Grouping> {
        let singletons = |keys: &[Sql]| keys.iter().map(|key| vec![key.clone()]).collect();
        let entries = match group {
            // A column that is called `all` hides the keyword.
            ast::GroupByExpr::All(_)
                if scope.columns.iter().any(|column| column.is_named("all")) =>
            {
                vec![Sql::Identifier("all".into())]
            }
            ast::GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let keys = scope
                    .items
                    .iter()
                    .map(|(_, value)| value.clone())
                    .filter(|value| {
                        !has_aggregate_or_window(&value.expr) && value.expr.any_column_refs()
                    });
                return Ok(Grouping::by(keys.collect()));
            }
            ast::GroupByExpr::Expressions(keys, modifiers) => match &modifiers[..] {
                [] => keys.clone(),
                [ast::GroupByWithModifier::Rollup] => vec![Sql::Rollup(singletons(keys))],
                [ast::GroupByWithModifier::Cube] => vec![Sql::Cube(singletons(keys))],
                [ast::GroupByWithModifier::GroupingSets(sets)] => {
                    // The plus marks these as the only sets, as `only_sets` reads it. The keys just give their order.
                    let only_these = Sql::UnaryOp {
                        op: ast::UnaryOperator::Plus,
                        expr: sets.clone().into(),
                    };
                    keys.iter().cloned().chain([only_these]).collect()
                }
                _ => return unsupported(group),
            },
            _ => return unsupported(group),
        };

        // The clause's sets are all the ways to take one set from each entry.
        let mut keys = Vec::new();
        let mut sets = vec![Vec::new()];
        for entry in &entries {
            let choices = match entry {
                _ if let Some(parts) = only_sets(entry) => {
                    sets = vec![Vec::new()];
                    self.key_positions(parts, &mut keys, scope)?
                }
                Sql::GroupingSets(parts) => self.key_positions(parts, &mut keys, scope)?,
                Sql::Rollup(parts) => rollup_sets(&self.key_positions(parts, &mut keys, scope)?),
                Sql::Cube(parts) => cube_sets(&self.key_positions(parts, &mut keys, scope)?),
                Sql::Tuple(values) if values.is_empty() => vec![Vec::new()],
                key => self.key_positions(&[vec![key.clone()]], &mut keys, scope)?,
            };
            if sets.len() * choices.len() > MAX_SETS {
                return Err(Error::Plan(format!(
                    "GROUP BY makes over {MAX_SETS} grouping sets"
                )));
            }
            sets = sets
                .iter()
                .flat_map(|set| {
                    choices
                        .iter()
                        .map(move |choice| [&set[..], choice].concat())
                })
                .collect();
        }

        let has_sets = entries.iter().any(makes_sets);
        if has_sets && sets.iter().all(Vec::is_empty) {
            // Each empty set gives its own row, and only where there are rows, as a constant key
            // does. As the first key, it leaves `grouping_id()` as it is.
            keys.insert(0, Typed::literal(true));
            sets.fill(vec![0]);
        }
        Ok(Grouping {
            sets: has_sets.then_some(sets),
            keys,
            ..Grouping::default()
        })
    }

    /// Resolves the keys in each of `parts`, adds the new ones to `keys`, and gives their positions
    /// there.
    fn key_positions(
        &mut self,
        parts: &[Vec<Sql>],
        keys: &mut Vec<Typed>,
        scope: &Scope,
    ) -> Result<Vec<Vec<usize>>> {
        let mut all_positions = Vec::new();
        for part in parts {
            let mut positions = Vec::new();
            for written in part {
                let key = match ordinal(written, scope)? {
                    Some(item) => item,
                    None => self.expr(written, scope)?,
                };
                let key = refuse_aggregates(key, "GROUP BY")?;
                let key = Typed::comparable_each([key])?.remove(0);
                positions.push(add_key(keys, key));
            }
            all_positions.push(positions);
        }
        Ok(all_positions)
    }

    /// Resolves an expression of `HAVING`, `QUALIFY` or `ORDER BY`, in which a name may be a column
    /// or an item. The reading that `prefers_items` asks for wins, unless only the other is valid.
    pub(super) fn after_grouping(
        &mut self,
        expr: &Sql,
        scope: &Scope,
        grouping: Option<&Grouping>,
        prefers_items: bool,
    ) -> Result<Typed> {
        let mut scope = Scope {
            prefers_items,
            ..*scope
        };
        let preferred = self.expr(expr, &scope);
        if let Ok(value) = &preferred
            && is_valid_after(grouping, &value.expr)
        {
            return preferred;
        }

        scope.prefers_items = !prefers_items;
        match self.expr(expr, &scope) {
            Ok(value) if is_valid_after(grouping, &value.expr) => Ok(value),
            _ => preferred,
        }
    }
}

fn has_subquery(expr: &Sql) -> bool {
    let search = ast::visit_expressions(expr, |part| match part {
        Sql::Subquery(_) | Sql::Exists { .. } | Sql::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    search.is_break()
}

/// Whether `expr` uses columns only inside keys and aggregates, and has no aggregate of an
/// aggregate. Without a `grouping`, columns may stand anywhere.
fn is_valid_after(grouping: Option<&Grouping>, expr: &Expr) -> bool {
    let mut is_valid = true;
    // The visitor never fails.
    let _ = expr.apply(|expr| {
        if grouping.is_some_and(|grouping| grouping.position(expr).is_some()) {
            return Ok(TreeNodeRecursion::Jump);
        }
        match expr {
            Expr::AggregateFunction(call) if call.params.args.iter().any(has_aggregate) => {
                is_valid = false
            }
            Expr::AggregateFunction(_) => return Ok(TreeNodeRecursion::Jump),
            Expr::Column(_) if grouping.is_some() => is_valid = false,
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    });
    is_valid
}

/// Adds `key` unless `keys` has an equivalent one, and gives its position either way.
fn add_key(keys: &mut Vec<Typed>, key: Typed) -> usize {
    if let Some(position) = keys
        .iter()
        .position(|known| is_equivalent(&known.expr, &key.expr))
    {
        return position;
    }
    keys.push(key);
    keys.len() - 1
}

/// Whether two expressions are the same but for the order of operands that may be swapped, as in
/// `a + b` and `b + a`.
fn is_equivalent(one: &Expr, other: &Expr) -> bool {
    if one == other {
        return true;
    }
    let are_swappable = |[a, b]: [&Expr; 2], [c, d]: [&Expr; 2]| {
        (is_equivalent(a, c) && is_equivalent(b, d)) || (is_equivalent(a, d) && is_equivalent(b, c))
    };
    match (one, other) {
        // Arithmetic drops the call that makes all NaNs alike from its operands, so ignore it.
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

/// A placeholder for a number whose bits say which of `keys` are rolled up. It is replaced when the
/// aggregate is planned.
pub(super) fn grouping(keys: Vec<Typed>) -> Typed {
    Kernel::new(GROUPING, Int64, |_| {
        datafusion_common::exec_err!("grouping needs GROUP BY")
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

/// Gives `value` back, unless it uses an aggregate or a window function, which `clause` cannot.
pub(super) fn refuse_aggregates(value: Typed, clause: &str) -> Result<Typed> {
    if has_aggregate_or_window(&value.expr) {
        return Err(Error::Plan(format!(
            "{clause} cannot use an aggregate or a window function; HAVING and QUALIFY can"
        )));
    }
    Ok(value)
}

fn has_aggregate_or_window(expr: &Expr) -> bool {
    expr.exists(|expr| {
        Ok(matches!(
            expr,
            Expr::AggregateFunction(_) | Expr::WindowFunction(_)
        ))
    })
    .unwrap_or(true)
}
