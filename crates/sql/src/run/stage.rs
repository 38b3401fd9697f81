//! A stage's plan as an RDD.
//!
//! DataFusion's operators share state between partitions and between clones. So the plan is kept as
//! bytes, and each attempt decodes its own copy, binds the leaves to its partition, and runs that
//! as partition 0 of 1.

use std::{
    collections::{BTreeMap, HashMap},
    ops::AddAssign,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use datafusion::{
    arrow::array::RecordBatch,
    common::{Result, tree_node::TreeNode},
    execution::{
        SendableRecordBatchStream, TaskContext,
        disk_manager::{DiskManagerBuilder, DiskManagerMode},
        runtime_env::{RuntimeEnv, RuntimeEnvBuilder},
    },
    physical_optimizer::{
        PhysicalOptimizerRule, combine_partial_final_agg::CombinePartialFinalAggregate,
        limit_pushdown::LimitPushdown,
    },
    physical_plan::{ExecutionPlan, limit::GlobalLimitExec},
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
    memory::TaskPool,
    plan_properties::PlanProperties,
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
    /// Where tasks add their operators' figures, if the query is being analysed.
    totals: Option<Accumulator<Totals>>,
    /// How many stage plans the driver has encoded for the query.
    #[serde(skip)]
    plans: AtomicU32,
    /// What the query's tasks in one process share: a folder for their spills.
    #[serde(skip)]
    shared: OnceLock<RuntimeEnv>,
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

/// All that a task needs to run its copy of a plan.
#[derive(Serialize, Deserialize)]
struct Stage {
    runtime: Arc<Runtime>,
    /// The plan's number within its query.
    number: u32,
    /// The encoded plan, which holds only the positions of its feeds and functions.
    #[serde(with = "serde_bytes")]
    plan: Vec<u8>,
    feeds: Vec<Feed>,
    functions: Functions,
    shared: Shared,
}

/// A [`FeedExec`] in the form that travels to tasks.
#[derive(Serialize, Deserialize)]
struct Feed {
    label: String,
    rows: Upstream<RecordBatch>,
    is_broadcast: bool,
    properties: PlanProperties,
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
        let plan = optimise(plan).planned()?;
        let leaves = Carried::default();
        let expressions = Expressions::default();
        let plan = physical_plan_to_bytes_with_proto_converter(plan, &leaves, &expressions)
            .planned()?
            .into();

        let mut dependencies = Vec::new();
        let mut feeds = Vec::new();
        for feed in leaves.feeds.into_inner() {
            let Rows::Planned(rows) = feed.rows else {
                unreachable!("only a task's own plan is bound")
            };
            dependencies.push(rows.dependency());
            feeds.push(Feed {
                label: feed.label,
                rows: rows.upstream(),
                is_broadcast: feed.is_broadcast,
                properties: PlanProperties::new(&feed.properties),
            });
        }
        let functions = leaves.functions.into_inner();

        let determinism = if expressions.is_volatile() {
            Determinism::Indeterminate
        } else {
            determinism
        };
        let recipe = Recipe::new(context, Site::here(name), dependencies)
            .partitions(Partitions::Fixed(partitions))
            .limit_determinism(determinism);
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

    /// DataFusion's context for one task, with the task's own memory pool.
    fn task_context(&self, task: &Task) -> crate::Result<Arc<TaskContext>> {
        let resources = task.resources();
        let shared = match self.shared.get() {
            Some(shared) => shared,
            None => {
                let spills = DiskManagerMode::Directories(vec![resources.scratch.path()?]);
                let disk = DiskManagerBuilder::default()
                    .with_mode(spills)
                    .with_max_temp_directory_size(u64::MAX);
                let created = RuntimeEnvBuilder::new()
                    .with_disk_manager_builder(disk)
                    .build()
                    .computed()?;
                self.shared.get_or_init(|| created)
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
        // The context has no task id, no session id and no functions.
        Ok(Arc::new(TaskContext::new(
            None,
            String::new(),
            config,
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            Arc::new(environment),
        )))
    }
}

impl Stage {
    /// A private copy of the plan, with its feeds bound to `partition`.
    fn decode(&self, partition: usize, task: &Task) -> Result<Arc<dyn ExecutionPlan>> {
        let feeds = self.feeds.iter().map(|feed| feed.bind(partition, task));
        let leaves = Carried::with(&self.functions, feeds.collect(), partition);
        let plan = physical_plan_from_bytes_with_extension_codec(&self.plan, &FUNCTIONS, &leaves)?;
        cancellable(plan, task)
    }
}

impl Feed {
    /// The leaf through which the task for `partition` reads this feed.
    fn bind(&self, partition: usize, task: &Task) -> FeedExec {
        let partition = if self.is_broadcast { 0 } else { partition };
        let properties = self.properties.to_datafusion();
        FeedExec {
            label: self.label.clone(),
            is_broadcast: self.is_broadcast,
            ..FeedExec::bound(self.rows.clone(), partition, task, properties)
        }
    }
}

/// Applies the rules that are sound only within one stage: fusing the halves of an aggregate, and
/// pushing limits into operators.
fn optimise(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = CombinePartialFinalAggregate::new().optimize(plan, STATE.config_options())?;
    // A limit of more than 32 bits stays in its `GlobalLimitExec`, which alone can encode it.
    let is_huge = |limit: &GlobalLimitExec| {
        limit
            .fetch()
            .is_some_and(|fetch| fetch + limit.skip() > u32::MAX as usize)
    };
    if plan.exists(|node| Ok(node.downcast_ref().is_some_and(is_huge)))? {
        return Ok(plan);
    }
    LimitPushdown::new().optimize(plan, STATE.config_options())
}
