//! How DataFusion is set up: Spark's semantics, and plans in which every node has one partition.

use std::sync::{Arc, LazyLock};

use datafusion::{
    common::config::ConfigOptions,
    execution::{FunctionRegistry, SessionState, SessionStateBuilder, SessionStateDefaults},
    physical_optimizer::{PhysicalOptimizerRule, optimizer::PhysicalOptimizer},
};

use super::concat::UnionToConcat;
use crate::semantics;

const SETTINGS: [(&str, &str); 12] = [
    ("sql_parser.enable_ident_normalization", "false"),
    ("sql_parser.parse_float_as_decimal", "true"),
    ("sql_parser.default_null_ordering", "nulls_min"),
    ("sql_parser.collect_spans", "true"),
    ("execution.time_zone", "+00:00"),
    ("execution.target_partitions", "1"),
    ("execution.enable_file_stream_work_stealing", "false"),
    ("optimizer.enable_round_robin_repartition", "false"),
    // These filters wait for sibling partitions. Only `set` reaches the three flags beneath this one.
    ("optimizer.enable_dynamic_filter_pushdown", "false"),
    ("optimizer.enable_physical_uncorrelated_scalar_subquery", "true"),
    ("optimizer.prefer_hash_join", "true"),
    ("catalog.create_default_catalog_and_schema", "false"),
];

/// The rules that are sound before the plan is cut into stages. Those that fuse aggregates or push limits into operators
/// run on each stage instead.
const PHYSICAL_RULES: [&str; 7] = [
    "OutputRequirements",
    "EliminateConstantJoin",
    "join_selection",
    "EnsureRequirements",
    "OptimizeAggregateOrder",
    "ProjectionPushdown",
    "SanityCheckPlan",
];

/// The same in every process, so a task needs none of it sent.
pub(crate) static STATE: LazyLock<SessionState> = LazyLock::new(new_state);

fn new_state() -> SessionState {
    let mut options = ConfigOptions::new();
    for (key, value) in SETTINGS {
        options.set(&format!("datafusion.{key}"), value).expect("DataFusion has this setting");
    }
    let mut rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> = vec![Arc::new(UnionToConcat)];
    rules.extend(PhysicalOptimizer::new().rules.into_iter().filter(|rule| PHYSICAL_RULES.contains(&rule.name())));
    let mut planners = semantics::planners();
    planners.extend(SessionStateDefaults::default_expr_planners());

    let mut state = SessionStateBuilder::new()
        .with_config(options.into())
        .with_default_features()
        .with_expr_planners(planners)
        .with_physical_optimizer_rules(rules)
        .with_analyzer_rules(semantics::analyzer_rules())
        .build();
    for function in semantics::functions() {
        state.register_udf(function).expect("a session takes any function");
    }
    state.register_udaf(semantics::checked_sum()).expect("a session takes any function");
    state
}
