//! The share of rows that a condition keeps.

use datafusion::{
    logical_expr::Operator::*,
    physical_expr::expressions::{
        BinaryExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
    },
};

use super::{
    Expr,
    estimate::{GUESSED_SHARE, Values, number},
};

/// The share of rows that an equality or a pattern keeps, on a column whose values are unknown.
const RARE: f64 = 0.1;

/// The share of rows that `condition` keeps. It also narrows `columns` to the values that pass, so
/// that two bounds on one column make a range.
pub(super) fn narrow(condition: &Expr, columns: &mut [Values]) -> f64 {
    let negate_if = |is_negated: bool, share: f64| if is_negated { 1.0 - share } else { share };
    if let Some(binary) = condition.downcast_ref::<BinaryExpr>() {
        match binary.op() {
            And => narrow(binary.left(), columns) * narrow(binary.right(), columns),
            Or => {
                let fails_left = 1.0 - narrow(binary.left(), &mut columns.to_vec());
                let fails_right = 1.0 - narrow(binary.right(), &mut columns.to_vec());
                1.0 - fails_left * fails_right
            }
            Eq => one_of(binary.left(), 1, columns),
            NotEq => 1.0 - one_of(binary.left(), 1, &mut columns.to_vec()),
            _ => bounded(binary, columns).unwrap_or(GUESSED_SHARE),
        }
    } else if let Some(list) = condition.downcast_ref::<InListExpr>() {
        negate_if(
            list.negated(),
            one_of(list.expr(), list.len(), &mut columns.to_vec()),
        )
    } else if let Some(like) = condition.downcast_ref::<LikeExpr>() {
        negate_if(like.negated(), RARE)
    } else if let Some(not) = condition.downcast_ref::<NotExpr>() {
        1.0 - narrow(not.arg(), &mut columns.to_vec())
    } else if condition.is::<IsNullExpr>() || condition.is::<IsNotNullExpr>() {
        negate_if(condition.is::<IsNotNullExpr>(), RARE)
    } else {
        GUESSED_SHARE
    }
}

/// The share of rows in which `value` equals one of `choices` constants. If `value` is a column,
/// that is narrowed.
fn one_of(value: &Expr, choices: usize, columns: &mut [Values]) -> f64 {
    let Some(column) = value.downcast_ref::<Column>() else {
        return (choices as f64 * RARE).min(GUESSED_SHARE);
    };
    let values = &mut columns[column.index()];
    let share = match values.range {
        Some(_) => (choices as f64 / values.distinct).min(1.0),
        None => (choices as f64 * RARE.max(1.0 / values.distinct)).min(GUESSED_SHARE),
    };
    values.distinct = values.distinct.min(choices as f64);
    share
}

/// The share of rows that pass a comparison of a column with a constant, if the column's range is
/// known. That range is narrowed.
fn bounded(binary: &BinaryExpr, columns: &mut [Values]) -> Option<f64> {
    let values = &mut columns[binary.left().downcast_ref::<Column>()?.index()];
    let bound = number(binary.right().downcast_ref::<Literal>()?.value())?;
    let (min, max) = values.range?;
    let (new_min, new_max) = match binary.op() {
        Lt => (min, max.min(bound - 1.0)),
        LtEq => (min, max.min(bound)),
        Gt => (min.max(bound + 1.0), max),
        GtEq => (min.max(bound), max),
        _ => return None,
    };
    let share = (new_max - new_min + 1.0).max(1.0) / (max - min + 1.0).max(1.0);
    values.range = Some((new_min, new_max));
    values.distinct = (values.distinct * share).max(1.0);
    Some(share)
}
