//! `<=>` becomes the key of a hash join only once all other rules have run.
//!
//! One flag says for all the keys of a join whether their nulls match. DataFusion's rules move keys
//! between joins and add more to them without regard to that flag, which would turn `=` into `<=>`,
//! or the other way round.

use datafusion_common::{NullEquality, Result, tree_node::Transformed};
use datafusion_expr::LogicalPlan;
use datafusion_optimizer::{
    OptimizerConfig, OptimizerContext, OptimizerRule,
    extract_equijoin_predicate::ExtractEquijoinPredicate,
};

use super::amended::Rule;

/// Lets `rule`, which finds a join's keys, take only those that are compared with `=`.
pub(super) fn plain_keys_only(
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    // The join of an `INTERSECT` or an `EXCEPT` matches nulls from the start.
    if !matches!(plan, LogicalPlan::Join(_)) || matches_nulls(&plan) {
        return Ok(Transformed::no(plan));
    }
    let rewritten = rule.rewrite(plan.clone(), config)?;
    Ok(if matches_nulls(&rewritten.data) {
        Transformed::no(plan)
    } else {
        rewritten
    })
}

/// Finds the keys of each join that has none yet, `<=>` included. The `plan` has been optimised.
pub(super) fn extract(plan: LogicalPlan) -> Result<LogicalPlan> {
    let config = OptimizerContext::new();
    let extracted = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Join(join) if join.on.is_empty() => {
            ExtractEquijoinPredicate.rewrite(node, &config)
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(extracted?.data)
}

fn matches_nulls(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull)
}
