//! Expressions outside a plan.

use std::sync::Arc;

use datafusion::{
    common::{DFSchema, ScalarValue},
    logical_expr::{Expr, simplify::SimplifyContext},
    optimizer::simplify_expressions::ExprSimplifier,
    physical_expr::PhysicalExpr,
};

use super::STATE;
use crate::{Result, error::Translate, run::one_row};

/// An expression on its own, as a plan would run it.
pub(crate) fn compile_expression(expr: Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    STATE
        .create_physical_expr(simplified(expr, schema)?, schema)
        .planned()
}

/// The value of `expr` as a literal if it uses no column, and else `expr` itself. It is an error if
/// computing the value fails.
pub(crate) fn fold_constant(expr: Expr) -> Result<Expr> {
    if expr.as_literal().is_some() || expr.any_column_refs() || expr.contains_outer() {
        return Ok(expr);
    }
    let value = compile_expression(expr, &DFSchema::empty())?
        .evaluate(&one_row())
        .and_then(|value| value.into_array(1));
    let value = value.and_then(|array| ScalarValue::try_from_array(&array, 0));
    Ok(Expr::Literal(value.planned()?, None))
}

fn simplified(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let simplifier = ExprSimplifier::new(
        SimplifyContext::builder()
            .with_schema(Arc::new(schema.clone()))
            .build(),
    );
    simplifier
        .coerce(expr, schema)
        .and_then(|expr| simplifier.simplify(expr))
        .planned()
}
