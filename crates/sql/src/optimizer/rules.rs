//! DataFusion's rules, with our amendments and settings.

use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
use datafusion_common::{
    Result, alias::AliasGenerator, config::ConfigOptions, tree_node::Transformed,
};
use datafusion_expr::{
    LogicalPlan,
    registry::{FunctionRegistry, MemoryFunctionRegistry},
};
use datafusion_functions_aggregate::count::count_udaf;
use datafusion_optimizer::{Analyzer, Optimizer, OptimizerConfig};
use fatwood_functions::semantics::checked_sum;

use super::{
    amended::amend, deep_calls, draws, filters, null_safe_keys, spanning_keys, tree::has_node,
};

/// DataFusion's settings that are set here, without their common prefix.
const SETTINGS: [(&str, &str); 3] = [
    ("execution.time_zone", "+00:00"),
    ("optimizer.enable_leaf_expression_pushdown", "false"),
    // The planner runs such a subquery first, which is cheaper than a join.
    (
        "optimizer.enable_physical_uncorrelated_scalar_subquery",
        "true",
    ),
];

static RULES: LazyLock<Rules> = LazyLock::new(Rules::new);

/// All that is the same for every query.
struct Rules {
    optimizer: Optimizer,
    options: Arc<ConfigOptions>,
    /// The functions that rules bring into a plan.
    functions: MemoryFunctionRegistry,
}

/// What the rules see of one query.
struct Config {
    aliases: Arc<AliasGenerator>,
}

/// Applies the rules to `plan` until they change nothing more.
pub(super) fn apply(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = deep_calls::flattened(plan)?;
    let coerced = Analyzer::new().execute_and_check(plan, &RULES.options, |_, _| {})?;
    let config = Config {
        aliases: Arc::new(AliasGenerator::new()),
    };
    RULES.optimizer.optimize(coerced, &config, |_, _| {})
}

impl Rules {
    fn new() -> Self {
        let mut options = ConfigOptions::new();
        for (key, value) in SETTINGS {
            options
                .set(&format!("datafusion.{key}"), value)
                .expect("DataFusion has this setting");
        }

        let mut rules = Optimizer::new().rules;
        amend(
            &mut rules,
            "eliminate_outer_join",
            filters::unless_filter_must_stay,
        );
        amend(
            &mut rules,
            "push_down_filter",
            filters::unless_filter_must_stay,
        );
        amend(
            &mut rules,
            "extract_equijoin_predicate",
            null_safe_keys::plain_keys_only,
        );
        amend(
            &mut rules,
            "eliminate_cross_join",
            spanning_keys::keeping_all_keys,
        );
        amend(&mut rules, "push_down_limit", draws::unless_rows_must_stay);

        // It looks up every column of every step, even where there is nothing to eliminate.
        amend(&mut rules, "eliminate_join", |rule, plan, config| {
            if has_node(&plan, |node| matches!(node, LogicalPlan::Join(_))) {
                rule.rewrite(plan, config)
            } else {
                Ok(Transformed::no(plan))
            }
        });

        let mut functions = MemoryFunctionRegistry::new();
        for function in [count_udaf(), checked_sum()] {
            functions
                .register_udaf(function)
                .expect("a registry takes any function");
        }
        Self {
            optimizer: Optimizer::with_rules(rules),
            options: Arc::new(options),
            functions,
        }
    }
}

impl OptimizerConfig for Config {
    /// The analyzer has put the time in the place of `now()` already.
    fn query_execution_start_time(&self) -> Option<DateTime<Utc>> {
        None
    }

    fn alias_generator(&self) -> &Arc<AliasGenerator> {
        &self.aliases
    }

    fn options(&self) -> Arc<ConfigOptions> {
        RULES.options.clone()
    }

    fn function_registry(&self) -> Option<&dyn FunctionRegistry> {
        Some(&RULES.functions)
    }
}
