//! From a resolved plan to DataFusion's optimised and physical ones.

mod amended;
mod computed;
mod concat;
mod decorrelate;
mod display;
mod draws;
mod expression;
mod filters;
mod null_safe_keys;
mod pushdown;
mod range;
mod scan;
mod spanning_keys;
mod state;
mod step;
mod strategy;
mod tree;

use std::{borrow::Cow, sync::Arc};

pub(crate) use computed::{Computed, ComputedExec, ComputedTable};
pub(crate) use concat::ConcatExec;
use datafusion::{
    arrow::datatypes::SchemaRef,
    logical_expr::LogicalPlan,
    physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr},
    physical_plan::{
        ExecutionPlan, PlanProperties,
        execution_plan::{Boundedness, EmissionType},
    },
};
pub(crate) use display::readable;
pub(crate) use expression::{compile_expression, fold_constant};
pub(crate) use range::Range;
pub(crate) use scan::{FileTable, PlannedFilter, ScanExec};
pub(crate) use state::STATE;
pub(crate) use step::{Pipeline, Step, StepExec};
pub(crate) use strategy::Strategy;

use crate::{Error, Result, error::Translate, resolve::Relation, run::block_on};

/// A query at each step of its planning.
pub(crate) struct Plan {
    pub logical: Arc<LogicalPlan>,
    pub optimised: LogicalPlan,
    pub physical: Arc<dyn ExecutionPlan>,
    /// The schema of the result, with the names as the user spells them.
    pub schema: SchemaRef,
}

impl Plan {
    /// Plans `rows`, which have been [finished](crate::resolve::Resolver::finish).
    pub fn new(rows: &Relation) -> Result<Self> {
        let mut written = draws::drawn_once(&rows.plan).planned()?;
        if decorrelate::has_unusual_subquery(&written) {
            written = Cow::Owned(decorrelate::decorrelate(written.into_owned()).planned()?);
        }
        // Where DataFusion's own rules can take a subquery, they give the better plan.
        let first_attempt = STATE.optimize(&written);
        let optimised = if decorrelate::is_needed(first_attempt.as_ref().unwrap_or(&written)) {
            let decorrelated = decorrelate::decorrelate(written.into_owned()).planned()?;
            STATE.optimize(&decorrelated).planned()?
        } else {
            first_attempt.planned()?
        };
        if decorrelate::is_needed(&optimised) {
            return Err(Error::Plan(
                "not supported: a subquery in this place; \
                 move it from a join's ON to WHERE or the select list"
                    .into(),
            ));
        }

        let optimised = null_safe_keys::extract(optimised).planned()?;
        let physical = block_on(
            STATE
                .query_planner()
                .create_physical_plan(&optimised, &*STATE),
        )
        .planned()?;
        Ok(Self {
            logical: rows.plan.clone(),
            optimised,
            physical,
            schema: rows.schema(),
        })
    }
}

/// The properties of a node of ours. `keys` are those whose equal values are all in the same task.
pub(crate) fn one_partition(
    properties: EquivalenceProperties,
    keys: Option<Vec<Arc<dyn PhysicalExpr>>>,
) -> Arc<PlanProperties> {
    let partitioning = keys.map_or(Partitioning::UnknownPartitioning(1), |keys| {
        Partitioning::Hash(keys, 1)
    });
    Arc::new(PlanProperties::new(
        properties,
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}
