//! From a one-partition physical plan to RDD stages.
//!
//! The plan is compiled from the leaves up, into [`Fragment`]s. Where an operator needs rows from
//! other partitions, the fragment below it becomes a stage and **runs at once**, so that the next
//! decision rests on real sizes.
//!
//! The invariant: a fragment's partitions, concatenated, are a valid output of the node that it was
//! compiled from, including any order that the node claims. So only the original node's claims are
//! trusted across partitions.

mod columns;
mod driver;
mod estimate;
mod exchange;
mod explain;
mod folders;
mod fragment;
mod graph;
mod group;
mod join;
mod limit;
mod loop_join;
mod order;
mod rule;
mod runtime_filter;
mod scan;
mod selectivity;
mod shape;
mod side;
mod sort;
mod steps;
mod strategy;
mod subquery;
mod tasks;
mod union;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use datafusion::{
    arrow::{array::RecordBatch, datatypes::SchemaRef},
    datasource::source::DataSourceExec,
    physical_expr::PhysicalExpr,
    physical_expr_common::physical_expr::is_volatile,
    physical_plan::{
        ExecutionPlan,
        aggregates::AggregateExec,
        empty::EmptyExec,
        filter::FilterExec,
        joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec},
        limit::{GlobalLimitExec, LocalLimitExec},
        materialized_cte::{MaterializedCteExec, MaterializedCteScanExec},
        placeholder_row::PlaceholderRowExec,
        projection::ProjectionExec,
        recursive_query::RecursiveQueryExec,
        scalar_subquery::ScalarSubqueryExec,
        sorts::sort::SortExec,
        unnest::UnnestExec,
        windows::{BoundedWindowAggExec, WindowAggExec},
        work_table::WorkTableExec,
    },
};
pub(crate) use estimate::{Values, estimated_rows};
use explain::plans;
pub(crate) use explain::{analyze, explain};
use fatwood_core::{
    Context, Rdd,
    internal::{Chunks, Recipe, Site},
};
use fragment::{Fragment, Layout, Size};
pub(crate) use rule::Rule;

use crate::{
    Error, Result,
    plan::{ComputedExec, ConcatExec, Plan, ScanExec, StepExec, Strategy},
    run::{KeySet, Route, Runtime, batches, with_schema},
    session::Environment,
};

type Node = Arc<dyn ExecutionPlan>;
type Expr = Arc<dyn PhysicalExpr>;

/// A query whose earlier stages have run, with its last stage still to go.
pub(crate) struct Compiled {
    pub rows: Rdd<RecordBatch>,
    pub schema: SchemaRef,
    /// The name of the last stage.
    pub name: String,
}

/// Runs all stages of `plan` but the last. Rows that agree on the columns `together` are brought
/// into few partitions, as a partitioned write needs.
pub(crate) fn compile(
    environment: &Environment,
    plan: &Plan,
    together: &[String],
) -> Result<Compiled> {
    environment
        .context
        .announce_plan(|| plans(plan).unwrap_or_else(|error| error.to_string()));
    let mut compiler = Compiler::new(environment, false);
    let mut last = compiler.compile(&plan.physical)?;
    if !together.is_empty() {
        last = compiler.by_folder(last, plan, together)?;
    }
    let folded = compiler.rdd(&last)?;
    let schema = plan.schema.clone();

    // The last step gives the columns their names as the user spells them.
    let recipe = Recipe::new(
        &environment.context,
        Site::here(last.name()),
        vec![folded.dependency()],
    );
    let rows = recipe.build(
        (folded.upstream(), schema.clone()),
        |(folded, schema), partition, task| {
            let spelled = batches(folded.compute(partition, task)?)
                .map(move |batch| Ok(vec![with_schema(batch?, &schema)?]));
            Ok(Chunks::new(task, spelled))
        },
    );
    Ok(Compiled {
        rows,
        schema,
        name: last.name(),
    })
}

/// Runs all of a plan, and gives its rows as a finished stage holds them, with their number.
pub(crate) fn keep(
    environment: &Environment,
    plan: &Plan,
    is_explained: bool,
) -> Result<(Rdd<RecordBatch>, f64)> {
    let mut compiler = Compiler::new(environment, is_explained);
    let last = compiler.compile(&plan.physical)?;
    let kept = compiler
        .exchange(&last, &plan.physical, Route::Gather)?
        .by_map()?;
    Ok((kept.fed_rows()?, kept.at_most.rows))
}

/// The state of compiling one query.
struct Compiler {
    context: Context,
    runtime: Arc<Runtime>,
    /// The number of reduce tasks, if the user chose it.
    partitions: Option<usize>,
    /// The strategy of every join without a hint, if the user chose one.
    strategy: Option<Strategy>,
    /// The text of an `EXPLAIN`. When it is there, stages are described in it instead of being run.
    explanation: Option<String>,
    rules_off: BTreeSet<Rule>,
    /// What the rules have done so far.
    decisions: Vec<String>,
    estimates: estimate::Estimates,
    /// The stages that have run, for reuse by any other of the same shape.
    exchanges: HashMap<shape::Shape, exchange::Exchange>,
    /// The key sets of runtime filters, by the stage and the expression that they were made from.
    key_sets: HashMap<(u64, Expr), Arc<KeySet>>,
    /// The rows of each materialised `WITH`.
    materialized: HashMap<u64, Fragment>,
    /// The rows of the latest round of each recursive `WITH`.
    work_tables: HashMap<String, Fragment>,
}

impl Compiler {
    fn new(environment: &Environment, is_explained: bool) -> Self {
        Self {
            context: environment.context.clone(),
            runtime: Runtime::new(environment.settings.codegen, None),
            partitions: environment.settings.partitions,
            strategy: environment.settings.join_strategy,
            explanation: is_explained.then(String::new),
            rules_off: environment.settings.rules_off.clone(),
            decisions: Vec::new(),
            estimates: estimate::Estimates::default(),
            exchanges: HashMap::new(),
            key_sets: HashMap::new(),
            materialized: HashMap::new(),
            work_tables: HashMap::new(),
        }
    }

    /// Compiles `node`, and runs every stage that ends beneath it.
    fn compile(&mut self, node: &Node) -> Result<Fragment> {
        let fragment = self.operator(node)?;
        self.estimates.renew(node);
        Ok(fragment)
    }

    /// Compiles `node` by its kind. The operators here are the only ones known to be right when
    /// each task runs a copy. Any other is refused.
    fn operator(&mut self, node: &Node) -> Result<Fragment> {
        let unsupported = || {
            Error::Plan(format!(
                "not supported: the query needs the operator {}",
                node.name()
            ))
        };
        if let Some(scan) = node.downcast_ref::<ScanExec>() {
            self.scan(scan, None)
        } else if let Some(table) = node.downcast_ref::<ComputedExec>() {
            let rows = table.rdd(&self.context, self.explanation.is_some())?;
            Fragment::feed(
                &table.label,
                rows,
                node.properties().clone(),
                table.statistics.clone(),
            )
        } else if let Some(step) = node.downcast_ref::<StepExec>() {
            self.step(step)
        } else if let Some(sort) = node.downcast_ref::<SortExec>() {
            self.sort(sort, sort.expr())
        } else if let Some(limit) = node.downcast_ref::<GlobalLimitExec>() {
            self.limit_of(limit.input(), limit.skip(), limit.fetch())
        } else if let Some(limit) = node.downcast_ref::<LocalLimitExec>() {
            self.limit_of(limit.input(), 0, Some(limit.fetch()))
        } else if node.fetch().is_some() {
            // Any other operator would apply its limit in each task.
            let unlimited = node.with_fetch(None).ok_or_else(unsupported)?;
            self.limit_of(&unlimited, 0, node.fetch())
        } else if let Some(filter) = node.downcast_ref::<FilterExec>()
            && !is_volatile(filter.predicate())
            && let Some(scan) = filter.input().downcast_ref::<ScanExec>()
        {
            self.scan(scan, Some(filter.predicate()))?.under(node)
        } else if node.is::<ProjectionExec>() || node.is::<FilterExec>() || node.is::<UnnestExec>()
        {
            self.compile(node.children()[0])?.under(node)
        } else if node.is::<EmptyExec>()
            || node.is::<PlaceholderRowExec>()
            || node.is::<DataSourceExec>()
        {
            Ok(Fragment::constant(node))
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            self.aggregate(node, aggregate)
        } else if let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() {
            self.window(node, window.partition_keys())
        } else if let Some(window) = node.downcast_ref::<WindowAggExec>() {
            self.window(node, window.partition_keys())
        } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            self.hash_join(node, join)
        } else if node.is::<CrossJoinExec>() || node.is::<NestedLoopJoinExec>() {
            self.loop_join(node)
        } else if node.is::<ConcatExec>() {
            self.union(node)
        } else if let Some(subqueries) = node.downcast_ref::<ScalarSubqueryExec>() {
            self.scalar_subqueries(subqueries)
        } else if let Some(query) = node.downcast_ref::<RecursiveQueryExec>() {
            self.recursive(query)
        } else if let Some(table) = node.downcast_ref::<WorkTableExec>() {
            self.work_tables
                .get(table.name())
                .ok_or_else(unsupported)?
                .as_node(node)
        } else if let Some(table) = node.downcast_ref::<MaterializedCteExec>() {
            self.materialize(node, table)
        } else if let Some(scan) = node.downcast_ref::<MaterializedCteScanExec>() {
            self.materialized
                .get(&scan.id())
                .ok_or_else(unsupported)?
                .as_node(node)
        } else {
            Err(unsupported())
        }
    }

    /// The RDD whose tasks run `fragment`.
    fn rdd(&self, fragment: &Fragment) -> Result<Rdd<RecordBatch>> {
        self.runtime.rdd(
            &self.context,
            fragment.name(),
            fragment.plan.clone(),
            fragment.partitions,
            fragment.determinism,
        )
    }

    /// The bytes that one task may count on.
    fn task_memory(&self) -> f64 {
        self.context.task_memory() as f64
    }
}
