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

/// Whether `expr` may be evaluated on rows that it was not meant for.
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

/// An expression that computes the same as `expr`, if that is an `AND` or an `OR` whose right side
/// may fail. It is a `CASE`, or a regrouped chain that is to be guarded in its turn.
pub(super) fn guarded(expr: &Expr) -> Result<Option<Expr>> {
    let Some(binary) = expr
        .downcast_ref::<BinaryExpr>()
        .filter(|binary| matches!(binary.op(), Operator::And | Operator::Or))
    else {
        return Ok(None);
    };
    let operator = *binary.op();
    let left = binary.left();
    let right = binary.right();
    if is_harmless(right) {
        return Ok(None);
    }

    // The `CASE` has the right side twice, so a chain must lean left.
    if let Some(chain) = right.downcast_ref::<BinaryExpr>()
        && *chain.op() == operator
    {
        let first = Arc::new(BinaryExpr::new(
            left.clone(),
            operator,
            chain.left().clone(),
        ));
        let regrouped = BinaryExpr::new(first, operator, chain.right().clone());
        return Ok(Some(Arc::new(regrouped)));
    }
    let case = as_case(operator == Operator::Or, left.clone(), right.clone())?;
    Ok(Some(Arc::new(case)))
}

/// If `case` stands for an `AND` or an `OR`: the value of the left side that decides the result,
/// and the two sides.
#[cfg(feature = "codegen")]
pub(crate) fn unguarded(case: &CaseExpr) -> Option<(bool, &Expr, &Expr)> {
    let (left, [(first, _), (_, right)]) = (case.expr()?, case.when_then_expr()) else {
        return None;
    };
    let decisive = **first == *lit(true);
    (as_case(decisive, left.clone(), right.clone()).ok()? == *case)
        .then_some((decisive, left, right))
}

/// `left OR right` if `decisive` is true, and else `left AND right`, as a `CASE` that skips `right`
/// where `left` is `decisive`.
fn as_case(decisive: bool, left: Expr, right: Expr) -> Result<CaseExpr> {
    let beside_null = CaseExpr::try_new(
        Some(right.clone()),
        vec![(lit(decisive), lit(decisive))],
        Some(lit(ScalarValue::Boolean(None))),
    )?;
    let branches = vec![(lit(decisive), lit(decisive)), (lit(!decisive), right)];
    CaseExpr::try_new(Some(left), branches, Some(Arc::new(beside_null)))
}
