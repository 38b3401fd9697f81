//! A stage's plan as an RDD. Each attempt builds its own operators, and feeds them its partition.

use std::{
    collections::BTreeMap,
    ops::AddAssign,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::{
    Accumulator, Context, Rdd,
    events::OperatorFigures,
    internal::{Chunks, Determinism, OperatorTotals, Partitions, Recipe, Site, Task, Upstream},
};
use fatwood_execution::{
    Batches, Codegen, Meters, Stage, lazy,
    plan::{Operator, Plan},
    with_schema,
};
use fatwood_functions::error::{Translate, external};
use fatwood_shuffle::internal::{QUERY_TASK_BYTES, Reservation};
use serde::{Deserialize, Serialize};

use super::{batches, context_of};
use crate::Result;

/// What a task needs for each column beyond the first few: the pages of a reader, and its part of a batch.
const COLUMN_BYTES: usize = 64 << 10;
/// So many columns are within what any task counts on.
const FEW_COLUMNS: usize = 256;

/// The most that a task reserves for the batches that pass through it, and for what the allocator keeps of them.
const MAX_PASSING_BYTES: usize = 24 << 20;

/// How many plans have become RDDs. One count serves all queries, since a stage may run several.
static PLANS: AtomicU32 = AtomicU32::new(0);

/// What the stages of one query share.
pub(crate) struct Runtime {
    context: Context,
    pub codegen: Codegen,
    /// Where tasks add their operators' figures, if the query is being analysed.
    totals: Option<Accumulator<Totals>>,
}

/// What the operators of each stage did.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Totals(pub BTreeMap<u64, OperatorTotals>);

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        for (stage, operators) in other.0 {
            *self.0.entry(stage).or_default() += operators;
        }
    }
}

/// All that a task needs to run a plan.
#[derive(Serialize, Deserialize)]
struct Work {
    stage: Stage,
    feeds: Vec<Feed>,
    /// The plan's number among those of the driver.
    number: u32,
    totals: Option<Accumulator<Totals>>,
}

/// The RDD that one leaf of a plan reads.
#[derive(Serialize, Deserialize)]
struct Feed {
    rows: Upstream<RecordBatch>,
    /// Every task reads the RDD's only partition, instead of the one with its own number.
    is_broadcast: bool,
    schema: SchemaRef,
}

/// One attempt's operators, as they run. It reports their figures when it is dropped.
struct Attempt {
    output: Batches,
    meters: Meters,
    work: Arc<Work>,
    task: Task,
    _passing: Reservation,
}

impl Runtime {
    pub fn new(context: &Context, codegen: Codegen, totals: Option<Accumulator<Totals>>) -> Self {
        Self {
            context: context.clone(),
            codegen,
            totals,
        }
    }

    /// The RDD whose partitions are `plan` run over those of `inputs`, of which there is one for each
    /// of its feeds.
    pub fn rdd(
        &self,
        name: String,
        plan: &Arc<Plan>,
        inputs: &[&Rdd<RecordBatch>],
        partitions: usize,
        determinism: Determinism,
    ) -> Rdd<RecordBatch> {
        let mut feeds = Vec::new();
        let mut determinism = determinism;
        let mut widest = FEW_COLUMNS;
        for node in plan.nodes() {
            widest = widest.max(node.schema.fields().len());
            if let Operator::Feed { is_broadcast, .. } = node.operator {
                feeds.push(Feed {
                    rows: inputs[feeds.len()].upstream(),
                    is_broadcast,
                    schema: node.schema.clone(),
                });
            }
            if node.operator.is_volatile() {
                determinism = Determinism::Indeterminate;
            }
        }
        let work = Work {
            stage: Stage::new(plan.clone(), partitions, self.codegen),
            feeds,
            number: PLANS.fetch_add(1, Relaxed),
            totals: self.totals.clone(),
        };

        let dependencies = inputs.iter().map(|rows| rows.dependency()).collect();
        let recipe = Recipe::new(&self.context, Site::here(name), dependencies)
            .partitions(Partitions::Fixed(partitions))
            .needing_memory(QUERY_TASK_BYTES + COLUMN_BYTES * (widest - FEW_COLUMNS))
            .limit_determinism(determinism);
        recipe.build(Arc::new(work), |work, partition, task| {
            let feeds = work.feeds.iter().map(|feed| feed.open(partition, task));
            let context = context_of(task, partition);
            let (output, meters) = work.stage.start(feeds.collect(), &context).computed()?;
            let budget = &task.resources().budget;
            let mut passing = budget.working_for_query();
            passing.grow(MAX_PASSING_BYTES.min(budget.query_task_share() / 4));
            let attempt = Attempt {
                _passing: passing,
                output,
                meters,
                work,
                task: task.clone(),
            };
            Ok(Chunks::new(task, attempt))
        })
    }
}

impl Feed {
    /// The batches for the task of `partition`, without empty ones. They are not computed until the
    /// first is asked for.
    fn open(&self, partition: usize, task: &Task) -> Batches {
        let partition = if self.is_broadcast { 0 } else { partition };
        let rows = self.rows.clone();
        let schema = self.schema.clone();
        let task = task.clone();
        lazy(move || {
            let chunks = rows.compute(partition, &task).map_err(external)?;
            let renamed = batches(chunks)
                .filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))
                .map(move |batch| batch.and_then(|batch| with_schema(batch, &schema)));
            Ok(Box::new(renamed.map(|batch| batch.map_err(external))))
        })
    }
}

impl Iterator for Attempt {
    type Item = Result<Vec<RecordBatch>>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.output.next()?;
        Some(batch.computed().map(|batch| vec![batch]))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        // A stage may run several plans. One with a higher number is fed by those with lower ones,
        // so its operators get the lower ids and are listed first.
        let first_id = u64::from(!self.work.number) << 32;
        let operators: Vec<OperatorFigures> = (first_id..)
            .zip(self.meters.reports())
            .map(|(id, report)| {
                OperatorFigures::new(
                    id,
                    report.name,
                    report.depth,
                    report.rows,
                    report.duration,
                    report.spilled_bytes,
                )
            })
            .collect();

        if let Some(totals) = &self.work.totals {
            let of_stage = (self.task.stage(), OperatorTotals::of(&operators));
            totals.add(Totals([of_stage].into()));
        }
        self.task.record_operators(operators);
    }
}
