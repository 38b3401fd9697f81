//! One of DataFusion's optimiser rules, with a step of ours around it.

use std::sync::Arc;

use datafusion_common::{Result, tree_node::Transformed};
use datafusion_expr::LogicalPlan;
use datafusion_optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

pub(super) type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// Runs in the place of the rule that it is given, and decides whether and how to call that.
type Amendment = fn(&Rule, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

/// A rule that keeps its name and order, and runs through its amendment.
#[derive(Debug)]
struct AmendedRule {
    rule: Rule,
    amendment: Amendment,
}

/// Puts `amendment` around the rule called `name`.
pub(super) fn amend(rules: &mut [Rule], name: &str, amendment: Amendment) {
    let rule = rules
        .iter_mut()
        .find(|rule| rule.name() == name)
        .expect("DataFusion has this rule");
    *rule = Arc::new(AmendedRule {
        rule: rule.clone(),
        amendment,
    });
}

impl OptimizerRule for AmendedRule {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        (self.amendment)(&self.rule, plan, config)
    }
}
