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

/// Of an equality or a pattern, on a column whose values are unknown.
const RARE: f64 = 0.1;

/// It also narrows `columns` to the values that pass, so that two bounds on one column make a
/// range.
pub(super) fn narrow(condition: &Expr, columns: &mut [Values]) -> f64 {
    let unless = |is_negated: bool, share: f64| if is_negated { 1.0 - share } else { share };
    if let Some(both) = condition.downcast_ref::<BinaryExpr>() {
        match both.op() {
            And => narrow(both.left(), columns) * narrow(both.right(), columns),
            Or => {
                1.0 - [both.left(), both.right()]
                    .map(|part| 1.0 - narrow(part, &mut columns.to_vec()))
                    .iter()
                    .product::<f64>()
            }
            Eq => one_of(both.left(), 1, columns),
            NotEq => 1.0 - one_of(both.left(), 1, &mut columns.to_vec()),
            _ => bounded(both, columns).unwrap_or(GUESSED_SHARE),
        }
    } else if let Some(list) = condition.downcast_ref::<InListExpr>() {
        unless(
            list.negated(),
            one_of(list.expr(), list.len(), &mut columns.to_vec()),
        )
    } else if let Some(like) = condition.downcast_ref::<LikeExpr>() {
        unless(like.negated(), RARE)
    } else if let Some(not) = condition.downcast_ref::<NotExpr>() {
        1.0 - narrow(not.arg(), &mut columns.to_vec())
    } else if condition.is::<IsNullExpr>() || condition.is::<IsNotNullExpr>() {
        unless(condition.is::<IsNotNullExpr>(), RARE)
    } else {
        GUESSED_SHARE
    }
}

fn one_of(value: &Expr, choices: usize, columns: &mut [Values]) -> f64 {
    let Some(values) = value
        .downcast_ref::<Column>()
        .map(|column| &mut columns[column.index()])
    else {
        return (choices as f64 * RARE).min(GUESSED_SHARE);
    };
    let share = match values.range {
        Some(_) => (choices as f64 / values.distinct).min(1.0),
        None => (choices as f64 * RARE.max(1.0 / values.distinct)).min(GUESSED_SHARE),
    };
    values.distinct = values.distinct.min(choices as f64);
    share
}

/// For a column that is compared with a constant.
fn bounded(both: &BinaryExpr, columns: &mut [Values]) -> Option<f64> {
    let values = &mut columns[both.left().downcast_ref::<Column>()?.index()];
    let bound = number(both.right().downcast_ref::<Literal>()?.value())?;
    let (min, max) = values.range?;
    let (least, most) = match both.op() {
        Lt => (min, max.min(bound - 1.0)),
        LtEq => (min, max.min(bound)),
        Gt => (min.max(bound + 1.0), max),
        GtEq => (min.max(bound), max),
        _ => return None,
    };
    let share = (most - least + 1.0).max(1.0) / (max - min + 1.0).max(1.0);
    (values.range, values.distinct) = (Some((least, most)), (values.distinct * share).max(1.0));
    Some(share)
}
