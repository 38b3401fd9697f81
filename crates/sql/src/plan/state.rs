//! How DataFusion is set up: for plans in which every node has one partition.

use std::sync::{Arc, LazyLock};

use datafusion::{
    common::config::ConfigOptions,
    execution::{FunctionRegistry, SessionState, SessionStateBuilder},
    optimizer::Optimizer,
    physical_optimizer::{PhysicalOptimizerRule, optimizer::PhysicalOptimizer},
};

use super::{
    amended::amend, concat::UnionToConcat, filters, null_safe_keys, spanning_keys, step::PlanSteps,
};
use crate::{library, semantics};

/// DataFusion's settings that are set here, without their common prefix.
const SETTINGS: [(&str, &str); 10] = [
    // Only the resolver knows which columns can hold no null, and it does not say.
    ("execution.skip_physical_aggregate_schema_check", "true"),
    ("optimizer.enable_leaf_expression_pushdown", "false"),
    ("execution.time_zone", "+00:00"),
    ("execution.target_partitions", "1"),
    ("execution.enable_file_stream_work_stealing", "false"),
    ("optimizer.enable_round_robin_repartition", "false"),
    // These filters wait for sibling partitions. Only `set` reaches the three flags beneath this
    // one.
    ("optimizer.enable_dynamic_filter_pushdown", "false"),
    (
        "optimizer.enable_physical_uncorrelated_scalar_subquery",
        "true",
    ),
    ("optimizer.prefer_hash_join", "true"),
    ("catalog.create_default_catalog_and_schema", "false"),
];

/// The rules that are sound before the plan is cut into stages. Those that fuse aggregates or push
/// limits into operators run on each stage instead.
const PHYSICAL_RULES: [&str; 7] = [
    "OutputRequirements",
    "EliminateConstantJoin",
    "join_selection",
    "EnsureRequirements",
    "OptimizeAggregateOrder",
    "ProjectionPushdown",
    "SanityCheckPlan",
];

/// DataFusion's settings, rules and functions. They are the same in every process, so a task needs
/// none of them sent.
pub(crate) static STATE: LazyLock<SessionState> = LazyLock::new(new_state);

fn new_state() -> SessionState {
    let mut options = ConfigOptions::new();
    for (key, value) in SETTINGS {
        options
            .set(&format!("datafusion.{key}"), value)
            .expect("DataFusion has this setting");
    }
    let mut physical: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> =
        vec![Arc::new(UnionToConcat)];
    physical.extend(
        PhysicalOptimizer::new()
            .rules
            .into_iter()
            .filter(|rule| PHYSICAL_RULES.contains(&rule.name())),
    );

    let mut logical = Optimizer::new().rules;
    amend(
        &mut logical,
        "eliminate_outer_join",
        filters::unless_filter_must_stay,
    );
    amend(
        &mut logical,
        "push_down_filter",
        filters::unless_filter_must_stay,
    );
    amend(
        &mut logical,
        "extract_equijoin_predicate",
        null_safe_keys::plain_keys_only,
    );
    amend(
        &mut logical,
        "eliminate_cross_join",
        spanning_keys::keeping_all_keys,
    );

    let mut state = SessionStateBuilder::new()
        .with_config(options.into())
        .with_default_features()
        .with_query_planner(Arc::new(PlanSteps))
        .with_optimizer_rules(logical)
        .with_physical_optimizer_rules(physical)
        .build();
    for function in library::borrowed() {
        state
            .register_udf(function)
            .expect("a session takes any function");
    }
    for function in [
        semantics::checked_sum(),
        semantics::nested_extreme(false),
        semantics::nested_extreme(true),
    ] {
        state
            .register_udaf(function)
            .expect("a session takes any function");
    }
    for function in semantics::ValueWindowFunction::all() {
        state
            .register_udwf(function)
            .expect("a session takes any function");
    }
    state
}
