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

type Expr = Arc<dyn PhysicalExpr>;

/// Functions that take any value.
const HARMLESS: [&str; 8] = ["field_", "substr", "year", "month", "lower", "upper", "contains", "starts_with"];

/// A `CASE` that computes the same, if `expr` needs one.
pub(super) fn guarded(expr: &Expr) -> Result<Option<Expr>> {
    let Some(both) = expr.downcast_ref::<BinaryExpr>().filter(|both| matches!(both.op(), Operator::And | Operator::Or))
    else {
        return Ok(None);
    };
    let may_fail = |call: &ScalarFunctionExpr| !HARMLESS.iter().any(|start| call.name().starts_with(start));
    let is_chain = |inner: &Expr| inner.downcast_ref::<BinaryExpr>().is_some_and(|inner| inner.op() == both.op());
    if !both.right().exists(|inner| Ok(inner.downcast_ref().is_some_and(may_fail)))? {
        return Ok(None);
    } else if let Some(inner) = both.right().downcast_ref::<BinaryExpr>().filter(|_| is_chain(both.right())) {
        // The right side is written twice below, so a chain must lean left.
        let first = Arc::new(BinaryExpr::new(both.left().clone(), *both.op(), inner.left().clone()));
        return Ok(Some(Arc::new(BinaryExpr::new(first, *both.op(), inner.right().clone()))));
    }
    let (decisive, right) = (*both.op() == Operator::Or, both.right().clone());
    let beside_null = CaseExpr::try_new(
        Some(right.clone()),
        vec![(lit(decisive), lit(decisive))],
        Some(lit(ScalarValue::Boolean(None))),
    )?;
    let branches = vec![(lit(decisive), lit(decisive)), (lit(!decisive), right)];
    Ok(Some(Arc::new(CaseExpr::try_new(Some(both.left().clone()), branches, Some(Arc::new(beside_null)))?)))
}
