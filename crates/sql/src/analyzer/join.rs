//! Joins: their conditions, and the columns that `USING` and `NATURAL` merge.

use std::sync::Arc;

use datafusion_common::{JoinType, NullEquality};
use datafusion_expr::{Expr, Join, JoinConstraint, LogicalPlan, Operator};
use fatwood_functions::{error::Translate, semantics::Typed};

use super::{Analyzer, Attribute, Relation, Scope, group::refuse_aggregates, relation::Visibility};
use crate::{
    Result,
    plan::{self, Constraint},
};

/// The columns of both sides for one name of `USING`.
pub(super) struct KeyPair {
    pub left: Attribute,
    pub right: Attribute,
}

impl Analyzer {
    pub(super) fn join(
        &mut self,
        left: Relation,
        kind: JoinType,
        right: Relation,
        constraint: &Constraint,
    ) -> Result<Relation> {
        let both = [&left.columns[..], &right.columns].concat();
        let names = match constraint {
            Constraint::Using(names) => names.clone(),
            Constraint::Natural => left
                .names()
                .into_iter()
                .filter(|name| right.shown().any(|column| column.is_named(name)))
                .collect(),
            _ => Vec::new(),
        };
        let mut keys = Vec::new();
        for name in &names {
            keys.push(KeyPair {
                left: left.find(name)?.clone(),
                right: right.find(name)?.clone(),
            });
        }

        let mut condition = match constraint {
            Constraint::On(condition) => {
                let condition = self.expr(condition, &Scope::of(&both))?;
                let condition = refuse_aggregates(condition, "a join's condition")?;
                Some(condition.boolean()?.expr)
            }
            _ => self.keys_are_equal(&keys)?,
        };
        if condition.is_none() && kind != JoinType::Inner {
            condition = Some(Typed::literal(true).expr);
        }

        let columns = match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => left.columns,
            JoinType::RightSemi | JoinType::RightAnti => right.columns,
            _ => both,
        };
        let join = Join::try_new(
            left.plan,
            right.plan,
            Vec::new(),
            condition,
            kind,
            JoinConstraint::On,
            NullEquality::NullEqualsNothing,
            false,
        );
        let joined = Relation {
            plan: Arc::new(LogicalPlan::Join(join.planned()?)),
            columns,
        };
        self.merge_keys(joined, kind, keys)
    }

    /// The condition that both sides agree on all `keys`, or `None` if there is no key.
    fn keys_are_equal(&self, keys: &[KeyPair]) -> Result<Option<Expr>> {
        let mut equalities = Vec::new();
        for KeyPair { left, right } in keys {
            equalities.push(
                self.compare(left.value(), Operator::Eq, right.value())?
                    .expr,
            );
        }
        Ok(equalities.into_iter().reduce(Expr::and))
    }

    /// Shows one column for each pair of `keys`, before all others. The pair's own columns can
    /// still be named with their tables.
    pub(super) fn merge_keys(
        &mut self,
        mut joined: Relation,
        kind: JoinType,
        keys: Vec<KeyPair>,
    ) -> Result<Relation> {
        let mut merged = Vec::new();
        for KeyPair { left, right } in keys {
            let mut shown = match kind {
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => right.clone(),
                JoinType::Full => {
                    let either = Typed::coalesce(vec![left.value(), right.value()])?;
                    let values = vec![(left.name.clone(), either)];
                    self.compute(&mut joined, values)?.remove(0)
                }
                _ => left.clone(),
            };
            shown.qualifiers.clear();
            merged.push(shown);

            for column in &mut joined.columns {
                let is_key = [&left, &right]
                    .iter()
                    .any(|key| key.column == column.column && key.folded == column.folded);
                if is_key {
                    column.visibility = Visibility::ByTable;
                }
            }
        }
        joined.columns.splice(..0, merged);
        Ok(joined)
    }
}

/// DataFusion's name for a DataFrame's kind of join.
pub(super) fn join_type(kind: plan::Join) -> JoinType {
    match kind {
        plan::Join::Inner => JoinType::Inner,
        plan::Join::Left => JoinType::Left,
        plan::Join::Right => JoinType::Right,
        plan::Join::Full => JoinType::Full,
        plan::Join::Semi => JoinType::LeftSemi,
        plan::Join::Anti => JoinType::LeftAnti,
    }
}
