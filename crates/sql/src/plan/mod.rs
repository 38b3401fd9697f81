//! From a resolved plan to DataFusion's optimised and physical ones.

mod computed;
mod concat;
mod decorrelate;
mod display;
mod filters;
mod pushdown;
mod scan;
mod state;
mod step;

use std::sync::Arc;

pub(crate) use computed::{Computed, ComputedExec, ComputedTable, Range};
pub(crate) use concat::ConcatExec;
use datafusion::{
    arrow::datatypes::SchemaRef,
    common::DFSchema,
    logical_expr::{Expr, LogicalPlan, simplify::SimplifyContext},
    optimizer::simplify_expressions::ExprSimplifier,
    physical_expr::PhysicalExpr,
    physical_plan::ExecutionPlan,
};
pub(crate) use display::readable;
pub(crate) use scan::{FileTable, ScanExec, one_partition};
pub(crate) use state::STATE;
pub(crate) use step::{Pipeline, Step, StepExec, Strategy};

use crate::{Error, Result, error::Translate, resolve::Relation, run::block_on};

pub(crate) struct Plan {
    pub logical: Arc<LogicalPlan>,
    pub optimised: LogicalPlan,
    pub physical: Arc<dyn ExecutionPlan>,
    /// With the names as the user spells them.
    pub schema: SchemaRef,
}

impl Plan {
    /// `rows` has been [finished](crate::resolve::Resolver::finish).
    pub fn new(rows: &Relation) -> Result<Self> {
        // Where DataFusion's own rules can take a subquery, they give the better plan.
        let optimised = match STATE.optimize(&rows.plan) {
            first if first.as_ref().map_or_else(|_| decorrelate::is_needed(&rows.plan), decorrelate::is_needed) => {
                decorrelate::decorrelate((*rows.plan).clone()).and_then(|plan| STATE.optimize(&plan)).planned()?
            }
            first => first.planned()?,
        };
        if decorrelate::is_needed(&optimised) {
            return Err(Error::Plan(
                "not supported: a subquery in this place; move it from a join's ON to WHERE or the select list".into(),
            ));
        }
        let physical = block_on(STATE.query_planner().create_physical_plan(&optimised, &*STATE)).planned()?;
        Ok(Self { logical: rows.plan.clone(), optimised, physical, schema: rows.schema() })
    }
}

/// An expression on its own, as a plan would run it.
pub(crate) fn compile_expression(expr: Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    STATE.create_physical_expr(simplified(expr, schema)?, schema).planned()
}

/// Its value if it uses no column, and an error if computing that fails.
pub(crate) fn fold_constant(expr: Expr) -> Result<Expr> {
    if expr.as_literal().is_some() || expr.any_column_refs() || expr.contains_outer() {
        return Ok(expr);
    }
    let one_row = crate::run::one_row();
    let value = compile_expression(expr, &DFSchema::empty())?.evaluate(&one_row).and_then(|value| value.into_array(1));
    Ok(Expr::Literal(
        value.and_then(|value| datafusion::common::ScalarValue::try_from_array(&value, 0)).planned()?,
        None,
    ))
}

fn simplified(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build());
    simplifier.coerce(expr, schema).and_then(|expr| simplifier.simplify(expr)).planned()
}
