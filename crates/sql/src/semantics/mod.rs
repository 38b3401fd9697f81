//! Where we follow Spark 4 and DataFusion does not.

mod division;
mod fields;
mod floats;
mod overflow;
mod sum;

use std::sync::Arc;

use datafusion::{
    logical_expr::{ScalarUDF, planner::ExprPlanner},
    optimizer::{Analyzer, AnalyzerRule},
};
pub(crate) use sum::checked_sum;

/// They come before DataFusion's own.
pub(crate) fn planners() -> Vec<Arc<dyn ExprPlanner>> {
    vec![Arc::new(division::PlanDivision), Arc::new(fields::FieldsIgnoreCase)]
}

/// DataFusion's rules, whose last one settles the types, between ours.
pub(crate) fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(floats::FloatsWin));
    rules.push(Arc::new(overflow::CheckOverflow));
    rules
}

/// The functions that our rules call. Tasks look them up by name.
pub(crate) fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    division::functions().chain(overflow::functions())
}
