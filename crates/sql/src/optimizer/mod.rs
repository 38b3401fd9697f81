//! Rewrites a resolved logical plan into one that gives the same rows more cheaply, and that has only
//! such subqueries as the planner can take. Most of the rules are DataFusion's.

mod amended;
mod decorrelate;
mod deep_calls;
mod display;
mod draws;
mod filters;
mod null_safe_keys;
mod rules;
mod spanning_keys;
mod tree;

use std::borrow::Cow;

use datafusion_expr::LogicalPlan;
pub(crate) use display::readable;
pub(crate) use draws::has_draws;
use fatwood_functions::error::Translate;

use crate::{Error, Result};

pub(crate) fn optimize(plan: &LogicalPlan) -> Result<LogicalPlan> {
    let mut written = draws::drawn_once(plan).planned()?;
    if decorrelate::has_unusual_subquery(&written) {
        written = Cow::Owned(decorrelate::decorrelate(written.into_owned()).planned()?);
    }

    // Where DataFusion's own rules can take a subquery, they give the better plan.
    let first_attempt = rules::apply(written.as_ref().clone());
    let optimised = if decorrelate::is_needed(first_attempt.as_ref().unwrap_or(&written)) {
        let decorrelated = decorrelate::decorrelate(written.into_owned()).planned()?;
        rules::apply(decorrelated).planned()?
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
    null_safe_keys::extract(optimised).planned()
}
