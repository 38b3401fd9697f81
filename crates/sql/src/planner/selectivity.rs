//! The share of rows that a condition keeps.

use datafusion_common::ScalarValue;
use datafusion_expr::Operator::{self, *};
use fatwood_execution::{integers, is_integer};
use fatwood_functions::expr::{Expr, Operation};

use super::node::Values;

/// The share of rows that a condition keeps, if nothing is known of it.
pub(super) const GUESSED_SHARE: f64 = 0.5;

/// The share of rows that an equality or a pattern keeps, on a column whose values are unknown.
const RARE: f64 = 0.1;

/// The share of rows that `condition` keeps. It also narrows `columns` to the values that pass, so
/// that two bounds on one column make a range.
pub(super) fn narrow(condition: &Expr, columns: &mut [Values]) -> f64 {
    let negate_if = |is_negated: bool, share: f64| if is_negated { 1.0 - share } else { share };
    match condition.as_application() {
        Some((Operation::Binary(operator), [left, right])) => match operator {
            And => narrow(left, columns) * narrow(right, columns),
            Or => {
                let fails_left = 1.0 - narrow(left, &mut columns.to_vec());
                let fails_right = 1.0 - narrow(right, &mut columns.to_vec());
                1.0 - fails_left * fails_right
            }
            Eq => one_of(left, 1, columns),
            NotEq => 1.0 - one_of(left, 1, &mut columns.to_vec()),
            _ => bounded(left, *operator, right, columns).unwrap_or(GUESSED_SHARE),
        },
        Some((Operation::InList { is_negated }, [value, list @ ..])) => negate_if(
            *is_negated,
            one_of(value, list.len(), &mut columns.to_vec()),
        ),
        Some((Operation::Like { is_negated, .. }, _)) => negate_if(*is_negated, RARE),
        Some((Operation::Not, [opposite])) => 1.0 - narrow(opposite, &mut columns.to_vec()),
        Some((Operation::IsNull, _)) => RARE,
        Some((Operation::IsNotNull, _)) => 1.0 - RARE,
        _ => GUESSED_SHARE,
    }
}

/// The share of rows in which `value` equals one of `choices` constants. If `value` is a column,
/// that is narrowed.
fn one_of(value: &Expr, choices: usize, columns: &mut [Values]) -> f64 {
    let Some(column) = value.as_column() else {
        return (choices as f64 * RARE).min(GUESSED_SHARE);
    };
    let values = &mut columns[column];
    let share = match values.range {
        Some(_) => (choices as f64 / values.distinct).min(1.0),
        None => (choices as f64 * RARE.max(1.0 / values.distinct)).min(GUESSED_SHARE),
    };
    values.distinct = values.distinct.min(choices as f64);
    share
}

/// The share of rows that pass a comparison of a column with a constant, if the column's range is
/// known. That range is narrowed.
fn bounded(left: &Expr, operator: Operator, right: &Expr, columns: &mut [Values]) -> Option<f64> {
    let values = &mut columns[left.as_column()?];
    let bound = number(right.as_literal()?)?;
    let (min, max) = values.range?;
    let (new_min, new_max) = match operator {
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

/// An integer or a decimal as a float. A decimal counts in units of its last digit.
fn number(value: &ScalarValue) -> Option<f64> {
    match value {
        ScalarValue::Decimal128(digits, ..) => digits.map(|digits| digits as f64),
        _ if value.is_null() || !is_integer(&value.data_type()) => None,
        _ => Some(integers(&value.to_array().ok()?, |values| values[0] as f64)),
    }
}
