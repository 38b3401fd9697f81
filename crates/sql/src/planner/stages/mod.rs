//! From the physical plan of a whole query to RDD stages.
//!
//! The plan is compiled from the leaves up, into [`Fragment`]s. Where an operator needs rows from
//! other partitions, the fragment below it becomes a stage and **runs at once**, so that the next
//! decision rests on real sizes. Parts of the plan that need nothing from each other are compiled at the
//! same time (`branches`).
//!
//! The invariant: a fragment's partitions, concatenated, are a valid output of the node that it was
//! compiled from, including any order that the node claims.

mod branches;
mod clustering;
mod driver;
mod early_groups;
mod exchange;
mod explain;
mod first_rows;
mod folders;
mod fragment;
mod graph;
mod group;
mod hot_key;
mod join;
mod limit;
mod loop_join;
mod meeting;
mod order;
mod recursion;
mod rule;
mod runtime_filter;
mod scan;
mod shape;
mod side;
mod sort;
mod steps;
mod strategy;
mod subquery;
mod tasks;
mod union;

use std::{collections::HashMap, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use branches::Memo;
use datafusion_common::ScalarValue;
use fatwood_core::{
    Accumulator, Rdd,
    internal::{Capacity, Chunks, Recipe, Site},
};
use fatwood_execution::{KeySet, exchange::Route, plan::Operator, with_schema};
use fatwood_functions::expr::Expr;
use fragment::{Fragment, Size};
pub(crate) use rule::Rule;

use super::{
    Plan, Planner,
    estimate::{Estimate, Estimates},
    node::{Kind, Node, Subplan},
};
use crate::{
    Result,
    tasks::{Runtime, Totals, batches},
};

/// A query whose earlier stages have run, with its last stage still to go.
pub(crate) struct Compiled {
    pub rows: Rdd<RecordBatch>,
    pub schema: SchemaRef,
    /// The name of the last stage.
    pub name: String,
}

impl Planner {
    /// Runs all stages of `plan` but the last. Rows that agree on the columns `together` are brought
    /// into few partitions, as a partitioned write needs.
    pub fn compile(&self, plan: &Plan, together: &[String]) -> Result<Compiled> {
        self.context
            .announce_plan(|| explain::plans(plan).unwrap_or_else(|error| error.to_string()));

        let mut compiler = Compiler::new(self, plan, Purpose::Run);
        let mut last = compiler.compile_query(&plan.physical.root)?;
        if !together.is_empty() {
            last = compiler.by_folder(last, plan, together)?;
        }
        let folded = compiler.rdd(&last);
        let schema = plan.schema.clone();

        // The last step gives the columns their names as the user spells them.
        let recipe = Recipe::new(
            &self.context,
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
    pub fn keep(&self, plan: &Plan, is_explained: bool) -> Result<(Rdd<RecordBatch>, f64)> {
        let purpose = if is_explained {
            Purpose::Explain
        } else {
            Purpose::Run
        };
        let mut compiler = Compiler::new(self, plan, purpose);
        let root = &plan.physical.root;
        let last = compiler.compile_query(root)?;
        let kept = compiler.exchange(&last, root, Route::Gather)?.by_map()?;
        Ok((kept.feeds[0].rows.clone(), kept.at_most.rows))
    }
}

/// What a query is compiled for.
enum Purpose {
    Run,
    /// To describe its stages, of which none runs.
    Explain,
    /// To run it, and add up what each operator does.
    Analyze(Accumulator<Totals>),
}

/// The state of compiling one query, or one branch of it.
struct Compiler<'a> {
    settings: &'a Planner,
    runtime: Arc<Runtime>,
    /// The text of an `EXPLAIN`. When it is there, stages are described in it instead of being run.
    explanation: Option<String>,
    /// What the rules have done so far.
    decisions: Vec<String>,
    estimates: Estimates,
    /// The stages that have run, for reuse by any other of the same shape.
    exchanges: Arc<Memo<shape::Shape, exchange::Exchange>>,
    /// The key sets of runtime filters, by the stage and the expression that they were made from.
    key_sets: Arc<Memo<(u64, Expr), Arc<KeySet>>>,
    subplans: &'a [Arc<Subplan>],
    /// The value of each scalar subquery that has run, by the number of its subplan.
    scalars: Arc<Memo<usize, ScalarValue>>,
    /// The rows of each materialised table that has run, and what is known of them, by the number of its
    /// subplan.
    materialized: Arc<Memo<usize, (Fragment, Estimate)>>,
    /// The rows of the latest round of each recursive `WITH`.
    work_tables: HashMap<String, Fragment>,
}

impl<'a> Compiler<'a> {
    fn new(settings: &'a Planner, plan: &'a Plan, purpose: Purpose) -> Self {
        let (explanation, totals) = match purpose {
            Purpose::Run => (None, None),
            Purpose::Explain => (Some(String::new()), None),
            Purpose::Analyze(totals) => (None, Some(totals)),
        };
        Self {
            settings,
            runtime: Arc::new(Runtime::new(&settings.context, settings.codegen, totals)),
            explanation,
            decisions: Vec::new(),
            estimates: Estimates::default(),
            exchanges: Arc::default(),
            key_sets: Arc::default(),
            subplans: &plan.physical.subplans,
            scalars: Arc::default(),
            materialized: Arc::default(),
            work_tables: HashMap::new(),
        }
    }

    /// Compiles `node`, and runs every stage that ends beneath it.
    fn compile(&mut self, node: &Node) -> Result<Fragment> {
        let fragment = match &node.kind {
            Kind::Operator(operator) => self.operator(node, operator),
            Kind::Scan(scan) => self.scan(node, scan, None),
            Kind::Computed(table, columns) => self.computed(node, table, columns),
            Kind::Values(rows) => self.rows_from_driver("values", vec![rows.clone()], &node.schema),
            Kind::Union => self.union(node),
            Kind::Hint(strategy) => Ok(Fragment {
                hint: Some(*strategy),
                ..self.compile(&node.inputs[0])?
            }),
            Kind::Repartition(count, keys) => self.repartition(node, *count, keys),
            Kind::SortPartitions(keys) => self.sort_partitions(node, keys),
            Kind::Coalesce(count) => {
                self.through_rdd(node, "coalesce", |rows| rows.coalesce(*count))
            }
            Kind::Typed(pipeline) => self.through_rdd(node, "typed steps", |rows| pipeline(rows)),
            Kind::Materialized(subplan) => self.materialized(subplan),
            Kind::Recursive { name, is_distinct } => self.recursive(node, name, *is_distinct),
            Kind::WorkTable(name) => self.work_table(node, name),
        }?;
        self.estimates.renew(node);
        Ok(fragment)
    }

    /// Compiles `node`, which runs `operator`.
    fn operator(&mut self, node: &Node, operator: &Operator) -> Result<Fragment> {
        let origin = &node.inputs[0];
        match operator {
            Operator::Select(select)
                if let Kind::Scan(scan) = &origin.kind
                    && let Some(filter) = &select.filter
                    && !filter.is_volatile() =>
            {
                let input = self.scan(origin, scan, Some(filter))?;
                Ok(input.then(operator.clone(), node.schema.clone()))
            }
            Operator::Select(_) | Operator::GroupLimit(_) | Operator::Explode { .. } => {
                let input = self.compile(origin)?;
                Ok(input.then(operator.clone(), node.schema.clone()))
            }
            Operator::Aggregate(aggregate) => self.aggregate(node, aggregate),
            Operator::Window(window) => self.window(node, window),
            Operator::Join(join) if join.has_keys() => self.hash_join(node, join),
            Operator::Join(join) => self.loop_join(node, join),
            Operator::Sort { keys, limit } => self.sort(node, keys, *limit),
            Operator::Limit { skip, fetch } => self.limit_of(origin, *skip, *fetch),
            Operator::Feed { .. } => unreachable!("only a fragment has feeds"),
        }
    }

    /// The RDD whose tasks run `fragment`.
    fn rdd(&self, fragment: &Fragment) -> Rdd<RecordBatch> {
        let inputs: Vec<_> = fragment.feeds.iter().map(|feed| &feed.rows).collect();
        self.runtime.rdd(
            fragment.name(),
            &fragment.plan,
            &inputs,
            fragment.partitions,
            fragment.determinism,
        )
    }

    fn capacity(&self) -> Capacity {
        self.settings.context.capacity()
    }

    /// The bytes that one task may count on.
    fn task_memory(&self) -> f64 {
        self.capacity().task_memory as f64
    }

    /// How many tasks run at once.
    fn threads(&self) -> usize {
        self.capacity().query_slots.max(1)
    }
}
