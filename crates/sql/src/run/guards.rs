//! `AND` and `OR` leave their right side alone wherever the left one decides.
//!
//! DataFusion evaluates both on whole batches, which would fail in `n <> 0 AND 1 / n > 0`.

use std::sync::Arc;

use datafusion::{
    common::{Result, ScalarValue, tree_node::TreeNode},
    logical_expr::Operator,
    physical_expr::{
        PhysicalExpr, ScalarFunctionExpr,
        expressions::{BinaryExpr, CaseExpr, lit},
    },
};

use crate::semantics::ONE_NAN;

type Expr = Arc<dyn PhysicalExpr>;

/// Functions that take any value.
const HARMLESS: &[&str] = &[
    ONE_NAN,
    "contains",
    "lower",
    "month",
    "starts_with",
    "substr",
    "substring",
    "substring_index",
    "upper",
    "year",
];

/// Whether it may be evaluated on rows that it was not meant for.
pub(crate) fn is_harmless(expr: &Expr) -> bool {
    let picks_field = |name: &str| {
        name.strip_prefix("field_")
            .is_some_and(|rest| rest.starts_with(char::is_numeric))
    };
    let may_fail =
        |call: &ScalarFunctionExpr| !HARMLESS.contains(&call.name()) && !picks_field(call.name());
    matches!(
        expr.exists(|inner| Ok(inner.downcast_ref().is_some_and(may_fail))),
        Ok(false)
    )
}

/// A `CASE` that computes the same, if `expr` needs one.
pub(super) fn guarded(expr: &Expr) -> Result<Option<Expr>> {
    let Some(both) = expr
        .downcast_ref::<BinaryExpr>()
        .filter(|both| matches!(both.op(), Operator::And | Operator::Or))
    else {
        return Ok(None);
    };
    let is_chain = |inner: &Expr| {
        inner
            .downcast_ref::<BinaryExpr>()
            .is_some_and(|inner| inner.op() == both.op())
    };
    if is_harmless(both.right()) {
        return Ok(None);
    } else if let Some(inner) = both
        .right()
        .downcast_ref::<BinaryExpr>()
        .filter(|_| is_chain(both.right()))
    {
        // The right side is written twice below, so a chain must lean left.
        let first = Arc::new(BinaryExpr::new(
            both.left().clone(),
            *both.op(),
            inner.left().clone(),
        ));
        return Ok(Some(Arc::new(BinaryExpr::new(
            first,
            *both.op(),
            inner.right().clone(),
        ))));
    }
    Ok(Some(Arc::new(as_case(
        *both.op() == Operator::Or,
        both.left().clone(),
        both.right().clone(),
    )?)))
}

/// The value that decides it, and the two sides, if `case` stands for an `AND` or an `OR`.
#[cfg(feature = "codegen")]
pub(crate) fn unguarded(case: &CaseExpr) -> Option<(bool, &Expr, &Expr)> {
    let (left, [(first, _), (_, right)]) = (case.expr()?, case.when_then_expr()) else {
        return None;
    };
    let decisive = **first == *lit(true);
    (as_case(decisive, left.clone(), right.clone()).ok()? == *case)
        .then_some((decisive, left, right))
}

fn as_case(decisive: bool, left: Expr, right: Expr) -> Result<CaseExpr> {
    let beside_null = CaseExpr::try_new(
        Some(right.clone()),
        vec![(lit(decisive), lit(decisive))],
        Some(lit(ScalarValue::Boolean(None))),
    )?;
    let branches = vec![(lit(decisive), lit(decisive)), (lit(!decisive), right)];
    CaseExpr::try_new(Some(left), branches, Some(Arc::new(beside_null)))
}
