//! `IN` and `NOT IN` where a null makes the answer unknown, as three ordinary joins.
//!
//! An outer row is *in* the subquery if some row of that has equal values. Otherwise the answer is
//! unknown if some row might have, but for a null. That null is in the subquery's row or in the outer
//! one, and each case is a join of its own. Only rows with a null take part in those two, so both are
//! cheap, and all three can be shuffled and spilled like any other join.

use std::{mem, sync::Arc};

use arrow::datatypes::{DataType::Boolean, Field, Schema};
use datafusion_common::{Result, ScalarValue, not_impl_err};
use datafusion_expr::Operator::{Eq, IsDistinctFrom, Or};
use fatwood_execution::plan::{Aggregate, JoinKind, Mode, Operator};
use fatwood_functions::expr::{Expr, Operation};

use super::{
    join::{Condition, joined},
    select::projected,
};
use crate::planner::node::{Kind, Node, filtered};

/// Joins the `outer` rows to a `subquery` that can be read several times.
///
/// The first `value_count` keys of `condition` are the values that are tested. The rest of it picks
/// the subquery's rows for each outer row.
pub(super) fn lower(
    kind: JoinKind,
    outer: Node,
    subquery: Node,
    condition: Condition,
    value_count: usize,
) -> Result<Node> {
    if !matches!(kind, JoinKind::LeftAnti | JoinKind::LeftMark)
        || condition.keys[0].len() < value_count
    {
        return not_impl_err!("NOT IN with a subquery of this shape");
    }
    let width = outer.width();
    let [outer_values, inner_values] = condition.keys.each_ref().map(|keys| &keys[..value_count]);

    let mut maybe_equal = Condition {
        keys: condition
            .keys
            .each_ref()
            .map(|keys| keys[value_count..].to_vec()),
        ..condition.clone()
    };
    if value_count > 1 {
        // Beside the null, a tuple has other values, which must not differ.
        let pairs = outer_values.iter().zip(inner_values);
        let tests = pairs.map(|(a, b)| may_equal(a.clone(), b.renumbered(|column| width + column)));
        maybe_equal.filter = Expr::all(tests.chain(maybe_equal.filter.take()));
    }

    let rows_with_null = filtered(subquery.clone(), has_null(inner_values));
    let for_inner_null = without_repeats(rows_with_null, maybe_equal.clone());

    maybe_equal.keys[0].push(has_null(outer_values));
    maybe_equal.keys[1].push(Expr::literal(true));
    let for_outer_null = without_repeats(subquery.clone(), maybe_equal);

    let mut rows = joined(kind, outer, subquery, condition.clone());
    let with_mark = rows.schema.clone();
    for (side, mut condition) in [for_inner_null, for_outer_null] {
        // The marks so far stand between the columns of the two sides.
        let marks = rows.width() - width;
        let moved = |column| {
            if column < width {
                column
            } else {
                column + marks
            }
        };
        condition.filter = condition.filter.map(|filter| filter.renumbered(moved));
        rows = joined(kind, rows, side, condition);
    }
    if kind == JoinKind::LeftAnti {
        return Ok(rows);
    }

    let mut values: Vec<Expr> = (0..width).map(Expr::Column).collect();
    values.push(three_valued(width));
    projected(rows, values, with_mark)
}

/// The right side of a join that asks only whether a partner exists, with the condition for it. If
/// that has nothing but keys, one row for each key is enough.
fn without_repeats(rows: Node, mut condition: Condition) -> (Node, Condition) {
    if condition.filter.is_some() {
        return (rows, condition);
    }
    let columns = (0..condition.keys[1].len()).map(Expr::Column).collect();
    let mut keys = mem::replace(&mut condition.keys[1], columns);
    if keys.is_empty() {
        // Without any key, an aggregate would give a row even of no rows.
        keys.push(Expr::literal(true));
    }

    let fields = keys
        .iter()
        .map(|key| Field::new("key", key.data_type(&rows.schema), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let distinct = Operator::Aggregate(Aggregate {
        mode: Mode::Complete,
        keys,
        sets: Vec::new(),
        calls: Vec::new(),
    });
    (Kind::Operator(distinct).over(vec![rows], schema), condition)
}

/// Whether any of `values` is null.
fn has_null(values: &[Expr]) -> Expr {
    values
        .iter()
        .map(|value| Expr::apply(Operation::IsNull, vec![value.clone()], Boolean))
        .reduce(|a, b| Expr::condition(a, Or, b))
        .expect("a value is tested")
}

/// Whether `a = b` is true or unknown.
fn may_equal(a: Expr, b: Expr) -> Expr {
    Expr::condition(
        Expr::condition(a, Eq, b),
        IsDistinctFrom,
        Expr::literal(false),
    )
}

/// The answer of `IN`, from the marks of the three joins. The first of them is at `first_mark`.
fn three_valued(first_mark: usize) -> Expr {
    let [is_in, inner_null, outer_null] = [0, 1, 2].map(|mark| Expr::Column(first_mark + mark));
    let operands = vec![
        is_in,
        Expr::literal(true),
        Expr::condition(inner_null, Or, outer_null),
        Expr::literal(ScalarValue::Boolean(None)),
        Expr::literal(false),
    ];
    Expr::apply(Operation::Case { has_subject: false }, operands, Boolean)
}
