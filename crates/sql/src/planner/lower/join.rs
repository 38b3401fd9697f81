//! Joins.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::{JoinType, NullEquality, Result};
use datafusion_expr as logical;
use fatwood_execution::plan::{Join, JoinKind, Operator, Source};
use fatwood_functions::expr::{Expr, Operation};

use super::{
    Lowerer, Order, Scope,
    expanding::{with_expansions, without},
    named, not_in, read, types_of,
};
use crate::planner::node::{Kind, Node};

/// What a pair of rows must meet. Each field is that of a [`Join`].
#[derive(Clone)]
pub(super) struct Condition {
    pub keys: [Vec<Expr>; 2],
    pub nulls_match: bool,
    pub filter: Option<Expr>,
}

impl Lowerer {
    pub(super) fn join(&mut self, join: &logical::Join) -> Result<Node> {
        let left = self.node(&join.left, Order::Any)?;
        let earlier_uses = self.work_table_uses.len();
        let right = self.node(&join.right, Order::Any)?;
        let mut condition = self.condition(join, &left, &right)?;

        let widths = [left.width(), right.width()];
        let left = with_expansions(left, &mut condition.keys[0]);
        let right = with_expansions(right, &mut condition.keys[1]);
        let added = left.width() - widths[0];
        if added > 0 {
            let moved = |column| {
                if column < widths[0] {
                    column
                } else {
                    column + added
                }
            };
            condition.filter = condition.filter.map(|filter| filter.renumbered(moved));
        }

        if join.null_aware {
            // Several joins read the subquery of a `NOT IN`.
            let right = read(&self.add_subplan(right, earlier_uses));
            let value_count = join.null_aware_value_keys.max(1);
            let node = not_in::lower(kind(join.join_type), left, right, condition, value_count)?;
            return without(node, |column| {
                (widths[0]..widths[0] + added).contains(&column)
            });
        }

        let node = joined(kind(join.join_type), left, right, condition);
        let Kind::Operator(Operator::Join(lowered)) = &node.kind else {
            unreachable!("it is a join")
        };
        without(node.clone(), |column| match lowered.columns[column] {
            Source::Left(column) => column >= widths[0],
            Source::Right(column) => column >= widths[1],
            Source::Mark => false,
        })
    }

    fn condition(&mut self, join: &logical::Join, left: &Node, right: &Node) -> Result<Condition> {
        let left_keys = join.on.iter().map(|(key, _)| key);
        let left_keys = self.exprs(left_keys, &Scope::of(&join.left, left))?;
        let right_keys = join.on.iter().map(|(_, key)| key);
        let mut right_keys = self.exprs(right_keys, &Scope::of(&join.right, right))?;

        // Nested keys may still differ in whether their fields allow nulls.
        for (left_key, right_key) in left_keys.iter().zip(&mut right_keys) {
            let wanted = left_key.data_type(&left.schema);
            if right_key.data_type(&right.schema) != wanted {
                let cast = Operation::Cast { is_try: false };
                *right_key = Expr::apply(cast, vec![right_key.clone()], wanted);
            }
        }

        let mut filter = None;
        if let Some(written) = &join.filter {
            let names = join.left.schema().join(join.right.schema())?;
            let both = named(
                &names,
                types_of(&left.schema).chain(types_of(&right.schema)),
            );
            let scope = Scope {
                names: &names,
                schema: &both,
            };
            filter = Some(self.expr(written, &scope)?);
        }
        Ok(Condition {
            keys: [left_keys, right_keys],
            nulls_match: join.null_equality == NullEquality::NullEqualsNull,
            filter,
        })
    }
}

/// A join with all the columns that its `kind` gives.
pub(super) fn joined(kind: JoinKind, left: Node, right: Node, condition: Condition) -> Node {
    use JoinKind::*;

    let mut columns = Vec::new();
    let mut fields = Vec::new();
    if !matches!(kind, RightSemi | RightAnti | RightMark) {
        columns.extend((0..left.width()).map(Source::Left));
        fields.extend(left.schema.fields().iter().cloned());
    }
    if !matches!(kind, LeftSemi | LeftAnti | LeftMark) {
        columns.extend((0..right.width()).map(Source::Right));
        fields.extend(right.schema.fields().iter().cloned());
    }
    if matches!(kind, LeftMark | RightMark) {
        columns.push(Source::Mark);
        fields.push(Arc::new(Field::new("mark", DataType::Boolean, true)));
    }

    let join = Join {
        kind,
        keys: condition.keys,
        nulls_match: condition.nulls_match,
        filter: condition.filter,
        columns,
    };
    Kind::Operator(Operator::Join(join)).over(vec![left, right], Arc::new(Schema::new(fields)))
}

fn kind(join_type: JoinType) -> JoinKind {
    match join_type {
        JoinType::Inner => JoinKind::Inner,
        JoinType::Left => JoinKind::Left,
        JoinType::Right => JoinKind::Right,
        JoinType::Full => JoinKind::Full,
        JoinType::LeftSemi => JoinKind::LeftSemi,
        JoinType::RightSemi => JoinKind::RightSemi,
        JoinType::LeftAnti => JoinKind::LeftAnti,
        JoinType::RightAnti => JoinKind::RightAnti,
        JoinType::LeftMark => JoinKind::LeftMark,
        JoinType::RightMark => JoinKind::RightMark,
    }
}
