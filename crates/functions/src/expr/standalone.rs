//! Expressions outside a plan: constants, the bodies of lambdas, and the conditions of scans.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{Schema, SchemaRef},
};
use datafusion_common::{DFSchema, Result as Computed, ScalarValue, not_impl_err};
use datafusion_expr::{Expr as Logical, simplify::SimplifyContext};
use datafusion_optimizer::simplify_expressions::ExprSimplifier;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{BoundExpr, Expr, Lowering};
use crate::{Result, error::Translate};

/// An expression that is evaluated by itself, and bound again wherever it is sent.
#[derive(Clone)]
pub struct StandaloneExpr {
    expr: Expr,
    schema: SchemaRef,
    bound: BoundExpr,
}

impl StandaloneExpr {
    pub fn new(expr: Expr, schema: SchemaRef) -> Computed<Self> {
        let bound = expr.bind_untraced(&schema, 0)?;
        Ok(Self {
            expr,
            schema,
            bound,
        })
    }

    /// An expression that does not look for [repeats](super::repeats) among its rows.
    pub(super) fn for_each_row(expr: Expr, schema: SchemaRef) -> Computed<Self> {
        let bound = expr.bind_for_each_row(&schema)?;
        Ok(Self {
            expr,
            schema,
            bound,
        })
    }

    /// Coerces, simplifies and lowers a logical expression, as a plan would.
    pub fn compile(expr: Logical, schema: SchemaRef) -> Computed<Self> {
        let names = Arc::new(DFSchema::try_from(schema.clone())?);
        let context = SimplifyContext::builder()
            .with_schema(names.clone())
            .build();
        let simplifier = ExprSimplifier::new(context);
        let simplified = simplifier.simplify(simplifier.coerce(expr, &names)?)?;

        let mut lowering = Lowering {
            names: &names,
            schema: &schema,
            subquery: &mut |_| not_impl_err!("a subquery in this place"),
        };
        let expr = lowering.lower(&simplified)?;
        Self::new(expr, schema)
    }

    /// The expression's values for the rows of `inputs`. Without inputs there is one row.
    pub fn evaluate(&self, inputs: Vec<ArrayRef>) -> Computed<ArrayRef> {
        let rows = inputs.first().map_or(1, |input| input.len());
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), inputs, &options)?;
        self.bound.evaluate(&batch)?.into_array(rows)
    }
}

/// The value of `expr` as a literal if it uses no column, and else `expr` itself. It is an error if
/// computing the value fails.
pub fn fold_constant(expr: Logical) -> Result<Logical> {
    if expr.as_literal().is_some() || expr.any_column_refs() || expr.contains_outer() {
        return Ok(expr);
    }
    Ok(Logical::Literal(constant_value(expr).planned()?, None))
}

/// Computes an expression that uses no column.
pub fn constant_value(expr: Logical) -> Computed<ScalarValue> {
    if let Logical::Literal(value, _) = expr {
        return Ok(value);
    }
    let constant = StandaloneExpr::compile(expr, Arc::new(Schema::empty()))?;
    ScalarValue::try_from_array(&constant.evaluate(Vec::new())?, 0)
}

impl Serialize for StandaloneExpr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.expr, &self.schema).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StandaloneExpr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (expr, schema) = Deserialize::deserialize(deserializer)?;
        Self::new(expr, schema).map_err(de::Error::custom)
    }
}
