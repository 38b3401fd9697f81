//! Joins.

use std::sync::Arc;

use datafusion::{
    common::{JoinType, NullEquality},
    logical_expr::{Join, JoinConstraint, LogicalPlan, Operator},
};

use super::{Attribute, Relation, Resolver, Scope, group::refuse_aggregates, relation::Reach};
use crate::{Result, error::Translate, semantics::Typed, syntax::ast};

#[derive(Clone)]
pub(crate) enum Constraint {
    None,
    On(Box<ast::Expr>),
    /// Columns of both sides, each of which the result shows once, first.
    Using(Vec<String>),
    Natural,
}

impl Resolver {
    pub fn join(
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
        let keys = names
            .iter()
            .map(|name| Ok([left.find(name)?.clone(), right.find(name)?.clone()]))
            .collect::<Result<Vec<_>>>()?;
        let condition = match constraint {
            Constraint::On(condition) => Some(
                self.expr(condition, &Scope::of(&both))
                    .and_then(|condition| refuse_aggregates(condition, "a join's condition"))?
                    .boolean()?
                    .expr,
            ),
            _ => keys
                .iter()
                .map(|[a, b]| Ok(self.compare(a.value(), Operator::Eq, b.value())?.expr))
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .reduce(|all, equal| all.and(equal)),
        };
        let condition = condition.or((kind != JoinType::Inner).then(|| Typed::literal(true).expr));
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
        self.merge(
            Relation {
                plan: Arc::new(LogicalPlan::Join(join.planned()?)),
                columns,
            },
            kind,
            keys,
        )
    }

    fn merge(
        &mut self,
        mut joined: Relation,
        kind: JoinType,
        keys: Vec<[Attribute; 2]>,
    ) -> Result<Relation> {
        let mut merged = Vec::new();
        for [left, right] in keys {
            merged.push(match kind {
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => right.clone(),
                JoinType::Full => self
                    .compute(
                        &mut joined,
                        vec![(
                            left.name.clone(),
                            Typed::coalesce(vec![left.value(), right.value()])?,
                        )],
                    )?
                    .remove(0),
                _ => left.clone(),
            });
            let is_key = |column: &&mut Attribute| {
                [&left, &right]
                    .iter()
                    .any(|key| key.column == column.column && key.folded == column.folded)
            };
            joined
                .columns
                .iter_mut()
                .filter(is_key)
                .for_each(|column| column.reach = Reach::ByTable);
        }
        merged
            .iter_mut()
            .for_each(|column| column.qualifiers.clear());
        joined.columns.splice(..0, merged);
        Ok(joined)
    }
}
