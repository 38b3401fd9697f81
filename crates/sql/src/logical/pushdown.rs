//! The part of a filter that formats understand.

use datafusion_expr::{BinaryExpr, Expr, Operator, expr::InList};
use fatwood_formats::{Comparison, Predicate, Value};

/// A predicate that every row passing `filter` also passes. `stored_name` undoes the folding of a
/// column's name.
pub(super) fn to_predicate(
    filter: &Expr,
    stored_name: &dyn Fn(&str) -> Option<String>,
) -> Option<Predicate> {
    let column = |expr: &Expr| stored_name(&expr.try_as_col()?.name);
    let value = |expr: &Expr| Value::from_array(&expr.as_literal()?.to_array().ok()?, 0);
    let part = |expr: &Expr| to_predicate(expr, stored_name);
    match filter {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::And,
            right,
        }) => {
            let parts: Vec<Predicate> = part(left).into_iter().chain(part(right)).collect();
            (!parts.is_empty()).then_some(Predicate::And(parts))
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Or,
            right,
        }) => Some(Predicate::Or(vec![part(left)?, part(right)?])),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let compare =
                |name, op, other| Some(Predicate::Compare(name, comparison(op)?, value(other)?));
            match column(left) {
                Some(name) => compare(name, *op, right),
                None => compare(column(right)?, op.swap()?, left),
            }
        }
        Expr::InList(InList {
            expr,
            list,
            negated: false,
        }) => Some(Predicate::In(
            column(expr)?,
            list.iter().map(value).collect::<Option<_>>()?,
        )),
        Expr::IsNull(expr) => column(expr).map(Predicate::IsNull),
        _ => None,
    }
}

fn comparison(operator: Operator) -> Option<Comparison> {
    Some(match operator {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}
