//! A stage's plan as an RDD.
//!
//! DataFusion's operators share state between partitions and between clones. So the plan is kept as
//! bytes, and each attempt decodes its own copy, binds the leaves to its partition, and runs that
//! as partition 0 of 1.

use std::{
    collections::BTreeMap,
    ops::AddAssign,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use datafusion::{
    arrow::array::RecordBatch,
    common::Result,
    common::tree_node::TreeNode,
    execution::{
        SendableRecordBatchStream, TaskContext,
        disk_manager::{DiskManagerBuilder, DiskManagerMode},
        runtime_env::{RuntimeEnv, RuntimeEnvBuilder},
    },
    physical_optimizer::{
        PhysicalOptimizerRule, combine_partial_final_agg::CombinePartialFinalAggregate,
        limit_pushdown::LimitPushdown,
    },
    physical_plan::ExecutionPlan,
    physical_plan::limit::GlobalLimitExec,
};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_proto_converter,
};
use fatwood_core::{
    Accumulator, Context, Rdd,
    internal::{Chunks, Determinism, OperatorTotals, Partitions, Recipe, Site, Task, Upstream},
};
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::{
    FeedExec, Rows, block_on,
    cancel::cancellable,
    carried::{Carried, Functions},
    expressions::{Expressions, FUNCTIONS},
    facts::Facts,
    memory::TaskPool,
};
use crate::{
    error::Translate,
    operators::{Codegen, Installer, Meters, Shared},
    plan::STATE,
    syntax::with_deep_stack,
};

/// What the tasks of one query share.
#[derive(Serialize, Deserialize)]
pub(crate) struct Runtime {
    pub codegen: Codegen,
    /// It is there if the query is being analysed.
    totals: Option<Accumulator<Totals>>,
    /// How many plans the driver has made of it.
    #[serde(skip)]
    plans: AtomicU32,
    /// In one process: a folder for their spills.
    #[serde(skip)]
    shared: OnceLock<RuntimeEnv>,
}

/// What the operators of each stage did.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Totals(pub BTreeMap<u64, OperatorTotals>);

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        other
            .0
            .into_iter()
            .for_each(|(stage, operators)| *self.0.entry(stage).or_default() += operators);
    }
}

#[derive(Serialize, Deserialize)]
struct Stage {
    runtime: Arc<Runtime>,
    number: u32,
    /// It holds only the positions of its feeds and functions.
    #[serde(with = "serde_bytes")]
    plan: Vec<u8>,
    feeds: Vec<Feed>,
    functions: Functions,
    shared: Shared,
}

#[derive(Serialize, Deserialize)]
struct Feed {
    label: String,
    rows: Upstream<RecordBatch>,
    is_broadcast: bool,
    facts: Facts,
}

/// One attempt's copy of a plan, as it runs. It reports its figures when it is dropped.
struct Execution {
    stream: SendableRecordBatchStream,
    meters: Meters,
    stage: Arc<Stage>,
    task: Task,
}

impl Iterator for Execution {
    type Item = crate::Result<Vec<RecordBatch>>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(self.stream.next()).map(|batch| Ok(vec![batch.computed()?]))
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        let operators = self.meters.figures(self.stage.number);
        if let Some(totals) = &self.stage.runtime.totals {
            totals.add(Totals(
                [(self.task.stage(), OperatorTotals::of(&operators))].into(),
            ));
        }
        self.task
            .record(|figures| figures.disk_bytes_written += self.meters.spilled_bytes());
        self.task.record_operators(operators);
    }
}

impl Runtime {
    pub fn new(codegen: Codegen, totals: Option<Accumulator<Totals>>) -> Arc<Self> {
        Arc::new(Self {
            codegen,
            totals,
            plans: AtomicU32::new(0),
            shared: OnceLock::new(),
        })
    }

    /// The RDD whose partitions are `plan` run over those of its feeds.
    pub fn rdd(
        self: &Arc<Self>,
        context: &Context,
        name: String,
        plan: Arc<dyn ExecutionPlan>,
        partitions: usize,
        determinism: Determinism,
    ) -> crate::Result<Rdd<RecordBatch>> {
        let plan = CombinePartialFinalAggregate::new()
            .optimize(plan, STATE.config_options())
            .planned()?;
        // Only the operator that has it now can encode a limit of more than 32 bits.
        let is_huge = |limit: &GlobalLimitExec| {
            limit
                .fetch()
                .is_some_and(|fetch| fetch + limit.skip() > u32::MAX as usize)
        };
        let plan = match plan
            .exists(|node| Ok(node.downcast_ref().is_some_and(is_huge)))
            .planned()?
        {
            true => plan,
            false => LimitPushdown::new()
                .optimize(plan, STATE.config_options())
                .planned()?,
        };
        let leaves = Carried::default();
        let expressions = Expressions::default();
        let plan = physical_plan_to_bytes_with_proto_converter(plan, &leaves, &expressions)
            .planned()?
            .into();
        let mut dependencies = Vec::new();
        let mut feeds = Vec::new();
        for FeedExec {
            label,
            rows,
            is_broadcast,
            properties,
            ..
        } in leaves.feeds.into_inner()
        {
            let Rows::Planned(rows) = rows else {
                unreachable!("only a task's own plan is bound")
            };
            dependencies.push(rows.dependency());
            feeds.push(Feed {
                label,
                rows: rows.upstream(),
                is_broadcast,
                facts: Facts::new(&properties),
            });
        }
        let functions = leaves.functions.into_inner();
        let recipe = Recipe::new(context, Site::here(name), dependencies)
            .partitions(Partitions::Fixed(partitions))
            .at_best(if expressions.is_volatile() {
                Determinism::Indeterminate
            } else {
                determinism
            });
        let number = self.plans.fetch_add(1, Relaxed);
        let shared = Shared::new(self.codegen, partitions);
        let stage = Arc::new(Stage {
            runtime: self.clone(),
            number,
            plan,
            feeds,
            functions,
            shared,
        });
        Ok(recipe.build(stage, |stage, partition, task| {
            let context = stage.runtime.task_context(task)?;
            let mut installer = Installer {
                shared: &stage.shared,
                task,
                context: context.clone(),
                meters: Meters::default(),
            };
            let plan = with_deep_stack(|| installer.install(&stage.decode(partition, task)?, None))
                .computed()?;
            let stream = block_on(async { plan.execute(0, context) }).computed()?;
            let meters = installer.meters;
            Ok(Chunks::new(
                task,
                Execution {
                    stream,
                    meters,
                    stage,
                    task: task.clone(),
                },
            ))
        }))
    }

    fn task_context(&self, task: &Task) -> crate::Result<Arc<TaskContext>> {
        let resources = task.resources();
        let shared = match self.shared.get() {
            Some(shared) => shared,
            None => {
                let spills = DiskManagerMode::Directories(vec![resources.scratch.path()?]);
                let disk = DiskManagerBuilder::default()
                    .with_mode(spills)
                    .with_max_temp_directory_size(u64::MAX);
                let made = RuntimeEnvBuilder::new()
                    .with_disk_manager_builder(disk)
                    .build()
                    .computed()?;
                self.shared.get_or_init(|| made)
            }
        };
        let environment = RuntimeEnv {
            memory_pool: Arc::new(TaskPool::new(&resources.budget)),
            ..shared.clone()
        };
        let merge_room = (resources.budget.task_share() / 16).clamp(1 << 20, 16 << 20);
        let config = STATE.config().clone();
        let config = config
            .with_sort_spill_reservation_bytes(merge_room)
            .with_sort_in_place_threshold_bytes(merge_room);
        let (scalar, higher_order, aggregate, window) = Default::default();
        let environment = Arc::new(environment);
        Ok(Arc::new(TaskContext::new(
            None,
            String::new(),
            config,
            scalar,
            higher_order,
            aggregate,
            window,
            environment,
        )))
    }
}

impl Stage {
    fn decode(&self, partition: usize, task: &Task) -> Result<Arc<dyn ExecutionPlan>> {
        let bind = |Feed {
                        label,
                        rows,
                        is_broadcast,
                        facts,
                    }: &Feed| {
            let feed = FeedExec::bound(
                rows.clone(),
                if *is_broadcast { 0 } else { partition },
                task,
                facts.properties(),
            );
            FeedExec {
                label: label.clone(),
                is_broadcast: *is_broadcast,
                ..feed
            }
        };
        let leaves = Carried::with(
            &self.functions,
            self.feeds.iter().map(bind).collect(),
            partition,
        );
        cancellable(
            physical_plan_from_bytes_with_extension_codec(&self.plan, &FUNCTIONS, &leaves)?,
            task,
        )
    }
}
