//! From a one-partition physical plan to RDD stages.
//!
//! The plan is compiled from the leaves up, into [`Fragment`]s. Where an operator needs rows from other partitions, the
//! fragment below it becomes a stage and **runs at once**, so that the next decision rests on real sizes.
//!
//! The invariant: a fragment's partitions, concatenated, are a valid output of the node that it was compiled from,
//! including any order that the node claims. So only the original node's claims are trusted across partitions.

mod exchange;
mod folders;
mod fragment;
mod group;
mod join;
mod limit;
mod sort;
mod subquery;

use std::{collections::HashMap, fmt::Write, sync::Arc};

use datafusion::{
    arrow::{
        array::RecordBatch,
        datatypes::{Schema, SchemaRef},
    },
    datasource::source::DataSourceExec,
    physical_plan::{
        ExecutionPlan,
        aggregates::AggregateExec,
        displayable,
        empty::EmptyExec,
        filter::FilterExec,
        joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec},
        limit::{GlobalLimitExec, LocalLimitExec},
        materialized_cte::{MaterializedCteExec, MaterializedCteScanExec},
        memory::LazyMemoryExec,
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
use fatwood_core::{
    Context, Rdd,
    internal::{Chunks, Recipe, Site},
};
use fragment::{Fragment, Size};

use crate::{
    Error, Result, Session,
    plan::{ConcatExec, Plan, ScanExec},
    run::{Runtime, batches, with_schema},
};

type Node = Arc<dyn ExecutionPlan>;

/// A query whose earlier stages have run, with its last stage still to go.
pub(crate) struct Compiled {
    pub rows: Rdd<RecordBatch>,
    pub schema: SchemaRef,
}

pub(crate) fn compile(session: &Session, plan: &Plan, together: &[String]) -> Result<Compiled> {
    let mut compiler = Compiler::new(session, None);
    let mut last = compiler.compile(&plan.physical)?;
    if !together.is_empty() {
        last = compiler.by_folder(last, plan, together)?;
    }
    let (fields, folded) = (last.plan.schema().fields().clone(), compiler.rdd(&last)?);
    let fields =
        fields.iter().zip(&plan.names).map(|(field, name)| field.as_ref().clone().with_name(name).with_nullable(true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let recipe = Recipe::new(session.context(), Site::here(last.name()), vec![folded.dependency()]);
    let rows = recipe.build((folded.upstream(), schema.clone()), |(folded, schema), partition, task| {
        let spelled =
            batches(folded.compute(partition, task)?).map(move |batch| Ok(vec![with_schema(batch?, &schema)?]));
        Ok(Chunks::new(task, spelled))
    });
    Ok(Compiled { rows, schema })
}

pub(crate) fn explain(session: &Session, plan: &Plan) -> Result<String> {
    let mut compiler = Compiler::new(session, Some(String::new()));
    let last = compiler.compile(&plan.physical)?;
    compiler.note("result stage", &last);
    Ok(format!(
        "== Logical plan ==\n{}\n\n== Optimised plan ==\n{}\n\n== Physical plan ==\n{}\n== Stages, from estimated sizes ==\n{}",
        plan.logical.display_indent(),
        plan.optimised.display_indent(),
        displayable(&*plan.physical).indent(false),
        compiler.explanation.unwrap_or_default()
    ))
}

struct Compiler {
    context: Context,
    runtime: Arc<Runtime>,
    /// The number of reduce tasks, if the user chose it.
    partitions: Option<usize>,
    /// When it is there, stages are described in it instead of being run.
    explanation: Option<String>,
    materialized: HashMap<u64, Fragment>,
    work_tables: HashMap<String, Fragment>,
}

impl Compiler {
    fn new(session: &Session, explanation: Option<String>) -> Self {
        let (context, partitions) = (session.context().clone(), session.partitions.map(usize::from));
        let (runtime, materialized, work_tables) = Default::default();
        Self { runtime, context, partitions, explanation, materialized, work_tables }
    }

    /// The operators here are the only ones known to be right when each task runs a copy. Any other is refused.
    fn compile(&mut self, node: &Node) -> Result<Fragment> {
        let unsupported = || Error::Plan(format!("not supported: the query needs the operator {}", node.name()));
        if let Some(scan) = node.downcast_ref::<ScanExec>() {
            let label = displayable(scan).one_line().to_string();
            let rows = self.context.scan(&scan.input, scan.scan.clone());
            Fragment::feed(label.trim(), rows, node.properties().clone(), scan.statistics.clone())
        } else if let Some(sort) = node.downcast_ref::<SortExec>() {
            self.sort(sort, sort.expr())
        } else if let Some(limit) = node.downcast_ref::<GlobalLimitExec>() {
            let input = self.compile(limit.input())?;
            self.limit(input, limit.input(), limit.skip(), limit.fetch())
        } else if let Some(limit) = node.downcast_ref::<LocalLimitExec>() {
            let input = self.compile(limit.input())?;
            self.limit(input, limit.input(), 0, Some(limit.fetch()))
        } else if node.fetch().is_some() {
            // Any other operator would apply its limit in each task.
            let unlimited = node.with_fetch(None).ok_or_else(unsupported)?;
            let input = self.compile(&unlimited)?;
            self.limit(input, &unlimited, 0, node.fetch())
        } else if node.is::<ProjectionExec>() || node.is::<FilterExec>() || node.is::<UnnestExec>() {
            self.compile(node.children()[0])?.under(node)
        } else if node.is::<EmptyExec>()
            || node.is::<PlaceholderRowExec>()
            || node.is::<DataSourceExec>()
            || node.is::<LazyMemoryExec>()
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
            self.work_tables.get(table.name()).ok_or_else(unsupported)?.as_node(node)
        } else if let Some(table) = node.downcast_ref::<MaterializedCteExec>() {
            self.materialize(node, table)
        } else if let Some(scan) = node.downcast_ref::<MaterializedCteScanExec>() {
            self.materialized.get(&scan.id()).ok_or_else(unsupported)?.as_node(node)
        } else {
            Err(unsupported())
        }
    }

    /// Each task of a union runs the plan of the one child that its partition belongs to.
    fn union(&mut self, node: &Node) -> Result<Fragment> {
        let (mut union, mut size, mut label) = (None::<Rdd<RecordBatch>>, Size::default(), "Union of".to_owned());
        for child in node.children() {
            let child = self.compile(child)?;
            let rows = self.rdd(&child)?;
            union = Some(union.map_or_else(|| rows.clone(), |earlier| earlier.union(&rows)));
            size = size + child.at_most;
            if let Some(explanation) = &self.explanation {
                let part = format!(
                    "part {}",
                    explanation.matches("\npart ").count() + usize::from(explanation.starts_with("part "))
                );
                let _ = write!(label, " [{part}]");
                self.note(&part, &child);
            }
        }
        let rows = union.ok_or_else(|| Error::Plan("a union has no inputs".into()))?;
        Fragment::feed(&label, rows, node.properties().clone(), size.statistics(&node.schema()))
    }

    fn rdd(&self, fragment: &Fragment) -> Result<Rdd<RecordBatch>> {
        self.runtime.rdd(
            &self.context,
            fragment.name(),
            fragment.plan.clone(),
            fragment.partitions,
            fragment.determinism,
        )
    }

    fn note(&mut self, title: &str, fragment: &Fragment) {
        if let Some(explanation) = &mut self.explanation {
            let _ = writeln!(
                explanation,
                "{title}: {} task{}",
                fragment.partitions,
                if fragment.partitions == 1 { "" } else { "s" }
            );
            for line in displayable(&*fragment.plan).indent(false).to_string().lines() {
                let _ = writeln!(explanation, "  {line}");
            }
        }
    }

    /// The bytes that one task may count on.
    fn task_memory(&self) -> f64 {
        self.context.task_memory() as f64
    }
}
